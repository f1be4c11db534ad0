/* What the private members of comm_exact_t mean, and the functions that maintain them.
 *
 * Only the limbs from lc_exact_begin() to `end` - 1 can be nonzero. They are called the window. Merging, rounding and
 * sending touch only the window, so their cost follows the range of the data. The window's start is stored as `depth`,
 * which is COMM_EXACT_LIMBS minus the start, so that an accumulator of all zero bytes has an empty window. `load`
 * counts the terms since carries were last propagated: no limb exceeds load * 2^32 in magnitude. `flags` records the
 * kinds of term seen, with the bits defined in term.h. */
#ifndef LC_EXACT_LIMBS_H
#define LC_EXACT_LIMBS_H

#include "core/error.h"
#include "exact/term.h"

#include <string.h>

/* Propagates the carries. Every limb then fits an int32_t, and the window has no zero limb at either end. */
void lc_exact_carry(comm_exact_t *sum);

/* Returns whether `sum` looks like an initialised accumulator. It is false for NULL, for most accumulators that were
 * never cleared, and for all whose range of used limbs would lie outside the array. */
static inline bool lc_exact_is_sound(const comm_exact_t *sum)
{
    return sum && (uint64_t)sum->end <= COMM_EXACT_LIMBS && (uint64_t)sum->depth <= COMM_EXACT_LIMBS;
}

static inline int lc_exact_check(const comm_t *comm, const char *call, const char *name, const comm_exact_t *sum)
{
    if (lc_exact_is_sound(sum))
        return COMM_OK;
    return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s %s", name,
                   sum ? "was never cleared; start it as {0}, or call comm_exact_clear" : "is NULL");
}

static inline int lc_exact_begin(const comm_exact_t *sum)
{
    return COMM_EXACT_LIMBS - (int)sum->depth;
}

/* Extends the sum's window of used limbs to include limbs `begin` to `end` - 1. */
static inline void lc_exact_widen(comm_exact_t *sum, int64_t begin, int64_t end)
{
    if (COMM_EXACT_LIMBS - begin > sum->depth)
        sum->depth = COMM_EXACT_LIMBS - begin;
    if (end > sum->end)
        sum->end = end;
}

/* Counts `load` more terms, and propagates the carries before any limb can overflow. */
static inline void lc_exact_add_load(comm_exact_t *sum, int64_t load)
{
    sum->load += load;
    if (sum->load >= LC_EXACT_MAX_LOAD)
        lc_exact_carry(sum);
}

static inline void lc_exact_add_term(comm_exact_t *sum, lc_exact_term_t term)
{
    sum->flags |= term.flags;
    if (term.value == 0)
        return;
    lc_exact_digits_t split = lc_exact_digits(term);
    int64_t *limbs = sum->limbs + split.first;
    limbs[0] += split.digits[0];
    limbs[1] += split.digits[1];
    limbs[2] += split.digits[2];
    lc_exact_widen(sum, split.first, split.first + LC_EXACT_TERM_LIMBS);
    lc_exact_add_load(sum, 1);
}

static inline uint64_t lc_double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#endif
