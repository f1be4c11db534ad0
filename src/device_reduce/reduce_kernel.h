/* The two kernels of an allreduce on the GPU. lc_post_kernel copies this rank's array to one or more destination
 * arrays. lc_combine_kernel waits for the other ranks, and combines one or more source arrays into the result. It pairs
 * them in the same tree as the CPU's allreduce, so that both give the same bits. */
#ifndef LC_REDUCE_KERNEL_H
#define LC_REDUCE_KERNEL_H

#include "device/signals.h"
#include "exact/adder_kernel.h"
#include "exact/term.h"

enum { LC_REDUCE_THREADS = 128, LC_SUMS_PER_BLOCK = 16, LC_WORDS_PER_BLOCK = LC_SUMS_PER_BLOCK * LC_WORDS_PER_SUM };

/* Where one rank's array lies on a direct link, which alternates between two buffers. `count` points at the link's
 * count of exchanges. */
typedef struct {
    char *slots[2]; /* the array is at slots[*count % 2] */
    const uint32_t *count;
} lc_reduce_slot_t;

typedef struct {
    /* The arrays that the post kernel writes, or that the combine kernel reads. There are `arrays` of them. `slots`
     * locates each one, or if `slots` is NULL they lie one after another from `base`. */
    const lc_reduce_slot_t *slots;
    char *base;
    uint32_t arrays;
    /* The combine kernel first combines the source arrays in groups of this many, which is a power of two. Each group's
     * result overwrites the group's first array. */
    uint32_t group;

    size_t words;        /* the number of words in one array */
    uint32_t word_bytes; /* the size of a word: 4 or 8, or 1 for smaller types, which only the CPU combines */
    comm_type_t type;    /* the type of one word, which is half of a complex number */
    comm_op_t op;
    /* The user's `send` buffer for the post kernel, and the user's buffer for the result for the combine kernel. */
    void *user;
    /* The adders of exact sums, which the post kernel reads instead of `user`. It is NULL for an ordinary allreduce. */
    lc_adder_state_t *const *adders;
    bool rounds_to_float;

    const lc_flag_t *flags;
    uint32_t flag_count;
    lc_signals_t signals;
} lc_reduce_args_t;

/* Launch either kernel with one block of LC_REDUCE_THREADS threads for each LC_WORDS_PER_BLOCK words, and with at least
 * one block. */
COMM_DECLARE_KERNEL(lc_post_kernel);
COMM_DECLARE_KERNEL(lc_combine_kernel);

#endif
