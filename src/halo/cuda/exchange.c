/* Runs a plan's launch tables on a stream.
 *
 * A start is one kernel launch, which never waits for a peer, and a wait is one more. Large faces and later stages run
 * on a side stream, so that they hold up neither the user's next kernel nor another plan's start. */
#include "core/wait.h"
#include "halo/cuda/device.h"

static lc_device_link_t *link_of(const lc_halo_device_t *device, const lc_halo_message_t *message)
{
    return &device->links->links[message->lane];
}

/* Returns `status`, which is on its way to the user. If it is a failure, this also records it, and afterwards the plan
 * can only be freed. */
static int break_plan(lc_halo_device_t *device, int status)
{
    if (status != COMM_OK)
        device->driver.has_work = false;
    return lc_links_report(device->links, status);
}

static int check_health(lc_halo_device_t *device, const char *call)
{
    return break_plan(device, lc_links_check(device->links, call));
}

static int follow(lc_halo_device_t *device, const char *call, cudaStream_t stream, cudaStream_t leader)
{
    return lc_gpu_follow(device->comm, call, stream, leader, device->links->event);
}

/* Orders the plan's own stream after what the user has queued on the default stream. */
static int follow_user(lc_halo_device_t *device, const char *call)
{
    return device->on_user_stream ? COMM_OK : follow(device, call, device->own, cudaStreamLegacy);
}

static int await_stream(lc_halo_device_t *device, const char *call)
{
    COMM_TRY(lc_gpu_drain(device->comm, call, device->stream));
    return check_health(device, call);
}

static int launch(lc_halo_device_t *device, const char *call, const lc_kernel_step_t *step, cudaStream_t stream)
{
    const lc_launch_table_t *table = device->table;
    lc_step_args_t *args = &device->args;
    if (!step->tiles.count && !step->waits.count && !step->signals.count)
        return COMM_OK;
    /* Blocks that spin on a flag must leave some multiprocessors free, because the peer may depend on a kernel in
     * another stream. If this launch might fill the GPU, a launch of one block does the waiting first. */
    bool crowds =
        device->links->shares_gpu || stream == device->side || step->tiles.count > lc_gpu(device->comm)->processors / 2;
    if (step->waits.count && step->tiles.count > 1 && crowds) {
        COMM_TRY(launch(device, call, &(lc_kernel_step_t){.waits = step->waits}, stream));
        return launch(device, call, &(lc_kernel_step_t){.tiles = step->tiles, .signals = step->signals}, stream);
    }
    args->signals = device->links->signals;
    args->jobs = table->jobs;
    args->job_of_tile = table->job_of_tile;
    args->first_tile = (uint32_t)step->tiles.first;
    args->tiles = (uint32_t)step->tiles.count;
    args->wait_flags = table->flags + step->waits.first;
    args->wait_count = (uint32_t)step->waits.count;
    args->signal_flags = table->flags + step->signals.first;
    args->signal_count = (uint32_t)step->signals.count;
    args->ordered = table == device->reverse && args->tiles && step->tiles.first >= table->end.tiles.first;
    const void *kernel = args->tiles ? table->kernel : lc_step_kernel();
    unsigned blocks = args->tiles + !args->tiles, processors = (unsigned)lc_gpu(device->comm)->processors;
    /* The side stream has the highest priority, and its blocks spend their time waiting on stores to the peer. Too many
     * of them would hold all the GPU's registers meanwhile, so that the user's kernel couldn't run beside them. */
    if (stream == device->side && kernel == lc_step_kernel() && blocks > processors) {
        kernel = lc_looping_step_kernel();
        blocks = processors;
    }
    return lc_gpu_launch(device->comm, call, kernel, blocks, LC_TILE_THREADS, args, stream);
}

static int pass_pointers(lc_halo_device_t *device, const char *call)
{
    if (!device->args.table) {
        memcpy(device->args.given, device->driver.plan->buffers, (size_t)device->given_count * sizeof(char *));
        return COMM_OK;
    }
    for (int first = 0; first < device->given_count; first += LC_INLINE_POINTERS) {
        int left = device->given_count - first;
        unsigned count = (unsigned)(left < LC_INLINE_POINTERS ? left : LC_INLINE_POINTERS);
        lc_step_args_t args = {.table = device->args.table + first};
        memcpy(args.given, device->driver.plan->buffers + first, count * sizeof(char *));
        LC_CUDA(device->comm, call, comm_kernel_launch(lc_table_kernel(), 1, count, &args, device->stream));
    }
    return COMM_OK;
}

static int run_sends(lc_halo_device_t *device, const char *call, cudaStream_t stream)
{
    const lc_program_t *program = device->table->program;
    const lc_kernel_step_t *step = &device->table->sends[device->next_send++];
    if (step->stage > 0)
        COMM_TRY(lc_links_join(device->links, call, stream));
    COMM_TRY(launch(device, call, step, stream));
    if (step->kinds & LC_OTHER_LINKS)
        COMM_TRY(lc_links_mark(device->links, call, stream));
    for (const lc_halo_message_t *message = program->messages; message < program->messages + program->message_count;
         message++)
        if (lc_step_posts(step, message, link_of(device, message)))
            COMM_TRY(lc_link_begin(device->links, call, link_of(device, message), message->bytes));
    return lc_links_queue_nccl(device->links, call);
}

static bool next_stage_is_ready(const lc_halo_device_t *device)
{
    const lc_launch_table_t *table = device->table;
    if (device->next_send == table->send_count)
        return false;
    for (int m = 0; m < table->program->receive_count; m++) {
        const lc_halo_message_t *message = &table->program->messages[m];
        if (message->stage < table->sends[device->next_send].stage && link_of(device, message)->pending)
            return false;
    }
    return true;
}

static int advance(lc_halo_device_t *device, const char *call)
{
    for (;;) {
        if (device->links->pending)
            COMM_TRY(lc_links_advance(device->links, call));
        if (!next_stage_is_ready(device))
            return COMM_OK;
        COMM_TRY(run_sends(device, call, device->side));
    }
}

void lc_halo_device_advance(lc_halo_driver_t *driver)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    LC_ON_RANKS_GPU(device->comm);
    driver->has_work =
        lc_links_fail(device->links, advance(device, "comm_halo_wait")) == COMM_OK && device->links->pending;
}

static int check_capture(lc_halo_device_t *device, const char *call)
{
    if (device->on_user_stream)
        COMM_TRY(lc_gpu_is_capturing(device->comm, call, device->stream, &device->links->captured));
    const char *obstacle = device->links->captured ? lc_halo_obstacle_to_capture(&device->driver) : NULL;
    if (obstacle)
        return lc_fail(device->comm, COMM_ERR_STATE, call, "the %s can't be captured: %s",
                       device->driver.plan->spec.label, obstacle);
    return COMM_OK;
}

static int begin(lc_halo_device_t *device, const char *call)
{
    lc_links_start(device->links);
    COMM_TRY(follow_user(device, call));
    COMM_TRY(pass_pointers(device, call));
    if (!device->table->is_large)
        COMM_TRY(run_sends(device, call, device->stream));
    device->forked = device->next_send < device->table->send_count;
    if (device->forked)
        COMM_TRY(follow(device, call, device->side, device->stream));
    return advance(device, call);
}

int lc_halo_device_start(lc_halo_driver_t *driver, const char *call)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    COMM_TRY(check_health(device, call));
    COMM_TRY(lc_gpu_require(device->comm, call));
    COMM_TRY(check_capture(device, call));
    device->table = driver->program == &driver->plan->forward ? device->forward : device->reverse;
    device->next_send = 0;
    device->closing = false;
    COMM_TRY(break_plan(device, begin(device, call)));
    driver->has_work = device->links->pending;
    return COMM_OK;
}

/* Returns whether the CPU has done its part in moving these faces, so that the GPU can do the rest alone. */
static bool is_delivered(const lc_halo_device_t *device, unsigned faces)
{
    const lc_program_t *program = device->driver.program;
    if (!device->driver.has_work)
        return true;
    if (faces == COMM_ALL_FACES || device->next_send < device->table->send_count)
        return false;
    for (int r = 0; r < program->region_count; r++)
        for (int p = program->regions[r].first_arrival; lc_region_is_due(&device->driver, r, faces) && p >= 0;
             p = program->sections[p].next_arrival)
            if (link_of(device, &program->messages[program->sections[p].message])->pending)
                return false;
    return true;
}

static int await_delivery(lc_halo_device_t *device, unsigned faces, const char *call)
{
    lc_waiter_t waiter = lc_waiter(device->comm, call);
    while (!is_delivered(device, faces))
        COMM_TRY(lc_wait_step(&waiter));
    return COMM_OK;
}

static void place_ghosts(lc_halo_device_t *device, int r)
{
    const lc_alias_t *alias = &device->driver.program->regions[r].ghosts;
    if (alias->section < 0)
        return;
    const lc_section_t *section = &device->driver.program->sections[alias->section];
    const lc_device_link_t *link = link_of(device, &device->driver.program->messages[section->message]);
    lc_halo_point_buffers(device->driver.plan, r, link->slots[link->exchanges & 1] + section->offset + alias->offset);
}

/* Queues the unpacking of the regions within `faces` that are still unfinished. Consecutive regions share one launch.
 * If all faces are wanted, the first launch waits for every direct link, the sends included. */
static int unpack(lc_halo_device_t *device, unsigned faces, const char *call)
{
    const lc_program_t *program = device->driver.program;
    COMM_TRY(check_health(device, call));
    if (device->forked)
        COMM_TRY(follow(device, call, device->stream, device->side));
    device->forked = false;
    COMM_TRY(lc_links_join(device->links, call, device->stream));
    if (program == &device->driver.plan->reverse)
        COMM_TRY(follow_user(device, call));
    bool whole = faces == COMM_ALL_FACES;
    lc_kernel_step_t step = {.waits = whole ? device->table->end.waits : (lc_span_t){0}};
    for (int r = 0; r < program->region_count; r++) {
        const lc_kernel_step_t *part = &device->table->regions[r];
        if (lc_region_is_due(&device->driver, r, faces)) {
            device->driver.finished[r] = true;
            place_ghosts(device, r);
            step.tiles = (lc_span_t){part->tiles.first - step.tiles.count, step.tiles.count + part->tiles.count};
            if (!whole)
                step.waits = (lc_span_t){part->waits.first - step.waits.count, step.waits.count + part->waits.count};
        } else if (part->tiles.count || (part->waits.count && !whole)) {
            COMM_TRY(launch(device, call, &step, device->stream));
            step = (lc_kernel_step_t){0};
        }
    }
    return launch(device, call, &step, device->stream);
}

int lc_halo_device_wait_faces(lc_halo_driver_t *driver, unsigned faces, const char *call)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    COMM_TRY(await_delivery(device, faces, call));
    COMM_TRY(break_plan(device, unpack(device, faces, call)));
    return device->on_user_stream ? COMM_OK : break_plan(device, await_stream(device, call));
}

/* Queues an exchange's last launches, unless an earlier call has. On the plan's own stream, it then waits for the GPU
 * if `waits` is set, and otherwise clears *ended if the GPU is still at work. */
static int close_exchange(lc_halo_device_t *device, bool waits, bool *ended, const char *call)
{
    if (!device->closing) {
        COMM_TRY(unpack(device, COMM_ALL_FACES, call));
        COMM_TRY(lc_links_end(device->links, call, device->stream));
    }
    device->closing = true;
    if (device->on_user_stream)
        return COMM_OK;
    cudaEvent_t end = device->links->last_use;
    int status = waits ? lc_gpu_await(device->comm, call, end) : lc_gpu_poll(device->comm, call, end);
    *ended = status != LC_NOT_YET;
    return status == LC_NOT_YET ? COMM_OK : status != COMM_OK ? status : check_health(device, call);
}

int lc_halo_device_finish(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    if (!waits && !device->links->captured)
        lc_progress(device->comm);
    if (!waits && driver->has_work)
        return COMM_OK;
    COMM_TRY(await_delivery(device, COMM_ALL_FACES, call));
    *ended = true;
    return break_plan(device, close_exchange(device, waits, ended, call));
}

int lc_halo_device_copy(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call)
{
    lc_halo_device_t *device = (lc_halo_device_t *)driver;
    COMM_TRY(check_capture(device, call));
    COMM_TRY(follow_user(device, call));
    if (from)
        LC_CUDA(device->comm, call, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, device->stream));
    else
        LC_CUDA(device->comm, call, cudaMemsetAsync(to, 0xff, bytes, device->stream));
    COMM_TRY(lc_links_end(device->links, call, device->stream));
    return device->on_user_stream ? COMM_OK : await_stream(device, call);
}

int lc_halo_device_synchronize(lc_halo_driver_t *driver, const char *call)
{
    return await_stream((lc_halo_device_t *)driver, call);
}
