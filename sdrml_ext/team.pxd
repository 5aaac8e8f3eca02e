ctypedef void (*Task)(void* context, int part) noexcept nogil


cdef class Team:
    cdef Task task
    cdef void* context
    cdef long unclaimed, unfinished, dismissed

    cdef void do(self, int part) noexcept nogil
    cdef bint work(self) noexcept nogil
    cdef void run(self, Task task, void* context, int n_parts) noexcept nogil
