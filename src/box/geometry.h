/* Reads how a user's lattice is cut and what its boundaries are, for halo plans, shifts and gathers alike. */
#ifndef LC_GEOMETRY_H
#define LC_GEOMETRY_H

#include "box/box.h"

/* Checks the options `local` and `boundary`, without communicating. Fills in the geometry's dimensions, grid, loopback
 * and boundaries, but not its cuts, depths or corners. Sets `own` to this rank's extents. */
int lc_read_geometry(const comm_grid_t *grid, const char *call, const int *local, const comm_boundary_t *boundary,
                     lc_geometry_t *geometry, int *own);

/* Checks that all ranks have the same boundaries, and finds the cuts from each rank's extents, `own`. This is
 * collective. It allocates *cuts, into which the geometry then points, and which the caller frees even after a
 * failure. */
int lc_agree_on_geometry(comm_t *comm, const char *call, const int *own, lc_geometry_t *geometry, int **cuts);

/* Refuses a lattice on which going once around a boundary changes a site's parity. */
int lc_check_parity_is_periodic(const comm_t *comm, const char *call, const lc_geometry_t *geometry);

#endif
