/* Running a halo plan's scripts on a stream.
 *
 * A start is one launch, which never waits, and a wait is one more. Large faces and later stages run on a side stream,
 * so that they hold up neither the user's next kernel nor another plan's start. */
#include "halo/cuda/plan.h"

static lc_device_link_t *link_of(const comm_halo_t *halo, const lc_halo_message_t *message)
{
    return &halo->device->links->links[message->lane];
}

static void stop_advancing(comm_halo_t *halo)
{
    if (halo->staging)
        lc_task_remove(&halo->task);
    halo->staging = false;
}

/* For a status that is about to be returned to the user. */
static int break_plan(comm_halo_t *halo, int status)
{
    if (status != COMM_OK)
        stop_advancing(halo);
    return lc_links_report(halo->device->links, status);
}

static int check_health(comm_halo_t *halo, const char *call)
{
    return break_plan(halo, lc_links_check(halo->device->links, call));
}

static int follow(comm_halo_t *halo, const char *call, cudaStream_t stream, cudaStream_t leader)
{
    return lc_gpu_follow(halo->comm, call, stream, leader, halo->device->links->event);
}

static int follow_user(comm_halo_t *halo, const char *call)
{
    return halo->device->ordered ? COMM_OK : follow(halo, call, halo->device->own, cudaStreamLegacy);
}

static int await_stream(comm_halo_t *halo, const char *call)
{
    COMM_TRY(lc_gpu_drain(halo->comm, call, halo->device->stream));
    return check_health(halo, call);
}

static int launch(comm_halo_t *halo, const char *call, const lc_step_t *step, cudaStream_t stream)
{
    lc_halo_device_t *device = halo->device;
    const lc_script_t *script = device->script;
    lc_step_args_t *args = &device->args;
    if (!step->tiles.count && !step->watches.count && !step->tells.count)
        return COMM_OK;
    /* Blocks that wait must leave whole processors free, for a peer may need another stream's kernels to run first.
     * Where they might not, one block waits beforehand. */
    bool crowds =
        device->links->shares_gpu || stream == device->side || step->tiles.count > lc_gpu(halo->comm)->processors / 2;
    if (step->watches.count && step->tiles.count > 1 && crowds) {
        COMM_TRY(launch(halo, call, &(lc_step_t){.watches = step->watches}, stream));
        return launch(halo, call, &(lc_step_t){.tiles = step->tiles, .tells = step->tells}, stream);
    }
    args->signals = device->links->signals;
    args->jobs = script->jobs;
    args->job_of_tile = script->job_of_tile;
    args->first_tile = (uint32_t)step->tiles.first;
    args->tiles = (uint32_t)step->tiles.count;
    args->watches = script->flags + step->watches.first;
    args->watch_count = (uint32_t)step->watches.count;
    args->tells = script->flags + step->tells.first;
    args->tell_count = (uint32_t)step->tells.count;
    args->ordered = script == device->reverse && args->tiles && step->tiles.first >= script->end.tiles.first;
    const void *kernel = args->tiles ? script->kernel : lc_step_kernel();
    unsigned blocks = args->tiles + !args->tiles, processors = (unsigned)lc_gpu(halo->comm)->processors;
    /* The side stream has the highest priority. Its blocks wait on the link to the peer, and would meanwhile hold all
     * the GPU's registers, so that the user's kernel couldn't run beside them. */
    if (stream == device->side && kernel == lc_step_kernel() && blocks > processors) {
        kernel = lc_looping_step_kernel();
        blocks = processors;
    }
    return lc_gpu_launch(halo->comm, call, kernel, blocks, LC_TILE_THREADS, args, stream);
}

static int pass_pointers(comm_halo_t *halo, const char *call)
{
    lc_halo_device_t *device = halo->device;
    if (!device->args.table) {
        memcpy(device->args.given, halo->buffers, (size_t)device->given_count * sizeof(char *));
        return COMM_OK;
    }
    for (int first = 0; first < device->given_count; first += LC_INLINE_POINTERS) {
        int left = device->given_count - first;
        unsigned count = (unsigned)(left < LC_INLINE_POINTERS ? left : LC_INLINE_POINTERS);
        lc_step_args_t args = {.table = device->args.table + first};
        memcpy(args.given, halo->buffers + first, count * sizeof(char *));
        LC_CUDA(halo->comm, call, comm_kernel_launch(lc_table_kernel(), 1, count, &args, device->stream));
    }
    return COMM_OK;
}

static int run_sends(comm_halo_t *halo, const char *call, cudaStream_t stream)
{
    lc_halo_device_t *device = halo->device;
    const lc_program_t *program = device->script->program;
    const lc_step_t *step = &device->script->sends[device->next_send++];
    if (step->stage > 0)
        COMM_TRY(lc_links_join(device->links, call, stream));
    COMM_TRY(launch(halo, call, step, stream));
    if (step->kinds & LC_OTHER_LINKS)
        COMM_TRY(lc_links_mark(device->links, call, stream));
    for (const lc_halo_message_t *message = program->messages; message < program->messages + program->message_count;
         message++)
        if (lc_step_posts(step, message, link_of(halo, message)))
            COMM_TRY(lc_link_begin(device->links, call, link_of(halo, message), message->bytes));
    return lc_links_queue_nccl(device->links, call);
}

static bool next_stage_is_ready(const comm_halo_t *halo)
{
    const lc_script_t *script = halo->device->script;
    if (halo->device->next_send == script->send_count)
        return false;
    for (int m = 0; m < script->program->receive_count; m++) {
        const lc_halo_message_t *message = &script->program->messages[m];
        if (message->stage < script->sends[halo->device->next_send].stage && link_of(halo, message)->pending)
            return false;
    }
    return true;
}

static int advance(comm_halo_t *halo, const char *call)
{
    for (;;) {
        if (halo->device->links->pending)
            COMM_TRY(lc_links_advance(halo->device->links, call));
        if (!next_stage_is_ready(halo))
            return COMM_OK;
        COMM_TRY(run_sends(halo, call, halo->device->side));
    }
}

static void advance_task(lc_task_t *task)
{
    comm_halo_t *halo = LC_CONTAINER(task, comm_halo_t, task);
    LC_ON_RANKS_GPU(halo->comm);
    if (lc_links_fail(halo->device->links, advance(halo, "comm_halo_wait")) != COMM_OK || !halo->device->links->pending)
        stop_advancing(halo);
}

static int note_capture(comm_halo_t *halo, const char *call)
{
    lc_halo_device_t *device = halo->device;
    const char *obstacle = NULL;
    if (device->ordered)
        COMM_TRY(lc_gpu_is_capturing(halo->comm, call, device->stream, &device->links->captured));
    if (device->links->captured && !comm_cuda_halo_can_capture(halo, &obstacle))
        return lc_fail(halo->comm, COMM_ERR_STATE, call, "the %s can't be captured: %s", halo->label, obstacle);
    return COMM_OK;
}

static int begin(comm_halo_t *halo, const char *call)
{
    lc_halo_device_t *device = halo->device;
    lc_links_start(device->links);
    COMM_TRY(follow_user(halo, call));
    COMM_TRY(pass_pointers(halo, call));
    if (!device->script->is_large)
        COMM_TRY(run_sends(halo, call, device->stream));
    device->forked = device->next_send < device->script->send_count;
    if (device->forked)
        COMM_TRY(follow(halo, call, device->side, device->stream));
    return advance(halo, call);
}

int lc_halo_device_start(comm_halo_t *halo, lc_program_t *program, const char *call)
{
    lc_halo_device_t *device = halo->device;
    COMM_TRY(check_health(halo, call));
    COMM_TRY(lc_gpu_require(halo->comm, call));
    COMM_TRY(note_capture(halo, call));
    device->script = program == &halo->forward ? device->forward : device->reverse;
    device->next_send = 0;
    device->closing = false;
    COMM_TRY(break_plan(halo, begin(halo, call)));
    halo->running = program;
    for (int r = 0; r < program->region_count; r++)
        program->regions[r].pending = lc_is_selected(program, program->regions[r].faces);
    if (device->links->pending) {
        halo->staging = true;
        halo->task.advance = advance_task;
        lc_task_add(halo->comm, &halo->task);
    }
    return COMM_OK;
}

static bool is_due(const lc_region_t *region, unsigned faces)
{
    return region->pending && !(region->faces & ~faces);
}

/* Whether the host has done its part for these faces. */
static bool is_delivered(const comm_halo_t *halo, unsigned faces)
{
    const lc_program_t *program = halo->running;
    if (!halo->staging)
        return true;
    if (faces == COMM_ALL_FACES || halo->device->next_send < halo->device->script->send_count)
        return false;
    for (const lc_region_t *region = program->regions; region < program->regions + program->region_count; region++)
        for (int p = region->first_arrival; is_due(region, faces) && p >= 0; p = program->parcels[p].next_arrival)
            if (link_of(halo, &program->messages[program->parcels[p].message])->pending)
                return false;
    return true;
}

static int await_delivery(comm_halo_t *halo, unsigned faces, const char *call)
{
    lc_waiter_t waiter = lc_waiter(halo->comm, call);
    while (!is_delivered(halo, faces))
        COMM_TRY(lc_wait_step(&waiter));
    return COMM_OK;
}

static void place_ghosts(comm_halo_t *halo, int r)
{
    const lc_lodging_t *lodging = &halo->running->regions[r].ghosts;
    if (lodging->parcel < 0)
        return;
    const lc_parcel_t *parcel = &halo->running->parcels[lodging->parcel];
    const lc_device_link_t *link = link_of(halo, &halo->running->messages[parcel->message]);
    lc_halo_place_ghosts(halo, r, link->slots[link->exchanges & 1] + parcel->offset + lodging->offset);
}

/* Neighbouring regions that are due share a launch. With all faces, the first launch watches every link. */
static int unpack(comm_halo_t *halo, unsigned faces, const char *call)
{
    lc_halo_device_t *device = halo->device;
    lc_program_t *program = halo->running;
    COMM_TRY(check_health(halo, call));
    if (device->forked)
        COMM_TRY(follow(halo, call, device->stream, device->side));
    device->forked = false;
    COMM_TRY(lc_links_join(device->links, call, device->stream));
    if (program == &halo->reverse)
        COMM_TRY(follow_user(halo, call));
    bool whole = faces == COMM_ALL_FACES;
    lc_step_t step = {.watches = whole ? device->script->end.watches : (lc_span_t){0}};
    for (int r = 0; r < program->region_count; r++) {
        const lc_step_t *part = &device->script->regions[r];
        if (is_due(&program->regions[r], faces)) {
            program->regions[r].pending = false;
            place_ghosts(halo, r);
            step.tiles = (lc_span_t){part->tiles.first - step.tiles.count, step.tiles.count + part->tiles.count};
            if (!whole)
                step.watches =
                    (lc_span_t){part->watches.first - step.watches.count, step.watches.count + part->watches.count};
        } else if (part->tiles.count || (part->watches.count && !whole)) {
            COMM_TRY(launch(halo, call, &step, device->stream));
            step = (lc_step_t){0};
        }
    }
    return launch(halo, call, &step, device->stream);
}

int lc_halo_device_wait_faces(comm_halo_t *halo, unsigned faces, const char *call)
{
    COMM_TRY(await_delivery(halo, faces, call));
    COMM_TRY(break_plan(halo, unpack(halo, faces, call)));
    return halo->device->ordered ? COMM_OK : break_plan(halo, await_stream(halo, call));
}

static int close_exchange(comm_halo_t *halo, bool *done, const char *call)
{
    lc_halo_device_t *device = halo->device;
    if (!device->closing) {
        COMM_TRY(unpack(halo, COMM_ALL_FACES, call));
        COMM_TRY(lc_links_end(device->links, call, device->stream));
    }
    device->closing = true;
    if (device->ordered)
        return COMM_OK;
    cudaEvent_t end = device->links->last_use;
    int status = done ? lc_gpu_poll(halo->comm, call, end) : lc_gpu_await(halo->comm, call, end);
    if (done)
        *done = status != LC_NOT_YET;
    return status == LC_NOT_YET ? COMM_OK : status != COMM_OK ? status : check_health(halo, call);
}

int lc_halo_device_finish(comm_halo_t *halo, bool *done, const char *call)
{
    if (done && !halo->device->links->captured)
        lc_progress(halo->comm);
    if (done && halo->staging) {
        *done = false;
        return COMM_OK;
    }
    COMM_TRY(await_delivery(halo, COMM_ALL_FACES, call));
    int status = break_plan(halo, close_exchange(halo, done, call));
    if (!done || *done)
        halo->running = NULL;
    return status;
}

int lc_halo_device_copy(comm_halo_t *halo, void *to, const void *from, size_t bytes, const char *call)
{
    COMM_TRY(note_capture(halo, call));
    COMM_TRY(follow_user(halo, call));
    LC_CUDA(halo->comm, call, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, halo->device->stream));
    COMM_TRY(lc_links_end(halo->device->links, call, halo->device->stream));
    return halo->device->ordered ? COMM_OK : await_stream(halo, call);
}

int comm_cuda_halo_synchronize(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    return halo->device ? await_stream(halo, __func__) : COMM_OK;
}
