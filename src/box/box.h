/* Works out which sites of which rank each ghost is a copy of. This is pure geometry: nothing here communicates. */
#ifndef LC_BOX_H
#define LC_BOX_H

#include "comm.h"

/* A decomposed lattice, seen from one rank. */
typedef struct {
    int ndim;
    int ranks[COMM_MAX_DIMS];
    int coords[COMM_MAX_DIMS];
    const int *cuts[COMM_MAX_DIMS]; /* the ranks at grid coordinate c hold the sites from cuts[c] to cuts[c + 1] - 1 */
    int depths[COMM_MAX_DIMS][2];
    int corners;
    /* Along this dimension, the rank sends to itself as it would to a neighbour. */
    bool loopback[COMM_MAX_DIMS];
    comm_boundary_t boundary[COMM_MAX_DIMS]; /* a periodic one has the phase 1, not 0 */
    int displacement[COMM_MAX_DIMS];         /* set only for a shift, which moves the rank's whole block (region 0) */
    int nodes[COMM_MAX_DIMS];                /* virtual nodes in a rank, each with ghosts of its own; 0 means 1 */
} lc_geometry_t;

static inline int lc_global_extent(const lc_geometry_t *geometry, int dim)
{
    return geometry->cuts[dim][geometry->ranks[dim]];
}

typedef struct {
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int parity; /* of the site at `origin` */
} lc_box_t;

/* The part of one rank's ghost region that is a copy of one box of one rank's sites. */
typedef struct {
    unsigned region;
    int receiver[COMM_MAX_DIMS], owner[COMM_MAX_DIMS]; /* grid coordinates */
    lc_box_t ghosts;                                   /* in the receiver's coordinates */
    int source[COMM_MAX_DIMS];                         /* the box's origin in the owner's coordinates */
    double phase[2];
    /* Virtual nodes along each dimension in which the region lies outside the block, if more than 1; else 0. */
    int nodes[COMM_MAX_DIMS];
    int node[COMM_MAX_DIMS]; /* the virtual node that has these ghosts; -1 where `nodes` is 0 */
    /* The faces of `region` in which the ghosts lie outside the receiver's block, and not just outside a virtual
     * node. */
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

/* Whether the geometry's depths and corners call for ghosts in this region. */
bool lc_region_exists(const lc_geometry_t *geometry, unsigned region);

/* The box of a region's ghosts. Region 0 is the rank's own sites. */
lc_box_t lc_region_box(const lc_geometry_t *geometry, unsigned region);

/* The rank's own sites, widened on every side by the depth of the ghosts. */
lc_box_t lc_padded_box(const lc_geometry_t *geometry);

/* The parity of the site at local coordinates `x`. */
int lc_parity_at(const lc_geometry_t *geometry, const int *x);

bool lc_boundary_shifts(const comm_boundary_t *boundary);

/* Finds the site that global coordinates `x` stand for, which may lie outside the lattice: its owner's grid
 * coordinates, its coordinates there, and the phase that it gains. Returns false if it lies beyond an open edge. */
bool lc_find_owner(const lc_geometry_t *geometry, const int *x, int *owner, int *source, double *phase);

/* Calls `visit` for some of the pieces of a region, and stops at the first status that isn't COMM_OK. With `split` 0
 * those are the pieces that this rank owns, and with ndim the pieces that it receives. In general their receiver has
 * this rank's coordinates in the dimensions below `split`, and their owner has them in the rest. Those are the pieces
 * that this rank holds after `split` stages, if pieces travel one dimension after another. */
int lc_visit_pieces(const lc_geometry_t *geometry, unsigned region, int split,
                    int (*visit)(const lc_piece_t *piece, void *arg), void *arg);

#endif
