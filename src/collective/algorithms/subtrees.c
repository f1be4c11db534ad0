#include "collective/algorithms/subtrees.h"

lc_partials_t lc_partials_of(lc_schedule_t *schedule, const lc_operation_t *operation, int leaf, int leaves,
                             const int *position_of)
{
    lc_subtree_t *own = lc_scratch(schedule, 1, sizeof *own);
    if (own)
        *own = (lc_subtree_t){leaf, leaf + 1};
    return (lc_partials_t){.schedule = schedule,
                           .reducer = operation->reducer,
                           .bytes = operation->largest,
                           .leaves = leaves,
                           .position_of = position_of,
                           .result = operation->recv.base,
                           .count = 1,
                           .subtrees = own,
                           .arrays = operation->send.base};
}

/* Returns the end of the subtree of `span` leaves that starts at `first`. */
static int subtree_end(const lc_partials_t *partials, int first, int64_t span)
{
    return first + span < partials->leaves ? (int)(first + span) : partials->leaves;
}

/* Cuts the consecutive leaves `first` to `end` - 1 into the largest possible subtrees, and appends those to `list`,
 * which has `count` entries so far. Returns the new count. If `list` is NULL, they are only counted. */
static int cut_run(const lc_partials_t *partials, int first, int end, lc_subtree_t *list, int count)
{
    for (; first < end; count++) {
        int64_t span = first ? first & -first : INT64_C(1) << 31;
        while (subtree_end(partials, first, span) > end)
            span /= 2;
        lc_subtree_t subtree = {first, subtree_end(partials, first, span)};
        if (list)
            list[count] = subtree;
        first = subtree.end;
    }
    return count;
}

/* Cuts the leaves at positions `from` to `to` - 1 into the largest possible subtrees, and returns how many there are.
 * The leaves' numbers need not be consecutive. The subtrees are stored in `list`, unless that is NULL. */
static int cut_positions(const lc_partials_t *partials, int from, int to, lc_subtree_t *list)
{
    if (!partials->position_of)
        return cut_run(partials, from, to, list, 0);
    int count = 0;
    for (int leaf = 0, first = 0; leaf <= partials->leaves; leaf++) {
        if (leaf < partials->leaves && partials->position_of[leaf] >= from && partials->position_of[leaf] < to)
            continue;
        count = cut_run(partials, first, leaf, list, count);
        first = leaf + 1;
    }
    return count;
}

/* Returns the list of subtrees that members `first` to `end` - 1 hold together, with scratch memory for their arrays.
 * If the order of combining doesn't matter, any range of leaves counts as one subtree. */
static lc_partials_t list_of(const lc_partials_t *own, const lc_group_t *group, int first, int end)
{
    int from = group->firsts ? group->firsts[first] : first, to = group->firsts ? group->firsts[end] : end;
    lc_partials_t list = *own;
    list.count = own->reducer->any_order ? 1 : cut_positions(own, from, to, NULL);
    lc_subtree_t *subtrees = lc_scratch(own->schedule, (size_t)list.count, sizeof *subtrees);
    if (subtrees && own->reducer->any_order)
        *subtrees = (lc_subtree_t){from, to};
    else if (subtrees)
        cut_positions(own, from, to, subtrees);
    list.subtrees = subtrees;
    list.arrays = lc_scratch(own->schedule, (size_t)list.count, own->bytes);
    return list;
}

static lc_blocks_t arrays_of(const lc_partials_t *partials)
{
    return lc_blocks(partials->arrays, (size_t)partials->count * partials->bytes);
}

static bool are_siblings(const lc_partials_t *partials, lc_subtree_t left, lc_subtree_t right)
{
    int64_t span = left.end - left.first;
    return partials->reducer->any_order || (left.end == right.first && left.first % (2 * span) == 0 &&
                                            right.end == subtree_end(partials, left.first, 2 * span));
}

/* Adds the steps that merge the partial results of `other` into those of `own`. The subtrees of both lists are pushed
 * on a stack in ascending order, and the top two are combined for as long as they are siblings. */
static void merge(lc_partials_t *own, const lc_partials_t *other)
{
    lc_schedule_t *schedule = own->schedule;
    size_t bytes = own->bytes, most = (size_t)own->count + (size_t)other->count, depth = 0;
    lc_subtree_t *stack = lc_scratch(schedule, most, sizeof *stack);
    const char **sources = lc_scratch(schedule, most, sizeof *sources);
    char *out = lc_scratch(schedule, own->reducer->any_order ? 0 : most, bytes);
    if (schedule->out_of_memory)
        return;
    for (int i = 0, j = 0; i < own->count || j < other->count;) {
        bool takes_own = j == other->count || (i < own->count && own->subtrees[i].first < other->subtrees[j].first);
        stack[depth] = takes_own ? own->subtrees[i] : other->subtrees[j];
        sources[depth++] = takes_own ? own->arrays + (size_t)i++ * bytes : other->arrays + (size_t)j++ * bytes;
        for (; depth > 1 && are_siblings(own, stack[depth - 2], stack[depth - 1]); depth--) {
            /* `result` may itself hold one of the partial results, so only the last combination, which uses up all of
             * them, is written there. */
            if (depth == 2 && i == own->count && j == other->count)
                out = own->result;
            char *parent = out + (depth - 2) * bytes;
            lc_add_combine_two(schedule, own->reducer, parent, sources[depth - 2], sources[depth - 1], bytes);
            sources[depth - 2] = parent;
            stack[depth - 2].end = stack[depth - 1].end;
        }
    }
    for (size_t i = 0; i < depth; i++)
        lc_add_copy(schedule, out + i * bytes, sources[i], bytes);
    own->count = (int)depth;
    own->subtrees = stack;
    own->arrays = out;
}

static void send_list(const lc_partials_t *own, int rank)
{
    lc_add_send(own->schedule, rank, own->arrays, arrays_of(own).unit);
    lc_add_wait(own->schedule);
}

/* Adds the steps that receive the partial results of members `first` to `end` - 1 from member `first`, and merge them
 * into `own`. */
static void receive_list(lc_partials_t *own, const lc_group_t *group, int first, int end)
{
    lc_partials_t theirs = list_of(own, group, first, end);
    lc_add_recv(own->schedule, lc_member_rank(group, first), arrays_of(&theirs).base, arrays_of(&theirs).unit);
    lc_add_wait(own->schedule);
    merge(own, &theirs);
}

void lc_partials_reduce(lc_partials_t *partials, const lc_group_t *group)
{
    if (group->me < 0)
        return;
    lc_tree_t tree;
    lc_find_tree(group, 0, &tree);
    for (int i = 0; i < tree.child_count; i++)
        receive_list(partials, group, tree.children[i].first, tree.children[i].end);
    if (tree.parent >= 0)
        send_list(partials, lc_member_rank(group, tree.parent));
}

/* The ranks of a subtree are consecutive members of the host, so one shared-memory collective reduces all the host's
 * subtrees. */
void lc_partials_reduce_host(lc_partials_t *partials, const lc_group_t *host)
{
    lc_operation_t reduce = lc_uniform(COMM_REDUCE, partials->arrays, NULL, partials->bytes, 0);
    reduce.reducer = partials->reducer;
    if (!lc_suits_shm(partials->schedule, host, &reduce)) {
        lc_partials_reduce(partials, host);
        return;
    }
    *partials = list_of(partials, host, 0, host->count);
    int *range_starts = lc_scratch(partials->schedule, (size_t)partials->count + 1, sizeof *range_starts);
    if (partials->schedule->out_of_memory)
        return;
    range_starts[0] = 0;
    for (int i = 0; i < partials->count; i++)
        range_starts[i + 1] = range_starts[i] + partials->subtrees[i].end - partials->subtrees[i].first;
    reduce.range_starts = range_starts;
    reduce.recv.base = arrays_of(partials).base;
    lc_add_shm(partials->schedule, host->shm, &reduce);
}

/* Returns the first member of a unit. A unit is one party to the recursive doubling in lc_partials_allreduce: each of
 * the first `pairs` units is two members, and each of the rest is one. */
static int member_of_unit(int unit, int pairs)
{
    return unit + (unit < pairs ? unit : pairs);
}

/* This uses recursive doubling, which needs the number of parties, or units, to be a power of two. So the first members
 * form pairs, each of which counts as one unit, until that is so. The second member of a pair only sends its list to
 * the first, and gets the final result back. */
void lc_partials_allreduce(lc_partials_t *partials, const lc_group_t *group)
{
    int me = group->me;
    if (me < 0)
        return;
    lc_schedule_t *schedule = partials->schedule;
    int units = 1 << (31 - __builtin_clz((unsigned)group->count)), pairs = group->count - units;
    bool is_paired = me < 2 * pairs;
    if (is_paired && me % 2) {
        send_list(partials, lc_member_rank(group, me - 1));
        lc_add_recv(schedule, lc_member_rank(group, me - 1), partials->result, partials->bytes);
        lc_add_wait(schedule);
        return;
    }
    if (is_paired)
        receive_list(partials, group, me + 1, me + 2);
    for (int span = 1, unit = is_paired ? me / 2 : me - pairs; span < units; span *= 2) {
        int rank = lc_member_rank(group, member_of_unit(unit ^ span, pairs)), first = (unit ^ span) & -span;
        lc_partials_t theirs =
            list_of(partials, group, member_of_unit(first, pairs), member_of_unit(first + span, pairs));
        lc_add_exchange(schedule, rank, arrays_of(partials), rank, arrays_of(&theirs));
        merge(partials, &theirs);
    }
    if (is_paired)
        send_list(partials, lc_member_rank(group, me + 1));
}
