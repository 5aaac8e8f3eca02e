"""Read the rows of a user's matrix as float32, one at a time, so no kernel needs a converted copy."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Terms, matmul, nonzeros, strided, sum_rows, terms
from sdrml_ext.simd cimport i32, i64, intp, prefetch, require, u8

import numpy as np

ctypedef fused number:
    u8
    i64
    float
    double

cdef enum:
    BLOCK = 48  # rows that are converted for one dense product

KINDS = {np.dtype(np.uint8): ord("B"), np.dtype(np.int64): ord("q"), np.dtype(np.float32): ord("f"),
         np.dtype(np.float64): ord("d")}


cdef inline void cast(const number* source, intp step, intp n, float* out, const double* shift,
                      const double* threshold) noexcept nogil:
    cdef intp i
    cdef double bound
    cdef i32 whole
    if threshold and number is u8:
        whole = -1 if threshold[0] < 0 else <i32>min(threshold[0], 255)
        for i in range(n):
            out[i] = <i32>source[i * step] > whole
    elif threshold:
        bound = threshold[0]
        for i in range(n):
            out[i] = <double>source[i * step] > bound
    elif shift:  # in double precision, so a large offset does not cost the digits that matter
        for i in range(n):
            out[i] = <float>(source[i * step] - shift[i])
    else:
        for i in range(n):
            out[i] = <float>source[i * step]


cdef void cast_any_step(const number* source, intp step, intp n, float* out, const double* shift,
                        const double* threshold) noexcept nogil:
    if step == sizeof(number):
        cast(source, 1, n, out, shift, threshold)
    else:
        cast(source, step // <intp>sizeof(number), n, out, shift, threshold)


cdef class Rows:
    """The rows of `(X - shift) * scale`, or with a threshold of `X > threshold`.

    X is an aligned 2-D array, or a CSR matrix with sorted indices and no duplicates, of a type in KINDS.
    """

    def __cinit__(self, X, shift=None, scale=None, threshold=None):
        cdef intp row
        self.n_rows, self.n_features = X.shape
        self.kind = KINDS[X.dtype]
        self.is_sparse = not isinstance(X, np.ndarray)
        PyObject_GetBuffer(X.data if self.is_sparse else X, &self.buffer, PyBUF_STRIDES)
        if self.is_sparse:
            self.indices = np.ascontiguousarray(X.indices, np.int32)
            self.indptr = np.ascontiguousarray(X.indptr, np.int64)
        self.shifted, self.scaled, self.binary = shift is not None, scale is not None, threshold is not None
        self.longest = self.n_features
        if self.is_sparse and not self.shifted:
            self.longest = 0
            for row in range(self.n_rows):
                self.longest = max(self.longest, self.indptr[row + 1] - self.indptr[row])
        if self.shifted:
            self.shift = shift
            require(self.shift.shape[0] == self.n_features, "shift must have one entry per feature")
        if self.scaled:
            self.scale = scale
            require(self.scale.shape[0] == self.n_features, "scale must have one entry per feature")
        if self.binary:
            self.threshold = threshold
            if self.is_sparse and self.threshold < 0:
                raise ValueError(f"threshold={threshold} would turn every zero of a sparse matrix on; use 0 or more")

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef void convert(self, const char* source, intp step, intp n, float* out, bint whole_row) noexcept nogil:
        cdef const double* shift = &self.shift[0] if self.shifted and whole_row else NULL
        cdef const double* threshold = &self.threshold if self.binary else NULL
        if self.kind == b"B":
            cast_any_step(<const u8*>source, step, n, out, shift, threshold)
        elif self.kind == b"q":
            cast_any_step(<const i64*>source, step, n, out, shift, threshold)
        elif self.kind == b"f":
            cast_any_step(<const float*>source, step, n, out, shift, threshold)
        else:
            cast_any_step(<const double*>source, step, n, out, shift, threshold)

    cdef void dense(self, intp row, float* out) noexcept nogil:
        """Write all n_features values of a row."""
        cdef const char* data = <const char*>self.buffer.buf
        cdef intp i, column, n = self.n_features, step = self.buffer.strides[0]
        cdef const float* scale
        cdef const char* entry
        if not self.is_sparse:
            self.convert(data + row * step, self.buffer.strides[1], n, out, True)
        else:
            memset(out, 0, n * sizeof(float))
            if self.shifted:
                for i in range(n):
                    out[i] = <float>-self.shift[i]
            for i in range(self.indptr[row], self.indptr[row + 1]):
                column = self.indices[i]
                entry = data + i * step
                self.convert(entry, step, 1, out + column, False)
                if self.shifted:
                    out[column] = <float>(
                        ((<const double*>entry)[0] if self.kind == b"d" else out[column]) - self.shift[column]
                    )
        if self.scaled:
            scale = &self.scale[0]
            for i in range(n):
                out[i] *= scale[i]

    cdef intp sparse(self, intp row, i32* positions, float* values, float* scratch) noexcept nogil:
        """List a row's nonzero values in order, and count them. Each buffer has room for `longest`."""
        if not self.is_sparse or self.shifted:
            self.dense(row, scratch)
            return nonzeros(scratch, self.n_features, positions, values)
        cdef intp i, first = self.indptr[row], n = self.indptr[row + 1] - first, step = self.buffer.strides[0]
        cdef i32 n_kept = 0
        self.convert(<const char*>self.buffer.buf + first * step, step, n, values, False)
        if n:
            memcpy(positions, &self.indices[first], n * sizeof(i32))
        if self.scaled:
            for i in range(n):
                values[i] *= self.scale[positions[i]]
        for i in range(n):
            n_kept += values[i] != 0
        if n_kept < n:  # stored zeros go, so that a sparse matrix lists what its dense twin does
            n_kept = 0
            for i in range(n):
                positions[n_kept], values[n_kept] = positions[i], values[i]
                n_kept += values[n_kept] != 0
        return n_kept

    cdef void fetch(self, intp row) noexcept nogil:
        """Start loading a row that will soon be read."""
        cdef intp i
        cdef intp first = self.indptr[row] if self.is_sparse else row
        cdef intp n = self.indptr[row + 1] - first if self.is_sparse else self.n_features
        for i in range(0, min(n * self.buffer.itemsize, 4096), 64):
            prefetch(<const char*>self.buffer.buf + first * self.buffer.strides[0] + i)
        if self.is_sparse:
            for i in range(0, min(n, 256), 16):
                prefetch(&self.indices[first + i])

    def first_not_finite(self, intp start, intp stop):
        """The first of these rows that holds NaN or a value beyond float32, or -1."""
        cdef intp row, i, n = self.n_features, step = self.buffer.strides[0]
        cdef i32 finite = 1
        cdef const char* data = <const char*>self.buffer.buf
        cdef float block[256]
        cdef const char* source
        cdef const float* values
        cdef intp first, count, gap = self.buffer.strides[self.buffer.ndim - 1]
        require(0 <= start and stop <= self.n_rows, "start and stop must be in 0..n_rows")
        with nogil:
            for row in range(start, stop):
                source = data + (self.indptr[row] if self.is_sparse else row) * step
                n = self.indptr[row + 1] - self.indptr[row] if self.is_sparse else n
                for first in range(0, n, 256):
                    count, values = min(n - first, 256), <const float*>(source + first * gap)
                    if self.kind != b"f" or gap != sizeof(float):
                        self.convert(source + first * gap, gap, count, block, False)
                        values = block
                    for i in range(count):
                        finite &= fabsf(values[i]) <= FLT_MAX
                if not finite:
                    break
        return -1 if finite else row

    def first_zero(self):
        """The first row whose values are all zero in float32, or -1."""
        cdef intp row = -1, i, n, step = self.buffer.strides[0]
        cdef float value = 1
        cdef const char* data
        with nogil:
            for row in range(self.n_rows):
                if self.is_sparse:
                    data = <const char*>self.buffer.buf + self.indptr[row] * step
                    n = self.indptr[row + 1] - self.indptr[row]
                else:
                    data, n = <const char*>self.buffer.buf + row * step, self.n_features
                value = 0
                for i in range(n):
                    self.convert(data + i * self.buffer.strides[self.buffer.ndim - 1], step, 1, &value, False)
                    if value != 0:
                        break
                if value == 0:
                    break
        return row if value == 0 else -1

    def read(self, intp start, float[:, ::1] out):
        """Fill `out` with the rows from `start` on."""
        cdef intp i
        require(0 <= start <= self.n_rows - out.shape[0], "start and the length of out must select rows that exist")
        require(out.shape[1] == self.n_features, "out must have one column per feature")
        with nogil:
            for i in range(out.shape[0]):
                self.dense(start + i, &out[i, 0])

    def project(self, intp start, const float[:, ::1] weights, const float[::1] bias, float[:, ::1] out):
        """out = the rows from `start` on @ weights + bias. Zeros are skipped where that is quicker."""
        cdef intp block, i, m, d = self.n_features, width = out.shape[1]
        require(0 <= start <= self.n_rows - out.shape[0], "start and the length of out must select rows that exist")
        require(weights.shape[0] == d, "weights must have one row per feature")
        require(weights.shape[1] == bias.shape[0] == width > 0,
                "weights, bias and out must have the same number of columns, 1 or more")
        cdef Arena arena = Arena()
        cdef i32* positions = <i32*>arena.take(d * sizeof(i32))
        cdef float* values = <float*>arena.take(d * sizeof(float))
        cdef float* dense = <float*>arena.take((1 if self.is_sparse else min(BLOCK, out.shape[0])) * d * sizeof(float))
        cdef Terms row
        with nogil:
            block = 0
            while block < out.shape[0]:
                m = min(<intp>BLOCK, out.shape[0] - block)
                if not self.is_sparse and m > 2 and 3 * self.sparse(start + block, positions, values, dense) > d:
                    for i in range(1, m):
                        self.dense(start + block + i, dense + i * d)
                    matmul(&out[block, 0], width, &bias[0], strided(dense, d, 1), strided(&weights[0, 0], width, 1),
                           m, width, d)
                else:
                    for i in range(block, block + m):
                        row = terms(positions, values, self.sparse(start + i, positions, values, dense))
                        sum_rows(&out[i, 0], &bias[0], row, &weights[0, 0], width, width)
                block += BLOCK

    def column_sums(self, intp start, intp stop):
        """Two rows: each column's sum over these rows, and its sum of squares."""
        require(0 <= start and stop <= self.n_rows, "start and stop must be in 0..n_rows")
        cdef intp row, i, n = self.n_features
        cdef Arena arena = Arena()
        cdef float* values = <float*>arena.take(n * sizeof(float))
        result = np.zeros((2, n))
        cdef double[:, ::1] sums = result
        with nogil:
            for row in range(start, stop):
                self.dense(row, values)
                for i in range(n):
                    sums[0, i] += values[i]
                    sums[1, i] += <double>values[i] * values[i]
        return result
