/* A collective among all ranks, as operations on the groups of each level. */
#include "collective/algorithms/levels.h"

enum {
    MERGED_BLOCK = 1 << 10,       /* all-to-all blocks up to this size are merged per host, */
    MERGED_TOTAL = 32 << 20,      /* unless a leader would hold more than this */
    GATHERED_REDUCTION = 64 << 10 /* all ranks' arrays together */
};

typedef struct {
    lc_schedule_t *schedule;
    const lc_levels_t *levels;
    int rank, size;
    int top;
} plan_t;

static void on_level(const plan_t *plan, int level, lc_operation_t operation)
{
    lc_plan_group(plan->schedule, &plan->levels->groups[level], &operation);
}

static bool leads(const plan_t *plan, int level)
{
    return plan->levels->groups[level].me == 0;
}

static int rank_at(const plan_t *plan, int place)
{
    return plan->levels->rank_at ? plan->levels->rank_at[place] : place;
}

static void spread_down(const plan_t *plan, char *data, size_t bytes)
{
    for (int level = plan->top - 1; level >= 0; level--)
        on_level(plan, level, lc_uniform(COMM_BROADCAST, data, data, bytes, 0));
}

/* Between the root and rank 0, which leads the top level. */
static void hand_over(const plan_t *plan, int from, int to, char *data, size_t bytes)
{
    if (from == to || (plan->rank != from && plan->rank != to))
        return;
    if (plan->rank == from)
        lc_add_send(plan->schedule, to, data, bytes);
    else
        lc_add_recv(plan->schedule, from, data, bytes);
    lc_add_wait(plan->schedule);
}

static void plan_barrier(const plan_t *plan)
{
    for (int level = 0; level <= plan->top; level++)
        on_level(plan, level, lc_uniform(COMM_BARRIER, NULL, NULL, 0, 0));
    spread_down(plan, NULL, 0);
}

/* The member that stands for `place`, or -1. */
static int member_for(const lc_group_t *group, int place)
{
    int member = -1;
    while (member < group->count && group->firsts[member + 1] <= place)
        member++;
    return member < group->count ? member : -1;
}

/* Up through the groups that the root is under, then down through the others. */
static void plan_broadcast(const plan_t *plan, const lc_operation_t *operation)
{
    int roots[LC_MAX_LEVELS] = {0};
    lc_operation_t broadcast = *operation;
    for (int level = 0; level <= plan->top; level++) {
        broadcast.root = roots[level] =
            member_for(&plan->levels->groups[level], plan->levels->place_of[operation->root]);
        if (roots[level] >= 0)
            on_level(plan, level, broadcast);
    }
    broadcast.root = 0;
    for (int level = plan->top; level >= 0; level--)
        if (roots[level] < 0)
            on_level(plan, level, broadcast);
}

/* The ranks' blocks, in a row in the order of their places. */
typedef struct {
    const lc_blocks_t *by_rank;
    size_t *starts; /* by place, and one more */
    size_t total;
    bool as_given; /* `by_rank` already lies so */
} row_t;

static bool lay_out_row(const plan_t *plan, const lc_blocks_t *by_rank, row_t *row)
{
    *row = (row_t){by_rank, lc_scratch(plan->schedule, (size_t)plan->size + 1, sizeof(size_t)), 0, true};
    if (!row->starts)
        return false;
    for (int place = 0; place < plan->size; place++) {
        row->starts[place] = row->total;
        row->as_given &= lc_block_offset(by_rank, rank_at(plan, place)) == row->total;
        row->total += lc_block_bytes(by_rank, rank_at(plan, place));
    }
    row->starts[plan->size] = row->total;
    return true;
}

/* Where the whole row is held, for a rank whose own buffer it is or isn't. */
static char *whole_row(const plan_t *plan, const row_t *row, bool is_own)
{
    return is_own && row->as_given ? row->by_rank->base : lc_scratch(plan->schedule, 1, row->total);
}

static void copy_row(const plan_t *plan, const row_t *row, char *data, bool into_row)
{
    for (int place = 0; data && !row->as_given && place < plan->size; place++) {
        char *block = lc_block_at(row->by_rank, rank_at(plan, place));
        char *in_row = data + row->starts[place];
        lc_add_copy(plan->schedule, into_row ? in_row : block, into_row ? block : in_row,
                    row->starts[place + 1] - row->starts[place]);
    }
}

/* An operation of `kind` on a level's part of the row. The caller gives both sides their addresses. */
static lc_operation_t on_row(const plan_t *plan, int level, const row_t *row, comm_collective_kind_t kind)
{
    const lc_group_t *group = &plan->levels->groups[level];
    lc_operation_t operation = lc_uniform(kind, NULL, NULL, 0, 0);
    size_t *sizes = group->me < 0 ? NULL : lc_scratch(plan->schedule, 2 * (size_t)group->count, sizeof *sizes);
    if (!sizes)
        return operation;
    size_t *offsets = sizes + group->count;
    for (int i = 0; i < group->count; i++) {
        int first = group->firsts ? group->firsts[i] : i;
        sizes[i] = row->starts[group->firsts ? group->firsts[i + 1] : i + 1] - row->starts[first];
        offsets[i] = i ? offsets[i - 1] + sizes[i - 1] : 0;
    }
    lc_blocks_t all = {operation.send.base, 1, sizes, offsets};
    lc_blocks_t own = lc_blocks(NULL, sizes[group->me]);
    operation.send = kind == COMM_SCATTER ? all : own;
    operation.recv = kind == COMM_SCATTER ? own : all;
    operation.largest = lc_blocks_largest(&all, group->count);
    return operation;
}

static char *part_of_row(const plan_t *plan, int level, const lc_blocks_t *blocks)
{
    return lc_scratch(plan->schedule, 1, lc_blocks_span(blocks, 0, plan->levels->groups[level].count));
}

/* Gathers level by level. The last, of kind `at_top`, fills `whole`. */
static void collect(const plan_t *plan, const row_t *row, char *mine, char *whole, comm_collective_kind_t at_top)
{
    for (int level = 0; level <= plan->top; level++) {
        lc_operation_t gather = on_row(plan, level, row, level == plan->top ? at_top : COMM_GATHER);
        gather.send.base = mine;
        if (level == plan->top && whole)
            gather.recv.base = whole;
        else if (leads(plan, level))
            gather.recv.base = mine = part_of_row(plan, level, &gather.recv);
        on_level(plan, level, gather);
    }
}

static void plan_allgather(const plan_t *plan, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(plan, &operation->recv, &row))
        return;
    char *whole = whole_row(plan, &row, true);
    collect(plan, &row, operation->send.base, whole, COMM_ALLGATHER);
    spread_down(plan, whole, row.total);
    copy_row(plan, &row, whole, false);
}

static void plan_gather(const plan_t *plan, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(plan, &operation->recv, &row))
        return;
    bool is_root = plan->rank == operation->root;
    char *whole = is_root || plan->rank == 0 ? whole_row(plan, &row, is_root) : NULL;
    collect(plan, &row, operation->send.base, whole, COMM_GATHER);
    hand_over(plan, 0, operation->root, whole, row.total);
    if (is_root)
        copy_row(plan, &row, whole, false);
}

static void plan_scatter(const plan_t *plan, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(plan, &operation->send, &row))
        return;
    bool is_root = plan->rank == operation->root;
    char *held = is_root || plan->rank == 0 ? whole_row(plan, &row, is_root) : NULL;
    if (is_root)
        copy_row(plan, &row, held, true);
    hand_over(plan, operation->root, 0, held, row.total);
    for (int level = plan->top; level >= 0; level--) {
        if (plan->levels->groups[level].me < 0)
            continue;
        lc_operation_t scatter = on_row(plan, level, &row, COMM_SCATTER);
        if (leads(plan, level))
            scatter.send.base = held;
        scatter.recv.base = held = level ? lc_scratch(plan->schedule, 1, scatter.recv.unit) : operation->recv.base;
        on_level(plan, level, scatter);
    }
}

static bool merges(const plan_t *plan, size_t bytes)
{
    size_t widest = (size_t)plan->levels->widest_host;
    return widest > 1 && bytes <= MERGED_BLOCK &&
           bytes * widest * widest <= MERGED_TOTAL / (size_t)plan->schedule->comm->host_count;
}

/* A leader turns its host's rows into a bundle per host, swaps bundles, and turns those into rows again. A bundle is
 * indexed by source, then destination, and padded to the widest host so that all are of one size. */
static void swap_rows(const plan_t *plan, char *rows, size_t bytes)
{
    const lc_levels_t *levels = plan->levels;
    const lc_group_t *leaders = levels->host_leaders.count ? &levels->host_leaders : &levels->groups[1];
    size_t local = (size_t)levels->groups[0].count;
    size_t line = (size_t)levels->widest_host * bytes;
    size_t bundle = (size_t)levels->widest_host * line;
    ptrdiff_t row = (ptrdiff_t)((size_t)plan->size * bytes);
    char *outgoing = lc_scratch(plan->schedule, (size_t)leaders->count, bundle);
    char *incoming = lc_scratch(plan->schedule, (size_t)leaders->count, bundle);
    if (!rows || !outgoing || !incoming)
        return;

    for (int host = 0; host < leaders->count; host++)
        for (int place = leaders->firsts[host]; place < leaders->firsts[host + 1]; place++)
            lc_add_strided_copy(plan->schedule,
                                outgoing + (size_t)host * bundle + (size_t)(place - leaders->firsts[host]) * bytes,
                                (ptrdiff_t)line, rows + (size_t)rank_at(plan, place) * bytes, row, bytes, local);
    lc_operation_t swap = lc_uniform(COMM_ALLTOALL, outgoing, incoming, bundle, 0);
    lc_plan_group(plan->schedule, leaders, &swap);
    for (int host = 0; host < leaders->count; host++)
        for (int place = leaders->firsts[host]; place < leaders->firsts[host + 1]; place++)
            lc_add_strided_copy(plan->schedule, rows + (size_t)rank_at(plan, place) * bytes, row,
                                incoming + (size_t)host * bundle + (size_t)(place - leaders->firsts[host]) * line,
                                (ptrdiff_t)bytes, bytes, local);
}

static void plan_merged_alltoall(const plan_t *plan, const lc_operation_t *operation)
{
    size_t row = (size_t)plan->size * operation->largest;
    char *rows = leads(plan, 0) ? lc_scratch(plan->schedule, (size_t)plan->levels->groups[0].count, row) : NULL;
    on_level(plan, 0, lc_uniform(COMM_GATHER, operation->send.base, rows, row, 0));
    if (leads(plan, 0))
        swap_rows(plan, rows, operation->largest);
    on_level(plan, 0, lc_uniform(COMM_SCATTER, rows, operation->recv.base, row, 0));
}

static void plan_level_reduction(const plan_t *plan, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    bool to_all = operation->kind == COMM_ALLREDUCE;
    char *result = operation->recv.base;
    if (!lc_receives(operation, plan->rank) && leads(plan, 0))
        result = lc_scratch(plan->schedule, 1, bytes);
    for (int level = 0; level <= plan->top; level++)
        on_level(plan, level,
                 lc_reduction(operation, level == plan->top ? operation->kind : COMM_REDUCE,
                              level ? result : operation->send.base, result, bytes));
    if (to_all)
        spread_down(plan, result, bytes);
    else
        hand_over(plan, 0, operation->root, result, bytes);
}

/* Where hosts cut across the tree, short arrays cross the levels uncombined. */
static void plan_gathered_reduction(const plan_t *plan, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    bool combines = operation->kind == COMM_ALLREDUCE ? plan->levels->groups[plan->top].me >= 0 : plan->rank == 0;
    lc_blocks_t arrays = lc_blocks(NULL, bytes);
    row_t row;
    if (!lay_out_row(plan, &arrays, &row))
        return;
    char *whole = combines ? whole_row(plan, &row, false) : NULL;
    const char **parts = combines ? lc_scratch(plan->schedule, (size_t)plan->size, sizeof *parts) : NULL;
    char *result = operation->recv.base;
    if (combines && !lc_receives(operation, plan->rank))
        result = lc_scratch(plan->schedule, 1, bytes);
    collect(plan, &row, operation->send.base, whole, operation->kind == COMM_ALLREDUCE ? COMM_ALLGATHER : COMM_GATHER);
    if (whole && parts) {
        for (int place = 0; place < plan->size; place++)
            parts[rank_at(plan, place)] = whole + row.starts[place];
        lc_add_combine(plan->schedule, operation->reducer, result, parts, plan->size, bytes);
    }
    if (operation->kind == COMM_ALLREDUCE)
        spread_down(plan, result, bytes);
    else
        hand_over(plan, 0, operation->root, result, bytes);
}

/* As if there were no hosts. */
static void plan_flat(const plan_t *plan, const lc_operation_t *operation)
{
    lc_plan_group(plan->schedule, plan->top ? &plan->levels->everyone : &plan->levels->groups[0], operation);
}

static void plan_reduction(const plan_t *plan, const lc_operation_t *operation)
{
    if (plan->top && (operation->reducer->any_order || plan->levels->follow_tree))
        plan_level_reduction(plan, operation);
    else if (plan->top && operation->largest <= GATHERED_REDUCTION / (size_t)plan->size)
        plan_gathered_reduction(plan, operation);
    else
        plan_flat(plan, operation);
}

/* Small blocks are reduced as one array, of which each rank keeps its own. */
static void plan_reduce_scatter(const plan_t *plan, const lc_operation_t *operation)
{
    bool is_near = !plan->top && (plan->size <= LC_FEW_MEMBERS ||
                                  lc_board_takes(plan->schedule, &plan->levels->groups[0], operation));
    if (is_near || operation->largest > LC_SMALL_BLOCK) {
        plan_flat(plan, operation);
        return;
    }
    const lc_blocks_t *send = &operation->send;
    size_t total = 0;
    for (int rank = 0; rank < plan->size; rank++)
        total += lc_block_bytes(send, rank);
    char *all = lc_scratch(plan->schedule, 1, total);
    if (!all)
        return;
    char *mine = all;
    for (size_t rank = 0, offset = 0; rank < (size_t)plan->size; offset += lc_block_bytes(send, (int)rank++)) {
        mine = (int)rank == plan->rank ? all + offset : mine;
        if (send->counts)
            lc_add_copy(plan->schedule, all + offset, lc_block_at(send, (int)rank), lc_block_bytes(send, (int)rank));
    }
    lc_operation_t allreduce = lc_reduction(operation, COMM_ALLREDUCE, send->counts ? all : send->base, all, total);
    plan_reduction(plan, &allreduce);
    lc_add_copy(plan->schedule, operation->recv.base, mine, operation->recv.unit);
}

static void plan_with_known_sizes(const plan_t *plan, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind;
    bool bundles = plan->top && operation->largest <= LC_SMALL_BLOCK;
    if (kind == COMM_REDUCE_SCATTER)
        plan_reduce_scatter(plan, operation);
    else if (operation->reducer)
        plan_reduction(plan, operation);
    else if (kind == COMM_BARRIER)
        plan_barrier(plan);
    else if (kind == COMM_BROADCAST && plan->top)
        plan_broadcast(plan, operation);
    else if (kind == COMM_ALLGATHER && (plan->top || operation->recv.counts))
        plan_allgather(plan, operation);
    else if (kind == COMM_GATHER && bundles)
        plan_gather(plan, operation);
    else if (kind == COMM_SCATTER && bundles)
        plan_scatter(plan, operation);
    else if (kind == COMM_ALLTOALL && merges(plan, operation->largest))
        plan_merged_alltoall(plan, operation);
    else
        plan_flat(plan, operation);
}

/* Small blocks of private sizes are padded to the largest, and then travel as any others. */
static void plan_padded(const plan_t *plan, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind == COMM_GATHERV ? COMM_GATHER : COMM_SCATTER;
    kind = operation->kind == COMM_ALLTOALLV ? COMM_ALLTOALL : kind;
    size_t bytes = operation->largest;
    int sent = lc_sends(operation, plan->rank) * (lc_sends_blocks(kind) ? plan->size : 1);
    int received = lc_receives(operation, plan->rank) * (lc_receives_blocks(kind) ? plan->size : 1);
    char *send = lc_scratch(plan->schedule, (size_t)sent, bytes);
    char *recv = lc_scratch(plan->schedule, (size_t)received, bytes);
    if (!send || !recv)
        return;
    for (int i = 0; i < sent; i++) {
        lc_blocks_t block = lc_block_for(operation, i);
        lc_add_copy(plan->schedule, send + (size_t)i * bytes, block.base, block.unit);
    }
    lc_operation_t padded = lc_uniform(kind, send, recv, bytes, operation->root);
    plan_with_known_sizes(plan, &padded);
    for (int i = 0; i < received; i++) {
        lc_blocks_t block = lc_block_from(operation, i);
        lc_add_copy(plan->schedule, block.base, recv + (size_t)i * bytes, block.unit);
    }
}

static void plan_sendrecv(lc_schedule_t *schedule, const lc_operation_t *operation)
{
    if (operation->from != COMM_NO_RANK)
        lc_add_recv(schedule, operation->from, operation->recv.base, operation->recv.unit);
    if (operation->to != COMM_NO_RANK)
        lc_add_send(schedule, operation->to, operation->send.base, operation->send.unit);
    lc_add_wait(schedule);
}

void lc_plan(lc_schedule_t *schedule, const lc_levels_t *levels, const lc_operation_t *operation)
{
    plan_t plan = {schedule, levels, schedule->comm->rank, schedule->comm->size, levels->depth - 1};
    if (operation->kind == COMM_SENDRECV)
        plan_sendrecv(schedule, operation);
    else if (operation->largest == 0 && operation->kind != COMM_BARRIER)
        return;
    else if (!lc_sizes_are_private(operation->kind))
        plan_with_known_sizes(&plan, operation);
    else if (operation->largest <= MERGED_BLOCK)
        plan_padded(&plan, operation);
    else
        plan_flat(&plan, operation);
}
