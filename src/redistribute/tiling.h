/* Decompositions of fields into boxes: pure geometry, for redistribution. */
#ifndef LC_TILING_H
#define LC_TILING_H

#include "comm.h"

/* A box that isn't empty. Dimensions beyond the lattice's have origin 0 and extent 1. */
typedef struct {
    int field;
    int rank;
    int piece; /* its place in that rank's list */
    int origin[COMM_MAX_DIMS];
    int extent[COMM_MAX_DIMS];
} lc_tile_t;

/* What all ranks hold, or what all want. */
typedef struct {
    const char *verb; /* "held" or "wanted" */
    lc_tile_t *tiles; /* sorted by lc_tiling_sort */
    size_t count;
} lc_tiling_t;

int64_t lc_tile_sites(const lc_tile_t *tile);

/* Whether two boxes share sites. `common` is then `a`, cut down to them. */
bool lc_tile_intersect(const lc_tile_t *a, const lc_tile_t *b, lc_tile_t *common);

/* By field, then rank, then origin. */
void lc_tiling_sort(lc_tiling_t *tiling);

/* The tiles of one field, in place. */
lc_tiling_t lc_tiling_of_field(const lc_tiling_t *tiling, int field);

/* Refuses holes, and overlaps with this rank's tiles; other ranks find their own. `lattice` is the tile of all sites.
 */
int lc_tiling_check(const comm_t *comm, const char *call, const lc_tiling_t *tiling, const lc_tile_t *lattice, int ndim,
                    int fields);

#endif
