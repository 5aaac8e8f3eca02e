"""Reach the rows of a table that lies in several arrays, its pages. Such a table grows without being copied."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy, memset

from sdrml_ext.simd cimport require

import numpy as np

PAGE_ROWS = ROWS_PER_PAGE


cdef class Pages:
    """The addresses of some contiguous arrays. Row r lies in page r // PAGE_ROWS."""

    def __cinit__(self, arrays):
        self.arena, self.arrays, self.n_pages, self.writable = Arena(), list(arrays), len(arrays), True
        self.starts = <char**>self.arena.take(self.n_pages * (sizeof(char*) + sizeof(intp)))
        self.sizes = <intp*>(self.starts + self.n_pages)
        cdef Py_buffer view
        cdef intp page
        for page in range(self.n_pages):
            PyObject_GetBuffer(self.arrays[page], &view, PyBUF_C_CONTIGUOUS)
            self.starts[page], self.sizes[page] = <char*>view.buf, view.len
            self.writable &= not view.readonly
            PyBuffer_Release(&view)

    cdef int check_holds(self, intp n_rows, intp row_bytes) except -1:
        cdef intp page
        require(0 <= n_rows <= self.n_pages * ROWS_PER_PAGE, "there must be a page for every row")
        for page in range(self.n_pages):
            require(self.sizes[page] >= min(n_rows - page * ROWS_PER_PAGE, <intp>ROWS_PER_PAGE) * row_bytes,
                    "each page must have room for all of its rows")
        return 0

    def copy_rows(self, const i32[::1] rows, Pages source not None, const i32[::1] source_rows, intp row_bytes):
        """Copy `source_rows` of another table over `rows` of this one."""
        cdef intp i
        require(rows.shape[0] == source_rows.shape[0], "each row must have one source")
        require(self.writable, "the pages must be writable")
        self.check_holds(end_of(rows), row_bytes)
        source.check_holds(end_of(source_rows), row_bytes)
        with nogil:
            for i in range(rows.shape[0]):
                memcpy(row_address(self, rows[i], row_bytes), row_address(source, source_rows[i], row_bytes), row_bytes)

    def clear_rows(self, const i32[::1] rows, intp row_bytes):
        cdef intp i
        require(self.writable, "the pages must be writable")
        self.check_holds(end_of(rows), row_bytes)
        for i in range(rows.shape[0]):
            memset(row_address(self, rows[i], row_bytes), 0, row_bytes)

    cdef u32* span(self, const i64[:, ::1] spans, intp row) except NULL:
        require(spans.shape[1] == 2 and 0 <= row < min(spans.shape[0], self.n_pages * ROWS_PER_PAGE),
                "each row must have a span and a page")
        cdef i64 start = spans[row, 0], length = spans[row, 1], room = self.sizes[row >> PAGE_SHIFT] // sizeof(u32)
        require(0 <= start <= room and 0 <= length <= room - start, "a span must lie within its page")
        return <u32*>self.starts[row >> PAGE_SHIFT] + start

    def copy_spans(self, const i64[:, ::1] spans, const i32[::1] rows, Pages source not None,
                   const i64[:, ::1] source_spans, const i32[::1] source_rows):
        """`copy_rows` for rows of unequal length. A row is the (start, length) in `spans`, in words of its page."""
        cdef intp i
        cdef u32* target
        cdef u32* words
        require(rows.shape[0] == source_rows.shape[0], "each row must have one source")
        require(self.writable, "the pages must be writable")
        for i in range(rows.shape[0]):
            target, words = self.span(spans, rows[i]), source.span(source_spans, source_rows[i])
            require(spans[rows[i], 1] == source_spans[source_rows[i], 1], "a span must be as long as its source")
            memcpy(target, words, spans[rows[i], 1] * sizeof(u32))

    def clear_spans(self, const i64[:, ::1] spans, const i32[::1] rows):
        cdef intp i
        cdef u32* target
        require(self.writable, "the pages must be writable")
        for i in range(rows.shape[0]):
            target = self.span(spans, rows[i])
            memset(target, 0, spans[rows[i], 1] * sizeof(u32))


def end_to_end(const i64[:] lengths, i64 start):
    """The (n, 2) spans of rows of these lengths, laid one after another from `start`."""
    result = np.empty((lengths.shape[0], 2), np.int64)
    cdef i64[:, ::1] spans = result
    cdef intp i
    for i in range(lengths.shape[0]):
        spans[i, 0], spans[i, 1] = start, lengths[i]
        start += lengths[i]
    return result


def run_in_page(const i32[::1] rows, const i64[:, ::1] source_spans, const i32[::1] source_rows, intp first):
    """The page of rows[first], where the run of rows in that page stops, and the total length of their sources."""
    require(0 <= first < rows.shape[0] == source_rows.shape[0], "the first row must exist, and each have one source")
    require(source_spans.shape[1] == 2, "a span is a start and a length")
    cdef intp stop = first, n_words = 0, page = rows[first] >> PAGE_SHIFT
    while stop < rows.shape[0] and rows[stop] >> PAGE_SHIFT == page:
        require(0 <= source_rows[stop] < source_spans.shape[0], "each source must have a span")
        n_words += source_spans[source_rows[stop], 1]
        stop += 1
    return page, stop, n_words


cdef intp end_of(const i32[::1] rows) except -1:
    """One more than the highest row."""
    cdef intp i, lowest = 0, highest = -1
    for i in range(rows.shape[0]):
        lowest, highest = min(lowest, rows[i]), max(highest, rows[i])
    require(lowest == 0, "a row number cannot be negative")
    return highest + 1
