PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard sdrml_ext/*.pyx sdrml_ext/*.pxd sdrml_ext/*.h)

.PHONY: demo test lint bench sanitize fuzz soak package oldest clean
.SECONDARY:

demo: $(VENV)/built
	$(BIN)/sdrml demo data/mnist.npz

test: $(VENV)/with-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint sdrml_ext/*.pyx sdrml_ext/*.pxd
	$(BIN)/mypy

# make bench ARGS="--quick", or ARGS="memory mlp" for some of them
bench: $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

sanitize: $(VENV)/with-test
	tools/sanitize $(BIN)/python

fuzz: $(VENV)/with-test
	$(BIN)/python tests/fuzz.py $(ARGS)

soak: $(VENV)/with-test
	SDRML_SMALL_CALLS=1000000 $(BIN)/python -m pytest -q tests/test_hard_use.py

package:
	tools/check-package $(PYTHON) $(ARGS)

oldest:
	tools/test-oldest $(PYTHON)

clean:
	rm -rf $(VENV) build dist *.egg-info sdrml_ext/*.so sdrml_ext/baseline sdrml_ext/avx2 sdrml_ext/avx512

$(VENV)/built: setup.py pyproject.toml $(KERNELS)
	$(PYTHON) -m venv $(VENV)
	@echo "Compiling the kernels, which takes a minute or two"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# An extra's requirements are installed by themselves, so that the kernels are not built again.
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python tools/requirements.py $* > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch $@
