PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(wildcard sdrml_ext/*.pyx sdrml_ext/*.pxd sdrml_ext/*.h)

.PHONY: demo test lint docs bench sanitize fuzz soak package oldest clean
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

# A warning fails the build. The API pages are made anew, so that none outlives its name.
docs: $(VENV)/with-docs
	rm -rf docs/api build/docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs --doctree-dir build/docs/doctrees . build/docs/html
	cp build/docs/html/README.html build/docs/html/index.html
	@echo "Open build/docs/html/index.html"

# make bench ARGS="--quick", or ARGS="memory mlp" for some of them
bench: $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

sanitize: $(VENV)/with-test
	tools/sanitize $(BIN)/python

fuzz: $(VENV)/with-test
	$(BIN)/python tests/fuzz.py $(ARGS)

soak: $(VENV)/with-test
	SDRML_SOAK_ROUNDS=200000 $(BIN)/python -m pytest -q tests/test_hard_use.py tests/test_soak.py

package:
	tools/check-package $(PYTHON) $(ARGS)

oldest:
	tools/test-oldest $(PYTHON)

clean:
	rm -rf $(VENV) build dist docs/api *.egg-info sdrml_ext/*.so sdrml_ext/baseline sdrml_ext/avx2 sdrml_ext/avx512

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
