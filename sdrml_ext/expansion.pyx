"""The expansion step of the fly hash: from a few inputs to many units, of which the strongest win."""

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport matmul, strided, sum_rows, terms, transpose
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport i32, i64, intp, require
from sdrml_ext.topk cimport largest, scratch_bytes

cdef enum:
    DENSE_BLOCK = 24
    SPARSE_BLOCK = 32


def dense_winners(const float[:, ::1] inputs, const float[:, ::1] weights, i32[:, ::1] codes, i32[:, ::1] shorter):
    """Write to each row of `codes` the strongest units of that row of `inputs @ weights`.

    If `shorter` has fewer columns, it gets the strongest of those.
    """
    cdef intp block, i, j, m, n = inputs.shape[0], d = inputs.shape[1], n_units = weights.shape[1]
    cdef intp step = n_units + 16  # rows a power of two apart would fight over cache sets
    require(codes.shape[0] == n and weights.shape[0] == d > 0 and 1 <= codes.shape[1] <= n_units)
    require(shorter.shape[0] == n and 1 <= shorter.shape[1] <= codes.shape[1])
    cdef Arena arena = Arena()
    cdef float* won = <float*>arena.take(codes.shape[1] * sizeof(float))
    cdef float* units = <float*>arena.take(min(DENSE_BLOCK, n) * step * sizeof(float))
    cdef void* scratch = arena.take(scratch_bytes(n_units))
    with nogil:
        for block from 0 <= block < n by DENSE_BLOCK:
            m = min(<intp>DENSE_BLOCK, n - block)
            matmul(units, step, NULL, strided(&inputs[block, 0], d, 1), strided(&weights[0, 0], n_units, 1),
                   m, n_units, d)
            for i in range(m):
                largest(units + i * step, n_units, codes.shape[1], &codes[block + i, 0], scratch)
                if shorter.shape[1] < codes.shape[1]:
                    for j in range(codes.shape[1]):
                        won[j] = units[i * step + codes[block + i, j]]
                    largest(won, codes.shape[1], shorter.shape[1], &shorter[block + i, 0], scratch)
                    for j in range(shorter.shape[1]):
                        shorter[block + i, j] = codes[block + i, shorter[block + i, j]]


def sparse_units(Rows rows, intp start, const i64[::1] ends, const i32[::1] sources, const float[::1] bias,
                 float[:, ::1] out):
    """out[i, u] = bias[u] + the sum of row start + i over the inputs sources[ends[u]:ends[u + 1]].

    A block of rows is transposed, so that each connection adds whole vectors of samples.
    """
    cdef intp block, i, unit, m, d = rows.n_features, n_units = out.shape[1], n = out.shape[0]
    cdef i32 lowest = 0, highest = 0
    require(0 <= start <= rows.n_rows - n and ends.shape[0] - 1 == bias.shape[0] == n_units)
    require(ends[0] == 0 and ends[n_units] == sources.shape[0] > 0)
    for unit in range(n_units):
        require(0 <= ends[unit + 1] - ends[unit] <= d)
    for i in range(sources.shape[0]):
        lowest = min(lowest, sources[i])
        highest = max(highest, sources[i])
    require(lowest == 0 and highest < d)
    cdef Arena arena = Arena()
    cdef float* by_sample = <float*>arena.take(min(SPARSE_BLOCK, n) * d * sizeof(float))
    cdef float* by_input = <float*>arena.take(min(SPARSE_BLOCK, n) * d * sizeof(float))
    cdef float* by_unit = <float*>arena.take(SPARSE_BLOCK * n_units * sizeof(float))
    cdef float* ones = <float*>arena.take(d * sizeof(float))
    with nogil:
        for i in range(d):
            ones[i] = 1
        for block from 0 <= block < n by SPARSE_BLOCK:
            m = min(<intp>SPARSE_BLOCK, n - block)
            for i in range(m):
                rows.dense(start + block + i, by_sample + i * d)
            transpose(by_input, m, by_sample, d, m, d)
            for unit in range(n_units):
                sum_rows(by_unit + unit * m, NULL, terms(&sources[0] + ends[unit], ones, ends[unit + 1] - ends[unit]),
                         by_input, m, m)
            transpose(&out[block, 0], n_units, by_unit, m, n_units, m)
            for i in range(block, block + m):
                for unit in range(n_units):
                    out[i, unit] += bias[unit]
