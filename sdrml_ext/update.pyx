"""One optimizer step on a parameter vector. The rules are in update.pxd."""

from libc.math cimport fabs, fabsf
from libc.string cimport memcmp, memcpy

from sdrml_ext.simd cimport require, u8
from sdrml_ext.team cimport Task, Team

cdef enum:
    BLOCK = 256  # parameters that a trial copies at a time

# If the gradient, its mean, the rate and the rate over epsilon are all below this, a step moves a parameter by less
# than the gap between the two largest float32 numbers, and so cannot overflow.
cdef float MODERATE = 1e12

# The arrays are all float32 or all float64. Part i of n_parts takes the i-th share of the entries.
cdef struct Job:
    Step step
    const char* gradient
    char* parameters
    char* mean
    char* square
    intp n, itemsize
    int n_parts
    bint is_trial, overflows


cdef inline bint is_moderate(floating value) noexcept nogil:
    if floating is float:
        return fabsf(value) < MODERATE
    else:
        return fabs(value) < MODERATE


cdef bint surely_finite(const Step* step, const floating* g, const floating* mean, intp n) noexcept nogil:
    """A quick look that spares nearly every trial its arithmetic."""
    cdef intp i
    cdef int moderate = fabs(step.rate) < MODERATE and fabs(step.shrink) <= 1
    if step.method == RMSPROP or step.method == ADAM:
        moderate &= fabs(step.rate) < MODERATE * step.epsilon
    for i in range(n):
        moderate &= is_moderate(g[i]) & is_moderate(mean[i])
    return moderate


cdef bint stays_finite(const Step* step, const floating* p, const floating* mean, const floating* square,
                       const floating* g, intp n) noexcept nogil:
    """Try the step on copies."""
    cdef floating copies[3][BLOCK]
    cdef intp i, count, first = 0
    cdef int finite = 1
    while first < n:
        count = min(<intp>BLOCK, n - first)
        memcpy(copies[0], p + first, count * sizeof(floating))
        memcpy(copies[1], mean + first, count * sizeof(floating))
        memcpy(copies[2], square + first, count * sizeof(floating))
        apply_step(step, copies[0], copies[1], copies[2], g + first, <floating>1, count)
        for i in range(count):
            finite &= copies[0][i] - copies[0][i] == 0
        first += BLOCK
    return finite


cdef void work_on(Job* job, floating* p, intp start, intp n) noexcept nogil:
    cdef floating* mean = <floating*>job.mean + start
    cdef floating* square = <floating*>job.square + start
    cdef const floating* g = <const floating*>job.gradient + start
    if not job.is_trial:
        apply_step(&job.step, p + start, mean, square, g, <floating>1, n)
    elif not (surely_finite(&job.step, g, mean, n) or stays_finite(&job.step, p + start, mean, square, g, n)):
        job.overflows = True


cdef void do_part(Job* job, int part) noexcept nogil:
    cdef intp start = job.n * part // job.n_parts, n = job.n * (part + 1) // job.n_parts - start
    if job.itemsize == sizeof(float):
        work_on(job, <float*>job.parameters, start, n)
    else:
        work_on(job, <double*>job.parameters, start, n)


cdef int point_at(Job* job, const floating[::1] gradient, floating[::1] parameters, floating[:, ::1] state) except -1:
    job.n, job.itemsize = parameters.shape[0], sizeof(floating)
    require(gradient.shape[0] == job.n > 0, "gradient must have one entry per parameter, and there must be some")
    require(state.shape[0] == 2 and state.shape[1] == job.n, "state must have the shape (2, n_parameters)")
    job.gradient, job.parameters = <const char*>&gradient[0], <char*>&parameters[0]
    job.mean, job.square = <char*>&state[0, 0], <char*>&state[1, 0]
    return 0


def take_step(Team team not None, int n_parts, Rule rule, double rate, double t, gradient, parameters, state):
    """Take step t in place, unless a parameter would overflow. Returns whether it was taken.

    The arrays are all float32 or all float64; `state` has two rows.
    """
    cdef Job job
    require(n_parts > 0, "n_parts must be 1 or more")
    job.step, job.n_parts, job.is_trial, job.overflows = begin_step(rule, rate, t), n_parts, True, False
    if parameters.itemsize == 4:
        point_at[float](&job, gradient, parameters, state)
    else:
        point_at[double](&job, gradient, parameters, state)
    with nogil:
        team.run(<Task>do_part, &job, n_parts)
        if not job.overflows:
            job.is_trial = False
            team.run(<Task>do_part, &job, n_parts)
    return not job.overflows


def same_bytes(const u8[::1] first, const u8[::1] second):
    """Whether two buffers are equal, with no copy. Unlike ==, it tells 0.0 from -0.0 and finds NaN equal to itself."""
    return first.shape[0] == second.shape[0] and (not first.shape[0] or not memcmp(&first[0], &second[0], len(first)))
