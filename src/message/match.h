/* Matching of receives with messages, for the paths on which latcomm does it rather than the backend. */
#ifndef LC_MATCH_H
#define LC_MATCH_H

#include "message/peer.h"

/* A message that came before its receive was started. */
typedef struct lc_unexpected {
    lc_list_t link;
    lc_key_t key;
    size_t bytes;
    size_t stored;  /* the bytes in `data`; 0 if `announced` */
    bool announced; /* only its size has come; the body takes the backend, or is at `reference` */
    uint64_t reference;
    lc_reassembly_t *reassembly; /* while it is incomplete */
    _Alignas(16) char data[];
} lc_unexpected_t;

/* The oldest message with this key in a list, or NULL. */
static inline lc_message_t *lc_find_message(lc_list_t *list, lc_key_t key)
{
    for (lc_list_t *node = list->next; node != list; node = node->next)
        if (lc_same_key(LC_CONTAINER(node, lc_message_t, link)->key, key))
            return LC_CONTAINER(node, lc_message_t, link);
    return NULL;
}

lc_unexpected_t *lc_find_unexpected(lc_peer_t *peer, lc_key_t key);

/* Queues a message for a later receive; the caller fills `data`. NULL if out of memory. */
lc_unexpected_t *lc_unexpected_create(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced);
void lc_unexpected_free(lc_family_t *family, lc_peer_t *peer, lc_unexpected_t *unexpected);

/* Whether a receive accepts a message of this size. If not, it records the size for the error message. */
static inline bool lc_fits(lc_message_t *receive, size_t sent_bytes)
{
    receive->sent_bytes = sent_bytes;
    return sent_bytes == receive->bytes || (sent_bytes < receive->bytes && receive->flags & LC_ALLOW_SHORT);
}

/* Gives a started receive the oldest message that has arrived for it. False if there is none. */
bool lc_match_unexpected(lc_message_t *receive);

static inline void lc_match_post(lc_message_t *receive)
{
    lc_list_append(&receive->peer->posted, &receive->link);
    receive->peer->listeners[receive->path]++;
}

/* Takes a receive out of `posted`, if it is there. */
void lc_match_unpost(lc_message_t *receive);

/* Whether this peer has so many unexpected messages here that a path should leave further ones with their sender. */
static inline bool lc_match_is_swamped(const lc_family_t *family, const lc_peer_t *peer)
{
    enum { MOST_UNMATCHED_BYTES = 8 << 20 };
    return peer->unexpected_bytes > MOST_UNMATCHED_BYTES && !family->progress.is_stalled;
}

/* The three below return false if memory ran out; the receives from that peer have then failed. */

/* Delivers a message that has arrived whole. `data` may be the very `buffer` of the receive that it matches. */
bool lc_deliver(lc_family_t *family, lc_peer_t *peer, lc_key_t key, const comm_buffer_t *data, size_t bytes);

/* Delivers only the size of a message. Its body takes the backend if `reference` is 0, and is otherwise for the
 * receiver to fetch from there. */
bool lc_announce(lc_family_t *family, lc_peer_t *peer, lc_key_t key, size_t bytes, uint64_t reference);

/* Begins a message that comes in fragments. The caller either passes each to lc_reassembly_put or, with `dense`, writes
 * it to lc_reassembly_space itself and then calls lc_reassembly_advance. */
bool lc_reassembly_begin(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, lc_key_t key, size_t total,
                         bool dense);

void lc_reassembly_put(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, const void *data,
                       size_t bytes);
char *lc_reassembly_space(const lc_reassembly_t *reassembly);
void lc_reassembly_advance(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, size_t bytes);

/* Ends a reassembly, if open, whose rest will never come. */
void lc_reassembly_fail(lc_family_t *family, lc_peer_t *peer, lc_reassembly_t *reassembly, int status);

#endif
