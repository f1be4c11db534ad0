/* Runs copy jobs on the host. */
#ifndef LC_BOX_RUN_H
#define LC_BOX_RUN_H

#include "grid/box_job.h"

/* In order. `for_peer` says that another core reads the result next. */
void lc_run_jobs(const lc_job_t *jobs, int count, char *const *buffers, bool for_peer);

/* Fills all that the jobs would write with bytes that are a NaN as float and as double. */
void lc_poison_jobs(const lc_job_t *jobs, int count, char *const *buffers);

#endif
