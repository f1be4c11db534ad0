/* Reductions as messages within a group. All of them combine in the order of the balanced tree over its members. */
#include "collective/algorithms/subtrees.h"

/* build_in_shares is used only if each member's part of the array has at least this many bytes. A shorter part is not
 * worth a message from each of the other members. */
enum { LONG_SHARE = 4 << 10 };

static void add_pair(lc_schedule_t *schedule, const lc_reducer_t *reducer, char *out, const char *mine,
                     const char *theirs, bool mine_is_left, size_t bytes)
{
    lc_add_combine_two(schedule, reducer, out, mine_is_left ? mine : theirs, mine_is_left ? theirs : mine, bytes);
}

static void build_tree_reduce(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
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

/* Builds an allreduce by recursive doubling. The leaves of the reduction tree are the group's members here, rather than
 * the ranks that those members lead. */
static void build_doubling(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    lc_group_t leaves = {.count = group->count, .me = group->me, .ranks = group->ranks};
    lc_partials_t partials = lc_partials_of(schedule, operation, group->me, group->count, NULL);
    lc_partials_allreduce(&partials, &leaves);
}

/* Builds Rabenseifner's allreduce, for a group whose size is a power of two. At each step, two partners halve the part
 * of the array that they are both still reducing, and each takes one half. The finished parts are then exchanged in the
 * reverse order, until every member has them all. */
static void build_halving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t element = operation->reducer->element_bytes;
    char *incoming = lc_scratch(schedule, operation->largest / element / 2 + 1, element);
    char *result = operation->recv.base;
    const char *partial = operation->send.base;
    struct range {
        size_t offset, bytes;
    } kept[32] = {{0, operation->largest}}, given[32] = {{0, 0}};
    int step = 0;
    for (; 1 << step < group->count; step++) {
        bool is_left = !(group->me >> step & 1);
        int rank = lc_member_rank(group, group->me ^ (1 << step));
        struct range low = {kept[step].offset, kept[step].bytes / element / 2 * element};
        struct range high = {low.offset + low.bytes, kept[step].bytes - low.bytes};
        struct range mine = kept[step + 1] = is_left ? low : high;
        struct range theirs = given[step + 1] = is_left ? high : low;
        lc_add_exchange(schedule, rank, lc_blocks(partial + theirs.offset, theirs.bytes), rank,
                        lc_blocks(incoming, mine.bytes));
        add_pair(schedule, operation->reducer, result + mine.offset, partial + mine.offset, incoming, is_left,
                 mine.bytes);
        partial = result;
    }
    for (; step > 0; step--) {
        int rank = lc_member_rank(group, group->me ^ (1 << (step - 1)));
        lc_add_exchange(schedule, rank, lc_blocks(result + kept[step].offset, kept[step].bytes), rank,
                        lc_blocks(result + given[step].offset, given[step].bytes));
    }
}

/* Builds a reduce-scatter in which each member receives every other member's contribution to its block, and combines
 * them all itself. */
static void build_reduce_scatter(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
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
    lc_build_direct(schedule, group, &fetch);
    lc_add_combine(schedule, operation->reducer, operation->recv.base, parts, group->count, bytes);
}

/* Builds a reduce or an allreduce of a long array. The array is cut into one part for each member, a reduce-scatter
 * reduces the parts, and a gather or an allgather collects them. */
static void build_in_shares(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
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
    lc_build_group(schedule, group, &scatter);
    lc_build_group(schedule, group, &gather);
}

void lc_build_reducing(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    bool is_long = bytes >= LC_LONG_ARRAY && !schedule->packed;
    bool in_shares = is_long && bytes / (size_t)group->count >= LONG_SHARE;
    bool power_of_two = (group->count & (group->count - 1)) == 0;
    if (operation->kind == COMM_REDUCE_SCATTER) {
        build_reduce_scatter(schedule, group, operation);
    } else if (operation->kind == COMM_ALLREDUCE && !is_long) {
        build_doubling(schedule, group, operation);
    } else if (operation->kind == COMM_ALLREDUCE && power_of_two) {
        build_halving(schedule, group, operation);
    } else if (in_shares && group->count > 2) {
        build_in_shares(schedule, group, operation);
    } else if (operation->kind == COMM_REDUCE) {
        build_tree_reduce(schedule, group, operation);
    } else {
        char *result = operation->recv.base;
        lc_operation_t reduce = lc_reduction(operation, COMM_REDUCE, operation->send.base, result, bytes);
        lc_operation_t broadcast = lc_uniform(COMM_BROADCAST, result, result, bytes, 0);
        build_tree_reduce(schedule, group, &reduce);
        lc_build_group(schedule, group, &broadcast);
    }
}
