/* An operation is a collective whose arguments have been checked and converted to bytes. The ranks that take part,
 * which may be all of a communicator's or only some, are its members. */
#ifndef LC_COLLECTIVE_OPERATION_H
#define LC_COLLECTIVE_OPERATION_H

#include "collective/schedule/combine.h"

/* The send or the receive buffer of an operation, also called a side, and its division into blocks. If `counts` is
 * NULL, the blocks have `unit` bytes each and follow one another, and there is either one block or one for each member.
 * Otherwise block i has counts[i] * unit bytes and lies at byte offsets[i] * unit. `base` is never NULL. */
typedef struct {
    char *base;
    size_t unit;
    const size_t *counts, *offsets;
} lc_blocks_t;

/* One collective, as one of its members sees it. In a gatherv, scatterv or alltoallv the sizes are called private,
 * because a member knows only those of its own blocks. In all other kinds every member knows every size. An allgatherv
 * is described as an allgather with `counts`. In a broadcast, `send` and `recv` are the same block. */
typedef struct {
    comm_collective_kind_t kind;
    int root;
    lc_blocks_t send, recv;
    size_t largest;              /* the bytes of the largest block of any member, or SIZE_MAX if unknown */
    const lc_reducer_t *reducer; /* NULL unless the operation is a reduction */
    /* Used only if sizes are private. It is set if all members' sizes and offsets are known to fit in an int. */
    bool fits_int;
    /* The operation's single block is packed data (see combine.h), and `largest` is the most that it may take. */
    bool packed;
    int to, from; /* the partners in a send-receive */
    /* If not NULL, this divides a reduce with root 0 into separate reductions, each over a range of members. Range i is
     * members range_starts[i] to range_starts[i + 1] - 1, and its result goes to block i of `recv`. The last entry is
     * the number of members. */
    const int *range_starts;
} lc_operation_t;

/* Returns `block`, cut down to the bytes that have to travel. Only packed data can be shorter than its block. */
static inline lc_blocks_t lc_used_part(const lc_operation_t *operation, lc_blocks_t block)
{
    block.unit = operation->packed ? lc_packed_bytes(block.base) : block.unit;
    return block;
}

/* Returns a side whose blocks have `unit` bytes each. `base` may be NULL if the blocks will not be read or written. */
static inline lc_blocks_t lc_blocks(const void *base, size_t unit)
{
    return (lc_blocks_t){.base = base ? (char *)base : (char *)"", .unit = unit};
}

static inline size_t lc_block_bytes(const lc_blocks_t *blocks, int index)
{
    return blocks->counts ? blocks->counts[index] * blocks->unit : blocks->unit;
}

static inline size_t lc_block_offset(const lc_blocks_t *blocks, int index)
{
    return (blocks->counts ? blocks->offsets[index] : (size_t)index) * blocks->unit;
}

static inline char *lc_block_at(const lc_blocks_t *blocks, int index)
{
    return blocks->base + lc_block_offset(blocks, index);
}

/* Returns the total bytes of blocks `first` to `end` - 1, which must follow one another in memory. */
static inline size_t lc_blocks_span(const lc_blocks_t *blocks, int first, int end)
{
    return lc_block_offset(blocks, end - 1) + lc_block_bytes(blocks, end - 1) - lc_block_offset(blocks, first);
}

static inline size_t lc_blocks_largest(const lc_blocks_t *blocks, int count)
{
    size_t largest = lc_block_bytes(blocks, 0);
    for (int i = 1; blocks->counts && i < count; i++)
        if (lc_block_bytes(blocks, i) > largest)
            largest = lc_block_bytes(blocks, i);
    return largest;
}

static inline bool lc_sizes_are_private(comm_collective_kind_t kind)
{
    return kind == COMM_GATHERV || kind == COMM_SCATTERV || kind == COMM_ALLTOALLV;
}

static inline bool lc_is_reduction(comm_collective_kind_t kind)
{
    return kind == COMM_REDUCE || kind == COMM_ALLREDUCE || kind == COMM_REDUCE_SCATTER;
}

/* Returns whether the send buffer of this kind of collective has a block for each member. In a scatter, only the root
 * has such a buffer. */
static inline bool lc_sends_blocks(comm_collective_kind_t kind)
{
    return kind == COMM_SCATTER || kind == COMM_SCATTERV || kind == COMM_ALLTOALL || kind == COMM_ALLTOALLV ||
           kind == COMM_REDUCE_SCATTER;
}

static inline bool lc_receives_blocks(comm_collective_kind_t kind)
{
    return kind == COMM_GATHER || kind == COMM_GATHERV || kind == COMM_ALLGATHER || kind == COMM_ALLGATHERV ||
           kind == COMM_ALLTOALL || kind == COMM_ALLTOALLV;
}

static inline bool lc_flows_from_root(comm_collective_kind_t kind)
{
    return kind == COMM_BROADCAST || kind == COMM_SCATTER || kind == COMM_SCATTERV;
}

static inline bool lc_flows_to_root(comm_collective_kind_t kind)
{
    return kind == COMM_GATHER || kind == COMM_GATHERV || kind == COMM_REDUCE;
}

static inline bool lc_sends(const lc_operation_t *operation, int member)
{
    return !lc_flows_from_root(operation->kind) || member == operation->root;
}

static inline bool lc_receives(const lc_operation_t *operation, int member)
{
    return !lc_flows_to_root(operation->kind) || member == operation->root;
}

/* lc_block_for returns the block that this member sends to `member`, and lc_block_from the one it receives from
 * there. */
static inline lc_blocks_t lc_block_for(const lc_operation_t *operation, int member)
{
    const lc_blocks_t *send = &operation->send;
    if (!lc_sends_blocks(operation->kind))
        return *send;
    return (lc_blocks_t){.base = lc_block_at(send, member), .unit = lc_block_bytes(send, member)};
}

static inline lc_blocks_t lc_block_from(const lc_operation_t *operation, int member)
{
    const lc_blocks_t *recv = &operation->recv;
    if (!lc_receives_blocks(operation->kind))
        return *recv;
    return (lc_blocks_t){.base = lc_block_at(recv, member), .unit = lc_block_bytes(recv, member)};
}

/* Returns an operation in which every block is `bytes` long. */
static inline lc_operation_t lc_uniform(comm_collective_kind_t kind, const void *send, void *recv, size_t bytes,
                                        int root)
{
    return (lc_operation_t){
        .kind = kind, .root = root, .send = lc_blocks(send, bytes), .recv = lc_blocks(recv, bytes), .largest = bytes};
}

/* Returns a reduction of the given kind on the given buffers, with root 0 and the operator of `like`. */
static inline lc_operation_t lc_reduction(const lc_operation_t *like, comm_collective_kind_t kind, const void *send,
                                          void *recv, size_t bytes)
{
    lc_operation_t reduction = lc_uniform(kind, send, recv, bytes, 0);
    reduction.reducer = like->reducer;
    return reduction;
}

#endif
