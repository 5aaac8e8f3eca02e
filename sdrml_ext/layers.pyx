"""The forward and backward passes of each layer, on m samples in rows. A delta is d loss / d value."""

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport matmul, strided, transpose
from sdrml_ext.simd cimport exp32, mix32, require


cdef void activate(int activation, float* values, intp n) noexcept nogil:
    cdef intp i
    if activation == RELU:
        for i in range(n):
            values[i] = 0 if values[i] <= 0 else values[i]  # keeps NaN, so divergence shows
    elif activation == SIGMOID:
        for i in range(n):
            values[i] = 1 / (1 + exp32(-values[i]))
    elif activation == TANH:
        for i in range(n):
            values[i] = 2 / (1 + exp32(-2 * values[i])) - 1


cdef void through_activation(int activation, const float* outputs, float scale, float* deltas, intp n) noexcept nogil:
    """Multiply the deltas by the activation's slope where it gave scale * outputs."""
    cdef intp i
    if activation == RELU:
        for i in range(n):
            deltas[i] = deltas[i] if outputs[i] > 0 else 0
    elif activation == SIGMOID:
        for i in range(n):
            deltas[i] *= scale * outputs[i] * (1 - scale * outputs[i])
    elif activation == TANH:
        for i in range(n):
            deltas[i] *= 1 - scale * outputs[i] * scale * outputs[i]


cdef void drop_out(float* values, intp n, float share, u32 seed, u32 first) noexcept nogil:
    """Zero a share of the values and scale up the rest. Value i's fate depends on `seed` and first + i alone."""
    cdef u32 bound = <u32>(share * 4294967295.0)
    cdef float scale = 1 / (1 - share)
    cdef intp i
    for i in range(n):
        values[i] = values[i] * scale if mix32((first + <u32>i) * <u32>0x9E3779B1U ^ seed) >= bound else 0


cdef void dense_forward(Dense layer, const float* inputs, intp m, intp start, intp stop, float* out) noexcept nogil:
    """What inputs start..stop add to the outputs. The bias goes with input 0."""
    matmul(out, layer.n_out, NULL if start else layer.weights + layer.n_in * layer.n_out,
           strided(inputs + start, layer.n_in, 1), strided(layer.weights + start * layer.n_out, layer.n_out, 1),
           m, layer.n_out, stop - start)


cdef void dense_backward(Dense layer, const float* deltas, intp m, float* out, float* scratch) noexcept nogil:
    """The inputs' deltas. They are computed transposed, in m x n_in of scratch, so the weights need not be."""
    matmul(scratch, m, NULL, strided(layer.weights, layer.n_out, 1), strided(deltas, 1, layer.n_out),
           layer.n_in, m, layer.n_out)
    transpose(out, layer.n_in, scratch, m, layer.n_in, m)


cdef void weight_gradient(Dense layer, const float* inputs, const float* deltas, intp m, intp first, intp n_rows,
                          float* out) noexcept nogil:
    """The gradient of n_rows rows of the weights, from `first` on."""
    matmul(out, layer.n_out, NULL, strided(inputs + first, 1, layer.n_in), strided(deltas, layer.n_out, 1),
           n_rows, layer.n_out, m)


cdef void bias_gradient(Dense layer, const float* deltas, intp m, float* out) noexcept nogil:
    cdef float one = 1
    matmul(out, layer.n_out, NULL, strided(&one, 0, 0), strided(deltas, layer.n_out, 1), 1, layer.n_out, m)


cdef Dense checked(const float[::1] parameters, const float[:, ::1] inputs, const float[:, ::1] outputs) except *:
    require(inputs.shape[0] > 0, "inputs is empty, but a layer needs at least one sample")
    require(inputs.shape[0] == outputs.shape[0], "outputs and their deltas must have one row per row of inputs")
    require(inputs.shape[1] > 0 and outputs.shape[1] > 0, "a layer must have at least one input and one output")
    require(parameters.shape[0] == (inputs.shape[1] + 1) * outputs.shape[1],
            "parameters must hold (n_in + 1) * n_out values: the weights, then the bias")
    return Dense(<float*>&parameters[0], inputs.shape[1], outputs.shape[1])


def forward_dense(const float[::1] parameters, const float[:, ::1] inputs, float[:, ::1] outputs):
    cdef Dense layer = checked(parameters, inputs, outputs)
    with nogil:
        dense_forward(layer, &inputs[0, 0], inputs.shape[0], 0, layer.n_in, &outputs[0, 0])


def backward_dense(const float[::1] parameters, const float[:, ::1] inputs, const float[:, ::1] deltas,
                   float[::1] gradient, float[:, ::1] input_deltas):
    cdef Dense layer = checked(parameters, inputs, deltas)
    cdef intp m = inputs.shape[0]
    require(gradient.shape[0] == parameters.shape[0], "gradient must have one entry per parameter")
    require(input_deltas.shape[0] == m and input_deltas.shape[1] == layer.n_in,
            "input_deltas must have the shape of inputs")
    cdef Arena arena = Arena()
    cdef float* scratch = <float*>arena.take(m * layer.n_in * sizeof(float))
    with nogil:
        weight_gradient(layer, &inputs[0, 0], &deltas[0, 0], m, 0, layer.n_in, &gradient[0])
        bias_gradient(layer, &deltas[0, 0], m, &gradient[layer.n_in * layer.n_out])
        dense_backward(layer, &deltas[0, 0], m, &input_deltas[0, 0], scratch)


def forward_activation(int activation, float[::1] values):
    require(values.shape[0] > 0, "values is empty, but an activation needs at least one")
    activate(activation, &values[0], values.shape[0])


def backward_activation(int activation, const float[::1] outputs, float[::1] deltas):
    require(outputs.shape[0] > 0, "outputs is empty, but an activation needs at least one")
    require(outputs.shape[0] == deltas.shape[0], "deltas must have one entry per output")
    through_activation(activation, &outputs[0], 1, &deltas[0], deltas.shape[0])
