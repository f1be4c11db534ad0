/* The life of a message: starting it on its path, withdrawing it, and freeing what it holds. */
#include "base/leak.h"
#include "message/peer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const lc_paths_t *paths_of(const lc_message_t *message)
{
    return message->comm->family->messages->paths;
}

static void choose_path(lc_message_t *message)
{
    message->path = (uint8_t)paths_of(message)->choose(message);
}

void lc_message_init(lc_message_t *message, comm_t *comm, unsigned flags, int rank, lc_space_t space, uint32_t tag,
                     const char *label)
{
    lc_list_init(&message->link);
    lc_list_init(&message->active_link);
    message->key = (lc_key_t){(uint64_t)space << LC_DISPLACEMENT_BITS, tag, comm->context};
    message->comm = comm;
    message->peer = NULL;
    message->bytes = message->sent_bytes = 0;
    message->reference = 0;
    message->label = label;
    message->rank = rank;
    message->status = COMM_OK;
    message->flags = (uint8_t)flags;
    message->active = false;
    message->extra = NULL;
    choose_path(message);
}

void lc_message_displace(lc_message_t *message, const int *displacement, int ndim)
{
    message->key.address |= lc_displacement_digits(displacement, ndim);
    /* The key decides only between these two paths, so a message on any other path keeps it. */
    if (message->path == LC_PATH_TAGGED || message->path == LC_PATH_ENVELOPE)
        choose_path(message);
}

void lc_message_launch(lc_message_t *message, uint64_t reference)
{
    lc_family_t *family = message->comm->family;
    assert(lc_list_empty(&message->active_link));
    message->bytes = message->buffer.block * message->buffer.count;
    message->moved = 0;
    message->reference = reference;
    message->status = COMM_OK;
    message->active = true;
    if (message->extra && message->extra->failure) {
        free(message->extra->failure);
        message->extra->failure = NULL;
    }
    if (!message->peer) {
        message->peer = lc_peer(family, lc_global_rank(message->comm, message->rank));
        if (!message->peer) {
            lc_message_complete(message, COMM_ERR_MEMORY);
            return;
        }
    }
    lc_shuffle(family);
    family->messages->paths->start[message->path](message);
    family->progress.activity++;
    if (!message->active)
        return;
    lc_list_append(&family->messages->started, &message->active_link);
    if (message->comm->progress_thread && lc_is_long(message))
        family->messages->task.in_background = true;
}

int lc_message_wait(lc_message_t *message, const char *call)
{
    lc_waiter_t waiter = lc_waiter(message->comm, call);
    while (message->active)
        COMM_TRY(lc_wait_step(&waiter));
    return lc_message_result(message, call);
}

void lc_message_abandon(lc_message_t *message, int status)
{
    paths_of(message)->withdraw[message->path](message);
    if (message->extra) {
        lc_list_remove(&message->extra->compound_link);
        for (int i = 0; i < message->extra->part_count; i++)
            if (message->extra->parts[i].active)
                lc_message_abandon(&message->extra->parts[i], status);
    }
    lc_message_complete(message, status);
}

void lc_message_destroy(lc_message_t *message)
{
    if (message->active)
        lc_message_abandon(message, COMM_ERR_STATE);
    lc_message_extra_t *extra = message->extra;
    if (!extra)
        return;
    lc_family_t *family = message->comm->family;
    for (int i = 0; i < extra->part_count; i++)
        lc_message_destroy(&extra->parts[i]);
    if (extra->transfer)
        family->backend.slots.release(extra->transfer);
    free(extra->failure);
    lc_message_return_staging(message);
    lc_pool_give(&family->pool, extra, sizeof *extra);
    message->extra = NULL;
}

lc_message_extra_t *lc_message_extra(lc_message_t *message)
{
    if (message->extra)
        return message->extra;
    lc_message_extra_t *extra = lc_pool_take(&message->comm->family->pool, sizeof *extra);
    if (!extra) {
        lc_message_complete(message, COMM_ERR_MEMORY);
        return NULL;
    }
    *extra = (lc_message_extra_t){.owner = message};
    lc_list_init(&extra->compound_link);
    return message->extra = extra;
}

char *lc_message_staging(lc_message_t *message, size_t bytes)
{
    lc_message_extra_t *extra = lc_message_extra(message);
    if (!extra)
        return NULL;
    if (!extra->staging || extra->staging_bytes < bytes) {
        lc_message_return_staging(message);
        extra->staging = lc_pool_take(&message->comm->family->pool, bytes);
        extra->staging_bytes = bytes;
        if (!extra->staging)
            lc_message_complete(message, COMM_ERR_MEMORY);
    }
    return extra->staging;
}

void lc_message_return_staging(lc_message_t *message)
{
    lc_pool_give(&message->comm->family->pool, message->extra->staging, message->extra->staging_bytes);
    message->extra->staging = NULL;
}

void lc_message_forsake_staging(lc_message_t *message)
{
    if (!message->extra)
        return;
    lc_leak(message->extra->staging);
    message->extra->staging = NULL;
}

void lc_message_fail(lc_message_t *message, int status, const char *format, ...)
{
    lc_message_extra_t *extra = lc_message_extra(message);
    if (extra && !extra->failure) {
        va_list arguments;
        va_start(arguments, format);
        if (vasprintf(&extra->failure, format, arguments) < 0)
            extra->failure = NULL;
        va_end(arguments);
    }
    lc_message_complete(message, status);
}

lc_message_t *lc_message_part(lc_message_t *owner, int index, unsigned flags, uint32_t mark)
{
    assert(index <= owner->extra->part_count);
    lc_message_t *part = &owner->extra->parts[index];
    if (index == owner->extra->part_count) {
        owner->extra->part_count++;
        lc_message_init(part, owner->comm, (owner->flags & ~LC_ALLOW_SHORT) | flags | LC_UNCHECKED, owner->rank,
                        LC_SPACE_USER, 0, owner->label);
        part->key = owner->key;
        part->key.context |= mark;
        choose_path(part);
    }
    return part;
}

void lc_compound_watch(lc_message_t *owner, void (*advance)(lc_message_t *owner))
{
    assert(lc_list_empty(&owner->extra->compound_link));
    owner->extra->advance = advance;
    lc_list_append(&owner->comm->family->messages->compounds, &owner->extra->compound_link);
}

void lc_compound_complete(lc_message_t *owner, const lc_message_t *part, int status)
{
    lc_list_remove(&owner->extra->compound_link);
    if (part->status != COMM_OK && part->extra && part->extra->failure)
        lc_message_fail(owner, part->status, "%s", part->extra->failure);
    else
        lc_message_complete(owner, part->status != COMM_OK ? part->status : status);
}

comm_route_t lc_buffer_route(const lc_message_t *message, const comm_buffer_t *buffer)
{
    return paths_of(message)->route(message, buffer);
}

uint64_t lc_messages_off_host(const comm_t *comm)
{
    return comm->family->messages->sent_off_host;
}
