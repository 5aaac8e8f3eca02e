"""The update rules. Each is written once, for float32 and float64, and inlined where it is used."""

from cython cimport floating
from libc.math cimport pow, sqrt, sqrtf

from sdrml_ext.simd cimport intp

cpdef enum Method:
    PLAIN, MOMENTUM, NESTEROV, RMSPROP, ADAM

# Python passes a Rule as a dict; `begin_step` fills in a Step from them.
cdef struct Rule:
    int method
    double weight_decay
    double beta1  # momentum, or the decay of the gradient's mean
    double beta2  # the decay of the gradient's mean square
    double epsilon

cdef struct Step:
    int method
    double rate, shrink, beta1, beta2, epsilon


cdef inline Step begin_step(Rule rule, double rate, double t) noexcept nogil:
    """The constants of step t, counted from 1. Adam's bias corrections go into the rate and epsilon."""
    cdef Step step = Step(rule.method, rate, 1 - rate * rule.weight_decay, rule.beta1, rule.beta2, rule.epsilon)
    cdef double correction
    if rule.method == ADAM:
        correction = sqrt(1 - pow(rule.beta2, t))
        step.rate *= correction / (1 - pow(rule.beta1, t))
        step.epsilon *= correction
    return step


cdef inline bint ignores_zeros(const Step* step) noexcept nogil:
    """Whether a zero gradient leaves a parameter and its state as they are."""
    return step.method == PLAIN and step.shrink == 1


cdef inline floating root(floating x) noexcept nogil:
    if floating is float:
        return sqrtf(x)
    else:
        return sqrt(x)


cdef inline void apply_step(const Step* step, floating* p, floating* mean, floating* square, const floating* direction,
                            floating scale, intp n) noexcept nogil:
    """Update n parameters whose gradient is scale * direction. Weight decay is decoupled, as in AdamW."""
    cdef floating g, rate = step.rate, shrink = step.shrink, beta1 = step.beta1, beta2 = step.beta2
    cdef floating rest1 = 1 - step.beta1, rest2 = 1 - step.beta2, epsilon = step.epsilon
    cdef floating ahead = step.method == NESTEROV, behind = beta1 if step.method == NESTEROV else 1
    cdef intp i
    if step.method == PLAIN:
        rate *= scale
        for i in range(n):
            p[i] = shrink * p[i] - rate * direction[i]
    elif step.method == RMSPROP:
        for i in range(n):
            g = scale * direction[i]
            square[i] = beta2 * square[i] + rest2 * g * g
            p[i] = shrink * p[i] - rate * g / (root(square[i]) + epsilon)
    elif step.method == ADAM:
        for i in range(n):
            g = scale * direction[i]
            mean[i] = beta1 * mean[i] + rest1 * g
            square[i] = beta2 * square[i] + rest2 * g * g
            p[i] = shrink * p[i] - rate * mean[i] / (root(square[i]) + epsilon)
    else:
        for i in range(n):
            g = scale * direction[i]
            mean[i] = beta1 * mean[i] + g
            p[i] = shrink * p[i] - rate * (ahead * g + behind * mean[i])
