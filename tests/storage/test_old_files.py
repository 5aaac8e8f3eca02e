"""Files and pickles that each release wrote give the answers that it gave, and can go on learning."""

import lzma
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from kinds import KINDS
from kinds.base import outputs

import sdrml

FOLDER = Path(__file__).parent.parent / "files"


def expected(name, version):
    return np.load(FOLDER / f"answers.{version}.npz")[name]


def check(old, name, version):
    kind = KINDS.get(name) or KINDS[name.split("-")[0]]  # a variant, such as MemoryClassifier-sparse
    now, then = kind.answer(old), expected(name, version)
    if isinstance(old, sdrml.VectorMemory):  # its old map missed a few neighbours, so some answers are now nearer
        improved = now[1] > then[1] + 1e-6
        assert improved.mean() < 0.1
        now, then = now[:, ~improved], then[:, ~improved]
    np.testing.assert_allclose(now, then, atol=1e-3)
    return kind


@pytest.mark.parametrize("file", sorted(path.name for path in FOLDER.glob("*.sdrml")))
def test_a_file_opens(file, tmp_path):
    name, version, _ = file.split(".")
    check(sdrml.load(FOLDER / file, mmap=True), name, version)
    sdrml.save(sdrml.load(FOLDER / file), tmp_path / "again")
    old = sdrml.load(tmp_path / "again")
    assert np.isfinite(check(old, name, version).answer_after_more(old)).all()


@pytest.mark.parametrize("file", sorted(path.name for path in FOLDER.glob("pickles.*.xz")))
def test_pickles_open(file):
    version, objects = file.split(".")[1], pickle.loads(lzma.decompress((FOLDER / file).read_bytes()))
    names = [name for name in objects if name.split("-")[0] in KINDS]
    assert len(names) >= 4
    for name in names:
        old = objects[name]
        assert np.isfinite(check(old, name, version).answer_after_more(old)).all()
        assert name == "Pipeline" or old.__getstate__()["attributes"] == {}


def test_other_pickled_objects_open():
    objects = pickle.loads(lzma.decompress((FOLDER / "pickles.v2.xz").read_bytes()))
    np.testing.assert_allclose(objects["Network"].gradient(), expected("Network", "v2"), atol=1e-5)
    np.testing.assert_array_equal(np.stack(objects["Matches"].padded()), expected("SDRMap", "v2"))
    np.testing.assert_array_equal(objects["Neighbours"].padded()[0], expected("VectorMemory-window", "v2")[0])
    unfitted = objects["unfitted"]
    assert (repr(unfitted.optimizer), unfitted.epochs) == ("SGD(learning_rate=0.05, momentum=0.5)", 10)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_mixed_pipeline_from_joblib_opens(mmap_mode):
    pipeline = joblib.load(FOLDER / "mixed-pipeline.v2.joblib", mmap_mode)
    np.testing.assert_allclose(outputs(pipeline), expected("mixed-pipeline", "v2"), atol=1e-3)
