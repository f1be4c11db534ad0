/* Matching of receives with messages, for the paths on which latcomm does it rather than the backend. */
#ifndef LC_MATCH_H
#define LC_MATCH_H

#include "core/family.h"

typedef struct lc_arrival {
    lc_list_t link;
    lc_key_t key;
    size_t bytes;
    size_t stored;  /* 0 if `announced` */
    bool announced; /* only its size has come; the body takes the backend, or is at `reference` */
    uint64_t reference;
    lc_inflow_t *inflow; /* while it is incomplete */
    _Alignas(16) char data[];
} lc_arrival_t;

static inline bool lc_same_key(lc_key_t a, lc_key_t b)
{
    return a.path == b.path && a.tag == b.tag && a.context == b.context;
}

/* The oldest in a list of messages, or NULL. */
static inline lc_message_t *lc_find_message(lc_list_t *list, lc_key_t key)
{
    for (lc_list_t *node = list->next; node != list; node = node->next)
        if (lc_same_key(LC_CONTAINER(node, lc_message_t, link)->key, key))
            return LC_CONTAINER(node, lc_message_t, link);
    return NULL;
}

lc_arrival_t *lc_find_arrival(lc_peer_t *peer, lc_key_t key);

/* Queues a message for a later receive; the caller fills `data`. NULL if out of memory. */
lc_arrival_t *lc_arrival_create(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, size_t bytes, bool announced);
void lc_arrival_free(lc_engine_t *engine, lc_peer_t *peer, lc_arrival_t *arrival);

/* Whether a receive takes a message of this size. Records the size for the report if not. */
static inline bool lc_fits(lc_message_t *receive, size_t sent_bytes)
{
    receive->sent_bytes = sent_bytes;
    return sent_bytes == receive->bytes || (sent_bytes < receive->bytes && receive->flags & LC_ALLOW_SHORT);
}

/* Gives a started receive the oldest message that has arrived for it. False if there is none. */
bool lc_match_arrived(lc_message_t *receive);

void lc_match_post(lc_message_t *receive);

/* Takes a receive out of `posted`, if it is there. */
void lc_match_unpost(lc_message_t *receive);

/* Whether a stream should leave unmatched messages with their sender, who is too far ahead. */
bool lc_match_is_swamped(const lc_engine_t *engine, const lc_peer_t *peer);

/* The three below return false if memory ran out; the receives from that peer have then failed. */

/* A message that is all there. */
bool lc_deliver(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, const comm_buffer_t *data, size_t bytes);

/* The size of a message whose body takes the backend if `reference` is 0, and is else for the receiver to fetch. */
bool lc_announce(lc_engine_t *engine, lc_peer_t *peer, lc_key_t key, size_t bytes, uint64_t reference);

/* A message that comes in pieces. With `dense`, lc_inflow_space gives a place for each. */
bool lc_inflow_begin(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, lc_key_t key, size_t total, bool dense);

void lc_inflow_put(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, const void *data, size_t bytes);
char *lc_inflow_space(const lc_inflow_t *inflow);
void lc_inflow_advance(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, size_t bytes);

/* Ends an inflow, if open, whose rest will never come. */
void lc_inflow_fail(lc_engine_t *engine, lc_peer_t *peer, lc_inflow_t *inflow, int status);

#endif
