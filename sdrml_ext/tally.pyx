"""Count the votes of each query's neighbours, for the opinions that sdrml/models/remembering/voting.py describes.

An opinion deals its share out to the classes in proportion to their votes, where a negative total counts as 0. With no
vote to go by, it leaves its share to the prior. Only the classes of a query's own voters are looked at, so the time
does not grow with the number of classes.
"""

cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, intp, require, u8

import numpy as np

cdef enum:
    EQUAL, BLEND, EVEN, NEAREST, PRIOR, N_OPINIONS

cdef enum:
    NEAREST_VOTERS = 5
    NO_PLACE = -1

cdef struct Candidate:
    i32 label
    double votes[PRIOR]  # by opinion


@cython.final
cdef class Tally:
    """The first four arrays have shape (n_queries, k), and `prior` (n_classes,). Only one thread may use it."""

    cdef const i32[:, ::1] labels
    cdef const float[:, ::1] weights
    cdef const double[:, ::1] blend
    cdef const u8[:, ::1] is_equal
    cdef const double[::1] prior
    cdef Arena arena
    cdef i32* place_of_class  # among the candidates; NO_PLACE between queries
    # The query that was counted last:
    cdef Candidate* candidates  # the classes of its voters
    cdef intp n_candidates
    cdef double per_vote[PRIOR]  # by opinion: 1 / all its votes, or 0 if it has none

    def __cinit__(self, labels, weights, blend, is_equal, prior):
        self.labels, self.weights, self.blend, self.is_equal, self.prior = labels, weights, blend, is_equal, prior
        require(labels.shape == weights.shape == blend.shape == is_equal.shape, "the ballots must have one shape")
        require(labels.shape[1] > 0, "a query must have a voter")
        cdef intp query, i, n_classes = self.prior.shape[0]
        cdef bint all_are_classes = True
        for query in range(self.labels.shape[0]):
            for i in range(self.labels.shape[1]):
                all_are_classes &= (0 <= self.labels[query, i]) & (self.labels[query, i] < n_classes)
        require(all_are_classes, "each label must be a class")
        self.arena = Arena()
        self.candidates = <Candidate*>self.arena.take((self.labels.shape[1] + 1) * sizeof(Candidate))
        self.place_of_class = <i32*>self.arena.take(n_classes * sizeof(i32))
        for i in range(n_classes):
            self.place_of_class[i] = NO_PLACE

    cdef void count(self, intp query) noexcept nogil:
        cdef double totals[PRIOR]
        cdef double weight
        cdef Candidate* own
        cdef intp i, opinion, n = 0
        cdef i32 label, place
        for i in range(self.labels.shape[1]):
            label, weight = self.labels[query, i], self.weights[query, i]
            self.candidates[n].label = label  # always written, but kept only if the class is new
            for opinion in range(<int>PRIOR):
                self.candidates[n].votes[opinion] = 0
            place = self.place_of_class[label]
            self.place_of_class[label] = place = <i32>n if place == NO_PLACE else place
            n += place == n
            own = self.candidates + place
            own.votes[<int>EQUAL] += weight * self.is_equal[query, i]
            own.votes[<int>BLEND] += weight * self.blend[query, i]
            own.votes[<int>EVEN] += weight
            own.votes[<int>NEAREST] += weight * (i < NEAREST_VOTERS)
        for opinion in range(<int>PRIOR):
            totals[opinion] = 0
        for i in range(n):
            own = self.candidates + i
            self.place_of_class[own.label] = NO_PLACE
            for opinion in range(<int>PRIOR):
                own.votes[opinion] = max(own.votes[opinion], 0.0)
                totals[opinion] += own.votes[opinion]
        for opinion in range(<int>PRIOR):
            self.per_vote[opinion] = 1 / totals[opinion] if totals[opinion] > 0 else 0
        self.n_candidates = n

    cdef inline double left_to_prior(self, const double* shares) noexcept nogil:
        cdef double share = shares[<int>PRIOR]
        cdef int opinion
        for opinion in range(<int>PRIOR):
            share += shares[opinion] * (self.per_vote[opinion] == 0)
        return share

    cdef inline double chance(self, const Candidate* own, const double* shares, double prior_share) noexcept nogil:
        cdef double total = prior_share * self.prior[own.label]
        cdef int opinion
        for opinion in range(<int>PRIOR):
            total += shares[opinion] * (own.votes[opinion] * self.per_vote[opinion])
        return total

    cdef int check_shares(self, const double[:, ::1] shares) except -1:
        require(shares.shape[0] == self.labels.shape[0], "shares must have a row per query")
        return require(shares.shape[1] == N_OPINIONS, "shares must have a column per opinion")

    def chances_of(self, const i32[::1] classes):
        """The chance that each opinion alone gives to one class per query, of shape (n_queries, 5)."""
        require(classes.shape[0] == self.labels.shape[0], "classes must have an entry per query")
        result = np.empty((classes.shape[0], N_OPINIONS))
        cdef double[:, ::1] out = result
        cdef intp query, i, opinion
        for query in range(classes.shape[0]):
            require(0 <= classes[query] < self.prior.shape[0], "each entry of classes must be a class")
            self.count(query)
            out[query, <int>PRIOR] = self.prior[classes[query]]
            for opinion in range(<int>PRIOR):
                out[query, opinion] = 0 if self.per_vote[opinion] else self.prior[classes[query]]
            for i in range(self.n_candidates):
                if self.candidates[i].label == classes[query]:
                    for opinion in range(<int>PRIOR):
                        out[query, opinion] += self.candidates[i].votes[opinion] * self.per_vote[opinion]
        return result

    def probabilities(self, const double[:, ::1] shares):
        """Of shape (n_queries, n_classes), where each query mixes the opinions by its row of `shares`."""
        self.check_shares(shares)
        result = np.empty((shares.shape[0], self.prior.shape[0]))
        cdef double[:, ::1] out = result
        cdef intp query, i
        cdef double prior_share
        with nogil:
            for query in range(shares.shape[0]):
                self.count(query)
                prior_share = self.left_to_prior(&shares[query, 0])
                for i in range(out.shape[1]):
                    out[query, i] = prior_share * self.prior[i]
                for i in range(self.n_candidates):
                    out[query, self.candidates[i].label] = self.chance(self.candidates + i, &shares[query, 0],
                                                                       prior_share)
        return result

    def best_classes(self, const double[:, ::1] shares):
        """The first highest column of each row of `probabilities`."""
        self.check_shares(shares)
        result = np.empty(shares.shape[0], np.intp)
        cdef intp[::1] best = result
        cdef intp query, i, label, commonest = np.asarray(self.prior).argmax()
        cdef double prior_share, highest, chance
        with nogil:
            for query in range(shares.shape[0]):
                self.count(query)
                prior_share = self.left_to_prior(&shares[query, 0])
                best[query], highest = commonest, prior_share * self.prior[commonest]  # the best with no voter
                for i in range(self.n_candidates):
                    label = self.candidates[i].label
                    chance = self.chance(self.candidates + i, &shares[query, 0], prior_share)
                    if chance > highest or (chance == highest and label < best[query]):
                        best[query], highest = label, chance
        return result
