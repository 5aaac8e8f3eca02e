"""One optimizer step on a parameter vector. The rules are in update.pxd."""

from libc.string cimport memcpy

from sdrml_ext.simd cimport require

cdef enum:
    BLOCK = 1024  # parameters that are copied, and then updated while they are in cache


cdef int step_into(const Step* step, const floating[::1] g, const floating[::1] old, const floating[:, ::1] old_state,
                   floating[::1] p, floating[:, ::1] state, intp start, intp stop) except -1:
    cdef intp first, i, n
    cdef int finite = 1
    require(old.shape[0] == p.shape[0] == g.shape[0] == old_state.shape[1] == state.shape[1])
    require(old_state.shape[0] == state.shape[0] == 2 and 0 <= start <= stop <= p.shape[0])
    with nogil:
        for first from start <= first < stop by BLOCK:
            n = min(<intp>BLOCK, stop - first)
            memcpy(&p[first], &old[first], n * sizeof(floating))
            for i in range(2):
                memcpy(&state[i, first], &old_state[i, first], n * sizeof(floating))
            apply_step(step, &p[first], &state[0, first], &state[1, first], &g[first], <floating>1, n)
            for i in range(first, first + n):
                finite &= p[i] - p[i] == 0
    return finite


def take_step(Rule rule, double rate, double t, gradient, old, old_state, parameters, state, intp start, intp stop):
    """Write entries start..stop of `parameters` and `state` as step t leaves them. Returns whether those are finite.

    The arrays are all float32 or all float64; a state has two rows.
    """
    cdef Step step = begin_step(rule, rate, t)
    if parameters.itemsize == 4:
        return step_into[float](&step, gradient, old, old_state, parameters, state, start, stop) != 0
    return step_into[double](&step, gradient, old, old_state, parameters, state, start, stop) != 0
