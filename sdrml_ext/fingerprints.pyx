"""A hash table from a vector's content to the rows that hold it, with removal in constant time.

`heads` gives each bucket's newest row. A row of `links` is (older, newer, fingerprint). Rows are
counted from 1, so 0 ends a chain; any row out of range does too, and a damaged table is harmless.
`held` marks the rows that are in the table.
"""

from sdrml_ext.simd cimport float_bits, i32, intp, mix32, require, u8, u32

cdef enum:
    OLDER = 0
    NEWER = 1
    PRINT = 2


cdef inline u32 fingerprint(const float* vector, intp d) noexcept nogil:
    """Hash the leading 8 significant bits of each value, so that rounding noise rarely matters."""
    cdef u32 i, total = 0
    for i in range(<u32>d):
        total += mix32(((<u32>float_bits(vector[i] + <float>0) + 0x8000) >> 16) + i * <u32>0x9E3779B1U)
    return total


cdef inline bint is_row(u32 row, const u32[:, ::1] links) noexcept nogil:
    return 0 < row <= links.shape[0]


cdef int check(const u32[::1] heads, const u32[:, ::1] links, const u8[::1] held, const i32[::1] rows) except -1:
    require(heads.shape[0] > 0, "heads is empty, but the table needs at least one bucket")
    require(links.shape[1] == 3, "links must have three columns: older, newer and fingerprint")
    require(held.shape[0] == links.shape[0], "held must have one entry per row of links")
    for i in range(rows.shape[0]):
        require(0 <= rows[i] < links.shape[0], "every entry of rows must be a row of links")
    return 0


def link(u32[::1] heads, u32[:, ::1] links, u8[::1] held, const float[:, ::1] vectors, const i32[::1] rows):
    """Enter these rows of `vectors`, none of which is in the table. Returns the highest, plus 1."""
    cdef intp i
    cdef u32 row, older, mark, end = 0
    check(heads, links, held, rows)
    require(vectors.shape[0] == links.shape[0], "vectors must have one row per row of links")
    require(vectors.shape[1] > 0, "vectors must have at least one column")
    with nogil:
        for i in range(rows.shape[0]):
            links[rows[i], PRINT] = fingerprint(&vectors[rows[i], 0], vectors.shape[1])
        for i in range(rows.shape[0]):
            row = rows[i]
            mark = links[row, PRINT]
            older = heads[mark % heads.shape[0]]
            links[row, OLDER], links[row, NEWER] = older, 0
            if is_row(older, links):
                links[older - 1, NEWER] = row + 1
            heads[mark % heads.shape[0]] = row + 1
            held[row], end = 1, max(end, row + 1)
    return end


def unlink(u32[::1] heads, u32[:, ::1] links, u8[::1] held, const i32[::1] rows):
    """Take out these rows, all of which are in the table."""
    cdef intp i
    cdef u32 older, newer
    check(heads, links, held, rows)
    with nogil:
        for i in range(rows.shape[0]):
            held[rows[i]] = 0
            older, newer = links[rows[i], OLDER], links[rows[i], NEWER]
            if is_row(older, links):
                links[older - 1, NEWER] = newer
            if is_row(newer, links):
                links[newer - 1, OLDER] = older
            else:
                heads[links[rows[i], PRINT] % heads.shape[0]] = older


def look_up(const u32[::1] heads, const u32[:, ::1] links, const float[:, ::1] queries, i32[:, ::1] rows):
    """For each query, the newest rows with its fingerprint, padded with -1."""
    cdef intp q, n, steps
    cdef u32 mark, row
    require(heads.shape[0] > 0, "heads is empty, but the table needs at least one bucket")
    require(links.shape[1] == 3, "links must have three columns: older, newer and fingerprint")
    require(rows.shape[0] == queries.shape[0], "rows must have one row per query")
    require(queries.shape[1] > 0, "queries must have at least one column")
    with nogil:
        rows[:, :] = -1
        for q in range(queries.shape[0]):
            mark = fingerprint(&queries[q, 0], queries.shape[1])
            row = heads[mark % heads.shape[0]]
            n = steps = 0
            while is_row(row, links) and n < rows.shape[1] and steps < links.shape[0]:
                if links[row - 1, PRINT] == mark:
                    rows[q, n] = row - 1
                    n += 1
                row = links[row - 1, OLDER]
                steps += 1
