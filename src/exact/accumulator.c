/* The exact accumulator: single terms, carries, merging and rounding. All of it is integer arithmetic, which no
 * compiler flag or floating-point mode can change. */
#include "core/error.h"
#include "exact/limbs.h"
#include "exact/round.h"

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

double comm_exact_double(const comm_exact_t *sum)
{
    int64_t digits[COMM_EXACT_LIMBS];
    sum = lc_exact_is_sound(sum) ? sum : &not_a_number;
    uint64_t bits = lc_exact_round_to_double(sum->limbs, lc_exact_begin(sum), (int)sum->end, sum->flags, digits);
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
