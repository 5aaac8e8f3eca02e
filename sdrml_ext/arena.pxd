cdef class Arena:
    cdef void* newest
    cdef void* take(self, Py_ssize_t n_bytes) except NULL
