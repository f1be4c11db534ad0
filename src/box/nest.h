/* A nest of loops over sites, from which copy jobs are made. */
#ifndef LC_BOX_NEST_H
#define LC_BOX_NEST_H

#include "box/layout.h"

typedef struct {
    int64_t extent, to, from; /* the last two are strides */
    bool is_listed;           /* the loop steps through `list`; `to` then only orders it among the other loops */
} lc_nest_loop_t;

typedef struct {
    lc_offsets_t first; /* the offsets of the first site from the bases of the two views */
    int count;
    lc_nest_loop_t loops[2 * COMM_MAX_DIMS + 4];
    const lc_offsets_t *list; /* the steps of the listed loop, if there is one */
} lc_nest_t;

void lc_nest_add_loop(lc_nest_t *nest, int64_t extent, int64_t to_stride, int64_t from_stride);

/* Adds the loops that visit these offsets, which it sorts and overwrites. They must outlast the nest. */
void lc_nest_add_list(lc_nest_t *nest, const lc_move_t *move, lc_offsets_t *sites, int64_t count);

/* Adds the loops within a site, and appends the jobs. */
int lc_nest_finish(lc_nest_t *nest, const lc_move_t *move, lc_job_list_t *list);

#endif
