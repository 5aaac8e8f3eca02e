"""The nearest of all rows. Parts of distances screen them, and `distance` decides, so any batch gives one result."""

from libc.math cimport INFINITY
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.distance cimport distance, offer, rounding, write_nearest
from sdrml_ext.linalg cimport transpose
from sdrml_ext.simd cimport (
    LANES, compress_positions, count_lanes, i32, intp, mask_not_below, prefetch, require, u8, u64, vf, vf_all, vf_fma,
    vf_load, vf_mul, vf_store, vf_sub,
)
from sdrml_ext.topk cimport largest, scratch_bytes

cdef enum:
    QUERIES = 2 * LANES  # a tile holds QUERIES x ROWS distances in registers
    ROWS = 4
    SPAN = 256  # rows between updates of the limits
    AHEAD = 6  # rows between a prefetch and its use
    LEAST_HEAD = 8
    GUESS_HEAD = 32
    PAIR_COST = 300  # of finishing one pair, besides its values; a value in a tile costs 1
    LONE_SPAN = 4096  # rows of which a lone query first reads the heads

cdef struct Table:
    const float* vectors
    const u8* held
    intp n, d


cdef inline void distance_tile(const float* columns, const float* vectors, intp d, intp head, float* out,
                               int n_rows) noexcept nogil:
    """out[r, q] = the squared distance from row r of `vectors` to column q of `columns`, over `head` values."""
    cdef vf total[ROWS][2]
    cdef vf gap
    cdef intp j
    cdef int r, v
    for r in range(n_rows):
        total[r][0] = total[r][1] = vf_all(0)
    for j in range(head):
        for r in range(n_rows):
            for v in range(2):
                gap = vf_sub(vf_load(columns + j * QUERIES + v * LANES), vf_all(vectors[r * d + j]))
                total[r][v] = vf_fma(gap, gap, total[r][v])
    for r in range(n_rows):
        for v in range(2):
            vf_store(out + r * QUERIES + v * LANES, total[r][v])


cdef inline unsigned at_most(const float* values, const float* limits, float slack) noexcept nogil:
    return mask_not_below(vf_mul(vf_load(limits), vf_all(slack)), vf_load(values))


cdef inline bint any_at_most(const float* values, const float* limits, float slack) noexcept nogil:
    return (at_most(values, limits, slack) | at_most(values + LANES, limits + LANES, slack)) != 0


cdef void guess_nearest(Table table, intp first, const float* queries, intp m, const float* columns,
                        float* limits) noexcept nogil:
    """Lower each limit to the distance of the row with the nearest head, which a near copy's source is likely to be."""
    cdef float found[ROWS * QUERIES]
    cdef float least[QUERIES]
    cdef intp best[QUERIES]
    cdef intp q, r, row, d = table.d
    for q in range(QUERIES):
        least[q], best[q] = limits[q], -1
    row = first
    while row < table.n - ROWS + 1:
        distance_tile(columns, table.vectors + row * d, d, GUESS_HEAD, found, ROWS)
        for r in range(ROWS):
            if any_at_most(found + r * QUERIES, least, 1) and table.held[row + r]:
                for q in range(m):
                    best[q] = row + r if found[r * QUERIES + q] < least[q] else best[q]
                    least[q] = min(least[q], found[r * QUERIES + q])
        row += ROWS
    for q in range(m):
        if best[q] >= 0:
            limits[q] = distance(queries + q * d, table.vectors + best[q] * d, d, INFINITY)


cdef void scan_block(Table table, intp first, const float* queries, intp m, intp k, float bound, i32* rows,
                     float* squared, float* columns, u64* keys) noexcept nogil:
    """Up to QUERIES queries at once.

    Tiles cover only the `head` of each row, and the few pairs that are then still within their limit
    are finished one by one. The head grows or shrinks to keep the two costs in balance.
    """
    cdef float found[SPAN * QUERIES]
    cdef i32 runs[2 * SPAN]
    cdef i32 near[SPAN * QUERIES]
    cdef float limits[QUERIES]
    cdef intp kept[QUERIES]
    cdef intp i, q, row, span, n_runs, n_near, d = table.d
    cdef intp head = min(d, max(d // 8, <intp>GUESS_HEAD)), start = first
    cdef float whole, balance, slack = 1 + rounding(d)
    cdef unsigned mask
    memset(columns, 0, d * QUERIES * sizeof(float))
    transpose(columns, QUERIES, queries, d, m, d)
    for q in range(QUERIES):
        kept[q] = 0
        limits[q] = bound if q < m else -1
    if k == 1 and bound == INFINITY and d >= 6 * GUESS_HEAD:
        guess_nearest(table, first, queries, m, columns, limits)
    while start < table.n:
        span = min(max(start - first, 16), <intp>SPAN, table.n - start)
        i = 0
        while i < span - ROWS + 1:
            distance_tile(columns, table.vectors + (start + i) * d, d, head, found + i * QUERIES, ROWS)
            i += ROWS
        for i in range(span - span % ROWS, span):
            distance_tile(columns, table.vectors + (start + i) * d, d, head, found + i * QUERIES, 1)
        n_runs = n_near = 0
        for i in range(span):
            runs[n_runs] = <i32>i
            n_runs += any_at_most(found + i * QUERIES, limits, slack)
        for i in range(n_runs):
            q = 0
            while q < QUERIES:
                mask = at_most(found + runs[i] * QUERIES + q, limits + q, slack)
                compress_positions(near + n_near, <i32>(runs[i] * QUERIES + q), mask)
                n_near += count_lanes(mask)
                q += LANES
        balance = <float>(n_near * (PAIR_COST + 5 * d)) / (span * QUERIES * head)
        if balance > 4 and head < d:  # cheaper to screen these rows again
            head = min(2 * head, d)
            continue
        for i in range(n_near):
            row, q = start + near[i] // QUERIES, near[i] % QUERIES
            if found[near[i]] <= limits[q] * slack and table.held[row]:
                whole = distance(queries + q * d, table.vectors + row * d, d, limits[q])
                limits[q] = offer(keys + q * 2 * k, kept + q, k, whole, row, limits[q])
        if balance > 0.6:
            head = min(head + head // 4, d)
        elif balance < 0.25 and d > 2 * LEAST_HEAD:
            head = max(head - head // 6, <intp>LEAST_HEAD)
        start += span
    for q in range(m):
        write_nearest(keys + q * 2 * k, kept[q], k, rows + q * k, squared + q * k)


cdef void scan_alone(Table table, intp first, const float* query, intp k, float limit, i32* rows, float* squared,
                     float* heads, void* scratch, u64* keys) noexcept nogil:
    """One query is bound by the bytes that it reads.

    So each row's head is read first. The nearest by those set a limit, and only rows that are
    still within it are read to the end.
    """
    cdef intp i, j, start, span, kept = 0, d = table.d, head = max(d // 96 * 16, 32) if d >= 96 else d
    cdef const float* vectors
    cdef float farthest, slack = 1 + rounding(d)
    start = first
    while start < table.n:
        span, vectors = min(<intp>LONE_SPAN, table.n - start), table.vectors + start * d
        for i in range(span):
            for j in range(0, head, 16):
                prefetch(vectors + min(i + AHEAD, span - 1) * d + j)
            heads[i] = -distance(query, vectors + i * d, head, INFINITY) if table.held[start + i] else -INFINITY
        if span > k and largest(heads, NULL, span, k, rows, scratch) > -limit:
            farthest = 0
            for i in range(k):
                farthest = max(farthest, distance(query, vectors + rows[i] * d, d, INFINITY))
            limit = min(limit, farthest)
        for i in range(span):
            if -heads[i] <= limit * slack and table.held[start + i]:
                limit = offer(keys, &kept, k, distance(query, vectors + i * d, d, limit), start + i, limit)
        start += LONE_SPAN
    write_nearest(keys, kept, k, rows, squared)


def nearest(const float[:, ::1] vectors, const u8[::1] held, intp first, intp stop, const float[:, ::1] queries,
            float bound, i32[:, ::1] rows, float[:, ::1] squared):
    """For each query, the nearest held rows of first..stop - 1 within `bound`, as `neighbours.rescore` gives them."""
    cdef intp q = 0, n_queries = queries.shape[0], d = vectors.shape[1], k = rows.shape[1]
    require(queries.shape[1] == d > 0, "queries and vectors must have the same number of columns, 1 or more")
    require(rows.shape[0] == squared.shape[0] == n_queries, "rows and squared must have one row per query")
    require(k == squared.shape[1] > 0, "rows and squared must have the same number of columns, 1 or more")
    require(held.shape[0] == vectors.shape[0] > 0, "held must have one entry per vector, and at least one")
    require(0 <= first <= stop <= vectors.shape[0], "first and stop must be in order, and within vectors")
    cdef Table table = Table(&vectors[0, 0], &held[0], stop, d)
    cdef Arena arena = Arena()
    cdef float* floats = <float*>arena.take((d * QUERIES * (n_queries > 2) + min(stop, LONE_SPAN)) * sizeof(float))
    cdef u64* keys = <u64*>arena.take(min(<intp>QUERIES, n_queries) * 2 * k * sizeof(u64))
    cdef void* scratch = arena.take(scratch_bytes(min(<intp>LONE_SPAN, stop)))
    with nogil:
        while n_queries - q > 2:
            scan_block(table, first, &queries[q, 0], min(<intp>QUERIES, n_queries - q), k, bound, &rows[q, 0],
                       &squared[q, 0], floats, keys)
            q += QUERIES
        while q < n_queries:
            scan_alone(table, first, &queries[q, 0], k, bound, &rows[q, 0], &squared[q, 0], floats, scratch, keys)
            q += 1
