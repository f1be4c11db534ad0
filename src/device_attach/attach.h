/* Giving each rank of a family its GPU, and releasing it at the end. These functions exist without CUDA too. */
#ifndef LC_DEVICE_ATTACH_H
#define LC_DEVICE_ATTACH_H

#include "base/settings.h"
#include "core/communicator.h"

/* Returns the device that the calling thread has already chosen or used, or -1. Call it before the backend opens, since
 * some MPIs select device 0 in MPI_Init. */
int lc_gpu_chosen(const lc_settings_t *settings);

/* Collective, once the hosts are known. `chosen` is from lc_gpu_chosen. A clone logs no warnings, since its parent
 * has. */
int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone);

/* Releases what the communicator has on the GPU, before a split or a team is freed. */
void lc_gpu_forget(comm_t *comm);

/* Releases the rank's GPU. It needs the host's shared memory, so it comes before that is unmapped. */
void lc_gpu_detach(comm_t *root);

#endif
