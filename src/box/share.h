/* Shares copy jobs among a family's threads.
 *
 * Each large job is cut into one contiguous slice for each thread, always the same, and small jobs are dealt out whole.
 * So jobs run at the same time, and must not write the same memory. The exception is a job that adds and opens a piece:
 * it starts only when all before it are done, which gives every site its additions in the order of the list.
 *
 * This may call the program's parallel loop. So use it in the start, wait or test of the plan or request that owns the
 * jobs, and never from the progress thread or from within another call. */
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

/* Jobs that are put off so that the threads are woken once for all of them. */
typedef struct {
    lc_threads_t *threads;
    char *const *buffers; /* the entries that its jobs use must stay as they are until it has run */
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

/* Adds jobs to the batch, and may run some of those in it. `copy` is as for lc_run_jobs. */
void lc_batch_add(lc_batch_t *batch, const lc_job_t *jobs, int count, const lc_peer_copy_t *copy);

/* Runs what is left, and leaves the batch empty. The other threads' streaming stores are fenced. */
void lc_batch_run(lc_batch_t *batch);

/* As lc_run_jobs, with the family's threads if it has any. */
void lc_share_jobs(const comm_t *comm, const lc_job_t *jobs, int count, char *const *buffers,
                   const lc_peer_copy_t *copy);

#endif
