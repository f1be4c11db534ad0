/* Ranks as processes, with no MPI: every two are joined by a socket pair that keeps packets whole. */
#include "backends.h"

#include "base/hash.h"
#include "conformance.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST_MESSAGE = 32 << 10 };

typedef struct packet {
    struct packet *next;
    size_t bytes;
    uint64_t channel; /* from here on it travels */
    char data[];
} packet_t;

typedef struct {
    uint64_t id, splits;
    int processes[MOST_PROCESSES]; /* by rank */
} channel_t;

typedef struct transfer {
    struct transfer *next;
    uint64_t channel;
    int process;
    bool is_send, done;
    void *data;
    size_t bytes;
} transfer_t;

/* This process is one rank, so it can keep all of this to itself. */
static int me, process_count, live_channels;
static uint64_t opened;
static struct link {
    int socket;
    transfer_t *sends, *receives; /* started, oldest first */
    packet_t *arrived;
} links[MOST_PROCESSES];

static void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        backend_violation("it needed more memory than there is");
    return memory;
}

/* A send to a rank that has ended counts as done: the core finds out for itself. */
static void send_packets(struct link *link)
{
    for (transfer_t *send; (send = link->sends); link->sends = send->next, send->done = true) {
        struct iovec parts[] = {{&send->channel, sizeof send->channel}, {send->data, send->bytes}};
        if (sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_DONTWAIT | MSG_NOSIGNAL) <
                0 &&
            errno != EPIPE && errno != ECONNRESET)
            return;
    }
}

static void receive_packets(struct link *link)
{
    packet_t **end = &link->arrived;
    while (*end)
        end = &(*end)->next;
    for (ssize_t bytes; (bytes = recv(link->socket, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC)) > 0;) {
        packet_t *packet = *end = allocate(sizeof *packet + (size_t)bytes);
        packet->bytes = (size_t)bytes - sizeof packet->channel;
        while (recv(link->socket, (char *)packet + offsetof(packet_t, channel), (size_t)bytes, 0) != bytes)
            if (errno != EINTR && errno != ECONNRESET)
                backend_violation("a packet was lost: %s", strerror(errno));
        end = &packet->next;
    }
}

static bool deliver(struct link *link, transfer_t *receive)
{
    packet_t **place = &link->arrived;
    while (*place && (*place)->channel != receive->channel)
        place = &(*place)->next;
    packet_t *packet = *place;
    if (!packet)
        return false;
    if (packet->bytes > receive->bytes)
        backend_violation("a receive of %zu bytes met a message of %zu", receive->bytes, packet->bytes);
    if (packet->bytes > 0)
        memcpy(receive->data, packet->data, packet->bytes);
    receive->bytes = packet->bytes;
    *place = packet->next;
    free(packet);
    return receive->done = true;
}

static void progress(void)
{
    for (struct link *link = links; link < links + process_count; link++) {
        if (link == &links[me])
            continue;
        send_packets(link);
        receive_packets(link);
        for (transfer_t **place = &link->receives; *place && link->arrived;)
            if (deliver(link, *place))
                *place = (*place)->next;
            else
                place = &(*place)->next;
    }
}

static int open_channel(const comm_backend_open_t *how, comm_channel_t **made, comm_backend_limits_t *limits)
{
    (void)how;
    channel_t *channel = *made = allocate(sizeof *channel);
    live_channels++;
    channel->id = ++opened;
    for (int rank = 0; rank < process_count; rank++)
        channel->processes[rank] = rank;
    *limits = (comm_backend_limits_t){
        .rank = me, .size = process_count, .largest_message = LARGEST_MESSAGE, .tags = 1, .cannot_send_to_self = true};
    return COMM_OK;
}

static int split(comm_channel_t *whole, const comm_backend_split_t *how, comm_channel_t **made)
{
    channel_t *parent = whole;
    parent->splits++;
    channel_t *part = *made = how->count ? allocate(sizeof *part) : NULL;
    if (!part)
        return COMM_OK;
    live_channels++;
    part->id = lc_hash_value(lc_hash_value(0, parent->id), parent->splits);
    for (int rank = 0; rank < how->count; rank++)
        part->processes[rank] = parent->processes[how->members[rank]];
    return COMM_OK;
}

/* Packets that nobody received go with the last channel, so that they don't pass for a leak of latcomm's. */
static void close_channel(comm_channel_t *channel)
{
    free(channel);
    if (--live_channels > 0)
        return;
    for (struct link *link = links; link < links + process_count; link++)
        for (packet_t *packet; (packet = link->arrived); free(packet))
            link->arrived = packet->next;
}

static int declare(comm_channel_t *handle, bool is_send, int peer, int tag, comm_transfer_t **made)
{
    const channel_t *channel = handle;
    if (tag != 0 || channel->processes[peer] == me)
        backend_violation("tag %d, to process %d from %d", tag, channel->processes[peer], me);
    transfer_t *transfer = *made = allocate(sizeof *transfer);
    *transfer = (transfer_t){.channel = channel->id, .process = channel->processes[peer], .is_send = is_send};
    return COMM_OK;
}

/* Where the transfer stands in its queue, or else the queue's end. */
static transfer_t **place_of(const transfer_t *transfer)
{
    struct link *link = &links[transfer->process];
    transfer_t **place = transfer->is_send ? &link->sends : &link->receives;
    while (*place && *place != transfer)
        place = &(*place)->next;
    return place;
}

static int start(comm_transfer_t *handle, void *data, size_t bytes)
{
    transfer_t *transfer = handle;
    transfer->next = NULL;
    transfer->done = false;
    transfer->data = data;
    transfer->bytes = bytes;
    *place_of(transfer) = transfer;
    send_packets(&links[transfer->process]);
    return COMM_OK;
}

static int test(comm_transfer_t *handle, comm_backend_result_t *result)
{
    const transfer_t *transfer = handle;
    if (!transfer->done)
        progress();
    *result = (comm_backend_result_t){.done = transfer->done, .bytes = transfer->bytes};
    return COMM_OK;
}

static bool release(comm_transfer_t *handle)
{
    transfer_t **place = place_of(handle);
    if (*place)
        *place = (*place)->next;
    free(handle);
    return true;
}

static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    _exit(exit_code ? exit_code : EXIT_FAILURE);
}

static const comm_backend_t backend = {.size = sizeof backend,
                                       .name = "processes",
                                       .open = open_channel,
                                       .close = close_channel,
                                       .split = split,
                                       .declare = declare,
                                       .start = start,
                                       .test = test,
                                       .release = release,
                                       .abort = abort_job};

const comm_backend_t *socket_backend(void)
{
    return &backend;
}

/* Returns the rank in each child, and -1 in the caller. Children keep all ends open, so a death closes nothing. */
static int fork_ranks(int ranks, pid_t *children)
{
    int sockets[MOST_PROCESSES][MOST_PROCESSES] = {{0}};
    for (int a = 0; a < ranks; a++)
        for (int b = 0, pair[2]; b < a; b++) {
            if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) != 0)
                backend_violation("no socket pair: %s", strerror(errno));
            sockets[a][b] = pair[0];
            sockets[b][a] = pair[1];
        }
    process_count = ranks;
    fflush(NULL);
    for (me = 0; me < ranks; me++) {
        children[me] = fork();
        if (children[me] < 0)
            backend_violation("no process: %s", strerror(errno));
        if (children[me] > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int peer = 0; peer < ranks; peer++)
            links[peer].socket = sockets[me][peer];
        return me;
    }
    for (int a = 0; a < ranks; a++)
        for (int b = 0; b < ranks; b++)
            if (a != b)
                close(sockets[a][b]);
    return -1;
}

void become_processes(int ranks)
{
    if (fork_ranks(ranks, (pid_t[MOST_PROCESSES]){0}) >= 0)
        return;
    for (int status = 0; ranks > 0; ranks--) {
        if (wait(&status) < 0 || !WIFEXITED(status)) {
            fprintf(stderr, "FAILED: a rank was killed by signal %d\n", WTERMSIG(status));
            _exit(EXIT_FAILURE);
        }
        if (WEXITSTATUS(status) != 0)
            _exit(WEXITSTATUS(status));
    }
    _exit(EXIT_SUCCESS);
}

int run_processes(int ranks, int (*process)(int rank, void *arg), void *arg)
{
    const comm_t *comm = NULL;
    pid_t children[MOST_PROCESSES] = {0};
    if (fork_ranks(ranks, children) >= 0)
        _exit(process(me, arg));
    int highest = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int status = 0;
        waitpid(children[rank], &status, 0);
        int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        CHECK(code != 1 && code != 128 + SIGABRT, "a check failed on rank %d", rank);
        highest = code > highest ? code : highest;
    }
    return highest;
}
