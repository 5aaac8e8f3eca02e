from sdrml_ext.simd cimport i32, i64, intp

cdef enum:
    FEW_CODES = 64
    FEW_BITS = 2048

# Checked codes that are few enough to lie on the stack. Code i is bits[offsets[i]:offsets[i + 1]].
cdef struct Few:
    intp n_codes
    i64 offsets[FEW_CODES + 1]
    i32 bits[FEW_BITS]

cdef bint read_few(source, intp sdr_size, intp min_len, Few* few) except -1
cdef new_array(shape, dtype, void** data)
