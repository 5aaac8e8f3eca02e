from sdrml_ext.simd cimport bits_float, float_bits, i32, intp, u32, u64

cdef i32 cut_off(i32* keys, intp n, intp k, intp slack) noexcept nogil
cdef intp scratch_bytes(intp n) noexcept nogil
cdef float largest(const float* values, const float* weights, intp n, intp k, i32* positions,
                   void* scratch) noexcept nogil
cdef void sort_between(u64* keys, intp n, intp first, intp k) noexcept nogil


cdef inline i32 flip_negative(i32 bits) noexcept nogil:
    """Read as integers, the bits of negative floats run backwards. Flipping all but the sign turns them round."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


cdef inline i32 order_key(float value) noexcept nogil:
    """An integer that sorts as the float does, but for -0.0 coming just before 0.0."""
    return flip_negative(float_bits(value))


cdef inline float float_of_key(i32 key) noexcept nogil:
    """The inverse of `order_key`."""
    return bits_float(flip_negative(key))


cdef inline u64 best_first(i32 score, u32 item) noexcept nogil:
    """A sort key whose ascending order is the highest score first, and among equal scores the lowest item.

    One comparison must decide both, so the upper half holds INT32_MAX - score and the lower half the item.
    """
    return <u64>(<u32>score ^ <u32>0x7FFFFFFFU) << 32 | item


cdef inline i32 score_of(u64 key) noexcept nogil:
    """The score that `best_first` was given."""
    return <i32>(<u32>(key >> 32) ^ <u32>0x7FFFFFFFU)


cdef inline u32 item_of(u64 key) noexcept nogil:
    """The item that `best_first` was given."""
    return <u32>key


cdef inline void sort_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k smallest at the front, ascending."""
    sort_between(keys, n, 0, k)


cdef inline void select_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k smallest at the front, with the largest of them last."""
    sort_between(keys, n, k - 1, k)
