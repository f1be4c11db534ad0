/* Runs a list of jobs on the GPU in one launch of the halo plans' kernel. */
#ifndef LC_LAUNCH_H
#define LC_LAUNCH_H

#include "box/layout.h"

typedef struct lc_launch lc_launch_t;

/* The jobs, of which there is at least one, will run with `buffer_count` addresses. Free *launch even after a failure.
 */
int lc_launch_create(comm_t *comm, const char *call, const lc_job_list_t *jobs, int buffer_count, lc_launch_t **launch);

/* Refuses device memory that this rank's GPU doesn't own. */
int lc_launch_admit(const comm_t *comm, const char *call, const void *array);

/* The jobs' buffers are device or pinned memory. It follows the legacy default stream, and returns when they are done.
 */
int lc_launch_run(lc_launch_t *launch, const char *call, char *const *buffers);

/* NULL does nothing. */
void lc_launch_free(lc_launch_t *launch);

#endif
