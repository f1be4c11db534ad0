/* The blocking calls. All but the sum of one double on a board pass through lc_collective. */
#include "collective/staging.h"
#include "collective/state.h"

#include <string.h>

void lc_compile(lc_schedule_t *schedule, const lc_described_t *described)
{
    const lc_levels_t *levels = &schedule->comm->collectives->levels;
    if (!described->overlaps) {
        lc_plan(schedule, levels, &described->operation);
        return;
    }
    lc_operation_t from_copy = described->operation;
    from_copy.send.base = lc_scratch(schedule, 1, described->send_extent);
    if (!from_copy.send.base)
        return;
    lc_add_copy(schedule, from_copy.send.base, described->operation.send.base, described->send_extent);
    lc_plan(schedule, levels, &from_copy);
}

static int run_schedule(lc_schedule_t *schedule, const char *call, const lc_described_t *described)
{
    comm_collective_kind_t kind = described->operation.kind;
    schedule->label = lc_kind_name(kind);
    lc_compile(schedule, described);
    int status = lc_schedule_run(schedule, call);
    if (status == COMM_OK && schedule->holds_much)
        lc_schedule_release(schedule);
    /* The other kinds choose their steps by size, so a wrong one may have left messages behind. */
    bool in_step =
        status == COMM_OK || (status == COMM_ERR_LENGTH && (lc_sizes_are_private(kind) || kind == COMM_SENDRECV));
    return in_step ? status : lc_fall_out_of_step(schedule->comm, status);
}

static inline int after_board(comm_t *comm, int status)
{
    return status == COMM_OK ? COMM_OK : lc_fall_out_of_step(comm, status);
}

static inline __attribute__((always_inline)) int run_on_host(lc_schedule_t *schedule, const char *call,
                                                             const comm_collective_t *what, lc_described_t *described)
{
    comm_t *comm = schedule->comm;
    struct lc_collectives *state = comm->collectives;
    const lc_operation_t *operation = &described->operation;
    bool is_empty = operation->largest == 0 && operation->kind != COMM_BARRIER;
    if (state->whole_board && !described->overlaps && !is_empty && lc_board_suits(state->whole_board, operation))
        return after_board(comm, lc_board_run(state->whole_board, call, operation));
    if (state->verifying && what->kind != COMM_SENDRECV)
        COMM_TRY(lc_match(comm, call, COMM_OK, what, false));
    COMM_TRY(lc_survey(comm, call, described, false));
    return run_schedule(schedule, call, described);
}

/* The other ranks don't learn of a failure of CUDA, so it leaves this one out of step, as one on the board does. */
static __attribute__((noinline)) int run_with_gpu(lc_schedule_t *schedule, const char *call,
                                                  const comm_collective_t *what, lc_described_t *described)
{
    comm_t *comm = schedule->comm;
    lc_collective_staging_t staging;
    int status = after_board(comm, lc_staging_prepare(comm, call, described, &staging));
    if (status == COMM_OK)
        status = after_board(comm, lc_staging_fetch(comm, call, &staging));
    if (status == COMM_OK)
        status = run_on_host(schedule, call, what, described);
    if (status == COMM_OK)
        status = after_board(comm, lc_staging_deliver(comm, call, &staging));
    lc_staging_release(comm, &staging);
    return status;
}

static int run(comm_t *comm, const char *call, const comm_collective_t *what, lc_described_t *described)
{
    struct lc_collectives *state = comm->collectives;
    if (state->out_of_step)
        return lc_refuse_out_of_step(comm, call);
    lc_schedule_t *schedule = what->kind == COMM_SENDRECV ? &state->sendrecv : &state->blocking;
    lc_schedule_clear(schedule);
    COMM_TRY(lc_describe(schedule, call, what, described));
    return comm->gpu_memory ? run_with_gpu(schedule, call, what, described)
                            : run_on_host(schedule, call, what, described);
}

#define EXACT_ALLREDUCE "exact allreduce"

static __attribute__((noinline)) int run_observed(comm_t *comm, const char *call, const comm_collective_t *what)
{
    const char *name = strcmp(call, "comm_exact_allreduce") == 0 ? EXACT_ALLREDUCE : lc_kind_name(what->kind);
    lc_described_t described = {0};
    lc_observe_collective_begin(comm->observer, name);
    int status = run(comm, call, what, &described);
    return lc_observe_collective_end(comm, name, what, described.reducer.element_bytes, status);
}

int lc_collective(comm_t *comm, const char *call, const comm_collective_t *what)
{
    LC_REQUIRE(NULL, call, comm);
    lc_described_t described;
    return LC_OBSERVING(comm) ? run_observed(comm, call, what) : run(comm, call, what, &described);
}

bool lc_can_exchange_records(const comm_t *comm)
{
    return comm->collectives->whole_board && comm->size <= LC_RECORD_RANKS;
}

int lc_exchange_records(comm_t *comm, const char *call, const void *mine, size_t bytes, lc_record_t *records)
{
    if (comm->collectives->out_of_step)
        return lc_refuse_out_of_step(comm, call);
    if (!LC_OBSERVING(comm))
        return after_board(comm, lc_board_exchange(comm->collectives->whole_board, call, mine, bytes, records));
    /* Records differ in length between ranks, and a recorded allreduce can't: it gets the usual size. */
    static const comm_collective_t as_recorded = {.kind = COMM_ALLREDUCE, .count = LC_RECORD_LINE_BYTES};
    lc_observe_collective_begin(comm->observer, EXACT_ALLREDUCE);
    int status = after_board(comm, lc_board_exchange(comm->collectives->whole_board, call, mine, bytes, records));
    return lc_observe_collective_end(comm, EXACT_ALLREDUCE, &as_recorded, 1, status);
}

int comm_collective(comm_t *comm, const comm_collective_t *what)
{
    LC_REQUIRE(comm, __func__, what);
    if (what->size == sizeof *what)
        return lc_collective(comm, __func__, what);
    comm_collective_t resized;
    COMM_TRY(lc_read_options(comm, __func__, what, &resized, sizeof resized));
    return lc_collective(comm, __func__, &resized);
}

/* Starts from a constant, which compilers copy with a few vector moves where they would clear with a slow `rep stos`.
 */
static int run_named(comm_t *comm, const char *call, comm_collective_kind_t kind, const void *send, void *recv,
                     size_t count, comm_type_t type, comm_op_t op, int root)
{
    static const comm_collective_t blank = {.size = sizeof blank};
    const comm_collective_t *volatile source = &blank;
    comm_collective_t what = *source;
    what.kind = kind;
    what.send = send;
    what.recv = recv;
    what.count = count;
    what.type = type;
    what.op = op;
    what.root = root;
    return lc_collective(comm, call, &what);
}

static int move_bytes(comm_t *comm, const char *call, comm_collective_kind_t kind, const void *send, void *recv,
                      size_t bytes, int root)
{
    return run_named(comm, call, kind, send, recv, bytes, COMM_BYTE, COMM_SUM, root);
}

int comm_barrier(comm_t *comm)
{
    return move_bytes(comm, __func__, COMM_BARRIER, NULL, NULL, 0, 0);
}

int comm_broadcast(comm_t *comm, void *data, size_t bytes, int root)
{
    return move_bytes(comm, __func__, COMM_BROADCAST, NULL, data, bytes, root);
}

int comm_gather(comm_t *comm, const void *send, void *recv, size_t bytes, int root)
{
    return move_bytes(comm, __func__, COMM_GATHER, send, recv, bytes, root);
}

int comm_scatter(comm_t *comm, const void *send, void *recv, size_t bytes, int root)
{
    return move_bytes(comm, __func__, COMM_SCATTER, send, recv, bytes, root);
}

int comm_allgather(comm_t *comm, const void *send, void *recv, size_t bytes)
{
    return move_bytes(comm, __func__, COMM_ALLGATHER, send, recv, bytes, 0);
}

int comm_alltoall(comm_t *comm, const void *send, void *recv, size_t bytes)
{
    return move_bytes(comm, __func__, COMM_ALLTOALL, send, recv, bytes, 0);
}

static __attribute__((noinline)) int sum_with_gpu(comm_t *comm, const char *call, double *data)
{
    lc_described_t described = {.operation = lc_uniform(COMM_ALLREDUCE, data, data, sizeof *data, 0),
                                .recv_extent = sizeof *data};
    lc_collective_staging_t staging;
    int status = lc_staging_prepare(comm, call, &described, &staging);
    lc_collective_staging_t in_place = {.in = staging.out};
    if (status == COMM_OK)
        status = lc_staging_fetch(comm, call, &in_place);
    if (status == COMM_OK)
        status = lc_board_sum(comm->collectives->whole_board, call, (void *)described.operation.recv.base);
    if (status == COMM_OK)
        status = lc_staging_deliver(comm, call, &staging);
    lc_staging_release(comm, &staging);
    return status;
}

int comm_allreduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op)
{
    if (comm && data && count == 1 && type == COMM_DOUBLE && op == COMM_SUM && lc_can_exchange_records(comm) &&
        !LC_OBSERVING(comm))
        return after_board(comm, comm->gpu_memory ? sum_with_gpu(comm, __func__, data)
                                                  : lc_board_sum(comm->collectives->whole_board, __func__, data));
    return run_named(comm, __func__, COMM_ALLREDUCE, data, data, count, type, op, 0);
}

int comm_reduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op, int root)
{
    return run_named(comm, __func__, COMM_REDUCE, data, data, count, type, op, root);
}

int comm_reduce_scatter(comm_t *comm, const void *send, void *recv, size_t count, comm_type_t type, comm_op_t op)
{
    return run_named(comm, __func__, COMM_REDUCE_SCATTER, send, recv, count, type, op, 0);
}

int comm_sendrecv(comm_t *comm, const void *send, size_t send_bytes, int to, void *recv, size_t recv_bytes, int from)
{
    return lc_collective(comm, __func__,
                         &COMM_COLLECTIVE(.kind = COMM_SENDRECV, .send = send, .count = send_bytes, .to = to,
                                          .recv = recv, .recv_count = recv_bytes, .from = from));
}
