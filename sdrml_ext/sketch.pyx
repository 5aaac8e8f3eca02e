"""A sketch of each vector: on which side of 1,024 random planes it lies. This layout is part of the file format.

A vector is projected onto 1,024 random directions. The results are its *units*; for a vector of length 1 they behave
like independent standard normal values. Its sketch has a bit per unit, which is set if the unit is above 0.

The bits are stored by plane and not by row. For each block of 2,048 rows, each plane has a bitmap of the rows that lie
above it. So one vector instruction tests hundreds of rows against a plane, and a query reads only the planes it needs.
"""

cimport cython
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.bitmaps cimport BLOCK_WORDS, WORD_ROWS, count_rows, row_bit
from sdrml_ext.hadamard cimport butterfly, hadamard_passes
from sdrml_ext.linalg cimport sum_rows, terms
from sdrml_ext.pages cimport end_of
from sdrml_ext.simd cimport LANES, i32, mix32, require, vf, vf_load, vf_mul, vf_store
from sdrml_ext.simd_search cimport vf_lane_hadamard
from sdrml_ext.vectors cimport read, scratch_floats

import numpy as np

cdef enum:
    MIXING_ROUNDS = 2
    MIN_WIDTH = 128  # the first pass of a transform takes eight vectors of up to 16 lanes
    WINDOW_BITS = 16
    TERMS_AT_ONCE = 256
    SAMPLED_WORDS = 32

N_PLANES, ROWS_PER_BLOCK = PLANES, BLOCK_ROWS


def projection_shape(intp n_features, bint is_sparse):
    """Dense vectors take random signs of this shape, and sparse ones standard normal values."""
    if is_sparse:
        return 1, (1 << WINDOW_BITS) + PLANES
    cdef intp width = MIN_WIDTH
    while width < n_features:
        width *= 2
    return MIXING_ROUNDS + max(PLANES // width, 1), width


cdef void rotate(const float* source, const float* signs, intp width, float* out) noexcept nogil:
    """out = H @ (signs * source), where H is the Hadamard matrix: a random rotation that also scales by sqrt(width)."""
    cdef vf x[8]
    cdef intp group, at
    cdef int v
    for group in range(width // (8 * LANES)):
        at = group * 8 * LANES
        for v in range(8):
            x[v] = vf_lane_hadamard(vf_mul(vf_load(source + at + v * LANES), vf_load(signs + at + v * LANES)))
        butterfly(x, 8)
        for v in range(8):
            vf_store(out + at + v * LANES, x[v])
    hadamard_passes(out, width // LANES, LANES)


@cython.final
cdef class Sketches:
    """The sketches of `n_blocks` blocks of rows, in pages of 128 bytes per row, and the projection behind them."""

    def __cinit__(self, Pages pages not None, intp n_blocks, const float[:, ::1] projection):
        pages.check_holds(n_blocks * BLOCK_ROWS, SKETCH_BYTES)
        self.pages, self.n_blocks, self.projection = pages, n_blocks, projection

    cdef intp projection_floats(self, Vectors vectors) except -1:
        """The room that `project` needs for these vectors."""
        n_rounds, width = projection_shape(vectors.n_features, vectors.is_sparse)
        require(self.projection.shape[0] == n_rounds and self.projection.shape[1] == width,
                "the projection must have the shape that projection_shape gives")
        return PLANES if vectors.is_sparse else width

    cdef void project(self, Terms vector, float* units, float* scratch) noexcept nogil:
        """Write the PLANES units of a vector."""
        cdef intp i, first, n, width = self.projection.shape[1]
        cdef i32 windows[TERMS_AT_ONCE]
        cdef float scale
        if vector.positions:  # a column's 1,024 weights are a window into the normal values, at a hashed place
            memset(units, 0, PLANES * sizeof(float))
            first = 0
            while first < vector.n:
                n = min(vector.n - first, <intp>TERMS_AT_ONCE)
                for i in range(n):
                    windows[i] = mix32(<u32>vector.positions[first + i] + 1) >> (32 - WINDOW_BITS)
                memcpy(scratch, units, PLANES * sizeof(float))
                sum_rows(units, scratch, terms(windows, vector.values + first, n), &self.projection[0, 0], 1, PLANES)
                first += n
            return
        # Two rotations spread even a lone value evenly. Each further one then gives `width` fresh units.
        scale = <float>1 / width
        for i in range(vector.n):
            scratch[i] = vector.values[i] * scale
        memset(scratch + vector.n, 0, (width - vector.n) * sizeof(float))
        for i in range(MIXING_ROUNDS):
            rotate(scratch, &self.projection[i, 0], width, scratch)
        if width > PLANES:
            rotate(scratch, &self.projection[MIXING_ROUNDS, 0], width, scratch)
            memcpy(units, scratch, PLANES * sizeof(float))
            return
        for i in range(PLANES // width):
            rotate(scratch, &self.projection[MIXING_ROUNDS + i, 0], width, units + i * width)

    def write(self, Vectors vectors, const i32[::1] rows):
        """Sketch these rows of `vectors`, or with None wipe their sketches. Ascending rows are quickest.

        Calls may run at once if no two have a row in the same word of 32.
        """
        require(self.pages.writable, "the pages must be writable")
        require(end_of(rows) <= self.n_blocks * BLOCK_ROWS, "each row must lie in one of the blocks")
        cdef bint wiping = vectors is None
        cdef Arena arena = Arena()
        cdef float* scratch = NULL
        cdef float* row_scratch = NULL
        if not wiping:
            require(end_of(rows) <= vectors.n_rows, "each row must have a vector")
            scratch = <float*>arena.take(self.projection_floats(vectors) * sizeof(float))
            row_scratch = <float*>arena.take(scratch_floats(vectors) * sizeof(float))
        cdef float* units = <float*>arena.take(PLANES * sizeof(float))
        cdef u32* above = <u32*>arena.take(PLANES * sizeof(u32))  # for each plane, its new bits of one word
        cdef u32* target
        cdef u32 bit, changed
        cdef intp plane, word, i = 0
        with nogil:
            while i < rows.shape[0]:
                word, changed = rows[i] // WORD_ROWS, 0
                memset(above, 0, PLANES * sizeof(u32))
                while i < rows.shape[0] and rows[i] // WORD_ROWS == word:
                    bit = row_bit(rows[i])
                    changed |= bit
                    if not wiping:
                        self.project(read(vectors, rows[i], row_scratch), units, scratch)
                        for plane in range(PLANES):
                            above[plane] |= bit if units[plane] > 0 else 0
                    i += 1
                target = block_planes(self, word // BLOCK_WORDS) + word % BLOCK_WORDS
                for plane in range(PLANES):
                    target[plane * BLOCK_WORDS] = target[plane * BLOCK_WORDS] & ~changed | above[plane]

    def shares_above(self, const u32[::1] held):
        """For each plane, about what share of the held rows lies above it, as float32."""
        cdef intp n_words = min(held.shape[0], self.n_blocks * BLOCK_WORDS), n_sampled = min(n_words, SAMPLED_WORDS)
        cdef intp i, word, plane, n_rows = 0
        cdef u32 above
        result = np.zeros(PLANES, np.float32)
        cdef float[::1] counts = result
        for i in range(n_sampled):
            word = i * n_words // n_sampled
            n_rows += count_rows(&held[word], 1)
            for plane in range(PLANES):
                above = block_planes(self, word // BLOCK_WORDS)[plane * BLOCK_WORDS + word % BLOCK_WORDS] & held[word]
                counts[plane] += count_rows(&above, 1)
        return result / np.float32(max(n_rows, 1))
