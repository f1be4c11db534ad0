/* An exact sum is a long fixed-point number, whose digits of 32 bits are called limbs. Adding each term to the limbs
 * would be slow. So each thread keeps four doubles, called bins, that stand for four neighbouring limbs.
 *
 * A bin starts as a large constant, its bias. When a term is added to the bin, rounding therefore keeps only those bits
 * of the term that belong to the bin's limb or lie above it. The part that was rounded off goes on to the next lower
 * bin. That is exact, and takes a dozen additions for each term. The rare bits that no bin holds are added to the limbs
 * in shared memory as integers. Integer additions commute, so the order of the threads can't change the sum. */
#include "exact/adder_kernel.h"
#include "exact/term.h"

#include <string.h>

enum {
    BINS = 4,
    WARP = 32,
    HIGHEST_TOP = 63, /* the highest limb that a bin can stand for, since a higher bias would overflow */
    /* A thread empties its bins into the limbs after this many batches. The top bin takes terms of up to 41 bits, and
     * has room for a total of 50 bits. */
    BATCHES_PER_FLUSH = 64,
    BLOCK_BATCH = LC_ADDER_THREADS * LC_ADDER_BATCH
};

enum { CLEAR, ADD, MERGE_LANES, PASS_ON, COUNT, COLLECT, PUBLISH, PHASES };

#define SIGN_BIT ((uint64_t)1 << 63)

typedef struct {
    double values[BINS]; /* bin k stands for limb `top` - k */
    int top, batches;
    int limit;         /* the highest exponent field of a term that fits the bins; -1 before the first term */
    uint64_t ordinary; /* nonzero once there has been a term other than -0 */
} bins_t;

/* A thread block's shared memory. Each of a warp's 32 threads adds to a different entry of `lanes`, so that the atomic
 * additions of one warp never collide. */
typedef struct {
    lc_adder_total_t lanes[WARP], merged;
    bool is_last;
} block_totals_t;

#ifdef __CUDACC__
#define ATOMIC_ADD(at, value) atomicAdd(at, value)
#define ATOMIC_OR(at, value) atomicOr(at, value)
#define PRODUCT(a, b) __dmul_rn(a, b)
#else
#define ATOMIC_ADD(at, value) __atomic_fetch_add(at, value, __ATOMIC_RELAXED)
#define ATOMIC_OR(at, value) __atomic_fetch_or(at, value, __ATOMIC_RELAXED)
#define PRODUCT(a, b) ((a) * (b))
#endif

typedef unsigned __attribute__((may_alias)) half_t;

COMM_BODY uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

COMM_BODY double with_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

COMM_BODY int exponent_of(double value)
{
    return (int)(bits_of(value) >> 52) & 0x7ff;
}

/* Adds `value` to a limb in shared memory atomically, as two halves of 32 bits. Shared memory has an instruction for
 * adding 32 bits, whereas 64 would take a loop of compare-and-swap. */
COMM_BODY void add_to_limb(lc_adder_total_t *lane, int limb, int64_t value)
{
    half_t *halves = (half_t *)&lane->limbs[limb];
    unsigned low = (unsigned)value;
    unsigned high = (unsigned)((uint64_t)value >> 32) + (low && ATOMIC_ADD(&halves[0], low) + low < low);
    if (high)
        ATOMIC_ADD(&halves[1], high);
}

COMM_RARE_BODY void add_as_integers(lc_adder_total_t *lane, double value)
{
    lc_exact_term_t term = lc_exact_of_double_bits(bits_of(value));
    lc_exact_digits_t split = lc_exact_digits(term);
    ATOMIC_OR((half_t *)&lane->flags, (unsigned)term.flags);
    COMM_UNROLL for (int i = 0; i < LC_EXACT_TERM_LIMBS; i++) add_to_limb(lane, split.first + i, split.digits[i]);
}

/* A bin is a double that sums the terms' bits for one limb. Returns the bit pattern of its starting value, the bias,
 * which is 1.5 * 2^52 times the value of the lowest bit of `limb`. The double's last bit then has that same value, so
 * adding a term to the bin rounds off whatever lies below the limb. */
COMM_BODY uint64_t bias_of(int limb)
{
    return (uint64_t)(LC_EXACT_DIGIT_BITS * limb + 1) << 52 | (uint64_t)1 << 51;
}

COMM_RARE_BODY void flush_bin(lc_adder_total_t *lane, int limb, double bin)
{
    int64_t value = (int64_t)(bits_of(bin) - bias_of(limb));
    add_to_limb(lane, limb, value & UINT32_MAX);
    add_to_limb(lane, limb + 1, value >> LC_EXACT_DIGIT_BITS);
}

COMM_BODY void flush(const bins_t *bins, lc_adder_total_t *lane)
{
    COMM_UNROLL for (int k = 0; k < BINS; k++) if (bins->limit >= 0) flush_bin(lane, bins->top - k, bins->values[k]);
}

/* Empties the bins into the limbs, and assigns them to the limbs that suit terms of this exponent. Such a term takes at
 * most 36 of the top bin's 41 bits, which leaves room for somewhat larger ones. */
COMM_BODY void move_bins(bins_t *bins, lc_adder_total_t *lane, int exponent)
{
    flush(bins, lane);
    int top = (exponent + 16 + LC_EXACT_DIGIT_BITS - 1) / LC_EXACT_DIGIT_BITS;
    bins->top = top < BINS - 1 ? BINS - 1 : top > HIGHEST_TOP ? HIGHEST_TOP : top;
    bins->limit = LC_EXACT_DIGIT_BITS * bins->top - 11;
    bins->batches = 0;
    COMM_UNROLL for (int k = 0; k < BINS; k++) bins->values[k] = with_bits(bias_of(bins->top - k));
}

COMM_BODY void add_batch(bins_t *bins, lc_adder_total_t *lane, double *terms)
{
    uint32_t largest = 0;
    COMM_UNROLL for (int i = 0; i < LC_ADDER_BATCH; i++)
    {
        uint32_t upper = (uint32_t)(bits_of(terms[i]) >> 32) & INT32_MAX;
        largest = upper > largest ? upper : largest;
        bins->ordinary |= bits_of(terms[i]) ^ SIGN_BIT;
    }
    int exponent = (int)(largest >> 20);
    if (exponent > bins->limit || bins->batches == BATCHES_PER_FLUSH) {
        move_bins(bins, lane, exponent);
        COMM_UNROLL for (int i = 0; i < LC_ADDER_BATCH; i++) if (exponent_of(terms[i]) > bins->limit)
        {
            add_as_integers(lane, terms[i]);
            terms[i] = 0;
        }
    }
    bins->batches++;
    uint64_t left_over = 0;
    COMM_UNROLL for (int i = 0; i < LC_ADDER_BATCH; i++)
    {
        COMM_UNROLL for (int k = 0; k < BINS; k++)
        {
            double sum = bins->values[k] + terms[i];
            terms[i] -= sum - bins->values[k];
            bins->values[k] = sum;
        }
        left_over |= bits_of(terms[i]);
    }
    if (left_over & ~SIGN_BIT) {
        COMM_UNROLL for (int i = 0; i < LC_ADDER_BATCH; i++) if (terms[i] != 0) add_as_integers(lane, terms[i]);
    }
}

COMM_BODY double real_at(const void *array, bool is_float, ptrdiff_t index)
{
    return is_float ? (double)((const float *)array)[index] : ((const double *)array)[index];
}

COMM_BODY double term_at(const lc_exact_source_t *source, lc_exact_form_t form, bool is_float, bool is_norm,
                         size_t index)
{
    double x =
        real_at(source->x, is_float, form == LC_EXACT_STRIDED ? (ptrdiff_t)index * source->stride : (ptrdiff_t)index);
    if (form == LC_EXACT_DOT)
        return PRODUCT(x, is_norm ? x : real_at(source->y, is_float, (ptrdiff_t)index));
    if (form == LC_EXACT_DOT_IMAG)
        return with_bits(bits_of(PRODUCT(x, real_at(source->y, is_float, (ptrdiff_t)(index ^ 1)))) ^ (uint64_t)index
                                                                                                         << 63);
    return x;
}

/* Loads a thread's next LC_ADDER_BATCH terms, from index `first` on. The last three arguments are constants, so that
 * each kind of term is compiled into a loop of its own. */
COMM_BODY void load_batch(const lc_exact_source_t *source, size_t first, double *terms, lc_exact_form_t form,
                          bool is_float, bool is_norm)
{
    if (first + BLOCK_BATCH - LC_ADDER_THREADS < source->count) {
        COMM_UNROLL for (size_t i = 0; i < LC_ADDER_BATCH; i++) terms[i] =
            term_at(source, form, is_float, is_norm, first + i * LC_ADDER_THREADS);
        return;
    }
    /* The last batch is padded with -0, which changes no sum that has at least one real term. */
    COMM_UNROLL for (size_t i = 0; i < LC_ADDER_BATCH; i++)
    {
        size_t index = first + i * LC_ADDER_THREADS;
        terms[i] = index < source->count ? term_at(source, form, is_float, is_norm, index) : with_bits(SIGN_BIT);
    }
}

COMM_BODY void load_any_batch(const lc_exact_source_t *source, size_t first, double *terms, bool is_float)
{
    if (source->form == LC_EXACT_DOT && source->x == source->y)
        load_batch(source, first, terms, LC_EXACT_DOT, is_float, true);
    else if (source->form == LC_EXACT_DOT)
        load_batch(source, first, terms, LC_EXACT_DOT, is_float, false);
    else if (source->form == LC_EXACT_ARRAY)
        load_batch(source, first, terms, LC_EXACT_ARRAY, is_float, false);
    else if (source->form == LC_EXACT_DOT_IMAG)
        load_batch(source, first, terms, LC_EXACT_DOT_IMAG, is_float, false);
    else
        load_batch(source, first, terms, LC_EXACT_STRIDED, is_float, false);
}

COMM_BODY void add_share(const lc_exact_source_t *source, comm_thread_t self, lc_adder_total_t *lane)
{
    bins_t bins = {{0, 0, 0, 0}, 0, 0, -1, 0};
    for (size_t first = (size_t)self.block * BLOCK_BATCH + self.thread; first < source->count;
         first += (size_t)self.blocks * BLOCK_BATCH) {
        double terms[LC_ADDER_BATCH];
        if (source->is_float)
            load_any_batch(source, first, terms, true);
        else
            load_any_batch(source, first, terms, false);
        add_batch(&bins, lane, terms);
    }
    flush(&bins, lane);
    if (bins.limit >= 0)
        ATOMIC_OR((half_t *)&lane->flags, bins.ordinary ? LC_EXACT_ORDINARY : LC_EXACT_MINUS_ZERO);
}

/* The code below treats an lc_adder_total_t as an array of words: the flags, and then the limbs. Thread i of a block
 * handles word i. */
typedef unsigned long long word_t;
enum { WORDS = 1 + COMM_EXACT_LIMBS };

COMM_BODY word_t merge(word_t one, word_t other, unsigned word)
{
    return word ? one + other : one | other;
}

/* Returns word number `word` after one step of carrying: a limb keeps its low 32 bits, as a signed number, and gains
 * the carry from the limb below. The threads do this for all limbs at once. The top limb keeps all its bits, since it
 * has nowhere to carry to. */
COMM_BODY word_t carried(const word_t *words, unsigned word)
{
    int64_t own = (int64_t)words[word], below = word > 1 ? (int64_t)words[word - 1] : 0;
    return (word_t)((word == 0 || word == WORDS - 1 ? own : (int32_t)own) +
                    ((below - (int32_t)below) >> LC_EXACT_DIGIT_BITS));
}

COMM_BODY void pass_on_word(const lc_adder_args_t *args, block_totals_t *block, int phase, unsigned word)
{
    word_t *merged = (word_t *)&block->merged, *total = (word_t *)&args->state->total;
    word_t *this_launch = (word_t *)&args->state->this_launch;
    if (phase == MERGE_LANES) {
        word_t sum = 0;
        COMM_UNROLL for (int lane = 0; lane < WARP; lane++) sum =
            merge(sum, ((const word_t *)&block->lanes[lane])[word], word);
        merged[word] = sum;
    } else if (phase == PASS_ON) {
        word_t value = carried(merged, word);
        if (value && word)
            ATOMIC_ADD(&this_launch[word], value);
        else if (value)
            ATOMIC_OR(&this_launch[word], value);
    } else if (phase == COLLECT && block->is_last) {
        merged[word] = merge(total[word], ((const volatile word_t *)this_launch)[word], word);
        this_launch[word] = 0;
    } else if (phase == PUBLISH && block->is_last) {
        total[word] = carried(merged, word);
        if (args->copy)
            ((word_t *)args->copy)[word] = carried(merged, word);
    }
}

COMM_BODY void add_terms(const lc_adder_args_t *args, comm_thread_t self)
{
    block_totals_t *block = (block_totals_t *)self.shared;
    if (self.phase == CLEAR) {
        for (unsigned word = self.thread; word < WARP * WORDS; word += LC_ADDER_THREADS)
            ((word_t *)self.shared)[word] = 0;
    } else if (self.phase == ADD) {
        add_share(&args->source, self, &block->lanes[self.thread % WARP]);
    } else if (self.phase == COUNT && self.thread == 0) {
        block->is_last = self.blocks == 1 || comm_fetch_add(&args->state->blocks_done, 1) == self.blocks - 1;
        if (block->is_last)
            args->state->blocks_done = 0;
    } else if (self.thread < WORDS) {
        pass_on_word(args, block, self.phase, self.thread);
    }
}

COMM_KERNEL(lc_adder_kernel, add_terms, lc_adder_args_t, sizeof(block_totals_t), PHASES)
