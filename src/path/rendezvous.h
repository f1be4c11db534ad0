/* Messages within a host that are copied only once, because one end's buffer lies in shared memory.
 *
 * A send whose buffer is shared puts an offer in the ring, which says where its bytes are. A receive whose buffer is
 * shared publishes an invitation, which says where the bytes should go. Whichever end is inside a latcomm call first
 * claims the message and makes the copy, so neither depends on the other. A send with a private buffer uses an
 * invitation that it finds at its start. It can't wait for one, since the receive could then not finish unless the
 * sender called latcomm again.
 *
 * If neither end has claimed an offer after about as long as the copy would take, the sender retracts its offers. It
 * sends those messages through the ring, or through the backend if they would fill too much of the ring. So an offered
 * send depends on its receiver no more than any other send through shared memory does. */
#ifndef LC_RENDEZVOUS_H
#define LC_RENDEZVOUS_H

#include "path/paths.h"

/* The kinds of a ring's cells, in order: a whole message, the first fragment of a longer one, a later fragment, the
 * size of a message whose bytes travel outside the ring, and an offer. */
enum { LC_CELL_WHOLE, LC_CELL_FIRST, LC_CELL_MORE, LC_CELL_ANNOUNCEMENT, LC_CELL_OFFER };

/* Below this size, copying twice costs less than the cache lines that offers and invitations pass between the cores. */
enum { LC_SHORTEST_RENDEZVOUS = 16 << 10 };

static inline bool lc_suits_rendezvous(const lc_message_t *message)
{
    return message->bytes >= LC_SHORTEST_RENDEZVOUS && message->bytes <= COMM_ONE_COPY_LIMIT &&
           LC_KEY_SPACE(message->key) == LC_SPACE_USER && message->rank != message->comm->rank && !message->reference;
}

bool lc_lies_in_own_slice(const lc_family_t *family, const comm_buffer_t *buffer);

/* Tries to send a message with one copy. It either copies the bytes into the buffer of a receive that has invited them,
 * or offers the send's own buffer. Then it fills and publishes `cell`, which must be the ring's next free cell. Returns
 * false if there is no invitation to use and the send's buffer is private. */
bool lc_rendezvous_send(lc_family_t *family, lc_message_t *send, lc_cell_t *cell);

/* Completes the offered sends that the peer has copied. It copies the oldest remaining one itself if the peer has
 * invited it, and retracts the offers if they have gone unclaimed for too long. */
void lc_offers_progress(lc_family_t *family, lc_peer_t *peer);

/* Takes back the offers to this peer that nobody has claimed, and puts their sends back in the peer's `unsent` queue,
 * in order. Returns whether there were any. */
bool lc_offers_retract(lc_family_t *family, lc_peer_t *peer);

/* Waits up to a second for the peer to finish copying the offers that it has claimed. */
void lc_offers_settle(lc_family_t *family, lc_peer_t *peer);

bool lc_offer_is_retracted(const lc_cell_t *cell);
/* Returns whether the cell is an offer whose sender has already copied the bytes into the receive's buffer. */
bool lc_offer_is_copied(const lc_cell_t *cell);

/* Delivers the message of the offer in `cell`, the next cell from the peer, or skips the offer if it was retracted.
 * Returns false if the cell must be tried again later, because the sender has just claimed the offer or is still
 * copying, or because memory ran out. */
bool lc_offer_take(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const lc_cell_t *cell);

/* Publishes an invitation for a receive, so that the sender can copy straight into its buffer. Call it just after the
 * receive was posted. It does nothing unless the buffer is in shared memory and one of the invitations to that peer is
 * free. */
void lc_invite(lc_family_t *family, lc_message_t *receive);

/* Frees the invitations whose receives have been matched. Call it after taking each cell from the ring. */
void lc_invitations_sweep(lc_family_t *family, lc_peer_t *peer);

/* Takes back all invitations to this peer. It waits up to a second for a sender that is copying. */
void lc_invitations_revoke(lc_family_t *family, lc_peer_t *peer);

#endif
