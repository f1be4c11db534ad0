/* Runs copy jobs on the host. */
#ifndef LC_BOX_RUN_H
#define LC_BOX_RUN_H

#include "base/peer_copy.h"
#include "box/job.h"

/* Runs the jobs in order. `copy` says which kind of stores to use if they write a peer's memory; else it is NULL. */
void lc_run_jobs(const lc_job_t *jobs, int count, char *const *buffers, const lc_peer_copy_t *copy);

/* Fills all that the jobs would write with bytes that are a NaN as float and as double. */
void lc_poison_jobs(const lc_job_t *jobs, int count, char *const *buffers);

/* Touches each cache line that the jobs would copy from the buffer at `base`, by reading a byte or writing 0 to it. */
void lc_touch_sources(const lc_job_t *jobs, int count, char *base, bool writes);

#endif
