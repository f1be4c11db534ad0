/* The kernel that adds terms to an exact accumulator in device memory. */
#ifndef LC_ADDER_KERNEL_H
#define LC_ADDER_KERNEL_H

#include "comm_kernel.h"
#include "exact/vector.h"

enum {
    LC_ADDER_THREADS = 256,
    LC_ADDER_BATCH = 8,                 /* the number of terms that a thread loads before it adds any */
    LC_ADDER_MOST_BLOCK_TERMS = 1 << 28 /* more terms than this in one thread block could overflow the block's limbs */
};

/* The flags and limbs of a sum, as in comm_exact_t. The limbs are signed values, kept in unsigned words as two's
 * complement. */
typedef struct {
    unsigned long long flags, limbs[COMM_EXACT_LIMBS];
} lc_adder_total_t;

/* An adder's device memory, which starts as zeros. Between launches, every member but `total` is zero. Each launch also
 * propagates the carries, so that no limb of `total` exceeds 2^32 in magnitude. The limbs therefore never overflow, and
 * the host needn't count terms, which it couldn't do when a CUDA graph is replayed. */
typedef struct {
    lc_adder_total_t total, this_launch;
    uint32_t blocks_done;
} lc_adder_state_t;

typedef struct {
    lc_exact_source_t source;
    lc_adder_state_t *state;
    lc_adder_total_t *copy; /* pinned memory that gets the new total too, or NULL */
} lc_adder_args_t;

COMM_DECLARE_KERNEL(lc_adder_kernel);

#endif
