/* The boxes into which ranks cut their fields, and a search among them. This is geometry, and nothing communicates. */
#ifndef LC_TILING_H
#define LC_TILING_H

#include "comm.h"

/* The field's number counts as one more coordinate, so that many fields cost no more than many boxes do. */
enum { LC_FIELD_AXIS = COMM_MAX_DIMS, LC_TILE_AXES };

/* A user's piece without its memory. It is never empty. Axes beyond the lattice's have origin 0 and extent 1. */
typedef struct {
    int rank;
    int piece; /* its index in that rank's list */
    int origin[LC_TILE_AXES];
    int extent[LC_TILE_AXES];
} lc_tile_t;

typedef struct {
    lc_tile_t *tiles;
    size_t count;
} lc_tiling_t;

/* A binary tree over tiles, in which each node has the bounding box of the tiles below it. */
typedef struct lc_tile_tree lc_tile_tree_t;

/* Reorders the tiles, which must outlive the tree. Free it with free(). Returns NULL if out of memory. */
lc_tile_tree_t *lc_tile_tree_create(lc_tiling_t tiling);

/* `common` is the query, cut down to the sites that it shares with `found`. */
typedef int (*lc_tile_visitor_t)(const lc_tile_t *found, const lc_tile_t *common, void *arg);

/* Visits each pair of a tile in the tree and a query that share sites. Stops at the first status that isn't COMM_OK. */
int lc_tile_tree_search(const lc_tile_tree_t *tree, lc_tiling_t queries, lc_tile_visitor_t visit, void *arg);

/* Whether the tiles have fewer sites than `whole`. If so, `hole` is a site that none of them has. Tiles that overlap
 * can hide a hole. */
bool lc_tiling_find_hole(lc_tiling_t tiling, const lc_tile_t *whole, lc_tile_t *hole);

#endif
