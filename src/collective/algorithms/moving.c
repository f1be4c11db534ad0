/* Collectives that only move data, as messages within a group. */
#include "collective/algorithms/group.h"

/* An all-to-all uses Bruck's algorithm only for blocks up to this many bytes. Relaying larger blocks costs more than is
 * saved by sending fewer messages. */
enum { RELAYED_BLOCK = 512 };

static int rank_at(const lc_group_t *group, int distance)
{
    return lc_member_rank(group, (group->me + group->count + distance) % group->count);
}

static void build_barrier(lc_schedule_t *schedule, const lc_group_t *group)
{
    lc_blocks_t nothing = lc_blocks(NULL, 0);
    for (int distance = 1; distance < group->count; distance *= 2)
        lc_add_exchange(schedule, rank_at(group, distance), nothing, rank_at(group, -distance), nothing);
}

static void build_broadcast(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    const lc_blocks_t *data = &operation->recv;
    lc_tree_t tree;
    lc_find_tree(group, operation->root, &tree);
    if (tree.parent >= 0) {
        lc_add_recv(schedule, lc_member_rank(group, tree.parent), data->base, data->unit);
        lc_add_wait(schedule);
    }
    for (int i = tree.child_count - 1; i >= 0; i--)
        lc_add_send(schedule, lc_member_rank(group, tree.children[i].member), data->base, data->unit);
    lc_add_wait(schedule);
}

/* Builds a gather or a scatter along the binomial tree. Each member relays the blocks of its whole branch in one
 * message. */
static void build_bundled(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    bool gathers = operation->kind == COMM_GATHER;
    const lc_blocks_t *all = gathers ? &operation->recv : &operation->send;
    const lc_blocks_t *own = gathers ? &operation->send : &operation->recv;
    lc_tree_t tree;
    lc_find_tree(group, operation->root, &tree);
    size_t bytes = lc_blocks_span(all, tree.own.first, tree.own.end);
    size_t origin = lc_block_offset(all, tree.own.first);
    char *held = tree.child_count ? all->base : own->base;
    if (tree.child_count && tree.parent >= 0)
        held = lc_scratch(schedule, 1, bytes);
    if (!held)
        return;

    if (!gathers && tree.parent >= 0) {
        lc_add_recv(schedule, lc_member_rank(group, tree.parent), held, bytes);
        lc_add_wait(schedule);
    }
    for (int i = tree.child_count - 1; i >= 0; i--) {
        lc_branch_t child = tree.children[i];
        char *part = held + (lc_block_offset(all, child.first) - origin);
        if (gathers)
            lc_add_recv(schedule, lc_member_rank(group, child.member), part,
                        lc_blocks_span(all, child.first, child.end));
        else
            lc_add_send(schedule, lc_member_rank(group, child.member), part,
                        lc_blocks_span(all, child.first, child.end));
    }
    char *own_in_held = held + (lc_block_offset(all, group->me) - origin);
    lc_add_copy(schedule, gathers ? own_in_held : own->base, gathers ? own->base : own_in_held, own->unit);
    lc_add_wait(schedule);
    if (gathers && tree.parent >= 0) {
        lc_add_send(schedule, lc_member_rank(group, tree.parent), held, bytes);
        lc_add_wait(schedule);
    }
}

/* Adds a send to `rank`, or a receive from it, of `count` consecutive blocks from block `first` on. If they wrap around
 * past the last block, that takes two messages. */
static void add_run(lc_schedule_t *schedule, const lc_group_t *group, const lc_blocks_t *blocks, int first, int count,
                    int rank, bool sends)
{
    for (first %= group->count; count > 0; first = 0) {
        int end = count < group->count - first ? first + count : group->count;
        if (sends)
            lc_add_send(schedule, rank, lc_block_at(blocks, first), lc_blocks_span(blocks, first, end));
        else
            lc_add_recv(schedule, rank, lc_block_at(blocks, first), lc_blocks_span(blocks, first, end));
        count -= end - first;
    }
}

/* Builds Bruck's allgather. At any time a member holds its own block and those of the members that follow it, and each
 * round doubles the number that it holds. */
static void build_doubling_allgather(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    lc_add_copy(schedule, lc_block_at(&operation->recv, group->me), operation->send.base, operation->send.unit);
    for (int have = 1; have < group->count; have *= 2) {
        int count = have < group->count - have ? have : group->count - have;
        add_run(schedule, group, &operation->recv, group->me + have, count, rank_at(group, have), false);
        add_run(schedule, group, &operation->recv, group->me, count, rank_at(group, -have), true);
        lc_add_wait(schedule);
    }
}

static void build_allgather(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    lc_operation_t gather = *operation;
    gather.kind = COMM_GATHER;
    gather.root = 0;
    if (lc_suits_shm(schedule, group, &gather)) {
        char *all = operation->recv.base;
        lc_operation_t broadcast =
            lc_uniform(COMM_BROADCAST, all, all, lc_blocks_span(&operation->recv, 0, group->count), 0);
        lc_add_shm(schedule, group->shm, &gather);
        lc_add_shm(schedule, group->shm, &broadcast);
    } else if (group->count <= 3) {
        lc_build_direct(schedule, group, operation);
    } else {
        build_doubling_allgather(schedule, group, operation);
    }
}

/* Adds the copies for one round of Bruck's all-to-all, and returns the size of that round's message. The round moves
 * those of the `count` blocks whose index has the bit `run` set, where `run` is a power of two. If `packs`, they are
 * copied into the message `bundle`, and otherwise out of it. */
static size_t add_bundling(lc_schedule_t *schedule, char *blocks, size_t count, size_t bytes, size_t run, char *bundle,
                           bool packs)
{
    size_t whole = count / (2 * run);
    size_t rest = count % (2 * run) > run ? count % (2 * run) - run : 0;
    ptrdiff_t stride = (ptrdiff_t)(run * bytes);
    char *runs = blocks + stride;
    char *last_run = rest ? runs + 2 * whole * run * bytes : runs;
    char *bundle_end = bundle + whole * run * bytes;
    if (packs) {
        lc_add_strided_copy(schedule, bundle, stride, runs, 2 * stride, run * bytes, whole);
        lc_add_copy(schedule, bundle_end, last_run, rest * bytes);
    } else {
        lc_add_strided_copy(schedule, runs, 2 * stride, bundle, stride, run * bytes, whole);
        lc_add_copy(schedule, last_run, bundle_end, rest * bytes);
    }
    return (whole * run + rest) * bytes;
}

/* Builds Bruck's all-to-all. A block for the member at distance d is forwarded once for each bit that is set in d. */
static void build_relayed_alltoall(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    size_t count = (size_t)group->count;
    size_t me = (size_t)group->me;
    char *by_distance = lc_scratch(schedule, count, bytes);
    char *outgoing = lc_scratch(schedule, count / 2, bytes);
    char *incoming = lc_scratch(schedule, count / 2, bytes);
    if (!by_distance || !outgoing || !incoming)
        return;

    lc_add_copy(schedule, by_distance, operation->send.base + me * bytes, (count - me) * bytes);
    lc_add_copy(schedule, by_distance + (count - me) * bytes, operation->send.base, me * bytes);
    for (int hop = 1; hop < group->count; hop *= 2) {
        size_t moved = add_bundling(schedule, by_distance, count, bytes, (size_t)hop, outgoing, true);
        lc_add_exchange(schedule, rank_at(group, hop), lc_blocks(outgoing, moved), rank_at(group, -hop),
                        lc_blocks(incoming, moved));
        add_bundling(schedule, by_distance, count, bytes, (size_t)hop, incoming, false);
    }
    ptrdiff_t stride = (ptrdiff_t)bytes;
    char *recv = operation->recv.base;
    lc_add_strided_copy(schedule, recv + me * bytes, -stride, by_distance, stride, bytes, me + 1);
    lc_add_strided_copy(schedule, recv + (count - 1) * bytes, -stride, by_distance + (me + 1) * bytes, stride, bytes,
                        count - me - 1);
}

void lc_build_moving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind;
    bool many = group->count > LC_FEW_MEMBERS;
    if (kind == COMM_BARRIER)
        build_barrier(schedule, group);
    else if (kind == COMM_BROADCAST)
        build_broadcast(schedule, group, operation);
    else if (kind == COMM_ALLGATHER)
        build_allgather(schedule, group, operation);
    else if ((kind == COMM_GATHER || kind == COMM_SCATTER) && many && operation->largest <= LC_SMALL_BLOCK)
        build_bundled(schedule, group, operation);
    else if (kind == COMM_ALLTOALL && many && operation->largest <= RELAYED_BLOCK)
        build_relayed_alltoall(schedule, group, operation);
    else
        lc_build_direct(schedule, group, operation);
}
