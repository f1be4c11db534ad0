/* A nest of loops over sites, from which copy jobs are made. */
#ifndef LC_BOX_NEST_H
#define LC_BOX_NEST_H

#include "box/layout.h"

typedef struct {
    int64_t extent, to, from; /* `to` and `from` are the strides in the destination and in the source */
    /* The loop steps through the nest's `list`. Its `to` then serves only to sort it among the other loops. */
    bool is_listed;
} lc_nest_loop_t;

typedef struct {
    lc_offsets_t first; /* the offsets of the first site from the bases of the two views */
    int count;
    lc_nest_loop_t loops[2 * COMM_MAX_DIMS + 4];
    const lc_offsets_t *list; /* the offsets of each step of the loop that `is_listed`, if there is one */
} lc_nest_t;

void lc_nest_add_loop(lc_nest_t *nest, int64_t extent, int64_t to_stride, int64_t from_stride);

/* Adds to the nest the loops that visit the `count` offsets in `sites`. It sorts and overwrites that array, which must
 * outlast the nest. */
void lc_nest_add_list(lc_nest_t *nest, const lc_move_t *move, lc_offsets_t *sites, int64_t count);

/* Completes the nest with the loops over a site's components and over the batch, and appends the resulting jobs to
 * `list`. */
int lc_nest_finish(lc_nest_t *nest, const lc_move_t *move, lc_job_list_t *list);

#endif
