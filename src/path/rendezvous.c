#include "path/rendezvous.h"

#include "base/clock.h"
#include "base/copy.h"

#include <assert.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* The states of an offer. The sender or the receiver claims an offer by a compare-and-swap from OFFERED, so only one of
 * them copies. */
enum { OFFERED, RECEIVER_COPIES, SENDER_COPIES, SENDER_COPIED, RETRACTED };

/* The phases of an invitation, which are kept in the low bits of its `state`. The higher bits count how often its entry
 * in the ring has been used, so that a sender can't claim a later invitation in the same entry by mistake. */
enum { FREE, OPEN, FILLING, FILLED, PHASES };

enum {
    /* The most cells that a sender looks back over to find which message an invitation is for. Every ring has more
     * cells than this. */
    LONGEST_LOOK_BACK = 32,
    /* The assumed speed of a copy, which sets how long an offer may stay unclaimed. */
    BYTES_PER_NANOSECOND = 8
};

#define SHORTEST_PATIENCE (5 * LC_MICROSECOND)

/* The contents of an invitation. They name the message that it is for: of the messages with `key` that begin at the
 * ring's cell `first_cell` or later, skip `earlier` and take the next. */
typedef union {
    struct {
        lc_key_t key;
        lc_shared_buffer_t buffer;
        uint32_t first_cell, earlier;
    };
    uint64_t words[6];
} terms_t;

_Static_assert(sizeof(terms_t) == sizeof(uint64_t[6]), "the words cover the terms");

bool lc_lies_in_own_slice(const lc_family_t *family, const comm_buffer_t *buffer)
{
    const lc_heap_t *heap = &family->shared.heap;
    uintptr_t first = (uintptr_t)buffer->base - (uintptr_t)family->shared.segment.base;
    uintptr_t last = first + (buffer->count - 1) * (uintptr_t)buffer->stride;
    return first >= heap->start && first < heap->top && first + buffer->block <= heap->top && last >= heap->start &&
           last < heap->top && last + buffer->block <= heap->top;
}

static lc_shared_buffer_t to_shared(const lc_ring_pair_t *ring, const comm_buffer_t *buffer)
{
    return (lc_shared_buffer_t){(uint64_t)((char *)buffer->base - ring->base), buffer->stride, (uint32_t)buffer->block,
                                (uint32_t)buffer->count};
}

static comm_buffer_t from_shared(const lc_ring_pair_t *ring, const lc_shared_buffer_t *buffer)
{
    return comm_strided(lc_segment_at(ring->segment, buffer->offset), buffer->block, buffer->count, buffer->stride);
}

static bool change(atomic_uint *state, unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(state, &from, to);
}

static lc_cell_t *sent_cell(const lc_ring_pair_t *ring, size_t position)
{
    return &ring->out->cells[position & ring->mask];
}

bool lc_offer_is_retracted(const lc_cell_t *cell)
{
    return cell->kind == LC_CELL_OFFER && atomic_load_explicit(&cell->offer.state, memory_order_relaxed) == RETRACTED;
}

bool lc_offer_is_copied(const lc_cell_t *cell)
{
    return cell->kind == LC_CELL_OFFER &&
           atomic_load_explicit(&cell->offer.state, memory_order_relaxed) == SENDER_COPIED;
}

/* Whether an invitation is meant for the send that has, or will have, the ring's cell at `position`. */
static bool is_for(const terms_t *terms, const lc_message_t *send, uint32_t position)
{
    const lc_ring_pair_t *ring = &send->peer->ring;
    if (!lc_same_key(terms->key, send->key) || send->bytes > (size_t)terms->buffer.block * terms->buffer.count ||
        position - terms->first_cell > LONGEST_LOOK_BACK || ring->sent - terms->first_cell > ring->mask)
        return false;
    uint32_t earlier = 0;
    for (uint32_t i = terms->first_cell; i != position; i++) {
        const lc_cell_t *cell = sent_cell(ring, i);
        earlier += cell->kind != LC_CELL_MORE && !memcmp(cell->key, &send->key, sizeof cell->key) &&
                   !lc_offer_is_retracted(cell);
    }
    return earlier == terms->earlier;
}

typedef struct {
    uint32_t index;
    unsigned state;
    terms_t terms; /* may be half rewritten, so it is trusted only if claiming the invitation finds `state` unchanged */
} found_invitation_t;

static bool find_invitation(const lc_message_t *send, uint32_t position, found_invitation_t *found)
{
    for (found->index = 0; found->index < LC_INVITATIONS; found->index++) {
        lc_invitation_t *invitation = &send->peer->ring.out->invitations[found->index];
        found->state = atomic_load_explicit(&invitation->state, memory_order_acquire);
        /* This invitation has never been used. A receiver always takes its lowest free one, so none of the later ones
         * has been used either. */
        if (!found->state)
            return false;
        if (found->state % PHASES != OPEN)
            continue;
        for (size_t i = 0; i < sizeof(terms_t) / sizeof(uint64_t); i++)
            found->terms.words[i] = atomic_load_explicit(&invitation->words[i], memory_order_acquire);
        if (is_for(&found->terms, send, position))
            return true;
    }
    return false;
}

/* Claims the invitation `found`, and copies the send into the buffer that it names. Returns false if the receiver has
 * revoked the invitation. */
static bool fill(lc_family_t *family, lc_message_t *send, const found_invitation_t *found)
{
    lc_peer_t *peer = send->peer;
    atomic_uint *state = &peer->ring.out->invitations[found->index].state;
    if (!change(state, found->state, found->state - OPEN + FILLING))
        return false;
    comm_buffer_t to = from_shared(&peer->ring, &found->terms.buffer);
    if (lc_is_dense(&to)) {
        lc_peer_copy_t copy;
        lc_peer_copy_begin(&copy, lc_store_policy_for(&peer->rendezvous.policies, &family->caches, send->bytes),
                           send->bytes);
        lc_pack_for_peer(&copy, to.base, &send->buffer, 0, send->bytes);
        if (lc_peer_copy_end(&copy))
            lc_store_fence();
    } else {
        lc_copy_buffer(&to, &send->buffer, send->bytes);
    }
    atomic_store_explicit(state, found->state - OPEN + FILLED, memory_order_release);
    return true;
}

static void complete(lc_message_t *send)
{
    send->flags &= ~LC_OFFERED;
    lc_list_remove(&send->link);
    lc_message_complete(send, COMM_OK);
}

bool lc_rendezvous_send(lc_family_t *family, lc_message_t *send, lc_cell_t *cell)
{
    lc_ring_pair_t *ring = &send->peer->ring;
    lc_rendezvous_t *self = &send->peer->rendezvous;
    found_invitation_t found;
    bool is_shared = lc_lies_in_own_slice(family, &send->buffer);
    lc_store_policy_t *policy = lc_store_policy_for(&self->policies, &family->caches, send->bytes);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a started message has its peer */
    self->leaves_copying = is_shared && policy && lc_store_policy_allows_lending(policy);
    /* No invitation is used while an earlier offer with this key is open. That offer could be retracted, and would then
     * arrive after this message. */
    bool filled = !self->leaves_copying && !lc_find_message(&self->offered, send->key) &&
                  find_invitation(send, ring->sent, &found) && fill(family, send, &found);
    if (!filled && !is_shared)
        return false;
    memcpy(cell->key, &send->key, sizeof send->key);
    cell->kind = LC_CELL_OFFER;
    cell->bytes = (uint32_t)send->bytes;
    atomic_store_explicit(&cell->offer.state, filled ? SENDER_COPIED : OFFERED, memory_order_relaxed);
    if (filled) {
        cell->offer.invitation = found.index;
        complete(send);
    } else {
        cell->offer.buffer = to_shared(ring, &send->buffer);
        send->moved = ring->sent;
        send->flags |= LC_OFFERED;
        lc_list_remove(&send->link);
        lc_list_append(&self->offered, &send->link);
    }
    lc_ring_pair_publish(ring, cell);
    family->progress.activity++;
    return true;
}

/* Completes the offered sends whose cells the peer has acknowledged. Returns the oldest send that is still on offer, or
 * NULL. That send's cell is unacknowledged, so it can't have been reused. */
static lc_message_t *complete_acknowledged(lc_family_t *family, lc_peer_t *peer)
{
    lc_ring_pair_t *ring = &peer->ring;
    lc_ring_pair_refresh(ring, &family->shared.bounce_pool);
    LC_LIST_EACH (node, &peer->rendezvous.offered) {
        lc_message_t *send = LC_CONTAINER(node, lc_message_t, link);
        if (ring->sent - (uint32_t)send->moved <= ring->sent - ring->acknowledged)
            return send;
        complete(send);
    }
    return NULL;
}

/* Copies an offered send into its receive's buffer, if an invitation has come since the offer was made. */
static bool copy_for_receiver(lc_family_t *family, lc_message_t *send, lc_cell_t *cell)
{
    found_invitation_t found;
    if (!find_invitation(send, (uint32_t)send->moved, &found) || !change(&cell->offer.state, OFFERED, SENDER_COPIES))
        return false;
    bool filled = fill(family, send, &found);
    cell->offer.invitation = found.index;
    atomic_store_explicit(&cell->offer.state, filled ? SENDER_COPIED : OFFERED, memory_order_release);
    lc_member_wake(send->peer->ring.member);
    if (filled)
        complete(send);
    return filled;
}

void lc_offers_progress(lc_family_t *family, lc_peer_t *peer)
{
    lc_rendezvous_t *self = &peer->rendezvous;
    lc_message_t *send = complete_acknowledged(family, peer);
    if (!send)
        return;
    lc_cell_t *cell = sent_cell(&peer->ring, send->moved);
    bool is_claimed = atomic_load_explicit(&cell->offer.state, memory_order_relaxed) != OFFERED;
    uint64_t now = lc_now();
    if (is_claimed || self->activity != family->progress.activity) {
        self->activity = family->progress.activity;
        self->idle_since = now;
    }
    uint64_t idle = family->progress.is_stalled ? UINT64_MAX : now - self->idle_since;
    if (!is_claimed && (!self->leaves_copying || idle > SHORTEST_PATIENCE) && copy_for_receiver(family, send, cell))
        return;
    if (idle > SHORTEST_PATIENCE + send->bytes / BYTES_PER_NANOSECOND)
        lc_offers_retract(family, peer);
}

bool lc_offers_retract(lc_family_t *family, lc_peer_t *peer)
{
    lc_list_t *offered = &peer->rendezvous.offered, *before = &peer->unsent;
    if (!lc_list_empty(before) && LC_CONTAINER(before->next, lc_message_t, link)->moved)
        before = before->next; /* a partly sent message stays first, since its fragments must be consecutive */
    bool any = false;
    /* Offers are retracted from the newest to the oldest. The receiver claims them in order, so once one turns out to
     * be claimed, all older ones are the receiver's to copy too. */
    for (complete_acknowledged(family, peer); !lc_list_empty(offered); any = true) {
        lc_message_t *send = LC_CONTAINER(offered->previous, lc_message_t, link);
        if (!change(&sent_cell(&peer->ring, send->moved)->offer.state, OFFERED, RETRACTED))
            break;
        send->moved = 0;
        send->flags ^= LC_OFFERED | LC_RETRACTED;
        lc_list_remove(&send->link);
        lc_list_append(before->next, &send->link);
    }
    return any;
}

/* Yields once, as one step of a short wait for a peer that is copying. Returns false if the wait should end: the peer
 * has died, or has taken so long that its process must be suspended. A suspended peer may still use the buffer when it
 * resumes. */
static bool wait_for_copy(lc_family_t *family, const lc_peer_t *peer, uint64_t began)
{
    sched_yield();
    if (!lc_segment_member_lives(&family->shared.segment, lc_member_index(family, peer->rank)))
        return false;
    bool is_late = lc_now() - began > LC_SECOND;
    family->backend.buffers_kept += is_late;
    return !is_late;
}

void lc_offers_settle(lc_family_t *family, lc_peer_t *peer)
{
    uint64_t began = lc_now();
    while (complete_acknowledged(family, peer) && wait_for_copy(family, peer, began))
        ;
}

static void free_invitation(lc_peer_t *peer, uint32_t index)
{
    atomic_uint *state = &peer->ring.in->invitations[index].state;
    atomic_store_explicit(state, atomic_load_explicit(state, memory_order_relaxed) / PHASES * PHASES + FREE,
                          memory_order_release);
    assert(peer->rendezvous.used & 1U << index);
    peer->rendezvous.used &= ~(1U << index);
}

static bool take_copied(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const lc_cell_t *cell)
{
    uint32_t index = cell->offer.invitation;
    const lc_message_t *receive = peer->rendezvous.invitations[index].receive;
    if (receive)
        return lc_deliver(family, peer, key, &receive->buffer, cell->bytes);
    char *saved = peer->rendezvous.invitations[index].saved;
    comm_buffer_t data = comm_contiguous(saved, cell->bytes);
    if (saved && !lc_deliver(family, peer, key, &data, cell->bytes))
        return false;
    lc_message_t *deprived = saved ? NULL : lc_find_message(&peer->posted, key);
    if (deprived)
        lc_message_abandon(deprived, COMM_ERR_MEMORY);
    free(saved);
    peer->rendezvous.invitations[index].saved = NULL;
    free_invitation(peer, index);
    return true;
}

bool lc_offer_take(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const lc_cell_t *cell)
{
    atomic_uint *state = (atomic_uint *)&cell->offer.state;
    unsigned seen = atomic_load_explicit(state, memory_order_acquire);
    if (seen == SENDER_COPIED)
        return take_copied(family, peer, key, cell);
    if (seen != OFFERED)
        return seen == RETRACTED;
    comm_buffer_t data = from_shared(&peer->ring, &cell->offer.buffer);
    __builtin_prefetch(data.base);
    if (!change(state, OFFERED, RECEIVER_COPIES))
        return false;
    if (lc_deliver(family, peer, key, &data, cell->bytes))
        return true;
    atomic_store(state, OFFERED);
    return false;
}

void lc_invite(lc_family_t *family, lc_message_t *receive)
{
    lc_peer_t *peer = receive->peer;
    uint32_t index = (uint32_t)__builtin_ctz(~peer->rendezvous.used);
    if (index == LC_INVITATIONS || !lc_lies_in_own_slice(family, &receive->buffer))
        return;
    terms_t terms = {
        .key = receive->key, .buffer = to_shared(&peer->ring, &receive->buffer), .first_cell = peer->ring.received};
    for (lc_list_t *node = peer->posted.next; node != &receive->link; node = node->next)
        terms.earlier += lc_same_key(LC_CONTAINER(node, lc_message_t, link)->key, receive->key);
    lc_invitation_t *invitation = &peer->ring.in->invitations[index];
    unsigned next_use = atomic_load_explicit(&invitation->state, memory_order_relaxed) + PHASES;
    for (size_t i = 0; i < sizeof(terms_t) / sizeof(uint64_t); i++)
        atomic_store_explicit(&invitation->words[i], terms.words[i], memory_order_release);
    atomic_store_explicit(&invitation->state, next_use + OPEN, memory_order_release);
    peer->rendezvous.invitations[index].receive = receive;
    peer->rendezvous.used |= 1U << index;
}

void lc_invitations_sweep(lc_family_t *family, lc_peer_t *peer)
{
    for (unsigned rest = peer->rendezvous.used; rest; rest &= rest - 1) {
        uint32_t index = (uint32_t)__builtin_ctz(rest);
        const lc_message_t *receive = peer->rendezvous.invitations[index].receive;
        if (receive && lc_list_empty(&receive->link))
            free_invitation(peer, index);
    }
    /* Cells are numbered in 32 bits, so an invitation that stayed open through 2^32 of them would seem recent again.
     * All invitations are therefore revoked every 2^31 cells. */
    if (peer->ring.received % (1U << 31) == (1U << 31) - 1)
        lc_invitations_revoke(family, peer);
}

void lc_invitations_revoke(lc_family_t *family, lc_peer_t *peer)
{
    for (unsigned rest = peer->rendezvous.used; rest; rest &= rest - 1) {
        uint32_t index = (uint32_t)__builtin_ctz(rest);
        const lc_message_t *receive = peer->rendezvous.invitations[index].receive;
        if (!receive)
            continue;
        atomic_uint *state = &peer->ring.in->invitations[index].state;
        unsigned use = atomic_load(state) / PHASES * PHASES;
        if (change(state, use + OPEN, use + FREE)) {
            free_invitation(peer, index);
            continue;
        }
        /* The sender has claimed this invitation, and is filling the buffer or has filled it. The cell in which the
         * sender says so may now match another receive, so the bytes are saved until that cell is read. */
        for (uint64_t began = lc_now(); atomic_load(state) == use + FILLING && wait_for_copy(family, peer, began);)
            ;
        char *saved = atomic_load(state) == use + FILLED ? malloc(receive->bytes) : NULL;
        if (saved)
            lc_pack(saved, &receive->buffer, 0, receive->bytes);
        peer->rendezvous.invitations[index].receive = NULL;
        peer->rendezvous.invitations[index].saved = saved;
    }
}
