/* Builds a collective among all ranks out of operations within groups: hosts, racks and their leaders (see
 * levels.h). */
#include "collective/algorithms/levels.h"
#include "collective/algorithms/subtrees.h"

enum {
    /* All-to-all blocks up to this size are merged into one message from each host to each other. A gatherv, scatterv
     * or alltoallv whose blocks are no larger is padded; see build_padded. */
    MERGED_BLOCK = 1 << 10,
    /* Blocks are not merged if the outgoing messages of a host's leader would come to more bytes than this. */
    MERGED_TOTAL = 32 << 20
};

typedef struct {
    lc_schedule_t *schedule;
    const lc_levels_t *levels;
    int rank, size;
    int top; /* the index of the highest level */
} schedule_builder_t;

static void on_level(const schedule_builder_t *builder, int level, lc_operation_t operation)
{
    lc_build_group(builder->schedule, &builder->levels->groups[level], &operation);
}

static bool leads(const schedule_builder_t *builder, int level)
{
    return builder->levels->groups[level].me == 0;
}

static int rank_at(const schedule_builder_t *builder, int position)
{
    return builder->levels->rank_at ? builder->levels->rank_at[position] : position;
}

/* Broadcasts from the members of the top level to all the ranks that they lead. */
static void spread_down(const schedule_builder_t *builder, char *data, size_t bytes)
{
    for (int level = builder->top - 1; level >= 0; level--)
        on_level(builder, level, lc_uniform(COMM_BROADCAST, data, data, bytes, 0));
}

/* Adds a message from rank `from` to rank `to`, if they differ and this rank is one of them. Gathers, scatters and
 * reductions are built as if their root were rank 0, which leads every level. This message moves the data between rank
 * 0 and the real root. */
static void hand_over(const schedule_builder_t *builder, int from, int to, char *data, size_t bytes)
{
    if (from == to || (builder->rank != from && builder->rank != to))
        return;
    if (builder->rank == from)
        lc_add_send(builder->schedule, to, data, bytes);
    else
        lc_add_recv(builder->schedule, from, data, bytes);
    lc_add_wait(builder->schedule);
}

static void build_barrier(const schedule_builder_t *builder)
{
    for (int level = 0; level <= builder->top; level++)
        on_level(builder, level, lc_uniform(COMM_BARRIER, NULL, NULL, 0, 0));
    spread_down(builder, NULL, 0);
}

/* Returns the index of the group's member that acts for the rank at `position`: that rank itself, or the leader of its
 * host or rack. A position is a rank's index when all ranks are sorted by rack, host and rank number. Returns -1 if no
 * member acts for that rank, or if this rank is not in the group. */
static int member_for(const lc_group_t *group, int position)
{
    int member = -1;
    while (group->me >= 0 && member < group->count && group->firsts[member + 1] <= position)
        member++;
    return member < group->count ? member : -1;
}

/* Builds a broadcast over several levels. The data goes up through the groups of the root's host and rack, and then
 * down through all the other groups. */
static void build_broadcast(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    int roots[LC_MAX_LEVELS] = {0};
    const int *position_of = builder->levels->position_of;
    int position = position_of ? position_of[operation->root] : operation->root;
    lc_operation_t broadcast = *operation;
    for (int level = 0; level <= builder->top; level++) {
        broadcast.root = roots[level] = member_for(&builder->levels->groups[level], position);
        if (roots[level] >= 0)
            on_level(builder, level, broadcast);
    }
    broadcast.root = 0;
    for (int level = builder->top; level >= 0; level--)
        if (roots[level] < 0)
            on_level(builder, level, broadcast);
}

/* A row is the blocks of all ranks, one after another in the order of the ranks' positions. So the blocks of a host or
 * a rack are contiguous in it, and travel as one. */
typedef struct {
    const lc_blocks_t *by_rank;
    size_t *starts; /* each block's offset in the row, indexed by position; one more entry holds the total */
    size_t total;
    bool as_given; /* the user's buffer, `by_rank`, already has this layout */
} row_t;

static bool lay_out_row(const schedule_builder_t *builder, const lc_blocks_t *by_rank, row_t *row)
{
    *row = (row_t){by_rank, lc_scratch(builder->schedule, (size_t)builder->size + 1, sizeof(size_t)), 0, true};
    if (!row->starts)
        return false;
    for (int position = 0; position < builder->size; position++) {
        row->starts[position] = row->total;
        row->as_given &= lc_block_offset(by_rank, rank_at(builder, position)) == row->total;
        row->total += lc_block_bytes(by_rank, rank_at(builder, position));
    }
    row->starts[builder->size] = row->total;
    return true;
}

/* Returns the user's buffer if this rank has one for all blocks and it is laid out as the row, else scratch memory. */
static char *whole_row(const schedule_builder_t *builder, const row_t *row, bool has_buffer)
{
    return has_buffer && row->as_given ? row->by_rank->base : lc_scratch(builder->schedule, 1, row->total);
}

/* Copies between the user's buffer and a row in scratch memory. */
static void copy_row(const schedule_builder_t *builder, const row_t *row, char *data, bool into_row)
{
    for (int position = 0; data && !row->as_given && position < builder->size; position++) {
        char *block = lc_block_at(row->by_rank, rank_at(builder, position));
        char *in_row = data + row->starts[position];
        lc_add_copy(builder->schedule, into_row ? in_row : block, into_row ? block : in_row,
                    row->starts[position + 1] - row->starts[position]);
    }
}

/* Returns a gather, allgather or scatter within this rank's group at `level`. Each member's block is the part of the
 * row that belongs to the ranks that this member leads. The caller fills in the addresses of both buffers. */
static lc_operation_t on_row(const schedule_builder_t *builder, int level, const row_t *row,
                             comm_collective_kind_t kind)
{
    const lc_group_t *group = &builder->levels->groups[level];
    lc_operation_t operation = lc_uniform(kind, NULL, NULL, 0, 0);
    size_t *sizes = group->me < 0 ? NULL : lc_scratch(builder->schedule, 2 * (size_t)group->count, sizeof *sizes);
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

static char *part_of_row(const schedule_builder_t *builder, int level, const lc_blocks_t *blocks)
{
    return lc_scratch(builder->schedule, 1, lc_blocks_span(blocks, 0, builder->levels->groups[level].count));
}

/* Gathers all ranks' blocks into a row, level by level, starting from this rank's block `mine`. At the top level the
 * operation is `at_top`, a gather or an allgather, and it puts the row in `whole`. */
static void collect(const schedule_builder_t *builder, const row_t *row, char *mine, char *whole,
                    comm_collective_kind_t at_top)
{
    for (int level = 0; level <= builder->top; level++) {
        lc_operation_t gather = on_row(builder, level, row, level == builder->top ? at_top : COMM_GATHER);
        gather.send.base = mine;
        if (level == builder->top && whole)
            gather.recv.base = whole;
        else if (leads(builder, level))
            gather.recv.base = mine = part_of_row(builder, level, &gather.recv);
        on_level(builder, level, gather);
    }
}

static void build_allgather(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(builder, &operation->recv, &row))
        return;
    char *whole = whole_row(builder, &row, true);
    collect(builder, &row, operation->send.base, whole, COMM_ALLGATHER);
    spread_down(builder, whole, row.total);
    copy_row(builder, &row, whole, false);
}

static void build_gather(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(builder, &operation->recv, &row))
        return;
    bool is_root = builder->rank == operation->root;
    char *whole = is_root || builder->rank == 0 ? whole_row(builder, &row, is_root) : NULL;
    collect(builder, &row, operation->send.base, whole, COMM_GATHER);
    hand_over(builder, 0, operation->root, whole, row.total);
    if (is_root)
        copy_row(builder, &row, whole, false);
}

static void build_scatter(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    row_t row;
    if (!lay_out_row(builder, &operation->send, &row))
        return;
    bool is_root = builder->rank == operation->root;
    char *held = is_root || builder->rank == 0 ? whole_row(builder, &row, is_root) : NULL;
    if (is_root)
        copy_row(builder, &row, held, true);
    hand_over(builder, operation->root, 0, held, row.total);
    for (int level = builder->top; level >= 0; level--) {
        if (builder->levels->groups[level].me < 0)
            continue;
        lc_operation_t scatter = on_row(builder, level, &row, COMM_SCATTER);
        if (leads(builder, level))
            scatter.send.base = held;
        scatter.recv.base = held = level ? lc_scratch(builder->schedule, 1, scatter.recv.unit) : operation->recv.base;
        on_level(builder, level, scatter);
    }
}

static bool merges(const schedule_builder_t *builder, size_t bytes)
{
    size_t widest = (size_t)builder->levels->widest_host;
    return widest > 1 && bytes <= MERGED_BLOCK &&
           bytes * widest * widest <= MERGED_TOTAL / (size_t)builder->schedule->comm->host_count;
}

/* Adds a host leader's part of a merged all-to-all with blocks of `bytes`. At first `rows` holds the send buffers of
 * the host's ranks, one after another, and at the end it holds their receive buffers. The leader sorts the blocks into
 * one bundle for each host, exchanges bundles with the other leaders, and sorts the received blocks back into `rows`.
 * Within a bundle, blocks are ordered by source rank and then by destination. Bundles are padded as if every host had
 * as many ranks as the largest, so that all have one size. */
static void swap_rows(const schedule_builder_t *builder, char *rows, size_t bytes)
{
    const lc_levels_t *levels = builder->levels;
    const lc_group_t *leaders = levels->host_leaders.count ? &levels->host_leaders : &levels->groups[1];
    size_t local = (size_t)levels->groups[0].count;
    size_t line = (size_t)levels->widest_host * bytes;
    size_t bundle = (size_t)levels->widest_host * line;
    ptrdiff_t row = (ptrdiff_t)((size_t)builder->size * bytes);
    char *outgoing = lc_scratch(builder->schedule, (size_t)leaders->count, bundle);
    char *incoming = lc_scratch(builder->schedule, (size_t)leaders->count, bundle);
    if (!rows || !outgoing || !incoming)
        return;

    for (int host = 0; host < leaders->count; host++)
        for (int position = leaders->firsts[host]; position < leaders->firsts[host + 1]; position++)
            lc_add_strided_copy(builder->schedule,
                                outgoing + (size_t)host * bundle + (size_t)(position - leaders->firsts[host]) * bytes,
                                (ptrdiff_t)line, rows + (size_t)rank_at(builder, position) * bytes, row, bytes, local);
    lc_operation_t swap = lc_uniform(COMM_ALLTOALL, outgoing, incoming, bundle, 0);
    lc_build_group(builder->schedule, leaders, &swap);
    for (int host = 0; host < leaders->count; host++)
        for (int position = leaders->firsts[host]; position < leaders->firsts[host + 1]; position++)
            lc_add_strided_copy(builder->schedule, rows + (size_t)rank_at(builder, position) * bytes, row,
                                incoming + (size_t)host * bundle + (size_t)(position - leaders->firsts[host]) * line,
                                (ptrdiff_t)bytes, bytes, local);
}

static void build_merged_alltoall(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    size_t row = (size_t)builder->size * operation->largest;
    char *rows =
        leads(builder, 0) ? lc_scratch(builder->schedule, (size_t)builder->levels->groups[0].count, row) : NULL;
    on_level(builder, 0, lc_uniform(COMM_GATHER, operation->send.base, rows, row, 0));
    if (leads(builder, 0))
        swap_rows(builder, rows, operation->largest);
    on_level(builder, 0, lc_uniform(COMM_SCATTER, rows, operation->recv.base, row, 0));
}

/* Builds a reduction as one ordinary reduction at each level. This needs every host and rack to have a single partial
 * result, because its ranks form one subtree or because the order of combining doesn't matter. */
static void reduce_by_levels(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    char *result = operation->recv.base;
    for (int level = 0; level <= builder->top; level++)
        on_level(builder, level,
                 lc_reduction(operation, level == builder->top ? operation->kind : COMM_REDUCE,
                              level ? result : operation->send.base, result, operation->largest));
}

/* Builds a reduction in which each level passes on a list of partial results, one for each subtree (see subtrees.h). It
 * is used where a host or a rack may have several. */
static void reduce_by_subtrees(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    const lc_levels_t *levels = builder->levels;
    lc_partials_t partials =
        lc_partials_of(builder->schedule, operation, builder->rank, builder->size, levels->position_of);
    lc_partials_reduce_host(&partials, &levels->groups[0]);
    for (int level = 1; level <= builder->top; level++) {
        if (level == builder->top && operation->kind == COMM_ALLREDUCE)
            lc_partials_allreduce(&partials, &levels->groups[level]);
        else
            lc_partials_reduce(&partials, &levels->groups[level]);
    }
}

/* Treats all ranks as one group, whatever their hosts. */
static void build_flat(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    lc_build_group(builder->schedule, builder->top ? &builder->levels->everyone : &builder->levels->groups[0],
                   operation);
}

/* Builds a reduce or an allreduce, either level by level or flat, with all ranks as one group. It is flat if the levels
 * would have to pass on lists of partial results, and the array is long or the ranks are scattered over the hosts. The
 * lists would then carry more bytes than a flat reduction does. */
static void build_reduction(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    size_t bytes = operation->largest;
    bool by_levels = operation->reducer->any_order || builder->levels->are_subtrees;
    if (!builder->top || (!by_levels && bytes >= LC_LONG_ARRAY / (size_t)builder->levels->most_runs)) {
        build_flat(builder, operation);
        return;
    }
    lc_operation_t reduction = *operation;
    if (!lc_receives(operation, builder->rank))
        reduction.recv.base = lc_scratch(builder->schedule, leads(builder, 0) || !by_levels, bytes);
    (by_levels ? reduce_by_levels : reduce_by_subtrees)(builder, &reduction);
    if (operation->kind == COMM_ALLREDUCE)
        spread_down(builder, reduction.recv.base, bytes);
    else
        hand_over(builder, 0, operation->root, reduction.recv.base, bytes);
}

/* Builds a reduce-scatter. Small blocks go through one allreduce of them all, after which each rank keeps its own
 * block. Blocks go straight to their ranks if they are large, or if there is one level and it has few ranks or can use
 * shared memory. */
static void build_reduce_scatter(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    bool is_near = !builder->top && (builder->size <= LC_FEW_MEMBERS ||
                                     lc_suits_shm(builder->schedule, &builder->levels->groups[0], operation));
    if (is_near || operation->largest > LC_SMALL_BLOCK) {
        build_flat(builder, operation);
        return;
    }
    const lc_blocks_t *send = &operation->send;
    size_t total = 0;
    for (int rank = 0; rank < builder->size; rank++)
        total += lc_block_bytes(send, rank);
    char *all = lc_scratch(builder->schedule, 1, total);
    if (!all)
        return;
    char *mine = all;
    for (size_t rank = 0, offset = 0; rank < (size_t)builder->size; offset += lc_block_bytes(send, (int)rank++)) {
        mine = (int)rank == builder->rank ? all + offset : mine;
        if (send->counts)
            lc_add_copy(builder->schedule, all + offset, lc_block_at(send, (int)rank), lc_block_bytes(send, (int)rank));
    }
    lc_operation_t allreduce = lc_reduction(operation, COMM_ALLREDUCE, send->counts ? all : send->base, all, total);
    build_reduction(builder, &allreduce);
    lc_add_copy(builder->schedule, operation->recv.base, mine, operation->recv.unit);
}

static void build_with_known_sizes(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind;
    bool bundles = builder->top && operation->largest <= LC_SMALL_BLOCK;
    if (kind == COMM_REDUCE_SCATTER)
        build_reduce_scatter(builder, operation);
    else if (operation->reducer)
        build_reduction(builder, operation);
    else if (kind == COMM_BARRIER)
        build_barrier(builder);
    else if (kind == COMM_BROADCAST && builder->top)
        build_broadcast(builder, operation);
    else if (kind == COMM_ALLGATHER && (builder->top || operation->recv.counts))
        build_allgather(builder, operation);
    else if (kind == COMM_GATHER && bundles)
        build_gather(builder, operation);
    else if (kind == COMM_SCATTER && bundles)
        build_scatter(builder, operation);
    else if (kind == COMM_ALLTOALL && merges(builder, operation->largest))
        build_merged_alltoall(builder, operation);
    else
        build_flat(builder, operation);
}

/* Pads the small blocks of a gatherv, scatterv or alltoallv to the size of the largest, so that it can run as a plain
 * gather, scatter or all-to-all. */
static void build_padded(const schedule_builder_t *builder, const lc_operation_t *operation)
{
    comm_collective_kind_t kind = operation->kind == COMM_GATHERV ? COMM_GATHER : COMM_SCATTER;
    kind = operation->kind == COMM_ALLTOALLV ? COMM_ALLTOALL : kind;
    size_t bytes = operation->largest;
    int sent = lc_sends(operation, builder->rank) * (lc_sends_blocks(kind) ? builder->size : 1);
    int received = lc_receives(operation, builder->rank) * (lc_receives_blocks(kind) ? builder->size : 1);
    char *send = lc_scratch(builder->schedule, (size_t)sent, bytes);
    char *recv = lc_scratch(builder->schedule, (size_t)received, bytes);
    if (!send || !recv)
        return;
    for (int i = 0; i < sent; i++) {
        lc_blocks_t block = lc_block_for(operation, i);
        lc_add_copy(builder->schedule, send + (size_t)i * bytes, block.base, block.unit);
    }
    lc_operation_t padded = lc_uniform(kind, send, recv, bytes, operation->root);
    build_with_known_sizes(builder, &padded);
    for (int i = 0; i < received; i++) {
        lc_blocks_t block = lc_block_from(operation, i);
        lc_add_copy(builder->schedule, block.base, recv + (size_t)i * bytes, block.unit);
    }
}

static void build_sendrecv(lc_schedule_t *schedule, const lc_operation_t *operation)
{
    if (operation->from != COMM_NO_RANK)
        lc_add_recv(schedule, operation->from, operation->recv.base, operation->recv.unit);
    if (operation->to != COMM_NO_RANK)
        lc_add_send(schedule, operation->to, operation->send.base, operation->send.unit);
    lc_add_wait(schedule);
}

void lc_build_collective(lc_schedule_t *schedule, const lc_levels_t *levels, const lc_operation_t *operation)
{
    schedule_builder_t builder = {schedule, levels, schedule->comm->rank, schedule->comm->size, levels->depth - 1};
    schedule->packed = operation->packed;
    if (operation->kind == COMM_SENDRECV)
        build_sendrecv(schedule, operation);
    else if (operation->largest == 0 && operation->kind != COMM_BARRIER)
        return;
    else if (!lc_sizes_are_private(operation->kind))
        build_with_known_sizes(&builder, operation);
    else if (operation->largest <= MERGED_BLOCK)
        build_padded(&builder, operation);
    else
        build_flat(&builder, operation);
}
