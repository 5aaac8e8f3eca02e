"""The expansion step of the fly hash: from a few inputs to many units, of which the strongest win."""

from sdrml_ext.arena cimport Arena
from sdrml_ext.hadamard cimport butterfly, hadamard_passes
from sdrml_ext.linalg cimport matmul, strided, sum_rows, terms, transpose
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport LANES, i32, i64, intp, require, vf, vf_all, vf_load, vf_mul, vf_store
from sdrml_ext.topk cimport largest, scratch_bytes

cdef enum:
    SPARSE_BLOCK = 32
    MIX_BLOCK = 48


cdef void hadamard(const float* inputs, const float* signs, intp d, intp width, float* units) noexcept nogil:
    """units (d, width) = H @ (inputs[:, None] * signs), where H is Sylvester's d x d Hadamard matrix.

    Each column is another orthogonal expansion of the inputs, for log2(d) additions per unit.
    """
    cdef vf x[8]
    cdef intp row, column
    cdef int r
    for row in range(0, d, 8):
        column = 0
        while column < width:
            for r in range(8):
                x[r] = vf_mul(vf_all(inputs[row + r]), vf_load(signs + (row + r) * width + column))
            butterfly(x, 8)
            for r in range(8):
                vf_store(units + (row + r) * width + column, x[r])
            column += LANES
    hadamard_passes(units, d, width)


cdef class Hadamard:
    """The units `hadamard(inputs @ mix, signs).ravel()[:n_units] * gains`."""

    cdef const float[:, ::1] mix, signs
    cdef const float[::1] gains

    def __cinit__(self, const float[:, ::1] mix, const float[:, ::1] signs, const float[::1] gains):
        cdef intp d = signs.shape[0]
        require(d >= 8 and d & (d - 1) == 0, "the number of rows of signs must be a power of two, and 8 or more")
        require(signs.shape[1] % 16 == 0, "the number of columns of signs must be a multiple of 16")
        require(mix.shape[0] > 0 and mix.shape[1] == d, "mix must have rows, and one column per row of signs")
        require(0 < gains.shape[0] <= d * signs.shape[1], "gains must have from 1 to signs.size entries, one per unit")
        self.mix, self.signs, self.gains = mix, signs, gains

    cdef void expand(self, const float[:, ::1] inputs, intp row, float* mixed, float* units) noexcept nogil:
        """Call it for each row in turn: `mixed` holds a block of them."""
        cdef intp d = self.signs.shape[0], n_inputs = inputs.shape[1]
        if row % MIX_BLOCK == 0:
            matmul(mixed, d, NULL, strided(&inputs[row, 0], n_inputs, 1), strided(&self.mix[0, 0], d, 1),
                   min(<intp>MIX_BLOCK, inputs.shape[0] - row), d, n_inputs)
        hadamard(mixed + row % MIX_BLOCK * d, &self.signs[0, 0], d, self.signs.shape[1], units)

    def units(self, const float[:, ::1] inputs, float[:, ::1] out):
        """Write every unit's value for each row of `inputs`."""
        cdef intp row, j
        require(inputs.shape[1] == self.mix.shape[0], "inputs must have one column per row of mix")
        require(inputs.shape[0] == out.shape[0], "out must have one row per row of inputs")
        require(out.shape[1] == self.gains.shape[0], "out must have one column per unit")
        cdef Arena arena = Arena()
        cdef float* mixed = <float*>arena.take(MIX_BLOCK * self.signs.shape[0] * sizeof(float))
        cdef float* units = <float*>arena.take(self.signs.shape[0] * self.signs.shape[1] * sizeof(float))
        with nogil:
            for row in range(inputs.shape[0]):
                self.expand(inputs, row, mixed, units)
                for j in range(out.shape[1]):
                    out[row, j] = units[j] * self.gains[j]

    def winners(self, const float[:, ::1] inputs, i32[:, ::1] codes, i32[:, ::1] shorter):
        """Write each row's strongest units to `codes`, and the strongest of those to `shorter` if it is shorter."""
        cdef intp row, j, n_units = self.gains.shape[0], sdr_len = codes.shape[1]
        require(inputs.shape[1] == self.mix.shape[0], "inputs must have one column per row of mix")
        require(inputs.shape[0] == codes.shape[0] == shorter.shape[0],
                "codes and shorter must have one row per row of inputs")
        require(sdr_len <= n_units, "a code cannot have more bits than there are units")
        require(1 <= shorter.shape[1] <= sdr_len, "shorter must have at least one column, and no more than codes")
        cdef Arena arena = Arena()
        cdef float* mixed = <float*>arena.take(MIX_BLOCK * self.signs.shape[0] * sizeof(float))
        cdef float* units = <float*>arena.take(self.signs.shape[0] * self.signs.shape[1] * sizeof(float))
        cdef void* scratch = arena.take(scratch_bytes(n_units))
        with nogil:
            for row in range(inputs.shape[0]):
                self.expand(inputs, row, mixed, units)
                largest(units, &self.gains[0], n_units, sdr_len, &codes[row, 0], scratch)
                if shorter.shape[1] < sdr_len:
                    for j in range(sdr_len):
                        units[j] = units[codes[row, j]] * self.gains[codes[row, j]]
                    largest(units, NULL, sdr_len, shorter.shape[1], &shorter[row, 0], scratch)
                    for j in range(shorter.shape[1]):
                        shorter[row, j] = codes[row, shorter[row, j]]


def sparse_units(Rows rows, intp start, const i64[::1] ends, const i32[::1] sources, const float[::1] bias,
                 float[:, ::1] out):
    """out[i, u] = bias[u] + the sum of row start + i over the inputs sources[ends[u]:ends[u + 1]].

    A block of rows is transposed, so that each connection adds whole vectors of samples.
    """
    cdef intp block, i, unit, m, d = rows.n_features, n_units = out.shape[1], n = out.shape[0]
    cdef i32 lowest = 0, highest = 0
    require(0 <= start <= rows.n_rows - n, "start and the length of out must select rows that exist")
    require(ends.shape[0] - 1 == n_units, "ends must have one entry per unit, and one more")
    require(bias.shape[0] == n_units, "bias must have one entry per unit")
    require(sources.shape[0] > 0, "sources is empty, but the units need at least one connection")
    require(ends[0] == 0 and ends[n_units] == sources.shape[0], "ends must run from 0 to the length of sources")
    for unit in range(n_units):
        require(0 <= ends[unit + 1] - ends[unit] <= d, "each unit must have from 0 to n_features connections")
    for i in range(sources.shape[0]):
        lowest = min(lowest, sources[i])
        highest = max(highest, sources[i])
    require(lowest == 0 and highest < d, "every source must be in 0..n_features - 1")
    cdef Arena arena = Arena()
    cdef float* by_sample = <float*>arena.take(min(SPARSE_BLOCK, n) * d * sizeof(float))
    cdef float* by_input = <float*>arena.take(min(SPARSE_BLOCK, n) * d * sizeof(float))
    cdef float* by_unit = <float*>arena.take(SPARSE_BLOCK * n_units * sizeof(float))
    cdef float* ones = <float*>arena.take(d * sizeof(float))
    with nogil:
        for i in range(d):
            ones[i] = 1
        block = 0
        while block < n:
            m = min(<intp>SPARSE_BLOCK, n - block)
            for i in range(m):
                rows.dense(start + block + i, by_sample + i * d)
            transpose(by_input, m, by_sample, d, m, d)
            for unit in range(n_units):
                sum_rows(by_unit + unit * m, NULL, terms(&sources[0] + ends[unit], ones, ends[unit + 1] - ends[unit]),
                         by_input, m, m)
            transpose(&out[block, 0], n_units, by_unit, m, n_units, m)
            for i in range(block, block + m):
                for unit in range(n_units):
                    out[i, unit] += bias[unit]
            block += SPARSE_BLOCK
