"""From samples to the vectors whose Euclidean distances decide who is a neighbour."""

import math

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.matrix import Matrix
from sdrml._core.threads import map_chunks
from sdrml.encoders.reduction import Reduction
from sdrml.neighbours.stores import DenseStore
from sdrml_ext import vectors
from sdrml_ext.rows import Rows

VIEW_HEIGHT = 0.7  # of a reduced row's typical length
MAX_LENGTH = 1e18  # squared distances must fit float32


def check_lengths(X: Matrix) -> None:
    if X.dtype.itemsize == 1:
        return
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size and not max(values.max(), -values.min()) * math.sqrt(X.shape[1]) < MAX_LENGTH:
        raise ValueError(f"X has values too large for distances in float32; scale them to under {MAX_LENGTH:g}")


def reduced(X: Matrix, reduction: Reduction, n_threads: int | None) -> DenseStore:
    """The principal components, put onto a sphere as seen from a point off their plane. So length still counts."""
    rows, out = Rows(X, reduction.shift), aligned_zeros((X.shape[0], reduction.n_components + 1))

    def chunk(start: int, stop: int) -> bool:
        part = out[start:stop]
        part[:, :-1], part[:, -1] = reduction.project(rows, start, stop), VIEW_HEIGHT
        return vectors.read_unit(Rows(part), 0, part)

    row_cost = reduction.row_cost(X) + 2 * out.shape[1] * costs.CONVERT_VALUE
    if not all(map_chunks(chunk, len(out), row_cost, n_threads)):
        raise ValueError("X has values so far beyond the training data that its components overflow float32")
    return DenseStore.of(out)
