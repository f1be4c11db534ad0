/* The backend that moves bytes between processes over QMP alone. QMP has one tag, int sizes, and no way to cancel a
 * message or to learn its length, so latcomm sends everything in envelopes. */
#include "base/leak.h"
#include "comm_backend.h"
#include "comm_qmp.h"

#include <stdatomic.h>
#include <stdlib.h>

/* QMP has no call that only makes progress, but testing a receive makes some. So `poke` sends an echo: an empty message
 * from the rank to itself, on a communicator that carries nothing else. This struct holds the echo's handles. A channel
 * from `open` shares them with all channels that are split from it. */
typedef struct {
    atomic_int holders;
    atomic_flag busy;
    QMP_comm_t comm;
    QMP_msgmem_t memory;
    QMP_msghandle_t send, recv;
} echo_t;

typedef struct {
    QMP_comm_t comm;
    echo_t *echo; /* NULL in a job of one rank */
} channel_t;

typedef struct {
    QMP_comm_t comm;
    bool is_send;
    int peer;
    /* QMP's handles for the message, which are kept for as long as the buffer stays the same. */
    QMP_msgmem_t memory;
    QMP_msghandle_t handle;
    void *data;
    size_t bytes;
    bool started;
} transfer_t;

/* QMP starts once in a process, so these variables, which hold its thread level and decide when latcomm finalizes it,
 * are global. */
static atomic_int open_channels;
static _Atomic comm_backend_threads_t threads_allowed = COMM_BACKEND_UNKNOWN_THREADS;

static int checked(QMP_status_t status, const char *function)
{
    if (status == QMP_SUCCESS)
        return COMM_OK;
    return comm_fail(COMM_ERR_BACKEND, "%s failed with status %d", function, (int)status);
}

#define CHECKED(function, ...) checked(function(__VA_ARGS__), #function)

/* Finalizes QMP when the process exits, if all channels are closed. It can't be done earlier, because finalizing QMP
 * also finalizes MPI, which the application may have started and still be using. */
static void end_qmp(void)
{
    if (open_channels == 0 && QMP_is_initialized())
        QMP_finalize_msg_passing();
}

static int ensure_running(const comm_backend_open_t *how)
{
    if (QMP_is_initialized())
        return COMM_OK;
    if (how->native)
        return comm_fail(COMM_ERR_STATE, "QMP isn't initialized");
    int no_count = 1;
    char *no_words[] = {"latcomm", NULL}, **no_arguments = no_words;
    bool has_arguments = how->argc && how->argv;
    QMP_thread_level_t level = QMP_THREAD_SINGLE;
    COMM_TRY(CHECKED(QMP_init_msg_passing, has_arguments ? how->argc : &no_count,
                     has_arguments ? how->argv : &no_arguments,
                     how->multithreaded ? QMP_THREAD_MULTIPLE : QMP_THREAD_SERIALIZED, &level));
    threads_allowed = level == QMP_THREAD_MULTIPLE     ? COMM_BACKEND_ANY_THREADS
                      : level == QMP_THREAD_SERIALIZED ? COMM_BACKEND_ONE_THREAD
                                                       : COMM_BACKEND_MAIN_THREAD;
    if (atexit(end_qmp) != 0)
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    if (how->multithreaded && level != QMP_THREAD_MULTIPLE)
        return comm_fail(COMM_ERR_UNSUPPORTED, "multithreaded needs QMP_THREAD_MULTIPLE, but QMP gives level %d",
                         (int)level);
    return COMM_OK;
}

/* Collective. Sets up the echo, the message to itself by which a rank makes QMP progress. The caller holds the only
 * reference to it. If memory runs out there is no echo, and `poke` does nothing. */
static int open_echo(QMP_comm_t given, int rank, echo_t **made)
{
    QMP_comm_t comm = NULL;
    COMM_TRY(CHECKED(QMP_comm_split, given, 0, rank, &comm));
    echo_t *echo = *made = malloc(sizeof *echo);
    if (!echo)
        return CHECKED(QMP_comm_free, comm);
    *echo = (echo_t){.holders = 1, .busy = ATOMIC_FLAG_INIT, .comm = comm, .memory = QMP_declare_msgmem(echo, 0)};
    if (echo->memory) {
        echo->send = QMP_comm_declare_send_to(comm, echo->memory, rank, 0);
        echo->recv = QMP_comm_declare_receive_from(comm, echo->memory, rank, 0);
    }
    return COMM_OK;
}

static void release_echo(echo_t *echo)
{
    if (!echo || --echo->holders > 0)
        return;
    if (QMP_is_initialized()) {
        if (echo->send)
            QMP_free_msghandle(echo->send);
        if (echo->recv)
            QMP_free_msghandle(echo->recv);
        if (echo->memory)
            QMP_free_msgmem(echo->memory);
        QMP_comm_free(echo->comm);
    }
    free(echo);
}

/* Makes QMP progress, by an empty message from the rank to itself. QMP can't cancel a receive, so the matching send
 * follows at once, and nothing is left pending. */
static void poke(comm_channel_t *channel)
{
    echo_t *echo = ((channel_t *)channel)->echo;
    if (!echo || !echo->send || !echo->recv || !QMP_is_initialized() || atomic_flag_test_and_set(&echo->busy))
        return;
    QMP_start(echo->recv);
    QMP_is_complete(echo->recv);
    QMP_start(echo->send);
    QMP_wait(echo->send);
    QMP_wait(echo->recv);
    atomic_flag_clear(&echo->busy);
}

static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    const channel_t *parent = channel;
    QMP_comm_t comm = NULL;
    *part = NULL;
    COMM_TRY(CHECKED(QMP_comm_split, parent->comm, how->color, how->index, &comm));
    if (!how->count)
        return CHECKED(QMP_comm_free, comm);
    channel_t *made = *part = malloc(sizeof *made);
    if (!made) {
        QMP_comm_free(comm);
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    }
    *made = (channel_t){comm, parent->echo};
    if (made->echo)
        made->echo->holders++;
    open_channels++;
    return COMM_OK;
}

/* Frees the channel but not its QMP communicator, which becomes the caller's. */
static QMP_comm_t unwrap(channel_t *channel)
{
    QMP_comm_t comm = channel->comm;
    release_echo(channel->echo);
    free(channel);
    open_channels--;
    return comm;
}

static int open_qmp(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(ensure_running(how));
    QMP_comm_t given = how->native ? *(const QMP_comm_t *)how->native : QMP_comm_get_default();
    if (!given)
        return comm_fail(COMM_ERR_ARGUMENT, "the QMP communicator is NULL");
    *limits = (comm_backend_limits_t){.rank = QMP_comm_get_node_number(given),
                                      .size = QMP_comm_get_number_of_nodes(given),
                                      .largest_message = 1 << 30,
                                      .tags = 1,
                                      .threads = threads_allowed};
    /* A QMP that was built for a single node moves no data, not even from a rank to itself. It can't be told from a QMP
     * over MPI that runs on one rank, so no job of one rank sends to itself through QMP. */
    limits->cannot_send_to_self = QMP_comm_get_number_of_nodes(QMP_comm_get_allocated()) == 1;
    channel_t adopted = {given, NULL};
    if (!limits->cannot_send_to_self)
        COMM_TRY(open_echo(given, limits->rank, &adopted.echo));
    int status = split(&adopted, &(comm_backend_split_t){.count = limits->size, .index = limits->rank}, channel);
    release_echo(adopted.echo);
    return status; /* NOLINT(clang-analyzer-unix.Malloc): the new channel refers to adopted.echo */
}

static void close_qmp(comm_channel_t *channel)
{
    QMP_comm_t comm = unwrap(channel);
    if (QMP_is_initialized())
        QMP_comm_free(comm);
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    (void)tag;
    transfer_t *made = *transfer = malloc(sizeof *made);
    if (!made)
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    *made = (transfer_t){.comm = ((channel_t *)channel)->comm, .is_send = is_send, .peer = peer};
    return COMM_OK;
}

static void free_handle(transfer_t *self)
{
    if (self->handle)
        QMP_free_msghandle(self->handle);
    if (self->memory)
        QMP_free_msgmem(self->memory);
    self->handle = NULL;
    self->memory = NULL;
}

/* A static C++ object may end its family after the program has finalized QMP, which then must not be called. */
static int check_running(void)
{
    return QMP_is_initialized() ? COMM_OK : comm_fail(COMM_ERR_STATE, "QMP has been finalized");
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    COMM_TRY(check_running());
    transfer_t *self = transfer;
    if (!self->handle || self->data != data || self->bytes != bytes) {
        free_handle(self);
        self->data = data;
        self->bytes = bytes;
        self->memory = QMP_declare_msgmem(data, bytes);
        if (self->memory)
            self->handle = (self->is_send ? QMP_comm_declare_send_to
                                          : QMP_comm_declare_receive_from)(self->comm, self->memory, self->peer, 0);
        if (!self->handle)
            return comm_fail(COMM_ERR_BACKEND, "QMP can't declare a message of %zu bytes", bytes);
    }
    COMM_TRY(CHECKED(QMP_start, self->handle));
    self->started = true;
    return COMM_OK;
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    COMM_TRY(check_running());
    transfer_t *self = transfer;
    if (self->started && QMP_is_complete(self->handle))
        self->started = false;
    result->done = !self->started;
    return COMM_OK;
}

static bool release(comm_transfer_t *transfer)
{
    transfer_t *self = transfer;
    if (!QMP_is_initialized()) {
        lc_leak(self); /* its QMP handles can no longer be freed */
        return true;
    }
    bool idle = !self->started || QMP_is_complete(self->handle);
    if (!idle) {
        lc_leak(self);
        return false;
    }
    free_handle(self);
    free(self);
    return true;
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    QMP_abort(exit_code);
}

const comm_backend_t *comm_backend_qmp(void)
{
    static const comm_backend_t backend = {.size = sizeof backend,
                                           .name = "qmp",
                                           .open = open_qmp,
                                           .close = close_qmp,
                                           .split = split,
                                           .declare = declare,
                                           .start = start,
                                           .test = test,
                                           .release = release,
                                           .poke = poke,
                                           .abort = abort_job};
    return &backend;
}

int comm_qmp_adopt(QMP_comm_t native, const comm_options_t *options, comm_t **comm)
{
    return comm_backend_adopt(comm_backend_qmp(), &native, options, comm);
}

int comm_qmp_export(comm_t *comm, QMP_comm_t *native)
{
    comm_channel_t *channel = NULL;
    COMM_TRY(comm_backend_export(comm, comm_backend_qmp(), native ? &channel : NULL));
    if (native)
        *native = channel ? unwrap(channel) : NULL;
    return COMM_OK;
}

static int node_at(const int *coords, void *native)
{
    return QMP_comm_get_node_number_from(native, coords);
}

int comm_qmp_adopt_topology(comm_t *comm, QMP_comm_t native, comm_grid_t **grid)
{
    int ndim = native ? QMP_comm_get_logical_number_of_dimensions(native) : 0;
    if (ndim < 1 || ndim > COMM_MAX_DIMS)
        return comm_fail(COMM_ERR_ARGUMENT,
                         "%s: rank %d: the QMP communicator has a topology of %d dimensions; declare 1 to %d", __func__,
                         comm_rank(comm), ndim, COMM_MAX_DIMS);
    comm_grid_options_t options = COMM_GRID(.ndim = ndim, .rank_of = node_at, .rank_of_arg = native);
    for (int dim = 0; dim < ndim; dim++)
        options.dims[dim] = QMP_comm_get_logical_dimensions(native)[dim];
    return comm_grid_create(comm, &options, grid);
}
