/* The driver for fields in GPU memory. It packs and unpacks with kernels, and sends on device links. */
#ifndef LC_HALO_CUDA_DRIVER_H
#define LC_HALO_CUDA_DRIVER_H

#include "comm_cuda.h"
#include "halo/plan/driver.h"

/* Collective. Makes the CUDA driver and its links. The caller destroys *driver even after a failure. */
int lc_halo_device_open(lc_halo_plan_t *plan, const char *call, lc_halo_driver_t **driver);

/* Local. Makes a CUDA driver for a plan that was made for the host. Every message is then staged through the plan's
 * existing lanes. On success it takes those lanes over, sets *lanes to NULL, and sets *driver. A failure changes
 * nothing. */
int lc_halo_device_adopt(lc_halo_plan_t *plan, lc_lanes_t **lanes, const char *call, lc_halo_driver_t **driver);

bool lc_halo_is_on_device(const lc_halo_driver_t *driver);
void lc_halo_device_set_stream(lc_halo_driver_t *driver, comm_stream_t stream);
int lc_halo_device_synchronize(lc_halo_driver_t *driver, const char *call);

/* Returns why a CUDA graph can't capture the plan's exchanges, or NULL if it can. */
const char *lc_halo_obstacle_to_capture(const lc_halo_driver_t *driver);

#endif
