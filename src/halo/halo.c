/* Making and freeing halo plans. */
#include "halo/halo.h"

#include "bootstrap/agree.h"
#include "core/family.h"
#include "grid/grid.h"
#include "halo/driver.h"
#include "halo/faults.h"
#include "halo/loans.h"
#include "halo/ways.h"

#include <stdio.h>
#include <stdlib.h>

static const char call[] = "comm_halo_create";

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

static void release(comm_halo_t *halo)
{
    if (halo->staging)
        lc_task_remove(&halo->task);
    if (halo->driver)
        halo->driver->destroy(halo);
    if (halo->lanes)
        lc_lanes_destroy(halo->lanes);
    lc_loans_destroy(halo->loans);
    lc_program_free(&halo->forward);
    lc_program_free(&halo->reverse);
    free(halo->buffers);
    free(halo->region_index);
    free(halo->homes);
    free(halo->field_offsets);
    free(halo->memory);
    free(halo->lane_specs);
    free(halo->cuts);
    free(halo->spec.fields);
    free(halo);
}

static void destroy(lc_handle_t *handle)
{
    comm_halo_t *halo = LC_CONTAINER(handle, comm_halo_t, handle);
    lc_handle_remove(handle);
    lc_grid_let_go(halo->grid);
    release(halo);
}

/* Lays out one dense array per field for the buffers from `first`, and returns the size of them all. */
static size_t lay_out_arrays(comm_halo_t *halo, int first, const lc_box_t *box)
{
    const lc_halo_spec_t *spec = &halo->spec;
    size_t bytes = 0;
    for (int f = 0; f < spec->field_count; f++) {
        halo->field_offsets[first + f] = bytes;
        bytes += lc_align_line(lc_dense_view(&spec->fields[f], spec->parity, box, spec->geometry.ndim).bytes);
    }
    return bytes;
}

size_t lc_halo_share_out(comm_halo_t *halo, char *memory)
{
    const lc_halo_spec_t *spec = &halo->spec;
    const lc_program_t *program = &halo->forward;
    size_t used = 0;
    for (int r = 0; r < program->region_count; r++) {
        const lc_region_t *region = &program->regions[r];
        if (region->receives && (spec->ghosts == COMM_GHOSTS_ALTERNATING || spec->ghosts == COMM_GHOSTS_FIXED)) {
            lc_box_t box = lc_region_box(&spec->geometry, region->faces);
            if (memory)
                lc_halo_place_ghosts(halo, r, halo->homes[r] = memory + used);
            used += lay_out_arrays(halo, lc_ghost_buffer(program, r, 0), &box);
        }
        if (!region->sends || !spec->send_buffers)
            continue;
        int first = lc_send_buffer(program, r, 0);
        size_t bytes = lay_out_arrays(halo, first, &region->sent);
        if (region->send_buffers.parcel >= 0)
            continue;
        for (int f = 0; memory && f < spec->field_count; f++)
            halo->buffers[first + f] = memory + used + halo->field_offsets[first + f];
        used += bytes;
    }
    return used;
}

static int allocate_buffers(comm_halo_t *halo)
{
    const lc_program_t *program = &halo->forward;
    size_t masks = (size_t)1 << 2 * halo->spec.geometry.ndim;
    int parcels = halo->reversible ? halo->reverse.parcel_count : program->parcel_count; /* reversing needs more */
    halo->buffers = calloc((size_t)lc_parcel_buffer(program, parcels), sizeof(char *));
    halo->field_offsets = calloc((size_t)lc_parcel_buffer(program, 0), sizeof(size_t));
    halo->homes = calloc((size_t)program->region_count, sizeof(char *));
    halo->region_index = malloc(masks * sizeof(int16_t));
    if (!halo->buffers || !halo->field_offsets || !halo->homes || !halo->region_index)
        return COMM_ERR_MEMORY;
    memset(halo->region_index, 0xff, masks * sizeof(int16_t));
    for (int r = 0; r < program->region_count; r++) {
        halo->region_index[program->regions[r].faces] = (int16_t)r;
        if (halo->spec.ghosts == COMM_GHOSTS_USER && program->regions[r].receives)
            halo->ghosts_unset += halo->spec.field_count;
    }
    if (halo->spec.device)
        return COMM_OK;
    /* calloc leaves large blocks untouched, so homes that are never used take no memory. */
    halo->memory = calloc(lc_halo_share_out(halo, NULL) + 64, 1);
    if (!halo->memory)
        return COMM_ERR_MEMORY;
    lc_halo_share_out(halo, lc_halo_host_memory(halo));
    return COMM_OK;
}

static int plan(comm_halo_t *halo)
{
    int status = lc_program_build(&halo->spec, false, &halo->forward);
    if (status == COMM_OK && halo->reversible)
        status = lc_program_build(&halo->spec, true, &halo->reverse);
    if (status == COMM_ERR_ARGUMENT)
        return lc_fail(halo->comm, status, call, "the depths, corners and fields make more than %d boxes",
                       COMM_MAX_BOXES);
    if (status != COMM_OK || allocate_buffers(halo) != COMM_OK)
        return lc_out_of_memory(halo->comm, call);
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

static int describe_lane(const comm_halo_t *halo, lc_halo_message_t *message, lane_use_t *use)
{
    *use =
        (lane_use_t){{message->is_send, message->loopback, .id = message->id, .capacity = message->capacity}, message};
    use->spec.descriptor_bytes = lc_loans_note_bytes(halo, message);
    /* Either end names the direction in which its peer lies. */
    unsigned region = message->id >> 1;
    if (halo->spec.schedule == COMM_DIRECT)
        lc_region_name(message->is_send ? lc_region_opposite(region) : region, use->spec.name);
    else if (halo->spec.schedule == COMM_STAGED)
        snprintf(use->spec.name, sizeof use->spec.name, "along %c", "xyzt56"[region]);
    else
        lc_halo_name_directions(halo, message, use->spec.name, sizeof use->spec.name);
    return comm_grid_rank_of(halo->grid, message->peer, &use->spec.rank);
}

/* Gives each message a lane. Only one program runs at a time, so the two share theirs. */
static int list_lanes(comm_halo_t *halo, lc_lane_spec_t **specs, int *count)
{
    int forward = halo->forward.message_count, total = forward + halo->reverse.message_count;
    lane_use_t *uses = malloc(((size_t)total + 1) * sizeof *uses);
    *specs = malloc(((size_t)total + 1) * sizeof **specs);
    int status = uses && *specs ? COMM_OK : lc_out_of_memory(halo->comm, call);
    for (int m = 0; m < total && status == COMM_OK; m++)
        status = describe_lane(halo, m < forward ? &halo->forward.messages[m] : &halo->reverse.messages[m - forward],
                               &uses[m]);
    if (status == COMM_OK)
        qsort(uses, (size_t)total, sizeof *uses, by_lane);
    for (int m = 0; m < total && status == COMM_OK; m++) {
        if (m == 0 || by_lane(&uses[m - 1], &uses[m]) != 0)
            (*specs)[(*count)++] = uses[m].spec;
        else if (uses[m].spec.capacity > (*specs)[*count - 1].capacity)
            (*specs)[*count - 1].capacity = uses[m].spec.capacity;
        uses[m].message->lane = *count - 1;
    }
    free(uses);
    return status;
}

void lc_halo_note_routes(comm_halo_t *halo)
{
    lc_program_t *programs[] = {&halo->forward, &halo->reverse};
    for (int p = 0; p < 2; p++)
        for (int m = 0; m < programs[p]->message_count; m++)
            programs[p]->messages[m].route = lc_halo_lane_route(halo, programs[p]->messages[m].lane).kind;
}

static int open_lanes(comm_halo_t *halo)
{
    int status = plan(halo);
    if (status == COMM_OK)
        status = list_lanes(halo, &halo->lane_specs, &halo->lane_count);
    COMM_TRY(lc_agree(halo->comm, call, status));
    COMM_TRY(halo->spec.device
                 ? lc_halo_open_on_device(halo, call)
                 : lc_lanes_create(halo->comm, call, halo->label, halo->lane_specs, halo->lane_count, &halo->lanes));
    lc_halo_note_routes(halo);
    return halo->spec.in_place ? lc_loans_create(halo, call) : COMM_OK;
}

int comm_halo_create(comm_grid_t *grid, const comm_halo_options_t *options, comm_halo_t **halo)
{
    if (halo)
        *halo = NULL;
    LC_REQUIRE(NULL, call, grid);
    comm_t *comm = comm_grid_comm(grid);
    if (!halo)
        return lc_halo_read_options(grid, options, NULL, lc_fail(comm, COMM_ERR_ARGUMENT, call, "halo is NULL"));
    comm_halo_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_halo_read_options(grid, options, NULL, lc_out_of_memory(comm, call));
    made->comm = comm;
    made->grid = grid;
    int status = lc_halo_read_options(grid, options, made, COMM_OK);
    if (status == COMM_OK)
        status = open_lanes(made);
    if (status == COMM_OK)
        status = lc_halo_settle_ways(made, options, call);
    if (status != COMM_OK) {
        release(made);
        return status;
    }
    lc_grid_hold(grid);
    lc_handle_add(comm, &made->handle, made->label, destroy);
    *halo = made;
    return COMM_OK;
}

const comm_halo_t *lc_halo_using(const comm_t *comm, const char *memory, size_t bytes)
{
    LC_LIST_EACH (node, &comm->family->handles) {
        const lc_handle_t *handle = LC_CONTAINER(node, lc_handle_t, link);
        if (handle->destroy != destroy)
            continue;
        const comm_halo_t *halo = LC_CONTAINER(handle, comm_halo_t, handle);
        for (int f = 0; (halo->running || halo->hold) && f < halo->spec.field_count; f++)
            if ((uintptr_t)halo->buffers[f] - (uintptr_t)memory < bytes)
                return halo;
    }
    return NULL;
}

int lc_halo_require_idle(const comm_halo_t *halo, const char *caller)
{
    LC_REQUIRE(NULL, caller, halo);
    if (halo->running || halo->hold)
        return lc_fail(halo->comm, COMM_ERR_STATE, caller, "the %s was started, and %s must come first", halo->label,
                       halo->running ? "comm_halo_wait" : "comm_halo_release");
    return COMM_OK;
}

int comm_halo_free(comm_halo_t *halo)
{
    if (!halo)
        return COMM_OK;
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    int status = halo->driver ? halo->driver->quiesce(halo, __func__) : COMM_OK;
    destroy(&halo->handle);
    return status;
}
