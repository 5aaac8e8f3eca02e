"""Train a Stack: many steps per call, each shared by a team of threads.

First each part takes some samples forward and their deltas back. Then each part takes some rows of
every layer's weights, sums their gradient over the whole batch and updates them while it is in cache.

A large first layer also goes forward by slices of its rows, so that its weights stay with the core that
updates them. The slices depend on the shape alone and no other sum is split, so the parts do not affect the result.
"""

cimport cython
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.layers cimport RELU, bias_gradient, dense_backward, drop_out, through_activation, weight_gradient
from sdrml_ext.linalg cimport Terms, dot, sum_many, terms
from sdrml_ext.losses cimport Loss, group_size, loss_scratch_bytes, member
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport i32, i64, intp, mix32, require, u32
from sdrml_ext.stack cimport Stack, Stage, stage_seed, terms_within
from sdrml_ext.team cimport Task, Team
from sdrml_ext.update cimport Rule, Step, apply_step, begin_step, ignores_zeros

cdef enum:
    BAND = 48  # rows of a gradient that are computed at once

cdef struct Scratch:
    float* floats
    void* loss
    Terms* spans  # per sample, its terms that fall in a part's rows
    i32* ends  # the batch by columns: each input's samples and values
    i32* samples
    float* values


cdef intp count_slices(intp n_in, intp n_out, intp batch_size) noexcept:
    if batch_size <= 2 or n_in < 256 or n_in * n_out < 1 << 15:
        return 1
    return 2 if n_in < 1536 else 4 if n_in < 3072 else 8


@cython.final
cdef class Trainer:
    """Steps on batches of `batch_size` of the loss's groups. `state` holds the optimizer's two vectors."""

    cdef Arena arena
    cdef Stack stack
    cdef Loss loss
    cdef Rule rule
    cdef float[::1] parameters
    cdef float[:, ::1] state
    cdef float dropout
    cdef intp batch_size
    cdef int n_parts
    cdef intp n_slices
    cdef float** shares  # per slice, what it adds to the first layer's sums
    cdef float** deltas  # per stage
    cdef Scratch* scratch  # per part
    # The step in progress:
    cdef Step step
    cdef u32 seed
    cdef const i64* groups
    cdef intp n_groups, n_upcoming
    cdef intp* firsts  # each group's first sample
    cdef double* losses
    cdef i32* correct

    def __cinit__(self, tuple shape, float[::1] parameters, Rows rows not None, Loss loss not None, Rule rule,
                  float[:, ::1] state, intp batch_size, intp most_rows, float dropout, int n_parts):
        self.arena, self.stack, self.loss, self.rule = Arena(), Stack(shape, parameters, rows, most_rows), loss, rule
        self.parameters, self.state, self.dropout = parameters, state, dropout
        self.batch_size, self.n_parts = batch_size, n_parts
        cdef intp s, part, n_floats = rows.n_features, n_terms = 0, n_inputs = 0, n_stages = self.stack.n_stages
        cdef Stage* stage
        require(state.shape[0] == 2 and state.shape[1] == parameters.shape[0],
                "state must have the shape (2, n_parameters)")
        require(batch_size > 0, "batch_size must be 1 or more")
        require(n_parts > 0, "n_parts must be 1 or more")
        require(loss.n_rows == rows.n_rows, "the loss must have one target per row")
        require(loss.width == self.stack.stages[n_stages - 1].layer.n_out,
                "the last layer must have as many outputs as the loss expects")
        stage = self.stack.stages
        self.n_slices = count_slices(stage.layer.n_in, stage.layer.n_out, batch_size)
        self.shares = <float**>self.arena.take(self.n_slices * sizeof(void*))
        self.shares[0] = stage.outputs
        for s in range(1, self.n_slices):
            self.shares[s] = <float*>self.arena.take(most_rows * stage.layer.n_out * sizeof(float))
        self.deltas = <float**>self.arena.take(n_stages * sizeof(void*))
        for s in range(n_stages):
            stage = self.stack.stages + s
            self.deltas[s] = <float*>self.arena.take(most_rows * stage.layer.n_out * sizeof(float))
            n_floats = max(n_floats, max(<intp>BAND, most_rows) * stage.layer.n_out)
            if stage.sparse:
                n_terms, n_inputs = max(n_terms, most_rows * stage.room), max(n_inputs, stage.layer.n_in)
        require(n_terms < 2147483647, "a batch must hold fewer than 2,147,483,647 values; use a smaller batch_size")
        self.scratch = <Scratch*>self.arena.take(n_parts * sizeof(Scratch))
        for part in range(n_parts):
            self.scratch[part].floats = <float*>self.arena.take(n_floats * sizeof(float))
            self.scratch[part].loss = self.arena.take(loss_scratch_bytes(most_rows))
            self.scratch[part].spans = <Terms*>self.arena.take(most_rows * sizeof(Terms))
            self.scratch[part].ends = <i32*>self.arena.take((n_inputs + 2) * sizeof(i32))
            self.scratch[part].samples = <i32*>self.arena.take(n_terms * sizeof(i32))
            self.scratch[part].values = <float*>self.arena.take(n_terms * sizeof(float))
        self.firsts = <intp*>self.arena.take((batch_size + 1) * sizeof(intp))
        self.losses = <double*>self.arena.take(batch_size * sizeof(double))
        self.correct = <i32*>self.arena.take(batch_size * sizeof(i32))
        memset(self.correct, 0, batch_size * sizeof(i32))

    def run(self, Team team not None, const i64[::1] order, const double[::1] rates, i64 n_done, u32 seed):
        """Take a step per rate, on the groups in `order`. Returns their summed loss, and how many were right."""
        cdef intp i, g, n_right = 0
        cdef double total = 0
        cdef bint fits = True
        require(rates.shape[0] == (order.shape[0] + self.batch_size - 1) // self.batch_size,
                "rates must have one entry per batch")
        for g in range(order.shape[0]):
            require(0 <= order[g] < self.loss.n_groups, "every entry of order must be in 0..n_groups - 1")
        with nogil:
            for i in range(rates.shape[0]):
                self.groups = &order[i * self.batch_size]
                self.n_upcoming = order.shape[0] - i * self.batch_size
                self.n_groups = min(self.batch_size, self.n_upcoming)
                self.firsts[0] = 0
                for g in range(self.n_groups):
                    self.firsts[g + 1] = self.firsts[g] + group_size(self.loss, self.groups[g])
                fits = self.firsts[self.n_groups] <= self.stack.batch_size
                if not fits:
                    break
                self.step = begin_step(self.rule, rates[i], <double>(n_done + i + 1))
                self.seed = mix32(seed ^ mix32(<u32>(n_done + i)))
                if self.n_slices > 1:
                    team.run(<Task>Trainer.load, <void*>self, self.n_parts)
                    team.run(<Task>Trainer.multiply_slices, <void*>self, self.n_parts)
                team.run(<Task>Trainer.propagate, <void*>self, self.n_parts)
                team.run(<Task>Trainer.update, <void*>self, self.n_parts)
                for g in range(self.n_groups):
                    total += self.losses[g]
                    n_right += self.correct[g]
        require(fits, "a batch has more rows than most_rows, which must cover the largest batch")
        return total, n_right

    cdef void load(self, int part) noexcept nogil:
        cdef intp g, i
        for g in range(self.n_groups * part // self.n_parts, self.n_groups * (part + 1) // self.n_parts):
            if g + 2 < self.n_upcoming:
                self.stack.rows.fetch(member(self.loss, self.groups[g + 2], 0))
            for i in range(self.firsts[g + 1] - self.firsts[g]):
                self.stack.load(self.firsts[g] + i, member(self.loss, self.groups[g], i), self.scratch[part].floats)

    cdef void multiply_slices(self, int part) noexcept nogil:
        """Each part takes a run of the (slice, sample) pairs."""
        cdef intp s, first, n, m = self.firsts[self.n_groups]
        cdef intp n_in = self.stack.stages.layer.n_in, n_out = self.stack.stages.layer.n_out
        cdef intp pair = self.n_slices * m * part // self.n_parts, stop = self.n_slices * m * (part + 1) // self.n_parts
        while pair < stop:
            s, first = pair // m, pair % m
            n = min(m - first, stop - pair)
            self.stack.multiply(0, first, n, n_in * s // self.n_slices, n_in * (s + 1) // self.n_slices,
                                self.shares[s] + first * n_out)
            pair += n

    cdef void propagate(self, int part) noexcept nogil:
        cdef intp g, i, s, width = self.loss.width, last = self.stack.n_stages - 1
        cdef intp start = self.n_groups * part // self.n_parts, stop = self.n_groups * (part + 1) // self.n_parts
        cdef intp first = self.firsts[start], m = self.firsts[stop] - first
        cdef Stage* stages = self.stack.stages
        cdef float* deltas
        if m == 0:
            return
        if self.n_slices == 1:
            self.load(part)
        for s in range(1, self.n_slices):
            for i in range(first * stages.layer.n_out, (first + m) * stages.layer.n_out):
                stages.outputs[i] += self.shares[s][i]
        self.stack.forward(first, m, self.n_slices > 1, self.dropout, self.seed)
        for g in range(start, stop):
            i = self.firsts[g] * width
            self.losses[g] = self.loss.group(self.groups[g], stages[last].outputs + i, self.deltas[last] + i,
                                             self.scratch[part].loss, False, self.correct + g)
        for s in range(last, -1, -1):
            width = stages[s].layer.n_out
            deltas = self.deltas[s] + first * width
            if self.dropout and s < last:
                drop_out(deltas, m * width, self.dropout, stage_seed(self.seed, s), <u32>(first * width))
            through_activation(stages[s].activation, stages[s].outputs + first * width,
                               1 - self.dropout if s < last else 1, deltas, m * width)
            if s and stages[s].sparse:
                self.backward_by_rows(s, first, m)
            elif s:
                dense_backward(stages[s].layer, deltas, m, self.deltas[s - 1] + first * stages[s].layer.n_in,
                               self.scratch[part].floats)

    cdef void backward_by_rows(self, intp s, intp first, intp m) noexcept nogil:
        """dense_backward for a sample or two. A ReLU that gave 0 has no slope, so its row is skipped."""
        cdef Stage* stage = self.stack.stages + s
        cdef intp i, j, row, n_rows, n_in = stage.layer.n_in, n_out = stage.layer.n_out
        cdef bint skip = self.stack.stages[s - 1].activation == RELU
        for i in range(first, first + m):
            memset(self.deltas[s - 1] + i * n_in, 0, n_in * sizeof(float))
            n_rows = stage.n_terms[i] if skip else n_in
            for j in range(n_rows):
                row = stage.positions[i * stage.room + j] if skip else j
                self.deltas[s - 1][i * n_in + row] = dot(stage.layer.weights + row * n_out, self.deltas[s] + i * n_out,
                                                         n_out)

    cdef inline void apply(self, float* weights, const float* direction, float scale, intp n) noexcept nogil:
        cdef intp offset = weights - &self.parameters[0]
        apply_step(&self.step, weights, &self.state[0, offset], &self.state[1, offset], direction, scale, n)

    cdef void update(self, int part) noexcept nogil:
        cdef intp s, row, start, stop, n_in, n_out, m = self.firsts[self.n_groups]
        cdef float scale = <float>1 / self.n_groups if self.loss.averaged else 1
        cdef float* gradient = self.scratch[part].floats
        cdef Stage* stage
        for s in range(self.stack.n_stages):
            stage = self.stack.stages + s
            n_in, n_out = stage.layer.n_in, stage.layer.n_out
            start, stop = n_in * part // self.n_parts, n_in * (part + 1) // self.n_parts
            if stage.sparse:
                self.update_sparse(stage, self.deltas[s], m, start, stop, scale, self.scratch + part)
            else:
                row = start
                while row < stop:
                    weight_gradient(stage.layer, stage.inputs, self.deltas[s], m, row, min(<intp>BAND, stop - row),
                                    gradient)
                    self.apply(stage.layer.weights + row * n_out, gradient, scale, min(<intp>BAND, stop - row) * n_out)
                    row += BAND
            if part == s % self.n_parts:
                bias_gradient(stage.layer, self.deltas[s], m, gradient)
                self.apply(stage.layer.weights + n_in * n_out, gradient, scale, n_out)

    cdef void update_sparse(self, Stage* stage, const float* deltas, intp m, intp start, intp stop, float scale,
                            Scratch* scratch) noexcept nogil:
        """Update rows start..stop of the weights. A row's gradient sums the deltas of the samples with its input."""
        cdef intp i, j, at, row, count, n_listed, n_out = stage.layer.n_out
        cdef intp listed[BAND]  # rows of the weights that some sample uses
        cdef Terms inputs[BAND]  # for each, those samples and their values
        cdef i32* ends = scratch.ends
        cdef Terms x
        cdef bint lazy = ignores_zeros(&self.step)
        for i in range(m):
            x = scratch.spans[i] = terms_within(stage, i, start, stop)
        if m == 1 and lazy:
            for j in range(x.n):
                self.apply(stage.layer.weights + x.positions[j] * n_out, deltas, scale * x.values[j], n_out)
            return

        memset(ends, 0, (stop - start + 2) * sizeof(i32))
        for i in range(m):
            x = scratch.spans[i]
            for j in range(x.n):
                ends[x.positions[j] - start + 2] += 1
        for row in range(2, stop - start + 1):
            ends[row + 1] += ends[row]
        for i in range(m):
            x = scratch.spans[i]
            for j in range(x.n):
                at = ends[x.positions[j] - start + 1]
                ends[x.positions[j] - start + 1] += 1
                scratch.samples[at], scratch.values[at] = <i32>i, x.values[j]

        row = start
        while row < stop:
            n_listed = 0
            while row < stop and n_listed < BAND:
                at, count = ends[row - start], ends[row - start + 1] - ends[row - start]
                if count:
                    listed[n_listed], inputs[n_listed] = row, terms(scratch.samples + at, scratch.values + at, count)
                    n_listed += 1
                elif not lazy:
                    self.apply(stage.layer.weights + row * n_out, deltas, 0, n_out)
                row += 1
            sum_many(scratch.floats, NULL, inputs, n_listed, deltas, n_out, 0, m)
            for i in range(n_listed):
                self.apply(stage.layer.weights + listed[i] * n_out, scratch.floats + i * n_out, scale, n_out)
