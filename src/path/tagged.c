/* Messages that the backend matches by tag. A receive is posted at its start, so the backend can finish it alone.
 *
 * A backend says that a message was too long, but not how long. So a short receive goes through a buffer of
 * LC_SHORT_BYTES, and a user's message that is longer than that has its size sent in an envelope beside it. */
#include "base/copy.h"
#include "message/match.h"
#include "path/paths.h"

#include <limits.h>
#include <stdlib.h>

enum {
    NEAR_4D = 9 * 9 * 9 * 9,         /* displacements within 4, in four dimensions */
    NEAR_6D = 3 * 3 * 3 * 3 * 3 * 3, /* within 1, in six */
    SETUP_TAGS = 16,
    BLOCKING_TAGS = 256
};

static int near_code(const int *displacement, int ndim, int reach)
{
    int code = 0;
    for (int dim = 0; dim < COMM_MAX_DIMS; dim++) {
        if (abs(displacement[dim]) > (dim < ndim ? reach : 0))
            return -1;
        if (dim < ndim)
            code = code * (2 * reach + 1) + displacement[dim] + reach;
    }
    return code;
}

static int within(int64_t first, int64_t end, int64_t index)
{
    return first + index < end ? (int)(first + index) : -1;
}

static int displaced_tag(lc_key_t key, int64_t first, int64_t end)
{
    int displacement[COMM_MAX_DIMS];
    lc_key_displacement(key, displacement);
    int code = near_code(displacement, 4, 4);
    if (code < 0) {
        code = near_code(displacement, COMM_MAX_DIMS, 1);
        if (code < 0)
            return -1;
        code += NEAR_4D;
    }
    int64_t tags_that_fit = (end - first) / (NEAR_4D + NEAR_6D);
    return key.tag < tags_that_fit ? (int)(first + (int64_t)key.tag * (NEAR_4D + NEAR_6D) + code) : -1;
}

int lc_tag_of(const comm_t *comm, lc_key_t key)
{
    if (!comm->family->backend_matches || !comm->channel || key.context & (LC_KEY_SIZE_NOTE | LC_KEY_CHECKSUM))
        return -1;
    int64_t sixteenth = comm->family->limits.tags / 16;
    switch (LC_KEY_SPACE(key)) {
    case LC_SPACE_USER:
        return key.path ? displaced_tag(key, 4 * sixteenth, 16 * sixteenth)
                        : within(2 * sixteenth, 4 * sixteenth, key.tag);
    case LC_SPACE_LANE:
        return within(sixteenth, 2 * sixteenth, key.tag);
    case LC_SPACE_DECLARED:
        return within(BLOCKING_TAGS, sixteenth, key.tag);
    case LC_SPACE_BLOCKING:
        return within(SETUP_TAGS, BLOCKING_TAGS, key.tag);
    default:
        return (int)LC_KEY_SPACE(key);
    }
}

bool lc_key_of_tag(const comm_t *comm, int tag, lc_key_t *key)
{
    int sixteenth = comm->family->limits.tags / 16;
    *key = (lc_key_t){.tag = (uint32_t)(tag - 2 * sixteenth), .context = comm->context};
    if (tag < 4 * sixteenth)
        return tag >= 2 * sixteenth;
    int code = (tag - 4 * sixteenth) % (NEAR_4D + NEAR_6D);
    int ndim = code < NEAR_4D ? 4 : COMM_MAX_DIMS, reach = code < NEAR_4D ? 4 : 1;
    int displacement[COMM_MAX_DIMS];
    code %= NEAR_4D;
    for (int dim = ndim - 1; dim >= 0; dim--, code /= 2 * reach + 1)
        displacement[dim] = code % (2 * reach + 1) - reach;
    key->path = lc_displacement_digits(displacement, ndim);
    key->tag = (uint32_t)((tag - 4 * sixteenth) / (NEAR_4D + NEAR_6D));
    return true;
}

static bool reports_sizes(const lc_message_t *message)
{
    return LC_KEY_SPACE(message->key) == LC_SPACE_USER && !(message->key.context & LC_KEY_BODY);
}

static bool is_staged(const lc_message_t *message)
{
    return !lc_is_dense(&message->buffer) ||
           (!(message->flags & LC_SEND) && reports_sizes(message) && message->bytes < LC_SHORT_BYTES);
}

bool lc_tagged_takes_strides(const lc_message_t *send, const comm_buffer_t *buffer)
{
    const comm_t *comm = send->comm;
    const lc_place_t *places = comm->family->places;
    /* Only blocks that rise with gaps: Open MPI, for one, sends the wrong bytes at a stride of -1. */
    bool is_plain = buffer->block && buffer->block <= INT_MAX && buffer->count <= INT_MAX &&
                    buffer->stride > (ptrdiff_t)buffer->block;
    return comm->family->backend->start_strided && send->flags & LC_SEND && is_plain &&
           places[lc_global_rank(comm, send->rank)].host == places[comm_global_rank(comm)].host;
}

static lc_message_t *start_size_note(lc_message_t *message)
{
    lc_message_t *note = lc_message_part(message, 0, LC_BACKEND_ONLY, LC_KEY_SIZE_NOTE);
    message->extra->noted_bytes = message->bytes;
    lc_message_start(note, comm_contiguous(&message->extra->noted_bytes, sizeof message->extra->noted_bytes));
    return note;
}

static void fail_in_backend(lc_message_t *message, int status)
{
    lc_tagged_withdraw(message);
    lc_message_fail(message, status, "%s", comm_error());
}

static int declare_transfer(lc_message_t *message)
{
    const comm_backend_t *backend = message->comm->family->backend;
    bool is_send = message->flags & LC_SEND;
    COMM_TRY(backend->declare(message->comm->channel, is_send, message->rank, lc_tag_of(message->comm, message->key),
                              &message->extra->transfer));
    if (!is_send && LC_KEY_SPACE(message->key) == LC_SPACE_LANE && backend->trust_sizes)
        backend->trust_sizes(message->extra->transfer);
    return COMM_OK;
}

void lc_tagged_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    bool is_send = message->flags & LC_SEND;
    if (!is_send && message->key.context & LC_KEY_BODY && lc_match_arrived(message))
        return;
    lc_message_extra_t *extra = lc_message_extra(message);
    if (!extra)
        return;
    void *data = message->buffer.base;
    size_t bytes =
        !is_send && reports_sizes(message) && message->bytes < LC_SHORT_BYTES ? LC_SHORT_BYTES : message->bytes;
    bool strided = !lc_is_dense(&message->buffer) && lc_tagged_takes_strides(message, &message->buffer);
    if (is_staged(message) && !strided) {
        data = lc_message_staging(message, bytes);
        if (!data)
            return;
        if (is_send)
            lc_pack(data, &message->buffer, 0, bytes);
    }
    int status = extra->transfer ? COMM_OK : declare_transfer(message);
    if (status == COMM_OK)
        status = strided ? family->backend->start_strided(extra->transfer, &message->buffer)
                         : family->backend->start(extra->transfer, data, bytes);
    if (status != COMM_OK) {
        fail_in_backend(message, status);
        return;
    }
    extra->in_transfer = true;
    lc_list_append(&family->tagged, &message->link);
    if (is_send && reports_sizes(message) && bytes > LC_SHORT_BYTES)
        start_size_note(message);
}

static void finish(lc_message_t *message)
{
    bool fits = message->flags & LC_SEND || lc_fits(message, message->sent_bytes);
    if (fits && !(message->flags & LC_SEND) && is_staged(message))
        lc_unpack(&message->buffer, 0, message->extra->staging, message->sent_bytes);
    lc_message_complete(message, fits ? COMM_OK : COMM_ERR_LENGTH);
}

static void await_size_note(lc_message_t *message)
{
    const lc_message_t *note = &message->extra->parts[0];
    if (note->active)
        return;
    if (note->status != COMM_OK) {
        lc_compound_complete(message, note, COMM_OK);
        return;
    }
    lc_list_remove(&message->extra->compound_link);
    if (message->sent_bytes == SIZE_MAX)
        message->sent_bytes = message->extra->noted_bytes;
    finish(message);
}

/* Size notes come in the order of their messages, so they must be asked for in it. */
static bool follows_its_like(lc_family_t *family, const lc_message_t *receive)
{
    for (lc_list_t *node = family->tagged.next; node != &receive->link; node = node->next) {
        const lc_message_t *other = LC_CONTAINER(node, lc_message_t, link);
        if (other->peer == receive->peer && !(other->flags & LC_SEND) && lc_same_key(other->key, receive->key))
            return true;
    }
    return false;
}

static void advance(lc_family_t *family, lc_message_t *message)
{
    bool is_send = message->flags & LC_SEND;
    if (message->extra->in_transfer) {
        comm_backend_result_t result = {0};
        int status = family->backend->test(message->extra->transfer, &result);
        if (status != COMM_OK)
            fail_in_backend(message, status);
        if (status != COMM_OK || !result.done)
            return;
        message->extra->in_transfer = false;
        message->sent_bytes = is_send ? message->bytes : result.truncated ? SIZE_MAX : result.bytes;
    }
    bool noted = reports_sizes(message) && message->sent_bytes > LC_SHORT_BYTES;
    if (noted && !is_send && follows_its_like(family, message))
        return;
    lc_list_remove(&message->link);
    if (!noted) {
        finish(message);
        return;
    }
    if (!is_send)
        start_size_note(message);
    lc_compound_watch(message, await_size_note);
}

void lc_tagged_progress(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->tagged)
        advance(family, LC_CONTAINER(node, lc_message_t, link));
}

bool lc_tagged_cancel(lc_message_t *receive)
{
    lc_family_t *family = receive->comm->family;
    if (!family->backend->cancel(receive->extra->transfer)) {
        advance(family, receive);
        return false;
    }
    receive->extra->in_transfer = false;
    lc_list_remove(&receive->link);
    lc_message_complete(receive, COMM_OK);
    return true;
}

void lc_tagged_withdraw(lc_message_t *message)
{
    lc_list_remove(&message->link);
    lc_message_extra_t *extra = message->extra;
    if (!extra->transfer)
        return;
    if (!message->comm->family->backend->release(extra->transfer))
        lc_message_forsake_staging(message);
    extra->transfer = NULL;
    extra->in_transfer = false;
}
