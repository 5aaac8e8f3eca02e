cimport cython

from sdrml_ext.linalg cimport Terms, terms
from sdrml_ext.pages cimport PAGE_SHIFT, Pages, row_address
from sdrml_ext.simd cimport (
    LANES, i32, i64, intp, prefetch, u8, u16, u32, vf, vf_add, vf_all, vf_fma, vf_load, vf_sub, vf_sum,
)
from sdrml_ext.simd_search cimport halves_to_floats

cdef enum:
    STRETCH = 64  # values before the first look at whether a distance is already too great; then they double


@cython.final
cdef class Vectors:
    cdef Pages pages
    cdef readonly intp n_rows, n_features
    cdef intp item_bytes, row_bytes
    cdef bint is_sparse
    cdef const i64[:, ::1] spans


cdef inline intp scratch_floats(Vectors vectors) noexcept nogil:
    """The room that `read` needs."""
    return 0 if vectors.item_bytes == 4 else vectors.n_features


cdef inline const u32* sparse_words(Vectors vectors, intp row) noexcept nogil:
    return <const u32*>vectors.pages.starts[row >> PAGE_SHIFT] + vectors.spans[row, 0]


cdef inline Terms read(Vectors vectors, intp row, float* scratch) noexcept nogil:
    """A row as float32. It is left where it lies, unless it must be converted: then it goes to `scratch`."""
    cdef const u32* words
    cdef const char* values
    cdef intp i, n = vectors.n_features
    if vectors.is_sparse:
        words, n = sparse_words(vectors, row), vectors.spans[row, 1] // 2
        return terms(<const i32*>words, <const float*>words + n, n)
    values = row_address(vectors.pages, row, vectors.row_bytes)
    if vectors.item_bytes == 4:
        return terms(NULL, <const float*>values, n)
    if vectors.item_bytes == 2:
        halves_to_floats(scratch, <const u16*>values, n)
    else:
        for i in range(n):
            scratch[i] = <u8>values[i]
    return terms(NULL, scratch, n)


cdef inline void fetch(Vectors vectors, intp row, intp n_bytes) noexcept nogil:
    """Start loading the first bytes of a row that will soon be read."""
    cdef intp at
    cdef const char* start
    if vectors.is_sparse:
        start, n_bytes = <const char*>sparse_words(vectors, row), min(n_bytes, 4 * vectors.spans[row, 1])
    else:
        start, n_bytes = row_address(vectors.pages, row, vectors.row_bytes), min(n_bytes, vectors.row_bytes)
    for at in range(0, n_bytes, 64):
        prefetch(start + at)


cdef inline float dense_distance(const float* a, const float* b, intp n, float give_up) noexcept nogil:
    cdef vf gap, even = vf_all(0), odd = vf_all(0)
    cdef float total = 0
    cdef intp i = 0, stop, whole = n - n % (2 * LANES)
    while i < whole:
        stop = min(max(2 * i, <intp>STRETCH), whole)
        while i < stop:
            gap = vf_sub(vf_load(a + i), vf_load(b + i))
            even = vf_fma(gap, gap, even)
            gap = vf_sub(vf_load(a + i + LANES), vf_load(b + i + LANES))
            odd = vf_fma(gap, gap, odd)
            i += 2 * LANES
        total = vf_sum(vf_add(even, odd))
        if total > give_up:
            return total
    if n - whole >= LANES:
        gap = vf_sub(vf_load(a + whole), vf_load(b + whole))
        total = vf_sum(vf_fma(gap, gap, vf_add(even, odd)))
        whole += LANES
    for i in range(whole, n):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


cdef inline double squared_length(Terms row) noexcept nogil:
    cdef intp i
    cdef double total = 0
    for i in range(row.n):
        total += <double>row.values[i] * row.values[i]
    return total


cdef inline float distance_from_product(double squared_lengths, double product) noexcept nogil:
    """|a - b|^2 = |a|^2 + |b|^2 - 2 a.b. In double precision, little is lost when the terms cancel."""
    return <float>max(squared_lengths - 2 * product, 0.0)


cdef inline float sparse_distance(Terms a, Terms b) noexcept nogil:
    cdef intp i = 0, j = 0
    cdef i32 column_a, column_b
    cdef double product = 0
    while i < a.n and j < b.n:
        column_a, column_b = a.positions[i], b.positions[j]
        product += <double>a.values[i] * b.values[j] * (column_a == column_b)
        i += column_a <= column_b
        j += column_b <= column_a
    return distance_from_product(squared_length(a) + squared_length(b), product)


cdef inline float distance(Terms a, Terms b, float give_up) noexcept nogil:
    """The squared Euclidean distance of two rows of one form, or some value above `give_up` once that is certain."""
    return sparse_distance(a, b) if a.positions else dense_distance(a.values, b.values, a.n, give_up)


cdef int check_comparable(Vectors a, Vectors b) except -1
