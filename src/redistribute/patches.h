/* Patches are the boxes into which ranks cut their fields. This file finds their overlaps and holes. It is pure
 * geometry: nothing here communicates. */
#ifndef LC_PATCHES_H
#define LC_PATCHES_H

#include "comm.h"

/* A patch treats its field's number as one more coordinate. One search then covers all fields, and many fields cost no
 * more than many boxes do. */
enum { LC_FIELD_AXIS = COMM_MAX_DIMS, LC_PATCH_AXES };

/* The box of sites of a user's comm_piece_t, without its memory. It is never empty. Axes beyond the lattice's
 * dimensions have origin 0 and extent 1. */
typedef struct {
    int rank;
    int piece; /* the index of the comm_piece_t in the list that `rank` gave */
    int origin[LC_PATCH_AXES];
    int extent[LC_PATCH_AXES];
} lc_patch_t;

typedef struct {
    lc_patch_t *patches;
    size_t count;
} lc_patch_list_t;

/* A binary tree over patches, in which each node has the bounding box of the patches below it. */
typedef struct lc_patch_tree lc_patch_tree_t;

/* Builds a tree over the patches of `list`. It reorders them, and they must outlive the tree. Free the tree with
 * free(). Returns NULL if out of memory. */
lc_patch_tree_t *lc_patch_tree_create(lc_patch_list_t list);

/* Called for each patch `found` in the tree that overlaps a patch being searched for. `common` is the searched-for
 * patch, cut down to that overlap. */
typedef int (*lc_patch_visitor_t)(const lc_patch_t *found, const lc_patch_t *common, void *arg);

/* Searches the tree for each patch of `queries`, and calls `visit` for every overlap. Stops at the first status that
 * isn't COMM_OK. */
int lc_patch_tree_search(const lc_patch_tree_t *tree, lc_patch_list_t queries, lc_patch_visitor_t visit, void *arg);

/* Returns whether the patches together hold fewer sites than `whole`. If so, `hole` is set to one site that none
 * covers. Sites are only counted, so overlapping patches can hide a hole. */
bool lc_patches_find_hole(lc_patch_list_t list, const lc_patch_t *whole, lc_patch_t *hole);

#endif
