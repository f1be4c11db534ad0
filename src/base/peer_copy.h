/* Copies data into a buffer that a peer on another core reads. The buffer is reused, so its lines are usually still in
 * the reader's cache.
 *
 * Ordinary stores must first take each line from the reader's core. Streaming stores don't, but the reader must then
 * fetch the data from main memory. Either kind can be twice as fast as the other, depending on whether the two cores
 * share a cache. So the writer keeps a store policy for each connection to a peer. Every 64 to 1,024 copies the policy
 * runs a trial, which times ordinary stores (COMM_WAY_STORE) against streaming ones (COMM_WAY_STREAM) on the
 * connection's real copies. Streaming stores are implemented only for x86; elsewhere every copy is LC_STORE_PLAIN. */
#ifndef LC_PEER_COPY_H
#define LC_PEER_COPY_H

#include "base/caches.h"
#include "comm.h"

/* A policy doesn't time its first copies. Fresh memory takes some passes to settle in the caches, and until then
 * ordinary stores look slower than they are. */
enum { LC_WARM_UP_COPIES = 6 };

/* A trial makes four copies with each kind of store, and times only the last two of the four. A lane alternates between
 * two buffers, so the first two copies still find the caches as the previous kind of store left them. */
enum { LC_TRIAL_COPIES = 4, LC_COPIES_TO_ADAPT = LC_WARM_UP_COPIES + 2 * LC_TRIAL_COPIES };

/* A store policy: the timings, and the kind of store chosen, for copies of about one size to one peer. Initialise it to
 * zeros. */
typedef struct {
    /* `turn` counts the copies since the last trial began. `period` is the number of copies from one trial to the
     * next. */
    uint32_t turn, period;
    /* The best times measured, in nanoseconds per byte: [0] with ordinary stores, and [1] with streaming ones. */
    float fastest[2];
    bool streams; /* whether streaming stores won the last trial */
    uint8_t warm_ups;
    /* COMM_WAY_STORE or COMM_WAY_STREAM fixes the kind of store. With any other value, the trials choose it. */
    comm_way_t pinned;
} lc_store_policy_t;

typedef enum {
    LC_STORE_PLAIN,    /* the same loops as for a copy within one rank */
    LC_STORE_CACHED,   /* ordinary vector stores */
    LC_STORE_STREAMING /* non-temporal stores */
} lc_store_kind_t;

/* One copy in progress. */
typedef struct {
    lc_store_kind_t kind;
    lc_store_policy_t *timed; /* the policy in which this copy's time is recorded, or NULL if it isn't timed */
    uint64_t began;
    size_t bytes;
} lc_peer_copy_t;

/* Returns whether a copy is long enough that streaming stores can save more time than their fence costs. */
static inline bool lc_is_long_copy(const lc_caches_t *caches, size_t bytes)
{
    return bytes >= caches->first / 16;
}

/* One store policy for each class of sizes, for a peer whose copies vary in size. */
typedef struct {
    lc_store_policy_t by_size[3];
} lc_store_policies_t;

/* Returns the policy for a copy of this size, or NULL if the copy is too short for streaming stores. */
static inline lc_store_policy_t *lc_store_policy_for(lc_store_policies_t *policies, const lc_caches_t *caches,
                                                     size_t bytes)
{
    int size_class = (bytes >= caches->first / 4) + (bytes >= caches->first);
    return lc_is_long_copy(caches, bytes) ? &policies->by_size[size_class] : NULL;
}

void lc_peer_copy_choose(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes);

/* Begins a copy, and chooses its kind of stores by `policy`. Pass NULL for `policy` if the copy is short or this rank
 * is the reader; the copy is then LC_STORE_PLAIN. */
static inline void lc_peer_copy_begin(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes)
{
    copy->kind = LC_STORE_PLAIN;
    copy->timed = NULL;
    if (policy)
        lc_peer_copy_choose(copy, policy, bytes);
}

/* Returns whether a face should be lent instead of copied. That is so if ordinary stores won the last trial and the
 * next trial isn't due yet. Their win suggests that the reader shares a cache with this core, and so does better to
 * read the face in place. A true answer counts as one copy, so that the next trial still becomes due. On CPUs other
 * than x86 there are no trials, and the answer is always true. */
bool lc_store_policy_allows_lending(lc_store_policy_t *policy);

/* Copies `count` blocks into dense memory. */
void lc_peer_copy_blocks(const lc_peer_copy_t *copy, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                         size_t count);

void lc_peer_copy_stop_clock(const lc_peer_copy_t *copy);

/* Ends a copy. Returns whether the caller must call lc_store_fence before it tells the reader that the bytes are there.
 * One fence can serve many copies. */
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

/* Copies contiguous bytes to a peer in one call: it chooses the kind of stores, copies, and fences if necessary. */
void lc_copy_to_peer(lc_store_policy_t *policy, void *to, const void *from, size_t bytes);

#endif
