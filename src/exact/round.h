/* Propagates the carries of an exact sum, and rounds it. This code uses only integer arithmetic, and compiles as C and
 * as CUDA, so the CPU and the GPU give the same bits. */
#ifndef LC_EXACT_ROUND_H
#define LC_EXACT_ROUND_H

#include "comm/exact.h"
#include "exact/term.h"

#include <string.h>

#ifdef __CUDA_ARCH__
#define LC_LEADING_ZEROS(word) __clzll((long long)(word))
#else
#define LC_LEADING_ZEROS(word) __builtin_clzll(word)
#endif

__extension__ typedef __int128 lc_exact_wide_t;

typedef struct {
    int fraction_bits, exponent_bits;
    int origin; /* which bit of the accumulator stands for the format's least subnormal */
} lc_exact_format_t;

/* Propagates the carries through limbs `begin` to `limit` - 1, and writes the result to `digits`, which may be `limbs`
 * itself. Each digit is signed and fits an int32_t, so a negative sum needs no run of leading ones. Returns the index
 * just past the highest nonzero digit. A carry out of the top limb, which takes far more than 2^64 terms, is recorded
 * as an infinity in *flags. */
LC_EXACT_INLINE int lc_exact_balance(const int64_t *limbs, int begin, int limit, int64_t *digits, int64_t *flags)
{
    int end = begin;
    int64_t carry = 0;
    for (; end < limit || (carry != 0 && end < COMM_EXACT_LIMBS); end++) {
        int64_t limb = limbs[end] + carry;
        digits[end] = (int32_t)limb;
        carry = (limb - INT32_MIN) >> LC_EXACT_DIGIT_BITS;
    }
    if (carry != 0) {
        *flags |= carry > 0 ? LC_EXACT_PLUS_INFINITY : LC_EXACT_MINUS_INFINITY;
        memset(digits, 0, COMM_EXACT_LIMBS * sizeof *digits);
    }
    while (end > begin && digits[end - 1] == 0)
        end--;
    return end;
}

/* Returns twice the value of the top three digits, plus the sign (-1, 0 or 1) of what all lower digits add up to. The
 * result has 63 bits or more, so it rounds to the same significand as the whole sum does. */
LC_EXACT_INLINE lc_exact_wide_t lc_exact_leading_bits(const int64_t *digits, int begin, int end)
{
    lc_exact_wide_t leading = 0;
    for (int i = end - 1; i >= end - 3; i--)
        leading = leading * ((lc_exact_wide_t)1 << LC_EXACT_DIGIT_BITS) + (i >= begin ? digits[i] : 0);
    int64_t rest = 0;
    for (int i = end - 4; i >= begin && rest == 0; i--)
        rest = digits[i];
    return 2 * leading + ((rest > 0) - (rest < 0));
}

/* Returns the IEEE bits of magnitude * 2^(position - 1074), rounded to nearest in `format`. On overflow the result is,
 * as an integer, at least the bits of infinity. */
LC_EXACT_INLINE uint64_t lc_exact_encode(lc_exact_wide_t magnitude, int position, lc_exact_format_t format)
{
    uint64_t high = (uint64_t)(magnitude >> 64);
    int top = high ? 127 - LC_LEADING_ZEROS(high) : 63 - LC_LEADING_ZEROS((uint64_t)magnitude);
    int unit = position + top - format.fraction_bits;
    if (unit < format.origin)
        unit = format.origin;
    int dropped = unit - position;
    if (dropped > top + 1)
        return 0;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): magnitude has more bits than any format */
    lc_exact_wide_t just_under_half = ((lc_exact_wide_t)1 << (dropped - 1)) - 1, odd = (magnitude >> dropped) & 1;
    uint64_t significand = (uint64_t)((magnitude + just_under_half + odd) >> dropped);
    /* The significand's leading bit, and any carry from rounding, each add one to the exponent field. */
    return ((uint64_t)(unit - format.origin) << format.fraction_bits) + significand;
}

/* Returns the IEEE bits of the sum, correctly rounded to `format`. `digits` is scratch space for COMM_EXACT_LIMBS
 * digits, and may be `limbs` itself. */
LC_EXACT_INLINE __attribute__((always_inline)) uint64_t
lc_exact_round(const int64_t *limbs, int begin, int limit, int64_t flags, int64_t *digits, lc_exact_format_t format)
{
    const uint64_t sign = (uint64_t)1 << (format.fraction_bits + format.exponent_bits);
    const uint64_t infinity = sign - ((uint64_t)1 << format.fraction_bits);
    const uint64_t nan = infinity | (uint64_t)1 << (format.fraction_bits - 1);
    int end = lc_exact_balance(limbs, begin, limit, digits, &flags);
    if ((flags & LC_EXACT_NAN) == LC_EXACT_NAN)
        return nan;
    if (flags & LC_EXACT_NAN)
        return flags & LC_EXACT_MINUS_INFINITY ? sign | infinity : infinity;
    if (end <= begin)
        return flags == LC_EXACT_MINUS_ZERO ? sign : 0;

    lc_exact_wide_t leading = lc_exact_leading_bits(digits, begin, end);
    uint64_t bits = lc_exact_encode(leading < 0 ? -leading : leading, (end - 3) * LC_EXACT_DIGIT_BITS - 1, format);
    return (leading < 0 ? sign : 0) | (bits < infinity ? bits : infinity);
}

LC_EXACT_INLINE uint64_t lc_exact_round_to_double(const int64_t *limbs, int begin, int limit, int64_t flags,
                                                  int64_t *digits)
{
    lc_exact_format_t format = {52, 11, 0};
    return lc_exact_round(limbs, begin, limit, flags, digits, format);
}

LC_EXACT_INLINE uint32_t lc_exact_round_to_float(const int64_t *limbs, int begin, int limit, int64_t flags,
                                                 int64_t *digits)
{
    lc_exact_format_t format = {23, 8, LC_EXACT_FLOAT_ORIGIN};
    return (uint32_t)lc_exact_round(limbs, begin, limit, flags, digits, format);
}

#endif
