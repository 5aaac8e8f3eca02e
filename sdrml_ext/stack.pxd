from sdrml_ext.arena cimport Arena
from sdrml_ext.layers cimport Dense
from sdrml_ext.linalg cimport Terms, terms
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport i32, intp, u32

# A dense layer with its activation, and its buffers for a batch. Sample i has row i of each.
cdef struct Stage:
    Dense layer
    int activation
    bint sparse  # whether its inputs are listed without their zeros, in n_terms, positions and values
    float* inputs
    float* outputs
    intp room  # entries per sample in positions and values
    intp* n_terms
    i32* positions
    float* values


cdef class Stack:
    cdef Arena arena
    cdef Rows rows
    cdef const float[::1] parameters
    cdef Stage* stages
    cdef intp n_stages, batch_size

    cdef void load(self, intp sample, intp row, float* scratch) noexcept nogil
    cdef void multiply(self, intp s, intp first, intp m, intp start, intp stop, float* out) noexcept nogil
    cdef void forward(self, intp first, intp m, bint begun, float dropout, u32 seed) noexcept nogil


cdef inline intp first_at_least(const i32* positions, intp n, intp bound) noexcept nogil:
    cdef intp half, low = 0
    while n:
        half = n >> 1
        low += (n - half) * (positions[low + half] < bound)
        n = half
    return low


cdef inline Terms terms_within(const Stage* stage, intp sample, intp start, intp stop) noexcept nogil:
    """A sample's terms for inputs start..stop of a sparse stage."""
    cdef intp at = sample * stage.room, n = stage.n_terms[sample]
    cdef intp low = first_at_least(stage.positions + at, n, start) if start else 0
    cdef intp high = first_at_least(stage.positions + at, n, stop) if stop < stage.layer.n_in else n
    return terms(stage.positions + at + low, stage.values + at + low, high - low)


cdef inline u32 stage_seed(u32 seed, intp stage) noexcept nogil:
    return seed + <u32>stage * <u32>0x632BE5ABU
