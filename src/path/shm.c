/* Messages through the rings of shared memory: the sender copies in, the receiver copies out, and neither needs the
 * other to be in latcomm meanwhile. */
#include "base/copy.h"
#include "path/paths.h"

#include <string.h>

enum { CELL_WHOLE, CELL_FIRST, CELL_MORE, CELL_ANNOUNCEMENT };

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

/* Fills the cell with the next piece of a message. False if it must wait for a block. */
static bool fill(lc_family_t *family, lc_message_t *send, lc_cell_t *cell, bool *more)
{
    lc_ring_pair_t *ring = &send->peer->ring;
    size_t offset = send->moved ? send->moved - 1 : 0; /* `moved` is one ahead, so that 0 means not begun */
    size_t bytes = smaller(send->bytes - offset, LC_LARGEST_BLOCK);
    char *block = NULL;
    if (bytes > LC_CELL_BYTES) {
        /* A collective can't finish alone anyway, so it keeps no more in flight than the two cores' caches hold. */
        size_t window = 2 * family->caches.second;
        if (ring->bytes_in_flight >= window && LC_KEY_SPACE(send->key) != LC_SPACE_USER) {
            lc_ring_pair_refresh(ring, &family->shared.bounce_pool);
            if (ring->bytes_in_flight >= window)
                return false;
        }
        block = lc_ring_pair_stage(ring, &family->shared.bounce_pool, bytes);
        if (!block && ring->oldest)
            return false;
        if (!block) /* shared memory is full, so cells must do */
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
    cell->kind = send->moved ? CELL_MORE : *more ? CELL_FIRST : CELL_WHOLE;
    if (cell->kind == CELL_FIRST)
        cell->total = send->bytes;
    cell->in_block = block;
    cell->bytes = (uint32_t)bytes;
    send->moved = offset + bytes + 1;
    return true;
}

/* Whether all of it is now in the ring. */
static bool push(lc_family_t *family, lc_message_t *send)
{
    lc_ring_pair_t *ring = &send->peer->ring;
    for (bool more = true; more;) {
        lc_cell_t *cell = lc_ring_pair_vacant(ring, &family->shared.bounce_pool);
        if (!cell)
            return false;
        if (send->reference || lc_is_large(send->key, send->bytes)) {
            cell->kind = CELL_ANNOUNCEMENT;
            cell->total = send->bytes;
            cell->block = send->reference;
            more = false;
        } else if (!fill(family, send, cell, &more)) {
            return false;
        }
        memcpy(cell->key, &send->key, sizeof send->key);
        lc_ring_pair_publish(ring, cell);
        family->progress.activity++;
    }
    lc_list_remove(&send->link);
    if (lc_is_large(send->key, send->bytes) && !send->reference)
        lc_large_send_body(send);
    else
        lc_message_complete(send, COMM_OK);
    return true;
}

static bool take(lc_family_t *family, lc_peer_t *peer, const lc_cell_t *cell)
{
    lc_key_t key;
    memcpy(&key, cell->key, sizeof key);
    if (cell->kind != CELL_MORE && peer->reassembly.open)
        lc_reassembly_fail(family, peer, &peer->reassembly, COMM_ERR_PEER); /* its sender gave up half way */
    if (cell->kind == CELL_ANNOUNCEMENT)
        return lc_announce(family, peer, key, cell->total, cell->block);
    comm_buffer_t data = comm_contiguous(lc_ring_pair_data(&peer->ring, cell), cell->bytes);
    if (cell->kind == CELL_WHOLE)
        return lc_deliver(family, peer, key, &data, cell->bytes);
    if (cell->kind == CELL_FIRST && !lc_reassembly_begin(family, peer, &peer->reassembly, key, cell->total, false))
        return false;
    lc_reassembly_put(family, peer, &peer->reassembly, data.base, cell->bytes);
    return true;
}

/* Reads only while a receive wants something, so that a message ahead of its receive isn't copied aside. */
static void pull(lc_family_t *family, lc_peer_t *peer)
{
    for (int i = 0; i < CELLS_PER_ROUND && (peer->listeners[LC_PATH_SHM] || peer->reassembly.open); i++) {
        const lc_cell_t *cell = lc_ring_pair_peek(&peer->ring);
        if (!cell || (!peer->reassembly.open && lc_match_is_swamped(family, peer)) || !take(family, peer, cell))
            return;
        lc_ring_pair_consume(&peer->ring, cell);
        family->progress.activity++;
    }
}

void lc_shm_start(lc_message_t *message)
{
    lc_family_t *family = message->comm->family;
    lc_peer_t *peer = message->peer;
    if (message->flags & LC_SEND) {
        if (lc_list_empty(&peer->unsent) && push(family, message))
            return;
        lc_list_append(&peer->unsent, &message->link);
    } else if (lc_list_empty(&peer->unexpected) || !lc_match_unexpected(message)) {
        if (lc_is_large(message->key, message->bytes))
            lc_large_expect_body(message);
        if (message->active)
            lc_match_post(message);
    }
    lc_shm_watch(family, peer);
}

void lc_shm_progress(lc_family_t *family)
{
    LC_LIST_EACH (node, &family->messages->busy_peers) {
        lc_peer_t *peer = LC_CONTAINER(node, lc_peer_t, busy_link);
        if (!lc_list_empty(&peer->unsent)) {
            if (peer->rank == family->root->rank)
                lc_self_flush(family, peer);
            while (!lc_list_empty(&peer->unsent) && push(family, LC_CONTAINER(peer->unsent.next, lc_message_t, link)))
                ;
        }
        pull(family, peer);
        if (!peer->listeners[LC_PATH_SHM] && !peer->reassembly.open && lc_list_empty(&peer->unsent))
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
        if (cell->kind == CELL_MORE)
            continue;
        memcpy(key, cell->key, sizeof *key);
        *bytes = cell->kind == CELL_WHOLE ? cell->bytes : cell->total;
        return true;
    }
    return false;
}

void lc_shm_withdraw(lc_message_t *message)
{
    if (message->flags & LC_SEND)
        lc_list_remove(&message->link);
    else
        lc_match_unpost(message);
    if (message->peer->reassembly.message == message)
        message->peer->reassembly.message = NULL;
}
