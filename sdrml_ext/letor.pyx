"""Parse LETOR and svmlight lines in one pass: `label [qid:Q] index:value ... [# comment]`."""

from cpython.object cimport PyObject
from libc.float cimport FLT_MAX
from libc.math cimport NAN, fabs
from libc.string cimport memchr, memcmp

from sdrml_ext.simd cimport i32, i64, intp, u64

import numpy as np

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, PyObject* overflow) except? -1

cdef enum:
    MAX_INDEX = 2147483646

cdef double[23] TENS = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
    1e20, 1e21, 1e22,
]


class LineError(ValueError):
    """args: the line, counted from 0, what is wrong, and the word at fault."""


cdef inline bint is_digit(char c) noexcept nogil:
    return <unsigned char>(c - 48) < 10


cdef inline bint is_blank(char c) noexcept nogil:
    return c == b" " or c == b"\t"


cdef inline bint ends_word(char c) noexcept nogil:
    return is_blank(c) or c == b"\n" or c == b"#"


cdef inline const char* number(const char* p, double* value) noexcept nogil:
    """Read a word that is a decimal number and return its end, or NULL if it is none."""
    cdef const char* start = p
    cdef bint negative = p[0] == b"-", small
    cdef u64 digits = 0
    cdef intp n_digits = 0, power = 0, exponent = 0
    p += negative or p[0] == b"+"
    while is_digit(p[0]):
        digits, n_digits, p = 10 * digits + (p[0] - 48), n_digits + 1, p + 1
    if p[0] == b".":
        p += 1
        while is_digit(p[0]):
            digits, n_digits, power, p = 10 * digits + (p[0] - 48), n_digits + 1, power - 1, p + 1
    if p[0] == b"e" or p[0] == b"E":
        small = p[1] == b"-"
        p += 1 + (small or p[1] == b"+")
        if not is_digit(p[0]):
            return NULL
        while is_digit(p[0]):
            exponent, p = min(10 * exponent + (p[0] - 48), 100000), p + 1
        power += -exponent if small else exponent
    if n_digits == 0 or not ends_word(p[0]):
        return NULL
    if n_digits <= 19 and -22 <= power <= 22:  # within a rounding or two of a double, far below float32's
        value[0] = digits / TENS[-power] if power < 0 else digits * TENS[power]
        value[0] = -value[0] if negative else value[0]
    else:
        with gil:
            value[0] = PyOS_string_to_double(start, <char**>&start, NULL)
    return p


def parse(bytes text):
    """Parse whole lines, each ending in a newline.

    Returns each row's label, line and end among the entries; each entry's index and value (NaN for
    NULL); and per row the start and stop in `text` of its qid and of its comment.
    """
    if not text.endswith(b"\n"):
        raise ValueError("text must end with a newline")
    cdef const char* begin = text
    cdef const char* end = begin + len(text)
    cdef const char* p = begin
    cdef const char* word = begin
    cdef const char* fault = NULL
    cdef intp n_rows = 0, n = 0, line = 0, most_rows = 0, most = 0
    cdef i64 index
    cdef double value = 0
    with nogil:
        for index in range(end - begin):
            most_rows += begin[index] == b"\n"
            most += begin[index] == b":"
    rows_array, labels_array = np.zeros((most_rows, 6), np.int64), np.empty(most_rows)
    indices_array, values_array = np.empty(most, np.int32), np.empty(most, np.float32)
    cdef i64[:, ::1] rows = rows_array
    cdef double[::1] labels = labels_array
    cdef i32[::1] indices = indices_array
    cdef float[::1] values = values_array

    with nogil:
        while p < end and not fault:
            while is_blank(p[0]):
                p += 1
            if not ends_word(p[0]):
                word, p = p, number(p, &value)
                if p == NULL or not fabs(value) <= FLT_MAX:
                    fault = "a line starts with its label, a number"
                    break
                labels[n_rows] = value
                while True:
                    while is_blank(p[0]):
                        p += 1
                    if ends_word(p[0]):
                        break
                    word, index = p, 0
                    while is_digit(p[0]) and index <= MAX_INDEX:
                        index, p = 10 * index + (p[0] - 48), p + 1
                    if p == word and end - p > 4 and memcmp(p, b"qid:", 4) == 0:
                        while not ends_word(p[0]):
                            p += 1
                        if rows[n_rows, 3] or p == word + 4:
                            fault = "a line has one qid, such as qid:7"
                            break
                        rows[n_rows, 2], rows[n_rows, 3] = word + 4 - begin, p - begin
                        continue
                    if p == word or p[0] != b":" or index > MAX_INDEX:
                        fault = "a feature is index:value, with a whole index below 2^31"
                        break
                    if end - p > 5 and p[1] == b"N" and memcmp(p, b":NULL", 5) == 0 and ends_word(p[5]):
                        value, p = NAN, p + 5
                    else:
                        p = number(p + 1, &value)
                        if p == NULL or not fabs(value) <= FLT_MAX:
                            fault = "a value is a number with a decimal point, within float32's range, or NULL"
                            break
                    indices[n], values[n] = <i32>index, <float>value
                    n += 1
                if fault:
                    break
                rows[n_rows, 0], rows[n_rows, 1], rows[n_rows, 4] = line, n, p - begin
                p = <const char*>memchr(p, 10, end - p)
                rows[n_rows, 5] = p - begin
                n_rows += 1
            p = <const char*>memchr(p, 10, end - p) + 1
            line += 1
    if fault:
        raise LineError(line, fault.decode(), text[word - begin : word - begin + 60].split()[0:1])
    found = rows_array[:n_rows]
    return labels_array[:n_rows], found[:, 0], found[:, 1], indices_array[:n], values_array[:n], found[:, 2:]
