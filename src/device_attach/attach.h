/* A family's GPUs, from its start to its end. The only header here that a build without CUDA can include. */
#ifndef LC_DEVICE_ATTACH_H
#define LC_DEVICE_ATTACH_H

#include "base/settings.h"
#include "core/communicator.h"

/* The device that the calling thread has already chosen or used, or -1. */
int lc_gpu_chosen(const lc_settings_t *settings);

/* Collective, once hosts are known. `chosen` is from lc_gpu_chosen. A clone leaves warnings to its parent. */
int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone);

/* Before a split or a team is freed. */
void lc_gpu_forget(comm_t *comm);

/* Before the host's shared memory is left. */
void lc_gpu_detach(comm_t *root);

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
