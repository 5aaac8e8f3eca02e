"""Read the rows of a user's matrix as float32, one at a time, so no kernel needs a converted copy."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport FLT_MAX
from libc.math cimport copysignf, fabsf
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Strided, Terms, matmul, nonzeros, strided, sum_rows, terms
from sdrml_ext.simd cimport bits_float, float_bits, i32, i64, intp, prefetch, require, u8

import numpy as np

ctypedef fused number:
    u8
    i64
    float
    double

cdef enum:
    BLOCK = 48  # rows that are converted for one dense product
    FINITE_BLOCK = 1024  # values that are converted at a time to be checked
    ONE_BITS = 0x3F800000  # 1 as a float32
    ROOT_HALF_BITS = 0x3F3504F3  # the square root of 1/2
    MAGNITUDE_BITS = 0x7FFFFFFF
    NO_ENTRY = -1

KINDS = {np.dtype(np.uint8): ord("B"), np.dtype(np.int64): ord("q"), np.dtype(np.float32): ord("f"),
         np.dtype(np.float64): ord("d")}


cdef inline float log32(float x) noexcept nogil:
    """log(x) for x >= 1, by x = m * 2^e and the series of log(m) in (m - 1) / (m + 1). Unlike libm's, it vectorises."""
    cdef i32 e = (float_bits(x) - ROOT_HALF_BITS) >> 23
    cdef float m = bits_float(float_bits(x) - (e << 23))
    cdef float s = (m - <float>1) / (m + <float>1), square = s * s
    cdef float series = <float>2 + square * (<float>(2 / 3.0) + square * (<float>(2 / 5.0) + square * <float>(2 / 7.0)))
    return e * <float>0.69314718 + s * series


cdef inline float bend(float x) noexcept nogil:
    """The identity on -1..1, continued smoothly by a logarithm."""
    return copysignf(min(fabsf(x), <float>1) + log32(max(fabsf(x), <float>1)), x)


cdef inline float stretch(float x, float gain, float centre, float limit) noexcept nogil:
    cdef float stretched = x * gain - centre
    return min(max(stretched, -limit), limit)


cdef inline bint cast(const number* source, intp step, intp n, float* out, const double* shift, const float* scale,
                      const double* threshold) noexcept nogil:
    """Each of the last three may be NULL. With `scale`, it returns whether any result lies outside -1..1.

    A shift is taken off in double precision, so that a large offset does not cost the digits that matter.
    """
    cdef intp i
    cdef double bound = threshold[0] if threshold else 0
    cdef i32 whole, largest = 0  # magnitudes order as their bits do
    if threshold and shift:
        for i in range(n):
            out[i] = source[i * step] - shift[i] > bound
    elif threshold and number is u8:
        whole = -1 if bound < 0 else <i32>min(bound, 255)
        for i in range(n):
            out[i] = <i32>source[i * step] > whole
    elif threshold:
        for i in range(n):
            out[i] = <double>source[i * step] > bound
    elif shift and scale:
        for i in range(n):
            out[i] = <float>(source[i * step] - shift[i]) * scale[i]
            largest = max(largest, float_bits(out[i]) & <i32>MAGNITUDE_BITS)
    elif scale:
        for i in range(n):
            out[i] = <float>source[i * step] * scale[i]
            largest = max(largest, float_bits(out[i]) & <i32>MAGNITUDE_BITS)
    elif shift:
        for i in range(n):
            out[i] = <float>(source[i * step] - shift[i])
    else:
        for i in range(n):
            out[i] = <float>source[i * step]
    return largest > ONE_BITS


cdef bint cast_any_step(const number* source, intp step, intp n, float* out, const double* shift, const float* scale,
                        const double* threshold) noexcept nogil:
    if step == sizeof(number):
        return cast(source, 1, n, out, shift, scale, threshold)
    return cast(source, step // <intp>sizeof(number), n, out, shift, scale, threshold)


@cython.final
cdef class Scaler:
    """The map `bend((x - shift) * scale) * gain - centre`, clipped to -limit..limit, with its numbers per column.

    The rows of `tails` are gain, centre and limit. With no tails the map is `(x - shift) * scale`.
    """

    def __cinit__(self, intp n_features, shift=None, scale=None, tails=None):
        cdef intp i
        self.n_features = n_features
        self.shifted, self.scaled, self.has_tails = shift is not None, scale is not None, tails is not None
        if self.shifted:
            self.shift = shift
            require(self.shift.shape[0] == n_features, "shift must have one entry per feature")
        if self.scaled:
            self.scale = scale
            require(self.scale.shape[0] == n_features, "scale must have one entry per feature")
            self.is_unit = True
            for i in range(n_features):
                self.is_unit &= self.scale[i] == 1
        if self.has_tails:
            self.tails = tails
            require(self.scaled, "tails need a scale")
            require(self.tails.shape[0] == 3 and self.tails.shape[1] == n_features,
                    "tails must have the shape (3, n_features)")
            for i in range(n_features):
                self.stretches |= self.tails[0, i] != 1 or self.tails[1, i] != 0 or self.tails[2, i] < 1

    cdef int list_moved(self) except -1:
        if not self.knows_moved:
            is_moved = np.asarray(self.shift) != 0 if self.shifted else np.zeros(0, bool)
            if self.stretches:
                is_moved = (np.asarray(self.tails[1]) != 0) | (is_moved if self.shifted else False)
            moved = np.flatnonzero(is_moved).astype(np.int32)
            if not self.knows_moved:  # NumPy may have let another thread in, whose list is by now in use
                self.moved, self.knows_moved = moved, True
        return 0

    cdef float one(self, double value, intp column) noexcept nogil:
        cdef float x = <float>(value - self.shift[column] if self.shifted else value)
        if self.scaled:
            x *= self.scale[column]
        if self.has_tails:
            x = stretch(bend(x) if fabsf(x) > 1 else x, self.tails[0, column], self.tails[1, column],
                        self.tails[2, column])
        return x

    cdef void finish_row(self, float* values, bint beyond_one) noexcept nogil:
        """Apply the tails to a row that is already shifted and scaled."""
        cdef intp i, n = self.n_features
        cdef const float* gain = &self.tails[0, 0]
        cdef const float* centre = &self.tails[1, 0]
        cdef const float* limit = &self.tails[2, 0]
        if beyond_one:
            for i in range(n):
                values[i] = stretch(bend(values[i]), gain[i], centre[i], limit[i])
        else:
            for i in range(n):
                values[i] = stretch(values[i], gain[i], centre[i], limit[i])


cdef bint is_finite(Rows rows, const char* source, intp n) noexcept nogil:
    """Whether n values in a row are all within float32's range."""
    cdef intp i, count, first = 0, gap = rows.buffer.strides[rows.buffer.ndim - 1]
    cdef float block[FINITE_BLOCK]
    cdef const float* values
    cdef i32 largest = 0
    while first < n:
        count, values = min(n - first, <intp>FINITE_BLOCK), <const float*>(source + first * gap)
        if rows.kind != b"f" or gap != sizeof(float):
            rows.convert(source + first * gap, gap, count, block, False)
            values = block
        for i in range(count):
            largest = max(largest, float_bits(values[i]) & <i32>MAGNITUDE_BITS)
        first += count
    return largest <= float_bits(FLT_MAX)


cdef class Rows:
    """The rows of `(X - shift) * scale`, or with a threshold of `X - shift > threshold`, or of X through a `scaler`.

    X is an aligned 2-D array, or a CSR matrix with sorted indices and no duplicates, of a type in KINDS.
    """

    def __cinit__(self, X, shift=None, scale=None, threshold=None, Scaler scaler=None):
        cdef intp row
        self.n_rows, self.n_features = X.shape
        self.kind = KINDS[X.dtype]
        self.is_sparse = not isinstance(X, np.ndarray)
        PyObject_GetBuffer(X.data if self.is_sparse else X, &self.buffer, PyBUF_STRIDES)
        self.scaler = Scaler(self.n_features, shift, scale) if scaler is None else scaler
        require(self.scaler.n_features == self.n_features, "the scaler must have one column per feature")
        self.binary, self.longest = threshold is not None, self.n_features
        if self.binary:
            self.threshold = threshold
            require(not self.scaler.scaled, "rows may have a threshold or a scale, but not both")
            if self.is_sparse and self.threshold < 0:
                raise ValueError(f"threshold={threshold} would turn every zero of a sparse matrix on; use 0 or more")
        if self.is_sparse:
            self.indices = np.ascontiguousarray(X.indices, np.int32)
            self.indptr = np.ascontiguousarray(X.indptr, np.int64)
            if self.scaler.shifted or self.scaler.stretches:
                self.scaler.list_moved()
                self.n_moved = self.scaler.moved.shape[0]
            self.longest = 0
            for row in range(self.n_rows):
                self.longest = max(self.longest, self.indptr[row + 1] - self.indptr[row])
            self.longest = min(self.longest + self.n_moved, self.n_features)
        elif self.kind == b"f" and self.buffer.strides[1] == sizeof(float):
            self.in_place = not (self.binary or self.scaler.shifted or self.scaler.scaled)

    def __dealloc__(self):
        PyBuffer_Release(&self.buffer)

    cdef bint convert(self, const char* source, intp step, intp n, float* out, bint whole_row) noexcept nogil:
        """Only a `whole_row` is shifted and scaled. Returns whether the scaling gave a value outside -1..1."""
        cdef const double* shift = &self.scaler.shift[0] if self.scaler.shifted and whole_row else NULL
        cdef const float* scale = &self.scaler.scale[0] if self.scaler.scaled and whole_row else NULL
        cdef const double* threshold = &self.threshold if self.binary else NULL
        if self.kind == b"B":
            return cast_any_step(<const u8*>source, step, n, out, shift, scale, threshold)
        if self.kind == b"q":
            return cast_any_step(<const i64*>source, step, n, out, shift, scale, threshold)
        if self.kind == b"f":
            return cast_any_step(<const float*>source, step, n, out, shift, scale, threshold)
        return cast_any_step(<const double*>source, step, n, out, shift, scale, threshold)

    cdef float mapped(self, intp entry, intp column) noexcept nogil:
        """What a stored entry of a sparse matrix becomes, or with NO_ENTRY what a zero becomes."""
        cdef const char* source = <const char*>self.buffer.buf + max(entry, 0) * self.buffer.strides[0]
        cdef double value
        if entry == NO_ENTRY:
            value = 0
        elif self.kind == b"B":
            value = (<const u8*>source)[0]
        elif self.kind == b"q":
            value = (<const i64*>source)[0]
        elif self.kind == b"f":
            value = (<const float*>source)[0]
        else:
            value = (<const double*>source)[0]
        if self.binary:
            return (value - self.scaler.shift[column] if self.scaler.shifted else value) > self.threshold
        return self.scaler.one(value, column)

    cdef void dense(self, intp row, float* out) noexcept nogil:
        """Write all n_features values of a row."""
        cdef const char* data = <const char*>self.buffer.buf
        cdef intp i, n = self.n_features
        cdef bint beyond_one
        if self.is_sparse:
            memset(out, 0, n * sizeof(float))
            for i in range(self.n_moved):
                out[self.scaler.moved[i]] = self.mapped(NO_ENTRY, self.scaler.moved[i])
            for i in range(self.indptr[row], self.indptr[row + 1]):
                out[self.indices[i]] = self.mapped(i, self.indices[i])
            return
        beyond_one = self.convert(data + row * self.buffer.strides[0], self.buffer.strides[1], n, out, True)
        if self.scaler.has_tails and (beyond_one or self.scaler.stretches):
            self.scaler.finish_row(out, beyond_one)

    cdef intp sparse(self, intp row, i32* positions, float* values, float* scratch) noexcept nogil:
        """List a row's nonzero values in order, and count them. Each buffer has room for `longest`."""
        if not self.is_sparse:
            return nonzeros(dense_row(self, row, scratch), self.n_features, positions, values)
        if self.n_moved or self.scaler.stretches:
            return self.merge_moved(row, positions, values)
        cdef intp i, first = self.indptr[row], n = self.indptr[row + 1] - first, step = self.buffer.strides[0]
        cdef i32 n_kept = 0, beyond_one = 0
        cdef const float* scale
        self.convert(<const char*>self.buffer.buf + first * step, step, n, values, False)
        if n:
            memcpy(positions, &self.indices[first], n * sizeof(i32))
        if self.scaler.scaled and not self.scaler.is_unit:
            scale = &self.scaler.scale[0]
            for i in range(n):
                values[i] *= scale[positions[i]]
        for i in range(n):
            n_kept += values[i] != 0
            beyond_one |= fabsf(values[i]) > 1
        if beyond_one and self.scaler.has_tails:
            return self.merge_moved(row, positions, values)
        if n_kept < n:  # stored zeros go, so that a sparse matrix lists what its dense twin does
            n_kept = 0
            for i in range(n):
                positions[n_kept], values[n_kept] = positions[i], values[i]
                n_kept += values[n_kept] != 0
        return n_kept

    cdef intp merge_moved(self, intp row, i32* positions, float* values) noexcept nogil:
        """`sparse` value by value: walk through the row's entries and the moved columns, which both ascend."""
        cdef intp entry = self.indptr[row], stop = self.indptr[row + 1], i = 0, n = 0, stored, moved, column
        cdef float value
        while entry < stop or i < self.n_moved:
            stored = self.indices[entry] if entry < stop else self.n_features
            moved = self.scaler.moved[i] if i < self.n_moved else self.n_features
            column = min(stored, moved)
            value = self.mapped(entry if stored == column else NO_ENTRY, column)
            entry += stored == column
            i += moved == column
            if value != 0:
                positions[n], values[n] = <i32>column, value
                n += 1
        return n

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
        cdef intp row, first, n = self.n_features, step = self.buffer.strides[0]
        cdef const char* data = <const char*>self.buffer.buf
        cdef bint is_one_run = not self.is_sparse and step == n * self.buffer.strides[1]
        cdef intp found = -1
        require(0 <= start and stop <= self.n_rows, "start and stop must be in 0..n_rows")
        with nogil:
            if not (is_one_run and is_finite(self, data + start * step, (stop - start) * n)):
                for row in range(start, stop):
                    first = self.indptr[row] if self.is_sparse else row
                    n = self.indptr[row + 1] - first if self.is_sparse else n
                    if not is_finite(self, data + first * step, n):
                        found = row
                        break
        return found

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
        cdef Strided inputs
        cdef Terms row
        with nogil:
            block = 0
            while block < out.shape[0]:
                m = min(<intp>BLOCK, out.shape[0] - block)
                if not self.is_sparse and m > 2 and 3 * self.sparse(start + block, positions, values, dense) > d:
                    inputs = strided(dense_row(self, start + block, dense), d, 1)
                    if self.in_place:
                        inputs.row_step = self.buffer.strides[0] // <intp>sizeof(float)
                    else:
                        for i in range(1, m):
                            self.dense(start + block + i, dense + i * d)
                    matmul(&out[block, 0], width, &bias[0], inputs, strided(&weights[0, 0], width, 1), m, width, d)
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

    def column_powers(self):
        """Five rows: each column's sums of the first to the fourth powers, and its largest magnitude."""
        cdef intp row, i, n = self.n_features
        cdef Arena arena = Arena()
        cdef float* values = <float*>arena.take(n * sizeof(float))
        cdef double value
        result = np.zeros((5, n))
        cdef double[:, ::1] sums = result
        with nogil:
            for row in range(self.n_rows):
                self.dense(row, values)
                for i in range(n):  # two loops, or there are too many arrays for the compiler to vectorise
                    value = values[i]
                    sums[0, i] += value
                    sums[1, i] += value * value
                    sums[4, i] = max(sums[4, i], <double>fabsf(values[i]))
                for i in range(n):
                    value = values[i]
                    sums[2, i] += value * value * value
                    sums[3, i] += (value * value) * (value * value)
        return result

    def nonzero_terms(self):
        """All rows in CSR form: the nonzero values, their columns, and where each row starts."""
        cdef intp row, room = self.n_rows * self.n_features
        if self.is_sparse:
            room = self.indptr[self.n_rows] + self.n_rows * self.n_moved
        values, columns = np.empty(room + self.longest + 1, np.float32), np.empty(room + self.longest + 1, np.int32)
        starts = np.zeros(self.n_rows + 1, np.int64)
        cdef float[::1] all_values = values, scratch = np.empty(self.longest + 1, np.float32)
        cdef i32[::1] all_columns = columns
        cdef i64[::1] at = starts
        with nogil:
            for row in range(self.n_rows):
                at[row + 1] = at[row] + self.sparse(row, &all_columns[at[row]], &all_values[at[row]], &scratch[0])
        return values[:at[self.n_rows]], columns[:at[self.n_rows]], starts
