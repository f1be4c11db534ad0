/* Bytes between processes, over MPI 3. */
#include "backend_mpi.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* MPI buffers short sends without bound. So a receiver sends a receipt for every so many messages, and a sender that is
 * far ahead of its receipts sends synchronously, which any correct program allows. The core paces tag 0 itself, and
 * never uses the receipts' tag. A rank needs no receipts from itself, and MPICH 4.0 aborts over them. */
enum { MESSAGES_PER_RECEIPT = 512, MOST_AHEAD = 2048, RECEIPT_TAG = 3 };

typedef struct {
    unsigned unreceipted, received;
} pace_t;

typedef struct {
    MPI_Comm comm;
    int rank, size;
    pace_t paces[]; /* by rank */
} channel_t;

typedef struct {
    MPI_Comm comm;
    MPI_Request request;
    pace_t *pace; /* NULL if it isn't paced */
    int peer, tag;
    enum { RECEIVE, SEND, COLLECTIVE } kind;
    bool may_overflow;
    comm_backend_result_t result;
    struct {
        MPI_Datatype type; /* exists if `made` */
        bool made;
        void *data;
        size_t bytes;
        char spill[3];
    } fence;
    lc_mpi_vector_t vector;
} transfer_t;

/* MPI starts once in a process, so the record of who must end it is the process's too. */
static atomic_int open_channels;
static atomic_bool started_here;

static int out_of_memory(void)
{
    comm_fail(COMM_ERR_MEMORY, "out of memory");
    return COMM_ERR_MEMORY;
}

static int wrap(MPI_Comm comm, comm_channel_t **channel)
{
    int size = 0;
    MPI_Comm_size(comm, &size);
    channel_t *made = *channel = calloc(1, sizeof *made + (size_t)size * sizeof(pace_t));
    if (!made) {
        MPI_Comm_free(&comm);
        return out_of_memory();
    }
    made->comm = comm;
    made->size = size;
    MPI_Comm_rank(comm, &made->rank);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    open_channels++;
    return COMM_OK;
}

static int ensure_running(const comm_backend_open_t *how)
{
    int started = 0, ended = 0, level = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended || (!started && how->native))
        return comm_fail(COMM_ERR_STATE, "MPI %s", ended ? "has been finalized" : "isn't initialized");
    if (!started) {
        COMM_TRY(CHECKED(MPI_Init_thread, how->argc, how->argv,
                         how->multithreaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &level));
        started_here = true;
    }
    MPI_Query_thread(&level);
    if (how->multithreaded && level < MPI_THREAD_MULTIPLE)
        return comm_fail(COMM_ERR_UNSUPPORTED, "multithreaded needs MPI_THREAD_MULTIPLE, but MPI gives level %d",
                         level);
    return COMM_OK;
}

static int open_mpi(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(ensure_running(how));
    MPI_Comm given = how->native ? *(const MPI_Comm *)how->native : MPI_COMM_WORLD, comm = MPI_COMM_NULL;
    int is_inter = 0, has_bound = 0, *tag_bound = NULL;
    if (given == MPI_COMM_NULL || (MPI_Comm_test_inter(given, &is_inter), is_inter))
        return comm_fail(COMM_ERR_ARGUMENT, "the MPI communicator is %s",
                         is_inter ? "an intercommunicator" : "MPI_COMM_NULL");
    COMM_TRY(CHECKED(MPI_Comm_dup, given, &comm));
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_bound, &has_bound);
    *limits = (comm_backend_limits_t){
        .largest_message = SIZE_MAX, .tags = 32768, .splits_alone = true, .device_pointers = lc_mpi_is_gpu_aware()};
    if (has_bound)
        limits->tags = *tag_bound == INT_MAX ? INT_MAX : *tag_bound + 1;
    MPI_Comm_rank(comm, &limits->rank);
    MPI_Comm_size(comm, &limits->size);
    return wrap(comm, channel);
}

static void collect_receipts(MPI_Comm comm, int peer, pace_t *pace)
{
    for (; pace->unreceipted >= MESSAGES_PER_RECEIPT; pace->unreceipted -= MESSAGES_PER_RECEIPT) {
        int found = 0;
        MPI_Iprobe(peer, RECEIPT_TAG, comm, &found, MPI_STATUS_IGNORE);
        if (!found)
            return;
        MPI_Recv(NULL, 0, MPI_BYTE, peer, RECEIPT_TAG, comm, MPI_STATUS_IGNORE);
    }
}

/* A receipt that nothing takes could reach a later communicator. */
static void absorb_receipts(channel_t *channel)
{
    for (int peer = 0; peer < channel->size; peer++) {
        collect_receipts(channel->comm, peer, &channel->paces[peer]);
        for (unsigned due = channel->paces[peer].unreceipted / MESSAGES_PER_RECEIPT; due; due--) {
            MPI_Request request;
            if (MPI_Irecv(NULL, 0, MPI_BYTE, peer, RECEIPT_TAG, channel->comm, &request) == MPI_SUCCESS)
                MPI_Request_free(&request);
        }
    }
}

static bool is_far_ahead(const transfer_t *send)
{
    pace_t *pace = send->pace;
    if (!pace)
        return false;
    if (++pace->unreceipted > MOST_AHEAD || pace->unreceipted % MESSAGES_PER_RECEIPT == MESSAGES_PER_RECEIPT / 2)
        collect_receipts(send->comm, send->peer, pace);
    return pace->unreceipted > MOST_AHEAD;
}

static void count_received(const transfer_t *receive)
{
    MPI_Request request;
    if (receive->kind == RECEIVE && receive->pace && ++receive->pace->received % MESSAGES_PER_RECEIPT == 0 &&
        MPI_Isend(NULL, 0, MPI_BYTE, receive->peer, RECEIPT_TAG, receive->comm, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

static void close_mpi(comm_channel_t *channel)
{
    int ended = 0;
    MPI_Finalized(&ended);
    if (!ended) {
        absorb_receipts(channel);
        MPI_Comm_free(&((channel_t *)channel)->comm);
    }
    free(channel);
    if (--open_channels == 0 && started_here && !ended)
        MPI_Finalize();
}

static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    *part = NULL;
    if (!how->count)
        return COMM_OK;
    MPI_Comm parent = ((channel_t *)channel)->comm, comm = MPI_COMM_NULL;
    MPI_Group all, members;
    COMM_TRY(CHECKED(MPI_Comm_group, parent, &all));
    int status = CHECKED(MPI_Group_incl, all, how->count, how->members, &members);
    MPI_Group_free(&all);
    COMM_TRY(status);
    /* Open MPI sends on `parent` with this tag, so it is one that latcomm's messages never have. */
    status = CHECKED(MPI_Comm_create_group, parent, members, 1, &comm);
    MPI_Group_free(&members);
    return status == COMM_OK ? wrap(comm, part) : status;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    transfer_t *made = *transfer = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    channel_t *on = channel;
    *made = (transfer_t){.comm = on->comm,
                         .request = MPI_REQUEST_NULL,
                         .pace = tag && peer != on->rank ? &on->paces[peer] : NULL,
                         .peer = peer,
                         .tag = tag,
                         .kind = is_send ? SEND : RECEIVE,
                         .may_overflow = !is_send && tag};
    return COMM_OK;
}

static void trust_sizes(comm_transfer_t *transfer)
{
    ((transfer_t *)transfer)->may_overflow = false;
}

/* Open MPI's single-copy transport writes all of a message that is too long for a contiguous receive. So there a
 * receive ends in two scattered bytes of our own, which make it take a transport that stops at the end. One datatype
 * can't span device and host memory, so a GPU-aware build goes without. */
#if defined(OPEN_MPI) && !(defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT)
enum { FENCES_RECEIVES = true };
#else
enum { FENCES_RECEIVES = false };
#endif

static void remove_fence(transfer_t *self)
{
    if (self->fence.made)
        MPI_Type_free(&self->fence.type);
    self->fence.made = false;
}

static int start_fenced(transfer_t *self, void *data, size_t bytes, MPI_Datatype type, int count)
{
    if (!self->fence.made || self->fence.data != data || self->fence.bytes != bytes) {
        remove_fence(self);
        MPI_Aint places[3] = {(MPI_Aint)data, (MPI_Aint)&self->fence.spill[0], (MPI_Aint)&self->fence.spill[2]};
        int counts[3] = {count, 1, 1};
        MPI_Datatype types[3] = {type, MPI_BYTE, MPI_BYTE};
        COMM_TRY(CHECKED(MPI_Type_create_struct, 3, counts, places, types, &self->fence.type));
        self->fence.made = true;
        self->fence.data = data;
        self->fence.bytes = bytes;
        COMM_TRY(CHECKED(MPI_Type_commit, &self->fence.type));
    }
    return CHECKED(MPI_Irecv, MPI_BOTTOM, 1, self->fence.type, self->peer, self->tag, self->comm, &self->request);
}

static int start_send(transfer_t *self, void *data, MPI_Datatype type, int count)
{
    if (is_far_ahead(self))
        return CHECKED(MPI_Issend, data, count, type, self->peer, self->tag, self->comm, &self->request);
    return CHECKED(MPI_Isend, data, count, type, self->peer, self->tag, self->comm, &self->request);
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *self = transfer;
    MPI_Datatype type = MPI_BYTE;
    if (bytes > INT_MAX)
        COMM_TRY(lc_mpi_long_type(bytes, &type));
    int count = bytes > INT_MAX ? 1 : (int)bytes;
    self->result.done = false;
    int status = self->kind == SEND ? start_send(self, data, type, count)
                 : FENCES_RECEIVES && self->may_overflow
                     ? start_fenced(self, data, bytes, type, count)
                     : CHECKED(MPI_Irecv, data, count, type, self->peer, self->tag, self->comm, &self->request);
    if (bytes > INT_MAX)
        MPI_Type_free(&type);
    return status;
}

/* Within a host Open MPI packs straight into its shared buffers. MPICH's datatypes are slower than packing by hand. */
#ifdef OPEN_MPI
enum { SENDS_STRIDES = true };
#else
enum { SENDS_STRIDES = false };
#endif

static int start_strided(comm_transfer_t *transfer, const comm_buffer_t *buffer)
{
    transfer_t *self = transfer;
    COMM_TRY(lc_mpi_vector_fit(&self->vector, buffer));
    self->result.done = false;
    return start_send(self, buffer->base, self->vector.type, 1);
}

static size_t bytes_of(const MPI_Status *status)
{
    MPI_Count bytes = 0;
    MPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return (size_t)bytes;
}

#ifdef MPICH_NUMVERSION
/* MPICH reports a truncated receive to MPI_COMM_WORLD's handler, which is the application's and normally fatal. */
static int test_request(transfer_t *self, int *done, MPI_Status *status)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!self->may_overflow)
        return MPI_Test(&self->request, done, status);
    MPI_Errhandler applications;
    pthread_mutex_lock(&lock);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &applications);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Test(&self->request, done, status);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, applications);
    pthread_mutex_unlock(&lock);
    MPI_Errhandler_free(&applications);
    return code;
}
#else
static int test_request(transfer_t *self, int *done, MPI_Status *status)
{
    return MPI_Test(&self->request, done, status);
}
#endif

static int conclude(transfer_t *self, int code, const MPI_Status *status)
{
    int class = MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        MPI_Error_class(code, &class);
    self->request = MPI_REQUEST_NULL;
    self->result = (comm_backend_result_t){.done = true, .truncated = class == MPI_ERR_TRUNCATE};
    if (class == MPI_SUCCESS && self->kind == RECEIVE)
        self->result.bytes = bytes_of(status);
    self->result.truncated |= self->fence.made && self->result.bytes > self->fence.bytes;
    return self->result.truncated ? COMM_OK : checked(code, "MPI_Test");
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *self = transfer;
    if (!self->result.done) {
        MPI_Status status;
        int done = 0;
        int code = test_request(self, &done, &status);
        if (done || code != MPI_SUCCESS) {
            COMM_TRY(conclude(self, code, &status));
            count_received(self);
        }
    }
    *result = self->result;
    return COMM_OK;
}

static bool cancel(comm_transfer_t *transfer)
{
    transfer_t *self = transfer;
    if (self->result.done)
        return false;
    MPI_Status status;
    int cancelled = 0;
    MPI_Cancel(&self->request);
    int code = MPI_SUCCESS;
    for (int done = 0; !done && code == MPI_SUCCESS;)
        code = test_request(self, &done, &status);
    if (code == MPI_SUCCESS)
        MPI_Test_cancelled(&status, &cancelled);
    if (conclude(self, code, &status) == COMM_OK && !cancelled)
        count_received(self);
    return cancelled;
}

static bool release(comm_transfer_t *transfer)
{
    transfer_t *self = transfer;
    int done = self->request == MPI_REQUEST_NULL;
    if (!done && self->kind == RECEIVE)
        MPI_Cancel(&self->request);
    if (!done)
        test_request(self, &done, MPI_STATUS_IGNORE);
    if (!done && self->kind != COLLECTIVE && self->request != MPI_REQUEST_NULL)
        MPI_Request_free(&self->request);
    remove_fence(self);
    lc_mpi_vector_free(&self->vector);
    if (done || self->kind != RECEIVE || !FENCES_RECEIVES) /* else MPI may still write to the spill */
        free(self);
    return done;
}

static bool probe(comm_channel_t *channel, int peer, int *tag, size_t *bytes)
{
    MPI_Status status;
    int found = 0;
    channel_t *on = channel;
    collect_receipts(on->comm, peer, &on->paces[peer]);
    MPI_Iprobe(peer, MPI_ANY_TAG, on->comm, &found, &status);
    if (found) {
        *tag = status.MPI_TAG;
        *bytes = bytes_of(&status);
    }
    return found;
}

static void poke(comm_channel_t *channel)
{
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 2, ((channel_t *)channel)->comm, &found, MPI_STATUS_IGNORE);
}

static int collective(comm_channel_t *channel, const comm_backend_collective_t *what, comm_transfer_t **transfer)
{
    COMM_TRY(declare(channel, true, 0, 0, transfer));
    transfer_t *self = *transfer;
    self->kind = COLLECTIVE;
    self->may_overflow = true;
    return lc_mpi_start_collective(what, self->comm, &self->request);
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    MPI_Abort(MPI_COMM_WORLD, exit_code);
}

const comm_backend_t *comm_backend_mpi(void)
{
    static const comm_backend_t backend = {.size = sizeof backend,
                                           .name = "mpi",
                                           .open = open_mpi,
                                           .close = close_mpi,
                                           .split = split,
                                           .declare = declare,
                                           .start = start,
                                           .test = test,
                                           .release = release,
                                           .abort = abort_job,
                                           .cancel = cancel,
                                           .trust_sizes = trust_sizes,
                                           .poke = poke,
                                           .collective = collective,
                                           .probe = probe,
                                           .start_strided = SENDS_STRIDES ? start_strided : NULL};
    return &backend;
}

int comm_mpi_adopt(MPI_Comm native, const comm_options_t *options, comm_t **comm)
{
    return comm_backend_adopt(comm_backend_mpi(), &native, options, comm);
}

int comm_mpi_export(comm_t *comm, MPI_Comm *native)
{
    comm_channel_t *channel = NULL;
    COMM_TRY(comm_backend_export(comm, comm_backend_mpi(), native ? &channel : NULL));
    if (native && channel) {
        *native = ((channel_t *)channel)->comm;
        MPI_Comm_set_errhandler(*native, MPI_ERRORS_ARE_FATAL);
        free(channel);
        open_channels--;
    }
    return COMM_OK;
}
