import numpy as np

import sdrml
from kinds.base import QUESTIONS, Kind


def as_texts(X):
    return [" ".join(f"w{column}is{value // 8}" for column, value in enumerate(row)) for row in X.tolist()]


def add(memory, X, y, more=False):
    memory.add(np.arange(len(y)) + 1000 * more, as_texts(X))
    memory.remove([3, 150])
    return memory


def search(memory):
    return np.stack(memory.search(as_texts(QUESTIONS), 2).padded()).astype(float)


KINDS = {
    "TextMemory": Kind(lambda: sdrml.TextMemory(220, ngram=2), add, search, takes_any_table=False),
    "TextEncoder": Kind(
        lambda: sdrml.TextEncoder(256, 12),
        lambda encoder, X, y, more=False: encoder.fit(as_texts(X)),
        lambda encoder: encoder.encode(as_texts(QUESTIONS)),
        takes_any_table=False,
    ),
}
