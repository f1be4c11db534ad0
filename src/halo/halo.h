/* A halo plan: its programs, and the lanes and memory that they run on. */
#ifndef LC_HALO_H
#define LC_HALO_H

#include "core/observe.h"
#include "core/wait.h"
#include "halo/program.h"
#include "lane/lanes.h"

/* An in-place exchange goes on after its wait. */
typedef enum { LC_NOTHING_HELD, LC_HOLDING, LC_RELEASING } lc_hold_t;

struct comm_halo {
    comm_t *comm;
    lc_lanes_t *lanes;
    const struct lc_halo_driver *driver; /* NULL unless the plan is on the GPU, where it has no `lanes` */
    struct lc_halo_device *device;
    char **buffers; /* as the programs number them */

    struct lc_loans *loans; /* NULL unless it is in place */
    lc_hold_t hold;
    lc_program_t *running; /* from a start until its wait */
    int next_send;         /* the first of its messages that isn't sent yet */
    int arrived;           /* so many of its first receives are known to be over */
    lc_task_t task;        /* sends the later stages */
    bool staging;          /* the task is registered */
    int failed_lane;       /* the first of this exchange, or -1 */
    uint32_t source_crc;   /* at the start, in checking mode */
    int ghosts_unset;      /* buffers that comm_halo_set_ghost has yet to give */

    lc_program_t forward, reverse;
    lc_halo_spec_t spec;
    bool reversible, tunes;
    comm_way_t ways[COMM_MAX_DIMS];
    int16_t *region_index; /* by faces; -1 where there is no such region */
    char **homes;          /* by region: its own memory for ghosts, which alternating ones use only when left out */
    size_t *field_offsets; /* as `buffers`: where a ghost or send buffer lies among those of its region */
    void *memory;          /* of the homes and the send buffers */
    lc_lane_spec_t *lane_specs;
    int lane_count;
    int *cuts;
    int origin[COMM_MAX_DIMS], local[COMM_MAX_DIMS], lattice[COMM_MAX_DIMS];
    comm_grid_t *grid;
    lc_handle_t handle;
    lc_watch_t watch;
    char label[96];
};

/* Collective, and fails on all ranks, also if `halo` is NULL because of `status`. Checks the options, and fills in the
 * plan's spec and whatever else follows from them alone. */
int lc_halo_read_options(comm_grid_t *grid, const comm_halo_options_t *given, comm_halo_t *halo, int status);

/* "+x", or "-y+t" for an edge. */
enum { LC_REGION_NAME_BYTES = 24 };
const char *lc_region_name(unsigned region, char name[LC_REGION_NAME_BYTES]);

/* Points the ghosts of all fields in one region at the arrays that start at `first`. */
static inline void lc_halo_place_ghosts(comm_halo_t *halo, int region, char *first)
{
    int buffer = lc_ghost_buffer(&halo->forward, region, 0);
    for (int f = 0; f < halo->spec.field_count; f++)
        halo->buffers[buffer + f] = first + halo->field_offsets[buffer + f];
}

/* Shares out `memory` among the ghosts and send buffers, or only measures it if that is NULL. */
size_t lc_halo_share_out(comm_halo_t *halo, char *memory);

static inline char *lc_halo_host_memory(const comm_halo_t *halo)
{
    return (char *)halo->memory + (-(uintptr_t)halo->memory & 63);
}

void lc_halo_note_routes(comm_halo_t *halo);

/* A plan of the family that is exchanging a field within these bytes, or NULL. */
const comm_halo_t *lc_halo_using(const comm_t *comm, const char *memory, size_t bytes);

/* Refuses a call during an exchange. */
int lc_halo_require_idle(const comm_halo_t *halo, const char *caller);

#endif
