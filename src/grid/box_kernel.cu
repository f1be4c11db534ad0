#include "grid/box_kernel.h"

enum { AWAIT, WORK, COUNT, TELL, PHASES, POLLS_BETWEEN_CHECKS = 64 };

typedef struct {
    uint32_t ticket;
    bool is_last;
} block_t;

COMM_BODY bool is_broken(const lc_step_args_t *args)
{
    return *(const volatile uint32_t *)&args->tally->broken;
}

COMM_BODY void await_peer(const lc_step_args_t *args, const lc_flag_t *flag)
{
    uint32_t count = *flag->count;
    uint64_t began = 0;
    for (uint32_t polls = 1; (int32_t)(comm_load_acquire(flag->heard) - count) < 0; polls++) {
        comm_pause();
        if (polls % POLLS_BETWEEN_CHECKS)
            continue;
        if (is_broken(args))
            return;
        began = began ? began : comm_nanoseconds();
        bool hopeless = comm_load_acquire(&args->alarms[flag->link + 1]) || comm_nanoseconds() - began > args->patience;
        if (hopeless && (int32_t)(comm_load_acquire(flag->heard) - count) < 0) {
            comm_store_release(&args->tally->broken, 1);
            comm_store_release(&args->alarms[0], flag->link + 1);
            return;
        }
    }
}

/* Tiles are handed out in order to blocks that are running, so those that one waits for are sure to finish. */
COMM_BODY uint32_t await_turn(const lc_step_args_t *args)
{
    uint32_t ticket = comm_fetch_add(&args->tally->tickets, 1);
    uint32_t after = args->jobs[args->job_of_tile[args->first_tile + ticket]].after - args->first_tile;
    while (comm_load_acquire(&args->tally->done) < after)
        comm_pause();
    return ticket;
}

COMM_BODY char *resolve(const lc_step_args_t *args, const lc_address_t *address)
{
    if (address->given >= 0)
        return (args->table ? args->table[address->given] : args->given[address->given]) + address->offset;
    return address->slots[address->count ? *address->count & 1 : 0] + address->offset;
}

/* A cell of 16 aligned bytes, with one access to each end. */
COMM_BODY void convert_16_bytes(const lc_job_t *job, lc_format_t format, char *to, const char *from)
{
    lc_job_t cell;
    cell.run = 16 / lc_format_bytes(format);
    cell.components = 1;
    cell.to.component_stride = cell.from.component_stride = 0;
    cell.adds = job->adds;
    cell.phase[0] = job->phase[0];
    cell.phase[1] = job->phase[1];
    lc_bytes16_t source = *(const lc_bytes16_t *)(const void *)from, target = source;
    if (job->adds)
        target = *(lc_bytes16_t *)(void *)to;
    lc_convert_cell(&cell, format, (char *)&target, format, (const char *)&source);
    *(lc_bytes16_t *)(void *)to = target;
}

COMM_BODY void convert_tile(const lc_device_job_t *job, char *to, const char *from, uint64_t tile, unsigned thread)
{
    const lc_job_t *cell = &job->cell;
    lc_format_t format = cell->from.format;
    bool is_16_bytes = format == cell->to.format && cell->components == 1 && cell->run * lc_format_bytes(format) == 16;
    uint64_t end = (tile + 1) * LC_TILE_CELLS < job->walk.count ? (tile + 1) * LC_TILE_CELLS : job->walk.count;
    for (uint64_t index = tile * LC_TILE_CELLS + thread; index < end; index += LC_TILE_THREADS) {
        int64_t to_offset, from_offset;
        lc_walk_locate(&job->walk, index, &to_offset, &from_offset);
        char *target = to + to_offset;
        const char *source = from + from_offset;
        if (!is_16_bytes || ((uintptr_t)target | (uintptr_t)source) % 16)
            lc_convert_cell(cell, cell->to.format, target, format, source);
        else if (format == LC_DOUBLE)
            convert_16_bytes(cell, LC_DOUBLE, target, source);
        else
            convert_16_bytes(cell, LC_FLOAT, target, source);
    }
}

COMM_BODY void work(const lc_step_args_t *args, uint32_t tile, unsigned thread)
{
    bool broken = is_broken(args);
    const lc_device_job_t *job = &args->jobs[args->job_of_tile[tile]];
    char *to = resolve(args, &job->to);
    const char *from = resolve(args, &job->from);
    if (broken)
        return;
    if (job->converts)
        convert_tile(job, to, from, tile - job->first_tile, thread);
    else
        lc_copy_tile(&job->walk, to, from, tile - job->first_tile, thread);
}

/* By the last block, when no other reads the counts any more. */
COMM_BODY void tell_peers(const lc_step_args_t *args, comm_thread_t self)
{
    for (uint32_t i = self.thread; i < args->tell_count && !is_broken(args); i += self.threads)
        comm_store_release(args->tells[i].told, ++*args->tells[i].count);
    if (self.thread == 0)
        args->tally->tickets = args->tally->done = 0;
}

COMM_BODY void step(const lc_step_args_t *args, comm_thread_t self)
{
    block_t *block = (block_t *)self.shared;
    bool counts = args->tell_count || args->ordered;
    if (self.phase == AWAIT) {
        for (uint32_t i = self.thread; i < args->watch_count; i += self.threads)
            await_peer(args, &args->watches[i]);
        if (self.thread == 0 && args->ordered)
            block->ticket = await_turn(args);
    } else if (self.phase == WORK && args->tiles) {
        work(args, args->first_tile + (args->ordered ? block->ticket : self.block), self.thread);
    } else if (self.phase == COUNT && counts && self.thread == 0) {
        block->is_last = comm_fetch_add(&args->tally->done, 1) == self.blocks - 1;
    } else if (self.phase == TELL && counts && block->is_last) {
        tell_peers(args, self);
    }
}

COMM_KERNEL(lc_step_kernel, step, lc_step_args_t, sizeof(block_t), PHASES)

COMM_BODY void store_pointer(const lc_step_args_t *args, comm_thread_t self)
{
    args->table[self.thread] = args->given[self.thread];
}

COMM_KERNEL(lc_table_kernel, store_pointer, lc_step_args_t, 0, 1)
