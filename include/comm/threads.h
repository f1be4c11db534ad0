/* Threads: let a rank's threads share the copying of its halo plans, shifts, gathers and redistributions.
 *
 * latcomm starts no threads for this, and uses the program's. Outside a parallel region, comm_set_threads tells it how
 * to reach them. Inside one, all threads call latcomm together: see comm_threads_lead. comm_openmp.h has both forms
 * ready for OpenMP.
 *
 * Only the thread that makes a call talks to the backend, so MPI_THREAD_FUNNELED is enough. The others only copy, and
 * only during a plan's or a request's own start, wait or test. Results are the same bits on any number of threads, and
 * ranks need not agree on that number. Plain messages, collectives and fields on a GPU make no use of the threads.
 *
 * While no thread is in another call of the family, any number may ask a plan for its ghosts, views, sites and send
 * buffers at once. */
#ifndef COMM_THREADS_H
#define COMM_THREADS_H

#include "base.h"

enum { COMM_MAX_THREADS = 16384 };

/* A function of latcomm's that does share number `index` of the copying that `work` describes. It calls nothing of the
 * program's, and never waits for another share. */
typedef void (*comm_share_t)(void *work, int index);

/* The program's parallel loop, which latcomm calls. It must call share(work, i) once for each i from 0 to count - 1, in
 * any order and on any threads, and return when all have returned. Caches are used best if thread i always takes share
 * i. */
typedef void (*comm_parallel_for_t)(comm_share_t share, void *work, int count, void *arg);

typedef struct {
    size_t size;
    /* The program's parallel loop. If it is NULL, `count` must be at most 1, and a call copies on its own thread alone,
     * unless it is made under comm_threads_lead. */
    comm_parallel_for_t run;
    void *arg;  /* is passed to `run` */
    int count;  /* how many threads `run` uses; default 1 */
    int unused; /* leave it 0 */
    /* Fewer bytes than this are copied by the calling thread alone, inside a parallel region too. The bytes of faces
     * that are copied at the same time are added up. The default is 128 KiB. */
    size_t min_bytes;
} comm_threads_t;

#define COMM_THREADS(...) ((comm_threads_t){.size = sizeof(comm_threads_t), __VA_ARGS__})

/* Tells latcomm which threads may share its copying. That applies to all plans and requests of the family, from their
 * next call on. NULL goes back to one thread. If `count` is over 1, `run` is tried once here, and refused if it doesn't
 * run every share once. A family from comm_clone starts with one thread. */
COMM_API int comm_set_threads(comm_t *comm, const comm_threads_t *threads);

/* Inside a parallel region, `count` threads make a call together like this:
 *
 *     if (thread == 0) {
 *         status = comm_threads_lead(comm, count);
 *         if (status == COMM_OK)
 *             status = comm_halo_start(halo, field);
 *         status = comm_threads_dismiss(comm, status);
 *     } else {
 *         status = comm_threads_help(comm, thread, count);
 *     }
 *
 * COMM_TOGETHER says the same in one line. Thread 0 may make any calls of the family in between, but for
 * comm_set_threads, comm_threads_lead and comm_finalize. comm_finalize may directly follow comm_threads_dismiss, and
 * waits for the other threads to return. The lead and the dismissal are both barriers: thread 0 sees all that the
 * others wrote before they came to help, and they see all that was written before their dismissal. The threads must
 * really run at once.
 *
 * comm_threads_lead returns once the others are in comm_threads_help. It fails with COMM_ERR_TIMEOUT if some stay away
 * for longer than the family's timeout, and with COMM_ERR_MISMATCH if their thread numbers aren't 1 to count - 1.
 * comm_threads_dismiss must follow even then, to release the threads that did come. */
COMM_API int comm_threads_lead(comm_t *comm, int count);

/* Ends what comm_threads_lead began, and lets the other threads return from comm_threads_help. This call and
 * comm_threads_help both return `status`. If that is a failure, the other threads also get this thread's
 * comm_error(). */
COMM_API int comm_threads_dismiss(comm_t *comm, int status);

/* Helps with thread 0's copying until comm_threads_dismiss. `thread` is from 1 to count - 1. It may be called while
 * thread 0 uses the family. */
COMM_API int comm_threads_help(comm_t *comm, int thread, int count);

/* Makes `call` on thread 0 while the other threads help with its copying, and gives its status on all `count` threads.
 * Only thread 0 evaluates `call`, so what it writes to must be shared for the others to read it. The other arguments
 * are evaluated more than once. */
#define COMM_TOGETHER(comm, thread, count, call)                                                                       \
    ((thread) ? comm_threads_help(comm, thread, count)                                                                 \
              : comm_threads_dismiss(comm, __extension__({                                                             \
                                         int comm_lead_status = comm_threads_lead(comm, count);                        \
                                         comm_lead_status == COMM_OK ? (call) : comm_lead_status;                      \
                                     })))

#endif
