/* Ask for 4 blocks on a multiprocessor. With fewer, too few loads are in flight. */
#define COMM_LAUNCH_BOUNDS LC_TILE_THREADS, 4
#include "box/convert_kernel.h"

/* The phases of a launch. A kernel that only copies leaves out ENCODE and STORE, which serve the 16-bit format. */
enum { AWAIT, WORK, ENCODE, STORE, COUNT, SIGNAL, PHASES, COPYING_PHASES = PHASES - 2 };

typedef struct {
    uint32_t ticket;
    bool is_last;
} block_ticket_t;

typedef struct {
    block_ticket_t block;
    lc_tile_position_t to_encode; /* the block's tile; its `job` is NULL unless the tile is to be encoded in 16 bits */
    lc_encoder_t encoder;
} converting_block_t;

/* Takes the next tile for this block, waits until the tiles that must precede it are done, and returns its index. This
 * serves launches whose tiles add to the same memory. CUDA may start blocks in any order, so a block can't simply take
 * the tile of its own index. By taking tiles in the order in which they start, blocks wait only for tiles of running
 * blocks, which are sure to finish. */
COMM_BODY uint32_t await_turn(const lc_step_args_t *args)
{
    uint32_t ticket = comm_fetch_add(&args->signals.tally->tickets, 1);
    uint32_t after = args->jobs[args->job_of_tile[args->first_tile + ticket]].after - args->first_tile;
    while (comm_load_acquire(&args->signals.tally->done) < after)
        comm_pause();
    return ticket;
}

COMM_BODY char *resolve(const lc_step_args_t *args, const lc_address_t *address)
{
    if (address->given >= 0)
        return (args->table ? args->table[address->given] : args->given[address->given]) + address->offset;
    return address->slots[address->count ? *address->count & 1 : 0] + address->offset;
}

/* Returns the index of the block's first tile among those of the launch. */
COMM_BODY uint32_t own_tile(const lc_step_args_t *args, comm_thread_t self)
{
    return args->ordered ? ((const block_ticket_t *)self.shared)->ticket : self.block;
}

COMM_BODY lc_tile_position_t tile_at(const lc_step_args_t *args, uint32_t place)
{
    uint32_t number = args->first_tile + place;
    const lc_device_job_t *job = &args->jobs[args->job_of_tile[number]];
    lc_tile_position_t tile = {job, resolve(args, &job->to), resolve(args, &job->from), number - job->first_tile};
    return tile;
}

/* Runs the phases before and after the copying: waiting for the links' peers, and signalling to them. */
COMM_BODY void synchronize(const lc_step_args_t *args, int phase, comm_thread_t self)
{
    block_ticket_t *block = (block_ticket_t *)self.shared;
    bool counts = args->signal_count || args->ordered;
    if (phase == AWAIT) {
        lc_await_peers(&args->signals, args->wait_flags, args->wait_count, self);
        if (self.thread == 0 && args->ordered)
            block->ticket = await_turn(args);
    } else if (phase == COUNT && counts && self.thread == 0) {
        block->is_last = lc_is_last_block(&args->signals, self);
    } else if (phase == SIGNAL && counts && block->is_last) {
        lc_signal_peers(&args->signals, args->signal_flags, args->signal_count, self);
    }
}

COMM_BODY void copy_tile(const lc_step_args_t *args, uint32_t place, unsigned thread)
{
    bool broken = lc_is_broken(&args->signals);
    lc_tile_position_t tile = tile_at(args, place);
    if (!broken)
        lc_copy_tile(&tile.job->walk, tile.to, tile.from, tile.index, thread);
}

COMM_BODY int copying_phase(comm_thread_t self)
{
    return self.phase <= WORK ? self.phase : self.phase + PHASES - COPYING_PHASES;
}

COMM_BODY void copying_step(const lc_step_args_t *args, comm_thread_t self)
{
    if (self.phase != WORK)
        synchronize(args, copying_phase(self), self);
    else if (args->tiles)
        copy_tile(args, own_tile(args, self), self.thread);
}

COMM_KERNEL(lc_step_kernel, copying_step, lc_step_args_t, sizeof(block_ticket_t), COPYING_PHASES)

COMM_BODY void work(const lc_step_args_t *args, converting_block_t *block, comm_thread_t self)
{
    bool broken = lc_is_broken(&args->signals);
    lc_tile_position_t tile = tile_at(args, own_tile(args, self));
    lc_job_kind_t kind = tile.job->kind;
    if (self.thread == 0) {
        block->to_encode = tile;
        block->to_encode.job = kind == LC_JOB_ENCODE && !broken ? tile.job : NULL;
    }
    if (broken)
        return;
    if (kind == LC_JOB_COPY)
        lc_copy_tile(&tile.job->walk, tile.to, tile.from, tile.index, self.thread);
    else if (kind == LC_JOB_LISTED)
        lc_copy_listed_tile(tile, self.thread);
    else if (kind == LC_JOB_CONVERT)
        lc_convert_tile(tile, self.thread);
    else if (kind == LC_JOB_ENCODE)
        lc_measure_tile(tile, &block->encoder, self.thread);
    else
        lc_decode_tile(tile, self.thread);
}

COMM_BODY void converting_step(const lc_step_args_t *args, comm_thread_t self)
{
    converting_block_t *block = (converting_block_t *)self.shared;
    if (self.phase == WORK)
        work(args, block, self);
    else if (self.phase == ENCODE && block->to_encode.job)
        lc_encode_tile(block->to_encode, &block->encoder, self.thread);
    else if (self.phase == STORE && block->to_encode.job)
        lc_store_tile(block->to_encode, &block->encoder, self.thread);
    else
        synchronize(args, self.phase, self);
}

#undef COMM_LAUNCH_BOUNDS
/* The kernels below ask for only 3 blocks on a multiprocessor. With 4, they would have to spill registers. */
#define COMM_LAUNCH_BOUNDS LC_TILE_THREADS, 3
COMM_KERNEL(lc_converting_step_kernel, converting_step, lc_step_args_t, sizeof(converting_block_t), PHASES)

COMM_BODY void looping_step(const lc_step_args_t *args, comm_thread_t self)
{
    if (self.phase != WORK) {
        synchronize(args, copying_phase(self), self);
        return;
    }
    COMM_NO_UNROLL for (uint32_t place = self.block; place < args->tiles; place += self.blocks)
        copy_tile(args, place, self.thread);
}

COMM_KERNEL(lc_looping_step_kernel, looping_step, lc_step_args_t, sizeof(block_ticket_t), COPYING_PHASES)

COMM_BODY void store_pointer(const lc_step_args_t *args, comm_thread_t self)
{
    args->table[self.thread] = args->given[self.thread];
}

COMM_KERNEL(lc_table_kernel, store_pointer, lc_step_args_t, 0, 1)
