/* The kernels of window.c. Each is one block, and each thread leaves a number in `results`. */
#ifndef WINDOW_KERNELS_H
#define WINDOW_KERNELS_H

#include "comm/window_layout.h"
#include "comm_kernel.h"

enum {
    WINDOW_THREADS = 40, /* a whole warp and a short one */
    WINDOW_GROUPS = 2,   /* the most that work at once: two threads, two warps or the block */
    SLICE_BYTES = 1000,
    WINDOW_ROUNDS = 3
};

typedef struct {
    comm_device_window_t window;
    const void *handle; /* if set, the scalar form is used */
    int scope;
    unsigned char *source;
    int *results;
    /* For window_call_kernel: */
    int call, peer, slot;
    comm_word_t offset, bytes;
} window_args_t;

/* Slices go round a ring, each group on its own slot. The result is the number of wrong bytes and failed calls. */
COMM_DECLARE_KERNEL(window_ring_kernel);

/* Ranks store a stamp in all others' ghosts and pass a barrier. The result is as above. */
COMM_DECLARE_KERNEL(window_barrier_kernel);

/* Makes one call, and the result is its status. */
COMM_DECLARE_KERNEL(window_call_kernel);

#endif
