#include "collective/describe.h"

static const struct {
    const char *name;
    size_t bytes;
} types[] = {[COMM_BYTE] = {"byte", 1},
             [COMM_INT8] = {"int8", 1},
             [COMM_INT16] = {"int16", 2},
             [COMM_INT32] = {"int32", 4},
             [COMM_INT64] = {"int64", 8},
             [COMM_UINT8] = {"uint8", 1},
             [COMM_UINT16] = {"uint16", 2},
             [COMM_UINT32] = {"uint32", 4},
             [COMM_UINT64] = {"uint64", 8},
             [COMM_FLOAT] = {"float", 4},
             [COMM_DOUBLE] = {"double", 8},
             [COMM_COMPLEX_FLOAT] = {"complex float", 8},
             [COMM_COMPLEX_DOUBLE] = {"complex double", 16}};

size_t lc_type_bytes(comm_type_t type)
{
    return types[type].bytes;
}

const char *lc_kind_name(comm_collective_kind_t kind)
{
    static const char *const names[] = {"barrier",  "broadcast", "gather",         "scatter",     "allgather",
                                        "alltoall", "gatherv",   "scatterv",       "allgatherv",  "alltoallv",
                                        "reduce",   "allreduce", "reduce-scatter", "send-receive"};
    return kind >= COMM_BARRIER && kind <= COMM_SENDRECV ? names[kind - COMM_BARRIER] : "collective";
}

const char *lc_type_name(comm_type_t type)
{
    return (unsigned)type <= COMM_COMPLEX_DOUBLE ? types[type].name : "unknown type";
}

const char *lc_op_name(comm_op_t op)
{
    static const char *const names[] = {
        "sum", "product", "min", "max", "min with location", "max with location", "and", "or", "xor", "user operator"};
    return (unsigned)op <= COMM_USER_OP ? names[op] : "unknown operator";
}

#define REFUSE(...) lc_fail(comm, COMM_ERR_ARGUMENT, call, __VA_ARGS__)

static int describe_reducer(const comm_t *comm, const char *call, const comm_collective_t *what, lc_reducer_t *reducer)
{
    comm_op_t op = what->op;
    if ((unsigned)op > COMM_USER_OP)
        return REFUSE("%d is not an operator", (int)op);
    if (op == COMM_USER_OP) {
        if (!what->user.combine || !what->user.element_bytes)
            return REFUSE("a user operator needs user.combine and user.element_bytes");
        *reducer = (lc_reducer_t){.op = op, .element_bytes = what->user.element_bytes, .user = what->user};
        return COMM_OK;
    }
    if (what->user.combine)
        return REFUSE("user.combine is set, but the operator is %s and not COMM_USER_OP", lc_op_name(op));
    bool is_arithmetic = op == COMM_SUM || op == COMM_PRODUCT;
    if ((op >= COMM_AND && !lc_is_integer(what->type)) || (!is_arithmetic && what->type >= COMM_COMPLEX_FLOAT))
        return REFUSE("the operator %s is not defined on %s", lc_op_name(op), lc_type_name(what->type));
    reducer->type = what->type;
    reducer->op = op;
    reducer->any_order = !is_arithmetic || lc_is_integer(what->type);
    reducer->packed = false;
    reducer->user.combine = NULL;
    reducer->user.arg = NULL;
    if (op == COMM_MIN_LOCATION || op == COMM_MAX_LOCATION)
        reducer->element_bytes = sizeof(comm_located_t);
    return COMM_OK;
}

static inline bool multiply(size_t a, size_t b, size_t *product)
{
    return !__builtin_mul_overflow(a, b, product) && *product <= PTRDIFF_MAX;
}

/* The send or the receive side of a user's comm_collective_t. */
typedef struct {
    const char *name;
    size_t element_bytes;
    const size_t *counts, *offsets;
} buffer_side_t;

static int describe_counts(lc_schedule_t *schedule, const char *call, buffer_side_t side, lc_blocks_t *blocks,
                           size_t *extent)
{
    const comm_t *comm = schedule->comm;
    if (!side.counts)
        return REFUSE("%s_counts is NULL", side.name);
    size_t *in_a_row = side.offsets ? NULL : lc_scratch(schedule, (size_t)comm->size, sizeof *in_a_row);
    if (!side.offsets && !in_a_row)
        return lc_out_of_memory(comm, call);
    size_t total = 0;
    *extent = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        size_t count = side.counts[rank];
        size_t offset = side.offsets ? side.offsets[rank] : total;
        size_t end = 0;
        size_t bytes = 0;
        if (__builtin_add_overflow(total, count, &total) || !multiply(total, side.element_bytes, &bytes) ||
            __builtin_add_overflow(offset, count, &end) || !multiply(end, side.element_bytes, &end))
            return REFUSE("%s_counts[%d] = %zu at offset %zu, in elements of %zu bytes, is too large", side.name, rank,
                          count, offset, side.element_bytes);
        if (in_a_row)
            in_a_row[rank] = offset;
        if (count && end > *extent)
            *extent = end;
    }
    *blocks = (lc_blocks_t){blocks->base, side.element_bytes, side.counts, side.offsets ? side.offsets : in_a_row};
    return COMM_OK;
}

static int check_own_count(const comm_t *comm, const char *call, buffer_side_t side, const char *other, size_t count)
{
    if (side.counts[comm->rank] == count)
        return COMM_OK;
    return REFUSE("%s_counts[%d] is %zu, but %s is %zu", side.name, comm->rank, side.counts[comm->rank], other, count);
}

/* Describes the buffers that have a count for each rank. It is called after describe_even, whose result it corrects. */
static int describe_varied(lc_schedule_t *schedule, const char *call, const comm_collective_t *what,
                           lc_described_t *described)
{
    const comm_t *comm = schedule->comm;
    lc_operation_t *operation = &described->operation;
    buffer_side_t send = {"send", described->reducer.element_bytes, what->send_counts, what->send_offsets};
    buffer_side_t recv = {"recv", described->reducer.element_bytes, what->recv_counts, what->recv_offsets};
    bool sends = lc_sends_blocks(what->kind) && lc_sends(operation, comm->rank);
    bool receives = lc_receives_blocks(what->kind) && lc_receives(operation, comm->rank);
    if (sends)
        COMM_TRY(describe_counts(schedule, call, send, &operation->send, &described->send_extent));
    if (receives)
        COMM_TRY(describe_counts(schedule, call, recv, &operation->recv, &described->recv_extent));

    operation->largest = SIZE_MAX;
    if (what->kind == COMM_REDUCE_SCATTER) {
        operation->largest = lc_blocks_largest(&operation->send, comm->size);
        operation->recv.unit = described->recv_extent = lc_block_bytes(&operation->send, comm->rank);
        return COMM_OK;
    }
    if (what->kind == COMM_ALLGATHERV) {
        operation->kind = COMM_ALLGATHER;
        operation->largest = lc_blocks_largest(&operation->recv, comm->size);
    }
    if (sends && receives)
        return check_own_count(comm, call, recv, "this rank's entry in send_counts", send.counts[comm->rank]);
    return sends || receives ? check_own_count(comm, call, sends ? send : recv, "count", what->count) : COMM_OK;
}

static int check_rank(const comm_t *comm, const char *call, const char *name, int rank)
{
    if (rank >= 0 && rank < comm->size)
        return COMM_OK;
    return REFUSE("%s is %d, but the ranks are 0 to %d", name, rank, comm->size - 1);
}

static int describe_sendrecv(const comm_t *comm, const char *call, const comm_collective_t *what,
                             lc_described_t *described)
{
    lc_operation_t *operation = &described->operation;
    if (what->to != COMM_NO_RANK)
        COMM_TRY(check_rank(comm, call, "to", what->to));
    if (what->from != COMM_NO_RANK)
        COMM_TRY(check_rank(comm, call, "from", what->from));
    if (!multiply(what->recv_count, described->reducer.element_bytes, &operation->recv.unit))
        return REFUSE("recv_count %zu is too large", what->recv_count);
    operation->to = what->to;
    operation->from = what->from;
    described->send_extent = what->to == COMM_NO_RANK ? 0 : operation->send.unit;
    described->recv_extent = what->from == COMM_NO_RANK ? 0 : operation->recv.unit;
    return COMM_OK;
}

/* Fills in `described` as if all blocks had what->count elements. If `is_varied`, blocks differ in size, and
 * describe_varied must follow. */
static int describe_even(const comm_t *comm, const char *call, const comm_collective_t *what, bool is_varied,
                         lc_described_t *described)
{
    comm_collective_kind_t kind = what->kind;
    bool is_rooted = lc_flows_from_root(kind) || lc_flows_to_root(kind);
    if (is_rooted)
        COMM_TRY(check_rank(comm, call, "root", what->root));
    size_t count = kind == COMM_BARRIER ? 0 : what->count;
    size_t blocks = !is_varied && (lc_sends_blocks(kind) || lc_receives_blocks(kind)) ? (size_t)comm->size : 1;
    size_t bytes = 0;
    size_t all = 0;
    if (!multiply(count, described->reducer.element_bytes, &bytes) || !multiply(bytes, blocks, &all))
        return REFUSE("count %zu, in elements of %zu bytes on %d ranks, is too large", count,
                      described->reducer.element_bytes, comm->size);

    lc_operation_t *operation = &described->operation;
    operation->kind = kind;
    operation->root = is_rooted ? what->root : 0;
    operation->send = lc_blocks(kind == COMM_BROADCAST ? what->recv : what->send, bytes);
    operation->recv = lc_blocks(what->recv, bytes);
    operation->largest = bytes;
    operation->reducer = lc_is_reduction(kind) ? &described->reducer : NULL;
    operation->fits_int = operation->packed = false;
    operation->range_starts = NULL;
    described->send_extent = lc_sends_blocks(kind) ? all : bytes;
    described->recv_extent = lc_receives_blocks(kind) ? all : bytes;
    if (!lc_sends(operation, comm->rank) || kind == COMM_BROADCAST)
        described->send_extent = 0;
    if (!lc_receives(operation, comm->rank))
        described->recv_extent = 0;
    return COMM_OK;
}

static bool needs_copy_of_send(const lc_described_t *described, int rank)
{
    const lc_operation_t *operation = &described->operation;
    uintptr_t send = (uintptr_t)operation->send.base;
    uintptr_t recv = (uintptr_t)operation->recv.base;
    if (!described->send_extent || !described->recv_extent || send >= recv + described->recv_extent ||
        recv >= send + described->send_extent)
        return false;
    comm_collective_kind_t kind = operation->kind;
    if (kind == COMM_ALLTOALL || kind == COMM_ALLTOALLV || kind == COMM_SENDRECV)
        return true;
    return lc_block_for(operation, rank).base != lc_block_from(operation, rank).base;
}

int lc_describe(lc_schedule_t *schedule, const char *call, const comm_collective_t *what, lc_described_t *described)
{
    const comm_t *comm = schedule->comm;
    comm_collective_kind_t kind = what->kind;
    if (kind < COMM_BARRIER || kind > COMM_SENDRECV)
        return REFUSE("%d is not a kind of collective", (int)kind);
    if ((unsigned)what->type > COMM_COMPLEX_DOUBLE)
        return REFUSE("%d is not a type", (int)what->type);
    described->reducer.element_bytes = types[what->type].bytes;
    if (lc_is_reduction(kind))
        COMM_TRY(describe_reducer(comm, call, what, &described->reducer));

    bool is_varied =
        lc_sizes_are_private(kind) || kind == COMM_ALLGATHERV || (kind == COMM_REDUCE_SCATTER && what->send_counts);
    if (!is_varied && (what->send_counts || what->recv_counts || what->send_offsets || what->recv_offsets))
        return REFUSE("this %s takes one count for all ranks, but counts or offsets are given", lc_kind_name(kind));
    COMM_TRY(describe_even(comm, call, what, is_varied, described));
    if (is_varied)
        COMM_TRY(describe_varied(schedule, call, what, described));
    else if (kind == COMM_SENDRECV)
        COMM_TRY(describe_sendrecv(comm, call, what, described));

    if (described->send_extent && !what->send)
        return REFUSE("the buffer to send %zu bytes from is NULL", described->send_extent);
    if (described->recv_extent && !what->recv)
        return REFUSE("the buffer to receive %zu bytes in is NULL", described->recv_extent);
    described->overlaps = needs_copy_of_send(described, comm->rank);
    return COMM_OK;
}

void lc_describe_packed(void (*merge)(void *, const void *, size_t, void *), void *buffer, size_t capacity,
                        lc_described_t *described)
{
    described->reducer = (lc_reducer_t){
        .op = COMM_USER_OP, .element_bytes = capacity, .any_order = true, .packed = true, .user = {.combine = merge}};
    described->operation = lc_uniform(COMM_ALLREDUCE, buffer, buffer, capacity, 0);
    described->operation.reducer = &described->reducer;
    described->operation.packed = true;
    described->send_extent = described->recv_extent = capacity;
    described->overlaps = false;
}
