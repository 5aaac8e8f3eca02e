"""One optimizer step on a whole parameter vector. The rules are in update.pxd."""

from sdrml_ext.simd cimport require


cdef int checked_step(const Step* step, floating[::1] p, floating[:, ::1] state, const floating[::1] g) except -1:
    require(p.shape[0] == g.shape[0] == state.shape[1] > 0 and state.shape[0] == 2)
    with nogil:
        apply_step(step, &p[0], &state[0, 0], &state[1, 0], &g[0], <floating>1, p.shape[0])
    return 0


def take_step(Rule rule, double rate, double t, parameters, state, gradient):
    """Take step t in place. The arrays are all float32 or all float64; `state` has two rows."""
    cdef Step step = begin_step(rule, rate, t)
    if parameters.itemsize == 4:
        checked_step[float](&step, parameters, state, gradient)
    else:
        checked_step[double](&step, parameters, state, gradient)
