"""A small object of each kind, with one way to teach any of them and one way to question it.

Run this file to write the saved files of a new format version to tests/files. Never rewrite older ones.
"""

from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import sdrml
from sdrml.storage import FORMAT_VERSION


def vector_memory_with_a_map():
    memory = sdrml.VectorMemory(220)
    memory.add("first", np.ones(16))
    memory._index.scan_rows = 100
    memory._index.design = memory._index.design._replace(
        n_candidates=8, writes_per_slot=1000, cells_per_write=0.1, cue_len=16, close_cue_len=0
    )
    return memory


ESTIMATORS = {
    "FlyHash": lambda: sdrml.FlyHash(64, 6),
    "FlyHash-sparse": lambda: sdrml.FlyHash(64, 6, expansion="sparse"),
    "SpatialPooler": lambda: sdrml.SpatialPooler(column_shape=(6, 6), stimulus_threshold=2, pool_share=0.5),
    "MemoryClassifier": sdrml.MemoryClassifier,
    "NaiveBayes": sdrml.NaiveBayes,
    "Perceptron": sdrml.Perceptron,
    "SDRClassifier": sdrml.SDRClassifier,
    "MLPClassifier": lambda: sdrml.MLPClassifier((24,), epochs=2, learning_rate=0.01),
    "RankNet": lambda: sdrml.RankNet(epochs=2),
}
KINDS = ESTIMATORS | {
    "SDRMap": lambda: sdrml.SDRMap(32, 3),
    "VectorMemory": vector_memory_with_a_map,
    "Pipeline": lambda: make_pipeline(sdrml.FlyHash(64, 6), sdrml.SDRClassifier()),
}


def table(seed, n=200):
    """Sparse counts and three classes, by arithmetic alone so that no library's version changes them."""
    i, j = np.ogrid[seed * n : (seed + 1) * n, :16]
    X = ((i * 7919 + j * 104729) ** 2 % 1009 % 40 * ((i + j) % 3 == 0) + (j == 0)).astype(np.uint8)
    return X, i[:, 0] % 3


def codes(X):
    return np.argsort(-X.astype(int), axis=1, kind="stable")[:, :4] + [0, 0, 16, 16]


def learn(model, X, y, more=False):
    if isinstance(model, sdrml.SDRMap):
        model.store(np.arange(len(y)) - 50 + 1000 * more, codes(X))
    elif isinstance(model, sdrml.VectorMemory):
        model.add(np.arange(len(y)) + 1000 * more, X)
        model.remove([3, 150])
    elif isinstance(model, sdrml.RankNet):
        model.fit(X, y, qid=np.arange(len(y)) // 10)
    else:
        (model.partial_fit if more and hasattr(model, "partial_fit") else model.fit)(X, y)
    return model


def answer(model):
    X = table(2, 20)[0]
    if isinstance(model, sdrml.SDRMap):
        return np.stack(model.query(codes(X)).padded())
    if isinstance(model, sdrml.VectorMemory):
        return np.stack(model.search(X, 2).padded()).astype(float)
    method = next(
        name for name in ("predict_proba", "decision_function", "predict", "transform") if hasattr(model, name)
    )
    result = getattr(model, method)(X)
    return result.toarray() if method == "transform" else result


if __name__ == "__main__":
    folder, answers = Path(__file__).parent / "files", {}
    for kind, make in KINDS.items():
        example = learn(make(), *table(0))
        sdrml.save(example, folder / f"{kind}.v{FORMAT_VERSION}.sdrml")
        answers[kind] = answer(example)
    np.savez_compressed(folder / f"answers.v{FORMAT_VERSION}.npz", **answers)
