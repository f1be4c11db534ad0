/* Reductions as messages within a group. Every one follows the balanced tree over members. */
#include "collective/algorithms/group.h"

enum {
    LONG_ARRAY = 32 << 10, /* from here on, members share the combining */
    LONG_SHARE = 4 << 10   /* a member's share that is worth a message from each of the others */
};

static void add_pair(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *mine,
                     const char *theirs, bool mine_is_left, size_t bytes)
{
    const char **parts = lc_scratch(schedule, 2, sizeof *parts);
    if (!parts)
        return;
    parts[0] = mine_is_left ? mine : theirs;
    parts[1] = mine_is_left ? theirs : mine;
    lc_add_combine(schedule, reducer, out, parts, 2, bytes);
}

static void plan_tree_reduce(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    lc_tree_t tree;
    lc_find_tree(group, operation->root, &tree);
    const char *partial = operation->send.base;
    if (tree.child_count) {
        char *incoming = lc_scratch(schedule, 1, bytes);
        char *out = tree.parent < 0 ? operation->recv.base : lc_scratch(schedule, 1, bytes);
        for (int i = 0; i < tree.child_count; i++) {
            lc_add_recv(schedule, lc_member_rank(group, tree.children[i].member), incoming, bytes);
            lc_add_wait(schedule);
            add_pair(schedule, operation->reducer, out, partial, incoming, group->me < tree.children[i].first, bytes);
            partial = out;
        }
    }
    if (tree.parent >= 0) {
        lc_add_send(schedule, lc_member_rank(group, tree.parent), partial, bytes);
        lc_add_wait(schedule);
    }
}

/* For a power of two of members. */
static void plan_doubling(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    char *incoming = lc_scratch(schedule, 1, bytes);
    const char *partial = operation->send.base;
    for (int bit = 1; bit < group->count; bit *= 2) {
        int rank = lc_member_rank(group, group->me ^ bit);
        lc_add_exchange(schedule, rank, lc_blocks(partial, bytes), rank, lc_blocks(incoming, bytes));
        add_pair(schedule, operation->reducer, operation->recv.base, partial, incoming, !(group->me & bit), bytes);
        partial = operation->recv.base;
    }
}

/* For a power of two of members: partners halve the range that they reduce, then swap the results back. */
static void plan_halving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t element = operation->reducer->element_bytes;
    char *incoming = lc_scratch(schedule, operation->largest / element / 2 + 1, element);
    char *result = operation->recv.base;
    const char *partial = operation->send.base;
    struct range {
        size_t offset, bytes;
    } kept[32] = {{0, operation->largest}}, given[32] = {{0, 0}};
    int level = 0;
    for (; 1 << level < group->count; level++) {
        bool is_left = !(group->me >> level & 1);
        int rank = lc_member_rank(group, group->me ^ (1 << level));
        struct range low = {kept[level].offset, kept[level].bytes / element / 2 * element};
        struct range high = {low.offset + low.bytes, kept[level].bytes - low.bytes};
        struct range mine = kept[level + 1] = is_left ? low : high;
        struct range theirs = given[level + 1] = is_left ? high : low;
        lc_add_exchange(schedule, rank, lc_blocks(partial + theirs.offset, theirs.bytes), rank,
                        lc_blocks(incoming, mine.bytes));
        add_pair(schedule, operation->reducer, result + mine.offset, partial + mine.offset, incoming, is_left,
                 mine.bytes);
        partial = result;
    }
    for (; level > 0; level--) {
        int rank = lc_member_rank(group, group->me ^ (1 << (level - 1)));
        lc_add_exchange(schedule, rank, lc_blocks(result + kept[level].offset, kept[level].bytes), rank,
                        lc_blocks(result + given[level].offset, given[level].bytes));
    }
}

/* Each member fetches its block from all the others, and combines them alone. */
static void plan_reduce_scatter(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->recv.unit;
    char *incoming = lc_scratch(schedule, (size_t)group->count, bytes);
    const char **parts = lc_scratch(schedule, (size_t)group->count, sizeof *parts);
    if (!incoming || !parts)
        return;
    for (int member = 0; member < group->count; member++)
        parts[member] = member == group->me ? lc_block_at(&operation->send, member) : incoming + (size_t)member * bytes;
    lc_operation_t fetch = *operation;
    fetch.kind = COMM_ALLTOALLV;
    fetch.recv = lc_blocks(incoming, bytes);
    lc_plan_direct(schedule, group, &fetch);
    lc_add_combine(schedule, operation->reducer, operation->recv.base, parts, group->count, bytes);
}

/* A reduce-scatter of even shares, which are then gathered. */
static void plan_in_shares(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t members = (size_t)group->count;
    size_t element = operation->reducer->element_bytes;
    size_t elements = operation->largest / element;
    size_t *counts = lc_scratch(schedule, 2 * members, sizeof *counts);
    if (!counts)
        return;
    size_t *offsets = counts + members;
    for (size_t i = 0, offset = 0; i < members; offset += counts[i++]) {
        counts[i] = elements / members + (i < elements % members);
        offsets[i] = offset;
    }

    lc_operation_t scatter = lc_reduction(operation, COMM_REDUCE_SCATTER, NULL, NULL, counts[0] * element);
    lc_operation_t gather = lc_uniform(operation->kind == COMM_REDUCE ? COMM_GATHER : COMM_ALLGATHER, NULL, NULL,
                                       scatter.largest, operation->root);
    scatter.send = (lc_blocks_t){operation->send.base, element, counts, offsets};
    gather.recv = (lc_blocks_t){operation->recv.base, element, counts, offsets};
    size_t bytes = lc_block_bytes(&scatter.send, group->me);
    char *share =
        lc_receives(operation, group->me) ? lc_block_at(&gather.recv, group->me) : lc_scratch(schedule, 1, bytes);
    scatter.recv = gather.send = lc_blocks(share, bytes);
    lc_plan_group(schedule, group, &scatter);
    lc_plan_group(schedule, group, &gather);
}

void lc_plan_reducing(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    bool is_long = bytes >= LONG_ARRAY;
    bool in_shares = is_long && bytes / (size_t)group->count >= LONG_SHARE;
    bool power_of_two = (group->count & (group->count - 1)) == 0;
    if (operation->kind == COMM_REDUCE_SCATTER) {
        plan_reduce_scatter(schedule, group, operation);
    } else if (operation->kind == COMM_ALLREDUCE && power_of_two) {
        (is_long ? plan_halving : plan_doubling)(schedule, group, operation);
    } else if (in_shares && group->count > 2) {
        plan_in_shares(schedule, group, operation);
    } else if (operation->kind == COMM_REDUCE) {
        plan_tree_reduce(schedule, group, operation);
    } else {
        char *result = operation->recv.base;
        lc_operation_t reduce = lc_reduction(operation, COMM_REDUCE, operation->send.base, result, bytes);
        lc_operation_t broadcast = lc_uniform(COMM_BROADCAST, result, result, bytes, 0);
        plan_tree_reduce(schedule, group, &reduce);
        lc_plan_group(schedule, group, &broadcast);
    }
}
