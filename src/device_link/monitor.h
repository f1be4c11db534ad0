/* The monitor watches a family's links while the rank itself may be blocked in CUDA, or busy elsewhere.
 *
 * Its thread looks ten times a second. If a peer has ended, it tells the kernels that wait for that peer to give up. It
 * aborts NCCL after an error or a timeout, since NCCL's kernels would wait for ever. The thread starts with the first
 * links that have a direct peer or use NCCL, and never calls CUDA. */
#ifndef LC_DEVICE_MONITOR_H
#define LC_DEVICE_MONITOR_H

#include "device_link/links.h"

/* The links' `direct` and `nccl` must not change until they are removed. */
int lc_monitor_add(lc_links_t *links, const char *call);

/* Does nothing for links that weren't added. */
void lc_monitor_remove(lc_links_t *links);

/* Returns the failure of any of the family's links, for as long as those exist. The rank has a GPU. */
int lc_monitor_check(const comm_t *comm, const char *call);

/* Stops the thread, once no links are left. */
void lc_monitor_close(lc_gpu_t *gpu);

#endif
