/* The backend whose ranks are threads of one process. Each rank has a mailbox, which queues its unmatched receives and
 * the unmatched sends to it. Whichever of a send and its receive starts second copies the message. */
#include "base/hash.h"
#include "base/list.h"
#include "comm_backend.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A send of up to LONGEST_KEPT bytes is buffered until its receive starts, like an eager send in MPI. Buffering stops
 * while a mailbox holds MOST_KEPT_BYTES or more. */
enum { LONGEST_KEPT = 16 << 10, MOST_KEPT_BYTES = 4 << 20 };

typedef struct {
    pthread_mutex_t lock;
    lc_list_t receives, sends;
    size_t kept_bytes;
} mailbox_t;

typedef struct {
    int ranks;
    mailbox_t mailboxes[];
} world_t;

typedef struct {
    world_t *world;
    uint64_t id;
    int rank;
    int threads[]; /* for each rank of the channel, the index of its mailbox in `world` */
} channel_t;

typedef struct {
    lc_list_t link;
    mailbox_t *mailbox; /* the mailbox of the rank that receives the message */
    uint64_t channel;
    int source, tag;
    bool is_send, is_kept;
    void *data;
    size_t bytes;
    size_t sent_bytes;
    atomic_bool busy;
} transfer_t;

static int out_of_memory(void)
{
    return comm_fail(COMM_ERR_MEMORY, "out of memory");
}

static int prepare(int ranks, void **shared)
{
    world_t *world = calloc(1, sizeof *world + (size_t)ranks * sizeof(mailbox_t));
    if (!world)
        return out_of_memory();
    world->ranks = ranks;
    for (mailbox_t *mailbox = world->mailboxes; mailbox < world->mailboxes + ranks; mailbox++) {
        pthread_mutex_init(&mailbox->lock, NULL);
        lc_list_init(&mailbox->receives);
        lc_list_init(&mailbox->sends);
    }
    *shared = world;
    return COMM_OK;
}

static void dispose(void *shared)
{
    world_t *world = shared;
    for (mailbox_t *mailbox = world->mailboxes; mailbox < world->mailboxes + world->ranks; mailbox++) {
        LC_LIST_EACH (node, &mailbox->sends)
            free(LC_CONTAINER(node, transfer_t, link)); /* only buffered copies of sends can still be queued */
        pthread_mutex_destroy(&mailbox->lock);
    }
    free(world);
}

static channel_t *new_channel(world_t *world, uint64_t id, int rank, int size)
{
    channel_t *channel = malloc(sizeof *channel + (size_t)size * sizeof(int));
    if (channel)
        *channel = (channel_t){world, id, rank};
    return channel;
}

static int open_world(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    channel_t *made = *channel = new_channel(how->shared, 0, how->rank, how->size);
    if (!made)
        return out_of_memory();
    for (int rank = 0; rank < how->size; rank++)
        made->threads[rank] = rank;
    *limits = (comm_backend_limits_t){
        .rank = how->rank, .size = how->size, .largest_message = SIZE_MAX, .tags = INT_MAX, .splits_alone = true};
    return COMM_OK;
}

static int split(comm_channel_t *channel, const comm_backend_split_t *how, comm_channel_t **part)
{
    const channel_t *parent = channel;
    *part = NULL;
    if (!how->count)
        return COMM_OK;
    channel_t *made = *part =
        new_channel(parent->world, lc_hash_value(parent->id, how->serial), how->index, how->count);
    if (!made)
        return out_of_memory();
    for (int rank = 0; rank < how->count; rank++)
        made->threads[rank] = parent->threads[how->members[rank]];
    return COMM_OK;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    const channel_t *on = channel;
    transfer_t *made = *transfer = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (transfer_t){.mailbox = &on->world->mailboxes[on->threads[is_send ? peer : on->rank]],
                         .channel = on->id,
                         .source = on->threads[is_send ? on->rank : peer],
                         .tag = tag,
                         .is_send = is_send};
    lc_list_init(&made->link);
    return COMM_OK;
}

static transfer_t *take_match(lc_list_t *list, const transfer_t *transfer)
{
    for (lc_list_t *node = list->next; node != list; node = node->next) {
        transfer_t *other = LC_CONTAINER(node, transfer_t, link);
        if (other->source == transfer->source && other->tag == transfer->tag && other->channel == transfer->channel) {
            lc_list_remove(node);
            return other;
        }
    }
    return NULL;
}

/* Queues a send that has no receive yet. A short send is copied if the mailbox has room, and is then done. Any other is
 * queued itself, and stays busy until its receive starts. */
static void queue_send(transfer_t *send)
{
    mailbox_t *mailbox = send->mailbox;
    bool keeps = send->bytes <= LONGEST_KEPT && mailbox->kept_bytes < MOST_KEPT_BYTES;
    transfer_t *copy = keeps ? malloc(sizeof *copy + send->bytes) : NULL;
    if (copy) {
        *copy = (transfer_t){.channel = send->channel,
                             .source = send->source,
                             .tag = send->tag,
                             .is_kept = true,
                             .data = copy + 1,
                             .bytes = send->bytes};
        if (send->bytes)
            memcpy(copy->data, send->data, send->bytes);
        mailbox->kept_bytes += sizeof *copy + copy->bytes;
        atomic_store_explicit(&send->busy, false, memory_order_relaxed);
    }
    lc_list_append(&mailbox->sends, copy ? &copy->link : &send->link);
}

static void carry(transfer_t *send, transfer_t *receive)
{
    receive->sent_bytes = send->bytes;
    if (send->bytes && send->bytes <= receive->bytes)
        memcpy(receive->data, send->data, send->bytes);
    atomic_store_explicit(&receive->busy, false, memory_order_release);
    if (send->is_kept)
        free(send);
    else
        atomic_store_explicit(&send->busy, false, memory_order_release);
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *self = transfer;
    mailbox_t *mailbox = self->mailbox;
    self->data = data;
    self->bytes = bytes;
    atomic_store_explicit(&self->busy, true, memory_order_relaxed);
    pthread_mutex_lock(&mailbox->lock);
    transfer_t *other = take_match(self->is_send ? &mailbox->receives : &mailbox->sends, self);
    if (other && other->is_kept)
        mailbox->kept_bytes -= sizeof *other + other->bytes;
    else if (!other && self->is_send)
        queue_send(self);
    else if (!other)
        lc_list_append(&mailbox->receives, &self->link);
    pthread_mutex_unlock(&mailbox->lock);
    if (other)
        carry(self->is_send ? self : other, self->is_send ? other : self);
    return COMM_OK;
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *self = transfer;
    if (!atomic_load_explicit(&self->busy, memory_order_acquire))
        *result = (comm_backend_result_t){true, self->sent_bytes > self->bytes, self->sent_bytes};
    return COMM_OK;
}

static bool cancel(comm_transfer_t *transfer)
{
    transfer_t *self = transfer;
    if (!atomic_load_explicit(&self->busy, memory_order_acquire))
        return false;
    pthread_mutex_lock(&self->mailbox->lock);
    bool was_queued = !lc_list_empty(&self->link);
    lc_list_remove(&self->link);
    pthread_mutex_unlock(&self->mailbox->lock);
    if (was_queued)
        atomic_store_explicit(&self->busy, false, memory_order_relaxed);
    while (atomic_load_explicit(&self->busy, memory_order_acquire)) /* the other end is copying */
        sched_yield();
    return was_queued;
}

static bool release(comm_transfer_t *transfer)
{
    cancel(transfer);
    free(transfer);
    return true;
}

static bool probe(comm_channel_t *channel, int peer, int *tag, size_t *bytes)
{
    const channel_t *on = channel;
    mailbox_t *mailbox = &on->world->mailboxes[on->threads[on->rank]];
    bool found = false;
    pthread_mutex_lock(&mailbox->lock);
    for (lc_list_t *node = mailbox->sends.next; !found && node != &mailbox->sends; node = node->next) {
        const transfer_t *send = LC_CONTAINER(node, transfer_t, link);
        found = send->channel == on->id && send->source == on->threads[peer];
        *tag = send->tag;
        *bytes = send->bytes;
    }
    pthread_mutex_unlock(&mailbox->lock);
    return found;
}

/* Ends the process with _Exit, because exit would run the atexit handlers while the other ranks' threads are still at
 * work. */
static void abort_job(comm_channel_t *channel, int exit_code)
{
    (void)channel;
    (void)fflush(NULL);
    _Exit(exit_code);
}

const comm_backend_t *comm_backend_single(void)
{
    static const comm_backend_t backend = {.size = sizeof backend,
                                           .name = "single",
                                           .prepare = prepare,
                                           .dispose = dispose,
                                           .open = open_world,
                                           .close = free,
                                           .split = split,
                                           .declare = declare,
                                           .start = start,
                                           .test = test,
                                           .release = release,
                                           .abort = abort_job,
                                           .cancel = cancel,
                                           .probe = probe};
    return &backend;
}
