"""Vectors in pages, dense or sparse, and the kernels that take them one row at a time."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.pages cimport end_of
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport float_bits, mix32, require, u64

import numpy as np


@cython.final
cdef class Vectors:
    """The first `n_rows` rows of some pages.

    Dense rows hold values of `item_bytes` each: 4 for float32, 2 for float16, 1 for uint8. Sparse rows have `spans`
    as `Pages.copy_spans` takes them, which their owner has checked. One of 2n words holds n ascending int32 columns,
    and then their n float32 values.
    """

    def __cinit__(self, Pages pages not None, intp n_rows, intp n_features, intp item_bytes, spans=None):
        self.pages, self.n_rows, self.n_features = pages, n_rows, n_features
        self.item_bytes, self.is_sparse = item_bytes, spans is not None
        self.row_bytes = 0 if self.is_sparse else n_features * item_bytes
        require(n_features > 0, "a vector needs at least one feature")
        require(item_bytes == 4 or (item_bytes in (1, 2) and not self.is_sparse),
                "values must be float32, or else dense float16 or uint8")
        pages.check_holds(n_rows, self.row_bytes)
        if self.is_sparse:
            self.spans = spans
            require(self.spans.shape[0] >= n_rows and self.spans.shape[1] == 2, "each sparse row needs a span")

    def fingerprints(self):
        """A uint64 hash of each row. Equal rows have equal ones."""
        result = np.empty(self.n_rows, np.uint64)
        cdef u64[::1] out = result
        cdef Arena arena = Arena()
        cdef float* scratch = <float*>arena.take(scratch_floats(self) * sizeof(float))
        cdef intp row
        with nogil:
            for row in range(self.n_rows):
                out[row] = fingerprint(read(self, row, scratch))
        return result

    def distances(self, const i32[::1] rows, Vectors other not None, const i32[::1] other_rows):
        """The float32 squared distance of each of these rows from the corresponding row of `other`."""
        check_comparable(self, other)
        require(rows.shape[0] == other_rows.shape[0], "the rows must come in pairs")
        require(end_of(rows) <= self.n_rows and end_of(other_rows) <= other.n_rows, "each row must exist")
        result = np.empty(rows.shape[0], np.float32)
        cdef float[::1] out = result
        cdef Arena arena = Arena()
        cdef float* own = <float*>arena.take(scratch_floats(self) * sizeof(float))
        cdef float* theirs = <float*>arena.take(scratch_floats(other) * sizeof(float))
        cdef intp i
        with nogil:
            for i in range(rows.shape[0]):
                out[i] = distance(read(self, rows[i], own), read(other, other_rows[i], theirs), INFINITY)
        return result


cdef int check_comparable(Vectors a, Vectors b) except -1:
    require(a.n_features == b.n_features, "vectors that are compared must have as many features")
    require(a.is_sparse == b.is_sparse, "vectors that are compared must both be dense or both be sparse")
    return 0


cdef inline u64 fingerprint(Terms row) noexcept nogil:
    """Two sums of different hashes of each (column, value)."""
    cdef u32 i, column, bits, low = 0, high = 0
    for i in range(<u32>row.n):
        column = row.positions[i] if row.positions else i
        bits = float_bits(row.values[i] + <float>0)  # adding 0 turns -0 into 0
        low += mix32(bits + column * <u32>0x9E3779B1U)
        high += mix32(bits * <u32>0x2C1B3C6DU ^ column * <u32>0x297A2D39U)
    return <u64>high << 32 | low


cdef bint normalize(float* values, intp n) noexcept nogil:
    """Scale to length 1. Returns false if the values are all zeros or not finite."""
    cdef intp i, lane
    cdef double total = 0
    cdef double sums[16]
    memset(sums, 0, sizeof(sums))
    for i in range(0, n - 15, 16):
        for lane in range(16):
            sums[lane] += <double>values[i + lane] * values[i + lane]
    for i in range(n - n % 16, n):
        total += <double>values[i] * values[i]
    for lane in range(16):
        total += sums[lane]
    if not 0 < total < INFINITY:
        return False
    cdef double factor = 1 / sqrt(total)
    for i in range(n):
        values[i] = <float>(values[i] * factor)
    return True


def read_unit(Rows rows not None, intp start, float[:, ::1] out):
    """Fill `out` with the rows from `start` on, scaled to length 1. Returns whether each could be."""
    cdef intp i
    cdef bint usable = True
    require(0 <= start <= rows.n_rows - out.shape[0], "the rows to read must exist")
    require(out.shape[1] == rows.n_features > 0, "out must have a column per feature")
    with nogil:
        for i in range(out.shape[0]):
            rows.dense(start + i, &out[i, 0])
            usable &= normalize(&out[i, 0], out.shape[1])
    return usable


def read_sparse(Rows rows not None, intp start, bint unit, u32[::1] words, i64[:, ::1] spans):
    """Write the rows from `start` on to `words` as sparse Vectors hold them, and their places to `spans`.

    With `unit` they are scaled to length 1; the result is then whether each could be.
    """
    cdef intp i, n, used = 0
    cdef bint usable = True
    require(0 <= start <= rows.n_rows - spans.shape[0], "the rows to read must exist")
    require(spans.shape[1] == 2 and words.shape[0] > 0, "a span is a start and a length, in words that exist")
    cdef Arena arena = Arena()
    cdef i32* columns = <i32*>arena.take(rows.longest * sizeof(i32))
    cdef float* values = <float*>arena.take(rows.longest * sizeof(float))
    cdef float* scratch = <float*>arena.take(rows.longest * sizeof(float))
    for i in range(spans.shape[0]):
        n = rows.sparse(start + i, columns, values, scratch)
        require(2 * n <= words.shape[0] - used, "words must have room for two per value")
        if unit:
            usable &= normalize(values, n)
        memcpy(&words[0] + used, columns, n * sizeof(i32))
        memcpy(&words[0] + used + n, values, n * sizeof(float))
        spans[i, 0], spans[i, 1] = used, 2 * n
        used += 2 * n
    return usable


def as_cosines(squared, float least):
    """Turn contiguous squared distances between unit vectors into cosines of at least `least`, in place. Returns it."""
    cdef float[::1] values = squared.ravel()
    cdef intp i
    for i in range(values.shape[0]):
        values[i] = max(1 - values[i] / <float>2, least)
    return squared
