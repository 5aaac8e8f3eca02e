"""How much each neighbour's vote counts."""

from libc.math cimport sqrt
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Terms, matmul, strided
from sdrml_ext.simd cimport LANES, i32, intp, require, u8
from sdrml_ext.vectors cimport Vectors, check_comparable, fetch, read, scratch_floats, sparse_distance

cdef enum:
    EQUAL, BLEND, EVEN, NEAREST, PRIOR, N_OPINIONS

cdef enum:
    MAX_VOTERS = 512
    NEAREST_VOTERS = 5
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


cdef double add_opinion(const i32* labels, const double* votes, intp k, double share, double* totals,
                        double* out) noexcept nogil:
    """Deal `share` out to the classes in proportion to their votes, where a class's negative total counts as 0.

    Returns the share if there is no vote to go by, and else 0. `totals` is all zeros before and after.
    """
    cdef intp i
    cdef double whole = 0
    cdef double own[MAX_VOTERS]
    for i in range(k):
        totals[labels[i]] += votes[i]
    for i in range(k):  # the first voter of each class takes its total
        own[i] = max(totals[labels[i]], 0.0)
        whole += own[i]
        totals[labels[i]] = 0
    if not whole > 0:
        return share
    for i in range(k):
        out[labels[i]] += own[i] * (share / whole)
    return 0


def mix(const i32[:, ::1] labels, const float[:, ::1] weights, const double[:, ::1] blend, const u8[:, ::1] is_equal,
        const i32[::1] cases, const double[:, ::1] mixture, const double[::1] prior, double[:, ::1] out):
    """Write each query's probabilities, as sdrml/models/remembering/voting.py describes them.

    The first four have shape (n_queries, k). Query q takes its five shares from mixture[cases[q]], and an opinion with
    no vote leaves its share to `prior`.
    """
    cdef intp q, i, c, n_queries = labels.shape[0], k = labels.shape[1], n_classes = prior.shape[0]
    require(0 < k <= MAX_VOTERS, "a query has 1 to 512 voters")
    require(weights.shape[0] == blend.shape[0] == is_equal.shape[0] == cases.shape[0] == out.shape[0] == n_queries,
            "each array must have a row per query")
    require(weights.shape[1] == blend.shape[1] == is_equal.shape[1] == k, "each ballot must have a column per voter")
    require(out.shape[1] == n_classes, "out must have a column per class")
    require(mixture.shape[1] == N_OPINIONS, "mixture must have rows of five shares")
    for q in range(n_queries):
        require(0 <= cases[q] < mixture.shape[0], "each case must be a row of mixture")
        for i in range(k):
            require(0 <= labels[q, i] < n_classes, "each label must be a class")
    cdef Arena arena = Arena()
    cdef double* totals = <double*>arena.take(n_classes * sizeof(double))
    cdef double votes[PRIOR][MAX_VOTERS]
    cdef double left_over
    cdef int opinion
    with nogil:
        memset(totals, 0, n_classes * sizeof(double))
        for q in range(n_queries):
            for i in range(k):
                votes[<int>EQUAL][i] = weights[q, i] * is_equal[q, i]
                votes[<int>BLEND][i], votes[<int>EVEN][i] = weights[q, i] * blend[q, i], weights[q, i]
                votes[<int>NEAREST][i] = weights[q, i] * (i < NEAREST_VOTERS)
            memset(&out[q, 0], 0, n_classes * sizeof(double))
            left_over = mixture[cases[q], <int>PRIOR]
            for opinion in range(<int>PRIOR):
                if mixture[cases[q], opinion]:
                    left_over += add_opinion(&labels[q, 0], votes[opinion], k, mixture[cases[q], opinion], totals,
                                             &out[q, 0])
            for c in range(n_classes):
                out[q, c] += left_over * prior[c]
