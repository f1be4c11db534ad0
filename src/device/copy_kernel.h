/* Kernels that only move data: a strided copy, and a single word. */
#ifndef LC_COPY_KERNEL_H
#define LC_COPY_KERNEL_H

#include "device/walk.h"

typedef struct {
    char *to;
    const char *from;
    lc_walk_t walk;
} lc_copy_args_t;

/* Takes one block of LC_TILE_THREADS threads for each LC_TILE_BYTES of the walk. */
COMM_DECLARE_KERNEL(lc_copy_kernel);

typedef struct {
    uint32_t *to;
    const uint32_t *from; /* NULL to store `value` instead */
    uint32_t value;
    bool adds_time; /* ORs the GPU's clock into the value, so that each replay of a graph stores another */
} lc_word_args_t;

/* Takes one thread. It copies one word with an acquire load and a release store, as a plan's kernels do with their
 * counters. */
COMM_DECLARE_KERNEL(lc_word_kernel);

#endif
