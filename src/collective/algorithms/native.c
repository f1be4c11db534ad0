/* Hands an operation to the backend's own collective, such as MPI's. That is done only if the result can't depend on
 * the backend's algorithm, and the sizes fit in an int. */
#include "collective/algorithms/group.h"
#include "core/family.h"

#include <limits.h>

/* Buffers up to this many bytes are always copied (see build_on_copies), which costs little beside their time on a
 * network. */
enum { SHORT_BLOCK = 64 << 10 };

/* Fills in the operator and the integer type of `what`, or returns false if the backend can't be trusted with the
 * reduction. Only built-in operators on integers are trusted, and not all of those: some MPIs saturate sums of 8 and 16
 * bits, and some compare unsigned values as signed. */
static bool describe_reduction(const lc_reducer_t *reducer, comm_backend_collective_t *what)
{
    static const comm_backend_op_t ops[] = {
        [COMM_SUM] = COMM_BACKEND_SUM, [COMM_PRODUCT] = COMM_BACKEND_PRODUCT, [COMM_MIN] = COMM_BACKEND_MIN,
        [COMM_MAX] = COMM_BACKEND_MAX, [COMM_AND] = COMM_BACKEND_AND,         [COMM_OR] = COMM_BACKEND_OR,
        [COMM_XOR] = COMM_BACKEND_XOR};
    comm_op_t op = reducer->op;
    bool is_signed = reducer->type == COMM_INT32 || reducer->type == COMM_INT64;
    bool compares = op == COMM_MIN || op == COMM_MAX;
    if (op == COMM_USER_OP || op == COMM_MIN_LOCATION || op == COMM_MAX_LOCATION || !lc_is_integer(reducer->type) ||
        reducer->element_bytes < sizeof(int32_t) || (compares && !is_signed))
        return false;
    what->op = ops[op];
    what->integer_bytes = (int)reducer->element_bytes;
    what->integer_signed = compares; /* sums and products are unsigned, so that they wrap */
    return true;
}

static void describe_blocks(lc_schedule_t *schedule, const lc_blocks_t *blocks, int count, const int **bytes,
                            const int **offsets)
{
    int *values = lc_scratch(schedule, 2 * (size_t)count, sizeof *values);
    if (!values)
        return;
    for (int i = 0; i < count; i++) {
        values[i] = (int)lc_block_bytes(blocks, i);
        values[count + i] = values[i] ? (int)lc_block_offset(blocks, i) : 0;
    }
    *bytes = values;
    *offsets = values + count;
}

/* Adapts `what` if this member's own block has the same address in the send and the receive buffer. The backend can
 * work in place only in an allreduce or an allgather. In the other kinds, a scratch buffer replaces one of the two. */
static void separate_sides(lc_schedule_t *schedule, const lc_operation_t *operation, int me,
                           comm_backend_collective_t *what)
{
    if (!lc_sends(operation, me) || !lc_receives(operation, me) || operation->kind == COMM_BROADCAST)
        return;
    lc_blocks_t own = lc_block_for(operation, me);
    if (own.base != lc_block_from(operation, me).base)
        return;
    if (what->kind == COMM_BACKEND_ALLREDUCE || what->kind == COMM_BACKEND_ALLGATHER) {
        what->send = NULL;
    } else if (what->kind == COMM_BACKEND_SCATTER) {
        what->recv = lc_scratch(schedule, 1, own.unit);
    } else if (what->kind == COMM_BACKEND_GATHER || what->kind == COMM_BACKEND_REDUCE) {
        void *copy = lc_scratch(schedule, 1, own.unit);
        lc_add_copy(schedule, copy, own.base, own.unit);
        what->send = copy;
    }
}

static void build_on_buffers(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation,
                             comm_backend_collective_t what)
{
    comm_collective_kind_t kind = operation->kind;
    what.bytes = (int)(lc_sends_blocks(kind) ? operation->recv.unit : operation->send.unit);
    if (lc_sends(operation, group->me)) {
        what.send = operation->send.base;
        if (lc_sends_blocks(kind))
            describe_blocks(schedule, &operation->send, group->count, &what.send_bytes, &what.send_offsets);
    }
    if (lc_receives(operation, group->me)) {
        what.recv = operation->recv.base;
        if (lc_receives_blocks(kind))
            describe_blocks(schedule, &operation->recv, group->count, &what.recv_bytes, &what.recv_offsets);
    }
    separate_sides(schedule, operation, group->me, &what);
    /* An empty send buffer and an empty receive buffer may have the same address, which MPI refuses. */
    if (what.kind != COMM_BACKEND_BROADCAST && what.send == what.recv)
        what.recv = lc_scratch(schedule, 1, 1);
    lc_add_native(schedule, group->channel, &what);
}

/* Returns a buffer in scratch memory whose `count` blocks have the same sizes and offsets as those of `side`. */
static lc_blocks_t scratch_blocks(lc_schedule_t *schedule, lc_blocks_t side, int count)
{
    size_t extent = 0;
    for (int i = 0; i < count; i++)
        if (lc_block_bytes(&side, i) && lc_block_offset(&side, i) + lc_block_bytes(&side, i) > extent)
            extent = lc_block_offset(&side, i) + lc_block_bytes(&side, i);
    side.base = lc_scratch(schedule, 1, extent);
    return side;
}

static void copy_side(lc_schedule_t *schedule, const lc_blocks_t *to, const lc_blocks_t *from, int count)
{
    for (int i = 0; i < count && !schedule->out_of_memory; i++)
        if (lc_block_bytes(from, i))
            lc_add_copy(schedule, lc_block_at(to, i), lc_block_at(from, i), lc_block_bytes(from, i));
}

/* Adds the backend's collective on copies of the operation's buffers, and the steps that copy to and from them. That
 * collective can't be cancelled, so if the wait for it fails, it goes on using its buffers after the call has returned.
 * Copies are therefore used for short buffers, which are often on the stack, and for all buffers if a timeout is
 * set. */
static void build_on_copies(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation,
                            comm_backend_collective_t what)
{
    comm_collective_kind_t kind = operation->kind;
    int sent = lc_sends(operation, group->me) * (lc_sends_blocks(kind) ? group->count : 1);
    int received = lc_receives(operation, group->me) * (lc_receives_blocks(kind) ? group->count : 1);
    lc_operation_t staged = *operation;
    staged.recv = scratch_blocks(schedule, operation->recv, received);
    staged.send = kind == COMM_BROADCAST ? staged.recv : scratch_blocks(schedule, operation->send, sent);
    if (schedule->out_of_memory)
        return;
    copy_side(schedule, &staged.send, &operation->send, sent);
    build_on_buffers(schedule, group, &staged, what);
    if (kind != COMM_BROADCAST || !sent)
        copy_side(schedule, &operation->recv, &staged.recv, received);
}

bool lc_build_native(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    static const comm_backend_collective_kind_t kinds[] = {
        [COMM_BARRIER] = COMM_BACKEND_BARRIER,     [COMM_BROADCAST] = COMM_BACKEND_BROADCAST,
        [COMM_GATHER] = COMM_BACKEND_GATHER,       [COMM_GATHERV] = COMM_BACKEND_GATHER,
        [COMM_SCATTER] = COMM_BACKEND_SCATTER,     [COMM_SCATTERV] = COMM_BACKEND_SCATTER,
        [COMM_ALLGATHER] = COMM_BACKEND_ALLGATHER, [COMM_ALLTOALL] = COMM_BACKEND_ALLTOALL,
        [COMM_ALLTOALLV] = COMM_BACKEND_ALLTOALL,  [COMM_REDUCE] = COMM_BACKEND_REDUCE,
        [COMM_ALLREDUCE] = COMM_BACKEND_ALLREDUCE};
    comm_collective_kind_t kind = operation->kind;
    size_t blocks = lc_sends_blocks(kind) || lc_receives_blocks(kind) ? (size_t)group->count : 1;
    bool fits = lc_sizes_are_private(kind) ? operation->fits_int : operation->largest <= INT_MAX / blocks;
    if (!fits || kind == COMM_REDUCE_SCATTER)
        return false;

    comm_backend_collective_t what = {.kind = kinds[kind], .root = operation->root};
    if (operation->reducer && !describe_reduction(operation->reducer, &what))
        return false;
    bool is_short = !lc_sizes_are_private(kind) && operation->largest <= SHORT_BLOCK / blocks;
    if (lc_settings(schedule->comm)->timeout > 0 || is_short)
        build_on_copies(schedule, group, operation, what);
    else
        build_on_buffers(schedule, group, operation, what);
    return true;
}
