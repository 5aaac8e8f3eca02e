from sdrml_ext.simd cimport i32, i64, intp


cdef class Scaler:
    cdef readonly intp n_features
    cdef const double[::1] shift
    cdef const float[::1] scale
    cdef const float[:, ::1] tails
    cdef bint shifted, scaled, has_tails
    cdef bint is_unit  # whether every scale is 1
    cdef bint stretches  # whether the tails also change values in -1..1
    cdef const i32[::1] moved  # the columns in which a zero may not stay zero; listed when first needed
    cdef bint knows_moved

    cdef int list_moved(self) except -1
    cdef float one(self, double value, intp column) noexcept nogil
    cdef void finish_row(self, float* values, bint beyond_one) noexcept nogil


cdef class Rows:
    cdef readonly intp n_rows, n_features
    cdef readonly intp longest  # the most values that `sparse` can list
    cdef readonly bint is_sparse
    cdef Py_buffer buffer  # the dense matrix, or the values of the sparse one
    cdef char kind
    cdef const i32[::1] indices
    cdef const i64[::1] indptr
    cdef Scaler scaler
    cdef intp n_moved  # columns of a sparse matrix that every row lists
    cdef bint binary
    cdef bint in_place  # whether each row is already a run of the float32 values that are wanted
    cdef double threshold

    cdef bint convert(self, const char* source, intp step, intp n, float* out, bint whole_row) noexcept nogil
    cdef float mapped(self, intp entry, intp column) noexcept nogil
    cdef void dense(self, intp row, float* out) noexcept nogil
    cdef intp sparse(self, intp row, i32* positions, float* values, float* scratch) noexcept nogil
    cdef intp merge_moved(self, intp row, i32* positions, float* values) noexcept nogil
    cdef void fetch(self, intp row) noexcept nogil


cdef inline const float* dense_row(Rows rows, intp row, float* scratch) noexcept nogil:
    """A row's values: where they lie if they need no conversion, or else in `scratch`."""
    if rows.in_place:
        return <const float*>(<const char*>rows.buffer.buf + row * rows.buffer.strides[0])
    rows.dense(row, scratch)
    return scratch
