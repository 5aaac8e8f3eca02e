"""Hash values to buckets and total them. Different values may share a bucket, so a total bounds their copies."""

from sdrml_ext.lookahead cimport RUN, Lookahead, fetch_one
from sdrml_ext.simd cimport intp, u16, u32

# What a bucket holds: a total or a position. Neither exceeds the number of values, so 16 bits usually do,
# and then the tables take half the cache.
ctypedef fused entry:
    u16
    u32

cdef enum:
    HASH_BITS = 32
    LEAST_TABLE_BITS = 6


cdef inline int table_bits(intp n) noexcept nogil:
    """log2 of the size of a hash table that n entries fill by half at most."""
    cdef int n_bits = LEAST_TABLE_BITS
    while (<intp>1 << n_bits) < 2 * n and n_bits < HASH_BITS:
        n_bits += 1
    return n_bits


cdef inline u32 bucket_of(u32 value, int n_bits) noexcept nogil:
    """A hash of n_bits bits."""
    cdef u32 golden = 0x9E3779B1U  # a prime near 2^32 / the golden ratio; the product's top bits are well mixed
    return (value * golden) >> (HASH_BITS - n_bits)


cdef inline void add_to_buckets(const u32* buckets, intp n, entry* totals, Lookahead* ahead) noexcept nogil:
    """For each of buckets (n,) IN, add 1 to that bucket of totals IN/OUT."""
    cdef Lookahead lines = ahead[0]
    cdef intp run, i
    for run in range(n // RUN):
        fetch_one(&lines)
        for i in range(RUN):
            totals[buckets[run * RUN + i]] += 1
    for i in range(n - n % RUN, n):
        totals[buckets[i]] += 1
    ahead[0] = lines
