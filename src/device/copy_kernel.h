/* Kernels that only move data: a strided copy, and a single word. */
#ifndef LC_COPY_KERNEL_H
#define LC_COPY_KERNEL_H

#include "device/walk.h"

typedef struct {
    char *to;
    const char *from;
    lc_walk_t walk;
} lc_copy_args_t;

/* Copies the bytes that `walk` describes. Launch it with one block of LC_TILE_THREADS threads for each LC_TILE_BYTES
 * bytes of the copy. */
COMM_DECLARE_KERNEL(lc_copy_kernel);

typedef struct {
    uint32_t *to;
    const uint32_t *from; /* the word to copy to `to`; if this is NULL, `value` is stored instead */
    uint32_t value;
    /* If this is set, the GPU's clock is ORed into the stored word, so that each replay of a CUDA graph stores a
     * different value. */
    bool adds_time;
} lc_word_args_t;

/* Copies one word with an acquire load and a release store, the same operations that a plan's kernels use to signal
 * their peers. Launch it with one thread. */
COMM_DECLARE_KERNEL(lc_word_kernel);

#endif
