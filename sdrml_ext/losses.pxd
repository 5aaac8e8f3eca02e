from sdrml_ext.simd cimport i32, i64, intp


cdef class Loss:
    cdef readonly intp n_rows, n_groups, width
    cdef readonly bint averaged
    cdef const i64[::1] ends
    cdef const i32[::1] members
    cdef const float[::1] row_weights
    cdef bint grouped, weighted

    cdef double group(self, intp group, const float* outputs, float* deltas, void* scratch, bint exact,
                      i32* correct) noexcept nogil


cdef inline intp group_size(Loss loss, intp group) noexcept nogil:
    return loss.ends[group + 1] - loss.ends[group] if loss.grouped else 1


cdef inline intp member(Loss loss, intp group, intp i) noexcept nogil:
    return loss.members[loss.ends[group] + i] if loss.grouped else group


cdef inline float row_weight(Loss loss, intp row) noexcept nogil:
    return loss.row_weights[row] if loss.weighted else 1


cdef inline intp loss_scratch_bytes(intp group_size) noexcept nogil:
    return 32 * (group_size + 32)


cdef intp best_class(const float* scores, intp n) noexcept nogil
cdef float softmax(const float* scores, intp n, float best, float* out) noexcept nogil
