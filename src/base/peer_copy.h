/* Copies into memory that another core has read, and will read next.
 *
 * Ordinary stores must first take each line from that core. Streaming stores don't, but the reader then fetches from
 * main memory. Which is faster depends on whether the two cores share a cache, by a factor of two either way, so each
 * link times both now and then. The bytes are the same. */
#ifndef LC_PEER_COPY_H
#define LC_PEER_COPY_H

#include "base/caches.h"
#include "comm.h"

/* Fresh memory takes some passes to settle in the caches, and until then ordinary stores look slower than they are. */
enum { LC_WARM_UP_COPIES = 6, LC_COPIES_TO_ADAPT = LC_WARM_UP_COPIES + 8 };

/* What is known about copies of about one size to one peer. Starts as zeros. */
typedef struct {
    uint32_t turn, period;
    float fastest[2]; /* nanoseconds a byte, by `streams` */
    bool streams;
    uint8_t warm_ups;
    comm_way_t pinned; /* only COMM_WAY_STORE and COMM_WAY_STREAM pin it */
} lc_store_policy_t;

typedef enum { LC_STORE_PLAIN, LC_STORE_CACHED, LC_STORE_STREAMING } lc_store_kind_t;

typedef struct {
    lc_store_kind_t kind;
    lc_store_policy_t *timed; /* or NULL */
    uint64_t began;
    size_t bytes;
} lc_peer_copy_t;

/* A shorter copy doesn't repay the fence that streaming needs. */
static inline bool lc_is_long_copy(const lc_caches_t *caches, size_t bytes)
{
    return bytes >= caches->first / 16;
}

/* For a link whose copies vary in size. */
typedef struct {
    lc_store_policy_t by_size[3];
} lc_store_policies_t;

static inline lc_store_policy_t *lc_store_policy_for(lc_store_policies_t *policies, const lc_caches_t *caches,
                                                     size_t bytes)
{
    int size_class = (bytes >= caches->first / 4) + (bytes >= caches->first);
    return lc_is_long_copy(caches, bytes) ? &policies->by_size[size_class] : NULL;
}

void lc_peer_copy_choose(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes);

/* `policy` is NULL where the copy is short, or the reader is this rank. */
static inline void lc_peer_copy_begin(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes)
{
    copy->kind = LC_STORE_PLAIN;
    copy->timed = NULL;
    if (policy)
        lc_peer_copy_choose(copy, policy, bytes);
}

/* Whether the reader is near and no trial is due, so that it may as well read the source. That takes the copy's turn.
 */
bool lc_store_policy_allows_lending(lc_store_policy_t *policy);

/* `count` blocks into dense memory. */
void lc_peer_copy_blocks(const lc_peer_copy_t *copy, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                         size_t count);

void lc_peer_copy_stop_clock(const lc_peer_copy_t *copy);

/* Returns whether lc_store_fence must come before the store that publishes the bytes. One fence serves many copies. */
static inline bool lc_peer_copy_end(const lc_peer_copy_t *copy)
{
    if (copy->timed)
        lc_peer_copy_stop_clock(copy);
    return copy->kind == LC_STORE_STREAMING;
}

static inline void lc_store_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

/* A whole copy of contiguous bytes, with its fence. */
void lc_copy_to_peer(lc_store_policy_t *policy, void *to, const void *from, size_t bytes);

#endif
