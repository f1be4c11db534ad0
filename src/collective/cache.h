/* The schedules of a communicator's recent blocking collectives. A solver repeats a few calls, and each of them is
 * built once and keeps its messages declared. */
#ifndef LC_COLLECTIVE_CACHE_H
#define LC_COLLECTIVE_CACHE_H

#include "collective/describe.h"

enum { LC_CACHED_SCHEDULES = 8 };

typedef struct {
    uint64_t shortcut; /* see lc_shortcut_of; 0 if there is none */
    uint64_t last_used;
    lc_described_t described; /* what the schedule was built for; its kind is 0 if the schedule can't be reused */
    lc_schedule_t schedule;
} lc_cached_t;

typedef struct {
    lc_cached_t recent[LC_CACHED_SCHEDULES];
    lc_cached_t
        /* Collectives on long arrays or with a count per rank share this entry, so that only one's scratch memory is
         * held. */
        large;
    lc_cached_t sendrecv;
    uint64_t uses;
    uint64_t builds; /* for tests */
} lc_schedule_cache_t;

void lc_cache_init(lc_schedule_cache_t *cache, comm_t *comm);

/* Returns false if the backend may still use a buffer of one of the schedules. */
bool lc_cache_release(lc_schedule_cache_t *cache);

/* Returns the schedule to pass to lc_describe. If `what` has a count for each rank, lc_describe keeps the blocks'
 * offsets in that schedule's scratch memory. */
lc_schedule_t *lc_cache_prepare(lc_schedule_cache_t *cache, const comm_collective_t *what);

/* Returns the entry for the operation, after building its schedule if need be. */
lc_cached_t *lc_cache_find(lc_schedule_cache_t *cache, const lc_described_t *described);

/* Frees an entry's schedule, as lc_schedule_release does. */
bool lc_cache_evict(lc_cached_t *cached);

/* Returns a key made from a short allreduce's arguments, by which a repeated call finds its schedule and skips their
 * checks. `type` and `op` need not be valid. */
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
