"""Parse the plainest CSV rows, whose features are all bytes, as images' are. Anything else is left to Arrow."""

from libc.string cimport memchr

from sdrml_ext.simd cimport i32, i64, intp, require, u8

import numpy as np


cdef inline const char* parse_row(const char* p, char delimiter, const i32* places, intp n_columns, intp label,
                                  u8* out, const char** span) noexcept nogil:
    """Return the start of the next row, or NULL if this one is not plain."""
    cdef intp column
    cdef unsigned value, digit
    for column in range(n_columns):
        if places[column] >= 0:
            value = <u8>(p[0] - 48)
            if value > 9:
                return NULL
            p += 1
            while (digit := <u8>(p[0] - 48)) <= 9:
                value, p = 10 * value + digit, p + 1
                if value > 255:
                    return NULL
            out[places[column]] = <u8>value
        else:
            span[0] = p if column == label else span[0]
            while p[0] != delimiter and p[0] != b"\n" and p[0] != b'"':
                p += 1
            span[1] = p if column == label else span[1]
        if p[0] != (delimiter if column < n_columns - 1 else <char>b"\n"):
            return NULL
        p += 1
    return p


def parse(bytes text, char delimiter, const i32[::1] places, intp label):
    """Returns the features, and the start and stop in `text` of each row's `label` column; None if a row is not plain.

    `places` gives each column's position among the features, or -1. Empty lines are skipped.
    """
    cdef intp column, n_features = 0, n_rows = 0, n_columns = places.shape[0]
    for column in range(n_columns):
        n_features += places[column] >= 0
    for column in range(n_columns):
        require(places[column] < n_features, "every place must be below the number of feature columns")
    require(n_features > 0, "places must name at least one feature column")
    require(text.endswith(b"\n"), "text must end with a line break")
    require(delimiter != b"\n", "the delimiter cannot be a line break")
    cdef const char* begin = text
    cdef const char* end = begin + len(text)
    cdef const char* p = begin
    cdef const char* span[2]
    with nogil:
        while p < end:
            p, n_rows = <const char*>memchr(p, b"\n", end - p) + 1, n_rows + 1
    n_rows = min(n_rows, len(text) // (2 * n_features) + 1)  # a feature takes two bytes or more
    features_array, spans_array = np.empty((n_rows, n_features), np.uint8), np.empty((n_rows, 2), np.int64)
    cdef u8[:, ::1] features = features_array
    cdef i64[:, ::1] spans = spans_array
    p, span[0], span[1], n_rows = begin, begin, begin, 0
    with nogil:
        while p != NULL and p < end:
            if p[0] == b"\n":
                p += 1
                continue
            p = parse_row(p, delimiter, &places[0], n_columns, label, &features[n_rows, 0], span)
            spans[n_rows, 0], spans[n_rows, 1] = span[0] - begin, span[1] - begin
            n_rows += 1
    return None if p == NULL else (features_array[:n_rows], spans_array[:n_rows])
