/* The blocking collectives. Each checks its arguments, and then runs in shared memory or through a cached schedule. */
#include "collective/staging.h"
#include "collective/state.h"
#include "core/progress_thread.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEPT_PACKED_BYTES = 64 << 20, /* a larger buffer for packed data is freed after each call */
    /* Packed data differs in length between ranks, so statistics and recordings count this many bytes instead: for each
     * object in lc_allreduce_packed, and once for a call of lc_exchange_on_host. */
    USUAL_PACKED_BYTES = 48
};

void lc_build_described(lc_schedule_t *schedule, const lc_described_t *described)
{
    const lc_levels_t *levels = &schedule->comm->collectives->levels;
    lc_operation_t operation = described->operation;
    if (described->overlaps) {
        operation.send.base = lc_scratch(schedule, 1, described->send_extent);
        if (!operation.send.base)
            return;
        lc_add_copy(schedule, operation.send.base, described->operation.send.base, described->send_extent);
    }
    lc_build_collective(schedule, levels, &operation);
}

/* Returns `status`. If it is a failure, later collectives on `comm` are refused. The other ranks don't learn of the
 * failure, so this rank is no longer in step with them. */
static inline int in_step_unless_failed(comm_t *comm, int status)
{
    return status == COMM_OK ? COMM_OK : lc_fall_out_of_step(comm, status);
}

static int run_schedule(comm_t *comm, const char *call, const lc_described_t *described)
{
    comm_collective_kind_t kind = described->operation.kind;
    lc_cached_t *cached = lc_cache_find(&comm->collectives->cache, described);
    int status = lc_schedule_run(&cached->schedule, call);
    if (status == COMM_OK && cached->schedule.holds_much)
        lc_cache_evict(cached);
    /* After a message of the wrong length, later collectives can still run only if this was a gatherv, scatterv,
     * alltoallv or send-receive. The other kinds choose their algorithm by size, so a rank with the wrong size may have
     * sent messages that nobody received. */
    bool stays_in_step = status == COMM_ERR_LENGTH && (lc_sizes_are_private(kind) || kind == COMM_SENDRECV);
    return stays_in_step ? status : in_step_unless_failed(comm, status);
}

static inline int run_short_allreduce(comm_t *comm, const char *call, lc_cached_t *cached, const void *send, void *recv)
{
    char *array = comm->collectives->short_array;
    size_t bytes = cached->described.operation.largest;
    memcpy(array, send, bytes);
    COMM_TRY(in_step_unless_failed(comm, lc_schedule_run(&cached->schedule, call)));
    memcpy(recv, array, bytes);
    return COMM_OK;
}

static int find_short_allreduce(comm_t *comm, const char *call, const comm_collective_t *what,
                                lc_described_t *described)
{
    struct lc_collectives *state = comm->collectives;
    lc_operation_t *operation = &described->operation;
    char *send = operation->send.base, *recv = operation->recv.base;
    operation->send.base = operation->recv.base = state->short_array;
    described->overlaps = false;
    lc_cached_t *cached = lc_cache_find(&state->cache, described);
    if (what->op != COMM_USER_OP && !state->verifying)
        cached->shortcut = lc_shortcut_of((uint16_t)what->count, what->type, what->op);
    return run_short_allreduce(comm, call, cached, send, recv);
}

static inline bool is_sum_of_one_double(size_t count, comm_type_t type, comm_op_t op)
{
    return count == 1 && type == COMM_DOUBLE && op == COMM_SUM;
}

static inline __attribute__((always_inline)) int
run_in_host_memory(comm_t *comm, const char *call, const comm_collective_t *what, lc_described_t *described)
{
    struct lc_collectives *state = comm->collectives;
    const lc_operation_t *operation = &described->operation;
    bool is_allreduce = operation->kind == COMM_ALLREDUCE;
    bool is_empty = operation->largest == 0 && operation->kind != COMM_BARRIER;
    if (is_allreduce && is_sum_of_one_double(what->count, what->type, what->op) && lc_is_small_host(comm)) {
        memmove(operation->recv.base, operation->send.base, sizeof(double));
        return in_step_unless_failed(comm, lc_shm_collective_sum(state->shm, call, (void *)operation->recv.base));
    }
    if (state->shm && !described->overlaps && !is_empty && lc_shm_collective_suits(state->shm, operation))
        return in_step_unless_failed(comm, lc_shm_collective_run(state->shm, call, operation));
    if (state->verifying && what->kind != COMM_SENDRECV)
        COMM_TRY(lc_agree_on_collective(comm, call, COMM_OK, what, false));
    if (is_allreduce && !is_empty && operation->largest <= LC_SHORT_ARRAY)
        return find_short_allreduce(comm, call, what, described);
    COMM_TRY(lc_agree_on_sizes(comm, call, described, false));
    return run_schedule(comm, call, described);
}

static __attribute__((noinline)) int run_with_gpu(comm_t *comm, const char *call, const comm_collective_t *what,
                                                  lc_described_t *described)
{
    lc_collective_staging_t staging;
    int status = in_step_unless_failed(comm, lc_staging_prepare(comm, call, described, &staging));
    if (status == COMM_OK)
        status = in_step_unless_failed(comm, lc_staging_fetch(comm, call, &staging));
    if (status == COMM_OK)
        status = run_in_host_memory(comm, call, what, described);
    if (status == COMM_OK)
        status = in_step_unless_failed(comm, lc_staging_deliver(comm, call, &staging));
    lc_staging_release(comm, &staging);
    return status;
}

static int run(comm_t *comm, const char *call, const comm_collective_t *what, lc_described_t *described)
{
    if (comm->collectives->out_of_step)
        return lc_refuse_out_of_step(comm, call);
    COMM_TRY(lc_describe(lc_cache_prepare(&comm->collectives->cache, what), call, what, described));
    return comm->gpu_memory ? run_with_gpu(comm, call, what, described)
                            : run_in_host_memory(comm, call, what, described);
}

static __attribute__((noinline)) int run_observed(comm_t *comm, const char *call, const comm_collective_t *what)
{
    lc_described_t described = {0};
    lc_hooks(comm)->collective_begin(comm->observer, lc_kind_name(what->kind));
    int status = run(comm, call, what, &described);
    return lc_hooks(comm)->collective_end(comm, lc_kind_name(what->kind), what, described.reducer.element_bytes,
                                          status);
}

static int run_collective(comm_t *comm, const char *call, const comm_collective_t *what)
{
    LC_REQUIRE(NULL, call, comm);
    LC_ENTER(comm);
    lc_described_t described;
    return LC_OBSERVING(comm) ? run_observed(comm, call, what) : run(comm, call, what, &described);
}

static int run_packed(comm_t *comm, const char *call, const lc_packing_t *packing, void *objects, size_t count)
{
    struct lc_collectives *state = comm->collectives;
    if (state->out_of_step)
        return lc_refuse_out_of_step(comm, call);
    size_t capacity = packing->header_bytes + count * packing->most_bytes;
    if (state->packed_capacity < capacity) {
        free(state->packed);
        state->packed = malloc(capacity);
        state->packed_capacity = state->packed ? capacity : 0;
        if (!state->packed)
            return lc_fall_out_of_step(comm, lc_out_of_memory(comm, call));
    }
    lc_described_t described;
    lc_describe_packed(packing->merge, state->packed, capacity, &described);
    COMM_TRY(packing->pack(comm, call, objects, count, state->packed));
    if (state->verifying) {
        comm_collective_t what = lc_packed_collective(packing, count);
        COMM_TRY(lc_explain_packed(comm, call, count, lc_agree_on_collective(comm, call, COMM_OK, &what, false)));
    }
    int status = state->shm && lc_shm_collective_suits(state->shm, &described.operation)
                     ? in_step_unless_failed(comm, lc_shm_collective_run(state->shm, call, &described.operation))
                     : run_schedule(comm, call, &described);
    if (status != COMM_OK)
        return lc_explain_packed(comm, call, count, status);
    status = packing->unpack(comm, call, state->packed, count, objects);
    if (capacity > KEPT_PACKED_BYTES) {
        free(state->packed);
        state->packed = NULL;
        state->packed_capacity = 0;
    }
    return status;
}

static int end_observing_packed(comm_t *comm, const char *name, size_t count, int status)
{
    comm_collective_t as_recorded = {.kind = COMM_ALLREDUCE, .count = count};
    return lc_hooks(comm)->collective_end(comm, name, &as_recorded, USUAL_PACKED_BYTES, status);
}

int lc_allreduce_packed(comm_t *comm, const char *call, const lc_packing_t *packing, void *objects, size_t count)
{
    if (LC_OBSERVING(comm))
        lc_hooks(comm)->collective_begin(comm->observer, packing->name);
    int status = run_packed(comm, call, packing, objects, count);
    return LC_OBSERVING(comm) ? end_observing_packed(comm, packing->name, count, status) : status;
}

bool lc_is_small_host(const comm_t *comm)
{
    return comm->collectives->shm && comm->size <= LC_SMALL_HOST;
}

static __attribute__((noinline)) int exchange_observed(comm_t *comm, const char *call, const char *name,
                                                       const void *mine, size_t bytes, lc_contribution_t *all)
{
    lc_hooks(comm)->collective_begin(comm->observer, name);
    int status = lc_shm_collective_exchange(comm->collectives->shm, call, mine, bytes, all);
    return end_observing_packed(comm, name, 1, in_step_unless_failed(comm, status));
}

int lc_exchange_on_host(comm_t *comm, const char *call, const void *mine, size_t bytes, lc_contribution_t *all,
                        const char *name)
{
    if (LC_OBSERVING(comm))
        return exchange_observed(comm, call, name, mine, bytes, all);
    return in_step_unless_failed(comm, lc_shm_collective_exchange(comm->collectives->shm, call, mine, bytes, all));
}

int comm_collective(comm_t *comm, const comm_collective_t *what)
{
    LC_REQUIRE(comm, __func__, what);
    if (what->size == sizeof *what)
        return run_collective(comm, __func__, what);
    comm_collective_t resized;
    COMM_TRY(lc_read_options(comm, __func__, what, &resized, sizeof resized));
    return run_collective(comm, __func__, &resized);
}

/* Runs a named call such as comm_reduce, by putting its arguments in a comm_collective_t. That struct starts as a copy
 * of a constant, because compilers copy it with a few vector moves but would clear it with a slow `rep stos`. */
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
    return run_collective(comm, call, &what);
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

static __attribute__((noinline)) int allreduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op,
                                               const char *call)
{
    LC_ENTER(comm);
    bool may_be_cached = comm && data && count <= LC_SHORT_ARRAY && !comm->collectives->shm &&
                         !comm->collectives->out_of_step && !LC_OBSERVING(comm) && !lc_on_device(comm, data);
    lc_cached_t *cached =
        may_be_cached ? lc_cache_find_shortcut(&comm->collectives->cache, lc_shortcut_of((uint16_t)count, type, op))
                      : NULL;
    return cached ? run_short_allreduce(comm, call, cached, data, data)
                  : run_named(comm, call, COMM_ALLREDUCE, data, data, count, type, op, 0);
}

/* The fast paths in this function and in allreduce() only skip checks and look-ups. They communicate exactly as
 * run_named does, so one rank may take a fast path while another doesn't. */
int comm_allreduce(comm_t *comm, void *data, size_t count, comm_type_t type, comm_op_t op)
{
    if (comm && data && !comm->progress_thread && is_sum_of_one_double(count, type, op) && lc_is_small_host(comm) &&
        !LC_OBSERVING(comm) && !lc_on_device(comm, data))
        return in_step_unless_failed(comm, lc_shm_collective_sum(comm->collectives->shm, __func__, data));
    return allreduce(comm, data, count, type, op, __func__);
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
    return run_collective(comm, __func__,
                          &COMM_COLLECTIVE(.kind = COMM_SENDRECV, .send = send, .count = send_bytes, .to = to,
                                           .recv = recv, .recv_count = recv_bytes, .from = from));
}
