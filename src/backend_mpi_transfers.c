/* The MPI backend's transfers. latcomm tests every started transfer in each round of progress, and each MPI test polls
 * the network. So the first test of a round asks MPI about all of the channel's transfers in one MPI_Testsome, and the
 * later tests of that round only read the stored results. */
#include "backend_mpi.h"
#include "base/leak.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define SECONDS_FOR_A_MATCHED_RECEIVE 1.0

/* MPICH reports a truncated receive to MPI_COMM_WORLD's error handler, which belongs to the application and is normally
 * fatal. Before MPICH 4.1, that handler is therefore replaced for the duration of each test (SWAPS_HANDLER). From 4.1
 * on, MPI_Test uses the handler of the request's own communicator, though MPI_Testsome doesn't. So there each transfer
 * that may be truncated gets its own MPI_Test (TESTS_RECEIVES_ALONE). */
#ifdef MPICH_NUMVERSION
enum { SWAPS_HANDLER = MPICH_NUMVERSION < 40100000, TESTS_RECEIVES_ALONE = !SWAPS_HANDLER };
#else
enum { SWAPS_HANDLER = false, TESTS_RECEIVES_ALONE = false };
#endif

/* Whether the MPI_Status of a truncated receive gives the whole length of the message, as it does on Open MPI. */
#ifdef OPEN_MPI
enum { TELLS_WHOLE_LENGTH = true };
#else
enum { TELLS_WHOLE_LENGTH = false };
#endif

/* The `index` of a transfer that isn't in the channel's list of started transfers, because it is tested with an
 * MPI_Test of its own. */
enum { ALONE = -1 };

struct lc_mpi_transfer {
    lc_mpi_channel_t *channel;
    enum { RECEIVE, SEND, COLLECTIVE } kind;
    int peer, tag;
    /* `is_paced` means that flow control counts this transfer's messages. `may_overflow` means that it could get a
     * message longer than its buffer. */
    bool is_paced, may_overflow;
    bool is_canceling, was_canceled;
    int index;           /* its position in the channel's list of started transfers, or ALONE */
    MPI_Request request; /* tested only if `index` is ALONE; otherwise the list's copy is tested */
    /* The channel's `round` when this transfer was last started or tested. If the two are still equal, the stored
     * result has already been seen, so the next test asks MPI again. */
    unsigned round;
    int error; /* MPI's error code, once the transfer is done */
    comm_backend_result_t result;
    lc_mpi_guard_t guard;
    lc_mpi_vector_t vector;
};

static bool grow(void *array, int count, size_t element_bytes)
{
    void *larger = realloc(*(void **)array, (size_t)count * element_bytes);
    if (larger)
        *(void **)array = larger;
    return larger;
}

/* Makes room in the channel's list of started transfers for every declared one, so that a start allocates nothing. */
static bool make_room(lc_mpi_started_t *started)
{
    if (started->declared < started->capacity)
        return true;
    int capacity = 2 * started->capacity + 16;
    if (!grow(&started->requests, capacity, sizeof(MPI_Request)) ||
        !grow(&started->transfers, capacity, sizeof(lc_mpi_transfer_t *)) ||
        !grow(&started->indices, capacity, sizeof(int)) || !grow(&started->statuses, capacity, sizeof(MPI_Status)))
        return false;
    started->capacity = capacity;
    return true;
}

void lc_mpi_started_free(lc_mpi_started_t *started)
{
    free(started->requests);
    free(started->transfers);
    free(started->indices);
    free(started->statuses);
}

int lc_mpi_declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    lc_mpi_channel_t *on = channel;
    lc_mpi_transfer_t *made = *transfer = make_room(&on->started) ? malloc(sizeof *made) : NULL;
    if (!made)
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    on->started.declared++;
    /* Messages to the rank itself get no flow control. They need none, and credits sent to oneself make MPICH 4.0
     * abort. Tag 0 carries envelopes, which latcomm paces itself, and which are never too long for their receives. */
    *made = (lc_mpi_transfer_t){.channel = on,
                                .kind = is_send ? SEND : RECEIVE,
                                .peer = peer,
                                .tag = tag,
                                .is_paced = tag && peer != on->rank,
                                .may_overflow = tag && !is_send,
                                .result.done = true};
    return COMM_OK;
}

void lc_mpi_trust_sizes(comm_transfer_t *transfer)
{
    ((lc_mpi_transfer_t *)transfer)->may_overflow = false;
}

/* Marks a transfer as under way, and adds its MPI request to the channel's list unless it must be tested alone.
 * `status` is the result of the MPI call that started it; a failure is only passed on. */
static int add_started(lc_mpi_transfer_t *self, int status)
{
    if (status != COMM_OK)
        return status;
    lc_mpi_started_t *started = &self->channel->started;
    self->result.done = self->is_canceling = self->was_canceled = false;
    self->round = started->round;
    self->index = TESTS_RECEIVES_ALONE && self->may_overflow ? ALONE : started->count++;
    if (self->index != ALONE) {
        started->requests[self->index] = self->request;
        started->transfers[self->index] = self;
        started->may_overflow += self->may_overflow;
    }
    return COMM_OK;
}

static MPI_Request *request_of(lc_mpi_transfer_t *self)
{
    return self->index == ALONE ? &self->request : &self->channel->started.requests[self->index];
}

static void remove_started(const lc_mpi_transfer_t *self)
{
    lc_mpi_started_t *started = &self->channel->started;
    if (self->index == ALONE)
        return;
    int last = --started->count;
    started->may_overflow -= self->may_overflow;
    started->requests[self->index] = started->requests[last];
    started->transfers[self->index] = started->transfers[last];
    started->transfers[last]->index = self->index;
}

static int start_send(lc_mpi_transfer_t *self, void *data, MPI_Datatype type, int count)
{
    MPI_Comm comm = self->channel->comm;
    if (self->is_paced && lc_mpi_count_send(self->channel, self->peer))
        return CHECKED(MPI_Issend, data, count, type, self->peer, self->tag, comm, &self->request);
    return CHECKED(MPI_Isend, data, count, type, self->peer, self->tag, comm, &self->request);
}

static int start_receive(lc_mpi_transfer_t *self, void *data, size_t bytes, MPI_Datatype type, int count)
{
    MPI_Comm comm = self->channel->comm;
    if (!self->may_overflow || !self->channel->guards_receives)
        return CHECKED(MPI_Irecv, data, count, type, self->peer, self->tag, comm, &self->request);
    COMM_TRY(lc_mpi_guard_fit(&self->guard, data, bytes, type, count));
    return CHECKED(MPI_Irecv, MPI_BOTTOM, 1, self->guard.type, self->peer, self->tag, comm, &self->request);
}

int lc_mpi_start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    lc_mpi_transfer_t *self = transfer;
    MPI_Datatype type = MPI_BYTE;
    if (bytes > INT_MAX)
        COMM_TRY(lc_mpi_long_type(bytes, &type));
    int count = bytes > INT_MAX ? 1 : (int)bytes;
    int status =
        self->kind == SEND ? start_send(self, data, type, count) : start_receive(self, data, bytes, type, count);
    if (bytes > INT_MAX)
        MPI_Type_free(&type);
    return add_started(self, status);
}

int lc_mpi_start_strided(comm_transfer_t *transfer, const comm_buffer_t *buffer)
{
    lc_mpi_transfer_t *self = transfer;
    COMM_TRY(lc_mpi_vector_fit(&self->vector, buffer));
    return add_started(self, start_send(self, buffer->base, self->vector.type, 1));
}

int lc_mpi_collective(comm_channel_t *channel, const comm_backend_collective_t *what, comm_transfer_t **transfer)
{
    int status = lc_mpi_declare(channel, true, 0, 0, transfer);
    lc_mpi_transfer_t *self = *transfer;
    if (!self)
        return status;
    self->kind = COLLECTIVE;
    self->may_overflow = true;
    return add_started(self, lc_mpi_start_collective(what, self->channel->comm, &self->request));
}

static void conclude(lc_mpi_transfer_t *self, int error, const MPI_Status *status)
{
    int class = MPI_SUCCESS, canceled = 0;
    if (error != MPI_SUCCESS)
        MPI_Error_class(error, &class);
    else if (self->is_canceling)
        MPI_Test_cancelled(status, &canceled);
    self->was_canceled = canceled;
    self->result = (comm_backend_result_t){.done = true, .truncated = class == MPI_ERR_TRUNCATE};
    self->error = self->result.truncated ? MPI_SUCCESS : error;
    if (self->kind != RECEIVE || canceled || self->error != MPI_SUCCESS)
        return;
    if (!self->result.truncated || TELLS_WHOLE_LENGTH)
        self->result.bytes = lc_mpi_bytes_of(status);
    self->result.truncated |= self->guard.is_made && self->result.bytes > self->guard.bytes;
    if (self->is_paced)
        lc_mpi_count_receive(self->channel, self->peer);
}

static int test_some(lc_mpi_started_t *started, int *done)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!SWAPS_HANDLER || !started->may_overflow)
        return MPI_Testsome(started->count, started->requests, done, started->indices, started->statuses);
    MPI_Errhandler applications;
    pthread_mutex_lock(&lock);
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &applications);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int error = MPI_Testsome(started->count, started->requests, done, started->indices, started->statuses);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, applications);
    pthread_mutex_unlock(&lock);
    MPI_Errhandler_free(&applications);
    return error;
}

/* Tests all of the channel's started transfers in one MPI call. An error that MPI doesn't attribute to any one request
 * is given to `self`. */
static void test_all(lc_mpi_transfer_t *self)
{
    lc_mpi_started_t *started = &self->channel->started;
    started->round++;
    int done = 0, error = test_some(started, &done), class = MPI_SUCCESS;
    if (error != MPI_SUCCESS)
        MPI_Error_class(error, &class);
    if (class != MPI_SUCCESS && class != MPI_ERR_IN_STATUS) {
        conclude(self, error, started->statuses);
        remove_started(self);
        return;
    }
    for (int i = 0; i < done; i++)
        conclude(started->transfers[started->indices[i]],
                 class == MPI_SUCCESS ? MPI_SUCCESS : started->statuses[i].MPI_ERROR, &started->statuses[i]);
    for (int index = started->count - 1; done > 0 && index >= 0; index--)
        if (started->transfers[index]->result.done)
            remove_started(started->transfers[index]);
}

static void ask_mpi(lc_mpi_transfer_t *self)
{
    if (self->index != ALONE) {
        test_all(self);
        return;
    }
    MPI_Status status;
    int done = 0, error = MPI_Test(&self->request, &done, &status);
    if (done || error != MPI_SUCCESS)
        conclude(self, error, &status);
}

int lc_mpi_test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    lc_mpi_transfer_t *self = transfer;
    if (!self->result.done && (self->round == self->channel->started.round || self->index == ALONE))
        ask_mpi(self);
    self->round = self->channel->started.round;
    *result = self->result;
    return self->result.done ? checked(self->error, "MPI_Test") : COMM_OK;
}

/* Whether MPI has been finalized. A static C++ object may free its handles after the program's MPI_Finalize. */
static bool has_mpi_ended(void)
{
    int ended = 0;
    MPI_Finalized(&ended);
    return ended;
}

bool lc_mpi_cancel(comm_transfer_t *transfer)
{
    lc_mpi_transfer_t *self = transfer;
    if (self->result.done)
        return false;
    if (has_mpi_ended())
        return true;
    self->is_canceling = true;
    MPI_Cancel(request_of(self));
    while (!self->result.done)
        ask_mpi(self);
    return self->was_canceled;
}

/* Frees a transfer in any state, and returns false if MPI may still use its buffer. An unfinished receive is canceled.
 * Canceling fails if a message has already matched it, but the receive then finishes soon if its sender lives, so this
 * waits for up to SECONDS_FOR_A_MATCHED_RECEIVE. */
bool lc_mpi_release(comm_transfer_t *transfer)
{
    lc_mpi_transfer_t *self = transfer;
    if ((!self->result.done || self->guard.is_made || self->vector.shape.count) && has_mpi_ended()) {
        if (!self->result.done)
            remove_started(self);
        self->channel->started.declared--;
        free(self);
        return true;
    }
    if (!self->result.done) {
        self->channel->has_abandoned = true;
        self->is_canceling = self->kind == RECEIVE;
        if (self->is_canceling)
            MPI_Cancel(request_of(self));
        double deadline = MPI_Wtime() + SECONDS_FOR_A_MATCHED_RECEIVE;
        do
            ask_mpi(self);
        while (!self->result.done && self->is_canceling && MPI_Wtime() < deadline);
    }
    bool done = self->result.done;
    if (!done && self->kind != COLLECTIVE) /* MPI forbids freeing the request of a collective */
        MPI_Request_free(request_of(self));
    if (!done)
        remove_started(self);
    self->channel->started.declared--;
    bool may_spill = !done && self->guard.is_made; /* MPI may yet write to `guard.spill`, which lies in `self` */
    lc_mpi_guard_free(&self->guard);
    lc_mpi_vector_free(&self->vector);
    if (may_spill)
        lc_leak(self);
    else
        free(self);
    return done;
}
