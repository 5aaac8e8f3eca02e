"""Scratch memory for kernels, with one owner."""

from libc.stdlib cimport free, malloc


cdef class Arena:
    """Hands out cache-aligned blocks, which live as long as the arena."""

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        # A block starts with a link to the one before, and has 128 bytes to spare, for stores of whole vectors.
        cdef void** block = <void**>malloc(<size_t>n_bytes + 192) if n_bytes >= 0 else NULL
        if block == NULL:
            raise MemoryError(f"cannot allocate {n_bytes:,} bytes of scratch memory")
        block[0] = self.newest
        self.newest = block
        return <char*>block + 64 - (<size_t>block & 63)

    def __dealloc__(self):
        cdef void** block
        while self.newest != NULL:
            block = <void**>self.newest
            self.newest = block[0]
            free(block)
