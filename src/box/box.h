/* Which sites of which rank each ghost is a copy of. Pure geometry: nothing here communicates. */
#ifndef LC_BOX_H
#define LC_BOX_H

#include "comm.h"

/* A decomposed lattice, seen from one rank. */
typedef struct {
    int ndim;
    int ranks[COMM_MAX_DIMS];
    int coords[COMM_MAX_DIMS];
    const int *cuts[COMM_MAX_DIMS]; /* coordinate c holds the sites from cuts[c] to cuts[c + 1] - 1 */
    int depths[COMM_MAX_DIMS][2];
    int corners;
    bool loopback[COMM_MAX_DIMS];
    comm_boundary_t boundary[COMM_MAX_DIMS]; /* with every phase written out */
} lc_geometry_t;

typedef struct {
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int parity; /* of the site at `origin` */
} lc_box_t;

/* The part of one rank's ghost region that is a copy of one box of one rank's sites. */
typedef struct {
    unsigned region;
    int receiver[COMM_MAX_DIMS], owner[COMM_MAX_DIMS]; /* grid coordinates */
    lc_box_t ghosts;                                   /* in the receiver's coordinates */
    int source[COMM_MAX_DIMS];                         /* the box's origin in the owner's */
    double phase[2];
} lc_piece_t;

/* -1, 0 or +1. */
static inline int lc_region_side(unsigned region, int dim)
{
    return (int)(region >> (2 * dim + 1) & 1) - (int)(region >> 2 * dim & 1);
}

static inline unsigned lc_region_opposite(unsigned region)
{
    return (region & 0x555U) << 1 | (region >> 1 & 0x555U);
}

/* Whether the depths and corners call for ghosts there. */
bool lc_region_exists(const lc_geometry_t *geometry, unsigned region);

/* Region 0 is the rank's own sites. */
lc_box_t lc_region_box(const lc_geometry_t *geometry, unsigned region);

/* Its own sites and all around them, as deep as the ghosts go. */
lc_box_t lc_padded_box(const lc_geometry_t *geometry);

/* The parity of the site at local coordinates `x`. */
int lc_parity_at(const lc_geometry_t *geometry, const int *x);

bool lc_boundary_shifts(const comm_boundary_t *boundary);

/* Visits a region's pieces whose receiver has this rank's coordinates in the dimensions below `split`, and whose owner
 * has them in the rest: with 0 what this rank owns, with ndim what it receives, and in between what it holds on the way
 * when pieces travel one dimension after another. Stops at the first status that isn't COMM_OK. */
int lc_visit_pieces(const lc_geometry_t *geometry, unsigned region, int split,
                    int (*visit)(const lc_piece_t *piece, void *arg), void *arg);

#endif
