"""Check a batch of codes, held as one array of bits and the offsets of its rows."""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, i64, intp, require

import numpy as np

cdef object NDARRAY = np.ndarray, EMPTY = np.empty, INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64)

cdef enum:
    BLOCK_ROWS = 64

ctypedef fused integer:
    i32
    i64


cdef inline bint has_repeats(const i32* code, intp length, unsigned char* seen) noexcept nogil:
    """`seen` has a flag per bit. They are all 0 before, and afterwards unless a bit is repeated."""
    cdef intp i
    for i in range(length):
        if seen[code[i]]:
            return True
        seen[code[i]] = 1
    for i in range(length):
        seen[code[i]] = 0
    return False


cdef inline bint all_ascend(const i32* bits, const i64* offsets, intp n_codes) noexcept nogil:
    """Whether the only places at which the bits fail to rise are the starts of codes."""
    cdef intp i, row, n_falls = 0
    for i in range(offsets[0] + 1, offsets[n_codes]):
        n_falls += bits[i] <= bits[i - 1]
    for row in range(n_codes):
        i = offsets[row]
        n_falls -= offsets[0] < i < offsets[row + 1] and bits[i] <= bits[i - 1]
    return n_falls == 0


cdef intp copy_bits(const integer* source, i32* bits, const i64* offsets, intp n_codes, i64 sdr_size,
                    intp min_len, unsigned char* seen) noexcept nogil:
    """Returns the first bad row, or -1.

    A block of rows is copied and checked as one run of bits, in loops that vectorise. As long as the codes ascend, as
    an encoder's do, none can have a repeat.
    """
    cdef intp i, row, stop_row, first_row = 0
    cdef integer bit, is_outside, highest = min(sdr_size - 1, INT32_MAX)
    cdef bint ascend = True
    while first_row < n_codes:
        stop_row, is_outside = min(first_row + <intp>BLOCK_ROWS, n_codes), 0
        for i in range(offsets[first_row], offsets[stop_row]):
            bit = source[i]
            is_outside |= (bit < 0) | (bit > highest)
            bits[i] = <i32>bit
        ascend = ascend and all_ascend(bits, offsets + first_row, stop_row - first_row)
        for row in range(first_row, stop_row):
            if offsets[row + 1] - offsets[row] < min_len:
                return row
            if is_outside:
                for i in range(offsets[row], offsets[row + 1]):
                    if not (0 <= bits[i] <= highest and bits[i] == source[i]):
                        return row
            if not ascend and has_repeats(bits + offsets[row], offsets[row + 1] - offsets[row], seen):
                return row
        first_row = stop_row
    return -1


cdef inline unsigned char* none_seen(Arena arena, intp sdr_size) except NULL:
    return <unsigned char*>memset(arena.take(sdr_size), 0, sdr_size)


def copy_checked(source, const i64[::1] offsets, i32[::1] bits, intp sdr_size, intp min_len):
    """Copy int32 or int64 `source` to `bits`. Returns the first bad row, or -1.

    A row is bad if it is shorter than `min_len`, or a bit is out of range or repeated.
    """
    cdef const i32[::1] narrow
    cdef const i64[::1] wide
    cdef intp row, n_codes = offsets.shape[0] - 1
    require(n_codes >= 0 and offsets[0] == 0, "offsets must start with 0")
    require(offsets[n_codes] == len(source), "offsets must end with the number of bits in source")
    require(bits.shape[0] == len(source), "bits must be as long as source")
    for row in range(n_codes):
        require(offsets[row] <= offsets[row + 1], "offsets must never decrease")
    if bits.shape[0] == 0:
        return 0 if n_codes and min_len else -1
    cdef Arena arena = Arena()
    cdef unsigned char* seen = none_seen(arena, sdr_size)
    if source.itemsize == 4:
        narrow = source
        with nogil:
            row = copy_bits(&narrow[0], &bits[0], &offsets[0], n_codes, sdr_size, min_len, seen)
    else:
        wide = source
        with nogil:
            row = copy_bits(&wide[0], &bits[0], &offsets[0], n_codes, sdr_size, min_len, seen)
    return row


cdef bint read_few(source, intp sdr_size, intp min_len, Few* few) except -1:
    """Copy and check one code or a few, if they are a contiguous array of int32 or int64.

    Returns False for anything else, good or bad, which is left to `as_codes` with its many forms and its errors.
    """
    if type(source) is not NDARRAY:
        return False
    dtype = source.dtype
    if dtype is not INT32 and dtype is not INT64:
        return False
    cdef Py_buffer view
    PyObject_GetBuffer(source, &view, PyBUF_STRIDES)
    try:
        return copy_view(&view, sdr_size, min_len, few)
    finally:
        PyBuffer_Release(&view)


cdef bint copy_view(Py_buffer* view, intp sdr_size, intp min_len, Few* few) except -1:
    if not (1 <= view.ndim <= 2 and 0 < view.len <= FEW_BITS * view.itemsize):
        return False
    few.n_codes = view.shape[0] if view.ndim == 2 else 1
    if few.n_codes > FEW_CODES or <size_t>view.buf % <size_t>view.itemsize or not PyBuffer_IsContiguous(view, b"C"):
        return False
    cdef intp row
    for row in range(few.n_codes + 1):
        few.offsets[row] = row * view.shape[view.ndim - 1]
    cdef Arena arena = Arena.__new__(Arena)
    cdef unsigned char* seen = none_seen(arena, sdr_size)
    if view.itemsize == sizeof(i32):
        return copy_bits(<const i32*>view.buf, few.bits, few.offsets, few.n_codes, sdr_size, min_len, seen) < 0
    return copy_bits(<const i64*>view.buf, few.bits, few.offsets, few.n_codes, sdr_size, min_len, seen) < 0


cdef new_array(shape, dtype, void** data):
    """`np.empty`, which also tells where the values lie. For a small array that is quicker than a memoryview."""
    cdef Py_buffer view
    array = EMPTY(shape, dtype)
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    data[0] = view.buf
    PyBuffer_Release(&view)
    return array


def copy_few(source, intp sdr_size, intp min_len):
    """Return the checked bits and offsets of a source that `read_few` takes, or else None."""
    cdef Few few
    cdef void* data
    if not read_few(source, sdr_size, min_len, &few):
        return None
    bits = new_array(few.offsets[few.n_codes], INT32, &data)
    memcpy(data, few.bits, few.offsets[few.n_codes] * sizeof(i32))
    offsets = new_array(few.n_codes + 1, INT64, &data)
    memcpy(data, few.offsets, (few.n_codes + 1) * sizeof(i64))
    return bits, offsets


def renumber(i32[::1] bits, i64[::1] offsets, const i32[::1] new_bits):
    """In place, turn bit b of checked codes into new_bits[b], or drop it if that is negative."""
    cdef intp row, i = 0, n_kept = 0
    cdef i32 bit
    require(offsets.shape[0] > 0 and offsets[offsets.shape[0] - 1] == bits.shape[0], "offsets must end with the bits")
    with nogil:
        for row in range(1, offsets.shape[0]):
            while i < offsets[row]:
                bit = new_bits[bits[i]]
                bits[n_kept] = bit
                n_kept += bit >= 0
                i += 1
            offsets[row] = n_kept
