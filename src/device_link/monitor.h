/* The monitor is a thread that watches a family's links for failures, since the rank itself may be blocked in CUDA or
 * busy elsewhere.
 *
 * It checks ten times a second. If a peer has ended, it tells the kernels that wait for that peer to give up. It aborts
 * NCCL after an error or a timeout, since NCCL's kernels would otherwise wait for ever. The thread starts with the
 * first set of links that uses NCCL or has a direct link to another rank. It never calls CUDA. */
#ifndef LC_DEVICE_MONITOR_H
#define LC_DEVICE_MONITOR_H

#include "device_link/links.h"

/* Has the monitor watch `links`. Until they are removed, neither `links->nccl` nor any link's `direct` may change. */
int lc_monitor_add(lc_links_t *links, const char *call);

/* Stops watching `links`. Does nothing if they weren't added. */
void lc_monitor_remove(lc_links_t *links);

/* Returns a failure if the links of any of the family's plans or sums have failed, and goes on doing so until those
 * links are destroyed. The rank must have a GPU. */
int lc_monitor_check(const comm_t *comm, const char *call);

/* Stops the thread and frees the monitor. All links must have been removed. */
void lc_monitor_close(lc_gpu_t *gpu);

#endif
