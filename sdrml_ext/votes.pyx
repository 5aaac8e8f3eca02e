"""How much each neighbour's vote counts."""

from libc.math cimport sqrt

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Terms, matmul, strided
from sdrml_ext.simd cimport LANES, i32, intp, require
from sdrml_ext.vectors cimport Vectors, check_comparable, fetch, read, scratch_floats, sparse_distance

cdef enum:
    FETCHED_BYTES = 256  # of each neighbour of the next query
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


cdef void dense_gram(Vectors stored, Terms query, const i32* rows, intp k, float* offsets, float* gram) noexcept nogil:
    """The lower half of the products of (neighbour - query) with each other. `offsets` has room for k + 1 vectors."""
    cdef intp i, j, d = query.n
    cdef const float* neighbour
    for i in range(k):
        neighbour = read(stored, rows[i], offsets + k * d).values
        for j in range(d):
            offsets[i * d + j] = neighbour[j] - query.values[j]
    j = 0
    while j < k:  # in strips
        matmul(gram + j * k + j, k, NULL, strided(offsets + j * d, d, 1), strided(offsets + j * d, 1, d), k - j,
               min(2 * LANES, k - j), d)
        j += 2 * LANES


cdef void sparse_gram(Vectors stored, Terms query, const i32* rows, intp k, float* gram) noexcept nogil:
    """The same from distances alone, by the law of cosines."""
    cdef intp i, j
    cdef Terms neighbour
    for i in range(k):
        neighbour = read(stored, rows[i], NULL)
        gram[i * k + i] = sparse_distance(neighbour, query)
        for j in range(i):
            gram[i * k + j] = (gram[i * k + i] + gram[j * k + j]
                               - sparse_distance(neighbour, read(stored, rows[j], NULL))) / 2


def blend(Vectors stored not None, Vectors queries not None, intp start, const i32[:, ::1] rows, double own,
          double shared, double[:, ::1] weights):
    """Weigh each query's neighbours so that their weighted mean comes close to it. The weights are up to a factor.

    With z_i = neighbour i - query, they minimise |sum w_i z_i|^2 + sum w_i^2 (own |z_i|^2 + shared mean |z|^2)
    for a fixed sum. Neighbours that lie in one direction thus share one vote, and near ones count more.
    Row i of `rows` and of `weights` belongs to query start + i.
    """
    cdef intp q, i, j, s, k = rows.shape[1], d = 0 if stored.is_sparse else stored.n_features
    cdef double mean
    check_comparable(stored, queries)
    require(0 <= start <= queries.n_rows - rows.shape[0], "the queries must exist")
    require(rows.shape[0] == weights.shape[0], "rows and weights must have one row per query")
    require(weights.shape[1] == k > 0, "rows and weights must have the same number of columns, 1 or more")
    for q in range(rows.shape[0]):
        for i in range(k):
            require(0 <= rows[q, i] < stored.n_rows, "every entry of rows must be a stored row")
    cdef Arena arena = Arena()
    cdef float* offsets = <float*>arena.take((k + 1) * d * sizeof(float))
    cdef float* scratch = <float*>arena.take(scratch_floats(queries) * sizeof(float))
    cdef float* gram = <float*>arena.take(k * k * sizeof(float))
    cdef Lanes* systems = <Lanes*>arena.take(k * k * sizeof(Lanes))
    cdef Lanes* solutions = <Lanes*>arena.take(k * sizeof(Lanes))
    with nogil:
        for q in range((rows.shape[0] + SYSTEMS - 1) // SYSTEMS * SYSTEMS):
            if q + 1 < rows.shape[0]:
                for i in range(k):
                    fetch(stored, rows[q + 1, i], FETCHED_BYTES)
            if q < rows.shape[0] and stored.is_sparse:  # spare lanes repeat the last system
                sparse_gram(stored, read(queries, start + q, scratch), &rows[q, 0], k, gram)
            elif q < rows.shape[0]:
                dense_gram(stored, read(queries, start + q, scratch), &rows[q, 0], k, offsets, gram)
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
