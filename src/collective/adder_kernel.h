/* The kernel that adds terms to exact accumulators in device memory. */
#ifndef LC_ADDER_KERNEL_H
#define LC_ADDER_KERNEL_H

#include "collective/exact_path.h"
#include "comm_kernel.h"

enum {
    LC_ADDER_THREADS = 256,
    LC_ADDER_COPIES = 8 /* accumulators that the blocks share out, so that fewer atomics meet at one address */
};

/* Limbs as in comm_exact_t, with no carries taken. They wrap as two's complement. */
typedef struct {
    unsigned long long flags, limbs[COMM_EXACT_LIMBS];
} lc_adder_total_t;

typedef struct {
    lc_exact_source_t source;
    size_t first, end;        /* of the terms */
    lc_adder_total_t *totals; /* LC_ADDER_COPIES of them */
} lc_adder_args_t;

COMM_DECLARE_KERNEL(lc_adder_kernel);

#endif
