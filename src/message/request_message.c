/* A user's sends and receives. */
#include "core/progress_thread.h"
#include "message/checksum.h"
#include "message/deferred_delivery.h"
#include "message/gpu_memory.h"
#include "message/request.h"

#include <stdlib.h>

void lc_user_message_post(lc_user_message_t *self)
{
    if (self->defers_delivery)
        lc_message_start(&self->message, lc_defer_delivery(&self->message, self->buffer, &self->held));
    else
        lc_message_start(&self->message, self->buffer);
}

static int start_message(comm_request_t *request)
{
    lc_user_message_t *self = (lc_user_message_t *)request;
    comm_t *comm = request->handle.comm;
    if (!self->moves)
        return COMM_OK;
    /* A message in host memory must not overtake one with the same key that waits for its stream. */
    if (comm->gpu_memory && (self->on_device || self->device || comm->family->messages_on_streams))
        COMM_TRY(comm->gpu_memory->start_message(self));
    else
        lc_user_message_post(self);
    if (LC_OBSERVING(comm))
        lc_hooks(comm)->message(&self->message);
    return COMM_OK;
}

static bool message_done(comm_request_t *request)
{
    const lc_user_message_t *self = (lc_user_message_t *)request;
    return lc_message_done(&self->message) && !self->awaits_stream;
}

static int finish_message(comm_request_t *request, const char *call)
{
    lc_user_message_t *self = (lc_user_message_t *)request;
    if (self->device || self->message.reference)
        COMM_TRY(request->handle.comm->gpu_memory->finish_message(self, call));
    COMM_TRY(lc_message_result(&self->message, call));
    if (!self->defers_delivery || self->on_device || self->message.reference)
        return COMM_OK;
    if (self->held) { /* The hidden buffer is freed now, since many requests may share one user buffer. */
        lc_deliver_deferred(&self->message, &self->buffer, self->held);
        free(self->held);
        self->held = NULL;
    }
    if (self->message.path == LC_PATH_CHECKED && self->moves && self->message.flags & LC_SEND)
        return lc_verify_send_unchanged(&self->message, call);
    return COMM_OK;
}

static void destroy_message(comm_request_t *request)
{
    lc_user_message_t *self = (lc_user_message_t *)request;
    bool was_active = self->message.active;
    lc_message_destroy(&self->message);
    if (self->held)
        free(self->held);
    if (self->device || self->message.reference)
        request->handle.comm->gpu_memory->release_message(self, was_active);
    lc_pool_give(&request->handle.comm->family->pool, self, sizeof *self);
}

static comm_route_t route_of(const comm_request_t *request)
{
    const lc_user_message_t *self = (const lc_user_message_t *)request;
    return self->on_device ? request->handle.comm->gpu_memory->message_route(self)
           : self->moves   ? lc_buffer_route(&self->message, &self->buffer)
                           : (comm_route_t){COMM_ROUTE_NONE, "there is no rank at the other end"};
}

static int set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call)
{
    const comm_t *comm = request->handle.comm;
    if (!comm->gpu_memory)
        return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "this rank has no GPU");
    return comm->gpu_memory->set_message_stream((lc_user_message_t *)request, stream, dry_run, call);
}

#define MESSAGE_CLASS(name)                                                                                            \
    {                                                                                                                  \
        .kind = (name), .start = start_message, .done = message_done, .finish = finish_message,                        \
        .destroy = destroy_message, .route = route_of, .set_stream = set_stream                                        \
    }

static const lc_request_class_t send_class = MESSAGE_CLASS("send"), recv_class = MESSAGE_CLASS("receive");

static int check_buffer(const comm_t *comm, const char *call, const comm_buffer_t *buffer, bool is_send)
{
    size_t bytes = 0, span = 0;
    size_t step = buffer->stride < 0 ? -(size_t)buffer->stride : (size_t)buffer->stride;
    if (__builtin_mul_overflow(buffer->block, buffer->count, &bytes) || bytes > PTRDIFF_MAX / 2 ||
        (bytes && (__builtin_mul_overflow(step, buffer->count - 1, &span) || span > PTRDIFF_MAX / 2)))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%zu blocks of %zu bytes with stride %td overflow the size type",
                       buffer->count, buffer->block, buffer->stride);
    if (bytes && !buffer->base)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the buffer of %zu bytes is NULL", bytes);
    if (bytes && !is_send && buffer->count > 1 && step < buffer->block)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "a receive's blocks of %zu bytes overlap at stride %td",
                       buffer->block, buffer->stride);
    return COMM_OK;
}

int lc_declare_message(comm_t *comm, const char *call, const lc_message_spec_t *spec, comm_request_t **request)
{
    LC_REQUIRE(NULL, call, comm);
    LC_REQUIRE(comm, call, request);
    LC_ENTER(comm);
    *request = NULL;
    if (spec->peer < COMM_NO_RANK || spec->peer >= comm->size)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "peer is %d, but the ranks are 0 to %d", spec->peer,
                       comm->size - 1);
    if (spec->tag < 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "tag is %d, but tags start at 0", spec->tag);
    COMM_TRY(check_buffer(comm, call, &spec->buffer, spec->flags & LC_SEND));

    lc_user_message_t *self = lc_pool_take(&comm->family->pool, sizeof *self);
    if (!self)
        return lc_out_of_memory(comm, call);
    lc_request_init(&self->request, spec->flags & LC_SEND ? &send_class : &recv_class, comm);
    self->buffer = spec->buffer;
    self->defers_delivery = lc_defers_delivery(comm);
    self->held = NULL;
    self->device = NULL;
    self->awaits_stream = false;
    self->moves = spec->peer != COMM_NO_RANK;
    self->on_device = lc_on_device(comm, spec->buffer.base) && self->moves;
    lc_message_init(&self->message, comm, spec->flags, self->moves ? spec->peer : comm->rank, LC_SPACE_USER,
                    (uint32_t)spec->tag, NULL);
    if (spec->displacement)
        lc_message_displace(&self->message, spec->displacement, spec->ndim);
    *request = &self->request;
    return COMM_OK;
}

int comm_declare_send(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request)
{
    return lc_declare_message(comm, __func__, &(lc_message_spec_t){LC_SEND, buffer, peer, tag, NULL, 0}, request);
}

int comm_declare_recv(comm_t *comm, comm_buffer_t buffer, int peer, int tag, comm_request_t **request)
{
    return lc_declare_message(comm, __func__, &(lc_message_spec_t){LC_RECV, buffer, peer, tag, NULL, 0}, request);
}

enum { ONLY_RECEIVE = 1, ONLY_IDLE = 2 };

static int require_message(const comm_request_t *request, const char *call, int needs)
{
    LC_REQUIRE(NULL, call, request);
    if (request->class != &recv_class && (needs & ONLY_RECEIVE || request->class != &send_class))
        return lc_fail(request->handle.comm, COMM_ERR_ARGUMENT, call, "the request is a %s, not a %s",
                       request->class->kind, needs & ONLY_RECEIVE ? "receive" : "message");
    if (needs & ONLY_IDLE && request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, call, "this %s is started; wait for it first",
                       request->class->kind);
    return COMM_OK;
}

int comm_request_rebind(comm_request_t *request, const void *base)
{
    COMM_TRY(require_message(request, __func__, ONLY_IDLE));
    lc_user_message_t *self = (lc_user_message_t *)request;
    comm_buffer_t buffer = self->buffer;
    buffer.base = (void *)base;
    COMM_TRY(check_buffer(request->handle.comm, __func__, &buffer, request->class == &send_class));
    self->buffer = buffer;
    self->on_device = lc_on_device(request->handle.comm, base) && self->moves;
    return COMM_OK;
}

int comm_request_allow_short(comm_request_t *request)
{
    COMM_TRY(require_message(request, __func__, ONLY_RECEIVE | ONLY_IDLE));
    ((lc_user_message_t *)request)->message.flags |= LC_ALLOW_SHORT;
    return COMM_OK;
}

int comm_request_skip_buffer_check(comm_request_t *request)
{
    COMM_TRY(require_message(request, __func__, 0));
    if (request->class != &send_class)
        return lc_fail(request->handle.comm, COMM_ERR_ARGUMENT, __func__, "the request is a receive, not a send");
    /* A send has no delivery to defer. For it, this flag only turns on the check that its buffer stayed unchanged. */
    ((lc_user_message_t *)request)->defers_delivery = false;
    return COMM_OK;
}

int comm_request_received(const comm_request_t *request, size_t *bytes)
{
    COMM_TRY(require_message(request, __func__, ONLY_RECEIVE | ONLY_IDLE));
    LC_REQUIRE(request->handle.comm, __func__, bytes);
    *bytes = ((const lc_user_message_t *)request)->message.sent_bytes;
    return COMM_OK;
}

int comm_route(const comm_t *comm, int peer, size_t bytes, comm_route_t *route)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, route);
    if (peer < 0 || peer >= comm->size)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "peer is %d, but the ranks are 0 to %d", peer,
                       comm->size - 1);
    lc_message_t message;
    lc_message_init(&message, (comm_t *)comm, LC_SEND, peer, LC_SPACE_USER, 0, NULL);
    *route = lc_message_route(&message, bytes);
    return COMM_OK;
}
