"""The forward pass through a network of dense layers."""

from libc.float cimport FLT_MAX
from libc.math cimport fabsf

from sdrml_ext.layers cimport activate, dense_forward, drop_out
from sdrml_ext.linalg cimport MANY_ROWS, Terms, nonzeros, sum_many
from sdrml_ext.simd cimport LANES, flush_subnormals, require, restore_subnormals

cdef enum:
    PROBES = 16  # rows that are read to judge the input's density


cdef class Stack:
    """A network's layers over `rows`, with buffers for `batch_size` samples.

    `shape` is a tuple of (n_in, n_out, activation) per layer, whose parameters lie end to end.
    """

    def __cinit__(self, tuple shape, const float[::1] parameters, Rows rows not None, intp batch_size):
        self.arena, self.rows, self.parameters = Arena(), rows, parameters
        self.n_stages, self.batch_size = len(shape), batch_size
        require(self.n_stages > 0, "a network must have at least one layer")
        require(batch_size > 0, "batch_size must be 1 or more")
        require(rows.n_rows > 0, "there must be at least one row")
        self.stages = <Stage*>self.arena.take(self.n_stages * sizeof(Stage))
        cdef intp s, n_in, n_out, i, offset = 0, width = rows.n_features, n_nonzero = 0
        cdef Stage* stage
        cdef float* scratch
        for s in range(self.n_stages):
            stage = self.stages + s
            n_in, n_out, stage.activation = shape[s]
            require(n_in > 0 and n_out > 0, "a layer must have at least one input and one output")
            require(n_in == width, "a layer must have one input per output of the layer before, or per feature")
            require(n_out <= (parameters.shape[0] - offset) // (n_in + 1),
                    "parameters is too short: each layer needs (n_in + 1) * n_out values")
            stage.layer = Dense(<float*>&parameters[offset], n_in, n_out)
            stage.outputs = <float*>self.arena.take(batch_size * n_out * sizeof(float))
            stage.inputs = self.stages[s - 1].outputs if s else NULL
            stage.sparse = batch_size <= 2 or (s == 0 and rows.is_sparse and 3 * rows.n_moved < n_in)
            if s == 0 and not stage.sparse and n_out >= 4 * LANES:
                scratch = <float*>self.arena.take(3 * n_in * sizeof(float))
                for i in range(PROBES):
                    n_nonzero += rows.sparse(i * rows.n_rows // PROBES, <i32*>scratch, scratch + n_in,
                                             scratch + 2 * n_in)
                stage.sparse = 3 * n_nonzero < PROBES * n_in
            if stage.sparse:
                stage.room = (n_in if s else rows.longest) + LANES
                stage.n_terms = <intp*>self.arena.take(batch_size * (sizeof(intp) + 8 * stage.room))
                stage.positions = <i32*>(stage.n_terms + batch_size)
                stage.values = <float*>(stage.positions + batch_size * stage.room)
            elif s == 0:
                stage.inputs = <float*>self.arena.take(batch_size * n_in * sizeof(float))
            offset += (n_in + 1) * n_out
            width = n_out
        require(offset == parameters.shape[0], "parameters is too long: each layer needs (n_in + 1) * n_out values")

    cdef void load(self, intp sample, intp row, float* scratch) noexcept nogil:
        """Read a row into the batch. `scratch` has room for n_features."""
        cdef Stage* stage = self.stages
        cdef intp at = sample * stage.room
        if stage.sparse:
            stage.n_terms[sample] = self.rows.sparse(row, stage.positions + at, stage.values + at, scratch)
        else:
            self.rows.dense(row, stage.inputs + sample * stage.layer.n_in)

    cdef void multiply(self, intp s, intp first, intp m, intp start, intp stop, float* out) noexcept nogil:
        """Write what inputs start..stop add to a stage's sums, for m samples. The bias goes with input 0."""
        cdef Stage* stage = self.stages + s
        cdef intp i, n, done = 0, n_out = stage.layer.n_out
        cdef Terms samples[MANY_ROWS]
        if not stage.sparse:
            dense_forward(stage.layer, stage.inputs + first * stage.layer.n_in, m, start, stop, out)
            return
        cdef const float* bias = NULL if start else stage.layer.weights + stage.layer.n_in * n_out
        while done < m:
            n = min(m - done, <intp>MANY_ROWS)
            for i in range(n):
                samples[i] = terms_within(stage, first + done + i, start, stop)
            sum_many(out + done * n_out, bias, samples, n, stage.layer.weights, n_out, start, stop)
            done += n

    cdef void forward(self, intp first, intp m, bint begun, float dropout, u32 seed) noexcept nogil:
        """Run m loaded samples, from `first` on, through every layer. If `begun`, the first has its sums already."""
        cdef intp s, i, at, n_in, n_out
        cdef Stage* stage
        for s in range(self.n_stages):
            stage = self.stages + s
            n_in, n_out = stage.layer.n_in, stage.layer.n_out
            if s and stage.sparse:
                for i in range(first, first + m):
                    at = i * stage.room
                    stage.n_terms[i] = nonzeros(stage.inputs + i * n_in, n_in, stage.positions + at, stage.values + at)
            if s or not begun:
                self.multiply(s, first, m, 0, n_in, stage.outputs + first * n_out)
            activate(stage.activation, stage.outputs + first * n_out, m * n_out)
            if dropout and s < self.n_stages - 1:
                drop_out(stage.outputs + first * n_out, m * n_out, dropout, stage_seed(seed, s), <u32>(first * n_out))

    def predict(self, intp start, float[:, ::1] out):
        """Write the outputs for the rows from `start` on. Returns whether all are finite."""
        cdef Stage* last = self.stages + self.n_stages - 1
        cdef intp i, m, done = 0, width = last.layer.n_out
        cdef i32 finite = 1
        require(0 <= start <= self.rows.n_rows - out.shape[0],
                "start and the length of out must select rows that exist")
        require(out.shape[1] == width, "out must have one column per output of the last layer")
        cdef float* scratch = <float*>self.arena.take(self.rows.n_features * sizeof(float))
        cdef float* target
        cdef unsigned mode
        with nogil:
            mode = flush_subnormals()
            while done < out.shape[0]:
                m = min(self.batch_size, out.shape[0] - done)
                for i in range(m):
                    self.load(i, start + done + i, scratch)
                self.forward(0, m, False, 0, 0)
                target = &out[done, 0]
                for i in range(m * width):
                    target[i] = last.outputs[i]
                    finite &= fabsf(target[i]) <= FLT_MAX
                done += m
            restore_subnormals(mode)
        return <bint>finite
