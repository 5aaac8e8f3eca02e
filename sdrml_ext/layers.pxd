from sdrml_ext.simd cimport intp, u32

cpdef enum Activation:
    IDENTITY, RELU, SIGMOID, TANH

# A fully connected layer: n_in rows of weights, then a row of biases, each n_out long.
cdef struct Dense:
    float* weights
    intp n_in, n_out

cdef void activate(int activation, float* values, intp n) noexcept nogil
cdef void through_activation(int activation, const float* outputs, float scale, float* deltas, intp n) noexcept nogil
cdef void drop_out(float* values, intp n, float share, u32 seed, u32 first) noexcept nogil
cdef void dense_forward(Dense layer, const float* inputs, intp m, intp start, intp stop, float* out) noexcept nogil
cdef void dense_backward(Dense layer, const float* deltas, intp m, float* out, float* scratch) noexcept nogil
cdef void weight_gradient(Dense layer, const float* inputs, const float* deltas, intp m, intp first, intp n_rows,
                          float* out) noexcept nogil
cdef void bias_gradient(Dense layer, const float* deltas, intp m, float* out) noexcept nogil
