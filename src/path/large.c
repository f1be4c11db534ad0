/* Large messages within a host. A message's size goes through the ring, which keeps it in order with small messages of
 * the same key. Its bytes, the body, go through the backend, which can finish the transfer while one end is outside
 * latcomm. */
#include "base/copy.h"
#include "path/rendezvous.h"

#include <string.h>

static lc_message_t *body_of(lc_message_t *message)
{
    return lc_message_part(message, 0, LC_BACKEND_ONLY | LC_ALLOW_SHORT, LC_KEY_BODY);
}

static void await_body(lc_message_t *message)
{
    lc_message_t *body = body_of(message);
    if (body->active)
        return;
    bool fits = message->flags & LC_SEND || lc_fits(message, message->sent_bytes);
    if (message->flags & LC_RETRACTED)
        lc_message_return_staging(body);
    lc_compound_complete(message, body, fits ? COMM_OK : COMM_ERR_LENGTH);
}

static bool begins_message(const lc_cell_t *cell, lc_key_t key)
{
    return cell->kind != LC_CELL_MORE && !memcmp(cell->key, &key, sizeof key) && !lc_offer_is_retracted(cell);
}

/* A receiver may post the backend's receive for a body early, before the message's size has come through the ring.
 * Before it first does so, it sets the ring's `posts_early` flag, which is never cleared, and only then looks at the
 * ring. Both ends access the flag by an atomic read-modify-write. So a sender that finds it clear knows that the
 * receiver will see all the cells sent so far before it posts early. */
bool lc_large_must_take_ring(const lc_message_t *send)
{
    lc_ring_pair_t *ring = &send->peer->ring;
    lc_ring_pair_refresh(ring, &send->comm->family->shared.bounce_pool);
    for (uint32_t i = ring->acknowledged; i != ring->sent; i++) {
        const lc_cell_t *cell = &ring->out->cells[i & ring->mask];
        size_t bytes = cell->kind == LC_CELL_FIRST ? cell->total : cell->kind == LC_CELL_OFFER ? cell->bytes : 0;
        if (bytes > COMM_SHM_MESSAGE_LIMIT && begins_message(cell, send->key))
            return atomic_fetch_or(&ring->out->posts_early, 0);
    }
    return false;
}

/* Sets the ring's `posts_early` flag, and returns whether the backend's receive for a body may be posted now. It may
 * not if the ring shows that the message has no separate body, because it comes in fragments or its sender has already
 * copied it. */
static bool may_post_early(const lc_message_t *receive)
{
    lc_ring_pair_t ahead = receive->peer->ring;
    atomic_exchange(&ahead.in->posts_early, 1);
    for (const lc_cell_t *cell; (cell = lc_ring_pair_peek(&ahead)); ahead.received++)
        if (begins_message(cell, receive->key))
            return cell->kind != LC_CELL_FIRST && !lc_offer_is_copied(cell);
    return true;
}

/* Starts sending the body of a large message through the backend. If the send's offer was retracted, the body goes from
 * a copy. That is because a user who copies the sends that take the backend was told that this one takes shared memory,
 * and has made no copy of it. The copy is the body's own staging buffer, which the body's path leaks if the backend may
 * still use it after a withdrawal. */
void lc_large_send_body(lc_message_t *send)
{
    if (!lc_message_extra(send))
        return;
    lc_message_t *body = body_of(send);
    comm_buffer_t buffer = send->buffer;
    body->flags = (uint8_t)((body->flags & ~LC_LIBRARY_BUFFER) | (send->flags & LC_LIBRARY_BUFFER));
    if (send->flags & LC_RETRACTED) {
        buffer = comm_contiguous(lc_message_staging(body, send->bytes), send->bytes);
        if (!buffer.base) {
            lc_message_complete(send, COMM_ERR_MEMORY);
            return;
        }
        lc_pack(buffer.base, &send->buffer, 0, send->bytes);
        body->flags |= LC_LIBRARY_BUFFER;
    }
    lc_message_start(body, buffer);
    lc_compound_watch(send, await_body);
}

bool lc_large_goes_from_copy(const lc_message_t *send)
{
    if (send->active && send->path == LC_PATH_CHECKED)
        return lc_large_goes_from_copy(&send->extra->parts[LC_PAYLOAD]);
    return send->active && send->flags & LC_RETRACTED && send->extra && !lc_list_empty(&send->extra->compound_link);
}

/* Posts the backend's receive for a large message's body before the size has come through the ring, so that the backend
 * can finish the transfer without latcomm. That is safe only if no earlier receive can claim the body, so otherwise it
 * does nothing. It sets the receive's `moved` to 1 if it has posted. */
void lc_large_expect_body(lc_message_t *receive)
{
    if (receive->flags & LC_ALLOW_SHORT || lc_find_message(&receive->peer->posted, receive->key) ||
        !lc_message_extra(receive))
        return;
    lc_message_t *body = body_of(receive);
    if (body->path != LC_PATH_TAGGED || lc_find_unexpected(receive->peer, body->key) || !may_post_early(receive))
        return;
    lc_message_start(body, receive->buffer);
    receive->moved = 1;
}

void lc_large_body_follows(lc_message_t *receive, size_t bytes)
{
    if (!lc_message_extra(receive))
        return;
    receive->sent_bytes = bytes;
    if (!receive->moved)
        lc_message_start(body_of(receive), receive->buffer);
    lc_compound_watch(receive, await_body);
}

/* Called when a receive is matched with a message that has no separate body. If a backend receive was posted early for
 * a body, it is canceled. If it has already caught the body of a later message, that body is queued as unexpected. */
void lc_large_no_body_follows(lc_message_t *receive)
{
    if (receive->path != LC_PATH_SHM || !receive->moved)
        return;
    lc_message_t *body = body_of(receive);
    if (body->active && lc_tagged_cancel(body))
        return;
    bool whole = body->status == COMM_OK;
    lc_unexpected_t *caught =
        lc_unexpected_create(receive->comm->family, receive->peer, body->key, whole ? body->sent_bytes : 0, false);
    if (caught && whole)
        lc_pack(caught->data, &body->buffer, 0, caught->bytes);
    else if (caught)
        caught->bytes = SIZE_MAX;
}
