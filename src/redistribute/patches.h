/* The boxes into which ranks cut their fields, and a search among them. This is geometry, and nothing communicates. */
#ifndef LC_PATCHES_H
#define LC_PATCHES_H

#include "comm.h"

/* The field's number counts as one more coordinate, so that many fields cost no more than many boxes do. */
enum { LC_FIELD_AXIS = COMM_MAX_DIMS, LC_PATCH_AXES };

/* A user's piece without its memory. It is never empty. Axes beyond the lattice's have origin 0 and extent 1. */
typedef struct {
    int rank;
    int piece; /* its index in that rank's list */
    int origin[LC_PATCH_AXES];
    int extent[LC_PATCH_AXES];
} lc_patch_t;

typedef struct {
    lc_patch_t *patches;
    size_t count;
} lc_patch_list_t;

/* A binary tree over patches, in which each node has the bounding box of the patches below it. */
typedef struct lc_patch_tree lc_patch_tree_t;

/* Reorders the patches, which must outlive the tree. Free it with free(). Returns NULL if out of memory. */
lc_patch_tree_t *lc_patch_tree_create(lc_patch_list_t list);

/* `common` is the query, cut down to the sites that it shares with `found`. */
typedef int (*lc_patch_visitor_t)(const lc_patch_t *found, const lc_patch_t *common, void *arg);

/* Visits each pair of a patch in the tree and a query that share sites. Stops at the first status that isn't COMM_OK.
 */
int lc_patch_tree_search(const lc_patch_tree_t *tree, lc_patch_list_t queries, lc_patch_visitor_t visit, void *arg);

/* Whether the patches have fewer sites than `whole`. If so, `hole` is a site that none of them has. Tiles that overlap
 * can hide a hole. */
bool lc_patches_find_hole(lc_patch_list_t list, const lc_patch_t *whole, lc_patch_t *hole);

#endif
