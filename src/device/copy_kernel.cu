#include "device/copy_kernel.h"

COMM_BODY void copy(const lc_copy_args_t *args, comm_thread_t self)
{
    lc_copy_tile(&args->walk, args->to, args->from, self.block, self.thread);
}

COMM_KERNEL(lc_copy_kernel, copy, lc_copy_args_t, 0, 1)

COMM_BODY void pass_word(const lc_word_args_t *args, comm_thread_t self)
{
    (void)self;
    uint32_t value = args->from ? comm_load_acquire(args->from) : args->value;
    comm_store_release(args->to, args->adds_time ? value | (uint32_t)comm_nanoseconds() : value);
}

COMM_KERNEL(lc_word_kernel, pass_word, lc_word_args_t, 0, 1)
