"""Losses, bound to their targets. A loss is a sum over groups of rows: single samples, or a query's documents."""

from libc.limits cimport INT_MIN
from libc.math cimport exp, fabsf, log1p, logf, sqrtf

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport exp32, require, u32, u64
from sdrml_ext.topk cimport best_first, item_of, order_key, sort_smallest

import numpy as np

cdef enum:
    RUN = 8  # pairs at a time; a loop of fixed length vectorises with no scalar remainder
    SHORT_QUERY = 400  # up to here, counting the documents that outrank each one is quicker than sorting


cdef intp best_class(const float* scores, intp n) noexcept nogil:
    cdef intp i, best = 0
    cdef float most = scores[0]
    for i in range(1, n):
        best = i if scores[i] > most else best
        most = max(most, scores[i])
    return best


cdef float softmax(const float* scores, intp n, float best, float* out) noexcept nogil:
    """Write the probabilities, given the best score. Returns the sum of exp(score - best)."""
    cdef intp i
    cdef float total = 0
    for i in range(n):
        out[i] = exp32(scores[i] - best)
    for i in range(n):
        total += out[i]
    for i in range(n):
        out[i] /= total
    return total


cdef class Loss:
    """`averaged` tells whether a batch's loss is the mean of its groups', or their sum."""

    cdef double group(self, intp group, const float* outputs, float* deltas, void* scratch, bint exact,
                      i32* correct) noexcept nogil:
        """Write the deltas of a group's outputs and return its loss, which may be left at 0 unless `exact`."""
        return 0

    def weigh(self, const float[::1] row_weights):
        """Multiply each row's loss by its weight. A pair of rows takes the geometric mean of their weights."""
        require(row_weights.shape[0] == self.n_rows, "there must be one weight per target")
        self.row_weights, self.weighted = row_weights, True

    def group_sizes(self):
        return np.diff(self.ends) if self.grouped else np.ones(1, np.int64)

    def evaluate(self, const float[:, ::1] outputs, float[:, ::1] deltas):
        """The loss of all rows' outputs. Adds its derivative to `deltas`."""
        require(outputs.shape[0] == deltas.shape[0] == self.n_rows, "outputs and deltas must have one row per target")
        require(outputs.shape[1] == deltas.shape[1] == self.width,
                "outputs and deltas must have one column per output of the loss")
        cdef intp group, i, j, longest = 1, width = self.width
        cdef double total = 0, scale = 1.0 / self.n_groups if self.averaged else 1
        cdef i32 correct
        for group in range(self.n_groups):
            longest = max(longest, group_size(self, group))
        cdef Arena arena = Arena()
        cdef float* own = <float*>arena.take(longest * width * sizeof(float))
        cdef float* slopes = <float*>arena.take(longest * width * sizeof(float))
        cdef void* scratch = arena.take(loss_scratch_bytes(longest))
        with nogil:
            for group in range(self.n_groups):
                for i in range(group_size(self, group)):
                    for j in range(width):
                        own[i * width + j] = outputs[member(self, group, i), j]
                total += self.group(group, own, slopes, scratch, True, &correct)
                for i in range(group_size(self, group)):
                    for j in range(width):
                        deltas[member(self, group, i), j] += <float>scale * slopes[i * width + j]
        return total * scale


cdef inline double weighed(Loss loss, intp row, float* deltas, double row_loss) noexcept nogil:
    """Apply one row's weight to its deltas, and return its weighted loss."""
    cdef intp i
    if loss.weighted:
        for i in range(loss.width):
            deltas[i] *= loss.row_weights[row]
    return row_loss * row_weight(loss, row)


cdef class CrossEntropy(Loss):
    """-log softmax(outputs)[label], with a share `smoothing` of the target spread over all classes."""

    cdef const i32[::1] labels
    cdef float smoothing

    def __cinit__(self, const i32[::1] labels, intp n_classes, float smoothing):
        self.labels, self.smoothing, self.width, self.averaged = labels, smoothing, n_classes, True
        self.n_rows = self.n_groups = labels.shape[0]
        for i in range(self.n_rows):
            require(0 <= labels[i] < n_classes, "every label must be in 0..n_classes - 1")

    cdef double group(self, intp group, const float* outputs, float* deltas, void* scratch, bint exact,
                      i32* correct) noexcept nogil:
        cdef intp i, label = self.labels[group], best = best_class(outputs, self.width)
        cdef float share = self.smoothing / self.width
        cdef double loss = logf(softmax(outputs, self.width, outputs[best], deltas))
        if share:
            for i in range(self.width):
                deltas[i] -= share
                loss += share * (<double>outputs[best] - outputs[i])
        deltas[label] -= 1 - self.smoothing
        correct[0] = best == label
        loss += (1 - self.smoothing) * (<double>outputs[best] - outputs[label])
        return weighed(self, group, deltas, loss)


cdef class SquaredError(Loss):
    """Half the sum of (output - target)^2."""

    cdef const float[:, ::1] targets

    def __cinit__(self, const float[:, ::1] targets):
        self.targets, self.width, self.averaged = targets, targets.shape[1], True
        self.n_rows = self.n_groups = targets.shape[0]

    cdef double group(self, intp group, const float* outputs, float* deltas, void* scratch, bint exact,
                      i32* correct) noexcept nogil:
        cdef intp i
        cdef double loss = 0
        for i in range(self.width):
            deltas[i] = outputs[i] - self.targets[group, i]
            loss += <double>deltas[i] * deltas[i] / 2
        return weighed(self, group, deltas, loss)


cdef void discount_by_rank(const float* scores, intp n, const float* by_rank, u64* keys, float* out) noexcept nogil:
    """Give each document the discount of its rank. In a tie the later, and so worse, one ranks first.

    `keys` is scratch for n + RUN entries.
    """
    cdef intp i
    cdef i32* own = <i32*>keys
    cdef i32 key, rank
    if n > SHORT_QUERY:
        for i in range(n):
            keys[i] = best_first(order_key(scores[i]), <u32>(n - 1 - i))
        sort_smallest(keys, n, n)
        for i in range(n):
            out[n - 1 - item_of(keys[i])] = by_rank[i]
        return
    cdef i32 n_padded = <i32>(n + RUN - 1) // RUN * RUN, other
    for i in range(n_padded):
        own[i] = order_key(scores[i]) if i < n else INT_MIN
    for i in range(n):
        key, rank = own[i], 0
        for other in range(n_padded):
            rank += (own[other] > key) | ((own[other] == key) & (other > <i32>i))
        out[i] = by_rank[min(rank, n - 1)]


cdef class Pairwise(Loss):
    """RankNet's log(1 + exp(worse - better)), summed over a query's pairs and times the query's weight.

    Query g is the rows members[ends[g]:ends[g + 1]], best label first. Its document i beats those
    from position beats[ends[g] + i] on. With `gains`, each member's share of the ideal DCG, a pair
    is weighted by the change in NDCG if it were swapped.
    """

    cdef const i32[::1] beats
    cdef const float[::1] weights, gains
    cdef const float[::1] rank_discounts
    cdef bint by_ndcg

    def __cinit__(self, intp n_rows, const i64[::1] ends, const i32[::1] members, const i32[::1] beats,
                  const float[::1] weights, gains=None):
        cdef intp i
        self.ends, self.members, self.beats, self.weights = ends, members, beats, weights
        self.n_rows, self.n_groups, self.width, self.grouped = n_rows, weights.shape[0], 1, True
        require(ends.shape[0] == self.n_groups + 1, "ends must have one entry per weight, and one more")
        require(ends[0] == 0 and ends[self.n_groups] == members.shape[0],
                "ends must run from 0 to the length of members")
        require(beats.shape[0] == members.shape[0], "beats must have one entry per member")
        for i in range(self.n_groups):
            require(ends[i] < ends[i + 1], "ends must increase, since every query needs a member")
        for i in range(members.shape[0]):
            require(0 <= members[i] < n_rows, "every member must be in 0..n_rows - 1")
            require(beats[i] > 0, "every entry of beats must be 1 or more, since nothing beats a query's best member")
        self.by_ndcg = gains is not None
        if self.by_ndcg:
            self.gains = gains
            require(self.gains.shape[0] == members.shape[0], "gains must have one entry per member")
            self.rank_discounts = 1 / np.log2(np.arange(np.diff(ends).max(initial=1), dtype=np.float32) + 2)

    cdef double group(self, intp group, const float* outputs, float* deltas, void* scratch, bint exact,
                      i32* correct) noexcept nogil:
        cdef intp first = self.ends[group], n = self.ends[group + 1] - first, room = n + 2 * RUN, i, j, lane
        cdef intp start, count
        cdef u64* keys = <u64*>scratch
        cdef float* scores = <float*>(keys + room)
        cdef float* pulls = scores + room
        cdef float* present = pulls + room
        cdef float* gains = present + room
        cdef float* discounts = gains + room
        cdef float* weights = discounts + room
        cdef float sums[RUN]
        cdef float score, gain, discount, own_share = 1
        cdef double gap, loss = 0
        for i in range(n + RUN):
            scores[i] = outputs[i] if i < n else 0
            present[i] = self.weights[group] if i < n else 0
            pulls[i] = 0
        if self.weighted:
            for i in range(n):
                present[i] *= sqrtf(self.row_weights[self.members[first + i]])
        if self.by_ndcg:
            discount_by_rank(outputs, n, &self.rank_discounts[0], keys, discounts)
            for i in range(n + RUN):
                gains[i] = self.gains[first + i] if i < n else 0
            for i in range(n, n + RUN):
                discounts[i] = 0
        for i in range(n):
            if self.beats[first + i] >= n:
                break
            score, gain, discount = scores[i], gains[i], discounts[i]
            if self.weighted:
                own_share = sqrtf(self.row_weights[self.members[first + i]])
            # Runs of RUN pairs, from the first worse document on. Past the query's end, `present` is 0.
            start = self.beats[first + i]
            count = (n - start + RUN - 1) // RUN * RUN
            for j in range(count):
                weights[j] = own_share * present[start + j]
            if self.by_ndcg:
                for j in range(count):
                    weights[j] *= (gain - gains[start + j]) * fabsf(discount - discounts[start + j])
            if exact:
                for j in range(count):
                    gap = <double>scores[start + j] - score
                    loss += weights[j] * (max(gap, 0) + log1p(exp(-abs(gap))))
            for j in range(count):
                weights[j] /= <float>1 + exp32(score - scores[start + j])
            for j in range(count):
                pulls[start + j] += weights[j]
            for lane in range(RUN):
                sums[lane] = 0
            for j in range(count // RUN):
                for lane in range(RUN):
                    sums[lane] += weights[j * RUN + lane]
            for lane in range(RUN):
                pulls[i] -= sums[lane]
        for i in range(n):
            deltas[i] = pulls[i]
        return loss

    def misordered(self, const i32[::1] scores):
        """The number of pairs whose better document does not have the higher score."""
        cdef intp group, i, j, n, first
        cdef i64 total = 0
        cdef i32 count
        require(scores.shape[0] == self.n_rows, "scores must have one entry per row")
        cdef Arena arena = Arena()
        cdef i32* own = <i32*>arena.take(self.members.shape[0] * sizeof(i32))
        with nogil:
            for group in range(self.n_groups):
                first, n = self.ends[group], group_size(self, group)
                for i in range(n):
                    own[i] = scores[self.members[first + i]]
                for i in range(n):
                    count = 0
                    for j in range(self.beats[first + i], n):
                        count += own[i] <= own[j]
                    total += count
        return total


def softmax_rows(float[:, ::1] scores):
    """Turn each row of scores into probabilities, in place, and return the array."""
    cdef intp row, n = scores.shape[1]
    require(n > 0, "scores must have at least one column")
    with nogil:
        for row in range(scores.shape[0]):
            softmax(&scores[row, 0], n, scores[row, best_class(&scores[row, 0], n)], &scores[row, 0])
    return scores.base
