#include "backends.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROLL_CALL_TAG = 1, ROLL_CALL_SECONDS = 60, NO_LENGTH = 0x5badbad };

typedef struct {
    comm_channel_t *inner;
    int rank, size;
} channel_t;

typedef struct {
    comm_transfer_t *inner;
    bool active;
} transfer_t;

void backend_violation(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fputs("FAILED: the core broke a limit of the backend: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    abort();
}

static int prepare(int ranks, void **shared)
{
    return comm_backend_single()->prepare(ranks, shared);
}

static void dispose(void *shared)
{
    comm_backend_single()->dispose(shared);
}

static int wrap_channel(comm_channel_t *inner, int rank, int size, comm_channel_t **channel)
{
    channel_t *wrapped = malloc(sizeof *wrapped);
    if (!wrapped) {
        comm_backend_single()->close(inner);
        return comm_fail(COMM_ERR_MEMORY, "no memory for a channel");
    }
    *wrapped = (channel_t){inner, rank, size};
    *channel = wrapped;
    return COMM_OK;
}

static int open_channel(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    comm_channel_t *inner;
    COMM_TRY(comm_backend_single()->open(how, &inner, limits));
    limits->largest_message = RESTRICTED_LARGEST_MESSAGE;
    limits->tags = 1;
    limits->splits_alone = false;
    return wrap_channel(inner, limits->rank, limits->size, channel);
}

static void close_channel(comm_channel_t *channel)
{
    comm_backend_single()->close(((channel_t *)channel)->inner);
    free(channel);
}

static int exchange_color(const channel_t *channel, bool is_send, int peer, int *color)
{
    const comm_backend_t *single = comm_backend_single();
    comm_transfer_t *transfer;
    COMM_TRY(single->declare(channel->inner, is_send, peer, ROLL_CALL_TAG, &transfer));
    comm_backend_result_t result = {0};
    time_t deadline = time(NULL) + ROLL_CALL_SECONDS;
    int status = single->start(transfer, color, sizeof *color);
    while (status == COMM_OK && !result.done) {
        if (time(NULL) > deadline)
            backend_violation("rank %d splits a channel without rank %d", channel->rank, peer);
        sched_yield();
        status = single->test(transfer, &result);
    }
    single->release(transfer);
    return status;
}

/* Blocks until every rank of the channel is in the split, as QMP does, and checks that no colour is left out. */
static int roll_call(const channel_t *channel, int color)
{
    if (channel->rank != 0) {
        COMM_TRY(exchange_color(channel, true, 0, &color));
        return exchange_color(channel, false, 0, &color);
    }
    bool used[COMM_MAX_THREAD_RANKS] = {false};
    for (int rank = 0; rank < channel->size; rank++) {
        if (rank > 0)
            COMM_TRY(exchange_color(channel, false, rank, &color));
        if (color < 0 || color >= channel->size)
            backend_violation("colour %d on a channel of %d ranks", color, channel->size);
        used[color] = true;
    }
    for (int rank = 1; rank < channel->size; rank++) {
        if (used[rank] && !used[rank - 1])
            backend_violation("colour %d is used, but not %d", rank, rank - 1);
        COMM_TRY(exchange_color(channel, true, rank, &color));
    }
    return COMM_OK;
}

static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    const channel_t *parent = channel;
    comm_channel_t *inner = NULL;
    *part = NULL;
    COMM_TRY(roll_call(parent, how->color));
    COMM_TRY(comm_backend_single()->split(parent->inner, how, &inner));
    return inner ? wrap_channel(inner, how->index, how->count, part) : COMM_OK;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    if (tag != 0)
        backend_violation("tag %d where there is only tag 0", tag);
    comm_transfer_t *inner;
    COMM_TRY(comm_backend_single()->declare(((channel_t *)channel)->inner, is_send, peer, 0, &inner));
    transfer_t *wrapped = malloc(sizeof *wrapped);
    if (!wrapped) {
        comm_backend_single()->release(inner);
        return comm_fail(COMM_ERR_MEMORY, "no memory for a transfer");
    }
    *wrapped = (transfer_t){.inner = inner};
    *transfer = wrapped;
    return COMM_OK;
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *wrapped = transfer;
    if (wrapped->active)
        backend_violation("an active transfer is started again");
    if (bytes > RESTRICTED_LARGEST_MESSAGE)
        backend_violation("%zu bytes in one message, where %d is the largest", bytes, RESTRICTED_LARGEST_MESSAGE);
    COMM_TRY(comm_backend_single()->start(wrapped->inner, data, bytes));
    wrapped->active = true;
    return COMM_OK;
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *wrapped = transfer;
    COMM_TRY(comm_backend_single()->test(wrapped->inner, result));
    if (result->done && result->truncated)
        backend_violation("a receive is shorter than its message");
    wrapped->active = !result->done;
    result->bytes = NO_LENGTH;
    return COMM_OK;
}

static bool release(comm_transfer_t *transfer)
{
    bool stopped = comm_backend_single()->release(((transfer_t *)transfer)->inner);
    free(transfer);
    return stopped;
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    comm_backend_single()->abort(((channel_t *)channel)->inner, exit_code);
}

const comm_backend_t *restricted_backend(void)
{
    static const comm_backend_t backend = {
        .size = sizeof backend,
        .name = "restricted",
        .prepare = prepare,
        .dispose = dispose,
        .open = open_channel,
        .close = close_channel,
        .split = split,
        .declare = declare,
        .start = start,
        .test = test,
        .release = release,
        .abort = abort_job,
    };
    return &backend;
}
