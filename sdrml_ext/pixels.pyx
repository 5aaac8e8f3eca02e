"""Take the features out of the plainest CSV rows, in which all are bytes, as images' are.

Arrow takes three times as long over such rows. The other cells, such as the label, are left to it:
with places [-1, 0, 1], the row `cat,0,255` gives the features [0, 255] and the rest `cat,`.
"""

from sdrml_ext.simd cimport i32, intp, require, u8

import numpy as np


cdef inline const char* parse_row(const char* p, char delimiter, const i32* places, intp n_columns,
                                  u8* features, u8* rest, intp* n_rest) noexcept nogil:
    """Return the start of the next row, or NULL if this one is not plain."""
    cdef intp column, n = n_rest[0]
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
            features[places[column]] = <u8>value
        else:
            while p[0] != delimiter and p[0] != b"\n" and p[0] != b"\r" and p[0] != b'"':
                rest[n] = p[0]
                n, p = n + 1, p + 1
            rest[n] = delimiter
            n += 1
        if column < n_columns - 1:
            if p[0] != delimiter:
                return NULL
            p += 1
    p += p[0] == b"\r"
    if p[0] != b"\n":
        return NULL
    rest[n] = b"\n"
    n_rest[0] = n + 1
    return p + 1


def parse(bytes text, intp n_rows, char delimiter, const i32[::1] places):
    """Parse `n_rows` whole lines. `places` gives each column's position among the features, or -1.

    Returns the features, and the other cells as CSV with a delimiter after each; or None if a row is not plain.
    """
    cdef intp column, row = 0, n_features = 0, n_rest = 0, n_columns = places.shape[0]
    for column in range(n_columns):
        n_features += places[column] >= 0
    for column in range(n_columns):
        require(places[column] < n_features, "every place must be below the number of feature columns")
    require(n_features > 0, "places must name at least one feature column")
    require(n_rows > 0 and text.endswith(b"\n"), "text must be one or more whole lines")
    require(delimiter != b"\n", "the delimiter cannot be a line break")
    if 2 * n_features * n_rows > len(text):  # a feature takes two bytes or more
        return None
    features_array, rest_array = np.empty((n_rows, n_features), np.uint8), np.empty(len(text) + n_rows, np.uint8)
    cdef u8[:, ::1] features = features_array
    cdef u8[::1] rest = rest_array
    cdef const char* p = text
    cdef const char* end = p + len(text)
    with nogil:
        while p != NULL and p < end and row < n_rows:
            p = parse_row(p, delimiter, &places[0], n_columns, &features[row, 0], &rest[0], &n_rest)
            row += 1
    return (features_array, rest_array[:n_rest]) if p == end and row == n_rows else None
