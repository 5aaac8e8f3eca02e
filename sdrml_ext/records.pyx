"""Find where the rows of a delimited text begin and end, and on which lines. Arrow splits them into cells.

Arrow tells neither the line of a row nor that a quote was left open, so this pass does. For example:

    line 1   a,"two          one row, with line 1
    line 2   lines"
    line 3   ,               no row, unless empty rows are kept: it has only delimiters and blanks
    line 4   b,5" nail       one row: a quote counts only at the start of a cell
    line 5   c,"open         not finished: it is left for the next block
"""

from libc.string cimport memchr

from sdrml_ext.simd cimport i64, intp, require, u8

import numpy as np


class QuoteError(ValueError):
    """Text follows the quote that closes a cell. args: the lines, from 0, of the opening and the closing quote."""


cdef inline const char* find(const char* p, const char* end, char wanted) noexcept nogil:
    """The first `wanted` from `p` on, or `end`."""
    cdef const char* found = <const char*>memchr(p, wanted, end - p)
    return end if found == NULL else found


cdef inline intp count_newlines(const char* p, const char* end) noexcept nogil:
    cdef intp count = 0
    p = find(p, end, b"\n")
    while p < end:
        count += 1
        p = find(p + 1, end, b"\n")
    return count


cdef inline bint is_empty(const char* p, const char* stop, char delimiter) noexcept nogil:
    """Whether a row holds only delimiters, blanks and quoted cells with nothing in them."""
    while p < stop:
        if p[0] == delimiter or p[0] == b" " or p[0] == b"\t" or p[0] == b"\r":
            p += 1
        elif p[0] == b'"' and p[1] == b'"' and p[2] != b'"':
            p += 2
        else:
            return False
    return True


cdef inline bint is_blank(const char* p, const char* stop, char delimiter) noexcept nogil:
    """Whether a line holds only blanks, and so no cells at all. Tabs between cells are no blanks."""
    while p < stop and (p[0] == b" " or p[0] == b"\r" or (p[0] == b"\t" and delimiter != b"\t")):
        p += 1
    return p == stop


def byte_range(bytes text):
    """The lowest and the highest byte, which tell whether a text has NUL characters and whether it is ASCII."""
    cdef const u8* values = <const u8*><const char*>text
    cdef intp i, n = len(text)
    cdef u8 lowest = 255, highest = 0
    with nogil:
        for i in range(n):
            lowest, highest = min(lowest, values[i]), max(highest, values[i])
    return lowest, highest


def count_lines(bytes text):
    """The number of newlines."""
    cdef const char* begin = text
    cdef const char* end = begin + len(text)
    cdef intp count
    with nogil:
        count = count_newlines(begin, end)
    return count


def scan(bytes text, char delimiter, bint quotes, bint keeps_empty_rows=False):
    """Scan whole lines, each ending in a newline.

    Returns
    -------
    rows : int64 of shape (n_rows, 3)
        Each row's start, its stop after the newline, and its first line, counted from 0.
    n_bytes, n_lines : int
        How much was scanned. The rest is a row whose quoted cell does not close within `text`.
    untidy : bool
        Whether lines were left out, or there are spaces outside a cell's quotes. Arrow would misread both.
    """
    require(text.endswith(b"\n"), "text must end with a line break")
    require(delimiter != b"\n" and delimiter != b'"', "the delimiter cannot be a line break or a quote")
    rows_array = np.empty((count_lines(text), 3), np.int64)
    cdef i64[:, ::1] rows = rows_array
    cdef const char* begin = text
    cdef const char* end = begin + len(text)
    cdef const char* start = begin  # of the row
    cdef const char* newline
    cdef const char* quote
    cdef const char* p
    cdef intp n_rows = 0, first_line = 0, line = 0, opening_line = -1
    cdef bint untidy = False, unfinished = False, stray = False
    with nogil:
        quote = find(begin, end, b'"') if quotes else end
        while start < end:
            newline = find(start, end, b"\n")
            while quote < newline:
                p = quote
                while p > start and (p - 1)[0] == b" " and delimiter != b" ":
                    p -= 1
                if p > start and (p - 1)[0] != delimiter:  # inside a cell, a quote is a plain character
                    quote = find(quote + 1, end, b'"')
                    continue
                untidy |= p != quote
                opening_line = line
                quote = find(quote + 1, end, b'"')
                while quote < end and quote[1] == b'"':  # a doubled quote stands for one
                    quote = find(quote + 2, end, b'"')
                unfinished = quote == end
                if unfinished:
                    break
                if quote > newline:
                    line += count_newlines(newline, quote)
                    newline = find(quote, end, b"\n")
                p = quote + 1
                while p[0] == b" " and delimiter != b" ":
                    p += 1
                untidy |= p != quote + 1
                stray = p[0] != delimiter and p[0] != b"\n" and p[0] != b"\r"
                if stray:
                    break
                quote = find(p, end, b'"')
            if unfinished or stray:
                break
            if is_blank(start, newline, delimiter) if keeps_empty_rows else is_empty(start, newline, delimiter):
                untidy = True
            else:
                rows[n_rows, 0], rows[n_rows, 1], rows[n_rows, 2] = start - begin, newline + 1 - begin, first_line
                n_rows += 1
            line += 1
            start, first_line = newline + 1, line
    if stray:
        raise QuoteError(opening_line, line)
    return rows_array[:n_rows], start - begin, first_line, untidy
