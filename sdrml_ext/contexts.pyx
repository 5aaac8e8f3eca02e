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

from sdrml_ext.simd cimport i32, intp, prefetch, require, u32, u64

import numpy as np

cdef enum:
    NONE = -1
    ROOT = 0
    FIRST_ROOM = 256
    MOST_ROOM = 1 << 30
    GROUP = 32  # places whose contexts are followed in step

cdef double DISCOUNT = 0.85

# A path that may go on: the child of `node` under `symbol` is looked up next.
cdef struct Walk:
    i32 path
    i32 node
    i32 symbol


cdef inline i32 node_at(const Path* path, intp level) noexcept nogil:
    return path.nodes[<u32>level % <u32>MOST_MIXED]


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

    def __init__(self):
        self.cells = np.zeros((FIRST_ROOM, sizeof(Cell) // sizeof(i32)), np.int32)

    cdef intp home(self, i32 node, i32 symbol) noexcept nogil:
        """The cell at which the search for a key begins."""
        cdef u64 mixed = <u64><u32>node * 0x9E3779B97F4A7C15ULL + <u64><u32>symbol * 0xC2B2AE3D27D4EB4FULL
        return (mixed >> 32) & (self.cells.shape[0] - 1)

    cdef void fetch(self, i32 node, i32 symbol) noexcept nogil:
        prefetch(&self.cells[self.home(node, symbol), 0])

    cdef Cell* find(self, i32 node, i32 symbol) noexcept nogil:
        """The cell of this key, or else the empty one where it belongs."""
        cdef Cell* cells = <Cell*>&self.cells[0, 0]
        cdef intp last = self.cells.shape[0] - 1, i = self.home(node, symbol)
        while cells[i].value and (cells[i].node != node or cells[i].symbol != symbol):
            i = (i + 1) & last
        return cells + i

    cdef i32 add(self, i32 node, i32 symbol, i32 amount) except -1 nogil:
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

    def __init__(self, intp max_context):
        require(max_context > 0, "max_context must be positive")
        self.max_context, self.n_nodes = max_context, 1
        self.steps, self.other_place = np.zeros((2, FIRST_ROOM), np.int32)
        self.nodes = np.zeros((FIRST_ROOM, sizeof(Node) // sizeof(i32)), np.int32)
        self.children, self.counts = Edges(), Edges()

    @property
    def nbytes(self):
        return 2 * self.steps.nbytes + self.nodes.nbytes + self.children.cells.nbytes + self.counts.cells.nbytes

    def history(self):
        """Return a copy of what was learned: the sequences end to end, with -1 before each."""
        return np.asarray(self.steps)[:self.n_steps].copy()

    cdef int learn(self, const i32* symbols, intp n) except -1:
        """Add to the history, in which -1 starts a sequence."""
        cdef intp i
        require(self.n_steps or n == 0 or symbols[0] == START, "the history must begin with -1")
        while self.n_steps + n > self.steps.shape[0]:
            self.steps, self.other_place = doubled(self.steps, self.n_steps), doubled(self.other_place, self.n_steps)
        with nogil:
            for i in range(n):
                self.steps[self.n_steps] = symbols[i]
                self.n_steps += 1
                if symbols[i] >= 0 and self.steps[self.n_steps - 2] >= 0:
                    self.count(self.n_steps - 1)
        return 0

    cdef void predict(self, const i32* symbols, intp start, intp stop, i32* expected) noexcept nogil:
        """Write the symbol that is expected after each of the places start..stop - 1 of one sequence, or -1.

        symbols  : (stop,) IN, in which a negative one is unknown
        expected : (stop - start,) OUT
        """
        cdef Path paths[GROUP]
        cdef intp i, n
        while start < stop:
            n = min(<intp>GROUP, stop - start)
            self.follow(symbols, start, n, paths)
            for i in range(n):
                expected[i] = self.choose(symbols, start + i, paths + i) if paths[i].depth else NONE
            start += n
            expected += n

    cdef i32 n_sightings(self, i32 symbol) noexcept nogil:
        """How often anything has followed a symbol."""
        cdef i32 number = 0 if symbol < 0 else self.children.find(ROOT, symbol).value
        return self.node(number).total if number else 0

    cdef Node* node(self, i32 number) noexcept nogil:
        """Valid until the next node is made."""
        return <Node*>&self.nodes[number, 0]

    cdef i32 child(self, i32 parent, i32 symbol) except -1 nogil:
        """The context that is one symbol longer, which is made if it is new."""
        cdef i32 number = self.children.find(parent, symbol).value
        if number:
            return number
        if self.n_nodes == self.nodes.shape[0]:
            with gil:
                self.nodes = doubled(self.nodes, self.n_nodes)
        self.n_nodes += 1
        return self.children.add(parent, symbol, self.n_nodes - 1)

    cdef void list_place(self, Node* leaf, i32 place) noexcept nogil:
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

    cdef void follow(self, const i32* symbols, intp start, intp n, Path* paths) noexcept nogil:
        """Write the paths of the `n` places from `start` on.

        They all go one level down at a time, and each level fetches for the next, so that their cache misses overlap.
        A context with one follower has no children, so its path ends by itself.
        """
        cdef Walk walks[GROUP]
        cdef Walk walk
        cdef intp i, place, n_left, n_walks = 0, depth = 0
        for i in range(n):
            paths[i].depth = 0
            walks[n_walks] = Walk(i, ROOT, symbols[start + i])
            n_walks += symbols[start + i] >= 0
        while n_walks:
            n_left = 0
            for i in range(n_walks):
                walk = walks[i]
                walk.node = self.children.find(walk.node, walk.symbol).value
                if walk.node == 0:
                    continue
                prefetch(self.node(walk.node))
                paths[walk.path].nodes[depth % MOST_MIXED], paths[walk.path].depth = walk.node, depth + 1
                place = start + walk.path - depth - 1  # of the symbol that would make the context longer
                if place < -1 or depth + 1 == self.max_context or (place >= 0 and symbols[place] < 0):
                    continue
                walk.symbol = symbols[place] if place >= 0 else START
                self.children.fetch(walk.node, walk.symbol)
                walks[n_left] = walk
                n_left += 1
            n_walks = n_left
            depth += 1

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

    cdef i32 choose(self, const i32* symbols, intp place, const Path* path) noexcept nogil:
        """Of the most frequent followers of the longest contexts, the one with the most weight in their mixture."""
        cdef intp depth = path.depth
        cdef const Node* node = self.node(node_at(path, depth - 1))
        if depth == place + 2:  # the whole sequence is known from its start
            return node.best
        cdef i32 candidates[MOST_MIXED]
        cdef double scores[MOST_MIXED]
        cdef intp i, level, best = 0, n_candidates = 0, shortest = max(depth - MOST_MIXED, 0)
        for level in range(depth - 1, shortest - 1, -1):
            candidates[n_candidates], scores[n_candidates] = self.node(node_at(path, level)).best, 0
            i = 0
            while candidates[i] != candidates[n_candidates]:
                i += 1
            n_candidates += i == n_candidates
        if n_candidates == 1:
            return candidates[0]
        cdef double discount, weight = 1
        cdef i32 count
        for level in range(depth - 1, shortest - 1, -1):
            node = self.node(node_at(path, level))
            discount = self.lone_discount(symbols, place, depth, node.place) if node.total == 1 else DISCOUNT
            for i in range(n_candidates):
                if candidates[i] == node.best:
                    count = node.best_count
                else:
                    count = self.counts.find(node_at(path, level), candidates[i]).value
                if count:
                    scores[i] += weight * (count - discount) / node.total
            weight *= discount * node.n_followers / node.total
        for i in range(n_candidates):
            if scores[i] > scores[best]:
                best = i
        return candidates[best]
