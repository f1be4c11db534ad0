/* The exact accumulator: single terms, carries, merging and rounding. All of it is integer arithmetic, which no
 * compiler flag or floating-point mode can change. */
#include "core/error.h"
#include "exact/limbs.h"
#include "exact/round.h"

#include <float.h>

int comm_exact_clear(comm_exact_t *sum)
{
    LC_REQUIRE(NULL, __func__, sum);
    /* The asm hides the size from the compiler, which would turn a memset of a known size into a string instruction.
     * That instruction is slow to start. */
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

void lc_exact_carry(comm_exact_t *sum)
{
    int begin = lc_exact_begin(sum), end = lc_exact_balance(sum->limbs, begin, (int)sum->end, sum->limbs, &sum->flags);
    while (begin < end && sum->limbs[begin] == 0)
        begin++;
    sum->depth = begin < end ? COMM_EXACT_LIMBS - begin : 0;
    sum->end = begin < end ? end : 0;
    sum->load = 1;
}

static const comm_exact_t not_a_number = {.flags = LC_EXACT_NAN};

/* Returns the bits of the sum rounded to a double, in few instructions. It handles only the usual case: a finite sum
 * whose leading limb doesn't cancel, and that is far from overflow and underflow. It returns 0 for any other sum. */
static inline uint64_t round_usual_sum(const comm_exact_t *sum)
{
    enum { SPARE_BITS = 64 - DBL_MANT_DIG, HIGHEST_UNIT = 2044 };
    const int64_t *limbs = sum->limbs;
    int64_t top = sum->end - 1;
    while (top > 2 && limbs[top] == 0 && top > lc_exact_begin(sum))
        top--;
    if (top < 2 || sum->flags & LC_EXACT_NAN)
        return 0;
    /* The limbs below the top three matter only for their carry, and for whether any of their bits is set. If one is,
     * the lowest bit of `low` is set, which serves as the sticky bit in rounding. */
    int64_t carry = 0;
    uint32_t rest = 0;
    for (int64_t limb = lc_exact_begin(sum); limb < top - 2; limb++) {
        carry += limbs[limb];
        rest |= (uint32_t)carry;
        carry >>= LC_EXACT_DIGIT_BITS;
    }
    int64_t least = limbs[top - 2] + carry, middle = limbs[top - 1] + (least >> LC_EXACT_DIGIT_BITS);
    uint64_t high = (uint64_t)(limbs[top] + (middle >> LC_EXACT_DIGIT_BITS));
    uint64_t low = (uint64_t)middle << LC_EXACT_DIGIT_BITS | (uint32_t)least | (rest != 0);
    uint64_t sign = high & UINT64_C(1) << 63;
    if (sign) {
        high = ~high + (low == 0);
        low = -low;
    }
    uint64_t unit = (uint64_t)(top * LC_EXACT_DIGIT_BITS + SPARE_BITS);
    if (high == 0 && low >> (DBL_MANT_DIG + 1)) { /* the top limb held only the sign */
        high = low >> LC_EXACT_DIGIT_BITS;
        low <<= LC_EXACT_DIGIT_BITS;
        unit -= LC_EXACT_DIGIT_BITS;
    }
    if (high == 0 || high >> 63)
        return 0;
    int zeros = __builtin_clzll(high);
    uint64_t leading = high << zeros | low >> (64 - zeros) | (low << zeros != 0);
    /* `unit` becomes the position of the last bit that is kept. For a subnormal it wraps around, and so fails the
     * comparison with HIGHEST_UNIT below. */
    unit -= (uint64_t)zeros;
    uint64_t dropped = leading & ((1U << SPARE_BITS) - 1), kept = leading >> SPARE_BITS;
    kept += dropped + (kept & 1) > 1U << (SPARE_BITS - 1);
    /* The significand's leading bit, and any carry from rounding, each add one to the exponent field. */
    return unit <= HIGHEST_UNIT ? sign | ((unit << (DBL_MANT_DIG - 1)) + kept) : 0;
}

static __attribute__((noinline)) uint64_t round_any_sum(const comm_exact_t *sum)
{
    int64_t digits[COMM_EXACT_LIMBS];
    return lc_exact_round_to_double(sum->limbs, lc_exact_begin(sum), (int)sum->end, sum->flags, digits);
}

double comm_exact_double(const comm_exact_t *sum)
{
    sum = lc_exact_is_sound(sum) ? sum : &not_a_number;
    uint64_t bits = round_usual_sum(sum);
    bits = bits ? bits : round_any_sum(sum);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float comm_exact_float(const comm_exact_t *sum)
{
    int64_t digits[COMM_EXACT_LIMBS];
    sum = lc_exact_is_sound(sum) ? sum : &not_a_number;
    uint32_t bits = lc_exact_round_to_float(sum->limbs, lc_exact_begin(sum), (int)sum->end, sum->flags, digits);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
