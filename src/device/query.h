/* Error checks that the builds with and without CUDA share. This is the only header in this folder that includes none
 * of CUDA's headers. */
#ifndef LC_DEVICE_QUERY_H
#define LC_DEVICE_QUERY_H

#include "core/communicator.h"

#define lc_without_cuda(comm, call) lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "latcomm was built with COMM_CUDA=OFF")

static inline int lc_check_device_query(const comm_t *comm, const char *call, int rank, const void *result)
{
    LC_REQUIRE(NULL, call, comm);
    LC_REQUIRE(comm, call, result);
    if (rank < 0 || rank >= comm->size)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "there is no rank %d: they are 0 to %d", rank, comm->size - 1);
    return COMM_OK;
}

#endif
