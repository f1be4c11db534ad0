/* The calls that take or return a Fortran MPI communicator, for a build without the MPI backend. They fail with an
 * error that says how to rebuild. */
#include "comm.h"
#include "core/error.h"

static int refuse(const comm_t *comm, const char *call)
{
    return lc_fail(comm, COMM_ERR_UNSUPPORTED, call,
                   "this latcomm was built without the mpi backend; build it with -DCOMM_BACKEND=mpi");
}

int comm_adopt_fint(int native, const comm_options_t *options, comm_t **comm)
{
    (void)native;
    (void)options;
    if (comm)
        *comm = NULL;
    return refuse(NULL, __func__);
}

int comm_export_fint(comm_t *comm, int *native) /* NOLINT(readability-non-const-parameter) */
{
    (void)native;
    return refuse(comm, __func__);
}
