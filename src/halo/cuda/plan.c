/* Putting a halo plan on the GPU, and taking it off. */
#include "halo/cuda/plan.h"

#include "bootstrap/agree.h"

#include <stdlib.h>

static int admit(const comm_halo_t *halo, const char *call, const void *pointer)
{
    return lc_gpu_admit_to_kernels(halo->comm, call, halo->label, pointer);
}

static char *outbox(const comm_halo_t *halo, int lane)
{
    const lc_device_link_t *link = &halo->device->links->links[lane];
    return link->slots[~link->exchanges & 1];
}

static comm_route_t route(const comm_halo_t *halo, int lane)
{
    return halo->device->links->links[lane].route;
}

static int check(comm_halo_t *halo, const char *call)
{
    return lc_links_check(halo->device->links, call);
}

static int quiesce(comm_halo_t *halo, const char *call)
{
    return lc_links_finish(halo->device->links, call);
}

static void destroy(comm_halo_t *halo)
{
    lc_halo_device_t *device = halo->device;
    if (!device)
        return;
    LC_ON_RANKS_GPU(halo->comm);
    lc_links_quiesce(device->links);
    lc_halo_free_scripts(halo);
    lc_links_destroy(device->links);
    lc_gpu_free(device->memory);
    lc_gpu_close_stream(device->own);
    lc_gpu_close_stream(device->side);
    free(device);
    halo->device = NULL;
    halo->driver = NULL;
}

static const lc_halo_driver_t driver = {.admit = admit,
                                        .start = lc_halo_device_start,
                                        .wait_faces = lc_halo_device_wait_faces,
                                        .finish = lc_halo_device_finish,
                                        .select = lc_halo_choose_scripts,
                                        .copy = lc_halo_device_copy,
                                        .outbox = outbox,
                                        .route = route,
                                        .quiesce = quiesce,
                                        .check = check,
                                        .destroy = destroy};

/* All but links and scripts. It points the plan's own ghosts and send buffers at device memory. */
static int equip(comm_halo_t *halo, const char *call)
{
    comm_t *comm = halo->comm;
    COMM_TRY(lc_gpu_require(comm, call));
    lc_halo_device_t *device = halo->device = calloc(1, sizeof *device);
    if (!device)
        return lc_out_of_memory(comm, call);
    halo->driver = &driver;
    COMM_TRY(lc_gpu_preload(comm, call, lc_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_converting_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_looping_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_table_kernel()));
    COMM_TRY(lc_gpu_open_stream(comm, call, &device->own));
    device->stream = device->own;

    int given_regions = halo->spec.ghosts == COMM_GHOSTS_USER ? halo->forward.region_count : 0;
    device->given_count = lc_ghost_buffer(&halo->forward, given_regions, 0);
    size_t head = lc_align_line((size_t)device->given_count * sizeof(char *));
    COMM_TRY(lc_gpu_allocate(comm, call, head + lc_halo_share_out(halo, NULL), &device->memory));
    char *base = device->memory;
    device->args.table = device->given_count > LC_INLINE_POINTERS ? (void *)base : NULL;
    lc_halo_share_out(halo, base + head);
    return COMM_OK;
}

int lc_halo_open_on_device(comm_halo_t *halo, const char *call)
{
    lc_links_t *links = NULL;
    int status = equip(halo, call);
    lc_links_options_t options = {halo->label, halo->spec.schedule == COMM_STAGED, halo->spec.nccl};
    COMM_TRY(lc_links_create(halo->comm, call, &options, halo->lane_specs, halo->lane_count, status, &links));
    halo->device->links = links;
    return lc_agree(halo->comm, call, lc_halo_choose_scripts(halo, call));
}

static int try_moving(comm_halo_t *halo, const char *call)
{
    COMM_TRY(equip(halo, call));
    for (int b = halo->spec.field_count; b < halo->device->given_count; b++)
        if (halo->buffers[b])
            COMM_TRY(admit(halo, call, halo->buffers[b]));
    COMM_TRY(lc_links_adopt(halo->comm, call, halo->label, halo->lanes, halo->lane_specs, halo->lane_count,
                            &halo->device->links));
    return lc_halo_choose_scripts(halo, call);
}

int lc_halo_move_to_device(comm_halo_t *halo, const char *call)
{
    if (halo->spec.in_place)
        return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call, "the %s is in place, so its fields must be on the host",
                       halo->label);
    int status = try_moving(halo, call);
    if (status == COMM_OK) {
        halo->lanes = NULL;
        memset(halo->buffers, 0, (size_t)halo->spec.field_count * sizeof *halo->buffers);
        lc_halo_note_routes(halo);
        return COMM_OK;
    }
    if (halo->device && halo->device->links)
        halo->device->links->lanes = NULL;
    if (halo->device && halo->device->memory)
        lc_halo_share_out(halo, lc_halo_host_memory(halo));
    destroy(halo);
    return status;
}

int comm_cuda_halo_set_stream(comm_halo_t *halo, comm_stream_t stream)
{
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    if (!halo->device)
        COMM_TRY(lc_halo_move_to_device(halo, __func__));
    /* Each stream takes up one of the GPU's few hardware queues. */
    lc_gpu_close_stream(halo->device->own);
    halo->device->own = NULL;
    halo->device->ordered = true;
    halo->device->stream = stream ? stream : cudaStreamLegacy;
    return COMM_OK;
}

static const char *obstacle_to_capture(const comm_halo_t *halo)
{
    if (!halo || !halo->device)
        return "the plan isn't on the GPU";
    const lc_program_t *programs[] = {&halo->forward, &halo->reverse};
    for (int p = 0; p < 2; p++)
        for (int m = 0; m < programs[p]->message_count; m++)
            if (programs[p]->messages[m].bytes &&
                lc_link_needs_host(&halo->device->links->links[programs[p]->messages[m].lane]))
                return "the host drives some of its messages, which are staged or take the backend; between hosts, "
                       "COMM_NCCL=1 avoids that";
    if (halo->device->links->order)
        return "checking mode compares the order of starts on the host";
    for (int r = 0; r < halo->forward.region_count; r++)
        if (halo->forward.regions[r].ghosts.parcel >= 0 || halo->forward.regions[r].send_buffers.parcel >= 0)
            return "its ghosts alternate between two addresses; use COMM_GHOSTS_FIXED";
    return NULL;
}

bool comm_cuda_halo_can_capture(const comm_halo_t *halo, const char **reason)
{
    const char *obstacle = obstacle_to_capture(halo);
    if (reason)
        *reason = obstacle ? obstacle : "";
    return !obstacle;
}
