"""Learning rules for one layer of weights, with a row per input. Scores are sums of those rows.

Weights may have more columns than there are classes; the spare ones make whole vectors.
"""

cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Terms, sum_rows, terms
from sdrml_ext.losses cimport best_class, softmax
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport LANES, i32, i64, intp, prefetch, require, vf, vf_add, vf_all, vf_fma, vf_load, vf_store

cdef enum:
    AHEAD = 4  # samples between a prefetch and its use
    NARROW = 16  # columns so few that one running sum would wait on itself
    CHAINS = 4


cdef inline void score(float* out, Terms x, const float* weights, intp n_features, intp width) noexcept nogil:
    """The bias, which follows the features' rows, plus the sum of value * weights[position]."""
    cdef vf totals[CHAINS][4]  # a vector has 4 lanes or more
    cdef float bulk[NARROW]
    cdef intp j, chain, v, whole = x.n - x.n % CHAINS
    cdef const float* bias = weights + n_features * width
    if width != NARROW:
        sum_rows(out, bias, x, weights, width, width)
        return
    for chain in range(CHAINS):
        for v in range(NARROW // LANES):
            totals[chain][v] = vf_all(0) if chain else vf_load(bias + v * LANES)
    j = 0
    while j < whole:
        for chain in range(CHAINS):
            for v in range(NARROW // LANES):
                totals[chain][v] = vf_fma(vf_all(x.values[j + chain]),
                                          vf_load(weights + <intp>x.positions[j + chain] * NARROW + v * LANES),
                                          totals[chain][v])
        j += CHAINS
    for v in range(NARROW // LANES):
        vf_store(bulk + v * LANES, vf_add(vf_add(totals[0][v], totals[1][v]), vf_add(totals[2][v], totals[3][v])))
    sum_rows(out, bulk, terms(x.positions + whole, x.values + whole, x.n - whole), weights, width, width)


@cython.final
cdef class Samples:
    """Labelled rows, read one at a time as their nonzero terms."""

    cdef Arena arena
    cdef Rows rows
    cdef const i32[::1] labels
    cdef intp n_classes
    cdef i32* positions
    cdef float* values
    cdef float* scratch

    def __cinit__(self, Rows rows not None, const i32[::1] labels, intp n_classes):
        self.arena, self.rows, self.labels, self.n_classes = Arena(), rows, labels, n_classes
        cdef intp i
        require(labels.shape[0] == rows.n_rows, "labels must have one entry per row")
        require(n_classes > 0, "n_classes must be 1 or more")
        for i in range(labels.shape[0]):
            require(0 <= labels[i] < n_classes, "every label must be in 0..n_classes - 1")
        self.positions = <i32*>self.arena.take(rows.longest * sizeof(i32))
        self.values = <float*>self.arena.take(rows.longest * sizeof(float))
        self.scratch = <float*>self.arena.take(rows.longest * sizeof(float))

    cdef inline Terms read(self, const i64[::1] order, intp i) noexcept nogil:
        if i + AHEAD < order.shape[0]:
            self.rows.fetch(order[i + AHEAD])
            prefetch(&self.labels[order[i + AHEAD]])
        return terms(self.positions, self.values, self.rows.sparse(order[i], self.positions, self.values, self.scratch))

    cdef int check(self, const i64[::1] order, intp n_weight_rows, intp width) except -1:
        require(n_weight_rows == self.rows.n_features + 1,
                "the weights or counts must cover exactly the rows' features")
        require(width >= self.n_classes, "the weights or counts must cover every class")
        for i in range(order.shape[0]):
            require(0 <= order[i] < self.rows.n_rows, "every entry of order must be in 0..n_rows - 1")
        return 0

    def count(self, const i64[::1] order, double[:, ::1] counts):
        """Add each of these samples to its class's row of `counts`."""
        cdef intp i, j, n_features = self.rows.n_features
        cdef float* values = self.values
        cdef Terms x
        cdef double* total
        self.check(order, counts.shape[1] + 1, counts.shape[0])
        with nogil:
            for i in range(order.shape[0]):
                total = &counts[self.labels[order[i]], 0]
                if self.rows.is_sparse:
                    x = self.read(order, i)
                    for j in range(x.n):
                        total[x.positions[j]] += x.values[j]
                else:
                    self.rows.fetch(order[min(i + AHEAD, order.shape[0] - 1)])
                    self.rows.dense(order[i], values)
                    for j in range(n_features):
                        total[j] += values[j]

    def perceptron(self, const i64[::1] order, float[:, ::1] weights, double[:, ::1] lag, float rate, bint bias,
                   i64 n_seen):
        """On a mistake, add the input to the right class and take it from the predicted one. Counts the right ones.

        The last row of weights is the bias. `lag` sums each change times the samples seen before it,
        so the mean of the weights over time is weights - lag / samples.
        """
        cdef intp i, j, row, label, guess, n_right = 0, width = weights.shape[1], last = weights.shape[0] - 1
        cdef float change
        cdef Terms x
        self.check(order, weights.shape[0], width)
        require(lag.shape[0] == weights.shape[0] and lag.shape[1] == width, "lag must have the shape of weights")
        cdef Arena arena = Arena()
        cdef float* scores = <float*>arena.take(width * sizeof(float))
        with nogil:
            for i in range(order.shape[0]):
                x, label = self.read(order, i), self.labels[order[i]]
                score(scores, x, &weights[0, 0], last, width)
                guess = best_class(scores, self.n_classes)
                n_right += guess == label
                if guess != label:
                    for j in range(x.n + bias):
                        row = x.positions[j] if j < x.n else last
                        change = rate * x.values[j] if j < x.n else rate
                        weights[row, label] += change
                        weights[row, guess] -= change
                        lag[row, label] += <double>change * (n_seen + i)
                        lag[row, guess] -= <double>change * (n_seen + i)
        return n_right

    def softmax(self, const i64[::1] order, float[:, ::1] weights, const double[::1] rates):
        """Add rate * (target - probabilities) to each sample's rows. Counts those that were right beforehand."""
        cdef intp i, j, column, label, guess, n_right = 0, width = weights.shape[1]
        cdef Terms x
        cdef float* row
        self.check(order, weights.shape[0], width)
        require(width % LANES == 0, "the columns of weights must fill whole vectors; pad them to a multiple of 16")
        require(rates.shape[0] == order.shape[0], "rates must have one entry per entry of order")
        cdef Arena arena = Arena()
        cdef float* change = <float*>arena.take(width * sizeof(float))
        with nogil:
            for i in range(order.shape[0]):
                x, label = self.read(order, i), self.labels[order[i]]
                score(change, x, &weights[0, 0], self.rows.n_features, width)
                guess = best_class(change, self.n_classes)
                n_right += guess == label
                softmax(change, self.n_classes, change[guess], change)
                for column in range(width):
                    change[column] = <float>rates[i] * ((column == label) - change[column]) * (column < self.n_classes)
                    if -1e-20 < change[column] < 1e-20:  # or it would turn subnormal, and slow
                        change[column] = 0
                for j in range(x.n):
                    row = &weights[x.positions[j], 0]
                    column = 0
                    while column < width:
                        vf_store(row + column,
                                 vf_fma(vf_all(x.values[j]), vf_load(change + column), vf_load(row + column)))
                        column += LANES
        return n_right
