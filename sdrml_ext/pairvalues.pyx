"""A value for each pair of bits: the kernels of SDRRegressor.

Bits a <= b own `values[row_start(b) + a]`, so a single bit has a value too. A code's output is the mean of its values.

Encoders of numbers turn on runs of bits, whose values lie side by side. So a code is cut into windows of eight
positions, and each bit meets a whole window in one vector operation. The code 3 4 6 20 21 has two windows:

    start 3    pattern 1 1 0 1 0 0 0 0
    start 20   pattern 1 1 0 0 0 0 0 0

Each row ends in spare values, which stay 0, so that no window reaches into the next row. All codes must have passed
`codes.copy_checked` for the `sdr_size` that the values were made for.
"""

cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.ascending cimport ascending
from sdrml_ext.simd cimport flush_subnormals, i32, i64, intp, prefetch, require, restore_subnormals
from sdrml_ext.slots cimport longest_row

cdef extern from "pairvalues.h" nogil:
    ctypedef struct octet:
        pass
    octet octet_load(const float* p)
    void octet_store(float* p, octet v)
    octet octet_all(float x)
    octet octet_add(octet a, octet b)
    octet octet_mul(octet a, octet b)

cdef enum:
    WINDOW = 8
    AHEAD = 4  # samples between the prefetch of a code and its use

cdef float MASKS[1 << WINDOW][WINDOW]  # each pattern as zeros and ones
for pattern in range(1 << WINDOW):
    for lane in range(WINDOW):
        MASKS[pattern][lane] = pattern >> lane & 1


cpdef inline intp row_start(intp bit) noexcept nogil:
    """Where a bit's row starts. For `sdr_size` it is the number of values."""
    return (bit * (bit - 1) >> 1) + WINDOW * bit


@cython.final
cdef class Windows:
    """One code at a time, cut into windows."""

    cdef Arena arena
    cdef i32* scratch
    cdef float** rows  # per bit
    cdef i32* patterns  # per bit: its window's pattern, up to and including the bit
    cdef i32* starts  # per window: its first position
    cdef i32* ends  # per window: how many bits lie in it or before it
    cdef intp n_bits, n_windows

    def __init__(self, intp longest):
        self.arena = Arena()
        self.rows = <float**>self.arena.take(longest * sizeof(float*))
        self.scratch = <i32*>self.arena.take(longest * sizeof(i32))
        self.patterns = <i32*>self.arena.take(longest * sizeof(i32))
        self.starts = <i32*>self.arena.take(longest * sizeof(i32))
        self.ends = <i32*>self.arena.take(longest * sizeof(i32))

    cdef inline void cut(self, float* values, const i32* code, intp n_bits) noexcept nogil:
        cdef intp i = 0, n_windows = 0
        cdef i32 start, pattern
        code = ascending(code, n_bits, self.scratch)
        while i < n_bits:
            start, pattern = code[i], 0
            while i < n_bits and code[i] < start + WINDOW:
                pattern |= 1 << (code[i] - start)
                self.patterns[i], self.rows[i] = pattern, values + row_start(code[i])
                i += 1
            self.starts[n_windows], self.ends[n_windows] = start, i
            n_windows += 1
        self.n_bits, self.n_windows = n_bits, n_windows

    cdef inline double mean(self) noexcept nogil:
        cdef intp window, i, start, end, first = 0, n_bits = self.n_bits
        cdef octet own, later, total = octet_all(0)
        cdef float lanes[WINDOW]
        cdef double result = 0
        for window in range(self.n_windows):
            start, end = self.starts[window], self.ends[window]
            own, later = octet_all(0), octet_all(0)
            for i in range(first, end):
                own = octet_add(own, octet_mul(octet_load(self.rows[i] + start), octet_load(MASKS[self.patterns[i]])))
            for i in range(end, n_bits):
                later = octet_add(later, octet_load(self.rows[i] + start))
            total = octet_add(total, octet_add(own, octet_mul(later, octet_load(MASKS[self.patterns[end - 1]]))))
            first = end
        octet_store(lanes, total)
        for i in range(WINDOW):
            result += lanes[i]
        return result / max(n_bits * (n_bits + 1) // 2, 1)

    cdef inline void add(self, float amount) noexcept nogil:
        cdef intp window, i, start, end, first = 0, n_bits = self.n_bits
        cdef octet step = octet_all(0), amounts = octet_all(amount)
        cdef float** rows = self.rows
        for window in range(self.n_windows):
            start, end = self.starts[window], self.ends[window]
            for i in range(first, end):
                step = octet_mul(amounts, octet_load(MASKS[self.patterns[i]]))
                octet_store(rows[i] + start, octet_add(octet_load(rows[i] + start), step))
            for i in range(end, n_bits):  # the window's last bit has left its whole pattern in `step`
                octet_store(rows[i] + start, octet_add(octet_load(rows[i] + start), step))
            first = end

    cdef inline void step(self, double wanted, double rate) noexcept nogil:
        """Move the code's mean `rate` of the way to `wanted`."""
        self.add(<float>(rate * (wanted - self.mean())))


@cython.boundscheck(False)  # a batch of empty codes has no first bit
def predict(const float[::1] values, const i32[::1] bits, const i64[::1] offsets, double baseline, double[::1] out):
    """Write the baseline plus the mean value of each code."""
    require(out.shape[0] == offsets.shape[0] - 1, "out must have an entry per code")
    cdef Windows windows = Windows(longest_row(offsets))
    cdef intp row
    with nogil:
        for row in range(out.shape[0]):
            windows.cut(<float*>&values[0], &bits[0] + offsets[row], offsets[row + 1] - offsets[row])
            out[row] = baseline + windows.mean()


@cython.boundscheck(False)  # a batch of empty codes has no first bit
def learn(float[::1] values, const i32[::1] bits, const i64[::1] offsets, const double[::1] targets, double baseline,
          const i64[::1] order, double rate, double rate_change):
    """For each sample in `order`, move its output `rate` of the way to its target, and add `rate_change` to `rate`."""
    require(targets.shape[0] == offsets.shape[0] - 1, "there must be a target per code")
    cdef intp i, row, longest = 0
    for i in range(order.shape[0]):
        require(0 <= order[i] < targets.shape[0], "order must hold numbers of samples")
        longest = max(longest, offsets[order[i] + 1] - offsets[order[i]])
    cdef Windows windows = Windows(longest)
    cdef unsigned mode
    with nogil:
        mode = flush_subnormals()
        for i in range(order.shape[0]):
            if i + AHEAD < order.shape[0]:
                row = order[i + AHEAD]
                prefetch(&targets[row])
                prefetch(&bits[0] + offsets[row])
                prefetch(&bits[0] + (offsets[row] + offsets[row + 1]) // 2)
                prefetch(&bits[0] + offsets[row + 1])
            row = order[i]
            windows.cut(&values[0], &bits[0] + offsets[row], offsets[row + 1] - offsets[row])
            windows.step(targets[row] - baseline, rate + i * rate_change)
        restore_subnormals(mode)


def learn_one(float[::1] values, const i32[:, ::1] code, double target, double baseline, double rate):
    """`learn` for one code, of shape (1, sdr_len), which an encoder made."""
    require(code.shape[0] == 1 and code.shape[1] > 0, "there must be one code")
    cdef Windows windows = Windows(code.shape[1])
    cdef unsigned mode = flush_subnormals()
    windows.cut(&values[0], &code[0, 0], code.shape[1])
    windows.step(target - baseline, rate)
    restore_subnormals(mode)
