/* What a rank keeps for each rank that it exchanges messages with. */
#ifndef LC_PEER_H
#define LC_PEER_H

#include "base/peer_copy.h"
#include "message/carrying.h"

/* The state of a message that is arriving in fragments. */
typedef struct {
    bool open;
    lc_message_t *message; /* the receive that matched, if any */
    /* The entry that collects the bytes if they don't go straight into the buffer of `message`. If both pointers are
     * NULL, the bytes are dropped. */
    struct lc_unexpected *unexpected;
    size_t offset, total;
} lc_reassembly_t;

/* The state of the offers and invitations between this rank and one peer, by which a message is copied only once.
 * src/path/rendezvous.c manages it. */
typedef struct {
    lc_list_t offered; /* the sends that are on offer, oldest first */
    /* The family's activity counter has stood at `activity` since the time `idle_since`. This tells how long an offer
     * has waited with nothing happening. */
    uint64_t idle_since, activity;
    lc_store_policies_t policies; /* for copies into the buffers of the peer's receives */
    /* The peer shares a cache with this rank, which makes the receiver the faster end to copy. So this rank's sends
     * make an offer even if they are invited. */
    bool leaves_copying;
    unsigned used; /* bit i is set while invitations[i] is in use */
    struct {
        /* The receive that made the invitation. It is NULL if the invitation was revoked after the sender had claimed
         * it. */
        lc_message_t *receive;
        /* If `receive` is NULL, a copy of what the sender wrote into the receive's buffer. It is NULL if memory ran
         * out, or the sender never finished. */
        char *saved;
    } invitations[LC_INVITATIONS];
} lc_rendezvous_t;

typedef struct lc_peer {
    int rank;                     /* the peer's global rank */
    int listeners[LC_PATH_COUNT]; /* for each path, how many of the receives in `posted` expect their message on it */
    lc_list_t posted;             /* receives that nothing has matched */
    lc_list_t unexpected;         /* messages that no receive has matched */
    size_t unexpected_bytes;
    lc_list_t unsent; /* sends that wait for room in the ring or, if they go to this rank, for their receive */

    lc_ring_pair_t ring;
    lc_store_policies_t policies;
    lc_reassembly_t reassembly; /* the message that is arriving through the ring in fragments, if any */
    lc_list_t busy_link, link;
    lc_rendezvous_t rendezvous;

    struct lc_connection *connection; /* the stream of envelopes to and from the peer; NULL until it is needed */
    struct lc_checksums *checksums;   /* checking mode's records of the peer's messages; NULL until they are needed */
} lc_peer_t;

lc_peer_t *lc_peer_create(lc_family_t *family, int global_rank);

/* Returns the peer with this global rank, or NULL if out of memory. A peer is made when first needed, so that memory
 * grows only with the number of a rank's neighbours. */
static inline lc_peer_t *lc_peer(lc_family_t *family, int global_rank)
{
    lc_peer_t *peer = family->messages->peers[global_rank];
    return peer ? peer : lc_peer_create(family, global_rank);
}

/* Frees a peer. Its `connection` must have been destroyed first. */
void lc_peer_destroy(lc_family_t *family, lc_peer_t *peer);

/* Sets up the rings of the peers that were made before shared memory became usable. */
void lc_peers_open_rings(lc_family_t *family);

#endif
