#include "halo/plan/plan.h"

#include "halo/plan/options.h"

#include <stdio.h>
#include <stdlib.h>

const char *lc_region_name(unsigned region, char name[LC_REGION_NAME_BYTES])
{
    name[0] = 0;
    if (region == 0 || region > COMM_ALL_FACES) {
        snprintf(name, LC_REGION_NAME_BYTES, "%#x", region);
        return name;
    }
    for (int face = 0; face < 2 * COMM_MAX_DIMS; face++)
        if (region >> face & 1)
            lc_append(name, LC_REGION_NAME_BYTES, "%c%c", "-+"[face % 2], "xyzt56"[face / 2]);
    return name;
}

static size_t array_bytes(const lc_halo_plan_t *plan, int index, int field)
{
    const lc_halo_spec_t *spec = &plan->spec;
    const lc_program_t *program = &plan->forward;
    if (index < program->region_count)
        return plan->views[lc_ghost_buffer(program, index, field)].bytes;
    const lc_box_t *sent = lc_sent_vectors(program, index - program->region_count, field);
    return sent->extent[0] ? lc_vector_view(&spec->fields[field], spec->parity, sent, spec->geometry.ndim).bytes : 0;
}

/* Lays out one region's ghosts or send buffers as a dense array for each field, and places them `used` bytes into
 * `memory` if that is given. Returns the bytes that they take. `index` is an index into the plan's `own`. */
static size_t place_arrays(lc_halo_plan_t *plan, int index, bool may_move, char *memory, size_t used)
{
    const lc_halo_spec_t *spec = &plan->spec;
    size_t bytes = 0;
    for (int f = 0; f < spec->field_count; f++) {
        plan->field_offsets[lc_ghost_buffer(&plan->forward, index, f)] = bytes;
        bytes += lc_align_line(array_bytes(plan, index, f));
    }
    bool alternates = may_move && spec->defers_ghosts;
    if (memory) {
        plan->own[index] = (lc_region_memory_t){memory + used, bytes, alternates};
        lc_halo_point_buffers(plan, index, memory + used);
    }
    return alternates ? 2 * bytes : bytes;
}

size_t lc_halo_place_buffers(lc_halo_plan_t *plan, char *memory)
{
    const lc_halo_spec_t *spec = &plan->spec;
    int count = plan->forward.region_count;
    size_t used = 0;
    for (int r = 0; r < count; r++) {
        const lc_region_t *region = &plan->forward.regions[r];
        /* Ghosts that lie in a message's buffer need memory of their own too, to keep their contents while their region
         * isn't selected. */
        if (region->receives && (spec->ghosts == COMM_GHOSTS_ALTERNATING || spec->ghosts == COMM_GHOSTS_FIXED))
            used += place_arrays(plan, r, spec->ghosts == COMM_GHOSTS_ALTERNATING && region->is_whole, memory, used);
        if (region->send_buffers.section >= 0)
            place_arrays(plan, count + r, false, NULL, 0);
        else if (region->sends && spec->send_buffers)
            used += place_arrays(plan, count + r, spec->moves_send_buffers, memory, used);
    }
    return used;
}

void lc_halo_place_buffers_on_host(lc_halo_plan_t *plan)
{
    lc_halo_place_buffers(plan, (char *)plan->host_memory + (-(uintptr_t)plan->host_memory & 63));
}

static void describe_arrays(lc_halo_plan_t *plan)
{
    const lc_halo_spec_t *spec = &plan->spec;
    for (int f = 0; f < spec->field_count; f++) {
        plan->views[f] = lc_halo_field_view(spec, f);
        for (int r = 0; r < plan->forward.region_count; r++) {
            int buffer = lc_ghost_buffer(&plan->forward, r, f);
            unsigned region = plan->forward.regions[r].faces;
            if (spec->ghosts != COMM_GHOSTS_BORDER) {
                plan->views[buffer] = lc_halo_ghost_view(spec, f, region);
                continue;
            }
            lc_box_t box = lc_ghost_box(spec, f, region);
            plan->views[buffer] = plan->views[f];
            plan->field_offsets[buffer] = (size_t)lc_narrow_view(&plan->views[buffer], box.origin, &box);
        }
    }
}

static int allocate_buffers(lc_halo_plan_t *plan)
{
    const lc_program_t *program = &plan->forward;
    size_t masks = (size_t)1 << 2 * plan->spec.geometry.ndim;
    int sections =
        plan->reverse.section_count > program->section_count ? plan->reverse.section_count : program->section_count;
    plan->buffers = calloc((size_t)lc_section_buffer(program, sections), sizeof(char *));
    plan->field_offsets = calloc((size_t)lc_section_buffer(program, 0), sizeof(size_t));
    plan->views = calloc((size_t)lc_send_buffer(program, 0, 0), sizeof *plan->views);
    plan->own = calloc(2 * (size_t)program->region_count, sizeof *plan->own);
    plan->region_index = malloc(masks * sizeof(int16_t));
    if (!plan->buffers || !plan->field_offsets || !plan->views || !plan->own || !plan->region_index)
        return COMM_ERR_MEMORY;
    memset(plan->region_index, 0xff, masks * sizeof(int16_t));
    for (int r = 0; r < program->region_count; r++)
        plan->region_index[program->regions[r].faces] = (int16_t)r;
    describe_arrays(plan);
    if (plan->spec.device)
        return COMM_OK;
    /* calloc leaves large blocks untouched, so buffers that are never used take no memory. */
    plan->host_memory = calloc(lc_halo_place_buffers(plan, NULL) + 64, 1);
    if (!plan->host_memory)
        return COMM_ERR_MEMORY;
    lc_halo_place_buffers_on_host(plan);
    return COMM_OK;
}

typedef struct {
    lc_lane_spec_t spec;
    lc_halo_message_t *message;
} lane_use_t;

static int by_lane(const void *left, const void *right)
{
    const lc_lane_spec_t *a = left, *b = right;
    if (a->is_send != b->is_send)
        return a->is_send - b->is_send;
    return a->rank != b->rank ? a->rank - b->rank : (int)a->id - (int)b->id;
}

/* Writes the name that reports give to a message's lane. That is normally the directions in which the peer lies, such
 * as "-t +t". A schedule that forwards pieces names the lane by its stage instead. */
static void name_lane(const lc_halo_plan_t *plan, const lc_program_t *program, const lc_halo_message_t *message,
                      lc_lane_spec_t *lane)
{
    if (plan->spec.schedule == COMM_STAGED) {
        snprintf(lane->name, sizeof lane->name, "along %c", "xyzt56"[message->id >> 1]);
        return;
    }
    if (plan->spec.schedule == COMM_HOST_MERGED && message->id > 1) {
        static const char *const stages[] = {"to the gateway", "between gateways", "from the gateway"};
        snprintf(lane->name, sizeof lane->name, "%s", stages[message->stage]);
        return;
    }
    bool peer_has_the_ghosts = message->is_send == (program == &plan->forward);
    for (int s = 0; s < message->sections.count; s++) {
        unsigned region = program->sections[message->sections.first + s].region;
        char name[LC_REGION_NAME_BYTES];
        lc_append(lane->name, sizeof lane->name, "%s%s", s ? " " : "",
                  lc_region_name(peer_has_the_ghosts ? lc_region_opposite(region) : region, name));
    }
}

/* Gives each message a lane. The forward and the reverse exchange never run at the same time, so they share lanes where
 * they can. */
static int list_lanes(lc_halo_plan_t *plan, const comm_grid_t *grid, lane_use_t *uses)
{
    int forward = plan->forward.message_count, total = forward + plan->reverse.message_count;
    for (int m = 0; m < total; m++) {
        lc_program_t *program = m < forward ? &plan->forward : &plan->reverse;
        lc_halo_message_t *message = &program->messages[m < forward ? m : m - forward];
        uses[m] = (lane_use_t){{message->is_send, message->loopback, .id = message->id, .capacity = message->capacity},
                               message};
        name_lane(plan, program, message, &uses[m].spec);
        COMM_TRY(comm_grid_rank_of(grid, message->peer, &uses[m].spec.rank));
    }
    qsort(uses, (size_t)total, sizeof *uses, by_lane);
    for (int m = 0; m < total; m++) {
        if (m == 0 || by_lane(&uses[m - 1], &uses[m]) != 0)
            plan->lanes[plan->lane_count++] = uses[m].spec;
        else if (uses[m].spec.capacity > plan->lanes[plan->lane_count - 1].capacity)
            plan->lanes[plan->lane_count - 1].capacity = uses[m].spec.capacity;
        uses[m].message->lane = plan->lane_count - 1;
    }
    return COMM_OK;
}

static int host_at(const void *grid, const int *coords)
{
    int rank = COMM_NO_RANK;
    return comm_grid_rank_of(grid, coords, &rank) == COMM_OK ? comm_host_of(comm_grid_comm(grid), rank) : -1;
}

static bool next_member(const void *grid, int *cursor, int *coords)
{
    const comm_t *comm = comm_grid_comm(grid);
    int host = comm_host_of(comm, comm->rank);
    while (*cursor < comm->size && comm_host_of(comm, *cursor) != host)
        ++*cursor;
    return *cursor < comm->size && comm_grid_coords_of(grid, (*cursor)++, coords) == COMM_OK;
}

int lc_halo_plan_build(comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call, lc_halo_plan_t *plan)
{
    *plan = (lc_halo_plan_t){.comm = comm_grid_comm(grid), .spec = *spec};
    plan->spec.schedule = lc_halo_schedule_of(spec);
    plan->spec.hosts = (lc_host_map_t){grid, host_at, next_member};
    int status = lc_program_build(&plan->spec, false, &plan->forward);
    if (status == COMM_OK && spec->reversible)
        status = lc_program_build(&plan->spec, true, &plan->reverse);
    if (status == COMM_ERR_ARGUMENT)
        return lc_fail(plan->comm, status, call, "the depths, corners and fields make more than %d boxes%s",
                       COMM_MAX_BOXES, spec->schedule == COMM_HOST_MERGED ? " on a rank or its host" : "");
    if (status != COMM_OK || allocate_buffers(plan) != COMM_OK)
        return lc_out_of_memory(plan->comm, call);
    size_t room = (size_t)plan->forward.message_count + (size_t)plan->reverse.message_count + 1;
    lane_use_t *uses = malloc(room * sizeof *uses);
    plan->lanes = malloc(room * sizeof *plan->lanes);
    status = uses && plan->lanes ? list_lanes(plan, grid, uses) : lc_out_of_memory(plan->comm, call);
    free(uses);
    return status;
}

void lc_halo_plan_free(lc_halo_plan_t *plan)
{
    lc_program_free(&plan->forward);
    lc_program_free(&plan->reverse);
    free(plan->buffers);
    free(plan->region_index);
    free(plan->views);
    free(plan->own);
    free(plan->field_offsets);
    free(plan->host_memory);
    free(plan->lanes);
}
