"""Choose the planes that a query tests, such that a match is missed with no more than a given chance.

Let a match x have cosine t with the query q, and let z be one of the query's units. The match's unit is then
t z + sqrt(1 - t^2) n, where n is a standard normal value. That is so whatever the data, since the planes are random.
So the match lies on the other side of that plane with the chance

    p = Phi(-|z| t / sqrt(1 - t^2)).

For example, at t = 0.9:

    |z|    3.0      2.5      2.0      1.5      1.0
    p      3e-10    1e-7     2e-5     1e-3     2e-2

The planes that are farthest from the query are *safe*: their p add up to at most half of the allowed chance, and a row
that disagrees on any of them is passed over. About 70 of 1,024 are safe at t = 0.9, and each passes over about half of
the unrelated rows. On the next 128 or so planes the disagreements are *counted*, and a row is passed over if it has so
many that a match would exceed them with no more than the rest of the allowed chance. At a low t, no plane is safe, and
counting does all the work.
"""

from libc.math cimport fabsf, pow, sqrtf
from libc.string cimport memset

from sdrml_ext.bitmaps cimport BLOCK_WORDS
from sdrml_ext.simd cimport LANES, compress_positions, count_lanes, exp32, mask_at_least

cdef enum:
    LEVELS_PER_UNIT = 16  # |z| is rounded down to a level of this fineness, which can only overstate p
    COUNTED = 120  # the fewest planes to count on
    SHARE_CLASSES = 16


cdef void measure_margins(const float* units, Margins* margins) noexcept nogil:
    cdef intp plane
    for plane in range(PLANES):
        margins.levels[plane] = <u8><i32>min(fabsf(units[plane]) * LEVELS_PER_UNIT, <float>(LEVELS - 1))
    for plane in range(PLANES):
        margins.is_above[plane] = units[plane] > 0
    memset(margins.n_at_level, 0, sizeof(margins.n_at_level))
    for plane in range(PLANES):
        margins.n_at_level[margins.levels[plane] % LEVELS] += 1


cdef inline float normal_tail(float x) noexcept nogil:
    """A close upper bound of Phi(-x) for x >= 0 (Abramowitz and Stegun, 7.1.13)."""
    return <float>0.7978846 * exp32(-x * x / 2) / (x + sqrtf(x * x + <float>2.5464791))


cdef intp mistakes_to_allow(intp n_planes, double expected, double miss_chance) noexcept nogil:
    """The fewest disagreements that are exceeded with no more than `miss_chance`.

    The planes' chances differ, but the binomial distribution with their mean has the longer tail (Hoeffding, 1956).
    """
    cdef double p = expected / n_planes, exactly = pow(1 - p, <double>n_planes), more = 1 - exactly
    cdef intp allowed = 0
    while more > miss_chance and allowed <= MOST_MISTAKES:
        exactly *= (n_planes - allowed) * p / ((allowed + 1) * (1 - p))
        more -= exactly
        allowed += 1
    return allowed


cdef inline intp list_planes(const i32* levels, i32 lowest, i32 stop, i32* planes) noexcept nogil:
    """List the planes whose level is in lowest..stop - 1, and count them."""
    cdef intp group, n = 0
    cdef unsigned mask
    for group in range(PLANES // LANES):
        mask = mask_at_least(levels + group * LANES, lowest) & ~mask_at_least(levels + group * LANES, stop)
        compress_positions(planes + n, <i32>(group * LANES), mask)
        n += count_lanes(mask)
    return n


cdef inline Test test_of(const Margins* margins, i32 plane) noexcept nogil:
    cdef Test test
    test.offset = plane * BLOCK_WORDS
    test.flip = <u32>margins.is_above[plane] - 1
    return test


cdef void order_by_rarity(const Margins* margins, const i32* planes, intp n, const float* shares_above,
                          Test* tests) noexcept nogil:
    """Put first the planes with the fewest rows on the query's side. This saves time, and changes no result."""
    cdef u8 classes[PLANES]
    cdef intp starts[SHARE_CLASSES + 1]
    cdef intp i
    cdef float share
    memset(starts, 0, sizeof(starts))
    for i in range(n):
        share = fabsf(1 - margins.is_above[planes[i]] - shares_above[planes[i]])
        classes[i] = min(<u32>(share * SHARE_CLASSES), <u32>SHARE_CLASSES - 1)
        starts[classes[i] + 1] += 1
    for i in range(SHARE_CLASSES):
        starts[i + 1] += starts[i]
    for i in range(n):
        tests[starts[classes[i]]] = test_of(margins, planes[i])
        starts[classes[i]] += 1


cdef void choose_cue(const Margins* margins, float squared_distance, double miss_chance, const float* shares_above,
                     Cue* cue) noexcept nogil:
    """The cue for matches within this distance of a unit query. It has no tests if none would help."""
    cdef float flip_chances[LEVELS]
    cdef i32 levels[PLANES]
    cdef i32 planes[PLANES + LANES]
    cdef float cosine = min(1 - squared_distance / 2, <float>0.9999)  # rounding can move even an equal vector a little
    cdef i32 level, lowest_safe = LEVELS, lowest_counted
    cdef double spent = 0, expected = 0
    cdef intp i, n_counted = 0
    cue.n_safe = cue.n_counted = cue.allowed = 0
    if not cosine > 0:
        return
    cdef float per_level = cosine / sqrtf(1 - cosine * cosine) / LEVELS_PER_UNIT
    for level in range(LEVELS):
        flip_chances[level] = normal_tail(level * per_level)
    for i in range(PLANES):
        levels[i] = margins.levels[i]

    for level in range(LEVELS - 1, -1, -1):
        if spent + margins.n_at_level[level] * flip_chances[level] > miss_chance / 2:
            break
        spent += margins.n_at_level[level] * flip_chances[level]
        lowest_safe = level
    cue.n_safe = list_planes(levels, lowest_safe, LEVELS, planes)
    order_by_rarity(margins, planes, cue.n_safe, shares_above, cue.tests)
    while cue.n_safe % GROUP:  # testing a safe plane twice does no harm
        cue.tests[cue.n_safe] = cue.tests[0]
        cue.n_safe += 1

    lowest_counted = lowest_safe
    while lowest_counted and n_counted < COUNTED:
        lowest_counted -= 1
        n_counted += margins.n_at_level[lowest_counted]
    n_counted = list_planes(levels, lowest_counted, lowest_safe, planes) // GROUP * GROUP
    for i in range(n_counted):
        cue.tests[cue.n_safe + i] = test_of(margins, planes[i])
        expected += flip_chances[levels[planes[i]]]
    if n_counted:
        cue.allowed = mistakes_to_allow(n_counted, expected, miss_chance - spent)
        cue.n_counted = n_counted if cue.allowed <= MOST_MISTAKES else 0
