/* Making and destroying the CUDA driver. */
#include "bootstrap/agree.h"
#include "halo/cuda/device.h"

#include <stdlib.h>

static lc_links_t *links_of(const lc_halo_driver_t *driver)
{
    return ((const lc_halo_device_t *)driver)->links;
}

static int admit(const lc_halo_driver_t *driver, const void *pointer, const char *call)
{
    return lc_gpu_admit_to_kernels(driver->plan->comm, call, driver->plan->spec.label, pointer);
}

static char *outbox(const lc_halo_driver_t *driver, int lane)
{
    const lc_device_link_t *link = &links_of(driver)->links[lane];
    return link->slots[~link->exchanges & 1];
}

static comm_route_t route(const lc_halo_driver_t *driver, int lane)
{
    return links_of(driver)->links[lane].route;
}

static int late_failure(lc_halo_driver_t *driver, bool drains, const char *call)
{
    return (drains ? lc_links_finish : lc_links_check)(links_of(driver), call);
}

static void destroy(lc_halo_driver_t *driver)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    LC_ON_RANKS_GPU(device->comm);
    lc_links_quiesce(device->links);
    lc_halo_free_tables(device);
    lc_links_destroy(device->links);
    lc_gpu_free(device->memory);
    lc_gpu_close_stream(device->own);
    lc_gpu_close_stream(device->side);
    free(device);
}

static const lc_halo_ops_t ops = {.start = lc_halo_device_start,
                                  .advance = lc_halo_device_advance,
                                  .wait_faces = lc_halo_device_wait_faces,
                                  .finish = lc_halo_device_finish,
                                  .copy = lc_halo_device_copy,
                                  .outbox = outbox,
                                  .route = route,
                                  .destroy = destroy,
                                  .admit = admit,
                                  .select = lc_halo_choose_tables,
                                  .late_failure = late_failure};

bool lc_halo_is_on_device(const lc_halo_driver_t *driver)
{
    return driver->ops == &ops;
}

/* Makes all of the driver but its links and launch tables, and moves the plan's own buffers to device memory. */
static int equip(lc_halo_plan_t *plan, const char *call, lc_halo_device_t **made)
{
    comm_t *comm = plan->comm;
    COMM_TRY(lc_gpu_require(comm, call));
    lc_halo_device_t *device = *made = calloc(1, sizeof *device);
    if (!device)
        return lc_out_of_memory(comm, call);
    device->driver = (lc_halo_driver_t){.ops = &ops, .plan = plan, .program = &plan->forward};
    device->comm = comm;
    COMM_TRY(lc_gpu_preload(comm, call, lc_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_converting_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_looping_step_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_table_kernel()));
    COMM_TRY(lc_gpu_open_stream(comm, call, &device->own));
    device->stream = device->own;

    /* A launch table can hold only addresses that never change, so the others are passed to the kernel at each start.
     * Those are the fields' addresses, and the ghosts' and send buffers' too if they can change. */
    const lc_halo_spec_t *spec = &plan->spec;
    bool ghosts_move =
        spec->ghosts == COMM_GHOSTS_USER || (spec->defers_ghosts && spec->ghosts == COMM_GHOSTS_ALTERNATING);
    int given_regions = spec->defers_ghosts && spec->moves_send_buffers ? 2 : ghosts_move;
    device->given_count = lc_ghost_buffer(&plan->forward, given_regions * plan->forward.region_count, 0);
    size_t head = lc_align_line((size_t)device->given_count * sizeof(char *));
    COMM_TRY(lc_gpu_allocate(comm, call, head + lc_halo_place_buffers(plan, NULL), &device->memory));
    device->args.table = device->given_count > LC_INLINE_POINTERS ? device->memory : NULL;
    lc_halo_place_buffers(plan, (char *)device->memory + head);
    return COMM_OK;
}

int lc_halo_device_open(lc_halo_plan_t *plan, const char *call, lc_halo_driver_t **driver)
{
    lc_halo_device_t *device = NULL;
    lc_links_t *links = NULL;
    int status = equip(plan, call, &device);
    *driver = (lc_halo_driver_t *)device;
    lc_links_options_t options = {plan->spec.label, lc_schedule_forwards(plan->spec.schedule), plan->spec.nccl};
    status = lc_links_create(plan->comm, call, &options, plan->lanes, plan->lane_count, status, &links);
    if (status != COMM_OK || !device)
        return status;
    device->links = links;
    return lc_agree(plan->comm, call, lc_halo_choose_tables(*driver, call));
}

static int try_adopting(lc_halo_plan_t *plan, lc_lanes_t *lanes, const char *call, lc_halo_device_t **made)
{
    COMM_TRY(equip(plan, call, made));
    lc_halo_device_t *device = *made;
    for (int b = plan->spec.field_count; b < device->given_count; b++)
        if (plan->buffers[b])
            COMM_TRY(admit(&device->driver, plan->buffers[b], call));
    COMM_TRY(lc_links_adopt(plan->comm, call, plan->spec.label, lanes, plan->lanes, plan->lane_count, &device->links));
    return lc_halo_choose_tables(&device->driver, call);
}

int lc_halo_device_adopt(lc_halo_plan_t *plan, lc_lanes_t **lanes, const char *call, lc_halo_driver_t **driver)
{
    lc_halo_device_t *device = NULL;
    int status = try_adopting(plan, *lanes, call, &device);
    if (status == COMM_OK) {
        *lanes = NULL;
        *driver = &device->driver;
        memset(plan->buffers, 0, (size_t)plan->spec.field_count * sizeof *plan->buffers);
    } else if (device) {
        if (device->links)
            device->links->lanes = NULL;
        if (device->memory)
            lc_halo_place_buffers_on_host(plan);
        destroy(&device->driver);
    }
    return status;
}

void lc_halo_device_set_stream(lc_halo_driver_t *driver, comm_stream_t stream)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    lc_gpu_close_stream(device->own); /* it would take up one of the GPU's few hardware queues */
    device->own = NULL;
    device->on_user_stream = true;
    device->stream = stream ? stream : cudaStreamLegacy;
}

const char *lc_halo_obstacle_to_capture(const lc_halo_driver_t *driver)
{
    const lc_program_t *forward = &driver->plan->forward, *programs[] = {forward, &driver->plan->reverse};
    for (int p = 0; p < 2; p++)
        for (int m = 0; m < programs[p]->message_count; m++)
            if (programs[p]->messages[m].bytes &&
                lc_link_needs_host(&links_of(driver)->links[programs[p]->messages[m].lane]))
                return "the host drives some of its messages, which are staged or take the backend; between hosts, "
                       "COMM_NCCL=1 avoids that";
    if (links_of(driver)->order)
        return "checking mode compares the order of starts on the host";
    for (int r = 0; r < forward->region_count; r++)
        if (forward->regions[r].ghosts.section >= 0 || forward->regions[r].send_buffers.section >= 0)
            return "its ghosts alternate between two addresses; use COMM_GHOSTS_FIXED";
    return NULL;
}
