/* What a halo plan works out once, on one rank: its forward and reverse programs, the lanes that they need, and its
 * table of buffers. */
#ifndef LC_HALO_PLAN_H
#define LC_HALO_PLAN_H

#include "halo/plan/arrays.h"
#include "lane/lanes.h"

/* The plan's own memory for the ghosts, or the send buffers, of all fields in one region. */
typedef struct {
    char *memory;
    size_t bytes;
    /* There are two such blocks, one after the other, and exchanges take turns at them. Checking mode does that for
     * whatever may change its address on some route, so that a program that keeps an address fails on every route. */
    bool alternates;
} lc_region_memory_t;

typedef struct {
    comm_t *comm;
    char **buffers;                /* the table of addresses that jobs run with: see lc_ghost_buffer */
    lc_program_t forward, reverse; /* the second is empty unless the plan is reversible */
    lc_halo_spec_t spec;           /* a copy, whose arrays the plan doesn't own */
    lc_lane_spec_t *lanes;
    int lane_count;
    int16_t *region_index;   /* indexed by faces; -1 where there is no such region */
    lc_region_memory_t *own; /* for each region's ghosts, and then for each region's send buffers */
    comm_view_t *views;      /* indexed as `buffers`: the layouts of the fields and the ghosts, without their `base` */
    size_t *field_offsets;   /* indexed as `buffers`: how far a field's array lies from the first field's; or ghosts
                              * in a border from their field's address */
    void *host_memory;       /* holds all of `own`, unless the plan is on a GPU */
} lc_halo_plan_t;

/* Local. Free the plan even after a failure. */
int lc_halo_plan_build(comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call, lc_halo_plan_t *plan);
void lc_halo_plan_free(lc_halo_plan_t *plan);

/* Places the plan's own ghosts and send buffers in `memory`, and returns the bytes that they take. If `memory` is NULL
 * it only measures them. */
size_t lc_halo_place_buffers(lc_halo_plan_t *plan, char *memory);

/* Places them in `host_memory`. */
void lc_halo_place_buffers_on_host(lc_halo_plan_t *plan);

/* Points the buffers of all fields at the arrays that start at `first`. `index` is an index into `own`. */
static inline void lc_halo_point_buffers(lc_halo_plan_t *plan, int index, char *first)
{
    int buffer = lc_ghost_buffer(&plan->forward, index, 0);
    for (int f = 0; f < plan->spec.field_count; f++)
        plan->buffers[buffer + f] = first + plan->field_offsets[buffer + f];
}

/* An edge or a corner follows the way of its lowest dimension. */
static inline comm_way_t lc_halo_way_of(const lc_halo_plan_t *plan, unsigned region)
{
    return plan->spec.ways[__builtin_ctz(region) / 2];
}

/* Writes and returns "+x" for a face, or "-y+t" for an edge. */
enum { LC_REGION_NAME_BYTES = 24 };
const char *lc_region_name(unsigned region, char name[LC_REGION_NAME_BYTES]);

#endif
