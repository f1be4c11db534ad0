#include "backends.h"

#include <pthread.h>

const comm_backend_t *LC_DEFAULT_BACKEND(void); // NOLINT(readability-redundant-declaration): public only for single

static int open_channel(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(LC_DEFAULT_BACKEND()->open(how, channel, limits));
    if (limits->tags > FEWEST_MPI_TAGS)
        limits->tags = FEWEST_MPI_TAGS;
    return COMM_OK;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    if (tag < 0 || tag >= FEWEST_MPI_TAGS)
        backend_violation("tag %d is outside 0 to %d", tag, FEWEST_MPI_TAGS - 1);
    return LC_DEFAULT_BACKEND()->declare(channel, is_send, peer, tag, transfer);
}

static comm_backend_t backend;

static void fill_in_backend(void)
{
    backend = *LC_DEFAULT_BACKEND();
    backend.name = "few-tags";
    backend.open = open_channel;
    backend.declare = declare;
}

const comm_backend_t *few_tags_backend(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_in_backend);
    return &backend;
}
