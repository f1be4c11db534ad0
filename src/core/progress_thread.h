/* The thread of COMM_PROGRESS, which advances a family's background tasks while the application computes.
 *
 * One lock guards the whole family. The application holds it from the start to the end of each public call, and the
 * thread for one round of tasks at a time, so no other code needs to know that there are two threads. */
#ifndef LC_PROGRESS_THREAD_H
#define LC_PROGRESS_THREAD_H

#include "core/communicator.h"

typedef struct lc_progress_thread lc_progress_thread_t;

/* Starts the progress thread if the settings ask for one. Call it before the family has any split or team, since those
 * copy the pointer to the thread. */
int lc_progress_thread_start(comm_t *root, const char *call);

/* Stops the progress thread, if there is one, and joins it. Tasks then advance only in waits and tests. Don't call it
 * while holding the lock through LC_ENTER. */
void lc_progress_thread_stop(comm_t *root);

/* Stops the progress thread if it still runs, and frees its state and the lock. No communicator of the family may be in
 * LC_ENTER during this call or pass through it afterwards. */
void lc_progress_thread_free(comm_t *root);

/* Has the thread call `prepare(value)` once, before its next round. Does nothing if there is no thread. */
void lc_progress_thread_prepare(const comm_t *comm, void (*prepare)(int), int value);

/* LC_ENTER uses these to take and release the family's lock, and they may nest. The outermost release wakes the
 * progress thread if there is work for it. */
void lc_progress_thread_exclude(lc_progress_thread_t *thread);
void lc_progress_thread_admit(lc_progress_thread_t *thread);

/* These go before and after the user's idle hook, during which other threads may use the family. The first releases the
 * lock however deeply it is nested, and returns that depth. The second takes the lock again at that depth. `thread` may
 * be NULL. */
int lc_progress_thread_step_out(lc_progress_thread_t *thread);
void lc_progress_thread_step_in(lc_progress_thread_t *thread, int depth);

static inline lc_progress_thread_t *lc_enter(const comm_t *comm)
{
    lc_progress_thread_t *thread = comm ? comm->progress_thread : NULL;
    if (__builtin_expect(thread != NULL, 0))
        lc_progress_thread_exclude(thread);
    return thread;
}

static inline void lc_leave(lc_progress_thread_t *const *thread)
{
    if (__builtin_expect(*thread != NULL, 0))
        lc_progress_thread_admit(*thread);
}

/* Holds the family's lock, and so keeps the progress thread from running, until the enclosing function returns. Every
 * public call that touches messages, tasks, the pool, shared memory, the backend or the counters begins with it. Uses
 * may nest, and `comm` may be NULL. */
#define LC_ENTER(comm)                                                                                                 \
    __attribute__((cleanup(lc_leave), unused)) lc_progress_thread_t *const lc_entered = lc_enter(comm)

#endif
