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

#endif
