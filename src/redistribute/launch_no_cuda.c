/* Without CUDA, no array is ever found to be on a device. */
#include "core/error.h"
#include "redistribute/launch.h"

static int refuse(const comm_t *comm, const char *call)
{
    return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "this latcomm was built without CUDA");
}

int lc_launch_create(comm_t *comm, const char *call, const lc_job_list_t *jobs, int buffer_count, lc_launch_t **launch)
{
    (void)jobs, (void)buffer_count, (void)launch;
    return refuse(comm, call);
}

int lc_launch_admit(const comm_t *comm, const char *call, const void *array)
{
    (void)array;
    return refuse(comm, call);
}

int lc_launch_run(lc_launch_t *launch, const char *call, char *const *buffers)
{
    (void)launch, (void)buffers;
    return refuse(NULL, call);
}

void lc_launch_free(lc_launch_t *launch)
{
    (void)launch;
}
