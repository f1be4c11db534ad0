/* Collectives of any kind in shared memory. Blocks that are too long for a slot take several rounds. */
#include "collective/schedule/shm_round.h"

#include <stdlib.h>

enum {
    FEW_MEMBERS = 4,       /* up to this many members get larger slots, which long arrays pass through in chunks */
    LARGE_SLOT = 16 << 10, /* the bytes of such a slot; it must be less than 1 << LENGTH_BITS */
    /* Among more than two members, an operation that needs more rounds than this uses messages instead, because rounds
     * keep the members in lockstep. Broadcasts are exempt. */
    MOST_ROUNDS = 4,
    /* In the reduction tree of a large host, a member combines up to this many arrays at each level, its own included.
     * It is a power of two, so that the order of combining stays that of lc_combine_tree. */
    FAN_IN = 8
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

lc_shm_collective_t *lc_shm_collective_create(comm_t *comm, const int *ranks, int count, int me)
{
    lc_shm_collective_t *shm = calloc(1, sizeof *shm + (size_t)count * sizeof *shm->finished);
    if (!shm)
        return NULL;
    shm->comm = comm;
    shm->ranks = ranks;
    shm->count = count;
    shm->me = me;
    if (count == 2)
        shm->partner = lc_shared_member(comm, rank_of(shm, !me));
    shm->first_read = INT_MAX;
    shm->last_read = -1;
    shm->capacity = count <= FEW_MEMBERS ? LARGE_SLOT : LC_SLOT_BYTES;
    shm->slot_stride = APART + shm->capacity;
    shm->member_stride = APART + SLOTS * shm->slot_stride;

    /* The first scratch array holds a partial result, and the rest are for lc_combine_tree. */
    size_t arrays = 1 + (size_t)lc_combine_scratch(&(lc_reducer_t){.op = COMM_USER_OP}, count);
    shm->scratch = malloc(arrays * shm->capacity);
    shm->parts = calloc((size_t)count, sizeof *shm->parts);
    if (shm->scratch && shm->parts)
        return shm;
    lc_shm_collective_destroy(shm);
    return NULL;
}

size_t lc_shm_collective_shared_bytes(const lc_shm_collective_t *shm)
{
    return (size_t)shm->count * shm->member_stride + APART;
}

void lc_shm_collective_adopt(lc_shm_collective_t *shm, void *shared)
{
    shm->shared = shared;
    cell_t *cells = (void *)header_of(shm, shm->count);
    shm->own_cell = &cells[shm->me != 0];
    shm->partners_cell = &cells[shm->me == 0];
}

void lc_shm_collective_destroy(lc_shm_collective_t *shm)
{
    if (!shm)
        return;
    if (shm->shared)
        lc_shared_release(shm->comm, shm->shared);
    free((void *)shm->parts);
    free(shm->scratch);
    free(shm);
}

/* The range of bytes, within every block, that one round moves. */
typedef struct {
    size_t offset, bytes;
} chunk_t;

static inline lc_blocks_t cut(lc_blocks_t block, chunk_t chunk)
{
    size_t offset = least(chunk.offset, block.unit);
    return (lc_blocks_t){.base = block.base + offset, .unit = least(chunk.bytes, block.unit - offset)};
}

/* Returns the offset of the chunk for `reader` within the slot of `writer`. It applies where a member sends each of the
 * others a different block, as in a scatter or an all-to-all. The slot then holds one chunk for every member but its
 * writer. */
static inline size_t offset_in_slot(int reader, int writer, chunk_t chunk)
{
    return (size_t)(reader - (reader > writer)) * chunk.bytes;
}

static inline int post_chunk(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk)
{
    if (!lc_sends_blocks(operation->kind)) {
        lc_blocks_t mine = cut(lc_used_part(operation, operation->send), chunk);
        return post(shm, mine.base, mine.unit, lc_flows_to_root(operation->kind) ? operation->root : EVERYONE);
    }
    COMM_TRY(claim(shm));
    slot_t *slot = slot_of(shm, shm->me);
    size_t bytes = (size_t)(shm->count - 1) * chunk.bytes;
    for (int member = 0; member < shm->count; member++) {
        lc_blocks_t theirs = cut(lc_block_for(operation, member), chunk);
        if (member != shm->me)
            write_data(shm, data_in(slot, bytes) + offset_in_slot(member, shm->me, chunk), theirs.base, theirs.unit);
    }
    publish(shm, slot, bytes, EVERYONE);
    return COMM_OK;
}

/* Waits for the chunk that `member` posts for this member, and copies it to the receive buffer. In a reduction it only
 * notes the chunk's address in shm->parts. This member's own chunk is taken straight from its send buffer. */
static inline int take_chunk(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk, int member)
{
    const char *from = NULL;
    lc_blocks_t to = cut(lc_block_from(operation, member), chunk);
    if (member == shm->me) {
        from = cut(lc_block_for(operation, member), chunk).base;
    } else {
        lc_contribution_t posted;
        COMM_TRY(read_slot(shm, member, &posted));
        from = posted.data;
        to.unit = operation->packed ? posted.bytes : to.unit;
        from += lc_sends_blocks(operation->kind) ? offset_in_slot(shm->me, member, chunk) : 0;
    }
    shm->parts[member] = from;
    if (!operation->reducer && to.unit && to.base != from)
        memcpy(to.base, from, to.unit);
    return COMM_OK;
}

static inline int run_round(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk)
{
    bool is_root = shm->me == operation->root;
    shm->round++;
    if (lc_flows_to_root(operation->kind) ? !is_root : lc_sends(operation, shm->me))
        COMM_TRY(post_chunk(shm, operation, chunk));
    acknowledge(shm);
    if (lc_flows_from_root(operation->kind))
        return take_chunk(shm, operation, chunk, operation->root);
    if (!lc_receives(operation, shm->me))
        return COMM_OK;

    /* This member's own chunk is handled first, while the others' are on their way. */
    for (int i = 0, member = shm->me; i < shm->count; i++, member = member + 1 < shm->count ? member + 1 : 0)
        COMM_TRY(take_chunk(shm, operation, chunk, member));
    if (operation->reducer) {
        lc_blocks_t to = cut(operation->recv, chunk);
        lc_combine_tree(operation->reducer, to.base, shm->parts, shm->count, to.unit, shm->scratch);
    }
    return COMM_OK;
}

/* Reduces one chunk of the arrays of members `first` to `end` - 1, along a tree and within one round. Each member
 * combines its children's arrays with its own, and posts the result for its parent. Member `first` ends with the result
 * of the whole range. If it is member 0, it stores that in its receive buffer, and otherwise it posts it for member
 * 0. */
static int climb_tree(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk, int first, int end)
{
    lc_blocks_t partial = cut(operation->send, chunk);
    char *out = shm->me == 0 ? cut(operation->recv, chunk).base : shm->scratch;
    int parent = 0;
    for (int span = 1; span < end - first; span *= FAN_IN) {
        int beyond_parent = (shm->me - first) % (span * FAN_IN);
        if (beyond_parent) {
            parent = shm->me - beyond_parent;
            break;
        }
        int count = 1;
        shm->parts[0] = partial.base;
        for (; count < FAN_IN && shm->me + count * span < end; count++) {
            lc_contribution_t posted;
            COMM_TRY(read_slot(shm, shm->me + count * span, &posted));
            shm->parts[count] = posted.data;
        }
        lc_combine_tree(operation->reducer, out, shm->parts, count, partial.unit, shm->scratch + shm->capacity);
        partial.base = out;
    }
    if (shm->me != 0)
        return post(shm, partial.base, lc_used_part(operation, partial).unit, parent);
    if (partial.base != out && partial.unit)
        memcpy(out, partial.base, partial.unit);
    return COMM_OK;
}

/* One round of a reduction into member 0. If the operation divides the members into ranges (its `range_starts`), member
 * 0 gets one result for each range. */
static int reduce_in_tree(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk)
{
    const int whole[] = {0, shm->count};
    const int *starts = operation->range_starts ? operation->range_starts : whole;
    int own = 0;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `starts` ends with shm->count, above `me` */
    while (starts[own + 1] <= shm->me)
        own++;
    shm->round++;
    acknowledge(shm);
    COMM_TRY(climb_tree(shm, operation, chunk, starts[own], starts[own + 1]));
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `starts` ends with shm->count */
    for (int range = 1; shm->me == 0 && starts[range] < shm->count; range++) {
        lc_contribution_t posted;
        COMM_TRY(read_slot(shm, starts[range], &posted));
        memcpy(lc_block_at(&operation->recv, range) + chunk.offset, posted.data, posted.bytes);
    }
    return COMM_OK;
}

static int run_tree_round(lc_shm_collective_t *shm, const lc_operation_t *operation, chunk_t chunk)
{
    COMM_TRY(reduce_in_tree(shm, operation, chunk));
    if (operation->kind == COMM_REDUCE)
        return COMM_OK;
    lc_operation_t result =
        lc_uniform(COMM_BROADCAST, operation->recv.base, operation->recv.base, operation->largest, 0);
    result.packed = operation->packed;
    return run_round(shm, &result, chunk);
}

/* Returns how many bytes of each block fit in one round, or 0 if not even one element does. */
static size_t chunk_bytes(const lc_shm_collective_t *shm, const lc_operation_t *operation)
{
    size_t shares = lc_sends_blocks(operation->kind) ? (size_t)shm->count - 1 : 1;
    if (operation->largest <= shm->capacity && operation->largest * shares <= shm->capacity)
        return operation->largest;
    size_t grain = operation->reducer ? operation->reducer->element_bytes : 1;
    return shm->capacity / shares / grain * grain;
}

bool lc_shm_collective_suits(const lc_shm_collective_t *shm, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind;
    if (lc_sizes_are_private(kind) || kind == COMM_SENDRECV)
        return false;
    if (shm->count > LC_SMALL_HOST && (kind == COMM_ALLGATHER || kind == COMM_ALLTOALL || kind == COMM_REDUCE_SCATTER))
        return false;
    size_t chunk = chunk_bytes(shm, operation);
    /* Blocks at offsets that the user gave may overlap. If the operation is also in place, one round's result could
     * overwrite what the next round sends. So such blocks must fit in one round. */
    if (kind == COMM_REDUCE_SCATTER && operation->send.counts)
        return operation->largest <= chunk;
    bool streams = shm->count == 2 || kind == COMM_BROADCAST;
    return operation->largest <= MOST_ROUNDS * chunk || (streams && chunk > 0);
}

int lc_shm_collective_run(lc_shm_collective_t *shm, const char *call, const lc_operation_t *operation)
{
    const lc_reducer_t *reducer = operation->reducer;
    comm_collective_kind_t kind = operation->kind;
    shm->call = call;
    shm->signature =
        signature_of(kind, reducer ? reducer->type : COMM_BYTE, reducer ? reducer->op : COMM_SUM, operation->largest);
    bool may_climb = kind == COMM_BARRIER || kind == COMM_ALLREDUCE || (kind == COMM_REDUCE && operation->root == 0);
    bool as_tree = operation->range_starts || (shm->count > LC_SMALL_HOST && may_climb);
    chunk_t chunk = {0, chunk_bytes(shm, operation)};
    do {
        COMM_TRY(as_tree ? run_tree_round(shm, operation, chunk) : run_round(shm, operation, chunk));
        chunk.offset += chunk.bytes;
    } while (chunk.offset <
             (operation->packed && !reducer ? lc_packed_bytes(operation->recv.base) : operation->largest));
    return COMM_OK;
}
