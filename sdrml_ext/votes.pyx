"""How much each neighbour's vote counts."""

from libc.math cimport sqrt

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport matmul, strided
from sdrml_ext.simd cimport LANES, i32, intp, require

cdef enum:
    SYSTEMS = 8  # that are solved side by side, in the lanes of a vector

ctypedef double Lanes[SYSTEMS]


cdef inline void subtract_products(double* total, const double* start, const Lanes* a, const Lanes* b,
                                   intp n) noexcept nogil:
    cdef intp c
    cdef int s
    for s in range(SYSTEMS):
        total[s] = start[s]
    for c in range(n):
        for s in range(SYSTEMS):
            total[s] -= a[c][s] * b[c][s]


cdef void solve_for_ones(Lanes* a, intp k, Lanes* x) noexcept nogil:
    """Solve a x = 1 by Cholesky's method. `a` is positive definite; its lower half is read and overwritten."""
    cdef intp i, j, c
    cdef int s
    cdef Lanes total, ones
    for s in range(SYSTEMS):
        ones[s] = 1
    for i in range(k):
        for j in range(i):
            subtract_products(total, a[i * k + j], a + i * k, a + j * k, j)
            for s in range(SYSTEMS):
                a[i * k + j][s] = total[s] * a[j * k + j][s]
        subtract_products(total, a[i * k + i], a + i * k, a + i * k, i)
        for s in range(SYSTEMS):
            a[i * k + i][s] = 1 / sqrt(total[s])  # the diagonal is kept inverted
        subtract_products(total, ones, a + i * k, x, i)
        for s in range(SYSTEMS):
            x[i][s] = total[s] * a[i * k + i][s]
    for i in range(k - 1, -1, -1):
        for s in range(SYSTEMS):
            total[s] = x[i][s] = x[i][s] * a[i * k + i][s]
        for c in range(i):
            for s in range(SYSTEMS):
                x[c][s] -= a[i * k + c][s] * total[s]


def blend(const float[:, ::1] vectors, const float[:, ::1] queries, const i32[:, ::1] rows, double own, double shared,
          double[:, ::1] weights):
    """Weights, up to a factor, of the mix of each query's neighbours that comes closest to it.

    With z_i = neighbour i - query, they minimise |sum w_i z_i|^2 + sum w_i^2 (own |z_i|^2 + shared mean |z|^2)
    for a fixed sum. Neighbours that lie in one direction thus share one vote, and near ones count more.
    """
    cdef intp q, i, j, s, d = vectors.shape[1], k = rows.shape[1]
    cdef double mean
    require(queries.shape[1] == d > 0, "queries and vectors must have the same number of columns, 1 or more")
    require(queries.shape[0] == rows.shape[0] == weights.shape[0], "rows and weights must have one row per query")
    require(weights.shape[1] == k > 0, "rows and weights must have the same number of columns, 1 or more")
    for q in range(rows.shape[0]):
        for i in range(k):
            require(0 <= rows[q, i] < vectors.shape[0], "every entry of rows must be a row of vectors")
    cdef Arena arena = Arena()
    cdef float* offsets = <float*>arena.take(k * d * sizeof(float))
    cdef float* gram = <float*>arena.take(k * k * sizeof(float))
    cdef Lanes* systems = <Lanes*>arena.take(k * k * sizeof(Lanes))
    cdef Lanes* solutions = <Lanes*>arena.take(k * sizeof(Lanes))
    cdef const float* neighbour
    cdef const float* query
    with nogil:
        for q in range((rows.shape[0] + SYSTEMS - 1) // SYSTEMS * SYSTEMS):
            if q < rows.shape[0]:  # spare lanes repeat the last system
                query = &queries[q, 0]
                for i in range(k):
                    neighbour = &vectors[rows[q, i], 0]
                    for j in range(d):
                        offsets[i * d + j] = neighbour[j] - query[j]
                j = 0
                while j < k:  # the lower half, in strips
                    matmul(gram + j * k + j, k, NULL, strided(offsets + j * d, d, 1), strided(offsets + j * d, 1, d),
                           k - j, min(2 * LANES, k - j), d)
                    j += 2 * LANES
            mean, s = 0, q % SYSTEMS
            for i in range(k):
                mean += <double>gram[i * k + i] / k
            for i in range(k):
                for j in range(i):
                    systems[i * k + j][s] = gram[i * k + j]
                systems[i * k + i][s] = (1 + own) * gram[i * k + i] + shared * mean + 1e-40
            if s == SYSTEMS - 1:
                solve_for_ones(systems, k, solutions)
                for j in range(q - s, min(q + 1, rows.shape[0])):
                    for i in range(k):
                        weights[j, i] = solutions[i][j % SYSTEMS]
