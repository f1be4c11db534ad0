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
    /* If set, `memory` holds two blocks of `bytes` each, and exchanges use them in turn. Under COMM_VERIFY or
     * COMM_SHUFFLE, this is set for every buffer whose address could change on some route. A user's program that
     * wrongly keeps such an address then fails on every route. */
    bool alternates;
} lc_region_memory_t;

typedef struct {
    comm_t *comm;
    /* The table of addresses in which copy jobs look up their memory. Its order is given at lc_ghost_buffer. */
    char **buffers;
    lc_program_t forward, reverse; /* `reverse` is empty unless the plan is reversible */
    /* A shallow copy of the spec. lc_halo_plan_free doesn't free the arrays that it points to. */
    lc_halo_spec_t spec;
    lc_lane_spec_t *lanes;
    int lane_count;
    /* Maps a region's mask of faces to its index in forward.regions, or to -1 if the plan has no such region. */
    int16_t *region_index;
    /* The plan's own memory: one entry for each region's ghosts, followed by one for each region's send buffers. */
    lc_region_memory_t *own;
    /* The layouts of the fields and the ghosts, with `base` unset. It is indexed as `buffers` is. */
    comm_view_t *views;
    /* Offsets in bytes, indexed as `buffers` is. For a region's ghosts or send buffers, an entry is the distance from
     * the first field's array to this field's. For ghosts in a border, it is their distance from their field's
     * address. */
    size_t *field_offsets;
    /* The allocation that the entries of `own` point into, unless the plan is on a GPU. */
    void *host_memory;
} lc_halo_plan_t;

/* Local. Builds the programs, lists the lanes that they need, and allocates the plan's buffers unless those belong on a
 * GPU. Free the plan even after a failure. */
int lc_halo_plan_build(comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call, lc_halo_plan_t *plan);
void lc_halo_plan_free(lc_halo_plan_t *plan);

/* Places the plan's own ghosts and send buffers in `memory`, and returns the bytes that they take. If `memory` is NULL
 * it only measures them. */
size_t lc_halo_place_buffers(lc_halo_plan_t *plan, char *memory);

/* Places the plan's own ghosts and send buffers in its `host_memory`. */
void lc_halo_place_buffers_on_host(lc_halo_plan_t *plan);

/* Sets the addresses of one region's ghosts or send buffers, for all fields, in the plan's table of buffers. `first` is
 * the address of the first field's array. `index` picks the ghosts or send buffers, as it would in plan->own. */
static inline void lc_halo_point_buffers(lc_halo_plan_t *plan, int index, char *first)
{
    int buffer = lc_ghost_buffer(&plan->forward, index, 0);
    for (int f = 0; f < plan->spec.field_count; f++)
        plan->buffers[buffer + f] = first + plan->field_offsets[buffer + f];
}

/* Returns the way by which a region's ghosts pass within a host. An edge or a corner takes the way of its lowest
 * dimension. */
static inline comm_way_t lc_halo_way_of(const lc_halo_plan_t *plan, unsigned region)
{
    return plan->spec.ways[__builtin_ctz(region) / 2];
}

/* lc_region_name writes a region's name into `name` and returns it, such as "+x" for a face or "-y+t" for an edge. */
enum { LC_REGION_NAME_BYTES = 24 };
const char *lc_region_name(unsigned region, char name[LC_REGION_NAME_BYTES]);

#endif
