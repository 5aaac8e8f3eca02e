cimport cython

from sdrml_ext.bitmaps cimport BLOCK_ROWS
from sdrml_ext.linalg cimport Terms
from sdrml_ext.pages cimport Pages, row_address
from sdrml_ext.simd cimport intp, u32
from sdrml_ext.vectors cimport Vectors

cdef enum:
    PLANES = 1024
    SKETCH_BYTES = PLANES // 8  # per row


@cython.final
cdef class Sketches:
    cdef Pages pages
    cdef intp n_blocks
    cdef const float[:, ::1] projection

    cdef intp projection_floats(self, Vectors vectors) except -1
    cdef void project(self, Terms vector, float* units, float* scratch) noexcept nogil


cdef inline u32* block_planes(Sketches sketches, intp block) noexcept nogil:
    """A block's (PLANES, BLOCK_WORDS) bitmaps."""
    return <u32*>row_address(sketches.pages, block * BLOCK_ROWS, SKETCH_BYTES)
