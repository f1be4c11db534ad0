/* The driver for fields in host memory. It packs and unpacks with the CPU, and sends on lanes. */
#ifndef LC_HALO_HOST_DRIVER_H
#define LC_HALO_HOST_DRIVER_H

#include "halo/host/loans.h"

/* Collective, and fails on all ranks if `status` is a failure on any. The caller destroys *driver, and the *loans of a
 * plan in place, even after a failure. */
int lc_halo_host_open(lc_halo_plan_t *plan, const char *call, int status, lc_halo_driver_t **driver,
                      lc_loans_t **loans);

/* Call it after the plan's ways have changed. */
void lc_halo_host_follow_ways(lc_halo_driver_t *driver);

/* Where the driver keeps its lanes. Another driver takes them over by leaving NULL there. */
lc_lanes_t **lc_halo_host_lanes(lc_halo_driver_t *driver);

#endif
