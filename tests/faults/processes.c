#include "processes.h"

#include "conformance.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNELS = 6, LARGEST_MESSAGE = 32 << 10 };

/* One direction between two ranks. Every process keeps both ends open, so a death closes nothing. */
typedef struct {
    int ends[2];
    unsigned started, finished;
} wire_t;

typedef struct {
    wire_t wires[MOST_PROCESSES][MOST_PROCESSES]; /* from, to */
} channel_t;

typedef struct {
    wire_t *wire;
    bool is_send, busy;
    unsigned turn;
    void *data;
    size_t bytes;
} transfer_t;

static channel_t channels[CHANNELS];
static int my_rank, rank_count, channels_used;

/* latcomm sends only on the channels of whole families, so a split's ranks need no numbers of their own. */
static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    (void)channel;
    if (channels_used == CHANNELS)
        return comm_fail(COMM_ERR_BACKEND, "no channel is left");
    *part = how->count ? &channels[channels_used] : NULL;
    channels_used++;
    return COMM_OK;
}

static int open_sockets(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    (void)how;
    *limits =
        (comm_backend_limits_t){.rank = my_rank, .size = rank_count, .largest_message = LARGEST_MESSAGE, .tags = 1};
    return split(NULL, &(comm_backend_split_t){.count = rank_count}, channel);
}

static void close_sockets(comm_channel_t *channel)
{
    (void)channel;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    (void)tag;
    transfer_t *made = *transfer = malloc(sizeof *made);
    if (!made)
        return comm_fail(COMM_ERR_MEMORY, "out of memory");
    channel_t *on = channel;
    *made = (transfer_t){.wire = is_send ? &on->wires[my_rank][peer] : &on->wires[peer][my_rank], .is_send = is_send};
    return COMM_OK;
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *self = transfer;
    if (self->busy && self->turn == self->wire->finished) {
        ssize_t moved = self->is_send ? send(self->wire->ends[0], self->data, self->bytes, MSG_DONTWAIT)
                                      : recv(self->wire->ends[1], self->data, self->bytes, MSG_DONTWAIT);
        if (moved < 0 && errno != EAGAIN)
            return comm_fail(COMM_ERR_BACKEND, "the socket failed: %s", strerror(errno));
        self->busy = moved < 0;
        self->wire->finished += !self->busy;
    }
    result->done = !self->busy;
    return COMM_OK;
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *self = transfer;
    *self = (transfer_t){self->wire, self->is_send, true, self->wire->started++, data, bytes};
    return test(self, &(comm_backend_result_t){0});
}

static bool release(comm_transfer_t *transfer)
{
    free(transfer);
    return true;
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    _exit(exit_code);
}

const comm_backend_t *socket_backend(void)
{
    static const comm_backend_t backend = {.size = sizeof backend,
                                           .name = "sockets",
                                           .open = open_sockets,
                                           .close = close_sockets,
                                           .split = split,
                                           .declare = declare,
                                           .start = start,
                                           .test = test,
                                           .release = release,
                                           .abort = abort_job};
    return &backend;
}

static int *ends_of(int index)
{
    return channels[index % CHANNELS].wires[index / CHANNELS % rank_count][index / CHANNELS / rank_count].ends;
}

int run_processes(int ranks, int (*process)(int rank, void *arg), void *arg)
{
    const comm_t *comm = NULL;
    rank_count = ranks;
    for (int i = 0; i < CHANNELS * ranks * ranks; i++)
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends_of(i)) == 0, "no sockets: %s", strerror(errno));
    fflush(NULL);
    pid_t children[MOST_PROCESSES];
    for (my_rank = 0; my_rank < ranks; my_rank++) {
        children[my_rank] = fork();
        CHECK(children[my_rank] >= 0, "can't fork: %s", strerror(errno));
        if (children[my_rank] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            _exit(process(my_rank, arg));
        }
    }
    int highest = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int status = 0;
        waitpid(children[rank], &status, 0);
        int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        CHECK(code != 1, "a check failed on rank %d", rank);
        highest = code > highest ? code : highest;
    }
    for (int i = 0; i < CHANNELS * ranks * ranks; i++) {
        close(ends_of(i)[0]);
        close(ends_of(i)[1]);
    }
    return highest;
}
