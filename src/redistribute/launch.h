/* Runs a list of jobs on the GPU in one launch of the halo plans' kernel. */
#ifndef LC_LAUNCH_H
#define LC_LAUNCH_H

#include "box/layout.h"

typedef struct lc_launch lc_launch_t;

/* Copies a list of at least one job to the GPU, ready for lc_launch_run. `buffer_count` is the length of the table of
 * addresses that the jobs will run with. Free *launch even after a failure. */
int lc_launch_create(comm_t *comm, const char *call, const lc_job_list_t *jobs, int buffer_count, lc_launch_t **launch);

/* Refuses device memory that this rank's GPU doesn't own. */
int lc_launch_admit(const comm_t *comm, const char *call, const void *array);

/* Runs the jobs after the work already queued on the legacy default stream, and returns when they are done. `buffers`
 * is their table of addresses, which must be device or pinned memory. */
int lc_launch_run(lc_launch_t *launch, const char *call, char *const *buffers);

/* Does nothing if `launch` is NULL. */
void lc_launch_free(lc_launch_t *launch);

#endif
