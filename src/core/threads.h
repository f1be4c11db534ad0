/* Shares a family's copying among the program's threads. They are either the threads behind the parallel loop given to
 * comm_set_threads, or threads that have called comm_threads_help inside a parallel region. Either way, the rest of the
 * library only calls lc_threads_run. */
#ifndef LC_THREADS_H
#define LC_THREADS_H

#include "base/caches.h"
#include "base/error.h"

#include <stdatomic.h>

/* A family's threads. Initialize it to zeros. A meeting is the time from comm_threads_lead to comm_threads_dismiss.
 * During it the leading thread gives orders, and the helpers, which are the threads in comm_threads_help, carry them
 * out. */
typedef struct {
    int count; /* how many threads can share work at the moment; 0 if the calling thread is alone */
    comm_threads_t given;
    bool is_leading;
    uint16_t meeting; /* the number of the current meeting */
    int helper_count; /* how many helpers have joined the current meeting */
    /* How many waits are inside the user's idle hook. While any is, another thread may be using the family. */
    int idling_waits;

    /* The leading thread writes the next group of members, and the helpers read them. The gaps keep each group on cache
     * lines of its own. */
    char gap_before[2 * LC_LINE_BYTES];
    /* Changes with each new order to the helpers. The upper 16 bits hold the meeting's number, and the lower 16
     * alternate between 1 and 2. */
    atomic_uint order;
    atomic_uint helpers_asleep;
    comm_share_t share; /* the work to do; NULL dismisses the helpers */
    void *work;
    int status;

    /* The helpers write the next group of members, and the leading thread reads them. */
    char gap_between[2 * LC_LINE_BYTES];
    /* Records the helpers that have come to a meeting. The top 32 bits hold the sum of the hashes of their thread
     * numbers, the next 16 the meeting's number, and the lowest 16 how many helpers have come. */
    _Atomic uint64_t arrivals;
    atomic_int busy;    /* how many helpers have yet to carry out the latest order */
    atomic_int present; /* how many helpers have joined a meeting and may still touch this struct */
    atomic_uint leader_asleep;
    char gap_after[2 * LC_LINE_BYTES];

    char error[LC_ERROR_BYTES]; /* the text of comm_error() that dismissed helpers get if `status` is a failure */
} lc_threads_t;

/* Returns the size of the smallest copy that is worth sharing among threads. Waking and joining threads takes as long
 * as copying tens of kilobytes. */
static inline size_t lc_threads_min_bytes(const lc_threads_t *threads)
{
    return threads->given.min_bytes ? threads->given.min_bytes : (size_t)128 << 10;
}

/* Calls share(work, i) on the program's threads for each i from 0 to threads->count - 1, and returns when all calls are
 * done. threads->count must not be 0. */
void lc_threads_run(lc_threads_t *threads, comm_share_t share, void *work);

/* Dismisses the helpers if a meeting is still going on, and waits until all have left comm_threads_help. Call it before
 * the family is freed. */
void lc_threads_end(lc_threads_t *threads);

#endif
