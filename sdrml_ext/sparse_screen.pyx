"""Screen many pairs of sparse vectors: file the queries' values by column, and look each of a row's columns up there.

A product then costs time only for the columns that a query and a row share.
"""

cimport cython
from libc.string cimport memset

from sdrml_ext.bitmaps cimport has_row, list_rows
from sdrml_ext.linalg cimport Terms
from sdrml_ext.nearest cimport offer
from sdrml_ext.scoring cimport Crowd, Scorer, candidates_of
from sdrml_ext.simd cimport i32, intp, mix32, require, u32
from sdrml_ext.vectors cimport Vectors, distance_from_product, read, squared_length

cdef struct Posting:
    i32 column, query
    float value


@cython.final
cdef class SparseScorer(Scorer):
    """A Scorer for sparse vectors."""

    cdef Posting* postings  # those of bucket b are postings[starts[b]:starts[b + 1]]
    cdef intp* starts
    cdef u32 bucket_mask
    cdef double* squared_lengths  # per query
    cdef double* products  # of each query with one row

    def __cinit__(self, Vectors stored, Vectors queries, intp start, intp stop, intp k, float limit):
        require(stored.is_sparse, "the vectors must be sparse")
        cdef intp query, i, bucket, n_values = 0, n_buckets = 1024
        cdef Terms vector
        for query in range(self.n_queries):
            n_values += self.queries[query].n
        while n_buckets < min(2 * n_values, 1 << 30):
            n_buckets *= 2
        cdef float mean_length = n_values / <float>max(self.n_queries, 1)
        self.pair_cost, self.screen_cost, self.screen_row_cost = 10 + 5 * mean_length, 2, 10 + 3 * mean_length
        self.bucket_mask = n_buckets - 1
        self.postings = <Posting*>self.arena.take(n_values * sizeof(Posting))
        self.starts = <intp*>self.arena.take((n_buckets + 1) * sizeof(intp))
        self.squared_lengths = <double*>self.arena.take(self.n_queries * sizeof(double))
        self.products = <double*>self.arena.take(self.n_queries * sizeof(double))

        # A counting sort: find where each bucket ends, and then fill it from there backwards.
        memset(self.starts, 0, (n_buckets + 1) * sizeof(intp))
        for query in range(self.n_queries):
            for i in range(self.queries[query].n):
                self.starts[self.bucket_of(self.queries[query].positions[i])] += 1
        for bucket in range(n_buckets):
            self.starts[bucket + 1] += self.starts[bucket]
        for query in range(self.n_queries):
            vector = self.queries[query]
            self.squared_lengths[query] = squared_length(vector)
            for i in range(vector.n):
                bucket = self.bucket_of(vector.positions[i])
                self.starts[bucket] -= 1
                self.postings[self.starts[bucket]] = Posting(vector.positions[i], query, vector.values[i])

    cdef inline intp bucket_of(self, i32 column) noexcept nogil:
        return mix32(<u32>column) & self.bucket_mask

    cdef inline void multiply(self, Terms row) noexcept nogil:
        """Set `products`. The terms are added in the order of the columns, as `sparse_distance` adds them."""
        cdef intp i, at, bucket
        cdef Posting posting
        memset(self.products, 0, self.n_queries * sizeof(double))
        for i in range(row.n):
            bucket = self.bucket_of(row.positions[i])
            for at in range(self.starts[bucket], self.starts[bucket + 1]):
                posting = self.postings[at]
                if posting.column == row.positions[i]:
                    self.products[posting.query] += <double>posting.value * row.values[i]

    cdef void screen(self, const Crowd* crowd) noexcept nogil:
        cdef intp i, j, row, query
        cdef Terms vector
        cdef double own_length
        cdef float squared
        for i in range(list_rows(crowd.held, crowd.first_row, self.listed)):
            row = self.listed[i]
            vector = read(self.stored, row, NULL)
            own_length = squared_length(vector)
            self.multiply(vector)
            for j in range(crowd.n_queries):
                query = crowd.queries[j]
                squared = distance_from_product(self.squared_lengths[query] + own_length, self.products[query])
                if squared <= self.nearest[query].limit:
                    if has_row(candidates_of(crowd, query), row - crowd.first_row):
                        offer(self.nearest + query, squared, row)
