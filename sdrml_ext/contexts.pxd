cimport cython

from sdrml_ext.simd cimport i32, intp

cdef enum:
    START = -1  # stands in the history before each sequence

cdef struct Cell:
    i32 node
    i32 symbol
    i32 value  # 0 marks an empty cell

cdef struct Node:
    i32 total  # how often anything followed
    i32 n_followers  # distinct ones
    i32 best  # the most frequent follower; of several, the lowest
    i32 best_count
    i32 place  # while there is one follower: a place where it stands in the history, or 0 for none

cdef enum:
    MOST_MIXED = 12  # contexts that take part in a prediction

# The known contexts that end at one place of a sequence. That of length n + 1 is nodes[n % MOST_MIXED], since only
# the longest are needed.
cdef struct Path:
    intp depth
    i32 nodes[MOST_MIXED]


@cython.final
cdef class Edges:
    cdef i32[:, ::1] cells  # a Cell per row; their number is a power of 2
    cdef intp n_used

    cdef intp home(self, i32 node, i32 symbol) noexcept nogil
    cdef void fetch(self, i32 node, i32 symbol) noexcept nogil
    cdef Cell* find(self, i32 node, i32 symbol) noexcept nogil
    cdef i32 add(self, i32 node, i32 symbol, i32 amount) except -1 nogil
    cdef int grow(self) except -1


@cython.final
cdef class ContextTree:
    cdef i32[::1] steps  # the history
    cdef i32[::1] other_place  # per place in the history, the next one in its node's list
    cdef i32[:, ::1] nodes  # a Node per row
    cdef Edges children, counts  # only nodes with several followers have either
    cdef intp max_context, n_nodes, n_steps

    cdef int learn(self, const i32* symbols, intp n) except -1
    cdef void predict(self, const i32* symbols, intp start, intp stop, i32* expected) noexcept nogil
    cdef i32 n_sightings(self, i32 symbol) noexcept nogil
    cdef Node* node(self, i32 number) noexcept nogil
    cdef i32 child(self, i32 parent, i32 symbol) except -1 nogil
    cdef void list_place(self, Node* leaf, i32 place) noexcept nogil
    cdef int count(self, i32 place) except -1 nogil
    cdef int hand_down(self, i32 number, intp depth) except -1 nogil
    cdef void follow(self, const i32* symbols, intp start, intp n, Path* paths) noexcept nogil
    cdef double lone_discount(self, const i32* symbols, intp place, intp depth, i32 seen_at) noexcept nogil
    cdef i32 choose(self, const i32* symbols, intp place, const Path* path) noexcept nogil
