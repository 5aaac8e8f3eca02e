import numpy as np
from scipy import sparse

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


def search(memory, questions=QUESTIONS):
    return np.stack(memory.search(questions, 2).padded()).astype(float)


def add_sparse(memory, X, y, more=False):
    return add(memory, widened(X), y, more)


def widened(X):
    return sparse.csr_array(np.pad(X, ((0, 0), (0, 600))))


def vector_memory():
    memory = sdrml.VectorMemory(220)
    memory.add("first", np.ones(16))
    return memory


KINDS = {
    "SDRMap": Kind(lambda: sdrml.SDRMap(32, 3), store, query, takes_any_table=False),
    "VectorMemory": Kind(vector_memory, add, search, takes_any_table=False),
    "VectorMemory-sparse": Kind(
        sdrml.VectorMemory, add_sparse, lambda memory: search(memory, widened(QUESTIONS)), False
    ),
    "MemoryClassifier": Kind(sdrml.MemoryClassifier),
}
