/* Works out which sites of which rank each ghost is a copy of. This is pure geometry: nothing here communicates. */
#ifndef LC_BOX_H
#define LC_BOX_H

#include "comm.h"

/* A decomposed lattice, seen from one rank. */
typedef struct {
    int ndim;
    int ranks[COMM_MAX_DIMS];
    int coords[COMM_MAX_DIMS];
    /* Along dimension d, the ranks at grid coordinate c hold the sites from cuts[d][c] to cuts[d][c + 1] - 1. */
    const int *cuts[COMM_MAX_DIMS];
    int depths[COMM_MAX_DIMS][2];
    int corners;
    /* True for each dimension along which the rank sends to itself as it would to a neighbour. */
    bool loopback[COMM_MAX_DIMS];
    /* A plain periodic boundary has the phase 1 here, although the user may leave its phase 0. */
    comm_boundary_t boundary[COMM_MAX_DIMS];
    /* How far a shift moves the rank's whole block, which is region 0. Anything but a shift leaves this 0. */
    int displacement[COMM_MAX_DIMS];
    /* The number of virtual nodes that a rank has along each dimension; 0 means 1. Each has ghosts of its own. */
    int nodes[COMM_MAX_DIMS];
} lc_geometry_t;

static inline int lc_global_extent(const lc_geometry_t *geometry, int dim)
{
    return geometry->cuts[dim][geometry->ranks[dim]];
}

typedef struct {
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int parity; /* the parity of the site at `origin` */
} lc_box_t;

/* A piece: the part of the receiver's ghost region that is a copy of one box of the owner's sites. */
typedef struct {
    unsigned region;
    int receiver[COMM_MAX_DIMS], owner[COMM_MAX_DIMS]; /* the grid coordinates of the two ranks */
    lc_box_t ghosts;                                   /* the piece's box, in the receiver's local coordinates */
    int source[COMM_MAX_DIMS];                         /* the box's origin in the owner's local coordinates */
    double phase[2];
    /* The number of virtual nodes along each dimension in which the region lies below or above the rank's block. It is
     * 0 for the other dimensions, and where there is only one virtual node. */
    int nodes[COMM_MAX_DIMS];
    /* The coordinates of the virtual node whose ghosts these are; -1 in each dimension where `nodes` is 0. */
    int node[COMM_MAX_DIMS];
    /* Those COMM_FACE bits of `region` for which the ghosts lie outside the receiver's whole block. A bit is clear if,
     * in that direction, they lie only outside their virtual node. */
    unsigned outside;
} lc_piece_t;

/* Returns -1 if the region lies below the rank's sites in this dimension, +1 if above, and else 0. */
static inline int lc_region_side(unsigned region, int dim)
{
    return (int)(region >> (2 * dim + 1) & 1) - (int)(region >> 2 * dim & 1);
}

static inline unsigned lc_region_opposite(unsigned region)
{
    return (region & 0x555U) << 1 | (region >> 1 & 0x555U);
}

/* Returns whether the geometry's `depths` and `corners` call for ghosts in this region. */
bool lc_region_exists(const lc_geometry_t *geometry, unsigned region);

/* Returns the box of a region's ghosts, in local coordinates. For region 0 it returns the rank's own sites. */
lc_box_t lc_region_box(const lc_geometry_t *geometry, unsigned region);

/* Returns the box of the rank's own sites, widened on every side by the depth of the ghosts. */
lc_box_t lc_padded_box(const lc_geometry_t *geometry);

/* The parity of the site at local coordinates `x`. */
int lc_parity_at(const lc_geometry_t *geometry, const int *x);

bool lc_boundary_shifts(const comm_boundary_t *boundary);

/* Finds the lattice site that the global coordinates `x` stand for; `x` may lie outside the lattice. Sets `owner` to
 * the grid coordinates of the rank that has the site, `source` to the site's local coordinates on that rank, and
 * `phase` to the factor from the boundaries crossed. Returns false if `x` lies beyond an open edge. */
bool lc_find_owner(const lc_geometry_t *geometry, const int *x, int *owner, int *source, double *phase);

/* Calls `visit` for each piece of `region` that `split` selects, and stops at the first status that isn't COMM_OK. A
 * `split` of 0 selects the pieces that this rank owns, and ndim selects those that it receives. In general, a piece is
 * selected if its receiver has this rank's grid coordinates in the dimensions below `split`, and its owner has them in
 * the remaining dimensions. If pieces travel one dimension after another, these are the pieces that this rank holds
 * after `split` stages. */
int lc_visit_pieces(const lc_geometry_t *geometry, unsigned region, int split,
                    int (*visit)(const lc_piece_t *piece, void *arg), void *arg);

#endif
