/* Messages within a host that are copied only once, because a buffer lies in shared memory.
 *
 * A send whose buffer is shared puts an offer in the ring, which says where its bytes are. A receive whose buffer is
 * shared publishes an invitation, which says where they should go. Whichever end is in latcomm first claims the message
 * and makes the copy, so neither depends on the other. A send with a private buffer uses an invitation that it finds at
 * its start, but can't wait for one, since its receiver could then not finish alone.
 *
 * If neither end can copy for about as long as the copy would take, the sender retracts its offers and sends them
 * through the ring, or through the backend if they would fill too much of it. A send therefore needs its receiver no
 * more than any other in shared memory. */
#ifndef LC_RENDEZVOUS_H
#define LC_RENDEZVOUS_H

#include "path/paths.h"

/* The kinds of a ring's cells. */
enum { LC_CELL_WHOLE, LC_CELL_FIRST, LC_CELL_MORE, LC_CELL_ANNOUNCEMENT, LC_CELL_OFFER };

/* Below this size, copying twice costs less than the cache lines that offers and invitations pass between the cores. */
enum { LC_SHORTEST_RENDEZVOUS = 16 << 10 };

static inline bool lc_suits_rendezvous(const lc_message_t *message)
{
    return message->bytes >= LC_SHORTEST_RENDEZVOUS && message->bytes <= COMM_ONE_COPY_LIMIT &&
           LC_KEY_SPACE(message->key) == LC_SPACE_USER && message->rank != message->comm->rank && !message->reference;
}

bool lc_lies_in_own_slice(const lc_family_t *family, const comm_buffer_t *buffer);

/* Sends a message with one copy, into an invited buffer or as an offer, and publishes `cell`, the ring's next. Returns
 * false if neither end's buffer allows that. */
bool lc_rendezvous_send(lc_family_t *family, lc_message_t *send, lc_cell_t *cell);

/* Completes the offered sends that the peer has copied, and copies the oldest itself if the peer has invited it. It may
 * retract the others. */
void lc_offers_progress(lc_family_t *family, lc_peer_t *peer);

/* Takes back the offers that nobody has claimed, and queues their sends again, in order, as unsent. Returns whether
 * there were any. */
bool lc_offers_retract(lc_family_t *family, lc_peer_t *peer);

/* Waits up to a second for the peer to finish the offers that it has claimed. */
void lc_offers_settle(lc_family_t *family, lc_peer_t *peer);

bool lc_offer_is_retracted(const lc_cell_t *cell);
bool lc_offer_is_copied(const lc_cell_t *cell); /* by its sender */

/* Takes the offer in the ring's next cell, and delivers its message. Returns false if the sender is still copying it,
 * or if memory ran out. */
bool lc_offer_take(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const lc_cell_t *cell);

/* Call it just after the receive was posted. It does nothing unless its buffer is shared and an invitation is free. */
void lc_invite(lc_family_t *family, lc_message_t *receive);

/* Frees the invitations whose receives have been matched. Call it after taking each cell from the ring. */
void lc_invitations_sweep(lc_family_t *family, lc_peer_t *peer);

/* Takes back all invitations to this peer. It waits up to a second for a sender that is copying. */
void lc_invitations_revoke(lc_family_t *family, lc_peer_t *peer);

#endif
