/* The thread of COMM_PROGRESS, which advances a family's background tasks while the application computes.
 *
 * One lock guards the whole family. The application holds it from the start to the end of each public call, and the
 * thread for one round of tasks at a time, so no other code needs to know that there are two threads. */
#ifndef LC_PROGRESS_THREAD_H
#define LC_PROGRESS_THREAD_H

#include "core/communicator.h"

typedef struct lc_progress_thread lc_progress_thread_t;

/* Starts the thread if the settings ask for it. No split or team exists yet. */
int lc_progress_thread_start(comm_t *root, const char *call);

/* Does nothing if there is no thread. Call it outside LC_ENTER. Tasks advance only in waits and tests afterwards. */
void lc_progress_thread_stop(comm_t *root);

/* Frees what is left of the thread, once no communicator of the family will be entered again. */
void lc_progress_thread_free(comm_t *root);

/* Has the thread call `prepare(value)` once, before its next round. Does nothing if there is no thread. */
void lc_progress_thread_prepare(const comm_t *comm, void (*prepare)(int), int value);

/* Take and release the lock, for LC_ENTER. The release wakes the thread if there is work for it. */
void lc_progress_thread_exclude(lc_progress_thread_t *thread);
void lc_progress_thread_admit(lc_progress_thread_t *thread);

/* Release the lock fully before the user's idle hook, in which other threads may use the family, and retake it after.
 * `thread` may be NULL. */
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

/* Keeps the thread out until the enclosing function returns. Every public call that touches messages, tasks, the pool,
 * shared memory, the backend or the counters begins with it. Calls may nest, and `comm` may be NULL. */
#define LC_ENTER(comm)                                                                                                 \
    __attribute__((cleanup(lc_leave), unused)) lc_progress_thread_t *const lc_entered = lc_enter(comm)

#endif
