from sdrml_ext.simd cimport i32, intp, u64

cdef i32 cut_off(i32* keys, intp n, intp k, intp slack) noexcept nogil
cdef intp scratch_bytes(intp n) noexcept nogil
cdef float largest(const float* values, const float* weights, intp n, intp k, i32* positions,
                   void* scratch) noexcept nogil
cdef void sort_between(u64* keys, intp n, intp first, intp k) noexcept nogil


cdef inline void sort_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k smallest at the front, ascending."""
    sort_between(keys, n, 0, k)


cdef inline void select_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k smallest at the front, with the largest of them last."""
    sort_between(keys, n, k - 1, k)
