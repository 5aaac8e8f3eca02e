/* The peer of SDRMap: a list of rows for each bit, and a byte counter for each row. It finds the rows that share the
   most bits with a cue, and among equals the lower row.

   The rows may be split into blocks that are counted one after the other, so that the counters stay in the fastest
   cache and a row takes 16 bits. The list of a bit in a block is rows[starts[i]:starts[i + 1]], where
   i = bit * n_blocks + block, and it counts rows from the start of the block. */
#include <stdint.h>
#include <string.h>

enum { STRETCH = 1024, MOST_WANTED = 4 }; /* a block is a whole number of stretches */

/* Rank the rows of a block among the best so far, and clear their counters. Most stretches need only their maximum. */
static inline void keep_best(uint8_t *counters, long n, long first_row, long k, int *best_counts, int32_t *best_rows) {
    for (uint8_t *stretch = counters; stretch < counters + n; stretch += STRETCH) {
        for (;;) {
            uint8_t count = 0;
            for (int i = 0; i < STRETCH; i++) count = stretch[i] > count ? stretch[i] : count;
            if (count <= best_counts[k - 1]) break;
            uint8_t *counter = memchr(stretch, count, STRETCH);
            long place = k - 1;
            for (; place > 0 && best_counts[place - 1] < count; place--)
                best_counts[place] = best_counts[place - 1], best_rows[place] = best_rows[place - 1];
            best_counts[place] = count, best_rows[place] = first_row + (counter - counters);
            *counter = 0;
            if (place == k - 1) break;
        }
        memset(stretch, 0, STRETCH);
    }
}

/* Write the best k <= MOST_WANTED rows of each cue to `found`. The counters are zero before and after. */
#define SEARCH(name, row_type)                                                                                  \
    void name(const int64_t *starts, const row_type *restrict rows, long n_rows, long block_size,               \
              uint8_t *restrict counters, const int32_t *cue, long n_cues, long cue_len, long k, int32_t *found) { \
        long n_blocks = (n_rows + block_size - 1) / block_size;                                                 \
        for (; n_cues--; cue += cue_len, found += k) {                                                          \
            int best_counts[MOST_WANTED] = {0};                                                                 \
            for (long block = 0, first = 0; block < n_blocks; block++, first += block_size) {                   \
                for (long j = 0; j < cue_len; j++) {                                                            \
                    long list = cue[j] * n_blocks + block, stop = starts[list + 1];                             \
                    _Pragma("GCC unroll 8") for (long i = starts[list]; i < stop; i++) counters[rows[i]]++;     \
                }                                                                                               \
                long n = n_rows - first < block_size ? n_rows - first : block_size;                             \
                keep_best(counters, n, first, k, best_counts, found);                                           \
            }                                                                                                   \
        }                                                                                                       \
    }
SEARCH(search_int32, int32_t)
SEARCH(search_uint16, uint16_t)
