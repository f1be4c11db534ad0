/* Running a halo plan's programs. */
#include "box/run.h"
#include "halo/driver.h"
#include "halo/faults.h"
#include "halo/loans.h"

#define OBSERVE(halo, verb, call) LC_OBSERVE((halo)->comm, &(halo)->watch, (halo)->label, verb, call, (halo)->running)

static inline void run_span(const comm_halo_t *halo, lc_span_t span, const lc_peer_copy_t *push)
{
    if (span.count)
        lc_run_jobs(&halo->running->list.jobs[span.first], span.count, halo->buffers, push);
}

/* Whether a message is over. The parcels of one that has just arrived get their addresses. */
static bool is_over(comm_halo_t *halo, lc_halo_message_t *message, const char *call)
{
    if (!message->pending)
        return true;
    if (!lc_lane_done(halo->lanes, message->lane))
        return false;
    message->pending = false;
    if (halo->failed_lane < 0 && lc_lane_result(halo->lanes, message->lane, call) != COMM_OK)
        halo->failed_lane = message->lane;
    if (!message->is_send) {
        const lc_program_t *program = halo->running;
        char *inbox = lc_lane_inbox(halo->lanes, message->lane);
        for (int p = message->parcels.first; p < message->parcels.first + message->parcels.count; p++)
            halo->buffers[lc_parcel_buffer(program, p)] = inbox + program->parcels[p].offset;
    }
    return true;
}

static void send_message(comm_halo_t *halo, lc_halo_message_t *message)
{
    const lc_program_t *program = halo->running;
    message->pending = true;
    if (message->whole && message->route == COMM_ROUTE_BACKEND) {
        const lc_job_t *job = message->whole;
        comm_buffer_t face = comm_strided(halo->buffers[job->from.buffer] + job->from.offset, (size_t)job->run,
                                          (size_t)job->extent[0], job->from.stride[0]);
        if (lc_lane_send_unpacked(halo->lanes, message->lane, &face))
            return;
    }
    char *outbox = lc_lane_outbox(halo->lanes, message->lane);
    size_t copied = message->loan_count ? lc_loans_lend(halo, message) : message->bytes;
    lc_peer_copy_t push;
    lc_peer_copy_begin(&push, halo->spec.send_buffers ? NULL : lc_lane_store_policy(halo->lanes, message->lane, copied),
                       copied);
    for (int p = message->parcels.first; p < message->parcels.first + message->parcels.count; p++) {
        const lc_parcel_t *parcel = &program->parcels[p];
        if (parcel->lent || !lc_is_selected(program, parcel->region))
            continue;
        halo->buffers[lc_parcel_buffer(program, p)] = outbox + parcel->offset;
        run_span(halo, parcel->jobs, &push);
    }
    lc_lanes_end_copy(halo->lanes, &push);
    lc_lane_send(halo->lanes, message->lane, message->bytes);
}

/* Sends the messages whose earlier stages have arrived, and returns whether all are sent. */
static bool send_what_is_ready(comm_halo_t *halo, const char *call)
{
    lc_program_t *program = halo->running;
    for (; halo->next_send < program->message_count; halo->next_send++) {
        lc_halo_message_t *message = &program->messages[halo->next_send];
        if (message->bytes == 0)
            continue;
        for (; halo->arrived < program->receive_count && program->messages[halo->arrived].stage < message->stage;
             halo->arrived++)
            if (!is_over(halo, &program->messages[halo->arrived], call))
                return false;
        send_message(halo, message);
    }
    return true;
}

static void advance_stages(lc_task_t *task)
{
    comm_halo_t *halo = LC_CONTAINER(task, comm_halo_t, task);
    int before = halo->next_send;
    if (send_what_is_ready(halo, "comm_halo_wait")) {
        halo->staging = false;
        lc_task_remove(task);
    }
    if (halo->next_send != before)
        lc_lanes_flush(halo->lanes);
}

static __attribute__((cold)) int report_unset_ghost(const comm_halo_t *halo, const char *call)
{
    const lc_program_t *program = &halo->forward;
    char name[LC_REGION_NAME_BYTES];
    for (int r = 0; r < program->region_count; r++) {
        const lc_region_t *region = &program->regions[r];
        for (int f = 0; f < program->field_count && region->receives && lc_is_selected(program, region->faces); f++)
            if (!halo->buffers[lc_ghost_buffer(program, r, f)])
                return lc_fail(halo->comm, COMM_ERR_STATE, call,
                               "the ghosts of field %d at %s have no buffer: call comm_halo_set_ghost", f,
                               lc_region_name(region->faces, name));
    }
    return COMM_OK;
}

static int take_fields(comm_halo_t *halo, void *const *fields, const char *call)
{
    bool was_on_device = halo->driver;
    for (int f = 0; f < halo->spec.field_count; f++) {
        void *field = fields ? fields[f] : NULL;
        if (halo->spec.send_buffers != (field == NULL))
            return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call,
                           field ? "field %d must be NULL, since the plan has send_buffers" : "field %d is NULL", f);
        if (halo->comm->gpu_memory && field != halo->buffers[f])
            COMM_TRY(lc_halo_admit(halo, call, field));
    }
    if (halo->driver && !was_on_device) /* those before the first device pointer went unchecked */
        return take_fields(halo, fields, call);
    if (halo->loans)
        COMM_TRY(lc_loans_admit(halo, fields, call));
    if (halo->ghosts_unset)
        COMM_TRY(report_unset_ghost(halo, call));
    for (int f = 0; fields && f < halo->spec.field_count; f++)
        halo->buffers[f] = fields[f];
    return COMM_OK;
}

static int start(comm_halo_t *halo, lc_program_t *program, void *const *fields, const char *call)
{
    if (halo->running || halo->hold)
        return lc_halo_require_idle(halo, call);
    COMM_TRY(take_fields(halo, fields, call));
    if (halo->driver)
        return halo->driver->start(halo, program, call);
    halo->running = program;
    halo->hold = halo->loans ? LC_HOLDING : LC_NOTHING_HELD;
    halo->failed_lane = -1;
    halo->arrived = 0;
    halo->next_send = program->receive_count;
    for (int m = 0; m < program->receive_count; m++) {
        lc_halo_message_t *message = &program->messages[m];
        message->pending = message->bytes != 0;
        if (message->pending)
            lc_lane_receive(halo->lanes, message->lane, message->bytes);
    }
    bool all_sent = send_what_is_ready(halo, call);
    lc_lanes_flush(halo->lanes);
    if (!all_sent) {
        halo->staging = true;
        halo->task.advance = advance_stages;
        lc_task_add(halo->comm, &halo->task);
    }

    /* What no other rank waits for comes last. */
    if (halo->spec.late_ghosts && lc_verifying(halo->comm))
        halo->source_crc = lc_halo_source_crc(halo, program);
    for (int r = 0; r < program->region_count; r++) {
        lc_region_t *region = &program->regions[r];
        region->pending = lc_is_selected(program, region->faces);
        if (!region->pending || region->borrows_own)
            continue;
        run_span(halo, region->local, NULL);
        if (halo->spec.late_ghosts && region->finish.count && program == &halo->forward)
            lc_poison_jobs(&program->list.jobs[region->finish.first], region->finish.count, halo->buffers);
    }
    return COMM_OK;
}

int comm_halo_start(comm_halo_t *halo, const void *field)
{
    LC_REQUIRE(NULL, __func__, halo);
    if (field && halo->spec.field_count != 1)
        return lc_fail(halo->comm, COMM_ERR_ARGUMENT, __func__, "the plan has %d fields: use comm_halo_start_fields",
                       halo->spec.field_count);
    void *only = (void *)field;
    return OBSERVE(halo, LC_START, start(halo, &halo->forward, field ? &only : NULL, __func__));
}

int comm_halo_start_fields(comm_halo_t *halo, void *const *fields)
{
    LC_REQUIRE(NULL, __func__, halo);
    return OBSERVE(halo, LC_START, start(halo, &halo->forward, fields, __func__));
}

int comm_halo_start_reverse(comm_halo_t *halo, void *const *fields)
{
    LC_REQUIRE(NULL, __func__, halo);
    if (!halo->reversible)
        return lc_fail(halo->comm, COMM_ERR_STATE, __func__, "the %s wasn't made reversible", halo->label);
    return OBSERVE(halo, LC_START, start(halo, &halo->reverse, fields, __func__));
}

static inline int wait_for_message(comm_halo_t *halo, lc_halo_message_t *message, lc_waiter_t *waiter)
{
    while (!is_over(halo, message, waiter->call))
        COMM_TRY(lc_wait_step(waiter));
    return COMM_OK;
}

/* Completes the regions within `faces`, in rising order: the reverse exchange's order of additions rests on that. Once
 * a message has failed, nothing more is unpacked. */
static int finish_regions(comm_halo_t *halo, unsigned faces, lc_waiter_t *waiter)
{
    lc_program_t *program = halo->running;
    for (int r = 0; r < program->region_count; r++) {
        lc_region_t *region = &program->regions[r];
        if (!region->pending || (region->faces & ~faces))
            continue;
        for (int p = region->first_arrival; p >= 0; p = program->parcels[p].next_arrival)
            COMM_TRY(wait_for_message(halo, &program->messages[program->parcels[p].message], waiter));
        region->pending = false;
        if (region->ghosts.parcel >= 0)
            lc_halo_place_ghosts(
                halo, r, halo->buffers[lc_parcel_buffer(program, region->ghosts.parcel)] + region->ghosts.offset);
        else if (halo->failed_lane < 0)
            run_span(halo, region->finish, NULL);
    }
    return COMM_OK;
}

static int outcome(comm_halo_t *halo, const char *call)
{
    return halo->failed_lane < 0 ? COMM_OK : lc_lane_result(halo->lanes, halo->failed_lane, call);
}

static int finish(comm_halo_t *halo, const char *call)
{
    if (halo->driver)
        return halo->driver->finish(halo, NULL, call);
    lc_program_t *program = halo->running;
    lc_waiter_t waiter = lc_waiter(halo->comm, call);
    COMM_TRY(finish_regions(halo, COMM_ALL_FACES, &waiter));
    while (halo->staging)
        COMM_TRY(lc_wait_step(&waiter));
    for (int m = 0; m < program->message_count; m++)
        if (program->messages[m].pending)
            COMM_TRY(wait_for_message(halo, &program->messages[m], &waiter));
    bool checks = halo->spec.late_ghosts && lc_verifying(halo->comm);
    int status = checks ? lc_halo_check_sources(halo, program, "wait", call) : COMM_OK;
    if (checks && halo->loans)
        lc_loans_seal(halo);
    halo->running = NULL;
    return status != COMM_OK ? status : outcome(halo, call);
}

/* A wait on a stream returns before the GPU knows how the exchange went, so a later call may be the first to tell. */
static int late_failure(comm_halo_t *halo, const char *call)
{
    return halo->driver ? halo->driver->check(halo, call) : COMM_OK;
}

int comm_halo_wait(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    return halo->running ? OBSERVE(halo, LC_WAIT, finish(halo, __func__)) : late_failure(halo, __func__);
}

static int test(comm_halo_t *halo, bool *done, const char *call)
{
    if (halo->driver)
        return halo->driver->finish(halo, done, call);
    lc_progress(halo->comm);
    *done = !halo->staging;
    for (int m = 0; *done && m < halo->running->message_count; m++)
        *done = is_over(halo, &halo->running->messages[m], call);
    return *done ? finish(halo, call) : COMM_OK;
}

int comm_halo_test(comm_halo_t *halo, bool *done)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_REQUIRE(halo->comm, __func__, done);
    *done = true;
    return halo->running ? OBSERVE(halo, LC_TEST, test(halo, done, __func__)) : late_failure(halo, __func__);
}

static int check_faces(const comm_halo_t *halo, unsigned faces, const char *call)
{
    if (faces > COMM_ALL_FACES)
        return lc_fail(halo->comm, COMM_ERR_ARGUMENT, call, "faces is %#x, which isn't made of COMM_FACE values",
                       faces);
    return COMM_OK;
}

int comm_halo_wait_faces(comm_halo_t *halo, unsigned faces)
{
    LC_REQUIRE(NULL, __func__, halo);
    COMM_TRY(check_faces(halo, faces, __func__));
    if (!halo->running)
        return late_failure(halo, __func__);
    faces = halo->running == &halo->reverse ? COMM_ALL_FACES : faces;
    if (halo->driver)
        return OBSERVE(halo, LC_WAIT, halo->driver->wait_faces(halo, faces, __func__));
    lc_waiter_t waiter = lc_waiter(halo->comm, __func__);
    COMM_TRY(OBSERVE(halo, LC_WAIT, finish_regions(halo, faces, &waiter)));
    return outcome(halo, __func__);
}

/* Copies ghosts out of an inbox that the next exchange will give up without renewing them. */
static int bring_home(comm_halo_t *halo, int r, const char *call)
{
    const lc_halo_spec_t *spec = &halo->spec;
    char *first = halo->buffers[lc_ghost_buffer(&halo->forward, r, 0)];
    if (first == halo->homes[r])
        return COMM_OK;
    int last = spec->field_count - 1;
    lc_box_t box = lc_region_box(&spec->geometry, halo->forward.regions[r].faces);
    size_t bytes = halo->field_offsets[lc_ghost_buffer(&halo->forward, r, last)] +
                   lc_dense_view(&spec->fields[last], spec->parity, &box, spec->geometry.ndim).bytes;
    if (halo->driver)
        COMM_TRY(halo->driver->copy(halo, halo->homes[r], first, bytes, call));
    else
        memcpy(halo->homes[r], first, bytes);
    lc_halo_place_ghosts(halo, r, halo->homes[r]);
    return COMM_OK;
}

static void select_faces(comm_halo_t *halo, unsigned faces)
{
    lc_program_select(&halo->forward, faces);
    lc_program_select(&halo->reverse, faces);
}

int comm_halo_select(comm_halo_t *halo, unsigned faces)
{
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    COMM_TRY(check_faces(halo, faces, __func__));
    lc_program_t *program = &halo->forward;
    unsigned before = program->selected;
    select_faces(halo, faces);
    int status = halo->driver ? halo->driver->select(halo, __func__) : COMM_OK;
    if (status != COMM_OK) {
        select_faces(halo, before);
        return status;
    }
    for (int r = 0; r < program->region_count; r++) {
        const lc_region_t *region = &program->regions[r];
        if (region->ghosts.parcel >= 0 && !halo->loans && !lc_is_selected(program, region->faces) &&
            program->messages[program->parcels[region->ghosts.parcel].message].bytes)
            COMM_TRY(bring_home(halo, r, __func__));
    }
    return COMM_OK;
}
