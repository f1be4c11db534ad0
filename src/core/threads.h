/* The program's threads that share a family's copying: those behind its parallel loop, or those that have come to help
 * inside a parallel region. Either way, the library sees one call that runs a share on each and joins them. */
#ifndef LC_THREADS_H
#define LC_THREADS_H

#include "base/caches.h"
#include "base/error.h"

#include <stdatomic.h>

/* It starts as zeros. A meeting lasts from comm_threads_lead to comm_threads_dismiss. */
typedef struct {
    int count; /* of the threads that can share work at the moment; 0 if the calling thread is alone */
    comm_threads_t given;
    bool is_leading;
    uint16_t meeting; /* the number of the current meeting */
    int helper_count; /* of the threads that came to this one */
    int idling_waits; /* waits that are in the user's idle hook, during which any thread may be using the family */

    /* The leader writes these and the helpers read them. Gaps keep each group on cache lines of its own. */
    char gap_before[2 * LC_LINE_BYTES];
    /* Changes when the helpers have a new order: it holds the meeting's number, and below that 1 and 2 in turn. */
    atomic_uint order;
    atomic_uint helpers_asleep;
    comm_share_t share; /* the work to do; NULL dismisses the helpers */
    void *work;
    int status;

    /* The helpers write these and the leader reads them. */
    char gap_between[2 * LC_LINE_BYTES];
    /* From the top bit down: 32 bits with the sum of their hashes, the meeting's number, and how many have come. */
    _Atomic uint64_t arrivals;
    atomic_int busy;    /* helpers that have yet to carry out the latest order */
    atomic_int present; /* helpers that were let in, and may still touch this struct */
    atomic_uint leader_asleep;
    char gap_after[2 * LC_LINE_BYTES];

    char error[LC_ERROR_BYTES]; /* the sentence that goes with `status` */
} lc_threads_t;

/* The fewest bytes that are worth sharing. Waking and joining threads takes as long as copying tens of kilobytes. */
static inline size_t lc_threads_min_bytes(const lc_threads_t *threads)
{
    return threads->given.min_bytes ? threads->given.min_bytes : (size_t)128 << 10;
}

/* Runs shares 0 to count - 1, and returns when all are done. `count` must not be 0. */
void lc_threads_run(lc_threads_t *threads, comm_share_t share, void *work);

/* Comes before the family is freed. Dismisses any helpers that are still being led, and waits until all have left. */
void lc_threads_end(lc_threads_t *threads);

#endif
