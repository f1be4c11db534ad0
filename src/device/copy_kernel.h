/* One strided copy, a tile to a block. */
#ifndef LC_COPY_KERNEL_H
#define LC_COPY_KERNEL_H

#include "device/walk.h"

typedef struct {
    char *to;
    const char *from;
    lc_walk_t walk;
} lc_copy_args_t;

COMM_DECLARE_KERNEL(lc_copy_kernel);

#endif
