#include "device_reduce/reduce_kernel.h"
#include "exact/round.h"

#include <math.h>

/* The most levels that a tree in combine_word can have. Arrays are combined in groups, so that one tree has only about
 * the square root of the number of ranks, which is below 2^31. */
enum { DEEPEST_TREE = 17 };

typedef struct {
    size_t first, count;
} span_t;

COMM_BODY span_t words_of_block(const lc_reduce_args_t *args, comm_thread_t self)
{
    size_t first = (size_t)self.block * LC_WORDS_PER_BLOCK, left = args->words - first;
    span_t span = {first, left < LC_WORDS_PER_BLOCK ? left : (size_t)LC_WORDS_PER_BLOCK};
    return span;
}

/* Returns the address of array `index`, which is a destination if `posts` is set and else a source. A direct link
 * alternates between two slots, by the parity of its count of exchanges. That count rises only after this rank has
 * written its array, so a destination is the slot for the count plus one. */
COMM_BODY char *array_at(const lc_reduce_args_t *args, uint32_t index, bool posts)
{
    if (!args->slots)
        return args->base + index * args->words * args->word_bytes;
    const lc_reduce_slot_t *slot = &args->slots[index];
    return slot->slots[(*slot->count + posts) & 1];
}

COMM_BODY uint64_t load_word(const lc_reduce_args_t *args, const void *array, size_t word)
{
    return args->word_bytes == 8   ? ((const uint64_t *)array)[word]
           : args->word_bytes == 4 ? ((const uint32_t *)array)[word]
                                   : ((const uint8_t *)array)[word];
}

COMM_BODY void store_word(const lc_reduce_args_t *args, void *array, size_t word, uint64_t value)
{
    if (args->word_bytes == 8)
        ((uint64_t *)array)[word] = value;
    else if (args->word_bytes == 4)
        ((uint32_t *)array)[word] = (uint32_t)value;
    else
        ((uint8_t *)array)[word] = (uint8_t)value;
}

/* Returns one word of this rank's array. For exact sums the array is read from the adders. Each sum starts with one
 * word for each of its flag bits, so that the ranks' flags can be combined by addition, and its limbs follow. */
COMM_BODY uint64_t own_word(const lc_reduce_args_t *args, size_t word)
{
    if (!args->adders)
        return load_word(args, args->user, word);
    const lc_adder_total_t *total = &args->adders[word / LC_WORDS_PER_SUM]->total;
    word %= LC_WORDS_PER_SUM;
    return word < LC_EXACT_FLAG_BITS ? total->flags >> word & 1 : total->limbs[word - LC_EXACT_FLAG_BITS];
}

/* The body of the kernel that comm_start queues. Its three phases copy this rank's array to all destinations, reset the
 * adders to zero, and signal the peers. */
COMM_BODY void post(const lc_reduce_args_t *args, comm_thread_t self)
{
    bool *is_last = (bool *)self.shared;
    span_t span = words_of_block(args, self);
    if (self.phase == 0 && !lc_is_broken(&args->signals)) {
        for (uint32_t item = self.thread; item < span.count * args->arrays; item += LC_REDUCE_THREADS) {
            size_t word = span.first + item % (uint32_t)span.count;
            store_word(args, array_at(args, item / (uint32_t)span.count, true), word, own_word(args, word));
        }
    } else if (self.phase == 1) {
        for (size_t word = span.first + self.thread; args->adders && word < span.first + span.count;
             word += LC_REDUCE_THREADS)
            if (word % LC_WORDS_PER_SUM <= COMM_EXACT_LIMBS)
                ((unsigned long long *)&args->adders[word / LC_WORDS_PER_SUM]->total)[word % LC_WORDS_PER_SUM] = 0;
        if (self.thread == 0)
            *is_last = args->flag_count && lc_is_last_block(&args->signals, self);
    } else if (self.phase == 2 && *is_last) {
        lc_signal_peers(&args->signals, args->flags, args->flag_count, self);
    }
}

COMM_KERNEL(lc_post_kernel, post, lc_reduce_args_t, sizeof(bool), 3)

/* As on the host, every NaN becomes the same quiet NaN, and -0 is less than +0. */
#define DEFINE_REAL_OPERATOR(name, real_t, bits_t, quiet_nan)                                                          \
    COMM_BODY bits_t name(comm_op_t op, bits_t left, bits_t right)                                                     \
    {                                                                                                                  \
        real_t x, y;                                                                                                   \
        memcpy(&x, &left, sizeof x);                                                                                   \
        memcpy(&y, &right, sizeof y);                                                                                  \
        if (op == COMM_MIN || op == COMM_MAX)                                                                          \
            return isnan(x) || isnan(y)          ? (quiet_nan)                                                         \
                   : x == y                      ? (op == COMM_MIN ? left | right : left & right)                      \
                   : (x < y) == (op == COMM_MIN) ? left                                                                \
                                                 : right;                                                              \
        x = op == COMM_SUM ? x + y : x * y;                                                                            \
        memcpy(&left, &x, sizeof x);                                                                                   \
        return isnan(x) ? (quiet_nan) : left;                                                                          \
    }

DEFINE_REAL_OPERATOR(apply_to_floats, float, uint32_t, 0x7fc00000U)
DEFINE_REAL_OPERATOR(apply_to_doubles, double, uint64_t, 0x7ff8000000000000U)

COMM_BODY uint64_t apply(const lc_reduce_args_t *args, uint64_t left, uint64_t right)
{
    comm_op_t op = args->op;
    if (args->type == COMM_DOUBLE)
        return apply_to_doubles(op, left, right);
    if (args->type == COMM_FLOAT)
        return apply_to_floats(op, (uint32_t)left, (uint32_t)right);
    if (op == COMM_MIN || op == COMM_MAX) {
        uint64_t sign = args->type == COMM_INT64 ? (uint64_t)1 << 63 : args->type == COMM_INT32 ? 1U << 31 : 0;
        return ((left ^ sign) < (right ^ sign)) == (op == COMM_MIN) ? left : right;
    }
    return op == COMM_SUM       ? left + right
           : op == COMM_PRODUCT ? left * right
           : op == COMM_AND     ? left & right
           : op == COMM_OR      ? left | right
                                : left ^ right;
}

/* Combines word number `word` of the source arrays first, first + step, first + 2 * step and so on, below `end`. They
 * are paired in a balanced tree: five arrays are combined as ((0 1) (2 3)) 4. */
COMM_BODY uint64_t combine_word(const lc_reduce_args_t *args, size_t word, uint32_t first, uint32_t end, uint32_t step)
{
    uint64_t subtrees[DEEPEST_TREE], value = 0;
    int depth = 0;
    for (uint32_t i = 0; first + i * step < end; i++) {
        value = load_word(args, array_at(args, first + i * step, false), word);
        for (uint32_t pairs = i; pairs & 1; pairs >>= 1)
            value = apply(args, subtrees[--depth], value);
        subtrees[depth++] = value;
    }
    for (depth--; depth > 0;)
        value = apply(args, subtrees[--depth], value);
    return value;
}

COMM_BODY void combine_groups(const lc_reduce_args_t *args, span_t span, unsigned thread)
{
    uint32_t groups = (args->arrays - 1) / args->group + 1;
    for (uint32_t item = thread; item < span.count * groups; item += LC_REDUCE_THREADS) {
        size_t word = span.first + item % (uint32_t)span.count;
        uint32_t first = item / (uint32_t)span.count * args->group;
        uint32_t end = args->arrays - first < args->group ? args->arrays : first + args->group;
        store_word(args, array_at(args, first, false), word, combine_word(args, word, first, end, 1));
    }
}

COMM_BODY void round_sum(const lc_reduce_args_t *args, int64_t *words, size_t index)
{
    int64_t flags = 0, *limbs = words + LC_EXACT_FLAG_BITS;
    COMM_UNROLL for (int bit = 0; bit < LC_EXACT_FLAG_BITS; bit++) flags |= (int64_t)(words[bit] != 0) << bit;
    if (args->rounds_to_float)
        ((uint32_t *)args->user)[index] = lc_exact_round_to_float(limbs, 0, COMM_EXACT_LIMBS, flags, limbs);
    else
        ((uint64_t *)args->user)[index] = lc_exact_round_to_double(limbs, 0, COMM_EXACT_LIMBS, flags, limbs);
}

/* The body of the kernel that comm_wait queues. Its four phases wait for the peers, combine the source arrays within
 * each group, combine the groups' results, and round exact sums. If waiting for a peer has failed, the user's result is
 * left unchanged. */
COMM_BODY void combine(const lc_reduce_args_t *args, comm_thread_t self)
{
    int64_t *sums = (int64_t *)self.shared;
    span_t span = words_of_block(args, self);
    if (self.phase == 0) {
        lc_await_peers(&args->signals, args->flags, args->flag_count, self);
    } else if (self.phase == 1 && args->group > 1) {
        combine_groups(args, span, self.thread);
    } else if (self.phase == 2) {
        bool broken = lc_is_broken(&args->signals);
        for (size_t i = self.thread; i < span.count; i += LC_REDUCE_THREADS) {
            uint64_t value = combine_word(args, span.first + i, 0, args->arrays, args->group);
            if (args->adders)
                sums[i] = (int64_t)value;
            else if (!broken)
                store_word(args, args->user, span.first + i, value);
        }
    } else if (self.phase == 3 && args->adders && self.thread < span.count / LC_WORDS_PER_SUM &&
               !lc_is_broken(&args->signals)) {
        round_sum(args, &sums[self.thread * LC_WORDS_PER_SUM], span.first / LC_WORDS_PER_SUM + self.thread);
    }
}

COMM_KERNEL(lc_combine_kernel, combine, lc_reduce_args_t, LC_WORDS_PER_BLOCK * sizeof(int64_t), 4)
