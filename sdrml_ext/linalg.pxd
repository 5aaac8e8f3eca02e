from sdrml_ext.simd cimport i32, intp

cdef enum:
    MANY_ROWS = 128  # the most that sum_many takes

# Entry (i, j) is data[i * row_step + j * column_step], so a transpose is only a view.
cdef struct Strided:
    const float* data
    intp row_step
    intp column_step

# A sparse row: n values and their positions. With no positions it is dense: value j is at j.
cdef struct Terms:
    const i32* positions
    const float* values
    intp n


cdef inline Strided strided(const float* data, intp row_step, intp column_step) noexcept nogil:
    cdef Strided matrix
    matrix.data = data
    matrix.row_step = row_step
    matrix.column_step = column_step
    return matrix


cdef inline Terms terms(const i32* positions, const float* values, intp n) noexcept nogil:
    cdef Terms row
    row.positions = positions
    row.values = values
    row.n = n
    return row


cdef void sum_rows(float* out, const float* start, Terms row, const float* weights, intp step,
                   intp width) noexcept nogil
cdef void sum_many(float* out, const float* start, const Terms* rows, intp m, const float* weights, intp width,
                   intp first, intp stop) noexcept nogil
cdef void matmul(float* out, intp out_step, const float* start, Strided a, Strided b, intp m, intp n,
                 intp k) noexcept nogil
cdef void transpose(float* out, intp out_step, const float* source, intp step, intp m, intp n) noexcept nogil
cdef intp nonzeros(const float* dense, intp n, i32* positions, float* values) noexcept nogil
cdef float dot(const float* a, const float* b, intp n) noexcept nogil
