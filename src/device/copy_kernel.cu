#include "device/copy_kernel.h"

COMM_BODY void copy(const lc_copy_args_t *args, comm_thread_t self)
{
    lc_copy_tile(&args->walk, args->to, args->from, self.block, self.thread);
}

COMM_KERNEL(lc_copy_kernel, copy, lc_copy_args_t, 0, 1)
