/* The exact accumulator: single terms, carries, merging and rounding. All of it is integer arithmetic, which no
 * compiler flag or floating-point mode can change. */
#include "collective/exact_limbs.h"
#include "core/error.h"

__extension__ typedef __int128 wide_t;

typedef struct {
    int fraction_bits, exponent_bits;
    int origin; /* the accumulator's bit for the least subnormal */
} format_t;

int comm_exact_clear(comm_exact_t *sum)
{
    LC_REQUIRE(NULL, __func__, sum);
    /* Compilers turn a memset of a known size into a string instruction, which is slow to start. */
    size_t bytes = sizeof *sum;
    __asm__("" : "+r"(bytes));
    memset(sum, 0, bytes);
    return COMM_OK;
}

int comm_exact_add(comm_exact_t *sum, double term)
{
    COMM_TRY(lc_exact_check(NULL, __func__, "sum", sum));
    lc_exact_add_term(sum, lc_exact_of_double_bits(lc_double_bits(term)));
    return COMM_OK;
}

int comm_exact_add_float(comm_exact_t *sum, float term)
{
    COMM_TRY(lc_exact_check(NULL, __func__, "sum", sum));
    uint32_t bits;
    memcpy(&bits, &term, sizeof bits);
    lc_exact_add_term(sum, lc_exact_of_float_bits(bits));
    return COMM_OK;
}

int comm_exact_merge(comm_exact_t *sum, const comm_exact_t *other)
{
    COMM_TRY(lc_exact_check(NULL, __func__, "sum", sum));
    COMM_TRY(lc_exact_check(NULL, __func__, "other", other));
    int begin = lc_exact_begin(other), end = (int)other->end;
    for (int i = begin; i < end; i++)
        sum->limbs[i] += other->limbs[i];
    sum->flags |= other->flags;
    lc_exact_widen(sum, begin, end);
    lc_exact_add_load(sum, other->load);
    return COMM_OK;
}

/* Writes the window's value as digits in the range of int32_t, so that a negative sum needs no run of leading ones.
 * `digits` may be the limbs themselves. Returns the end of the digits, the last of which isn't 0. A carry out of the
 * top limb, which takes far more than 2^64 terms, becomes an infinity in *flags. */
static inline int balance(const comm_exact_t *sum, int64_t *digits, int64_t *flags)
{
    int begin = lc_exact_begin(sum), end = begin, limit = (int)sum->end;
    int64_t carry = 0;
    for (; end < limit || (carry != 0 && end < COMM_EXACT_LIMBS); end++) {
        int64_t limb = sum->limbs[end] + carry;
        digits[end] = (int32_t)limb;
        carry = (limb - INT32_MIN) >> LC_EXACT_DIGIT_BITS;
    }
    if (carry != 0) {
        *flags |= carry > 0 ? LC_EXACT_PLUS_INFINITY : LC_EXACT_MINUS_INFINITY;
        memset(digits, 0, sizeof sum->limbs);
    }
    while (end > begin && digits[end - 1] == 0)
        end--;
    return end;
}

void lc_exact_carry(comm_exact_t *sum)
{
    int begin = lc_exact_begin(sum), end = balance(sum, sum->limbs, &sum->flags);
    while (begin < end && sum->limbs[begin] == 0)
        begin++;
    sum->depth = begin < end ? COMM_EXACT_LIMBS - begin : 0;
    sum->end = begin < end ? end : 0;
    sum->load = 1;
}

/* Twice the top three digits, which is 63 bits or more, plus the sign of all the rest: that rounds as the whole does.
 */
static inline wide_t leading_bits(const int64_t *digits, int begin, int end)
{
    wide_t leading = 0;
    for (int i = end - 1; i >= end - 3; i--)
        leading = leading * ((wide_t)1 << LC_EXACT_DIGIT_BITS) + (i >= begin ? digits[i] : 0);
    int64_t rest = 0;
    for (int i = end - 4; i >= begin && rest == 0; i--)
        rest = digits[i];
    return 2 * leading + ((rest > 0) - (rest < 0));
}

/* The encoding of magnitude * 2^(position - 1074), or more than that of infinity. */
static inline uint64_t encode(wide_t magnitude, int position, format_t format)
{
    uint64_t high = (uint64_t)(magnitude >> 64);
    int top = high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll((uint64_t)magnitude);
    int unit = position + top - format.fraction_bits;
    if (unit < format.origin)
        unit = format.origin;
    int dropped = unit - position;
    if (dropped > top + 1)
        return 0;
    wide_t just_under_half = ((wide_t)1 << (dropped - 1)) - 1, odd = (magnitude >> dropped) & 1;
    uint64_t significand = (uint64_t)((magnitude + just_under_half + odd) >> dropped);
    /* The hidden bit, and a carry out of it, each raise the exponent by one. */
    return ((uint64_t)(unit - format.origin) << format.fraction_bits) + significand;
}

__attribute__((always_inline)) static inline uint64_t rounded_bits(const comm_exact_t *sum, format_t format)
{
    const uint64_t sign = (uint64_t)1 << (format.fraction_bits + format.exponent_bits);
    const uint64_t infinity = sign - ((uint64_t)1 << format.fraction_bits);
    const uint64_t nan = infinity | (uint64_t)1 << (format.fraction_bits - 1);
    if (!lc_exact_is_sound(sum))
        return nan;

    int64_t digits[COMM_EXACT_LIMBS], flags = sum->flags;
    int begin = lc_exact_begin(sum), end = balance(sum, digits, &flags);
    if ((flags & LC_EXACT_NAN) == LC_EXACT_NAN)
        return nan;
    if (flags & LC_EXACT_NAN)
        return flags & LC_EXACT_MINUS_INFINITY ? sign | infinity : infinity;
    if (end <= begin)
        return flags == LC_EXACT_MINUS_ZERO ? sign : 0;

    wide_t leading = leading_bits(digits, begin, end);
    uint64_t bits = encode(leading < 0 ? -leading : leading, (end - 3) * LC_EXACT_DIGIT_BITS - 1, format);
    return (leading < 0 ? sign : 0) | (bits < infinity ? bits : infinity);
}

double comm_exact_double(const comm_exact_t *sum)
{
    uint64_t bits = rounded_bits(sum, (format_t){52, 11, 0});
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float comm_exact_float(const comm_exact_t *sum)
{
    uint32_t bits = (uint32_t)rounded_bits(sum, (format_t){23, 8, LC_EXACT_FLOAT_ORIGIN});
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
