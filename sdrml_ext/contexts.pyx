"""Count which symbol follows which context, with contexts as long as they need to be.

A node of the tree is a context, read backwards from the present. It gets children only once two different symbols have
followed it. Until then it lists the places in the history where it occurred, so that they can be handed down. After
A B C D and X B C Y the tree is:

    A -> B         X -> B         B -> C twice
    C -> D or Y
      B C -> D or Y
        A B C -> D
        X B C -> Y

A prediction mixes the contexts on its path by absolute discounting. From the longest on, each context keeps
(count - DISCOUNT) / total of its weight for each follower, and leaves the rest to the next shorter one.
"""

cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, intp, require, u32, u64

import numpy as np

cdef enum:
    START = -1  # stands in the history before each sequence
    NONE = -1
    ROOT = 0
    FIRST_ROOM = 256
    MOST_ROOM = 1 << 30
    MOST_MIXED = 12  # contexts that take part in a prediction

cdef double DISCOUNT = 0.85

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


cdef doubled(array, intp n_used):
    """A copy of an int32 array's first `n_used` rows, with twice the room."""
    require(len(array) < MOST_ROOM, "a SequenceMemory holds at most 2**30 steps and as many contexts")
    array = np.asarray(array)
    bigger = np.zeros((2 * len(array), *array.shape[1:]), np.int32)
    bigger[:n_used] = array[:n_used]
    return bigger


@cython.final
cdef class Edges:
    """A hash table from a node and a symbol to a positive number."""

    cdef i32[:, ::1] cells  # a Cell per row; their number is a power of 2
    cdef intp n_used

    def __init__(self):
        self.cells = np.zeros((FIRST_ROOM, sizeof(Cell) // sizeof(i32)), np.int32)

    cdef inline Cell* find(self, i32 node, i32 symbol) noexcept nogil:
        """The cell of this key, or else the empty one where it belongs."""
        cdef Cell* cells = <Cell*>&self.cells[0, 0]
        cdef u64 mixed = <u64><u32>node * 0x9E3779B97F4A7C15ULL + <u64><u32>symbol * 0xC2B2AE3D27D4EB4FULL
        cdef intp last = self.cells.shape[0] - 1, i = (mixed >> 32) & last
        while cells[i].value and (cells[i].node != node or cells[i].symbol != symbol):
            i = (i + 1) & last
        return cells + i

    cdef inline i32 add(self, i32 node, i32 symbol, i32 amount) except -1 nogil:
        """Add a positive amount to a key's number, which starts at 0, and return the sum."""
        if 3 * self.n_used > 2 * self.cells.shape[0]:
            with gil:
                self.grow()
        cdef Cell* cell = self.find(node, symbol)
        self.n_used += cell.value == 0
        cell.node, cell.symbol = node, symbol
        cell.value += amount
        return cell.value

    cdef int grow(self) except -1:
        cdef i32[:, ::1] old = self.cells
        cdef const Cell* cells = <const Cell*>&old[0, 0]
        cdef intp i
        self.cells = doubled(old, 0)
        for i in range(old.shape[0]):
            if cells[i].value:
                self.find(cells[i].node, cells[i].symbol)[0] = cells[i]
        return 0


@cython.final
cdef class ContextTree:
    """What followed each context of up to `max_context` symbols."""

    cdef i32[::1] steps  # the history
    cdef i32[::1] other_place  # per place in the history, the next one in its node's list
    cdef i32[:, ::1] nodes  # a Node per row
    cdef Edges children, counts  # only nodes with several followers have either
    cdef intp max_context, n_nodes
    cdef readonly intp n_steps

    def __init__(self, intp max_context):
        require(max_context > 0, "max_context must be positive")
        self.max_context, self.n_nodes = max_context, 1
        self.steps, self.other_place = np.zeros((2, FIRST_ROOM), np.int32)
        self.nodes = np.zeros((FIRST_ROOM, sizeof(Node) // sizeof(i32)), np.int32)
        self.children, self.counts = Edges(), Edges()

    @property
    def nbytes(self):
        return 2 * self.steps.nbytes + self.nodes.nbytes + self.children.cells.nbytes + self.counts.cells.nbytes

    def history(self, intp start=0):
        """Return a copy of what was learned, from step `start` on: the sequences end to end, with -1 before each."""
        return np.asarray(self.steps)[start:self.n_steps].copy()

    def learn(self, const i32[::1] symbols):
        """Add to the history, in which -1 starts a sequence."""
        cdef intp i
        require(self.n_steps or symbols.shape[0] == 0 or symbols[0] == START, "the history must begin with -1")
        while self.n_steps + symbols.shape[0] > self.steps.shape[0]:
            self.steps, self.other_place = doubled(self.steps, self.n_steps), doubled(self.other_place, self.n_steps)
        with nogil:
            for i in range(symbols.shape[0]):
                self.steps[self.n_steps] = symbols[i]
                self.n_steps += 1
                if symbols[i] >= 0 and self.steps[self.n_steps - 2] >= 0:
                    self.count(self.n_steps - 1)

    def predict(self, const i32[::1] symbols, i32[::1] expected, i32[::1] n_sightings, intp start, intp stop):
        """For places start..stop - 1 of one sequence, write the symbol that is expected next, or -1.

        `n_sightings` gets how often anything has followed the symbol at that place. A negative symbol is unknown.
        """
        require(0 <= start <= stop <= symbols.shape[0], "start and stop must lie within the sequence")
        require(expected.shape[0] == symbols.shape[0] == n_sightings.shape[0], "each output needs an entry per symbol")
        cdef Arena arena = Arena()
        cdef i32* path = <i32*>arena.take(min(self.max_context, stop + 1) * sizeof(i32))
        cdef intp place, depth
        with nogil:
            for place in range(start, stop):
                depth = self.follow(&symbols[0], place, path)
                expected[place] = self.choose(&symbols[0], place, path, depth) if depth else NONE
                n_sightings[place] = self.node(path[0]).total if depth else 0

    cdef inline Node* node(self, i32 number) noexcept nogil:
        """Valid until the next node is made."""
        return <Node*>&self.nodes[number, 0]

    cdef inline i32 child(self, i32 parent, i32 symbol) except -1 nogil:
        """The context that is one symbol longer, which is made if it is new."""
        cdef i32 number = self.children.find(parent, symbol).value
        if number:
            return number
        if self.n_nodes == self.nodes.shape[0]:
            with gil:
                self.nodes = doubled(self.nodes, self.n_nodes)
        self.n_nodes += 1
        return self.children.add(parent, symbol, self.n_nodes - 1)

    cdef inline void list_place(self, Node* leaf, i32 place) noexcept nogil:
        leaf.total += 1
        leaf.n_followers, leaf.best, leaf.best_count = 1, self.steps[place], leaf.total
        self.other_place[place] = leaf.place
        leaf.place = place

    cdef int count(self, i32 place) except -1 nogil:
        """Count the symbol at `place` in each of its contexts, up to the first in which nothing else has followed."""
        cdef i32 count, number = ROOT, follower = self.steps[place]
        cdef intp depth
        cdef bint is_longest
        cdef Node* node
        for depth in range(1, self.max_context + 1):
            number = self.child(number, self.steps[place - depth])
            node = self.node(number)
            if node.n_followers == 0 or (node.n_followers == 1 and node.best == follower):
                self.list_place(node, place)
                break
            is_longest = self.steps[place - depth] == START or depth == self.max_context
            if node.n_followers == 1:
                self.counts.add(number, node.best, node.total)
                if not is_longest:
                    self.hand_down(number, depth)
                    node = self.node(number)
            count = self.counts.add(number, follower, 1)
            node.total += 1
            node.n_followers += count == 1
            if count > node.best_count or (count == node.best_count and follower < node.best):
                node.best, node.best_count = follower, count
            if is_longest:
                break
        return 0

    cdef int hand_down(self, i32 number, intp depth) except -1 nogil:
        """Share out a node's places among its children."""
        cdef i32 other, child, place = self.node(number).place
        while place:
            other = self.other_place[place]
            child = self.child(number, self.steps[place - depth - 1])
            self.list_place(self.node(child), place)
            place = other
        return 0

    cdef intp follow(self, const i32* symbols, intp place, i32* path) noexcept nogil:
        """Write the nodes of the known contexts that end at `place`, shortest first, and count them."""
        cdef intp depth, longest = min(self.max_context, place + 2)
        cdef i32 number = ROOT
        for depth in range(longest):
            if depth <= place and symbols[place - depth] < 0:
                return depth
            number = self.children.find(number, symbols[place - depth] if depth <= place else START).value
            if number == 0:
                return depth
            path[depth] = number
            if self.node(number).n_followers == 1:
                return depth + 1
        return longest

    cdef double lone_discount(self, const i32* symbols, intp place, intp depth, i32 seen_at) noexcept nogil:
        """The discount of a context that was seen once. It shrinks with each further symbol that agrees."""
        cdef double discount = DISCOUNT
        cdef intp back
        for back in range(depth, self.max_context):
            if back > place:
                return 0 if self.steps[seen_at - 1 - back] == START else discount
            if symbols[place - back] < 0 or symbols[place - back] != self.steps[seen_at - 1 - back]:
                break
            discount *= DISCOUNT
        return discount

    cdef i32 choose(self, const i32* symbols, intp place, const i32* path, intp depth) noexcept nogil:
        """Of the most frequent followers of the longest contexts, the one with the most weight in their mixture."""
        cdef const Node* node = self.node(path[depth - 1])
        if depth == place + 2:  # the whole sequence is known from its start
            return node.best
        cdef i32 candidates[MOST_MIXED]
        cdef double scores[MOST_MIXED]
        cdef intp i, level, best = 0, n_candidates = 0, shortest = max(depth - MOST_MIXED, 0)
        for level in range(depth - 1, shortest - 1, -1):
            candidates[n_candidates], scores[n_candidates] = self.node(path[level]).best, 0
            i = 0
            while candidates[i] != candidates[n_candidates]:
                i += 1
            n_candidates += i == n_candidates
        if n_candidates == 1:
            return candidates[0]
        cdef double discount, weight = 1
        cdef i32 count
        for level in range(depth - 1, shortest - 1, -1):
            node = self.node(path[level])
            discount = self.lone_discount(symbols, place, depth, node.place) if node.total == 1 else DISCOUNT
            for i in range(n_candidates):
                if candidates[i] == node.best:
                    count = node.best_count
                else:
                    count = self.counts.find(path[level], candidates[i]).value
                if count:
                    scores[i] += weight * (count - discount) / node.total
            weight *= discount * node.n_followers / node.total
        for i in range(n_candidates):
            if scores[i] > scores[best]:
                best = i
        return candidates[best]
