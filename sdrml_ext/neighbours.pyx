"""Exact squared Euclidean distances to a few candidates per query, and the unit vectors that make them cosines."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.distance cimport STRETCH, distance, offer, rounding, write_nearest
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport i32, i64, intp, prefetch, require, u8, u64

import numpy as np

cdef enum:
    AHEAD = 384  # values between a prefetch and its use


def rescore(const float[:, ::1] vectors, const u8[::1] held, const float[:, ::1] queries, const i64[::1] ends,
            const i32[::1] candidates, const i32[:, ::1] more, float bound, i32[:, ::1] rows, float[:, ::1] squared):
    """For query i, the nearest held rows within `bound` among more[i] and candidates[ends[i]:ends[i + 1]].

    Short rows of the result are padded with row -1 at an infinite distance.
    """
    cdef intp q, i, j, n, kept, row, d = vectors.shape[1], k = rows.shape[1], n_queries = queries.shape[0], most = 0
    cdef intp n_more = more.shape[1], head = min(d, 4 * STRETCH if bound == INFINITY else STRETCH)
    cdef intp ahead = AHEAD // max(head, 32) + 2
    cdef float limit, found
    cdef bint repeated
    require(queries.shape[1] == d, "queries must have as many columns as vectors")
    require(held.shape[0] == vectors.shape[0], "held must have one entry per vector")
    require(k == squared.shape[1] > 0, "rows and squared must have the same number of columns, 1 or more")
    require(ends.shape[0] - 1 == n_queries, "ends must have one entry per query, and one more")
    require(more.shape[0] == rows.shape[0] == squared.shape[0] == n_queries,
            "more, rows and squared must have one row per query")
    for q in range(n_queries):
        require(0 <= ends[q] <= ends[q + 1] <= candidates.shape[0],
                "ends must never decrease, and must stay within candidates")
        most = max(most, ends[q + 1] - ends[q])
    cdef Arena arena = Arena()
    cdef i32* listed = <i32*>arena.take((most + n_more) * sizeof(i32))
    cdef u64* keys = <u64*>arena.take(2 * k * sizeof(u64))
    with nogil:
        for q in range(n_queries):
            n = kept = 0
            for i in range(ends[q] - n_more, ends[q + 1]):
                row = more[q, i - ends[q] + n_more] if i < ends[q] else candidates[i]
                repeated = False
                if i >= ends[q] and n_more and more[q, 0] >= 0:
                    for j in range(n_more):
                        repeated |= more[q, j] == row
                if 0 <= row < held.shape[0] and not repeated:
                    listed[n] = <i32>row
                    n += 1
            limit = bound
            for i in range(-ahead, n):
                if i + ahead < n:
                    prefetch(&held[listed[i + ahead]])
                    for j in range(0, head + 15, 16):
                        prefetch(&vectors[listed[i + ahead], min(j, head - 1)])
                if i >= 0 and held[listed[i]]:
                    found = distance(&queries[q, 0], &vectors[listed[i], 0], d, limit)
                    limit = offer(keys, &kept, k, found, listed[i], limit)
            write_nearest(keys, kept, k, &rows[q, 0], &squared[q, 0])


def as_cosines(const i32[:, ::1] rows, const float[:, ::1] squared, float least):
    """`rescore`'s result for unit vectors, without its padding: (ends, rows, cosines of at least `least`)."""
    cdef intp q, i, n = 0
    require(rows.shape[0] == squared.shape[0] and rows.shape[1] == squared.shape[1],
            "squared must have the shape of rows")
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            n += squared[q, i] < INFINITY
    result = np.empty(rows.shape[0] + 1, np.int64), np.empty(n, np.int64), np.empty(n, np.float32)
    cdef i64[::1] ends = result[0], found = result[1]
    cdef float[::1] cosines = result[2]
    n = ends[0] = 0
    for q in range(rows.shape[0]):
        for i in range(rows.shape[1]):
            if squared[q, i] < INFINITY:
                found[n], cosines[n] = rows[q, i], max(1 - squared[q, i] / <float>2, least)
                n += 1
        ends[q + 1] = n
    return result


def first_of_kind(const float[:, ::1] vectors, const float[:, ::1] products, float bound, i32[::1] rows,
                  float[::1] squared):
    """De-duplicate unit vectors in order, given their dot products with each other.

    On entry `rows` is -1 where a vector has no match yet. A vector that ends with no match is new.
    One that is nearer to an earlier new vector j than to its match, and within `bound`, gets row -2 - j.
    """
    cdef intp i, j, n_new = 0, n = vectors.shape[0], d = vectors.shape[1]
    cdef float found, least = 1 - bound / 2 - 2 * rounding(d)  # products only screen; the distance decides
    require(products.shape[0] == products.shape[1] == n, "products must have one row and one column per vector")
    require(rows.shape[0] == squared.shape[0] == n, "rows and squared must have one entry per vector")
    cdef Arena arena = Arena()
    cdef intp* new = <intp*>arena.take(n * sizeof(intp))
    with nogil:
        for i in range(n):
            for j in range(n_new):
                if products[i, new[j]] >= least:
                    found = distance(&vectors[i, 0], &vectors[new[j], 0], d, bound)
                    if found <= bound and found < squared[i]:
                        rows[i], squared[i] = <i32>(-2 - new[j]), found
            new[n_new] = i
            n_new += rows[i] == -1


cdef bint normalize(float* vector, intp d) noexcept nogil:
    cdef intp i, lane
    cdef double total = 0
    cdef double sums[16]
    memset(sums, 0, sizeof(sums))
    for i in range(0, d - 15, 16):
        for lane in range(16):
            sums[lane] += <double>vector[i + lane] * vector[i + lane]
    for i in range(d - d % 16, d):
        total += <double>vector[i] * vector[i]
    for lane in range(16):
        total += sums[lane]
    if not 0 < total < INFINITY:
        return False
    total = 1 / sqrt(total)
    for i in range(d):
        vector[i] = <float>(vector[i] * total)
    return True


def read_unit(Rows rows not None, intp start, float[:, ::1] out):
    """Fill `out` with the rows from `start` on, scaled to length 1. Stops at a row that is all zeros or not finite.

    Returns whether there was none.
    """
    cdef intp i
    cdef bint usable = True
    require(0 <= start <= rows.n_rows - out.shape[0], "start and the length of out must select rows that exist")
    require(out.shape[1] == rows.n_features > 0, "out must have one column per feature, and at least one")
    with nogil:
        for i in range(out.shape[0]):
            rows.dense(start + i, &out[i, 0])
            usable = normalize(&out[i, 0], out.shape[1])
            if not usable:
                break
    return usable
