/* What a rank keeps for each rank that it exchanges messages with. */
#ifndef LC_PEER_H
#define LC_PEER_H

#include "base/peer_copy.h"
#include "message/carrying.h"

/* A message that is coming in in pieces. */
typedef struct {
    bool open;
    lc_message_t *message; /* the receive that matched, if any */
    /* Where the bytes go if they don't go straight to `message`. With neither, they are dropped. */
    struct lc_unexpected *unexpected;
    size_t offset, total;
} lc_reassembly_t;

/* The messages between a rank and one peer that are copied only once. It belongs to src/path/rendezvous.c. */
typedef struct {
    lc_list_t offered;             /* sends, oldest first */
    uint64_t idle_since, activity; /* the family's `activity` counter has had this value since this time */
    lc_store_policies_t policies;  /* for copies into the peer's receives */
    bool leaves_copying; /* the peer shares a cache with this rank, so copying is left to it, as the faster end */
    unsigned used;       /* a bit for each of `invitations` */
    struct {
        lc_message_t *receive; /* NULL if the sender filled its buffer, and it was then withdrawn */
        char *saved;           /* in that case the buffer's contents, or NULL if memory ran out */
    } invitations[LC_INVITATIONS];
} lc_rendezvous_t;

typedef struct lc_peer {
    int rank;                     /* global */
    int listeners[LC_PATH_COUNT]; /* for each path, how many of the receives in `posted` expect their message on it */
    lc_list_t posted;             /* receives that nothing has matched */
    lc_list_t unexpected;         /* messages that no receive has matched */
    size_t unexpected_bytes;
    lc_list_t unsent; /* sends that wait for room in the ring or, if they go to this rank, for their receive */

    lc_ring_pair_t ring;
    lc_store_policies_t policies;
    lc_reassembly_t reassembly; /* from the ring */
    lc_list_t busy_link, link;
    lc_rendezvous_t rendezvous;

    struct lc_connection *connection; /* of envelopes */
    struct lc_checksums *checksums;   /* of checking mode */
} lc_peer_t;

lc_peer_t *lc_peer_create(lc_family_t *family, int global_rank);

/* A peer is made when first needed, so that memory grows with a rank's neighbours. NULL if out of memory. */
static inline lc_peer_t *lc_peer(lc_family_t *family, int global_rank)
{
    lc_peer_t *peer = family->messages->peers[global_rank];
    return peer ? peer : lc_peer_create(family, global_rank);
}

/* Its connection must be gone. */
void lc_peer_destroy(lc_family_t *family, lc_peer_t *peer);

/* Gives their rings to the peers that were made before shared memory became usable. */
void lc_peers_open_rings(lc_family_t *family);

#endif
