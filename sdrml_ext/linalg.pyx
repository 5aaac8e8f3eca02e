"""Dense and sparse products in float32.

Every entry of a product is summed in the order of its terms, whatever the shapes. So a row's
result does not depend on its batch, on threads, or on whether its zeros were skipped. BLAS does
not promise that, and its calls cost too much for the small products of a training step.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from sdrml_ext.simd cimport (
    LANES, as_base, compress, compress_positions, i32, intp, mask_nonzero, prefetch, require, transpose_4x4, u32,
    vf, vf_all, vf_fma, vf_load, vf_store, vf_sum,
)

cdef enum:
    SPAN = 13  # vectors that sum_rows keeps in registers
    BLOCK_ROWS = 132  # of the weights that sum_many works on at a time; sparse rows use only some of them
    BLOCK_COLUMNS = 112
    FEWEST_TERMS = 12  # per row and block, below which loading and storing its sums costs more than the block saves
    TILE_ROWS = 6  # matmul keeps TILE_ROWS x 2 vectors in registers
    PANEL = 2 * LANES
    DEPTH = 256  # rows of a packed panel, which stays in the first-level cache
    BAND = 192  # rows of `a` that stay in the second-level cache


cdef inline intp sum_span(float* out, const float* start, Terms row, intp bound, const float* weights, intp step,
                          intp last, int n_vectors) noexcept nogil:
    """sum_rows for n_vectors vectors of columns, over the terms below position `bound`, which it counts.

    The final vector begins at `last`, and may overlap the one before.
    """
    cdef vf total[SPAN]
    cdef vf value
    cdef const float* source
    cdef intp position, j = 0
    cdef int v
    for v in range(n_vectors):
        total[v] = vf_load(start + (v * LANES if v < n_vectors - 1 else last)) if start else vf_all(0)
    while j < row.n:
        position = row.positions[j] if row.positions else j
        if position >= bound:
            break
        source, value = as_base(weights + position * step), vf_all(row.values[j])
        for v in range(n_vectors):
            total[v] = vf_fma(value, vf_load(source + (v * LANES if v < n_vectors - 1 else last)), total[v])
        j += 1
    for v in range(n_vectors):
        vf_store(out + (v * LANES if v < n_vectors - 1 else last), total[v])
    return j


cdef inline intp any_span(float* out, const float* start, Terms row, intp bound, const float* weights, intp step,
                          intp width) noexcept nogil:
    """sum_span for LANES to SPAN * LANES columns. Its sums stay in registers only if their number is a constant."""
    cdef intp n_vectors = (width + LANES - 1) // LANES, last = width - LANES
    if n_vectors == 1:
        return sum_span(out, start, row, bound, weights, step, last, 1)
    if n_vectors == 2:
        return sum_span(out, start, row, bound, weights, step, last, 2)
    if n_vectors == 3:
        return sum_span(out, start, row, bound, weights, step, last, 3)
    if n_vectors == 4:
        return sum_span(out, start, row, bound, weights, step, last, 4)
    if n_vectors == 5:
        return sum_span(out, start, row, bound, weights, step, last, 5)
    if n_vectors == 6:
        return sum_span(out, start, row, bound, weights, step, last, 6)
    if n_vectors == 7:
        return sum_span(out, start, row, bound, weights, step, last, 7)
    if n_vectors == 8:
        return sum_span(out, start, row, bound, weights, step, last, 8)
    if n_vectors == 9:
        return sum_span(out, start, row, bound, weights, step, last, 9)
    if n_vectors == 10:
        return sum_span(out, start, row, bound, weights, step, last, 10)
    if n_vectors == 11:
        return sum_span(out, start, row, bound, weights, step, last, 11)
    if n_vectors == 12:
        return sum_span(out, start, row, bound, weights, step, last, 12)
    return sum_span(out, start, row, bound, weights, step, last, SPAN)


cdef inline intp next_span(intp n_columns, intp most_vectors) noexcept nogil:
    """The width of the first of the even spans that cover these columns. The last is at least a vector wide."""
    cdef u32 n_spans, n_vectors = (n_columns + LANES - 1) // LANES
    if n_vectors <= most_vectors:
        return n_columns
    n_spans = (n_vectors + most_vectors - 1) // most_vectors
    return (n_vectors + n_spans - 1) // n_spans * LANES


cdef void sum_narrow(float* out, const float* start, Terms row, const float* weights, intp step,
                     intp width) noexcept nogil:
    cdef intp j, at, column
    cdef float lanes[LANES]
    cdef vf total
    for column in range(width):
        total = vf_all(start[column] if start else 0)
        for j in range(row.n):
            at = (row.positions[j] if row.positions else j) * step + column
            total = vf_fma(vf_all(row.values[j]), vf_all(weights[at]), total)
        vf_store(lanes, total)
        out[column] = lanes[0]


cdef void sum_rows(float* out, const float* start, Terms row, const float* weights, intp step,
                   intp width) noexcept nogil:
    """out = start + the sum of value * weights[position]. `start` may be NULL."""
    cdef intp span, column = 0
    if width < LANES:
        sum_narrow(out, start, row, weights, step, width)
        return
    while column < width:
        span = next_span(width - column, SPAN)
        any_span(out + column, start + column if start else NULL, row, PY_SSIZE_T_MAX, weights + column, step, span)
        column += span


cdef void sum_many(float* out, const float* start, const Terms* rows, intp m, const float* weights, intp width,
                   intp first, intp stop) noexcept nogil:
    """sum_rows for m <= MANY_ROWS sparse rows, whose positions ascend within first..stop - 1.

    One row at a time, every term would wait for the second-level cache. So all the rows take their terms in one block
    of the weights, which fits into the first-level cache, before any goes on to the next block.
    """
    cdef intp n_done[MANY_ROWS]
    cdef intp i, band, bound, span, n_bands, column = 0, n_terms = 0
    cdef float* target
    cdef const float* so_far
    cdef Terms rest
    for i in range(m):
        n_terms += rows[i].n
    if width < LANES or n_terms < 2 * (stop - first):  # a row of the weights would hardly be used again
        for i in range(m):
            sum_rows(out + i * width, start, rows[i], weights, width, width)
        return
    n_bands = max(min((stop - first + BLOCK_ROWS - 1) // BLOCK_ROWS, n_terms // (m * FEWEST_TERMS)), 1)
    while column < width:
        span = next_span(width - column, min(<intp>SPAN, <intp>BLOCK_COLUMNS // LANES))
        memset(n_done, 0, m * sizeof(intp))
        for band in range(n_bands):
            bound = first + (stop - first) * (band + 1) // n_bands
            for i in range(m):
                target = out + i * width + column
                so_far = <const float*>target if band else start + column if start else NULL
                rest = terms(rows[i].positions + n_done[i], rows[i].values + n_done[i], rows[i].n - n_done[i])
                n_done[i] += any_span(target, so_far, rest, bound, weights + column, width, span)
        column += span


cdef inline void tile(float* out, intp out_step, const float* start, intp start_step, Strided a, const float* panel,
                      intp depth, int n_rows, int n_vectors) noexcept nogil:
    cdef vf total[TILE_ROWS][2]
    cdef vf value
    cdef intp j
    cdef int r, v
    for r in range(n_rows):
        for v in range(n_vectors):
            total[r][v] = vf_load(start + r * start_step + v * LANES)
    for j in range(depth):
        for r in range(n_rows):
            value = vf_all(a.data[r * a.row_step + j * a.column_step])
            for v in range(n_vectors):
                total[r][v] = vf_fma(value, vf_load(panel + j * PANEL + v * LANES), total[r][v])
    for r in range(n_rows):
        for v in range(n_vectors):
            vf_store(out + r * out_step + v * LANES, total[r][v])


cdef inline void any_tile(float* out, intp out_step, const float* start, intp start_step, Strided a,
                          const float* panel, intp depth, intp n_rows, int n_vectors) noexcept nogil:
    if n_rows == TILE_ROWS:
        tile(out, out_step, start, start_step, a, panel, depth, TILE_ROWS, n_vectors)
    elif n_rows == 4:
        tile(out, out_step, start, start_step, a, panel, depth, 4, n_vectors)
    elif n_rows == 2:
        tile(out, out_step, start, start_step, a, panel, depth, 2, n_vectors)
    else:
        tile(out, out_step, start, start_step, a, panel, depth, 1, n_vectors)


cdef inline void copy_columns(float* out, const float* source, intp width) noexcept nogil:
    """Copy up to PANEL floats without a library call."""
    cdef intp done = 0
    cdef int size, shift
    for shift in range(6):
        size = 32 >> shift
        if size <= PANEL and width & size:
            memcpy(out + done, source + done, size * sizeof(float))
            done += size


cdef void panel_product(float* out, intp out_step, const float* start, Strided a, const float* panel, intp m,
                        intp width, intp depth) noexcept nogil:
    """out = start + a @ panel, or out += a @ panel with no `start`, for `width` <= PANEL columns."""
    cdef float edge[TILE_ROWS * PANEL]
    cdef intp r, n_rows, step = PANEL if width % LANES else out_step
    cdef float* target
    if width % LANES and not start:
        memset(edge, 0, sizeof(edge))
    while m:
        n_rows = 4 if m == 8 else TILE_ROWS if m >= TILE_ROWS else 4 if m >= 4 else min(m, 2)
        target = out
        if width % LANES:
            target = edge
            if not start:
                for r in range(n_rows):
                    copy_columns(edge + r * PANEL, out + r * out_step, width)
        if width > LANES:
            any_tile(target, step, start if start else target, 0 if start else step, a, panel, depth, n_rows, 2)
        else:
            any_tile(target, step, start if start else target, 0 if start else step, a, panel, depth, n_rows, 1)
        if width % LANES:
            for r in range(n_rows):
                copy_columns(out + r * out_step, edge + r * PANEL, width)
        out += n_rows * out_step
        a.data += n_rows * a.row_step
        m -= n_rows


cdef inline void pack(float* panel, Strided b, intp width, intp depth) noexcept nogil:
    cdef intp j
    if width < PANEL:
        memset(panel, 0, depth * PANEL * sizeof(float))
    if b.column_step != 1:
        transpose(panel, PANEL, b.data, b.column_step, width, depth)
    elif width == PANEL:
        for j in range(depth):
            prefetch(b.data + j * b.row_step + PANEL)
            vf_store(panel + j * PANEL, vf_load(b.data + j * b.row_step))
            vf_store(panel + j * PANEL + LANES, vf_load(b.data + j * b.row_step + LANES))
    else:
        for j in range(depth):
            copy_columns(panel + j * PANEL, b.data + j * b.row_step, width)


cdef void matmul(float* out, intp out_step, const float* start, Strided a, Strided b, intp m, intp n,
                 intp k) noexcept nogil:
    """out (m, n) = start (n,) + a (m, k) @ b (k, n), for k >= 1. `start` may be NULL; one step of `b` is 1."""
    cdef vf aligned[2 * DEPTH]
    cdef float* panel = <float*>aligned
    cdef float first[PANEL]
    cdef intp i, j, column, width, depth = (k - 1) // ((k - 1) // DEPTH + 1) + 1
    if m < 3 and a.column_step == 1 and b.column_step == 1:
        for i in range(m):
            sum_rows(out + i * out_step, start, terms(NULL, a.data + i * a.row_step, k), b.data, b.row_step, n)
        return
    i = 0
    while i < m:
        j = 0
        while j < k:
            column = 0
            while column < n:
                width = min(<intp>PANEL, n - column)
                memset(first, 0, sizeof(first))
                if start:
                    copy_columns(first, start + column, width)
                pack(panel, strided(b.data + j * b.row_step + column * b.column_step, b.row_step, b.column_step),
                     width, min(depth, k - j))
                panel_product(
                    out + i * out_step + column, out_step, NULL if j else &first[0],
                    strided(a.data + i * a.row_step + j * a.column_step, a.row_step, a.column_step),
                    panel, min(<intp>BAND, m - i), width, min(depth, k - j),
                )
                column += PANEL
            j += depth
        i += BAND


cdef void transpose(float* out, intp out_step, const float* source, intp step, intp m, intp n) noexcept nogil:
    """out (n, m) = the transpose of source (m, n)."""
    cdef intp band, i, j, r, n_done, whole_m = m - m % 4, whole_n = n - n % 4
    for band in range(0, whole_m, 16):
        for j in range(0, whole_n, 4):
            for i in range(band, min(band + 16, whole_m), 4):
                transpose_4x4(out + j * out_step + i, out_step, source + i * step + j, step)
    for r in range(m):
        n_done = whole_n if r < whole_m else 0  # the columns of this row that the 4 x 4 blocks covered
        for j in range(n_done, n):
            out[j * out_step + r] = source[r * step + j]


cdef intp nonzeros(const float* dense, intp n, i32* positions, float* values) noexcept nogil:
    """List the entries that are not zero, and count them. Both outputs need room for n."""
    cdef intp i, count = 0
    cdef unsigned mask
    i = 0
    while i < n - LANES + 1:
        mask = mask_nonzero(dense + i)
        compress_positions(positions + count, <i32>i, mask)
        count += compress(values + count, dense + i, mask)
        i += LANES
    for i in range(n - n % LANES, n):
        positions[count] = <i32>i
        values[count] = dense[i]
        count += dense[i] != 0
    return count


cdef float dot(const float* a, const float* b, intp n) noexcept nogil:
    cdef vf total = vf_all(0)
    cdef float rest = 0
    cdef intp i
    i = 0
    while i < n - LANES + 1:
        total = vf_fma(vf_load(a + i), vf_load(b + i), total)
        i += LANES
    for i in range(n - n % LANES, n):
        rest += a[i] * b[i]
    return vf_sum(total) + rest


cdef Strided view(const float[:, :] matrix):
    cdef intp size = sizeof(float)
    return strided(&matrix[0, 0], matrix.strides[0] // size, matrix.strides[1] // size if matrix.shape[1] > 1 else 1)


def product(const float[:, :] a, const float[:, :] b, float[:, ::1] out):
    """out = a @ b, for matrices that are not empty. `b` is in C or Fortran order."""
    require(a.shape[0] > 0 and a.shape[1] > 0 and b.shape[1] > 0, "a and b must have at least one row and one column")
    require(a.shape[1] == b.shape[0], "b must have one row per column of a")
    require(out.shape[0] == a.shape[0] and out.shape[1] == b.shape[1], "out must have the shape of a @ b")
    cdef Strided left = view(a), right = view(b)
    require(right.column_step == 1 or right.row_step == 1 or b.shape[0] == 1, "b must be in C or Fortran order")
    with nogil:
        matmul(&out[0, 0], out.shape[1], NULL, left, right, out.shape[0], out.shape[1], a.shape[1])


def transposed(const float[:, ::1] source, float[:, ::1] out):
    """out = source.T"""
    require(source.shape[0] > 0 and source.shape[1] > 0, "source must have at least one row and one column")
    require(source.shape[0] == out.shape[1] and source.shape[1] == out.shape[0], "out must have the shape of source.T")
    with nogil:
        transpose(&out[0, 0], out.shape[1], &source[0, 0], source.shape[1], source.shape[0], source.shape[1])
