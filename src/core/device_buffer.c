#include "core/device_buffer.h"

#include "core/copy.h"
#include "core/paths.h"

comm_route_t lc_device_buffer_route(const lc_message_t *message, const comm_buffer_t *buffer)
{
    const lc_engine_t *engine = message->comm->engine;
    const char *reason = message->path != LC_PATH_TAGGED   ? "the backend doesn't carry it as it is"
                         : !engine->limits.device_pointers ? "the backend isn't GPU-aware"
                         : !engine->settings.gpu_aware     ? "COMM_GPU_AWARE is off"
                         : !lc_is_dense(buffer) || buffer->block * buffer->count < LC_SHORT_BYTES
                             ? "it is strided or short"
                             : NULL;
    if (message->path == LC_PATH_SHM || message->path == LC_PATH_SELF)
        reason = "only halo plans write to a peer's GPU";
    return reason ? (comm_route_t){COMM_ROUTE_STAGED, reason} : (comm_route_t){COMM_ROUTE_GPU_AWARE, ""};
}

static bool is_staged(const lc_message_t *message, const comm_buffer_t *buffer)
{
    return lc_device_buffer_route(message, buffer).kind == COMM_ROUTE_STAGED;
}

int lc_device_buffer_start(lc_message_t *message, const comm_buffer_t *buffer, void **pinned)
{
    static const char call[] = "comm_start";
    comm_t *comm = message->comm;
    if (!is_staged(message, buffer)) {
        COMM_TRY(comm->gpu_memory->settle(comm, call));
        lc_message_start(message, *buffer);
        return COMM_OK;
    }
    size_t bytes = buffer->block * buffer->count;
    if (!*pinned)
        COMM_TRY(comm->gpu_memory->take_pinned(comm, call, bytes, pinned));
    lc_nest_t nest = {buffer->block, 1, {(int64_t)buffer->count}, {(int64_t)buffer->block}, {buffer->stride}};
    if (message->flags & LC_SEND)
        COMM_TRY(comm->gpu_memory->copy(comm, call, *pinned, buffer->base, &nest));
    lc_message_start(message, comm_contiguous(*pinned, bytes));
    return COMM_OK;
}

int lc_device_buffer_finish(lc_message_t *message, const comm_buffer_t *buffer, const void *pinned, const char *call)
{
    comm_t *comm = message->comm;
    if (message->flags & LC_SEND || message->sent_bytes == 0 || !is_staged(message, buffer))
        return COMM_OK;
    size_t blocks = message->sent_bytes / buffer->block, rest = message->sent_bytes % buffer->block;
    lc_nest_t nest = {buffer->block, 1, {(int64_t)blocks}, {buffer->stride}, {(int64_t)buffer->block}};
    COMM_TRY(comm->gpu_memory->copy(comm, call, buffer->base, pinned, &nest));
    if (rest == 0)
        return COMM_OK;
    return comm->gpu_memory->copy(comm, call, (char *)buffer->base + (ptrdiff_t)blocks * buffer->stride,
                                  (const char *)pinned + blocks * buffer->block, &(lc_nest_t){.run = rest});
}

void lc_device_buffer_release(comm_t *comm, const comm_buffer_t *buffer, void *pinned)
{
    comm->gpu_memory->give_pinned(comm, pinned, buffer->block * buffer->count);
}
