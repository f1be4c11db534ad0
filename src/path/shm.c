/* Messages through the rings of shared memory. The sender copies the bytes in, and the receiver copies them out.
 * Neither needs the other to be inside a latcomm call meanwhile. */
#include "base/copy.h"
#include "path/rendezvous.h"

#include <string.h>

enum { CELLS_PER_ROUND = 64 };

_Static_assert(sizeof(lc_key_t) == sizeof(((lc_cell_t *)0)->key), "a cell holds a key");

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void lc_shm_watch(lc_family_t *family, lc_peer_t *peer)
{
    if (lc_list_empty(&peer->busy_link))
        lc_list_append(&family->messages->busy_peers, &peer->busy_link);
}

/* Fills a cell of the ring with the next fragment of a send, and sets *more if further fragments remain. Returns false
 * if the send must wait for a bounce block. */
static inline __attribute__((always_inline)) bool fill(lc_family_t *family, lc_message_t *send, lc_cell_t *cell,
                                                       bool *more)
{
    lc_ring_pair_t *ring = &send->peer->ring;
    /* On this path `moved` is the number of bytes sent plus one, so that 0 means that the send hasn't begun. */
    size_t offset = send->moved ? send->moved - 1 : 0;
    size_t bytes = smaller(send->bytes - offset, LC_LARGEST_BLOCK);
    char *block = NULL;
    if (bytes > LC_CELL_BYTES) {
        /* The library's own messages, such as a collective's, can wait for the receiver, which has to be inside latcomm
         * for them anyway. So they keep no more bytes in flight than the two cores' second-level caches hold. */
        size_t window = 2 * family->caches.second;
        if (ring->bytes_in_flight >= window && LC_KEY_SPACE(send->key) != LC_SPACE_USER) {
            lc_ring_pair_refresh(ring, &family->shared.bounce_pool);
            if (ring->bytes_in_flight >= window)
                return false;
        }
        block = lc_ring_pair_stage(ring, &family->shared.bounce_pool, bytes);
        if (!block && ring->oldest)
            return false;
        if (!block) /* shared memory has no room for a bounce block, so the bytes travel in the cells themselves */
            bytes = send->moved ? LC_CELL_BYTES : 0;
    }
    if (block) {
        lc_peer_copy_t copy;
        lc_peer_copy_begin(&copy, lc_store_policy_for(&send->peer->policies, &family->caches, bytes), bytes);
        lc_pack_for_peer(&copy, block, &send->buffer, offset, bytes);
        if (lc_peer_copy_end(&copy))
            lc_store_fence();
        cell->block = (uint64_t)(block - ring->base);
    } else {
        lc_pack(cell->data, &send->buffer, offset, bytes);
    }
    *more = offset + bytes < send->bytes;
    cell->kind = send->moved ? LC_CELL_MORE : *more ? LC_CELL_FIRST : LC_CELL_WHOLE;
    if (cell->kind == LC_CELL_FIRST)
        cell->total = send->bytes;
    cell->in_block = block;
    cell->bytes = (uint32_t)bytes;
    send->moved = offset + bytes + 1;
    return true;
}

/* Puts as much of a queued send into the ring as there is room for. Returns true if the caller should go on with the
 * peer's `unsent` queue: the send has left the queue, or retracted offers have been put ahead of it. With `fills_ring`,
 * a large send whose offer was retracted goes through the ring even if that leaves little room for others. */
static __attribute__((noinline)) bool push(lc_family_t *family, lc_message_t *send, bool fills_ring)
{
    lc_peer_t *peer = send->peer;
    lc_ring_pair_t *ring = &peer->ring;
    lc_bounce_pool_t *pool = &family->shared.bounce_pool;
    lc_cell_t *cell = lc_ring_pair_vacant(ring, pool);
    if (!cell)
        return false;
    bool announces = false;
    if (!send->moved) {
        bool is_retracted = send->flags & LC_RETRACTED;
        if (!is_retracted && lc_suits_rendezvous(send) && lc_rendezvous_send(family, send, cell))
            return true;
        /* A retracted offer is sent again, so it would arrive after this message if it were retracted later. To keep
         * their order, an earlier offer with the same key is retracted first. */
        if (lc_find_message(&peer->rendezvous.offered, send->key) && lc_offers_retract(family, peer))
            return true;
        announces =
            send->reference || (lc_is_large(send->key, send->bytes) && !lc_large_must_take_ring(send) &&
                                !(is_retracted && (fills_ring || lc_ring_pair_is_roomy(ring, pool, send->bytes))));
    }
    for (bool more = !announces;;) {
        if (announces) {
            cell->kind = LC_CELL_ANNOUNCEMENT;
            cell->total = send->bytes;
            cell->block = send->reference;
        } else if (!fill(family, send, cell, &more)) {
            return false;
        }
        memcpy(cell->key, &send->key, sizeof send->key);
        lc_ring_pair_publish(ring, cell);
        family->progress.activity++;
        if (!more)
            break;
        cell = lc_ring_pair_vacant(ring, pool);
        if (!cell)
            return false;
    }
    lc_list_remove(&send->link);
    if (announces && !send->reference)
        lc_large_send_body(send);
    else
        lc_message_complete(send, COMM_OK);
    return true;
}

/* The fast path for the commonest send: a short one, which needs only one cell of the ring, with no other send queued
 * or on offer before it. Returns whether the send is done. */
static inline bool push_short(lc_family_t *family, lc_message_t *send)
{
    lc_peer_t *peer = send->peer;
    if (send->bytes >= LC_SHORTEST_RENDEZVOUS || send->reference || !lc_list_empty(&peer->unsent) ||
        !lc_list_empty(&peer->rendezvous.offered))
        return false;
    lc_cell_t *cell = lc_ring_pair_vacant(&peer->ring, &family->shared.bounce_pool);
    if (!cell)
        return false;
    bool more = false;
    if (!fill(family, send, cell, &more))
        return false;
    memcpy(cell->key, &send->key, sizeof send->key);
    lc_ring_pair_publish(&peer->ring, cell);
    if (!more)
        lc_message_complete(send, COMM_OK);
    return !more;
}

static void push_unsent(lc_family_t *family, lc_peer_t *peer)
{
    while (!lc_list_empty(&peer->unsent) && push(family, LC_CONTAINER(peer->unsent.next, lc_message_t, link), false))
        ;
}

static bool take(lc_family_t *family, lc_peer_t *peer, const lc_cell_t *cell)
{
    lc_key_t key;
    memcpy(&key, cell->key, sizeof key);
    if (cell->kind != LC_CELL_MORE && peer->reassembly.open)
        lc_reassembly_fail(family, peer, &peer->reassembly, COMM_ERR_PEER); /* that message's sender gave up half way */
    if (cell->kind == LC_CELL_OFFER)
        return lc_offer_take(family, peer, key, cell);
    if (cell->kind == LC_CELL_ANNOUNCEMENT)
        return lc_announce(family, peer, key, cell->total, cell->block);
    comm_buffer_t data = comm_contiguous(lc_ring_pair_data(&peer->ring, cell), cell->bytes);
    if (cell->kind == LC_CELL_WHOLE)
        return lc_deliver(family, peer, key, &data, cell->bytes);
    if (cell->kind == LC_CELL_FIRST && !lc_reassembly_begin(family, peer, &peer->reassembly, key, cell->total, false))
        return false;
    lc_reassembly_put(family, peer, &peer->reassembly, data.base, cell->bytes);
    return true;
}

/* Reads cells from a peer's ring, but only while a receive is posted for the ring or a message is partly read. So a
 * message that comes before its receive is started normally stays in the ring, and isn't copied an extra time. */
static void pull(lc_family_t *family, lc_peer_t *peer)
{
    for (int i = 0; i < CELLS_PER_ROUND && (peer->listeners[LC_PATH_SHM] || peer->reassembly.open); i++) {
        const lc_cell_t *cell = lc_ring_pair_peek(&peer->ring);
        if (!cell || (!peer->reassembly.open && lc_match_is_swamped(family, peer)) || !take(family, peer, cell))
            return;
        if (peer->rendezvous.used)
            lc_invitations_sweep(family, peer);
        lc_ring_pair_consume(&peer->ring, cell);
        if (peer->ring.oldest)
            lc_ring_pair_fetch_ahead(&peer->ring, &family->shared.bounce_pool);
        family->progress.activity++;
    }
}

void lc_shm_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    lc_peer_t *peer = message->peer;
    if (message->flags & LC_SEND) {
        if (push_short(family, message))
            return;
        message->flags &= ~LC_RETRACTED;
        bool is_first = lc_list_empty(&peer->unsent);
        lc_list_append(&peer->unsent, &message->link);
        if (is_first)
            push_unsent(family, peer);
        if (!message->active)
            return;
    } else if (lc_list_empty(&peer->unexpected) || !lc_match_unexpected(message)) {
        if (lc_is_large(message->key, message->bytes))
            lc_large_expect_body(message);
        if (message->active)
            lc_match_post(message);
        /* A buffer that the backend may be filling gets no invitation, or the sender could write it too. */
        if (lc_suits_rendezvous(message) && message->active && !message->moved)
            lc_invite(family, message);
    }
    lc_shm_watch(family, peer);
}

void lc_shm_progress(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->busy_peers) {
        lc_peer_t *peer = LC_CONTAINER(node, lc_peer_t, busy_link);
        if (!lc_list_empty(&peer->rendezvous.offered))
            lc_offers_progress(family, peer);
        if (!lc_list_empty(&peer->unsent)) {
            if (peer->rank == family->root->rank)
                lc_self_flush(family, peer);
            push_unsent(family, peer);
        }
        pull(family, peer);
        if (!peer->listeners[LC_PATH_SHM] && !peer->reassembly.open && lc_list_empty(&peer->unsent) &&
            lc_list_empty(&peer->rendezvous.offered))
            lc_list_remove(node);
    }
}

bool lc_shm_next_unread(const lc_peer_t *peer, uint32_t *cursor, lc_key_t *key, size_t *bytes)
{
    while (peer->ring.in) {
        lc_ring_pair_t ahead = peer->ring;
        ahead.received += (*cursor)++;
        const lc_cell_t *cell = lc_ring_pair_peek(&ahead);
        if (!cell)
            break;
        if (cell->kind == LC_CELL_MORE || lc_offer_is_retracted(cell))
            continue;
        memcpy(key, cell->key, sizeof *key);
        *bytes = cell->kind == LC_CELL_WHOLE || cell->kind == LC_CELL_OFFER ? cell->bytes : cell->total;
        return true;
    }
    return false;
}

/* Retracts the offers to a peer, sends their bytes through the ring if they fit, and waits for the copies that the peer
 * has begun. The bytes are still sent because a program may free a send that it never waited for, and any other send's
 * bytes would be in the ring by then. Other queued sends aren't pushed, because their buffers may lie in the stack
 * frame of a function that has returned. */
static void retract_offers(lc_family_t *family, lc_peer_t *peer)
{
    lc_offers_retract(family, peer);
    while (!lc_list_empty(&peer->unsent)) {
        lc_message_t *send = LC_CONTAINER(peer->unsent.next, lc_message_t, link);
        if (!(send->flags & LC_RETRACTED) ||
            !lc_ring_pair_has_room(&peer->ring, &family->shared.bounce_pool, send->bytes) || !push(family, send, true))
            break;
    }
    lc_offers_settle(family, peer);
}

void lc_shm_retract_offers(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->busy_peers) {
        lc_peer_t *peer = LC_CONTAINER(node, lc_peer_t, busy_link);
        if (!lc_list_empty(&peer->rendezvous.offered))
            retract_offers(family, peer);
    }
}

void lc_shm_withdraw(lc_message_t *message)
{
    lc_peer_t *peer = message->peer;
    if (message->flags & LC_OFFERED)
        retract_offers(message->comm->family, peer);
    if (message->flags & LC_SEND) {
        message->flags &= ~LC_OFFERED;
        lc_list_remove(&message->link);
    } else {
        /* An invitation says how many earlier posted receives have its key. Withdrawing this receive can change that
         * number, so all invitations to the peer are revoked. */
        lc_invitations_revoke(message->comm->family, peer);
        lc_match_unpost(message);
    }
    if (peer->reassembly.message == message)
        peer->reassembly.message = NULL;
}
