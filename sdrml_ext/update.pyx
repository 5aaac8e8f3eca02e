"""One optimizer step on a parameter vector. The rules are in update.pxd."""

from libc.string cimport memcpy

from sdrml_ext.simd cimport require

cdef enum:
    BLOCK = 256  # parameters that a trial copies at a time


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
