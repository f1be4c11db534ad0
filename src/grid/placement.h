/* The arithmetic of grids: blocks of sites, numberings, and the choice of extents. */
#ifndef LC_PLACEMENT_H
#define LC_PLACEMENT_H

#include "comm.h"

/* These two divide a row of `sites` sites among `parts` ranks as evenly as possible, with the larger blocks first.
 * lc_share_extent returns how many sites the rank at position `at` gets, and lc_share_origin the first of them. */
static inline int lc_share_extent(int sites, int parts, int at)
{
    return sites / parts + (at < sites % parts);
}

static inline int lc_share_origin(int sites, int parts, int at)
{
    return at * (sites / parts) + (at < sites % parts ? at : sites % parts);
}

/* Numbers as text, such as "2,2,1,1", for error messages. */
typedef struct {
    char text[COMM_MAX_DIMS * 12];
} lc_tuple_t;

lc_tuple_t lc_tuple(const int *values, int ndim);

int lc_check_ndim(const comm_t *comm, const char *call, int ndim);
int lc_check_positive(const comm_t *comm, const char *call, const char *name, const int *values, int ndim);
int lc_check_order(const comm_t *comm, const char *call, comm_order_t order);

/* Checks that a grid with extents `dims` gives every rank at least one site of the lattice. */
int lc_check_sites(const comm_t *comm, const char *call, const int *dims, const int *lattice, int ndim);

/* Checks that a lattice's extents are positive, and that the size in bytes of `copies` fields on it fits in 63 bits. */
int lc_check_lattice(const comm_t *comm, const char *call, const int *lattice, int ndim, size_t site_bytes, int copies);

/* Sets *best to the grid that comm_placement_list would put first, but doesn't work out its `plain_off_host_bytes`. The
 * options' `lattice` may be all 0, if it is unknown. */
int lc_place_best(const comm_t *comm, const char *call, const comm_placement_options_t *options,
                  comm_placement_t *best);

/* Unchecked forms of comm_placement_coords_of and comm_placement_rank_of. */
void lc_place_coords(const comm_placement_t *placement, comm_order_t order, int rank, int *coords);
int lc_place_rank(const comm_placement_t *placement, comm_order_t order, const int *coords);

#endif
