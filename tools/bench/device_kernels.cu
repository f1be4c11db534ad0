#include "device.h"

enum { IN_FLIGHT = 4, FAN_IN = 16 };

typedef struct __attribute__((aligned(16), may_alias)) {
    double x, y;
} pair_t;

typedef struct {
    double sums[NORM_THREADS];
    bool is_last;
} block_t;

COMM_BODY double add_share(const norm_args_t *args, comm_thread_t self)
{
    const pair_t *pairs = (const pair_t *)args->x;
    size_t count = args->count / 2, step = (size_t)self.blocks * NORM_THREADS;
    size_t at = (size_t)self.block * NORM_THREADS + self.thread;
    double sum = 0;
    for (; at + (IN_FLIGHT - 1) * step < count; at += IN_FLIGHT * step) {
        pair_t loaded[IN_FLIGHT];
        COMM_UNROLL for (size_t i = 0; i < IN_FLIGHT; i++) loaded[i] = pairs[at + i * step];
        COMM_UNROLL for (size_t i = 0; i < IN_FLIGHT; i++) sum += loaded[i].x * loaded[i].x + loaded[i].y * loaded[i].y;
    }
    for (; at < count; at += step)
        sum += pairs[at].x * pairs[at].x + pairs[at].y * pairs[at].y;
    return sum;
}

COMM_BODY double add_up(const double *sums, unsigned first, unsigned step)
{
    double sum = 0;
    COMM_UNROLL for (unsigned i = 0; i < FAN_IN; i++) sum += sums[first + i * step];
    return sum;
}

/* Phases 0 to 2 sum a block's terms. Phases 3 to 5 do the same for the blocks' sums, in the block that ends last. */
COMM_BODY void plain_norm(const norm_args_t *args, comm_thread_t self)
{
    block_t *block = (block_t *)self.shared;
    if (self.phase > 2 && !block->is_last)
        return;
    if (self.phase == 0) {
        block->sums[self.thread] = add_share(args, self);
    } else if (self.phase == 3) {
        block->sums[self.thread] = 0;
        for (unsigned b = self.thread; b < self.blocks; b += NORM_THREADS)
            block->sums[self.thread] += ((const volatile double *)args->partial_sums)[b];
    } else if (self.phase % 3 == 1 && self.thread < FAN_IN) {
        block->sums[self.thread] = add_up(block->sums, self.thread, FAN_IN);
    } else if (self.phase == 2 && self.thread == 0) {
        args->partial_sums[self.block] = add_up(block->sums, 0, 1);
        block->is_last = comm_fetch_add(args->blocks_done, 1) == self.blocks - 1;
    } else if (self.phase == 5 && self.thread == 0) {
        *args->result = add_up(block->sums, 0, 1);
        *args->blocks_done = 0;
    }
}

COMM_KERNEL(plain_norm_kernel, plain_norm, norm_args_t, sizeof(block_t), 6)
