from sdrml_ext.simd cimport i32, i64, intp


cdef class Rows:
    cdef readonly intp n_rows, n_features
    cdef readonly intp longest  # the most values that `sparse` can list
    cdef readonly bint is_sparse
    cdef Py_buffer buffer  # the dense matrix, or the values of the sparse one
    cdef char kind
    cdef const i32[::1] indices
    cdef const i64[::1] indptr
    cdef const double[::1] shift
    cdef const float[::1] scale
    cdef bint shifted, scaled, binary
    cdef double threshold

    cdef void convert(self, const char* source, intp step, intp n, float* out, bint whole_row) noexcept nogil
    cdef void dense(self, intp row, float* out) noexcept nogil
    cdef intp sparse(self, intp row, i32* positions, float* values, float* scratch) noexcept nogil
    cdef void fetch(self, intp row) noexcept nogil
