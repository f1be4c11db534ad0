/* NCCL's stand-in. A group is one piece of work on its stream, which runs a thread for each peer and direction. */
#include "nccl.h"

#include "private.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_RANKS = 32, MOST_OPS = 256 };

typedef enum { SEND, RECEIVE, ALLGATHER, ALLREDUCE } kind_t;

/* Never freed, since a graph may still hold it. */
struct ncclComm {
    ncclComm_t next;
    int rank, size, gpu, start_milliseconds;
    int out[MOST_RANKS], in[MOST_RANKS];
    atomic_bool is_entered, has_ended;
    atomic_int running;
    _Atomic ncclResult_t error;
    cudaStream_t last_stream; /* operations run in the order of their calls, whatever their streams */
    uint64_t last_ticket;
    bool is_connected[ALLREDUCE + 1][MOST_RANKS];
};

/* What an ncclUniqueId holds. */
typedef struct {
    unsigned long long name;
    int start_milliseconds;
} unique_id_t;

typedef struct {
    kind_t kind;
    int peer;
    const char *send;
    char *recv;
    size_t bytes;
} op_t;

typedef struct {
    ncclComm_t comm;
    cudaStream_t stream;
    bool captured;
    int count;
    op_t ops[MOST_OPS];
} group_t;

static _Thread_local group_t open_group;
static _Thread_local int group_depth;
static ncclComm_t all_comms;
static _Atomic(ncclComm_t) running_on[MOST_GPUS];

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclInvalidUsage      ? "invalid usage"
           : result == ncclRemoteError     ? "remote process exited or there was a network error"
           : result == ncclInvalidArgument ? "invalid argument"
                                           : "unhandled system error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    if (standin_leave(standin_enter(__func__, PLAIN)) != cudaSuccess)
        return ncclSystemError;
    unique_id_t drawn = {.start_milliseconds = standin_machine.nccl_start_milliseconds};
    if (getrandom(&drawn.name, sizeof drawn.name, 0) != sizeof drawn.name)
        return ncclSystemError;
    memcpy(id, &drawn, sizeof drawn);
    return ncclSuccess;
}

static void sleep_for(int milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

static bool transfer(int socket, bool sends, const void *data, size_t bytes)
{
    for (ssize_t moved; bytes; bytes -= (size_t)moved, data = (const char *)data + moved)
        if ((moved = sends ? send(socket, data, bytes, MSG_NOSIGNAL) : recv(socket, (void *)data, bytes, 0)) <= 0)
            return false;
    return true;
}

static struct sockaddr_un address_of(const unique_id_t *id, int rank)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "nccl-stand-in-%llx-%d", id->name, rank);
    return address;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    if (size > MOST_RANKS)
        return ncclInvalidArgument;
    unique_id_t contents;
    memcpy(&contents, &id, sizeof contents);
    sleep_for(contents.start_milliseconds);
    ncclComm_t made = standin_allocate(sizeof *made);
    pthread_mutex_lock(&standin_lock);
    *made = (struct ncclComm){.next = all_comms,
                              .rank = rank,
                              .size = size,
                              .gpu = standin_gpu(),
                              .start_milliseconds = contents.start_milliseconds};
    all_comms = made;
    pthread_mutex_unlock(&standin_lock);
    struct sockaddr_un address = address_of(&contents, rank);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, MOST_RANKS) != 0)
        standin_die("no socket for NCCL");
    for (int peer = 0; peer < size; peer++) {
        address = address_of(&contents, peer);
        made->out[peer] = socket(AF_UNIX, SOCK_STREAM, 0);
        while (connect(made->out[peer], (struct sockaddr *)&address, sizeof address) != 0)
            nap();
        transfer(made->out[peer], true, (int[]){rank, made->gpu}, 2 * sizeof(int));
    }
    unsigned gpus = 0;
    for (int i = 0; i < size; i++) {
        int theirs[2] = {0}, accepted = accept(listener, NULL, NULL);
        transfer(accepted, false, theirs, sizeof theirs);
        made->in[theirs[0]] = accepted;
        gpus |= 1U << theirs[1];
    }
    close(listener);
    *comm = made;
    return __builtin_popcount(gpus) == size ? ncclSuccess : ncclInvalidUsage;
}

static void enter(ncclComm_t comm)
{
    if (atomic_exchange(&comm->is_entered, true) || comm->has_ended)
        standin_die("an NCCL communicator was used by two threads at once, or after its end");
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    enter(comm);
    *error = comm->error;
    comm->is_entered = false;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (atomic_exchange(&comm->has_ended, true))
        standin_die("an NCCL communicator was ended twice");
    for (int peer = 0; peer < comm->size; peer++) {
        shutdown(comm->out[peer], SHUT_RDWR);
        shutdown(comm->in[peer], SHUT_RDWR);
    }
    while (comm->running)
        nap();
    for (int peer = 0; peer < comm->size; peer++) {
        close(comm->out[peer]);
        close(comm->in[peer]);
    }
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    enter(comm);
    if (comm->running)
        standin_die("an NCCL communicator was destroyed with an operation under way");
    return ncclCommAbort(comm);
}

typedef struct {
    const group_t *group;
    int peer;
    bool sends;
    char *gathered; /* an allreduce's arrays, by rank */
    pthread_t thread;
} side_t;

static ncclResult_t run_op(const side_t *side, const op_t *op)
{
    ncclComm_t comm = side->group->comm;
    int socket = side->sends ? comm->out[side->peer] : comm->in[side->peer];
    uint64_t mine[] = {op->kind == RECEIVE ? SEND : op->kind, op->bytes, side->group->captured}, theirs[3];
    if (!transfer(socket, true, mine, sizeof mine) || !transfer(socket, false, theirs, sizeof theirs))
        return ncclRemoteError;
    if (memcmp(mine, theirs, sizeof mine) != 0)
        return ncclInvalidUsage;
    const char *data = side->sends           ? op->send
                       : op->kind == RECEIVE ? op->recv
                                             : side->gathered + (size_t)side->peer * op->bytes;
    return transfer(socket, side->sends, data, op->bytes) ? ncclSuccess : ncclRemoteError;
}

static void *run_side(void *arg)
{
    const side_t *side = arg;
    ncclComm_t comm = side->group->comm;
    for (const op_t *op = side->group->ops; op < side->group->ops + side->group->count && !comm->error; op++) {
        if (op->kind <= RECEIVE && (op->peer != side->peer || (op->kind == SEND) != side->sends))
            continue;
        ncclResult_t result = run_op(side, op), none = ncclSuccess;
        if (result != ncclSuccess)
            atomic_compare_exchange_strong(&comm->error, &none, result);
    }
    return NULL;
}

static void finish_collective(const op_t *op, const char *gathered, size_t ranks)
{
    if (op->kind == ALLGATHER) {
        memcpy(op->recv, gathered, ranks * op->bytes);
        return;
    }
    for (size_t word = 0, words = op->bytes / sizeof(uint64_t); word < words; word++) {
        uint64_t sum = 0;
        for (size_t rank = 0; rank < ranks; rank++)
            sum += ((const uint64_t *)(const void *)gathered)[rank * words + word];
        ((uint64_t *)(void *)op->recv)[word] = sum;
    }
}

static void run_group(void *arg)
{
    const group_t *group = arg;
    ncclComm_t comm = group->comm;
    comm->running++;
    ncclComm_t other = atomic_exchange(&running_on[comm->gpu], comm);
    if (other && other != comm && !other->has_ended)
        comm->error = ncclInvalidUsage;
    char *gathered = group->ops->kind > RECEIVE ? standin_allocate((size_t)comm->size * group->ops->bytes) : NULL;
    side_t sides[2 * MOST_RANKS];
    int count = comm->has_ended ? 0 : 2 * comm->size;
    for (int i = 0; i < count; i++) {
        sides[i] = (side_t){.group = group, .peer = i / 2, .sends = i % 2, .gathered = gathered};
        if (pthread_create(&sides[i].thread, NULL, run_side, &sides[i]) != 0)
            standin_die("no thread for NCCL");
    }
    for (int i = 0; i < count; i++)
        pthread_join(sides[i].thread, NULL);
    while (comm->error && !comm->has_ended)
        nap();
    if (gathered && count && !comm->error)
        finish_collective(group->ops, gathered, (size_t)comm->size);
    free(gathered);
    atomic_compare_exchange_strong(&running_on[comm->gpu], &(ncclComm_t){comm}, NULL);
    comm->running--;
}

static bool is_reachable(const void *data, size_t bytes)
{
    enum cudaMemoryType type;
    return !data || (standin_classify(data, bytes, &type) == cudaSuccess && type != cudaMemoryTypeUnregistered);
}

/* Returns whether the group needs a connection that its communicator doesn't have yet. */
static bool makes_connections(const group_t *group)
{
    bool makes = false;
    for (const op_t *op = group->ops; op < group->ops + group->count; op++) {
        makes |= !group->comm->is_connected[op->kind][op->peer];
        group->comm->is_connected[op->kind][op->peer] = true;
    }
    return makes;
}

static ncclResult_t submit(group_t *group)
{
    ncclComm_t comm = group->comm;
    cudaStream_t stream = standin_stream(group->stream);
    int to_self = 0;
    for (const op_t *op = group->ops; op < group->ops + group->count; op++) {
        if (!is_reachable(op->send, op->bytes) ||
            !is_reachable(op->recv, op->bytes * (op->kind == ALLGATHER ? (size_t)comm->size : 1)))
            return ncclInvalidArgument;
        if (op->kind > RECEIVE && group->count > 1)
            standin_die("the stand-in takes a collective only in a group of its own");
        to_self += op->kind > RECEIVE || op->peer != comm->rank ? 0 : op->kind == SEND ? 1 : -1;
    }
    if (to_self || stream->gpu != comm->gpu)
        return ncclInvalidUsage;
    group->captured = stream->capture;
    if (!group->captured && comm->last_stream)
        standin_submit(stream,
                       standin_work(&(work_t){WAIT, .awaited = comm->last_stream, .ticket = comm->last_ticket}, NULL));
    work_t work = {HOST_FUNCTION, .reach = 1U << comm->gpu, .function = run_group, .data_bytes = sizeof *group};
    if (standin_submit(stream, standin_work(&work, group)) != cudaSuccess)
        return ncclUnhandledCudaError;
    if (!group->captured) {
        comm->last_stream = stream;
        comm->last_ticket = stream->submitted;
        if (makes_connections(group)) {
            standin_counted.waits++;
            standin_await(stream, stream->submitted);
        }
    }
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    if (group_depth++ == 0)
        open_group.count = 0;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (--group_depth > 0 || open_group.count == 0)
        return ncclSuccess;
    enter(open_group.comm);
    if (!open_group.comm->last_stream)
        sleep_for(open_group.comm->start_milliseconds);
    ncclResult_t result = standin_enter(__func__, PLAIN) == cudaSuccess ? submit(&open_group) : ncclSystemError;
    standin_leave(cudaSuccess);
    open_group.comm->is_entered = false;
    return result;
}

static ncclResult_t add(op_t op, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream)
{
    if (op.peer < 0 || op.peer >= comm->size)
        return ncclInvalidArgument;
    ncclGroupStart();
    if (open_group.count == MOST_OPS || (open_group.count && (open_group.comm != comm || open_group.stream != stream)))
        standin_die("a group of the stand-in has one communicator, one stream and at most 256 operations");
    op.bytes = count * (type == ncclInt64 ? sizeof(int64_t) : 1);
    open_group.comm = comm;
    open_group.stream = stream;
    open_group.ops[open_group.count++] = op;
    return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return add((op_t){SEND, peer, .send = data}, count, type, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream)
{
    return add((op_t){RECEIVE, peer, .recv = data}, count, type, comm, stream);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream)
{
    return add((op_t){ALLGATHER, .send = send, .recv = recv}, count, type, comm, stream);
}

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream)
{
    return op == ncclSum && type == ncclInt64
               ? add((op_t){ALLREDUCE, .send = send, .recv = recv}, count, type, comm, stream)
               : ncclInvalidArgument;
}
