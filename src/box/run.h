/* Runs copy jobs on the host. */
#ifndef LC_BOX_RUN_H
#define LC_BOX_RUN_H

#include "base/peer_copy.h"
#include "box/job.h"

/* Runs the jobs in order, with `buffers` as their table of addresses. If the jobs write a peer's memory, `copy` says
 * which kind of stores to use. Otherwise `copy` is NULL. */
void lc_run_jobs(const lc_job_t *jobs, int count, char *const *buffers, const lc_peer_copy_t *copy);

/* Fills all the memory that the jobs would write with bytes that read as NaN, both as float and as double. */
void lc_poison_jobs(const lc_job_t *jobs, int count, char *const *buffers);

/* Touches each cache line that the jobs would read if their source buffer were at `base`. It writes 0 to one byte of
 * each line if `writes` is set, and otherwise reads one byte. */
void lc_touch_sources(const lc_job_t *jobs, int count, char *base, bool writes);

#endif
