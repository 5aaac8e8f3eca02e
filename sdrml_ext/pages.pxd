from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, i64, intp, u32

cdef enum:
    PAGE_SHIFT = 14
    ROWS_PER_PAGE = 1 << PAGE_SHIFT


cdef class Pages:
    cdef Arena arena
    cdef list arrays
    cdef char** starts
    cdef intp* sizes  # in bytes
    cdef intp n_pages
    cdef bint writable

    cdef int check_holds(self, intp n_rows, intp row_bytes) except -1
    cdef u32* span(self, const i64[:, ::1] spans, intp row) except NULL


cdef intp end_of(const i32[::1] rows) except -1


cdef inline char* row_address(Pages pages, intp row, intp row_bytes) noexcept nogil:
    return pages.starts[row >> PAGE_SHIFT] + (row & (ROWS_PER_PAGE - 1)) * row_bytes
