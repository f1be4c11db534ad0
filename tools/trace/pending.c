#include "pending.h"

#include "comm_backend.h"

#include <stdlib.h>
#include <time.h>

enum {
    SMALL_SEND = 65536, /* SimGrid's wait for a shorter isend doesn't wait for the receive */
    USUAL_PENDING = 1024
};

#define PATIENCE 0.2 /* seconds without news, after which a receiver is taken to need this rank to go on */

struct transfer {
    transfer_t *next;
    comm_request_t *request;
    int side, peer, tag;
    bool is_done;
    size_t bytes, capacity;
    char *incoming;
    uint64_t line;
};

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory)
        comm_fail(COMM_ERR_MEMORY, "out of memory for %zu bytes", bytes);
    return memory;
}

static void enqueue(queue_t *queue, transfer_t *transfer)
{
    transfer->next = NULL;
    *queue->end = transfer;
    queue->end = &transfer->next;
    queue->count++;
}

static transfer_t *dequeue(queue_t *queue, transfer_t **link)
{
    transfer_t *transfer = *link;
    *link = transfer->next;
    queue->end = *link ? queue->end : link;
    queue->count--;
    return transfer;
}

static void retire(pending_t *pending, queue_t *queue, transfer_t **link)
{
    transfer_t *transfer = dequeue(queue, link);
    comm_request_free(transfer->request);
    transfer->request = NULL;
    transfer->next = pending->spare;
    pending->spare = transfer;
}

static int blame(pending_t *pending, const transfer_t *transfer, int status)
{
    if (status != COMM_OK)
        pending->failed_line = transfer->line;
    return status;
}

static int test(pending_t *pending, transfer_t *transfer)
{
    return blame(pending, transfer, comm_test(transfer->request, &transfer->is_done));
}

static int await(pending_t *pending, queue_t *queue, transfer_t **link)
{
    COMM_TRY(blame(pending, *link, comm_wait((*link)->request)));
    retire(pending, queue, link);
    return COMM_OK;
}

/* Keeps a sender from running further and further ahead, unless its receiver waits for something later. */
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
        } else { /* the first may be received last */
            enqueue(queue, dequeue(queue, &queue->first));
        }
    }
    return COMM_OK;
}

static int detach(pending_t *pending, transfer_t **link)
{
    enqueue(&pending->detached, dequeue(&pending->named, link));
    return reap_sends(pending);
}

/* A trace need not wait for its sends, nor for a receive that it has tested, so these must not pile up. */
static int thin_out(pending_t *pending)
{
    queue_t *queue = &pending->named;
    for (transfer_t **link = &queue->first; *link;) {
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

static int declare(pending_t *pending, transfer_t *transfer)
{
    if (transfer->side == SENDING)
        return comm_declare_send(pending->comm, comm_contiguous(pending->outgoing, transfer->bytes), transfer->peer,
                                 transfer->tag, &transfer->request);
    if (transfer->bytes > transfer->capacity) {
        free(transfer->incoming);
        transfer->incoming = allocate(transfer->bytes);
        transfer->capacity = transfer->incoming ? transfer->bytes : 0;
        if (!transfer->incoming)
            return COMM_ERR_MEMORY;
    }
    COMM_TRY(comm_declare_recv(pending->comm, comm_contiguous(transfer->incoming, transfer->bytes), transfer->peer,
                               transfer->tag, &transfer->request));
    return comm_request_allow_short(transfer->request);
}

int pending_post(pending_t *pending, const action_t *action, int side, bool blocks, uint64_t line)
{
    if (pending->named.count >= pending->named.limit)
        COMM_TRY(thin_out(pending));
    transfer_t *transfer = pending->spare ? pending->spare : allocate(sizeof *transfer);
    if (!transfer)
        return COMM_ERR_MEMORY;
    pending->spare = transfer->next;
    *transfer =
        (transfer_t){.side = side,
                     .peer = action->peers[side],
                     .tag = action->tag,
                     .bytes = action->bytes[side] < pending->largest_send ? action->bytes[side] : pending->largest_send,
                     .capacity = transfer->capacity,
                     .incoming = transfer->incoming,
                     .line = line};
    transfer_t **link = pending->named.end;
    enqueue(&pending->named, transfer);
    COMM_TRY(declare(pending, transfer));
    COMM_TRY(comm_start(transfer->request));
    if (!blocks)
        return COMM_OK;
    return side == SENDING ? detach(pending, link) : await(pending, &pending->named, link);
}

static transfer_t **find(pending_t *pending, const action_t *action, bool unless_done)
{
    for (transfer_t **link = &pending->named.first; *link; link = &(*link)->next) {
        const transfer_t *transfer = *link;
        if (transfer->tag == action->tag && transfer->peer == action->peers[transfer->side] &&
            action->rank == action->peers[!transfer->side] && !(unless_done && transfer->is_done))
            return link;
    }
    return NULL;
}

static int finish(pending_t *pending, transfer_t **link)
{
    bool is_small_send = (*link)->side == SENDING && (*link)->bytes < SMALL_SEND;
    return is_small_send ? detach(pending, link) : await(pending, &pending->named, link);
}

int pending_wait(pending_t *pending, const action_t *action)
{
    transfer_t **link = find(pending, action, false);
    return link ? finish(pending, link) : COMM_OK;
}

/* The message stays named: the traced test may have failed, and a wait then follows. */
int pending_test(pending_t *pending, const action_t *action)
{
    transfer_t **link = find(pending, action, true);
    return link ? test(pending, *link) : COMM_OK;
}

int pending_wait_named(pending_t *pending)
{
    while (pending->named.first)
        COMM_TRY(finish(pending, &pending->named.first));
    return COMM_OK;
}

int pending_drain(pending_t *pending)
{
    COMM_TRY(pending_wait_named(pending));
    while (pending->detached.first)
        COMM_TRY(await(pending, &pending->detached, &pending->detached.first));
    return COMM_OK;
}

int pending_open(pending_t *pending, comm_t *comm, size_t largest_send)
{
    *pending = (pending_t){.comm = comm,
                           .outgoing = allocate(largest_send),
                           .largest_send = largest_send,
                           .named = {.end = &pending->named.first, .limit = USUAL_PENDING},
                           .detached = {.end = &pending->detached.first, .limit = USUAL_PENDING}};
    /* Untouched memory is one shared page of zeros, which would make sends look faster than they are. */
    for (size_t at = 0; pending->outgoing && at < largest_send; at += 4096)
        pending->outgoing[at] = 1;
    return pending->outgoing ? COMM_OK : COMM_ERR_MEMORY;
}

static void free_transfers(transfer_t *transfer)
{
    for (transfer_t *next; transfer; transfer = next) {
        next = transfer->next;
        free(transfer->incoming);
        free(transfer);
    }
}

void pending_close(pending_t *pending)
{
    free_transfers(pending->named.first);
    free_transfers(pending->detached.first);
    free_transfers(pending->spare);
    free(pending->outgoing);
}
