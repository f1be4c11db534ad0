/* The two kernels of an allreduce on the GPU. The first posts this rank's array to some destinations. The second waits
 * for the other ranks, and combines some sources in the tree that the host uses. */
#ifndef LC_REDUCE_KERNEL_H
#define LC_REDUCE_KERNEL_H

#include "device/signals.h"
#include "exact/adder_kernel.h"
#include "exact/term.h"

enum { LC_REDUCE_THREADS = 128, LC_SUMS_PER_BLOCK = 16, LC_WORDS_PER_BLOCK = LC_SUMS_PER_BLOCK * LC_WORDS_PER_SUM };

/* One rank's array on a direct link. */
typedef struct {
    char *slots[2]; /* the array is at slots[*count % 2] */
    const uint32_t *count;
} lc_reduce_slot_t;

typedef struct {
    /* The destinations or the sources: `slots` if that is set, and else arrays in a row from `base`. */
    const lc_reduce_slot_t *slots;
    char *base;
    uint32_t arrays;
    /* A power of two; the sources are first combined in groups of this many, each into its first source. */
    uint32_t group;

    size_t words;        /* in an array */
    uint32_t word_bytes; /* 4 or 8; 1 for an array that the host combines */
    comm_type_t type;    /* of a word */
    comm_op_t op;
    void *user;                      /* the user's `send`, or `recv` */
    lc_adder_state_t *const *adders; /* for exact sums, in the place of `send` */
    bool rounds_to_float;

    const lc_flag_t *flags;
    uint32_t flag_count;
    lc_signals_t signals;
} lc_reduce_args_t;

/* Both take a block for each LC_WORDS_PER_BLOCK words, but at least one. */
COMM_DECLARE_KERNEL(lc_post_kernel);
COMM_DECLARE_KERNEL(lc_combine_kernel);

#endif
