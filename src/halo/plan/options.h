/* Checks a plan's options, on each rank and between ranks, and finds out how the lattice is cut. */
#ifndef LC_HALO_OPTIONS_H
#define LC_HALO_OPTIONS_H

#include "halo/plan/arrays.h"

/* Collective. Checks the user's options, `given`, and fills in `spec` from them. It fails on all ranks if the options
 * are wrong on any, or if `status`, the caller's outcome so far, is a failure on any. A schedule that the user left
 * open stays COMM_ANY_SCHEDULE. Free the spec even after a failure. */
int lc_halo_read_options(comm_grid_t *grid, const comm_halo_options_t *given, int status, lc_halo_spec_t *spec);
void lc_halo_spec_free(lc_halo_spec_t *spec);

/* Returns the schedule that the spec asks for. If it asks for none, this returns the default for its corners and
 * fields. */
comm_schedule_t lc_halo_schedule_of(const lc_halo_spec_t *spec);

#endif
