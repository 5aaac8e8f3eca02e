"""Check a batch of codes, held as one array of bits and the offsets of its rows."""

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, i64, intp, require
from libc.string cimport memset

ctypedef fused integer:
    i32
    i64


cdef intp copy_bits(const integer* source, i32* bits, const i64* offsets, intp n_codes, i64 sdr_size,
                    intp min_len, unsigned char* seen) noexcept nogil:
    cdef intp row, i
    cdef i64 bit
    for row in range(n_codes):
        if offsets[row + 1] - offsets[row] < min_len:
            return row
        for i in range(offsets[row], offsets[row + 1]):
            bit = source[i]
            if bit < 0 or bit >= sdr_size or seen[bit]:
                return row
            seen[bit] = 1
            bits[i] = <i32>bit
        for i in range(offsets[row], offsets[row + 1]):
            seen[bits[i]] = 0
    return -1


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
    cdef unsigned char* seen = <unsigned char*>arena.take(sdr_size)
    memset(seen, 0, sdr_size)
    if source.itemsize == 4:
        narrow = source
        with nogil:
            row = copy_bits(&narrow[0], &bits[0], &offsets[0], n_codes, sdr_size, min_len, seen)
    else:
        wide = source
        with nogil:
            row = copy_bits(&wide[0], &bits[0], &offsets[0], n_codes, sdr_size, min_len, seen)
    return row
