/* Matching of receives with messages, for the paths on which latcomm does it rather than the backend. */
#ifndef LC_MATCH_H
#define LC_MATCH_H

#include "message/peer.h"

/* A message that came before its receive was started. */
typedef struct lc_unexpected {
    lc_list_t link;
    lc_key_t key;
    size_t bytes;
    size_t stored; /* how many bytes `data` has room for; 0 if `announced` */
    /* Only the message's size has come. Its bytes follow through the backend or, if `reference` isn't 0, are for the
     * receiver to fetch: see lc_message_send_reference. */
    bool announced;
    uint64_t reference;
    lc_reassembly_t *reassembly; /* set while more fragments of the message are to come, and NULL otherwise */
    _Alignas(16) char data[];
} lc_unexpected_t;

/* Returns the oldest message in `list` that has this key, or NULL. */
static inline lc_message_t *lc_find_message(lc_list_t *list, lc_key_t key)
{
    for (lc_list_t *node = list->next; node != list; node = node->next)
        if (lc_same_key(LC_CONTAINER(node, lc_message_t, link)->key, key))
            return LC_CONTAINER(node, lc_message_t, link);
    return NULL;
}

lc_unexpected_t *lc_find_unexpected(lc_peer_t *peer, lc_key_t key);

/* Adds an entry to the peer's unexpected messages, and returns it for the caller to fill its `data`. Returns NULL if
 * out of memory. */
lc_unexpected_t *lc_unexpected_create(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced);
void lc_unexpected_free(lc_family_t *family, lc_peer_t *peer, lc_unexpected_t *unexpected);

/* Returns whether a receive accepts a message of `sent_bytes`. Either way the size is recorded in the receive, so that
 * an error can name it. */
static inline bool lc_fits(lc_message_t *receive, size_t sent_bytes)
{
    receive->sent_bytes = sent_bytes;
    return sent_bytes == receive->bytes || (sent_bytes < receive->bytes && receive->flags & LC_ALLOW_SHORT);
}

/* Matches a started receive with the oldest unexpected message that has its key. Returns false if there is none. */
bool lc_match_unexpected(lc_message_t *receive);

static inline void lc_match_post(lc_message_t *receive)
{
    lc_list_append(&receive->peer->posted, &receive->link);
    receive->peer->listeners[receive->path]++;
}

/* Takes a receive out of its peer's list of posted receives, if it is there. */
void lc_match_unpost(lc_message_t *receive);

/* Returns whether this peer's unexpected messages take so much memory that a path should take in no more of them. The
 * limit is lifted while a wait makes no progress, since that wait's message may lie behind them. */
static inline bool lc_match_is_swamped(const lc_family_t *family, const lc_peer_t *peer)
{
    enum { MOST_UNMATCHED_BYTES = 8 << 20 };
    return peer->unexpected_bytes > MOST_UNMATCHED_BYTES && !family->progress.is_stalled;
}

/* The next three functions hand an incoming message to the oldest posted receive with its key, or else queue it as
 * unexpected. They return false if memory ran out, and all receives posted for that peer have then failed. */

/* Delivers a message that has arrived whole. `data` may point to the matching receive's own `buffer` member, and
 * nothing is copied then. */
bool lc_deliver(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const comm_buffer_t *data, size_t bytes);

/* Delivers only the size of a message. If `reference` is 0, the message's bytes follow through the backend. Otherwise
 * `reference` tells the receiver where to fetch them. */
bool lc_announce(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, uint64_t reference);

/* Begins to deliver a message of `total` bytes that comes in fragments. The caller passes each fragment to
 * lc_reassembly_put. Or it sets `dense`, which guarantees a contiguous destination, writes each fragment to
 * lc_reassembly_space itself, and then calls lc_reassembly_advance. */
bool lc_reassembly_begin(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, lc_key_t key, size_t total,
                         bool dense);

void lc_reassembly_put(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, const void *data,
                       size_t bytes);
char *lc_reassembly_space(const lc_reassembly_t *reassembly);
void lc_reassembly_advance(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, size_t bytes);

/* Gives up a message whose remaining fragments will never come, and fails its receive, if any, with `status`. It does
 * nothing if the reassembly isn't open. */
void lc_reassembly_fail(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, int status);

#endif
