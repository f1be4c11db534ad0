#include "core/shared.h"

#include "core/family.h"

bool lc_shares_memory(const comm_t *comm, int rank)
{
    return lc_member_index(comm->family, lc_global_rank(comm, rank)) >= 0;
}

void *lc_shared_allocate(comm_t *comm, size_t bytes, int holders)
{
    return comm->family->shared.segment.base ? lc_heap_allocate(&comm->family->shared.heap, bytes, holders) : NULL;
}

void lc_shared_release(comm_t *comm, void *block)
{
    if (block)
        lc_heap_release(&comm->family->shared.heap, block);
}

void *lc_shared_allocate_field(comm_t *comm, size_t bytes)
{
    return comm->family->shared.segment.base ? lc_heap_allocate_field(&comm->family->shared.heap, bytes) : NULL;
}

void lc_shared_release_field(comm_t *comm, void *field)
{
    lc_heap_release_field(&comm->family->shared.heap, field);
}

uint64_t lc_shared_offset(const comm_t *comm, const void *block)
{
    return (uint64_t)((const char *)block - comm->family->shared.segment.base);
}

void *lc_shared_at(const comm_t *comm, uint64_t offset)
{
    return lc_segment_at(&comm->family->shared.segment, offset);
}

lc_member_t *lc_shared_member(const comm_t *comm, int rank)
{
    return lc_segment_member(&comm->family->shared.segment, lc_member_index(comm->family, lc_global_rank(comm, rank)));
}

void lc_shared_wake(const comm_t *comm, int rank)
{
    lc_note_activity(comm);
    lc_member_wake(lc_shared_member(comm, rank));
}
