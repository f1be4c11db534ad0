#include "collective/staging.h"

#include <stdlib.h>

static int stage(comm_t *comm, const char *call, lc_blocks_t *blocks, size_t bytes, lc_staged_side_t *side)
{
    if (bytes == 0 || !lc_on_device(comm, blocks->base))
        return COMM_OK;
    void *pinned = NULL;
    COMM_TRY(comm->gpu_memory->take_pinned(comm, call, bytes, &pinned));
    *side = (lc_staged_side_t){.device = blocks->base, .pinned = pinned, .bytes = bytes};
    blocks->base = pinned;
    return COMM_OK;
}

/* Lists the receive buffer's blocks in staging->ranges, if there are gaps between them. Each block is then copied back
 * to the device by itself, so that the user's bytes in the gaps are not overwritten. */
static int find_ranges(const comm_t *comm, const char *call, const lc_blocks_t *recv, lc_collective_staging_t *staging)
{
    size_t filled = 0;
    for (int rank = 0; rank < comm->size; rank++)
        filled += lc_block_bytes(recv, rank);
    if (filled == staging->out.bytes)
        return COMM_OK;
    staging->ranges = malloc((size_t)comm->size * sizeof *staging->ranges);
    if (!staging->ranges)
        return lc_out_of_memory(comm, call);
    for (int rank = 0; rank < comm->size; rank++)
        if (lc_block_bytes(recv, rank) > 0)
            staging->ranges[staging->range_count++] =
                (struct lc_byte_range){lc_block_offset(recv, rank), lc_block_bytes(recv, rank)};
    return COMM_OK;
}

int lc_staging_prepare(comm_t *comm, const char *call, lc_described_t *described, lc_collective_staging_t *staging)
{
    lc_operation_t *operation = &described->operation;
    *staging = (lc_collective_staging_t){0};
    if (operation->kind == COMM_BROADCAST) {
        lc_staged_side_t *side = comm->rank == operation->root ? &staging->in : &staging->out;
        COMM_TRY(stage(comm, call, &operation->recv, described->recv_extent, side));
        operation->send.base = operation->recv.base;
        return COMM_OK;
    }
    COMM_TRY(stage(comm, call, &operation->send, described->send_extent, &staging->in));
    COMM_TRY(stage(comm, call, &operation->recv, described->recv_extent, &staging->out));
    if (staging->in.pinned || staging->out.pinned)
        described->overlaps = false;
    return staging->out.pinned && operation->recv.counts ? find_ranges(comm, call, &operation->recv, staging) : COMM_OK;
}

void lc_staging_release(comm_t *comm, lc_collective_staging_t *staging)
{
    if (staging->in.pinned)
        comm->gpu_memory->give_pinned(comm, staging->in.pinned, staging->in.bytes);
    if (staging->out.pinned)
        comm->gpu_memory->give_pinned(comm, staging->out.pinned, staging->out.bytes);
    free(staging->ranges);
}

static int copy(comm_t *comm, const char *call, char *to, const char *from, struct lc_byte_range range)
{
    return comm->gpu_memory->copy(comm, call, to + range.offset, from + range.offset,
                                  &(lc_device_copy_t){.run = range.bytes});
}

int lc_staging_fetch(comm_t *comm, const char *call, const lc_collective_staging_t *staging)
{
    const lc_staged_side_t *in = &staging->in;
    return in->pinned ? copy(comm, call, in->pinned, in->device, (struct lc_byte_range){0, in->bytes}) : COMM_OK;
}

int lc_staging_deliver(comm_t *comm, const char *call, const lc_collective_staging_t *staging)
{
    const lc_staged_side_t *out = &staging->out;
    if (!out->pinned)
        return COMM_OK;
    if (!staging->ranges)
        return copy(comm, call, out->device, out->pinned, (struct lc_byte_range){0, out->bytes});
    for (int i = 0; i < staging->range_count; i++)
        COMM_TRY(copy(comm, call, out->device, out->pinned, staging->ranges[i]));
    return COMM_OK;
}
