#include "pending.h"

#include <stdlib.h>
#include <time.h>

enum {
    /* In SimGrid, the wait for an isend of fewer bytes than this doesn't wait for the receive. The replay does the
     * same. */
    SMALL_SEND = 65536,
    USUAL_PENDING = 1024
};

#define PATIENCE 0.2 /* how many seconds reap_sends waits for a send before it raises its limit */

struct replayed_message {
    replayed_message_t *next;
    comm_request_t *request;
    int side, peer, tag;
    bool is_done;
    size_t bytes;
    void *incoming; /* the buffer of a receive; NULL for a send */
    uint64_t line;
};

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void enqueue(queue_t *queue, replayed_message_t *transfer)
{
    transfer->next = NULL;
    *queue->end = transfer;
    queue->end = &transfer->next;
    queue->count++;
}

static replayed_message_t *dequeue(queue_t *queue, replayed_message_t **link)
{
    replayed_message_t *transfer = *link;
    *link = transfer->next;
    queue->end = *link ? queue->end : link;
    queue->count--;
    return transfer;
}

static void retire(pending_t *pending, queue_t *queue, replayed_message_t **link)
{
    replayed_message_t *transfer = dequeue(queue, link);
    comm_request_free(transfer->request);
    if (transfer->side == RECEIVING)
        buffers_give_back(pending->buffers, transfer->incoming, transfer->bytes);
    transfer->incoming = NULL;
    transfer->next = pending->spare;
    pending->spare = transfer;
}

static int blame(pending_t *pending, const replayed_message_t *transfer, int status)
{
    if (status != COMM_OK)
        pending->failed_line = transfer->line;
    return status;
}

static int test(pending_t *pending, replayed_message_t *transfer)
{
    transfer->is_done = pending->is_dry_run;
    return pending->is_dry_run ? COMM_OK : blame(pending, transfer, comm_test(transfer->request, &transfer->is_done));
}

static int await(pending_t *pending, queue_t *queue, replayed_message_t **link)
{
    if (!pending->is_dry_run)
        COMM_TRY(blame(pending, *link, comm_wait((*link)->request)));
    retire(pending, queue, link);
    return COMM_OK;
}

/* Frees the background sends that are complete. While their queue is over its limit, it waits for more to complete, so
 * that a sender can't run ahead without bound. If none completes for a while, the receiver must be waiting for a later
 * message, and the limit is raised. */
static int reap_sends(pending_t *pending)
{
    queue_t *queue = &pending->detached;
    double stuck_since = 0;
    while (queue->first) {
        COMM_TRY(test(pending, queue->first));
        if (queue->first->is_done) {
            retire(pending, queue, &queue->first);
            stuck_since = 0;
        } else if (queue->count <= queue->limit) {
            break;
        } else if (stuck_since == 0) {
            stuck_since = seconds_now();
        } else if (seconds_now() - stuck_since > PATIENCE) {
            queue->limit *= 2;
        } else { /* try the next send, since the receiver may take this one last */
            enqueue(queue, dequeue(queue, &queue->first));
        }
    }
    return COMM_OK;
}

static int detach(pending_t *pending, replayed_message_t **link)
{
    enqueue(&pending->detached, dequeue(&pending->waitable, link));
    return reap_sends(pending);
}

/* Shortens the queue of waitable messages: it frees those that a test found complete, and moves the other sends to the
 * background. A trace need not wait for its sends, nor for a receive that it has tested, so they would otherwise pile
 * up. */
static int thin_out(pending_t *pending)
{
    queue_t *queue = &pending->waitable;
    for (replayed_message_t **link = &queue->first; *link;) {
        if ((*link)->is_done)
            retire(pending, queue, link);
        else if ((*link)->side == SENDING)
            COMM_TRY(detach(pending, link));
        else
            link = &(*link)->next;
    }
    queue->limit = 2 * queue->count + USUAL_PENDING;
    return COMM_OK;
}

static int start(pending_t *pending, replayed_message_t *transfer)
{
    if (pending->is_dry_run) {
        buffers_expect_message(pending->buffers, transfer->side, transfer->bytes);
        return COMM_OK;
    }
    if (transfer->side == SENDING) {
        COMM_TRY(comm_declare_send(pending->comm, comm_contiguous(pending->buffers->outgoing.data, transfer->bytes),
                                   transfer->peer, transfer->tag, &transfer->request));
    } else {
        transfer->incoming = buffers_take(pending->buffers, transfer->bytes);
        if (!transfer->incoming)
            return COMM_ERR_MEMORY;
        COMM_TRY(comm_declare_recv(pending->comm, comm_contiguous(transfer->incoming, transfer->bytes), transfer->peer,
                                   transfer->tag, &transfer->request));
        COMM_TRY(comm_request_allow_short(transfer->request));
    }
    return comm_start(transfer->request);
}

int pending_post(pending_t *pending, const action_t *action, int side, bool blocks, uint64_t line)
{
    if (pending->waitable.count >= pending->waitable.limit)
        COMM_TRY(thin_out(pending));
    replayed_message_t *transfer = pending->spare ? pending->spare : allocate(sizeof *transfer);
    if (!transfer)
        return COMM_ERR_MEMORY;
    pending->spare = transfer->next;
    *transfer = (replayed_message_t){.side = side,
                                     .peer = action->peers[side],
                                     .tag = action->tag,
                                     .bytes = action->bytes[side] < pending->largest_send ? action->bytes[side]
                                                                                          : pending->largest_send,
                                     .line = line};
    replayed_message_t **link = pending->waitable.end;
    enqueue(&pending->waitable, transfer);
    COMM_TRY(start(pending, transfer));
    if (!blocks)
        return COMM_OK;
    return side == SENDING ? detach(pending, link) : await(pending, &pending->waitable, link);
}

static replayed_message_t **find(pending_t *pending, const action_t *action, bool unless_done)
{
    for (replayed_message_t **link = &pending->waitable.first; *link; link = &(*link)->next) {
        const replayed_message_t *transfer = *link;
        if (transfer->tag == action->tag && transfer->peer == action->peers[transfer->side] &&
            action->rank == action->peers[!transfer->side] && !(unless_done && transfer->is_done))
            return link;
    }
    return NULL;
}

static int finish(pending_t *pending, replayed_message_t **link)
{
    bool is_small_send = (*link)->side == SENDING && (*link)->bytes < SMALL_SEND;
    return is_small_send ? detach(pending, link) : await(pending, &pending->waitable, link);
}

int pending_wait(pending_t *pending, const action_t *action)
{
    replayed_message_t **link = find(pending, action, false);
    return link ? finish(pending, link) : COMM_OK;
}

/* The message stays in the queue even if it is complete. In the traced run the test may have found it incomplete, and
 * the trace then has a wait for it. */
int pending_test(pending_t *pending, const action_t *action)
{
    replayed_message_t **link = find(pending, action, true);
    return link ? test(pending, *link) : COMM_OK;
}

int pending_wait_all(pending_t *pending)
{
    while (pending->waitable.first)
        COMM_TRY(finish(pending, &pending->waitable.first));
    return COMM_OK;
}

int pending_drain(pending_t *pending)
{
    COMM_TRY(pending_wait_all(pending));
    while (pending->detached.first)
        COMM_TRY(await(pending, &pending->detached, &pending->detached.first));
    return COMM_OK;
}

void pending_open(pending_t *pending, comm_t *comm, buffers_t *buffers, size_t largest_send, bool is_dry_run)
{
    *pending = (pending_t){.comm = comm,
                           .buffers = buffers,
                           .is_dry_run = is_dry_run,
                           .largest_send = largest_send,
                           .waitable = {.end = &pending->waitable.first, .limit = USUAL_PENDING},
                           .detached = {.end = &pending->detached.first, .limit = USUAL_PENDING}};
}

static void free_transfers(replayed_message_t *transfer)
{
    for (replayed_message_t *next; transfer; transfer = next) {
        next = transfer->next;
        free(transfer->incoming);
        free(transfer);
    }
}

void pending_close(pending_t *pending)
{
    free_transfers(pending->waitable.first);
    free_transfers(pending->detached.first);
    free_transfers(pending->spare);
}
