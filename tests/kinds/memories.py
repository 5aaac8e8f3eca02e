import numpy as np

import sdrml
from kinds.base import QUESTIONS, Kind


def codes(X):
    return np.argsort(-X.astype(int), axis=1, kind="stable")[:, :4] + [0, 0, 16, 16]


def store(memory, X, y, more=False):
    memory.store(np.arange(len(y)) - 50 + 1000 * more, codes(X))
    return memory


def query(memory):
    return np.stack(memory.query(codes(QUESTIONS)).padded())


def add(memory, X, y, more=False):
    memory.add(np.arange(len(y)) + 1000 * more, X)
    memory.remove([3, 150])
    return memory


def search(memory):
    return np.stack(memory.search(QUESTIONS, 2).padded()).astype(float)


def vector_memory():
    memory = sdrml.VectorMemory(220)
    memory.add("first", np.ones(16))
    return memory


KINDS = {
    "SDRMap": Kind(lambda: sdrml.SDRMap(32, 3), store, query, takes_any_table=False),
    "VectorMemory": Kind(vector_memory, add, search, takes_any_table=False),
    "MemoryClassifier": Kind(sdrml.MemoryClassifier),
}
