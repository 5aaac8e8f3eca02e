/* Primitives on the bits of one word, for bitrows.pyx. -DSDRML_PORTABLE selects the portable forms. */
#ifndef SDRML_BITROWS_H
#define SDRML_BITROWS_H
#include "simd.h"

#if defined(__GNUC__) && (defined(__POPCNT__) || defined(__aarch64__)) && !defined(SDRML_PORTABLE)
#define count_ones __builtin_popcount
#else
PRIMITIVE int count_ones(uint32_t word) {
    word -= (word >> 1) & 0x55555555u;
    word = (word & 0x33333333u) + ((word >> 2) & 0x33333333u);
    return (int)((((word + (word >> 4)) & 0x0F0F0F0Fu) * 0x01010101u) >> 24);
}
#endif

/* The position of the lowest ON bit of a word that is not 0. */
#if defined(__GNUC__) && !defined(SDRML_PORTABLE)
#define lowest_one __builtin_ctz
#else
#define lowest_one(word) count_ones(~(word) & ((word) - 1))
#endif

#endif
