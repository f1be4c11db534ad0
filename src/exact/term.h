/* Works out what one term adds to an exact accumulator. This code uses only integer arithmetic, and compiles as C and
 * as CUDA, for host and device.
 *
 * A finite sum is an integer times 2^-1074. The integer is written in base 2^32, and each digit is kept in an int64_t,
 * called a limb. The spare bits of each limb let terms be added in any order, even by atomic additions, with the
 * carries left for later. */
#ifndef LC_EXACT_TERM_H
#define LC_EXACT_TERM_H

#include "comm/exact.h"

#ifdef __CUDACC__
#define LC_EXACT_INLINE static inline __host__ __device__
#else
#define LC_EXACT_INLINE static inline
#endif

enum {
    LC_EXACT_DIGIT_BITS = 32,
    LC_EXACT_TERM_LIMBS = 3,
    /* Carries are propagated after this many terms. That is few enough that the limbs of two sums with so many terms
     * can still be added without overflow. */
    LC_EXACT_MAX_LOAD = 1 << 30,
    LC_EXACT_FLOAT_ORIGIN = 925 /* the accumulator's bit that stands for 2^-149, the smallest positive float */
};

/* Flags for the kinds of term that a sum has seen. When two sums are merged, their flags are ORed. */
enum {
    LC_EXACT_PLUS_INFINITY = 1,
    LC_EXACT_MINUS_INFINITY = 2,
    LC_EXACT_NAN = LC_EXACT_PLUS_INFINITY | LC_EXACT_MINUS_INFINITY,
    LC_EXACT_MINUS_ZERO = 4,
    LC_EXACT_ORDINARY = 8, /* finite, and not -0 */
    LC_EXACT_FLAG_BITS = 4
};

/* Between GPUs, a sum travels as this many integers, which can be added element by element: a count for each flag, and
 * then all the limbs. */
enum { LC_WORDS_PER_SUM = LC_EXACT_FLAG_BITS + COMM_EXACT_LIMBS };

/* A term equals value * 2^(position - 1074). The value is 0 for zeros, infinities and NaN. */
typedef struct {
    int64_t value;
    int position;
    int flags;
} lc_exact_term_t;

/* A term, split into digits. digits[i] is below 2^32 in magnitude, and is added to limb `first + i`. */
typedef struct {
    int64_t digits[LC_EXACT_TERM_LIMBS];
    int first;
} lc_exact_digits_t;

LC_EXACT_INLINE lc_exact_term_t lc_exact_decode(uint64_t bits, int fraction_bits, int exponent_bits, int origin)
{
    const uint64_t hidden = (uint64_t)1 << fraction_bits;
    const int special = (1 << exponent_bits) - 1;
    int64_t negative = (int64_t)(bits >> (fraction_bits + exponent_bits));
    int exponent = (int)(bits >> fraction_bits) & special;
    uint64_t fraction = bits & (hidden - 1);
    lc_exact_term_t term = {0, origin, LC_EXACT_ORDINARY};

    if (exponent == special) {
        term.flags = negative ? LC_EXACT_MINUS_INFINITY : LC_EXACT_PLUS_INFINITY;
        if (fraction)
            term.flags = LC_EXACT_NAN;
        return term;
    }
    if (exponent > 0) {
        fraction |= hidden;
        term.position += exponent - 1;
    } else if (negative && !fraction) {
        term.flags = LC_EXACT_MINUS_ZERO;
    }
    term.value = ((int64_t)fraction ^ -negative) + negative; /* signs are random, so don't branch on them */
    return term;
}

LC_EXACT_INLINE lc_exact_term_t lc_exact_of_double_bits(uint64_t bits)
{
    return lc_exact_decode(bits, 52, 11, 0);
}

LC_EXACT_INLINE lc_exact_term_t lc_exact_of_float_bits(uint32_t bits)
{
    return lc_exact_decode(bits, 23, 8, LC_EXACT_FLOAT_ORIGIN);
}

LC_EXACT_INLINE lc_exact_digits_t lc_exact_digits(lc_exact_term_t term)
{
    unsigned shift = (unsigned)term.position % LC_EXACT_DIGIT_BITS;
    uint64_t low = (uint64_t)term.value << shift;
    lc_exact_digits_t split = {
        {(int64_t)(low & UINT32_MAX), (int64_t)(low >> LC_EXACT_DIGIT_BITS), (term.value >> 1) >> (63 - shift)},
        (int)((unsigned)term.position / LC_EXACT_DIGIT_BITS)};
    return split;
}

#endif
