"""Learning rules for one layer of weights, with a row per input. Scores are sums of those rows.

Weights may have more columns than there are classes; the spare ones make whole vectors.
"""

cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport Terms, sum_rows, terms
from sdrml_ext.losses cimport best_class, softmax
from sdrml_ext.rows cimport Rows, dense_row
from sdrml_ext.simd cimport (
    LANES, i32, i64, intp, mix32, prefetch, require, u32, u64, vf, vf_add, vf_all, vf_fma, vf_load, vf_store, vf_sum,
)

import numpy as np

cdef enum:
    AHEAD = 4  # samples between a prefetch and its use
    NARROW = 16  # columns so few that one running sum would wait on itself
    CHAINS = 4
    FEW_CLASSES = 4
    FEW_WEIGHTS = 512
    LINE_BYTES = 64
    FAR_AHEAD = 24  # AHEAD, for samples that take only a few nanoseconds

cdef float LEAST_LEAD = 1e-4  # by which the right class must win, in units of the learning rate

# A perceptron's two tables, each of n_features + 1 rows of `width` columns.
cdef struct Learner:
    float* weights
    double* lag
    intp n_features, width
    bint bias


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


cdef inline float padded_dot(const float* x, const float* weights, intp n) noexcept nogil:
    """The dot product with weights that `pad_classes` laid out."""
    cdef vf total = vf_all(0)
    cdef float short_total = 0
    cdef intp j = 0
    if n < LANES:
        for j in range(n):
            short_total += x[j] * weights[j]
        return short_total
    while j < n - LANES:
        total = vf_fma(vf_load(x + j), vf_load(weights + j), total)
        j += LANES
    return vf_sum(vf_fma(vf_load(x + n - LANES), vf_load(weights + j), total))


cdef void pad_classes(float* out, const Learner* learner, intp n_classes, intp room) noexcept nogil:
    """For each class but the first, fill `room` floats with its weights less those of the first.

    The last vector ends with the last feature, after zeros to fill it.
    """
    cdef intp c, j, n = learner.n_features
    cdef intp last_vector = (n - 1) // LANES * LANES, gap = last_vector + LANES - n if n > LANES else 0
    cdef const float* row
    for c in range(1, n_classes):
        for j in range(gap):
            out[last_vector + j] = 0
        for j in range(n):
            row = learner.weights + j * learner.width
            out[j + gap * (j >= last_vector)] = row[c] - row[0]
        out += room


cdef inline void correct(Learner* learner, Terms x, intp label, intp guess, float rate, i64 n_before) noexcept nogil:
    """The perceptron's step: add rate * x to the right class, and take it from the guessed one."""
    cdef intp j, row
    cdef float change
    for j in range(x.n + learner.bias):
        row = learner.n_features if j == x.n else x.positions[j] if x.positions else j
        change = rate if j == x.n else rate * x.values[j]
        learner.weights[row * learner.width + label] += change
        learner.weights[row * learner.width + guess] -= change
        learner.lag[row * learner.width + label] += <double>change * n_before
        learner.lag[row * learner.width + guess] -= <double>change * n_before


@cython.final
cdef class Samples:
    """Labelled rows, read one at a time as their nonzero terms. `weights` has one per row, or is None for all 1."""

    cdef Arena arena
    cdef Rows rows
    cdef const i32[::1] labels
    cdef const double[::1] sample_weights
    cdef bint weighted
    cdef intp n_classes
    cdef i32* positions
    cdef float* values
    cdef float* scratch

    def __cinit__(self, Rows rows not None, const i32[::1] labels, intp n_classes, weights=None):
        self.arena, self.rows, self.labels, self.n_classes = Arena(), rows, labels, n_classes
        cdef intp i
        require(labels.shape[0] == rows.n_rows, "labels must have one entry per row")
        require(n_classes > 0, "n_classes must be 1 or more")
        for i in range(labels.shape[0]):
            require(0 <= labels[i] < n_classes, "every label must be in 0..n_classes - 1")
        self.weighted = weights is not None
        if self.weighted:
            self.sample_weights = weights
            require(self.sample_weights.shape[0] == rows.n_rows, "weights must have one entry per row")
        self.positions = <i32*>self.arena.take(rows.longest * sizeof(i32))
        self.values = <float*>self.arena.take(rows.longest * sizeof(float))
        self.scratch = <float*>self.arena.take(rows.longest * sizeof(float))

    cdef inline double weight(self, intp row) noexcept nogil:
        return self.sample_weights[row] if self.weighted else 1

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
        cdef double weight
        self.check(order, counts.shape[1] + 1, counts.shape[0])
        with nogil:
            for i in range(order.shape[0]):
                total, weight = &counts[self.labels[order[i]], 0], self.weight(order[i])
                if self.rows.is_sparse:
                    x = self.read(order, i)
                    for j in range(x.n):
                        total[x.positions[j]] += weight * x.values[j]
                else:
                    self.rows.fetch(order[min(i + AHEAD, order.shape[0] - 1)])
                    self.rows.dense(order[i], values)
                    for j in range(n_features):
                        total[j] += weight * values[j]

    def perceptron(self, const i64[::1] order, float[:, ::1] weights, double[:, ::1] lag, float rate, bint bias,
                   i64 n_seen):
        """On a mistake, add the input to the right class and take it from the predicted one. Counts the right ones.

        A tie is a mistake, and so is a lead that rounding could undo: see LEAST_LEAD.
        The last row of weights is the bias. `lag` sums each change times the samples seen before it,
        so the mean of the weights over time is weights - lag / samples.
        """
        cdef intp i, label, guess, n_right = 0, width = weights.shape[1], n_features = self.rows.n_features
        cdef Terms x
        self.check(order, weights.shape[0], width)
        require(lag.shape[0] == weights.shape[0] and lag.shape[1] == width, "lag must have the shape of weights")
        cdef Arena arena = Arena()
        cdef float* scores = <float*>arena.take(width * sizeof(float))
        cdef Learner learner = Learner(&weights[0, 0], &lag[0, 0], n_features, width, bias)
        cdef bint is_small = self.n_classes <= FEW_CLASSES and self.n_classes * n_features <= FEW_WEIGHTS
        with nogil:
            if is_small and self.n_classes == 2:  # compiled by itself, with no loop over the classes
                n_right = self.small_perceptron(&order[0], order.shape[0], &learner, rate, n_seen, 2)
            elif is_small:
                n_right = self.small_perceptron(&order[0], order.shape[0], &learner, rate, n_seen, self.n_classes)
            else:
                for i in range(order.shape[0]):
                    x, label = self.read(order, i), self.labels[order[i]]
                    score(scores, x, learner.weights, n_features, width)
                    scores[label] -= LEAST_LEAD * rate
                    guess = best_class(scores, self.n_classes)
                    n_right += guess == label
                    if guess != label:
                        correct(&learner, x, label, guess, <float>(rate * self.weight(order[i])), n_seen + i)
        return n_right

    cdef inline intp small_perceptron(self, const i64* order, intp n_samples, Learner* learner, float rate, i64 n_seen,
                                      intp n_classes) noexcept nogil:
        """With few weights, dot products are quicker than listing nonzeros and summing padded rows.

        Only each class's lead over the first matters, so two classes need one product.
        """
        cdef float leads[FEW_WEIGHTS + FEW_CLASSES * LANES]
        cdef float scratch[FEW_WEIGHTS]
        cdef intp i, c, label, guess, n_right = 0, n = learner.n_features, room = (n + LANES - 1) // LANES * LANES
        cdef const float* biases = learner.weights + n * learner.width
        cdef const float* x
        cdef const i32* labels = &self.labels[0]
        cdef float value, best, step
        cdef float handicaps[2 * FEW_CLASSES]  # by a class's distance from the label, as a test would be mispredicted
        cdef bint is_short = self.rows.in_place and n * sizeof(float) <= 2 * LINE_BYTES
        for c in range(2 * FEW_CLASSES):
            handicaps[c] = -LEAST_LEAD * rate * (c == FEW_CLASSES)
        pad_classes(leads, learner, n_classes, room)
        for i in range(n_samples):
            if i + FAR_AHEAD < n_samples:
                prefetch(labels + order[i + FAR_AHEAD])
                if is_short:  # a call of `fetch` would cost as much as the step
                    x = dense_row(self.rows, order[i + FAR_AHEAD], scratch)
                    prefetch(x)
                    prefetch(x + n // 2)
                    prefetch(x + n - 1)
                else:
                    self.rows.fetch(order[i + FAR_AHEAD])
            x, label = dense_row(self.rows, order[i], scratch), labels[order[i]]
            guess, best = 0, handicaps[FEW_CLASSES - label]
            for c in range(1, n_classes):
                value = biases[c] - biases[0] + handicaps[FEW_CLASSES + c - label]
                value += padded_dot(x, leads + (c - 1) * room, n)
                guess += (c - guess) * (value > best)  # not a branch, which could not be predicted
                best = max(best, value)
            if guess == label:
                n_right += 1
                continue
            step = <float>(rate * self.weight(order[i]))
            correct(learner, terms(NULL, x, n), label, guess, step, n_seen + i)
            pad_classes(leads, learner, n_classes, room)
        return n_right

    def softmax(self, const i64[::1] order, float[:, ::1] weights, const double[::1] rates, float bias):
        """Add rate * (target - probabilities) to each sample's rows. Counts those that were right beforehand.

        The last row of weights learns as if every sample had the value `bias` there.
        """
        cdef intp i, j, column, label, guess, n_right = 0, width = weights.shape[1]
        cdef Terms x
        cdef float* row
        cdef float rate
        cdef vf value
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
                rate = <float>(rates[i] * self.weight(order[i]))
                softmax(change, self.n_classes, change[guess], change)
                for column in range(width):
                    change[column] = rate * ((column == label) - change[column]) * (column < self.n_classes)
                    if -1e-20 < change[column] < 1e-20:  # or it would turn subnormal, and slow
                        change[column] = 0
                for j in range(x.n + (bias != 0)):
                    row = &weights[x.positions[j] if j < x.n else self.rows.n_features, 0]
                    value, column = vf_all(x.values[j] if j < x.n else bias), 0
                    while column < width:
                        vf_store(row + column, vf_fma(value, vf_load(change + column), vf_load(row + column)))
                        column += LANES
        return n_right


def shuffled(intp n, u32 seed):
    """The numbers 0..n - 1 as int64, in a random order. NumPy's shuffle costs as much as a narrow table's epoch."""
    cdef intp i, j
    result = np.zeros(n, np.int64)
    cdef i64[::1] order = result
    require(n < 4294967296, "there must be fewer than 4,294,967,296 samples")
    with nogil:
        for i in range(n):  # Fisher and Yates, inside out
            j = <intp>((<u64>mix32(<u32>i * <u32>0x9E3779B1U ^ seed) * <u64>(i + 1)) >> 32)
            order[i] = order[j]
            order[j] = i
    return result
