/* The peers of DyadicMemory and TriadicMemory: loops that set or test one bit at a time, and loops that only touch
   the cache lines which sdrml touches. Codes have LEN ascending bits out of SIZE. */
#include <stdint.h>

#ifndef SIZE
enum { SIZE = 1000, LEN = 10 };
#endif
enum { ROW_BYTES = 128, LINE_BYTES = 64 };

static inline void set_bit(uint8_t *table, uint64_t bit) { table[bit / 8] |= 1 << bit % 8; }
static inline int test_bit(const uint8_t *table, uint64_t bit) { return table[bit / 8] >> bit % 8 & 1; }
static inline uint64_t pair(uint64_t low, uint64_t high) { return high * (high - 1) / 2 + low; }

/* A histogram finds the bound without a sort. */
static void keep_strongest(const int *hits, int32_t *out) {
    int n_with[LEN * LEN + 1] = {0}, bound = LEN * LEN, n_above = 0, n = 0;
    for (int bit = 0; bit < SIZE; bit++) n_with[hits[bit]]++;
    while (n_above + n_with[bound] < LEN) n_above += n_with[bound--];
    for (int bit = 0, n_ties = LEN - n_above; bit < SIZE; bit++)
        if (hits[bit] > bound || (hits[bit] == bound && n_ties-- > 0)) out[n++] = bit;
}

void dyadic_store(uint8_t *table, long n, const int32_t *x, const int32_t *y) {
    for (; n--; x += LEN, y += LEN)
        for (int j = 1; j < LEN; j++)
            for (int i = 0; i < j; i++) {
                uint64_t row = pair(x[i], x[j]) * SIZE;
                for (int k = 0; k < LEN; k++) set_bit(table, row + y[k]);
            }
}

void dyadic_query(const uint8_t *table, long n, const int32_t *x, int32_t *out) {
    for (; n--; x += LEN, out += LEN) {
        int hits[SIZE] = {0};
        for (int j = 1; j < LEN; j++)
            for (int i = 0; i < j; i++) {
                uint64_t row = pair(x[i], x[j]) * SIZE;
                for (int bit = 0; bit < SIZE; bit++) hits[bit] += test_bit(table, row + bit);
            }
        keep_strongest(hits, out);
    }
}

void triadic_store(uint8_t *table, long n, const int32_t *x, const int32_t *y, const int32_t *z) {
    for (; n--; x += LEN, y += LEN, z += LEN)
        for (int i = 0; i < LEN; i++)
            for (int j = 0; j < LEN; j++) {
                uint64_t row = ((uint64_t)x[i] * SIZE + y[j]) * SIZE;
                for (int k = 0; k < LEN; k++) set_bit(table, row + z[k]);
            }
}

/* Each direction has its own function, so that the compiler knows the steps. */
#define TRIADIC_QUERY(name, A_STEP, B_STEP, STEP)                                                    \
    void name(const uint8_t *table, long n, const int32_t *a, const int32_t *b, int32_t *out) {      \
        for (; n--; a += LEN, b += LEN, out += LEN) {                                                \
            int hits[SIZE] = {0};                                                                    \
            for (int i = 0; i < LEN; i++)                                                            \
                for (int j = 0; j < LEN; j++) {                                                      \
                    uint64_t first = (uint64_t)a[i] * (A_STEP) + (uint64_t)b[j] * (B_STEP);          \
                    for (uint64_t bit = 0; bit < SIZE; bit++)                                        \
                        hits[bit] += test_bit(table, first + bit * (STEP));                          \
                }                                                                                    \
            keep_strongest(hits, out);                                                               \
        }                                                                                            \
    }
TRIADIC_QUERY(triadic_query_x, SIZE, 1, SIZE * SIZE)
TRIADIC_QUERY(triadic_query_y, SIZE * SIZE, 1, SIZE)
TRIADIC_QUERY(triadic_query_z, SIZE * SIZE, SIZE, 1)

/* Read or change one byte in both cache lines of each listed row, with a prefetch well ahead. */
long touch_rows(uint8_t *table, long n, const int32_t *rows, long change) {
    enum { AHEAD = 48 };
    long sum = 0;
    for (long i = 0; i < n; i++) {
        uint8_t *row = table + (long)rows[i] * ROW_BYTES;
        uint8_t *coming = table + (long)rows[i + AHEAD < n ? i + AHEAD : i] * ROW_BYTES;
        __builtin_prefetch(coming);
        __builtin_prefetch(coming + LINE_BYTES);
        if (change) row[0] |= 1, row[LINE_BYTES] |= 1;
        else sum += row[0] + row[LINE_BYTES];
    }
    return sum;
}
