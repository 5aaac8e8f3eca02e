"""How much each neighbour's vote counts."""

from libc.math cimport sqrt

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport dot
from sdrml_ext.simd cimport i32, intp, require


cdef void solve_for_ones(double* a, intp k, double* x) noexcept nogil:
    """Solve a x = 1 by Cholesky's method. `a` is positive definite; its lower half is read and overwritten."""
    cdef intp i, j, c
    cdef double total
    for i in range(k):
        for j in range(i + 1):
            total = a[i * k + j]
            for c in range(j):
                total -= a[i * k + c] * a[j * k + c]
            a[i * k + j] = total * a[j * k + j] if j < i else 1 / sqrt(total)  # the diagonal is kept inverted
        total = 1
        for c in range(i):
            total -= a[i * k + c] * x[c]
        x[i] = total * a[i * k + i]
    for i in range(k - 1, -1, -1):
        x[i] *= a[i * k + i]
        for c in range(i):
            x[c] -= a[i * k + c] * x[i]


def blend(const float[:, ::1] vectors, const float[:, ::1] queries, const i32[:, ::1] rows, double own, double shared,
          double[:, ::1] weights):
    """Weights, up to a factor, of the mix of each query's neighbours that comes closest to it.

    With z_i = neighbour i - query, they minimise |sum w_i z_i|^2 + sum w_i^2 (own |z_i|^2 + shared mean |z|^2)
    for a fixed sum. Neighbours that lie in one direction thus share one vote, and near ones count more.
    """
    cdef intp q, i, j, d = vectors.shape[1], k = rows.shape[1]
    cdef double mean
    require(queries.shape[1] == d > 0 and queries.shape[0] == rows.shape[0] == weights.shape[0])
    require(weights.shape[1] == k)
    for q in range(rows.shape[0]):
        for i in range(k):
            require(0 <= rows[q, i] < vectors.shape[0])
    cdef Arena arena = Arena()
    cdef float* offsets = <float*>arena.take(k * d * sizeof(float))
    cdef double* gram = <double*>arena.take(k * k * sizeof(double))
    cdef const float* neighbour
    cdef const float* query
    with nogil:
        for q in range(rows.shape[0]):
            mean, query = 0, &queries[q, 0]
            for i in range(k):
                neighbour = &vectors[rows[q, i], 0]
                for j in range(d):
                    offsets[i * d + j] = neighbour[j] - query[j]
                for j in range(i + 1):
                    gram[i * k + j] = dot(offsets + i * d, offsets + j * d, d)
                mean += gram[i * k + i] / k
            for i in range(k):
                gram[i * k + i] += own * gram[i * k + i] + shared * mean + 1e-40
            solve_for_ones(gram, k, &weights[q, 0])
