/* The driver for fields in host memory. It packs and unpacks with the CPU, and sends on lanes. */
#ifndef LC_HALO_HOST_DRIVER_H
#define LC_HALO_HOST_DRIVER_H

#include "halo/host/loans.h"

/* Collective. Makes the host driver and its lanes, and also *loans if the plan has ghosts in place. It fails on all
 * ranks if `status`, the caller's outcome so far, is a failure on any. The caller destroys *driver and *loans even
 * after a failure. */
int lc_halo_host_open(lc_halo_plan_t *plan, const char *call, int status, lc_halo_driver_t **driver,
                      lc_loans_t **loans);

/* Sets the lanes' store policies from the plan's ways. Call it whenever those ways have changed. */
void lc_halo_host_follow_ways(lc_halo_driver_t *driver);

/* Returns the address of the driver's pointer to its lanes. Another driver that takes the lanes over sets that pointer
 * to NULL, so that this driver doesn't destroy them. */
lc_lanes_t **lc_halo_host_lanes(lc_halo_driver_t *driver);

#endif
