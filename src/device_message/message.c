/* A user's message whose buffer is device memory, or that must wait for earlier work on a CUDA stream.
 *
 * Declaring a message doesn't involve the peer, whose buffer may be in host or device memory. So these messages are
 * matched in the same way as those in host memory. Within a host, the bytes go through the sender's pool of device
 * memory (send_pool.h). A GPU-aware backend is given the user's buffer itself. In all other cases the bytes go through
 * pinned host memory.
 *
 * A message that has to wait for its stream is "deferred": comm_start returns at once, and a later wait or test really
 * starts the message. */
#include "device_message/message.h"

#include "base/copy.h"
#include "bootstrap/agree.h"
#include "device_link/monitor.h"
#include "device_message/send_pool.h"
#include "message/match.h"
#include "path/paths.h"

#include <stdlib.h>

typedef struct lc_device_message {
    lc_user_message_t *owner;
    cudaStream_t stream; /* NULL unless the user gave one */
    void *pinned;
    /* The slot of the send pool into which a send has been packed, or 0. It is cleared once the message has been handed
     * to its path. */
    uint64_t reference;
    /* The event on the stream that a deferred message waits for. It is NULL if the message waits only for earlier
     * deferred messages. */
    struct marker *wait;
    lc_list_t link;
} lc_device_message_t;

/* A marker is a CUDA event together with memory that a queued copy still uses: a block of pinned memory, or a slot in
 * the send pool of the rank `sender`. That memory is released once the event has happened. */
typedef struct marker {
    lc_list_t link;
    cudaEvent_t event;
    void *pinned;
    size_t pinned_bytes;
    uint64_t reference;
    int sender;
} marker_t;

typedef struct lc_device_messages {
    comm_t *root;
    lc_send_pool_t *pool; /* this rank's send pool, or NULL without shared memory */
    lc_list_t deferred;   /* the deferred messages, in the order of their starts */
    /* Lists of markers. Those in `pending` hold memory until a queued copy has finished, and those in `spare` are free
     * for reuse. */
    lc_list_t pending, spare;
    lc_task_t task; /* registered while a message is deferred or a marker is pending */
} messages_t;

static comm_t *comm_of(const lc_user_message_t *self)
{
    return self->request.handle.comm;
}

static messages_t *messages_of(const lc_user_message_t *self)
{
    return lc_gpu(comm_of(self))->messages;
}

static size_t bytes_of(const lc_user_message_t *self)
{
    return self->buffer.block * self->buffer.count;
}

static int peer_of(const lc_user_message_t *self)
{
    return lc_global_rank(comm_of(self), self->message.rank);
}

static bool is_send(const lc_user_message_t *self)
{
    return self->message.flags & LC_SEND;
}

/* Returns why the backend can't take the device buffer as it is, or NULL if it can. */
static const char *why_not_gpu_aware(const lc_user_message_t *self)
{
    const lc_family_t *family = comm_of(self)->family;
    return self->message.path != LC_PATH_TAGGED     ? "the backend doesn't carry it as it is"
           : !family->settings.gpu_aware            ? "COMM_GPU_AWARE is off"
           : !family->gpu->self.gpu_aware           ? "the backend isn't GPU-aware, or can't say"
           : family->backend.limits.guards_receives ? "the backend could overrun a receive in device memory"
           : !lc_is_dense(&self->buffer) || bytes_of(self) < LC_SHORT_BYTES ? "it is strided or short"
                                                                            : NULL;
}

comm_route_t lc_device_message_route(const lc_user_message_t *self)
{
    const comm_t *root = lc_root(comm_of(self));
    if (self->message.path == LC_PATH_SHM)
        return is_send(self) ? lc_send_pool_route(root, root->rank, peer_of(self))
                             : lc_send_pool_route(root, peer_of(self), root->rank);
    const char *reason = why_not_gpu_aware(self);
    return reason ? (comm_route_t){COMM_ROUTE_STAGED, reason} : (comm_route_t){COMM_ROUTE_GPU_AWARE, ""};
}

static void post(lc_user_message_t *self)
{
    lc_device_message_t *device = self->device;
    bool is_staged = self->on_device && why_not_gpu_aware(self);
    self->message.flags = (uint8_t)((self->message.flags & ~LC_LIBRARY_BUFFER) | (is_staged ? LC_LIBRARY_BUFFER : 0));
    if (!self->on_device)
        lc_user_message_post(self);
    else if (device->reference)
        lc_message_send_reference(&self->message, self->buffer, device->reference);
    else
        lc_message_start(&self->message, is_staged ? comm_contiguous(device->pinned, bytes_of(self)) : self->buffer);
    device->reference = 0;
}

/* Returns whether `self` must wait for an earlier deferred message with the same peer, key and direction. Such messages
 * have to start in order, or they would be matched wrongly. The list of deferred messages is searched up to `end`. */
static bool has_predecessor(const messages_t *messages, const lc_user_message_t *self, const lc_list_t *end)
{
    for (const lc_list_t *node = messages->deferred.next; node != end; node = node->next) {
        const lc_user_message_t *other = LC_CONTAINER(node, lc_device_message_t, link)->owner;
        if (lc_same_key(other->message.key, self->message.key) && other->message.rank == self->message.rank &&
            is_send(other) == is_send(self))
            return true;
    }
    return false;
}

static void recycle(messages_t *messages, marker_t *marker)
{
    lc_gpu_give_pinned(messages->root, marker->pinned, marker->pinned_bytes);
    if (marker->reference)
        lc_send_pool_release(messages->pool, marker->sender, marker->reference);
    lc_list_remove(&marker->link);
    lc_list_append(&messages->spare, &marker->link);
}

static void end_deferral(messages_t *messages, lc_device_message_t *device)
{
    if (device->wait)
        recycle(messages, device->wait);
    device->wait = NULL;
    device->owner->awaits_stream = false;
    lc_list_remove(&device->link);
    messages->root->family->messages_on_streams--;
}

static void advance(lc_task_t *task)
{
    messages_t *messages = LC_CONTAINER(task, messages_t, task);
    LC_ON_RANKS_GPU(messages->root);
    LC_LIST_EACH (node, &messages->deferred) {
        lc_device_message_t *device = LC_CONTAINER(node, lc_device_message_t, link);
        int status = device->wait ? lc_gpu_poll(messages->root, "comm_wait", device->wait->event) : COMM_OK;
        if (status == LC_NOT_YET || has_predecessor(messages, device->owner, node))
            continue;
        end_deferral(messages, device);
        if (status == COMM_OK)
            post(device->owner);
        else
            lc_message_fail(&device->owner->message, status, "%s", comm_error());
    }
    LC_LIST_EACH (node, &messages->pending)
        if (lc_gpu_poll(messages->root, "comm_wait", LC_CONTAINER(node, marker_t, link)->event) != LC_NOT_YET)
            recycle(messages, LC_CONTAINER(node, marker_t, link));
    if (!lc_list_empty(&messages->deferred))
        lc_gpu_stay_awake(messages->root);
    else if (lc_list_empty(&messages->pending))
        lc_task_remove(task);
}

static void keep_advancing(messages_t *messages)
{
    if (lc_list_empty(&messages->task.link))
        lc_task_add(messages->root, &messages->task);
}

/* Records an event after the work that is now queued on `stream`, and sets *marked to the marker that holds the event.
 * That marker is in no list until the caller adds it to one. */
static int mark(messages_t *messages, const char *call, cudaStream_t stream, marker_t **marked)
{
    if (lc_list_empty(&messages->spare)) {
        marker_t *made = calloc(1, sizeof *made);
        if (!made)
            return lc_out_of_memory(messages->root, call);
        lc_list_append(&messages->spare, &made->link);
    }
    marker_t *marker = LC_CONTAINER(messages->spare.next, marker_t, link);
    if (!marker->event)
        COMM_TRY(lc_gpu_open_event(messages->root, call, &marker->event));
    LC_CUDA(messages->root, call, cudaEventRecord(marker->event, stream));
    lc_list_remove(&marker->link);
    *marker = (marker_t){.link = marker->link, .event = marker->event};
    *marked = marker;
    return COMM_OK;
}

/* Allocates this file's state for the message and for the family, if they have none yet. */
static int equip(lc_user_message_t *self, const char *call)
{
    comm_t *comm = comm_of(self);
    lc_gpu_t *gpu = lc_gpu(comm);
    if (!gpu->messages) {
        messages_t *made = gpu->messages = calloc(1, sizeof *made);
        if (!made)
            return lc_out_of_memory(comm, call);
        *made = (messages_t){.root = lc_root(comm), .task.advance = advance};
        lc_list_t *lists[] = {&made->deferred, &made->pending, &made->spare, &made->task.link};
        for (size_t i = 0; i < sizeof lists / sizeof(lc_list_t *); i++)
            lc_list_init(lists[i]);
        made->pool = lc_segment(comm)->base ? lc_send_pool_create(made->root) : NULL;
    }
    if (!self->device) {
        self->device = lc_pool_take(lc_pool(comm), sizeof *self->device);
        if (!self->device)
            return lc_out_of_memory(comm, call);
        *self->device = (lc_device_message_t){.owner = self};
    }
    return COMM_OK;
}

static bool may_use_pool(const lc_user_message_t *self)
{
    return self->message.path == LC_PATH_SHM && messages_of(self)->pool;
}

/* Chooses the stream for a message's copies: the user's, or else latcomm's own, which is made to wait for the legacy
 * default stream. */
static int choose_stream(const lc_user_message_t *self, const char *call, cudaStream_t *stream)
{
    const lc_gpu_t *gpu = lc_gpu(comm_of(self));
    *stream = self->device->stream ? self->device->stream : gpu->stream;
    return self->device->stream ? COMM_OK
                                : lc_gpu_follow(comm_of(self), call, gpu->stream, cudaStreamLegacy, gpu->event);
}

static int take_pinned(const lc_user_message_t *self, const char *call)
{
    return self->device->pinned ? COMM_OK
                                : lc_gpu_take_pinned(comm_of(self), call, bytes_of(self), &self->device->pinned);
}

static int pack(lc_user_message_t *self, const char *call, cudaStream_t stream)
{
    lc_device_message_t *device = self->device;
    lc_send_pool_t *pool = messages_of(self)->pool;
    const comm_buffer_t *buffer = &self->buffer;
    if (may_use_pool(self) && bytes_of(self) && !device->reference)
        device->reference = lc_send_pool_take(pool, peer_of(self), bytes_of(self));
    if (!device->reference)
        COMM_TRY(take_pinned(self, call));
    void *packed = device->reference ? lc_send_pool_address(pool, comm_global_rank(comm_of(self)), device->reference)
                                     : device->pinned;
    lc_device_copy_t nest = {buffer->block,    1,    {(int64_t)buffer->count}, {(int64_t)buffer->block},
                             {buffer->stride}, false};
    return lc_gpu_queue_copy(comm_of(self), call, packed, buffer->base, &nest, stream);
}

static int refuse_capture(const lc_user_message_t *self, const char *call)
{
    bool captured = false;
    if (self->device->stream)
        COMM_TRY(lc_gpu_is_capturing(comm_of(self), call, self->device->stream, &captured));
    if (captured)
        return lc_fail(comm_of(self), COMM_ERR_STATE, call,
                       "a message can't be captured in a CUDA graph; a halo plan can");
    return COMM_OK;
}

/* Gets a message ready to start. A receive that needs a copy only takes its pinned memory. Any other message must wait
 * for the GPU work that is queued so far, including the copy that this call queues to pack a send. If the user gave a
 * stream, this call records an event for the message to wait for. Otherwise it blocks until that work is done. */
static int prepare(lc_user_message_t *self, const char *call)
{
    comm_t *comm = comm_of(self);
    lc_device_message_t *device = self->device;
    bool copies = self->on_device && why_not_gpu_aware(self);
    COMM_TRY(lc_gpu_require(comm, call));
    COMM_TRY(refuse_capture(self, call));
    if (copies && !is_send(self))
        return take_pinned(self, call);
    cudaStream_t stream;
    COMM_TRY(choose_stream(self, call, &stream));
    if (copies)
        COMM_TRY(pack(self, call, stream));
    if (device->stream)
        return mark(messages_of(self), call, stream, &device->wait);
    COMM_TRY(lc_gpu_drain(comm, call, stream));
    return lc_monitor_check(comm, call);
}

int lc_device_message_start(lc_user_message_t *self)
{
    static const char call[] = "comm_start";
    if (!lc_gpu(comm_of(self)))
        COMM_TRY(lc_gpu_require(comm_of(self), call));
    COMM_TRY(equip(self, call));
    messages_t *messages = messages_of(self);
    if (!lc_list_empty(&messages->pending))
        /* Release the memory of copies that have finished, so that this message can reuse it. */
        advance(&messages->task);
    if (self->on_device || self->device->stream)
        COMM_TRY(prepare(self, call));
    if (!self->device->wait && !has_predecessor(messages, self, &messages->deferred)) {
        post(self);
        return COMM_OK;
    }
    self->awaits_stream = true;
    self->message.bytes = bytes_of(self);
    self->message.reference = 0;
    lc_list_append(&messages->deferred, &self->device->link);
    messages->root->family->messages_on_streams++;
    keep_advancing(messages);
    return COMM_OK;
}

/* Queues the copy of a received message from `packed` into the user's strided buffer in device memory. A message that
 * is shorter than the buffer may end in the middle of a block. */
static int unpack(const lc_user_message_t *self, const char *call, const char *packed, cudaStream_t stream)
{
    const comm_buffer_t *buffer = &self->buffer;
    size_t blocks = self->message.sent_bytes / buffer->block, rest = self->message.sent_bytes % buffer->block;
    lc_device_copy_t nest = {buffer->block, 1, {(int64_t)blocks}, {buffer->stride}, {(int64_t)buffer->block}, true};
    COMM_TRY(lc_gpu_queue_copy(comm_of(self), call, buffer->base, packed, &nest, stream));
    return lc_gpu_queue_copy(comm_of(self), call, (char *)buffer->base + (ptrdiff_t)blocks * buffer->stride,
                             packed + blocks * buffer->block, &(lc_device_copy_t){.run = rest}, stream);
}

static int fetch_to_host(const lc_user_message_t *self, const char *call, const char *packed)
{
    comm_t *comm = comm_of(self);
    size_t bytes = self->message.sent_bytes;
    COMM_TRY(take_pinned(self, call));
    COMM_TRY(lc_gpu_copy_now(comm, call, self->device->pinned, packed, bytes));
    lc_unpack(&self->buffer, 0, self->device->pinned, bytes);
    return COMM_OK;
}

/* Copies a message that has arrived into the user's buffer. If that buffer is device memory and the user gave a stream,
 * the copy is only queued, and *later is set to a marker whose event follows the copy. Otherwise the call waits for the
 * copy. */
static int deliver(lc_user_message_t *self, const char *call, marker_t **later)
{
    comm_t *comm = comm_of(self);
    COMM_TRY(lc_gpu_require(comm, call));
    COMM_TRY(equip(self, call));
    COMM_TRY(refuse_capture(self, call));
    uint64_t reference = self->message.reference;
    const char *packed =
        reference ? lc_send_pool_address(messages_of(self)->pool, peer_of(self), reference) : self->device->pinned;
    if (!self->on_device)
        return fetch_to_host(self, call, packed);
    if (may_use_pool(self))
        lc_send_pool_map(messages_of(self)->pool, peer_of(self));
    cudaStream_t stream;
    COMM_TRY(choose_stream(self, call, &stream));
    COMM_TRY(unpack(self, call, packed, stream));
    return self->device->stream ? mark(messages_of(self), call, stream, later) : lc_gpu_drain(comm, call, stream);
}

int lc_device_message_finish(lc_user_message_t *self, const char *call)
{
    const lc_message_t *message = &self->message;
    if (is_send(self))
        return COMM_OK;
    bool copies = message->reference || (self->on_device && why_not_gpu_aware(self));
    marker_t *later = NULL;
    int status = copies && message->status == COMM_OK && message->sent_bytes ? deliver(self, call, &later) : COMM_OK;
    messages_t *messages = messages_of(self);
    if (!later) {
        if (message->reference)
            lc_send_pool_release(messages->pool, peer_of(self), message->reference);
        return status;
    }
    later->sender = peer_of(self);
    later->reference = message->reference;
    if (!message->reference) {
        later->pinned = self->device->pinned;
        later->pinned_bytes = bytes_of(self);
        self->device->pinned = NULL;
    }
    lc_list_append(&messages->pending, &later->link);
    keep_advancing(messages);
    return status;
}

/* Hands the slot or pinned memory of a deferred send over to its marker, which releases it once its event has happened.
 * This is needed when the send is freed, since the copy that packs it may still be queued. */
static void leave_to_marker(lc_user_message_t *self)
{
    lc_device_message_t *device = self->device;
    marker_t *marker = device->wait;
    marker->sender = comm_global_rank(comm_of(self));
    marker->reference = device->reference;
    marker->pinned = device->pinned;
    marker->pinned_bytes = bytes_of(self);
    lc_list_append(&messages_of(self)->pending, &marker->link);
    device->wait = NULL;
    device->pinned = NULL;
    device->reference = 0;
}

void lc_device_message_release(lc_user_message_t *self, bool was_active)
{
    comm_t *comm = comm_of(self);
    lc_device_message_t *device = self->device;
    /* Finishing a receive normally releases its slot in the sender's pool. That won't happen for a send that was
     * withdrawn, or for a receive that was never waited for. */
    if (self->message.reference && (is_send(self) ? was_active : self->request.started))
        lc_send_pool_release(messages_of(self)->pool, is_send(self) ? comm_global_rank(comm) : peer_of(self),
                             self->message.reference);
    if (!device)
        return;
    if (device->wait)
        leave_to_marker(self);
    if (self->awaits_stream)
        end_deferral(messages_of(self), device);
    if (device->reference)
        lc_send_pool_release(messages_of(self)->pool, comm_global_rank(comm), device->reference);
    if (!was_active || !lc_backend_may_keep_buffers(comm))
        lc_gpu_give_pinned(comm, device->pinned, bytes_of(self));
    lc_pool_give(lc_pool(comm), device, sizeof *device);
}

int lc_device_message_set_stream(lc_user_message_t *self, comm_stream_t stream, bool dry_run, const char *call)
{
    COMM_TRY(lc_gpu_require(comm_of(self), call));
    COMM_TRY(equip(self, call));
    if (!dry_run)
        self->device->stream = stream ? stream : cudaStreamLegacy;
    return COMM_OK;
}

static void await_copies(messages_t *messages)
{
    LC_LIST_EACH (node, &messages->pending) {
        lc_cuda_worked(LC_BESIDE_CAPTURE(cudaEventSynchronize(LC_CONTAINER(node, marker_t, link)->event)));
        recycle(messages, LC_CONTAINER(node, marker_t, link));
    }
}

int lc_device_messages_require_none(comm_t *root, const char *call)
{
    messages_t *messages = root->family->gpu->messages;
    if (messages)
        await_copies(messages);
    COMM_TRY(lc_agree(root, call, COMM_OK));
    int receiver = lc_send_pool_pending_receiver(messages ? messages->pool : NULL);
    return lc_agree(root, call,
                    receiver == COMM_NO_RANK
                        ? COMM_OK
                        : lc_fail(root, COMM_ERR_STATE, call,
                                  "rank %d has yet to receive a message that lies on this rank's GPU", receiver));
}

void lc_device_messages_close(comm_t *root)
{
    messages_t *messages = root->family->gpu->messages;
    if (!messages)
        return;
    lc_task_remove(&messages->task);
    await_copies(messages);
    LC_LIST_EACH (node, &messages->spare) {
        lc_gpu_close_event(LC_CONTAINER(node, marker_t, link)->event);
        free(LC_CONTAINER(node, marker_t, link));
    }
    lc_send_pool_destroy(messages->pool);
    free(messages);
    root->family->gpu->messages = NULL;
}
