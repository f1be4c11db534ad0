/* Shares copy jobs among a family's threads.
 *
 * Each large job is cut into one contiguous slice for each thread, and a thread gets the same slice every time. Small
 * jobs go whole to one thread each. So different jobs run at the same time, and must not write the same memory. The
 * exception is a job with both `adds` and `opens_piece` set. It starts only when all earlier jobs are done, so every
 * site receives its additions in the order of the list.
 *
 * These functions may call the parallel loop that the user's program has registered. So call them only from the start,
 * wait or test of the plan or request that owns the jobs, and never from the progress thread or from within another
 * library call. */
#ifndef LC_BOX_SHARE_H
#define LC_BOX_SHARE_H

#include "box/run.h"
#include "core/family.h"

enum { LC_BATCH_SPANS = 32 };

typedef struct {
    const lc_job_t *jobs;
    int count;
    lc_store_kind_t stores;
} lc_batch_span_t;

/* A batch collects jobs to be run later, so that the threads are woken only once for all of them. */
typedef struct {
    lc_threads_t *threads;
    /* The jobs' table of addresses. The entries that they use must not change until the batch has run. */
    char *const *buffers;
    size_t bytes;
    int span_count;
    lc_batch_span_t spans[LC_BATCH_SPANS];
} lc_batch_t;

static inline bool lc_has_threads(const comm_t *comm)
{
    return __builtin_expect(comm->family->threads.count != 0, 0);
}

static inline void lc_batch_init(lc_batch_t *batch, const comm_t *comm, char *const *buffers)
{
    batch->threads = &comm->family->threads;
    batch->buffers = buffers;
    batch->bytes = 0;
    batch->span_count = 0;
}

/* Adds jobs to the batch. It may run the jobs collected so far, to make room or to keep additions in order. `copy` is
 * as for lc_run_jobs. */
void lc_batch_add(lc_batch_t *batch, const lc_job_t *jobs, int count, const lc_peer_copy_t *copy);

/* Runs the jobs that are still in the batch, and leaves it empty. The other threads fence their own streaming stores,
 * so the caller need fence only its own. */
void lc_batch_run(lc_batch_t *batch);

/* As lc_run_jobs, with the family's threads if it has any. */
void lc_share_jobs(const comm_t *comm, const lc_job_t *jobs, int count, char *const *buffers,
                   const lc_peer_copy_t *copy);

#endif
