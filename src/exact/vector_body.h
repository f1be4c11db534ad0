/* Defines add_terms(), which adds an array to an exact accumulator with SIMD instructions. One file for each
 * instruction set includes this header, after it has defined these macros:
 *
 *   LANES                        doubles per vector
 *   TARGET                       the function attribute that enables the instruction set
 *   IN_REGISTER                  the asm constraint for a vector that is read and written
 *   MAX_WORDS, MIN_WORDS (a, b)  optionally, instructions for the maximum and minimum of signed 32-bit lanes
 *
 * Terms are copied to the stack a block at a time, which also finds the highest and the lowest bit that any of them
 * has. That range is cut into bins of 52 bits, and each bin is summed in integers. Adding 1.5 * 2^52 times a bin's unit
 * to a term rounds the term to a whole number of units, and leaves that number in the low bits of the result. What the
 * rounding left over is exact, and goes on to the next bin. So the accumulator is touched once for each bin of a block,
 * and not once for each term. A bit's position counts from the accumulator's lowest bit, 2^-1074. */
#include "exact/limbs.h"
#include "exact/vector.h"

#include <float.h>

_Static_assert(FLT_EVAL_METHOD != 2, "exact sums need doubles to be computed as doubles");

#define KERNEL static inline __attribute__((always_inline)) TARGET

#ifdef __clang__
#define UNROLLED_FOR _Pragma("unroll") for
#else
#define UNROLLED_FOR _Pragma("GCC unroll 8") for
#endif

/* Hides where a value came from, so that -ffast-math can neither regroup nor fuse across it. */
#define OPAQUE(value) __asm__("" : IN_REGISTER(value))

enum {
    BLOCK = 512, /* terms in a block; with more than 2^11, a bin's total could overflow */
    /* Each step of a loop takes this many vectors, so that their chains of dependent additions overlap. */
    GROUP = LANES > 2 ? 2 : 4,
    STEP = GROUP * LANES,
    LINE = 8, /* doubles per cache line */
    BIN_BITS = 52,
    PASS_BINS = 4,        /* the bins that one pass over a block sums, which is as many as fit in registers */
    MAX_BINS = 16,        /* if a block needs more bins than this, adding it term by term is faster */
    MAX_POSITION = 2044,  /* a bin at a higher bit position could overflow when it rounds a term */
    MIN_VECTOR_TERMS = 16 /* fewer terms than this are added one by one; it must be at least STEP */
};

typedef double doubles_t __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits_t __attribute__((vector_size(8 * LANES)));
typedef int32_t words_t __attribute__((vector_size(8 * LANES)));

#ifndef MAX_WORDS
#define MAX_WORDS(a, b) ((b) ^ (((a) ^ (b)) & ((a) > (b))))
#define MIN_WORDS(a, b) ((b) ^ (((a) ^ (b)) & ((a) < (b))))
#endif

#define SIGN_BIT ((uint64_t)1 << 63)

/* The largest and the smallest nonzero magnitude seen in each SIMD lane, as bit patterns. Only the upper 32 bits of
 * each, which hold the exponent, matter. `least` holds the pattern minus 1, with the sign bit flipped. Compared as
 * signed integers, such values sort as the magnitudes do, except that a zero sorts last and is the only one that isn't
 * negative. */
typedef struct {
    words_t most, least;
} extremes_t;

typedef struct {
    doubles_t terms[BLOCK / LANES];
    size_t count; /* the number of terms, which is a multiple of STEP */
    bool all_zero;
    int top;    /* every term's magnitude is below 2^51 times the bit at this position */
    int bottom; /* no term has a bit below this position */
    /* Where the next block of terms begins in each of the two input arrays, which are the same array unless this is a
     * dot product. That memory is prefetched while this block is summed, unless `ahead_step` is 0. */
    const char *ahead[2];
    size_t ahead_step;
} terms_block_t;

KERNEL double element(const void *array, ptrdiff_t index, bool is_float)
{
    return is_float ? (double)((const float *)array)[index] : ((const double *)array)[index];
}

KERNEL uint64_t term_bits(const lc_exact_source_t *source, size_t index)
{
    ptrdiff_t at = (ptrdiff_t)index, partner = source->form == LC_EXACT_DOT_IMAG ? at ^ 1 : at;
    if (source->form == LC_EXACT_ARRAY || source->form == LC_EXACT_STRIDED)
        return lc_double_bits(element(source->x, at * source->stride, source->is_float));
    double product = element(source->x, at, source->is_float) * element(source->y, partner, source->is_float);
    return lc_double_bits(product) ^ (partner < at ? SIGN_BIT : 0);
}

/* Loads one vector of elements from `index` on, as doubles. If `swap` is 1, each even element changes places with the
 * next. The code goes lane by lane, and compilers turn it into one load, conversion or shuffle where the CPU has
 * one. */
KERNEL void load(doubles_t *vector, const void *array, size_t index, ptrdiff_t stride, int swap, bool is_float)
{
    double lanes[LANES];
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        lanes[lane] = element(array, ((ptrdiff_t)index + (lane ^ swap)) * stride, is_float);
    memcpy(vector, lanes, sizeof lanes);
}

KERNEL void load_terms(doubles_t *terms, const lc_exact_source_t *source, size_t index, lc_exact_form_t form,
                       bool is_float)
{
    load(terms, source->x, index, form == LC_EXACT_STRIDED ? source->stride : 1, 0, is_float);
    if (form == LC_EXACT_DOT || form == LC_EXACT_DOT_IMAG) {
        doubles_t factors;
        load(&factors, source->y, index, 1, form == LC_EXACT_DOT_IMAG, is_float);
        *terms *= factors;
    }
    OPAQUE(*terms);
    if (form == LC_EXACT_DOT_IMAG) {
        bits_t odd_signs = {0};
        UNROLLED_FOR (int lane = 1; lane < LANES; lane += 2)
            odd_signs[lane] = SIGN_BIT;
        *terms = (doubles_t)((bits_t)*terms ^ odd_signs);
    }
}

KERNEL void begin_extremes(extremes_t *extremes)
{
    extremes->most = (words_t){0};
    extremes->least = extremes->most + INT32_MAX;
}

KERNEL void note_extremes(extremes_t *extremes, const doubles_t *terms)
{
    bits_t magnitudes = (bits_t)*terms & ~SIGN_BIT;
    extremes->most = (words_t)MAX_WORDS(extremes->most, (words_t)magnitudes);
    extremes->least = (words_t)MIN_WORDS(extremes->least, (words_t)(magnitudes + ~SIGN_BIT));
}

KERNEL void set_span(terms_block_t *block, const extremes_t *extremes)
{
    int64_t most = 0, least = INT64_MAX;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
        int64_t high = (int64_t)((bits_t)extremes->most)[lane], low = (int64_t)((bits_t)extremes->least)[lane];
        most = high > most ? high : most;
        least = low < least ? low : least;
    }
    int least_exponent = (int)(((uint64_t)least ^ SIGN_BIT) >> 52);
    block->all_zero = least >= 0;
    block->top = (int)(most >> 52) + 1;
    block->bottom = least_exponent > 0 ? least_exponent - 1 : 0;
}

KERNEL void stage_as(terms_block_t *block, const lc_exact_source_t *given, size_t first, lc_exact_form_t form,
                     bool is_float)
{
    const lc_exact_source_t source = *given;
    const size_t vectors = block->count / LANES;
    extremes_t extremes;
    begin_extremes(&extremes);
    for (size_t at = 0; at < vectors; at += GROUP) {
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++) {
            doubles_t terms;
            load_terms(&terms, &source, first + (at + i) * LANES, form, is_float);
            block->terms[at + i] = terms;
            note_extremes(&extremes, &terms);
        }
    }
    set_span(block, &extremes);
}

KERNEL void stage_form(terms_block_t *block, const lc_exact_source_t *source, size_t first, bool is_float)
{
    if (source->form == LC_EXACT_ARRAY)
        stage_as(block, source, first, LC_EXACT_ARRAY, is_float);
    else if (source->form == LC_EXACT_STRIDED)
        stage_as(block, source, first, LC_EXACT_STRIDED, is_float);
    else if (source->form == LC_EXACT_DOT)
        stage_as(block, source, first, LC_EXACT_DOT, is_float);
    else
        stage_as(block, source, first, LC_EXACT_DOT_IMAG, is_float);
}

KERNEL void stage(terms_block_t *block, const lc_exact_source_t *source, size_t first)
{
    if (source->is_float)
        stage_form(block, source, first, true);
    else
        stage_form(block, source, first, false);

    size_t next = first + block->count, size = source->is_float ? sizeof(float) : sizeof(double);
    bool fetch = source->form != LC_EXACT_STRIDED && source->count - next >= block->count;
    block->ahead[0] = (const char *)source->x + (fetch ? next * size : 0);
    block->ahead[1] = (const char *)source->y + (fetch ? next * size : 0);
    block->ahead_step = fetch ? LINE * size : 0;
}

KERNEL int bin_position(const terms_block_t *block, int bin)
{
    int position = block->top - bin * BIN_BITS;
    return position > 0 ? position : 0;
}

/* Returns the bits of the double that is 1.5 * 2^52 times the accumulator's bit at `position`. */
KERNEL uint64_t offset_bits(int position)
{
    return (uint64_t)(position + 1) << 52 | (uint64_t)1 << 51;
}

/* Rounds the terms to the precision of one bin, adds them to that bin's total, and replaces each term by its
 * remainder. */
KERNEL void extract(doubles_t *terms, bits_t *total, const doubles_t *offset)
{
    doubles_t shifted = *terms + *offset;
    OPAQUE(shifted);
    *total += (bits_t)shifted;
    doubles_t taken = shifted - *offset;
    OPAQUE(taken);
    *terms -= taken;
    OPAQUE(*terms);
}

KERNEL void add_bin(comm_exact_t *sum, const bits_t *total, int position, size_t count)
{
    uint64_t units = 0 - count * offset_bits(position);
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        units += (*total)[lane];
    lc_exact_add_term(sum, (lc_exact_term_t){(int64_t)units, position, LC_EXACT_ORDINARY});
}

/* Sums the block's highest `bins` bins, and adds them to the accumulator. With `keep`, each term of the block is
 * replaced by what those bins left over, for another pass. */
KERNEL void add_bins(comm_exact_t *sum, terms_block_t *block, int bins, bool keep)
{
    const size_t count = block->count, step = block->ahead_step;
    const char *x = block->ahead[0], *y = block->ahead[1];
    doubles_t offsets[PASS_BINS];
    bits_t totals[PASS_BINS];
    extremes_t extremes;
    begin_extremes(&extremes);
    UNROLLED_FOR (int bin = 0; bin < bins; bin++) {
        totals[bin] = (bits_t){0};
        offsets[bin] = (doubles_t)(totals[bin] + offset_bits(bin_position(block, bin)));
    }
    for (size_t at = 0; at < count / LANES; at += GROUP) {
        doubles_t terms[GROUP];
        UNROLLED_FOR (int line = 0; line < STEP; line += LINE, x += step, y += step) {
            __builtin_prefetch(x);
            __builtin_prefetch(y);
        }
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++)
            terms[i] = block->terms[at + i];
        UNROLLED_FOR (int bin = 0; bin < bins; bin++) {
            UNROLLED_FOR (size_t i = 0; i < GROUP; i++)
                extract(&terms[i], &totals[bin], &offsets[bin]);
        }
        if (!keep)
            continue;
        UNROLLED_FOR (size_t i = 0; i < GROUP; i++) {
            block->terms[at + i] = terms[i];
            note_extremes(&extremes, &terms[i]);
        }
    }
    UNROLLED_FOR (int bin = 0; bin < bins; bin++)
        add_bin(sum, &totals[bin], bin_position(block, bin), count);
    if (keep)
        set_span(block, &extremes);
}

KERNEL void add_staged_term(comm_exact_t *sum, const terms_block_t *block, size_t index)
{
    uint64_t bits;
    memcpy(&bits, (const char *)block->terms + index * sizeof bits, sizeof bits);
    lc_exact_add_term(sum, lc_exact_of_double_bits(bits));
}

KERNEL int bins_needed(const terms_block_t *block)
{
    return 1 + (block->top - block->bottom + BIN_BITS - 1) / BIN_BITS;
}

KERNEL void add_block(comm_exact_t *sum, terms_block_t *block)
{
    if (block->all_zero) { /* only the signs of the zeros can matter */
        for (size_t i = 0; i < block->count && !(sum->flags & LC_EXACT_ORDINARY); i++)
            add_staged_term(sum, block, i);
        return;
    }
    if (block->top > MAX_POSITION || bins_needed(block) > MAX_BINS) { /* infinities and NaN come here too */
        for (size_t i = 0; i < block->count; i++)
            add_staged_term(sum, block, i);
        return;
    }
    while (bins_needed(block) > PASS_BINS) {
        add_bins(sum, block, PASS_BINS, true);
        if (block->all_zero)
            return;
    }
    if (bins_needed(block) <= 2)
        add_bins(sum, block, 2, false);
    else if (bins_needed(block) == 3)
        add_bins(sum, block, 3, false);
    else
        add_bins(sum, block, PASS_BINS, false);
}

static TARGET void add_terms(comm_exact_t *sum, const lc_exact_source_t *source)
{
    terms_block_t block;
    size_t done = 0;
    while (source->count - done >= MIN_VECTOR_TERMS) {
        size_t left = source->count - done;
        block.count = left < BLOCK ? left - left % STEP : BLOCK;
        stage(&block, source, done);
        add_block(sum, &block);
        done += block.count;
    }
    for (; done < source->count; done++)
        lc_exact_add_term(sum, lc_exact_of_double_bits(term_bits(source, done)));
}
