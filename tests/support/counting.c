#include "counting.h"

#include <pthread.h>
#include <stdlib.h>

const comm_backend_t *LC_DEFAULT_BACKEND(void); // NOLINT(readability-redundant-declaration): public only for single

typedef struct {
    comm_transfer_t *inner;
    traffic_count_t *count;
    pthread_t declarer;
    bool is_send, is_envelope, is_counted;
} transfer_t;

static const comm_backend_t *plain;
static int most_tags;
static traffic_count_t counts[COMM_MAX_THREAD_RANKS];
static _Thread_local int own_rank;

traffic_count_t *traffic_of(int rank)
{
    return &counts[rank];
}

static int open_channel(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(plain->open(how, channel, limits));
    own_rank = limits->rank;
    limits->tags = limits->tags < most_tags ? limits->tags : most_tags;
    return COMM_OK;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    transfer_t *made = *transfer = malloc(sizeof *made);
    if (!made)
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    *made =
        (transfer_t){.count = &counts[own_rank], .declarer = pthread_self(), .is_send = is_send, .is_envelope = !tag};
    return plain->declare(channel, is_send, peer, tag, &made->inner);
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *self = transfer;
    self->is_counted = self->is_send;
    self->count->sends += self->is_send;
    self->count->envelopes += self->is_send && self->is_envelope;
    return plain->start(self->inner, data, bytes);
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *self = transfer;
    self->count->tests_elsewhere += !pthread_equal(self->declarer, pthread_self());
    COMM_TRY(plain->test(self->inner, result));
    if (result->done && !self->is_counted) {
        self->is_counted = true;
        self->count->bytes_received += (long)result->bytes;
        self->count->receives++;
    }
    return COMM_OK;
}

static bool cancel(comm_transfer_t *transfer)
{
    return plain->cancel(((transfer_t *)transfer)->inner);
}

static bool release(comm_transfer_t *transfer)
{
    bool is_safe = plain->release(((transfer_t *)transfer)->inner);
    free(transfer);
    return is_safe;
}

const comm_backend_t *counting_backend(const comm_backend_t *inner, int tags)
{
    static comm_backend_t backend;
    plain = inner ? inner : LC_DEFAULT_BACKEND();
    most_tags = tags;
    backend = (comm_backend_t){.size = sizeof backend,
                               .name = "counting",
                               .prepare = plain->prepare,
                               .dispose = plain->dispose,
                               .open = open_channel,
                               .close = plain->close,
                               .split = plain->split,
                               .declare = declare,
                               .start = start,
                               .test = test,
                               .release = release,
                               .abort = plain->abort,
                               .cancel = plain->cancel ? cancel : NULL,
                               .poke = plain->poke};
    return &backend;
}
