/* A large message within a host. Its size goes through the ring, which keeps it in order with small messages of the
 * same key, and its body through the backend, which can finish it while one end is outside latcomm. */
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

/* A receiver sets `posts_early` for good before it first posts a body's receive early, and then looks at the ring. Both
 * ends write the word, so a sender that finds it clear knows that the receiver will see all its cells so far. */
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

/* False if the receive's message is in the ring already, and is known to have no body. */
static bool may_post_early(const lc_message_t *receive)
{
    lc_ring_pair_t ahead = receive->peer->ring;
    atomic_exchange(&ahead.in->posts_early, 1);
    for (const lc_cell_t *cell; (cell = lc_ring_pair_peek(&ahead)); ahead.received++)
        if (begins_message(cell, receive->key))
            return cell->kind != LC_CELL_FIRST && !lc_offer_is_copied(cell);
    return true;
}

/* A send that was offered goes from a copy. Its user, who was told that it takes shared memory, has made none. The copy
 * is the body's own staging buffer, which its path leaks if the backend won't let go of it. */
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

/* Posts the receive for the body before the size has come through the ring, so that the backend can finish it alone.
 * That is safe only if no earlier receive can claim the body. A receive's `moved` is 1 once this has been done. */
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

/* Called when a small message has matched a large receive. The backend's receive that was posted early for a body may
 * have caught the body of the next message. */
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
