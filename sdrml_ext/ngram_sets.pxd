"""The set of a text's n-gram hashes as it lies in a row, and the exact Jaccard similarity of two such sets."""

from sdrml_ext.nearest cimport Nearest, offer
from sdrml_ext.pages cimport PAGE_SHIFT, Pages
from sdrml_ext.simd cimport bits_float, float_bits, i32, i64, intp, u32, u64

cdef enum:
    N_BANDS = 16
    BAND_HASHES = 3
    PARITY_WORDS = 4

# A row is a Summary, and then the distinct hashes in ascending order.
cdef struct Summary:
    u64 parities[PARITY_WORDS]  # each hash flips one of these 256 bits
    u32 keys[N_BANDS]  # two sets of similarity s agree in each of these with a chance of s ** BAND_HASHES

cdef struct Set:
    const Summary* summary
    const u64* hashes
    intp n  # not positive in a row that holds nothing


cdef class Sets:
    cdef Pages pages
    cdef const i64[:, ::1] spans
    cdef readonly intp n_rows

    cdef int check_rows(self, const i32[::1] rows) except -1


cdef inline Set set_in(Sets sets, intp row) noexcept nogil:
    cdef const Summary* summary = <Summary*>(<u32*>sets.pages.starts[row >> PAGE_SHIFT] + sets.spans[row, 0])
    return Set(summary, <const u64*>(summary + 1), (sets.spans[row, 1] - <intp>(sizeof(Summary) // 4)) // 2)


cdef inline intp first_shared_band(Set a, Set b) noexcept nogil:
    """N_BANDS if there is none."""
    cdef intp band = 0
    while band < N_BANDS and a.summary.keys[band] != b.summary.keys[band]:
        band += 1
    return band


cdef inline intp count_bits(u64 x) noexcept nogil:
    """Compilers turn this into one instruction where there is one."""
    x = x - (x >> 1 & <u64>0x5555555555555555ULL)
    x = (x & <u64>0x3333333333333333ULL) + (x >> 2 & <u64>0x3333333333333333ULL)
    return ((x + (x >> 4)) & <u64>0x0F0F0F0F0F0F0F0FULL) * <u64>0x0101010101010101ULL >> 56


cdef inline intp most_unshared(Set a, Set b, float least) noexcept nogil:
    """With u hashes in only one of the sets, the similarity is (a + b - u) / (a + b + u). This solves that for u."""
    cdef double lenient = least * (1 - 1e-6)  # a similarity may reach `least` by being rounded
    return <intp>((a.n + b.n) * (1 - lenient) / (1 + lenient))


cdef inline bint may_reach(Set a, Set b, float least) noexcept nogil:
    """A quick test that no match fails: each parity that differs proves a hash that is in only one of the sets."""
    cdef intp i, n_differing = 0
    for i in range(PARITY_WORDS):
        n_differing += count_bits(a.summary.parities[i] ^ b.summary.parities[i])
    return max(n_differing, a.n - b.n, b.n - a.n) <= most_unshared(a, b, least)


cdef inline float jaccard(intp n_shared, intp n_a, intp n_b) noexcept nogil:
    """Only equal sets reach 1, however large they are."""
    cdef intp n_either = n_a + n_b - n_shared
    return 1 if n_shared == n_either else <float>min(n_shared / <double>n_either, 1 - 2.0 ** -24)


cdef inline float similarity(Set a, Set b, float least) noexcept nogil:
    """The exact similarity, or 0 as soon as it is certain to be below `least`."""
    cdef intp i = 0, j = 0, n_shared = 0, n_spare = most_unshared(a, b, least)
    cdef bint a_is_lower
    while i < a.n and j < b.n:
        if a.hashes[i] == b.hashes[j]:
            i, j, n_shared = i + 1, j + 1, n_shared + 1
            continue
        a_is_lower = a.hashes[i] < b.hashes[j]
        i, j, n_spare = i + a_is_lower, j + 1 - a_is_lower, n_spare - 1
        if n_spare < 0:
            return 0
    return jaccard(n_shared, a.n, b.n) if n_shared else 0


cdef inline float mirrored(float value) noexcept nogil:
    """Turn a similarity into a distance for `Nearest`, or back. Unlike 1 - value, this never rounds."""
    return bits_float(float_bits(2) - float_bits(value))


cdef inline void offer_match(Nearest* nearest, float value, intp row) noexcept nogil:
    """Texts that share nothing do not match, whatever the threshold."""
    if value > 0:
        offer(nearest, mirrored(value), row)


cdef void write_matches(Nearest* nearest, i32* rows, float* similarities) noexcept nogil
