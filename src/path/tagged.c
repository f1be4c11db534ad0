/* Messages that the backend matches by tag. A receive is posted to the backend at its start, so the backend can finish
 * it without another call of latcomm. */
#include "base/copy.h"
#include "path/paths.h"

#include <limits.h>

/* Returns whether a receive is posted with a larger buffer than it needs. Not every backend tells the length of a
 * message that was too long for its receive. So a user's short receive goes into a staging buffer of LC_SHORT_BYTES,
 * where most messages that are too long still fit, and the error can then name their length. */
static bool is_padded(const lc_message_t *message)
{
    return !(message->flags & LC_SEND) && !lc_is_long(message) && LC_KEY_SPACE(message->key) == LC_SPACE_USER &&
           !(message->key.context & LC_KEY_BODY);
}

bool lc_tagged_takes_strides(const lc_message_t *send, const comm_buffer_t *buffer)
{
    /* The stride must be positive and larger than the block. Open MPI, for one, sends the wrong bytes at a stride of
     * -1. */
    bool is_plain = buffer->block && buffer->block <= INT_MAX && buffer->count <= INT_MAX &&
                    buffer->stride > (ptrdiff_t)buffer->block;
    return lc_backend(send->comm)->start_strided && send->flags & LC_SEND && is_plain &&
           lc_is_on_this_host(send->comm->family, lc_global_rank(send->comm, send->rank));
}

static bool is_staged(const lc_message_t *message)
{
    return lc_is_dense(&message->buffer) ? is_padded(message) : !lc_tagged_takes_strides(message, &message->buffer);
}

bool lc_tagged_has_users_buffer(const lc_message_t *message)
{
    return message->bytes && !(message->flags & LC_LIBRARY_BUFFER) && !is_staged(message);
}

static void fail_in_backend(lc_message_t *message, int status)
{
    lc_message_fail(message, status, "%s", comm_error());
    lc_tagged_withdraw(message);
}

static int declare_transfer(lc_message_t *message)
{
    const comm_backend_t *backend = lc_backend(message->comm);
    bool is_send = message->flags & LC_SEND;
    COMM_TRY(backend->declare(message->comm->channel, is_send, message->rank, lc_tag_of(message->comm, message->key),
                              &message->extra->transfer));
    if (!is_send && LC_KEY_SPACE(message->key) == LC_SPACE_LANE && backend->trust_sizes)
        backend->trust_sizes(message->extra->transfer);
    return COMM_OK;
}

int lc_tagged_prepare(lc_message_t *message, const char *call)
{
    comm_t *comm = message->comm;
    message->peer = lc_peer(comm->family, lc_global_rank(comm, message->rank));
    if (!message->peer || !lc_message_extra(message))
        return lc_out_of_memory(comm, call);
    int status = declare_transfer(message);
    return status == COMM_OK ? COMM_OK : lc_fail(comm, status, call, "%s: %s", message->label, comm_error());
}

void lc_tagged_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    bool is_send = message->flags & LC_SEND;
    if (!is_send && message->key.context & LC_KEY_BODY && lc_match_unexpected(message))
        return;
    lc_message_extra_t *extra = message->extra ? message->extra : lc_message_extra(message);
    if (!extra)
        return;
    void *data = message->buffer.base;
    size_t bytes = is_padded(message) ? LC_SHORT_BYTES : message->bytes;
    bool staged = is_staged(message);
    if (staged) {
        data = lc_message_staging(message, bytes);
        if (!data)
            return;
        if (is_send)
            lc_pack(data, &message->buffer, 0, bytes);
    }
    int status = extra->transfer ? COMM_OK : declare_transfer(message);
    if (status == COMM_OK)
        status = staged || lc_is_dense(&message->buffer)
                     ? family->backend.slots.start(extra->transfer, data, bytes)
                     : family->backend.slots.start_strided(extra->transfer, &message->buffer);
    if (status != COMM_OK) {
        fail_in_backend(message, status);
        return;
    }
    lc_list_append(&family->messages->tagged, &message->link);
    lc_note_backend_message(message);
    lc_wake_thread_peer(family, message->peer);
}

static int finish_receive(lc_message_t *receive, const comm_backend_result_t *result)
{
    size_t posted = is_padded(receive) ? LC_SHORT_BYTES : receive->bytes;
    if (!lc_fits(receive, result->truncated && result->bytes <= posted ? SIZE_MAX : result->bytes))
        return COMM_ERR_LENGTH;
    if (is_staged(receive))
        lc_unpack(&receive->buffer, 0, receive->extra->staging, receive->sent_bytes);
    return COMM_OK;
}

static void advance(const lc_family_t *family, lc_message_t *message)
{
    comm_backend_result_t result = {0};
    int status = family->backend.slots.test(message->extra->transfer, &result);
    if (status != COMM_OK) {
        fail_in_backend(message, status);
    } else if (result.done) {
        lc_list_remove(&message->link);
        message->sent_bytes = message->bytes;
        lc_message_complete(message, message->flags & LC_SEND ? COMM_OK : finish_receive(message, &result));
    }
}

void lc_tagged_progress(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->tagged)
        advance(family, LC_CONTAINER(node, lc_message_t, link));
}

bool lc_tagged_cancel(lc_message_t *receive)
{
    lc_family_t *family = receive->comm->family;
    if (!family->backend.slots.cancel(receive->extra->transfer)) {
        advance(family, receive);
        return false;
    }
    lc_list_remove(&receive->link);
    lc_message_complete(receive, COMM_OK);
    return true;
}

void lc_tagged_withdraw(lc_message_t *message)
{
    bool is_posted = !lc_list_empty(&message->link);
    lc_list_remove(&message->link);
    lc_message_extra_t *extra = message->extra;
    if (!extra->transfer)
        return;
    lc_buffer_owner_t owner = !is_posted || !lc_tagged_has_users_buffer(message) ? LC_OWN_MEMORY
                              : message->flags & LC_SEND                         ? LC_USERS_AWAITED
                                                                                 : LC_USERS_CANCELED;
    if (!lc_backend_release(message->comm->family, extra->transfer, owner))
        lc_message_forsake_staging(message);
    extra->transfer = NULL;
}
