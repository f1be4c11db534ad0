/* Copies into memory that another core has read, and will read next.
 *
 * Ordinary stores must first take each line from that core. Streaming stores don't, but the reader then fetches from
 * main memory. Which is faster depends on whether the two cores share a cache, by a factor of two either way, so each
 * link keeps a store policy, which times COMM_WAY_STORE against COMM_WAY_STREAM on the link's own copies. Such a trial
 * comes every 64 to 1,024 copies. Only x86 has streaming stores here; elsewhere every copy is plain. */
#ifndef LC_PEER_COPY_H
#define LC_PEER_COPY_H

#include "base/caches.h"
#include "comm.h"

/* The first copies aren't timed. Fresh memory takes some passes to settle in the caches, and until then ordinary stores
 * look slower than they are. */
enum { LC_WARM_UP_COPIES = 6 };

/* A trial makes four copies each way, and times the last two. A link alternates between two buffers, so the first two
 * still meet what the other way left in the caches. */
enum { LC_TRIAL_COPIES = 4, LC_COPIES_TO_ADAPT = LC_WARM_UP_COPIES + 2 * LC_TRIAL_COPIES };

/* The timings and the choice for copies of about one size to one peer. It starts as zeros. */
typedef struct {
    uint32_t turn, period; /* copies since the last trial began, and between trials */
    float fastest[2];      /* nanoseconds a byte: [0] with ordinary stores, [1] with streaming ones */
    bool streams;          /* the last trial's winner */
    uint8_t warm_ups;
    comm_way_t pinned; /* COMM_WAY_STORE or COMM_WAY_STREAM fixes the choice; with any other way it adapts */
} lc_store_policy_t;

typedef enum {
    LC_STORE_PLAIN,    /* as any local copy */
    LC_STORE_CACHED,   /* ordinary vector stores */
    LC_STORE_STREAMING /* non-temporal stores */
} lc_store_kind_t;

/* One copy in progress. */
typedef struct {
    lc_store_kind_t kind;
    lc_store_policy_t *timed; /* the policy that gets this copy's time, or NULL */
    uint64_t began;
    size_t bytes;
} lc_peer_copy_t;

/* Whether a copy is long enough for streaming to repay the fence that it needs. */
static inline bool lc_is_long_copy(const lc_caches_t *caches, size_t bytes)
{
    return bytes >= caches->first / 16;
}

/* One store policy for each class of sizes, for a peer whose copies vary in size. */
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

/* Begins a copy, and chooses its kind of stores. `policy` is NULL where the copy is short, or the reader is this
 * rank. */
static inline void lc_peer_copy_begin(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes)
{
    copy->kind = LC_STORE_PLAIN;
    copy->timed = NULL;
    if (policy)
        lc_peer_copy_choose(copy, policy, bytes);
}

/* Whether a face should be lent, which is when ordinary stores won the last trial and no other is due. The reader then
 * shares a cache with this core, and does better to read the source in place. A true answer counts as one copy, so that
 * the next trial still comes. */
bool lc_store_policy_allows_lending(lc_store_policy_t *policy);

/* Copies `count` blocks into dense memory. */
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

/* Begins, makes and ends a copy of contiguous bytes, with the fence if it needs one. */
void lc_copy_to_peer(lc_store_policy_t *policy, void *to, const void *from, size_t bytes);

#endif
