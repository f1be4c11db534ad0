/* Giving each rank of a family its GPU, and releasing it at the end. These functions exist without CUDA too. */
#ifndef LC_DEVICE_ATTACH_H
#define LC_DEVICE_ATTACH_H

#include "base/settings.h"
#include "core/communicator.h"

/* Returns the device that the calling thread has already chosen or used, or -1. Call it before the backend opens, since
 * some MPIs select device 0 in MPI_Init. */
int lc_gpu_chosen(const lc_settings_t *settings);

/* Collective. Gives each rank of the family its GPU, if there is one. Call it once the ranks know their hosts. `chosen`
 * is the result of lc_gpu_chosen. With `is_clone` no warnings are logged, since the cloned communicator has logged them
 * already. */
int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone);

/* Destroys the NCCL communicator of a split or a team, if it has one. Call it before freeing that split or team. */
void lc_gpu_forget(comm_t *comm);

/* Releases everything that the family has on the rank's GPU. Call it before the host's shared memory is unmapped, since
 * it uses that memory. */
void lc_gpu_detach(comm_t *root);

#endif
