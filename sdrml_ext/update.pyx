"""One optimizer step on a parameter vector. The rules are in update.pxd."""

from libc.math cimport fabs, fabsf
from libc.string cimport memcmp, memcpy

from sdrml_ext.simd cimport require, u8

cdef enum:
    BLOCK = 256  # parameters that a trial copies at a time

# If the values, the rate and the rate over epsilon are all below this, no product in a step can leave float32's range.
cdef float MODERATE = 1e12


cdef inline bint is_moderate(floating value) noexcept nogil:
    if floating is float:
        return fabsf(value) < MODERATE
    else:
        return fabs(value) < MODERATE


cdef bint surely_finite(const Step* step, const floating* g, const floating* p, const floating* mean,
                        intp n) noexcept nogil:
    """A quick look that spares nearly every trial its arithmetic."""
    cdef intp i
    cdef int moderate = fabs(step.rate) < MODERATE and fabs(step.shrink) < MODERATE
    if step.method == RMSPROP or step.method == ADAM:
        moderate &= fabs(step.rate) < MODERATE * step.epsilon
    for i in range(n):
        moderate &= is_moderate(g[i]) & is_moderate(p[i]) & is_moderate(mean[i])
    return moderate


cdef int step_part(const Step* step, const floating[::1] g, floating[::1] p, floating[:, ::1] state, bint trial,
                   intp start, intp stop) except -1:
    cdef floating copies[3][BLOCK]
    cdef intp first, i, n
    cdef int finite = 1
    require(g.shape[0] == p.shape[0], "gradient must have one entry per parameter")
    require(state.shape[0] == 2 and state.shape[1] == p.shape[0], "state must have the shape (2, n_parameters)")
    require(0 <= start < stop <= p.shape[0], "start and stop must select at least one of the parameters")
    with nogil:
        if not trial:
            apply_step(step, &p[start], &state[0, start], &state[1, start], &g[start], <floating>1, stop - start)
            return True
        if surely_finite(step, &g[start], &p[start], &state[0, start], stop - start):
            return True
        first = start
        while first < stop:
            n = min(<intp>BLOCK, stop - first)
            for i in range(3):
                memcpy(copies[i], &state[i - 1, first] if i else &p[first], n * sizeof(floating))
            apply_step(step, copies[0], copies[1], copies[2], &g[first], <floating>1, n)
            for i in range(n):
                finite &= copies[0][i] - copies[0][i] == 0
            first += BLOCK
    return finite


def take_step(Rule rule, double rate, double t, gradient, parameters, state, bint trial, intp start, intp stop):
    """Take step t in place, on entries start..stop. A `trial` changes nothing, and tells whether they would be finite.

    The arrays are all float32 or all float64; `state` has two rows.
    """
    cdef Step step = begin_step(rule, rate, t)
    if parameters.itemsize == 4:
        return step_part[float](&step, gradient, parameters, state, trial, start, stop) != 0
    return step_part[double](&step, gradient, parameters, state, trial, start, stop) != 0


def same_bytes(const u8[::1] first, const u8[::1] second):
    """Whether two buffers are equal, with no copy. Unlike ==, it tells 0.0 from -0.0 and finds NaN equal to itself."""
    return first.shape[0] == second.shape[0] and (not first.shape[0] or not memcmp(&first[0], &second[0], len(first)))
