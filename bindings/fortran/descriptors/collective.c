/* Collectives: counts and types come from the arrays, and each array must be large enough for its part. */
#include "binding.h"

#include <stdlib.h>

enum { SEND, RECV };

/* One call, while its arguments are read into `what`. */
typedef struct {
    comm_t *comm;
    const char *call;
    comm_collective_t what;
    const int *type;
    const CFI_cdesc_t *arrays[2], *counts[2], *offsets[2];
    size_t bytes[2];
    size_t element_bytes; /* of the arrays */
    size_t unit;          /* the bytes of what the library counts */
    size_t *lists;        /* holds the counts and offsets, in those units */
} reading_t;

static const char *name_of(const reading_t *reading, int side)
{
    return reading->arrays[SEND] == reading->arrays[RECV] ? "data" : side == SEND ? "send" : "recv";
}

static int read_reduced_type(reading_t *reading, comm_type_t type)
{
    comm_collective_t *what = &reading->what;
    bool is_located = what->op == COMM_MIN_LOCATION || what->op == COMM_MAX_LOCATION;
    if (what->op == COMM_USER_OP) {
        if (!what->user.element_bytes)
            what->user.element_bytes = reading->element_bytes;
        reading->unit = what->user.element_bytes;
    } else if (is_located) {
        if (!reading->type && (type != COMM_BYTE || reading->element_bytes != sizeof(comm_located_t)))
            return lc_fortran_refuse(reading->comm, reading->call, "a location needs arrays of comm_located_t");
        what->type = reading->type ? (comm_type_t)*reading->type : COMM_DOUBLE;
        reading->unit = sizeof(comm_located_t);
    } else {
        if (!reading->type && type == COMM_BYTE)
            return lc_fortran_refuse(reading->comm, reading->call,
                                     "the array isn't of a numeric kind that latcomm knows, so give `type`");
        what->type = reading->type ? (comm_type_t)*reading->type : type;
        reading->unit = lc_fortran_type_bytes(what->type);
        COMM_TRY(lc_fortran_check_precision(reading->comm, reading->call, "the array", type, what->type));
    }
    if (!reading->unit || reading->element_bytes % reading->unit)
        return lc_fortran_refuse(reading->comm, reading->call, "elements of %zu bytes aren't made of type %d",
                                 reading->element_bytes, what->type);
    return COMM_OK;
}

static int read_arrays(reading_t *reading)
{
    lc_array_t arrays[2];
    for (int side = SEND; side <= RECV; side++) {
        arrays[side] = lc_fortran_array(reading->arrays[side]);
        COMM_TRY(lc_fortran_check_contiguous(reading->comm, reading->call, name_of(reading, side), &arrays[side]));
        reading->bytes[side] = arrays[side].buffer.block;
    }
    if (reading->bytes[SEND] && reading->bytes[RECV] &&
        (arrays[SEND].type != arrays[RECV].type || arrays[SEND].element_bytes != arrays[RECV].element_bytes))
        return lc_fortran_refuse(reading->comm, reading->call, "send and recv differ in type or kind");
    reading->what.send = arrays[SEND].buffer.base;
    reading->what.recv = arrays[RECV].buffer.base;
    const lc_array_t *typed = &arrays[reading->bytes[SEND] || !reading->arrays[RECV] ? SEND : RECV];
    reading->element_bytes = typed->element_bytes ? typed->element_bytes : 1;
    reading->unit = 1;
    comm_collective_kind_t kind = reading->what.kind;
    bool reduces = kind == COMM_REDUCE || kind == COMM_ALLREDUCE || kind == COMM_REDUCE_SCATTER;
    return reduces ? read_reduced_type(reading, typed->type) : COMM_OK;
}

static int need(const reading_t *reading, int side, size_t bytes)
{
    if (reading->bytes[side] >= bytes)
        return COMM_OK;
    return lc_fortran_refuse(reading->comm, reading->call, "%s has %zu elements, but needs %zu", name_of(reading, side),
                             reading->bytes[side] / reading->element_bytes, bytes / reading->element_bytes);
}

static int read_list(const reading_t *reading, const char *name, const CFI_cdesc_t *list, size_t *to)
{
    int ranks = comm_size(reading->comm);
    if (lc_fortran_length(list) != ranks)
        return lc_fortran_refuse(reading->comm, reading->call, "%s has length %td; expected %d", name,
                                 lc_fortran_length(list), ranks);
    for (int rank = 0; rank < ranks; rank++) {
        int entry = *(const int *)lc_fortran_entry(list, rank);
        if (entry < 0)
            return lc_fortran_refuse(reading->comm, reading->call, "%s is %d for rank %d", name, entry, rank);
        to[rank] = (size_t)entry * (reading->element_bytes / reading->unit);
    }
    return COMM_OK;
}

/* For an array whose blocks differ in size. */
static int read_blocks(reading_t *reading, int side)
{
    size_t ranks = (size_t)comm_size(reading->comm);
    if (!reading->lists && !(reading->lists = calloc(4 * ranks, sizeof *reading->lists))) {
        lc_fortran_set_error(reading->comm, reading->call, "no memory for the counts");
        return COMM_ERR_MEMORY;
    }
    size_t *counts = reading->lists + 2 * ranks * (size_t)side, *offsets = NULL, end = 0;
    COMM_TRY(read_list(reading, side == SEND ? "send_counts" : "recv_counts", reading->counts[side], counts));
    if (reading->offsets[side]) {
        offsets = counts + ranks;
        COMM_TRY(read_list(reading, side == SEND ? "send_offsets" : "recv_offsets", reading->offsets[side], offsets));
    }
    for (size_t rank = 0; rank < ranks; rank++) {
        size_t block_end = (offsets ? offsets[rank] : end) + counts[rank];
        end = counts[rank] && block_end > end ? block_end : end;
    }
    *(side == SEND ? &reading->what.send_counts : &reading->what.recv_counts) = counts;
    *(side == SEND ? &reading->what.send_offsets : &reading->what.recv_offsets) = offsets;
    return need(reading, side, end * reading->unit);
}

static int describe(reading_t *reading)
{
    if (!reading->comm)
        return lc_fortran_refuse(NULL, reading->call, "comm is null");
    COMM_TRY(read_arrays(reading));
    comm_collective_t *what = &reading->what;
    size_t ranks = (size_t)comm_size(reading->comm), sent = reading->bytes[SEND], received = reading->bytes[RECV];
    bool is_root = comm_rank(reading->comm) == what->root;
    what->count = sent / reading->unit;
    switch (what->kind) {
    case COMM_BROADCAST:
        what->count = received;
        return COMM_OK;
    case COMM_GATHER:
    case COMM_ALLGATHER:
        return is_root || what->kind == COMM_ALLGATHER ? need(reading, RECV, ranks * sent) : COMM_OK;
    case COMM_SCATTER:
        what->count = received;
        return is_root ? need(reading, SEND, ranks * received) : COMM_OK;
    case COMM_ALLTOALL:
        if (sent / reading->element_bytes % ranks)
            return lc_fortran_refuse(reading->comm, reading->call, "send has %zu elements, which %zu ranks can't share",
                                     sent / reading->element_bytes, ranks);
        what->count = sent / ranks;
        return need(reading, RECV, sent);
    case COMM_GATHERV:
    case COMM_ALLGATHERV:
        return is_root || what->kind == COMM_ALLGATHERV ? read_blocks(reading, RECV) : COMM_OK;
    case COMM_SCATTERV:
        what->count = received;
        return is_root ? read_blocks(reading, SEND) : COMM_OK;
    case COMM_ALLTOALLV:
        what->count = 0;
        COMM_TRY(read_blocks(reading, SEND));
        return read_blocks(reading, RECV);
    case COMM_REDUCE:
    case COMM_ALLREDUCE:
        if (!reading->arrays[SEND]) {
            what->send = what->recv;
            what->count = received / reading->unit;
        }
        return is_root || what->kind == COMM_ALLREDUCE ? need(reading, RECV, sent) : COMM_OK;
    case COMM_REDUCE_SCATTER:
        what->count = reading->counts[SEND] ? 0 : received / reading->unit;
        if (!reading->counts[SEND])
            return need(reading, SEND, ranks * received);
        COMM_TRY(read_blocks(reading, SEND));
        return need(reading, RECV, what->send_counts[comm_rank(reading->comm)] * reading->unit);
    case COMM_SENDRECV:
        what->recv_count = received;
        return COMM_OK;
    default:
        return COMM_OK;
    }
}

/* The named calls go to their namesakes, which have the fast paths and put the right name in a sentence. */
static int run_named(reading_t *reading)
{
    COMM_TRY(describe(reading));
    comm_t *comm = reading->comm;
    const comm_collective_t *what = &reading->what;
    switch (what->kind) {
    case COMM_BROADCAST:
        return comm_broadcast(comm, what->recv, what->count, what->root);
    case COMM_GATHER:
        return comm_gather(comm, what->send, what->recv, what->count, what->root);
    case COMM_SCATTER:
        return comm_scatter(comm, what->send, what->recv, what->count, what->root);
    case COMM_ALLGATHER:
        return comm_allgather(comm, what->send, what->recv, what->count);
    case COMM_ALLTOALL:
        return comm_alltoall(comm, what->send, what->recv, what->count);
    case COMM_ALLREDUCE:
        return comm_allreduce(comm, what->recv, what->count, what->type, what->op);
    case COMM_REDUCE:
        return comm_reduce(comm, what->recv, what->count, what->type, what->op, what->root);
    case COMM_REDUCE_SCATTER:
        return comm_reduce_scatter(comm, what->send, what->recv, what->count, what->type, what->op);
    default:
        return comm_sendrecv(comm, what->send, what->count, what->to, what->recv, what->recv_count, what->from);
    }
}

#define RUN_NAMED(name, send, recv, ...)                                                                               \
    lc_fortran_finish(run_named(&(reading_t){.comm = *comm, .call = name, .arrays = {send, recv}, __VA_ARGS__}), ierr)

void lc_fortran_broadcast(comm_t **comm, CFI_cdesc_t *data, int root, int *ierr)
{
    RUN_NAMED("comm_broadcast", data, data, .what = {.kind = COMM_BROADCAST, .root = root});
}

void lc_fortran_gather(comm_t **comm, CFI_cdesc_t *send, CFI_cdesc_t *recv, int root, int *ierr)
{
    RUN_NAMED("comm_gather", send, recv, .what = {.kind = COMM_GATHER, .root = root});
}

void lc_fortran_scatter(comm_t **comm, CFI_cdesc_t *send, CFI_cdesc_t *recv, int root, int *ierr)
{
    RUN_NAMED("comm_scatter", send, recv, .what = {.kind = COMM_SCATTER, .root = root});
}

void lc_fortran_allgather(comm_t **comm, CFI_cdesc_t *send, CFI_cdesc_t *recv, int *ierr)
{
    RUN_NAMED("comm_allgather", send, recv, .what = {.kind = COMM_ALLGATHER});
}

void lc_fortran_alltoall(comm_t **comm, CFI_cdesc_t *send, CFI_cdesc_t *recv, int *ierr)
{
    RUN_NAMED("comm_alltoall", send, recv, .what = {.kind = COMM_ALLTOALL});
}

void lc_fortran_allreduce(comm_t **comm, CFI_cdesc_t *data, comm_op_t op, int *ierr, const int *type)
{
    lc_array_t array = lc_fortran_array(data);
    bool is_plain = !type && array.type != COMM_BYTE && (array.form == LC_SCALAR || array.form == LC_CONTIGUOUS) &&
                    (op == COMM_SUM || op == COMM_MIN || op == COMM_MAX);
    if (is_plain) { /* a solver's sums are short enough for the general reading to show */
        size_t count = array.buffer.block / array.element_bytes;
        lc_fortran_finish(comm_allreduce(*comm, array.buffer.base, count, array.type, op), ierr);
        return;
    }
    RUN_NAMED("comm_allreduce", data, data, .what = {.kind = COMM_ALLREDUCE, .op = op}, .type = type);
}

void lc_fortran_reduce(comm_t **comm, CFI_cdesc_t *data, comm_op_t op, int root, int *ierr, const int *type)
{
    RUN_NAMED("comm_reduce", data, data, .what = {.kind = COMM_REDUCE, .op = op, .root = root}, .type = type);
}

void lc_fortran_reduce_scatter(comm_t **comm, CFI_cdesc_t *send, CFI_cdesc_t *recv, comm_op_t op, int *ierr,
                               const int *type)
{
    RUN_NAMED("comm_reduce_scatter", send, recv, .what = {.kind = COMM_REDUCE_SCATTER, .op = op}, .type = type);
}

void lc_fortran_sendrecv(comm_t **comm, CFI_cdesc_t *send, int to, CFI_cdesc_t *recv, int from, int *ierr)
{
    RUN_NAMED("comm_sendrecv", send, recv, .what = {.kind = COMM_SENDRECV, .to = to, .from = from});
}

/* Without a request, this is the blocking call. */
void lc_fortran_declare_collective(comm_t **comm, comm_collective_kind_t kind, lc_request_handle_t *request, int *ierr,
                                   CFI_cdesc_t *send, CFI_cdesc_t *recv, const int *op, const int *root,
                                   const int *type, const int *to, const int *from, CFI_cdesc_t *send_counts,
                                   CFI_cdesc_t *send_offsets, CFI_cdesc_t *recv_counts, CFI_cdesc_t *recv_offsets,
                                   const comm_user_op_t *user)
{
    comm_op_t default_op = user ? COMM_USER_OP : COMM_SUM;
    reading_t reading = {.comm = *comm,
                         .call = request ? "comm_declare_collective" : "comm_collective",
                         .what = COMM_COLLECTIVE(.kind = kind, .op = op ? (comm_op_t)*op : default_op,
                                                 .root = lc_fortran_or_zero(root), .to = lc_fortran_or_zero(to),
                                                 .from = lc_fortran_or_zero(from),
                                                 .user = user ? *user : (comm_user_op_t){0}),
                         .type = type,
                         .arrays = {send, recv},
                         .counts = {send_counts, recv_counts},
                         .offsets = {send_offsets, recv_offsets}};
    lc_refusal_t refusal = lc_fortran_keep(describe(&reading));
    int status = refusal.status;
    if (request) {
        *request = (lc_request_handle_t){0};
        status = comm_declare_collective(*comm, status == COMM_OK ? &reading.what : NULL, &request->ptr);
    } else if (status == COMM_OK) {
        status = comm_collective(*comm, &reading.what);
    }
    free(reading.lists);
    lc_fortran_finish_kept(&refusal, status, ierr);
}

void lc_fortran_collective(comm_t **comm, comm_collective_kind_t kind, int *ierr, CFI_cdesc_t *send, CFI_cdesc_t *recv,
                           const int *op, const int *root, const int *type, const int *to, const int *from,
                           CFI_cdesc_t *send_counts, CFI_cdesc_t *send_offsets, CFI_cdesc_t *recv_counts,
                           CFI_cdesc_t *recv_offsets, const comm_user_op_t *user)
{
    lc_fortran_declare_collective(comm, kind, NULL, ierr, send, recv, op, root, type, to, from, send_counts,
                                  send_offsets, recv_counts, recv_offsets, user);
}
