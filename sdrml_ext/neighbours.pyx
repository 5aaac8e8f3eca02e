"""Exact squared Euclidean distances: to a few candidates per query, or to every row."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport transpose
from sdrml_ext.simd cimport (
    LANES, bits_float, float_bits, i32, i64, intp, mask_at_least, prefetch, require, u8, u32, u64, vf, vf_add, vf_all,
    vf_fma, vf_load, vf_store, vf_sub, vf_sum,
)
from sdrml_ext.topk cimport sort_smallest

cdef enum:
    STRETCH = 96  # values between looks at whether a distance is already too great
    AHEAD = 4  # candidates between a prefetch and its use
    QUERIES = 2 * LANES  # a scan holds QUERIES x ROWS distances in registers
    ROWS = 4


cdef inline float distance(const float* a, const float* b, intp n, float give_up) noexcept nogil:
    """The squared distance, or some value above `give_up` as soon as that is certain."""
    cdef vf gap, even = vf_all(0), odd = vf_all(0)
    cdef float total = 0
    cdef intp i = 0, stop, whole = n - n % (2 * LANES)
    while i < whole:
        stop = min(i + STRETCH, whole)
        while i < stop:
            gap = vf_sub(vf_load(a + i), vf_load(b + i))
            even = vf_fma(gap, gap, even)
            gap = vf_sub(vf_load(a + i + LANES), vf_load(b + i + LANES))
            odd = vf_fma(gap, gap, odd)
            i += 2 * LANES
        total = vf_sum(vf_add(even, odd))
        if total > give_up:
            return total
    for i in range(whole, n):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


cdef inline u64 ranked(float squared, intp row) noexcept nogil:
    """A key whose ascending order is nearest first, then the lower row."""
    return <u64><u32>float_bits(squared) << 32 | <u32>row


cdef inline float offer(u64* keys, intp* n, intp k, u64 key, float bound) noexcept nogil:
    """Add to a list with room for 2k keys, cut to the best k when full. Returns the new bound on distances."""
    keys[n[0]] = key
    n[0] += 1
    if n[0] < 2 * k:
        return bound
    sort_smallest(keys, 2 * k, k)
    n[0] = k
    return bits_float(<i32>(keys[k - 1] >> 32))


def rescore(const float[:, ::1] vectors, const u8[::1] held, const float[:, ::1] queries, const i64[::1] ends,
            const i32[::1] candidates, const i32[:, ::1] more, float bound, i32[:, ::1] rows, float[:, ::1] squared):
    """For query i, the nearest held rows within `bound` among more[i] and candidates[ends[i]:ends[i + 1]].

    Short rows of the result are padded with row -1 at an infinite distance.
    """
    cdef intp q, i, j, n, kept, row, d = vectors.shape[1], k = rows.shape[1], n_queries = queries.shape[0], most = 0
    cdef intp n_more = more.shape[1], head = min(d, 4 * STRETCH if bound == INFINITY else STRETCH)
    cdef float limit, found
    cdef bint repeated
    require(queries.shape[1] == d and held.shape[0] == vectors.shape[0] and k == squared.shape[1] > 0)
    require(ends.shape[0] - 1 == more.shape[0] == rows.shape[0] == squared.shape[0] == n_queries)
    for q in range(n_queries):
        require(0 <= ends[q] <= ends[q + 1] <= candidates.shape[0])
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
                for j in range(n_more if i >= ends[q] and n_more and more[q, 0] >= 0 else 0):
                    repeated |= more[q, j] == row
                if 0 <= row < held.shape[0] and not repeated:
                    listed[n] = <i32>row
                    n += 1
            limit = bound
            for i in range(-AHEAD, n):
                if i + AHEAD < n:
                    prefetch(&held[listed[i + AHEAD]])
                    for j from 0 <= j < head by 16:
                        prefetch(&vectors[listed[i + AHEAD], j])
                if i >= 0 and held[listed[i]]:
                    found = distance(&queries[q, 0], &vectors[listed[i], 0], d, limit)
                    if found <= limit:
                        limit = offer(keys, &kept, k, ranked(found, listed[i]), limit)
            sort_smallest(keys, kept, min(kept, k))
            for i in range(k):
                rows[q, i] = <i32>keys[i] if i < kept else -1
                squared[q, i] = bits_float(<i32>(keys[i] >> 32)) if i < kept else INFINITY


cdef inline void distance_tile(const float* columns, const float* vectors, intp d, float* out,
                               int n_rows) noexcept nogil:
    """out[r, q] = the squared distance from row r of `vectors` to column q of `columns`."""
    cdef vf total[ROWS][2]
    cdef vf gap
    cdef intp j
    cdef int r, v
    for r in range(n_rows):
        total[r][0] = total[r][1] = vf_all(0)
    for j in range(d):
        for r in range(n_rows):
            for v in range(2):
                gap = vf_sub(vf_load(columns + j * QUERIES + v * LANES), vf_all(vectors[r * d + j]))
                total[r][v] = vf_fma(gap, gap, total[r][v])
    for r in range(n_rows):
        for v in range(2):
            vf_store(out + r * QUERIES + v * LANES, total[r][v])


def scan(const float[:, ::1] vectors, const u8[::1] held, intp first, const float[:, ::1] queries, float bound,
         i32[:, ::1] rows):
    """For each query, the nearest held rows from `first` on and within `bound`, padded with -1."""
    cdef intp block, q, i, r, m, n_rows, n = vectors.shape[0], d = vectors.shape[1], k = rows.shape[1]
    require(queries.shape[1] == d > 0 and held.shape[0] == n and rows.shape[0] == queries.shape[0] and k > 0)
    cdef Arena arena = Arena()
    cdef float* columns = <float*>arena.take(d * QUERIES * sizeof(float))
    cdef u64* keys = <u64*>arena.take(QUERIES * 2 * k * sizeof(u64))
    cdef float tile[ROWS * QUERIES]
    cdef float limits[QUERIES]
    cdef intp kept[QUERIES]
    cdef float found
    cdef i32 near
    with nogil:
        for block from 0 <= block < queries.shape[0] by QUERIES:
            m = min(<intp>QUERIES, queries.shape[0] - block)
            memset(columns, 0, d * QUERIES * sizeof(float))
            transpose(columns, QUERIES, &queries[block, 0], d, m, d)
            for q in range(QUERIES):
                kept[q] = 0
                limits[q] = bound if q < m else -1
            i = max(first, 0)
            while i < n:
                n_rows = ROWS if n - i >= ROWS else 1
                if m <= 2:
                    for r in range(n_rows):
                        for q in range(m):
                            tile[r * QUERIES + q] = distance(&queries[block + q, 0], &vectors[i + r, 0], d, limits[q])
                elif n_rows == ROWS:
                    distance_tile(columns, &vectors[i, 0], d, tile, ROWS)
                else:
                    distance_tile(columns, &vectors[i, 0], d, tile, 1)
                for r in range(n_rows):
                    near = m <= 2 or any_at_most(tile + r * QUERIES, limits) or any_at_most(
                        tile + r * QUERIES + LANES, limits + LANES
                    )
                    for q in range(m if near and held[i + r] else 0):
                        found = tile[r * QUERIES + q]
                        if found <= limits[q]:
                            limits[q] = offer(keys + q * 2 * k, kept + q, k, ranked(found, i + r), limits[q])
                i += n_rows
            for q in range(m):
                sort_smallest(keys + q * 2 * k, kept[q], min(kept[q], k))
                for i in range(k):
                    rows[block + q, i] = <i32>keys[q * 2 * k + i] if i < kept[q] else -1


cdef inline bint any_at_most(const float* values, const float* limits) noexcept nogil:
    """Whether a lane of `values` is at most its limit: then the difference has no sign bit."""
    cdef float margins[LANES]
    cdef i32 bits[LANES]
    cdef int lane
    vf_store(margins, vf_sub(vf_load(limits), vf_load(values)))
    for lane in range(LANES):
        bits[lane] = float_bits(margins[lane])
    return mask_at_least(bits, 0) != 0


def first_of_kind(const float[:, ::1] vectors, const float[:, ::1] products, float bound, i32[::1] rows,
                  float[::1] squared):
    """De-duplicate unit vectors in order, given their dot products with each other.

    On entry `rows` is -1 where a vector has no match yet. A vector that ends with no match is new.
    One that is nearer to an earlier new vector j than to its match, and within `bound`, gets row -2 - j.
    """
    cdef intp i, j, n_new = 0, n = vectors.shape[0], d = vectors.shape[1]
    cdef float found, least = 1 - bound / 2 - 1e-3  # products only screen; the distance decides
    require(products.shape[0] == products.shape[1] == rows.shape[0] == squared.shape[0] == n)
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


def normalize(float[:, ::1] vectors):
    """Scale each row to length 1. A row of zeros stays as it is."""
    cdef intp row, i, lane, d = vectors.shape[1]
    cdef double total
    cdef double sums[16]
    cdef float* vector
    require(d > 0)
    with nogil:
        for row in range(vectors.shape[0]):
            vector = &vectors[row, 0]
            memset(sums, 0, sizeof(sums))
            for i in range(0, d - 15, 16):
                for lane in range(16):
                    sums[lane] += <double>vector[i + lane] * vector[i + lane]
            total = 0
            for i in range(d - d % 16, d):
                total += <double>vector[i] * vector[i]
            for lane in range(16):
                total += sums[lane]
            total = 1 / sqrt(total) if total else 0
            for i in range(d):
                vector[i] = <float>(vector[i] * total)
