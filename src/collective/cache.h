/* A cache of the schedules of a communicator's recent blocking collectives. A solver repeats the same few calls, so the
 * schedule of each is built once, and its messages stay set up between calls. */
#ifndef LC_COLLECTIVE_CACHE_H
#define LC_COLLECTIVE_CACHE_H

#include "collective/describe.h"

enum { LC_CACHED_SCHEDULES = 8 };

typedef struct {
    /* The key by which lc_cache_find_shortcut finds this entry (see lc_shortcut_of), or 0 if it has none. */
    uint64_t shortcut;
    uint64_t last_used;
    /* The operation that the schedule was built for. Its kind is set to 0 if the schedule must not be reused. */
    lc_described_t described;
    lc_schedule_t schedule;
} lc_cached_t;

typedef struct {
    lc_cached_t recent[LC_CACHED_SCHEDULES];
    /* All collectives on long arrays or with a count per rank use this one entry, so that the cache holds the scratch
     * memory of only one of them. */
    lc_cached_t large;
    lc_cached_t sendrecv;
    uint64_t uses;   /* counts look-ups, and serves as the clock for `last_used` */
    uint64_t builds; /* counts the schedules built; only tests read it */
} lc_schedule_cache_t;

void lc_cache_init(lc_schedule_cache_t *cache, comm_t *comm);

/* Frees all the cached schedules. Returns false if the backend may still be using a buffer of one of them. */
bool lc_cache_release(lc_schedule_cache_t *cache);

/* Returns the schedule that a blocking call must pass to lc_describe, before it calls lc_cache_find. If `what` has a
 * count for each rank, the schedule is cleared first, because lc_describe may keep the blocks' offsets in its scratch
 * memory. */
lc_schedule_t *lc_cache_prepare(lc_schedule_cache_t *cache, const comm_collective_t *what);

/* Returns the cache entry for the operation `described`. If no entry can be reused, this builds a new schedule in place
 * of an old one. */
lc_cached_t *lc_cache_find(lc_schedule_cache_t *cache, const lc_described_t *described);

/* Empties a cache entry and frees its schedule. Returns false if the backend may still be using one of its buffers. */
bool lc_cache_evict(lc_cached_t *cached);

/* Returns a key made from the arguments of a short allreduce. A repeated call finds its schedule by this key, and so
 * skips checking its arguments again. `type` and `op` need not be valid. */
static inline uint64_t lc_shortcut_of(uint16_t count, comm_type_t type, comm_op_t op)
{
    return ((unsigned)type | (unsigned)op) > UINT8_MAX ? UINT64_MAX : (uint64_t)count << 17 | type << 9 | op << 1 | 1;
}

static inline lc_cached_t *lc_cache_find_shortcut(lc_schedule_cache_t *cache, uint64_t shortcut)
{
    for (lc_cached_t *cached = cache->recent; cached < cache->recent + LC_CACHED_SCHEDULES; cached++)
        if (cached->shortcut == shortcut) {
            cached->last_used = ++cache->uses;
            return cached;
        }
    return NULL;
}

#endif
