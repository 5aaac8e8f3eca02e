"""Round vectors to bytes for dense_screen.pyx, a panel of them at a time.

Each vector, less a common centre, is rounded to whole multiples of a step of its own. Every stage goes through all the
vectors before the next begins, so that the CPU never waits for one vector's sums or square roots.
"""

from libc.math cimport sqrtf

from sdrml_ext.simd cimport (
    LANES, bits_float, float_bits, i32, intp, u8, vf, vf_add, vf_all, vf_fma, vf_load, vf_max, vf_mul, vf_store, vf_sub,
    vf_sum,
)

# Products are summed in int16. Of each four features, the first two go to one sum and the others to another, and the
# sums are emptied after each CHUNK of features. The values that go to one sum have a length of at most LONGEST_PART
# before rounding and 181 after it, so by the Cauchy-Schwarz inequality the sum is at most 181^2 < 2^15.
cdef enum:
    CHUNK = 128
    LONGEST_PART = 176
    LARGEST = 90  # rows are raised by this to make them unsigned; two products are at most 2 * 180 * 90 < 2^15
    PANEL_ROWS = 2 * LANES
    HEAD_STEP = 32  # features that are rounded together

cdef struct Rounding:
    # IN:
    const float* centre
    intp head  # how many features are rounded
    const float* originals[PANEL_ROWS]
    # OUT, per vector:
    u8* values  # (PANEL_ROWS, head padded to HEAD_STEP)
    float steps[PANEL_ROWS]
    float squared_lengths[PANEL_ROWS]  # of the rounded vector, a little understated to allow for rounding in float32
    float errors[PANEL_ROWS]  # its distance from the original, a little overstated
    # Scratch: the centred features after the last whole HEAD_STEP, padded with zeros.
    float tails[PANEL_ROWS][HEAD_STEP]


cdef inline intp padded(intp n, intp multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline float float_slack(intp n) noexcept nogil:
    """The most, as a share, by which a float32 sum of n squares can be off."""
    return <float>2e-6 + n * <float>3e-8


cdef inline void centre_tails(Rounding* work) noexcept nogil:
    cdef intp row, i, first = work.head - work.head % HEAD_STEP, n = work.head % HEAD_STEP
    cdef const float* centre = work.centre + first
    cdef const float* original
    cdef float* tail
    for row in range(PANEL_ROWS):
        original, tail = work.originals[row] + first, work.tails[row]
        for i in range(HEAD_STEP // LANES):
            vf_store(tail + i * LANES, vf_all(0))
        i = 0
        while i + LANES <= n:
            vf_store(tail + i, vf_sub(vf_load(original + i), vf_load(centre + i)))
            i += LANES
        if n >= LANES:  # the last vector ends where the head ends
            vf_store(tail + n - LANES, vf_sub(vf_load(original + n - LANES), vf_load(centre + n - LANES)))
        else:
            for i in range(n):
                tail[i] = original[i] - centre[i]


cdef inline vf centred(const Rounding* work, intp row, intp first, intp i) noexcept nogil:
    """The vector at feature i of the HEAD_STEP features from `first` on."""
    if first + HEAD_STEP > work.head:
        return vf_load(&work.tails[row][i])
    return vf_sub(vf_load(work.originals[row] + first + i), vf_load(work.centre + first + i))


cdef inline float squared_step(const Rounding* work, intp row, vf first_two) noexcept nogil:
    """That of the finest step with which the limits above hold. `first_two` is 1, 1, 0, 0 repeated."""
    cdef float lanes[LANES]
    cdef float longest = 0
    cdef i32 largest = 0  # squares order as their bits do
    cdef vf value, squares, peaks = vf_all(0)
    cdef intp i, stop, first = 0
    while first < work.head:
        squares, stop = vf_all(0), min(first + CHUNK, work.head)
        while first < stop:
            for i in range(HEAD_STEP // LANES):
                value = centred(work, row, first, i * LANES)
                value = vf_mul(value, value)
                squares, peaks = vf_add(squares, value), vf_max(peaks, value)
            first += HEAD_STEP
        value = vf_mul(squares, first_two)
        longest = max(longest, max(vf_sum(value), vf_sum(vf_sub(squares, value))))
    vf_store(lanes, peaks)
    for i in range(LANES):
        largest = max(largest, float_bits(lanes[i]))
    return max(longest * <float>(1.0 / (LONGEST_PART * LONGEST_PART)),
               bits_float(largest) * <float>(1.0 / (LARGEST * LARGEST)))


cdef inline void round_row(Rounding* work, intp row, float per_step, i32 raised) noexcept nogil:
    """Write a vector's values. Its squared length and squared error are left in units of its step."""
    cdef float wholes[HEAD_STEP]
    cdef u8* out = work.values + row * padded(work.head, HEAD_STEP)
    cdef vf value, whole, squares = vf_all(0), errors = vf_all(0)
    cdef vf shifter = vf_all(12582912)  # adding and taking off 1.5 * 2^23 rounds to a whole number
    cdef intp i, first = 0
    while first < work.head:
        for i in range(HEAD_STEP // LANES):
            value = vf_mul(centred(work, row, first, i * LANES), vf_all(per_step))
            whole = vf_sub(vf_add(value, shifter), shifter)
            value = vf_sub(value, whole)
            squares, errors = vf_fma(whole, whole, squares), vf_fma(value, value, errors)
            vf_store(wholes + i * LANES, whole)
        for i in range(HEAD_STEP):
            out[first + i] = <u8>(<i32>wholes[i] + raised)
        first += HEAD_STEP
    work.squared_lengths[row], work.errors[row] = vf_sum(squares), vf_sum(errors)


cdef inline void round_panel(Rounding* work, i32 raised) noexcept nogil:
    """Round the heads of all PANEL_ROWS originals, and add `raised` to each value."""
    cdef float first_two[LANES]
    cdef float per_step[PANEL_ROWS]
    cdef float step, total, slack = float_slack(work.head)
    cdef intp row, lane
    for lane in range(LANES):
        first_two[lane] = lane % 4 < 2
    if work.head % HEAD_STEP:
        centre_tails(work)
    for row in range(PANEL_ROWS):
        work.steps[row] = squared_step(work, row, vf_load(first_two))
    for row in range(PANEL_ROWS):  # the floor serves vectors so short that their squares vanish in float32
        work.steps[row] = sqrtf(max(work.steps[row], <float>1e-36))
        per_step[row] = 1 / work.steps[row]
    for row in range(PANEL_ROWS):
        round_row(work, row, per_step[row], raised)
    for row in range(PANEL_ROWS):
        step, total = work.steps[row], work.squared_lengths[row]
        work.squared_lengths[row] = total * step * step * (1 - slack)
        work.errors[row] = (sqrtf(work.errors[row]) * (1 + slack) + sqrtf(total) * <float>1e-6) * step
