/* The state machine of an exchange. Every public call that changes a plan is checked here, and passed to its driver. */
#include "core/progress_thread.h"
#include "halo/halo.h"
#include "message/gpu_memory.h"

#define OBSERVE(halo, verb, call)                                                                                      \
    LC_OBSERVE((halo)->plan.comm, &(halo)->exchange.watch, (halo)->plan.spec.label, verb, call, is_exchanging(halo))

#define OBSERVE_RELEASE(halo, verb, call)                                                                              \
    LC_OBSERVE((halo)->plan.comm, &(halo)->exchange.release_watch, lc_loans_label((halo)->loans), verb, call,          \
               (halo)->exchange.state != LC_HALO_IDLE)

static inline bool is_exchanging(const comm_halo_t *halo)
{
    return halo->exchange.state == LC_HALO_EXCHANGING;
}

int lc_halo_require_idle(const comm_halo_t *halo, const char *call)
{
    LC_REQUIRE(NULL, call, halo);
    if (halo->exchange.state == LC_HALO_IDLE)
        return COMM_OK;
    return lc_fail(halo->plan.comm, COMM_ERR_STATE, call, "the %s was started, and %s must come first",
                   halo->plan.spec.label, is_exchanging(halo) ? "comm_halo_wait" : "comm_halo_release");
}

/* Checks that the driver can reach a field or a ghost buffer that the user gave. If a plan on the host is given a
 * device pointer, this moves the plan to the GPU. */
static int admit(comm_halo_t *halo, const void *pointer, const char *call)
{
    if (halo->driver->ops->admit)
        return halo->driver->ops->admit(halo->driver, pointer, call);
    return lc_on_device(halo->plan.comm, pointer) ? lc_halo_move_to_device(halo, call) : COMM_OK;
}

static __attribute__((cold)) int check_ghosts(comm_halo_t *halo, const char *call)
{
    const lc_program_t *program = &halo->plan.forward;
    char name[LC_REGION_NAME_BYTES];
    for (int r = 0; r < program->region_count && halo->plan.spec.ghosts == COMM_GHOSTS_USER; r++) {
        const lc_region_t *region = &program->regions[r];
        for (int f = 0; f < program->field_count && region->receives && lc_is_selected(program, region->faces); f++)
            if (!halo->plan.buffers[lc_ghost_buffer(program, r, f)])
                return lc_fail(halo->plan.comm, COMM_ERR_STATE, call,
                               "the ghosts of field %d at %s have no buffer: call comm_halo_set_ghost", f,
                               lc_region_name(region->faces, name));
    }
    halo->exchange.has_ghosts = true;
    return COMM_OK;
}

static int take_fields(comm_halo_t *halo, void *const *fields, const char *call)
{
    lc_halo_plan_t *plan = &halo->plan;
    const lc_halo_ops_t *ops = halo->driver->ops;
    for (int f = 0; f < plan->spec.field_count; f++) {
        void *field = fields ? fields[f] : NULL;
        if (plan->spec.send_buffers != (field == NULL))
            return lc_fail(plan->comm, COMM_ERR_ARGUMENT, call,
                           field ? "field %d must be NULL, since the plan has send_buffers" : "field %d is NULL", f);
        if (field == plan->buffers[f])
            continue;
        if (plan->comm->gpu_memory)
            COMM_TRY(admit(halo, field, call));
        /* If the plan has just moved to the GPU, start again, since the new driver must check the earlier fields
         * too. */
        if (halo->driver->ops != ops)
            return take_fields(halo, fields, call);
        plan->buffers[f] = field;
    }
    return COMM_OK;
}

/* Used under COMM_VERIFY or COMM_SHUFFLE, for the selected regions' ghosts, or for their send buffers if `send_buffers`
 * is set. Each buffer that alternates between two addresses is switched to the other one, and both are filled with NaN.
 * A user's program that keeps an old address then reads or sends NaN. */
static __attribute__((cold)) int alternate(comm_halo_t *halo, bool send_buffers, const char *call)
{
    lc_halo_plan_t *plan = &halo->plan;
    for (int r = 0; r < plan->forward.region_count; r++) {
        int index = send_buffers ? plan->forward.region_count + r : r;
        const lc_region_memory_t *own = &plan->own[index];
        if (!own->alternates || !lc_is_selected(&plan->forward, plan->forward.regions[r].faces))
            continue;
        COMM_TRY(halo->driver->ops->copy(halo->driver, own->memory, NULL, 2 * own->bytes, call));
        bool is_first = plan->buffers[lc_ghost_buffer(&plan->forward, index, 0)] == own->memory;
        lc_halo_point_buffers(plan, index, own->memory + (is_first ? own->bytes : 0));
    }
    return COMM_OK;
}

static void remove_task(comm_halo_t *halo)
{
    lc_task_remove(&halo->exchange.task);
    halo->exchange.has_task = false;
}

static void advance(lc_task_t *task)
{
    comm_halo_t *halo = LC_CONTAINER(task, comm_halo_t, exchange.task);
    if (halo->driver->has_work)
        halo->driver->ops->advance(halo->driver);
    if (!halo->driver->has_work)
        remove_task(halo);
}

static int start(comm_halo_t *halo, const lc_program_t *program, void *const *fields, const char *call)
{
    lc_halo_exchange_t *exchange = &halo->exchange;
    if (exchange->state != LC_HALO_IDLE)
        return lc_halo_require_idle(halo, call);
    COMM_TRY(take_fields(halo, fields, call));
    if (!exchange->has_ghosts)
        COMM_TRY(check_ghosts(halo, call));
    if (halo->plan.spec.defers_ghosts)
        COMM_TRY(alternate(halo, false, call));
    lc_halo_driver_t *driver = halo->driver;
    driver->program = program;
    /* A plan without edges or corners has few regions, and a constant size lets the compiler inline the memset. */
    if (program->region_count <= 2 * COMM_MAX_DIMS)
        memset(driver->finished, 0, 2 * COMM_MAX_DIMS);
    else
        memset(driver->finished, 0, (size_t)program->region_count);
    COMM_TRY(driver->ops->start(driver, call));
    exchange->state = LC_HALO_EXCHANGING;
    if (driver->has_work) {
        exchange->has_task = true;
        exchange->task = (lc_task_t){.advance = advance, .in_background = driver->ops->advances_on_any_thread};
        lc_task_add(halo->plan.comm, &exchange->task);
    }
    return COMM_OK;
}

int comm_halo_start(comm_halo_t *halo, const void *field)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    if (field && halo->plan.spec.field_count != 1)
        return lc_fail(halo->plan.comm, COMM_ERR_ARGUMENT, __func__,
                       "the plan has %d fields: use comm_halo_start_fields", halo->plan.spec.field_count);
    void *only = (void *)field;
    return OBSERVE(halo, LC_START, start(halo, &halo->plan.forward, field ? &only : NULL, __func__));
}

int comm_halo_start_fields(comm_halo_t *halo, void *const *fields)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    return OBSERVE(halo, LC_START, start(halo, &halo->plan.forward, fields, __func__));
}

int comm_halo_start_reverse(comm_halo_t *halo, void *const *fields)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    if (!halo->plan.spec.reversible)
        return lc_fail(halo->plan.comm, COMM_ERR_STATE, __func__, "the %s wasn't made reversible",
                       halo->plan.spec.label);
    return OBSERVE(halo, LC_START, start(halo, &halo->plan.reverse, fields, __func__));
}

/* Returns the failure of an earlier exchange, if one has been found since its wait. A wait on a stream returns before
 * the GPU has run the exchange, so a later call may be the first to see the exchange fail. */
static int late_failure(comm_halo_t *halo, const char *call)
{
    return halo->driver->ops->late_failure ? halo->driver->ops->late_failure(halo->driver, false, call) : COMM_OK;
}

static inline int finish(comm_halo_t *halo, bool waits, const char *call)
{
    bool ended = false;
    int status = halo->driver->ops->finish(halo->driver, waits, &ended, call);
    if (!ended)
        return status;
    halo->exchange.state = halo->loans ? LC_HALO_HOLDING : LC_HALO_IDLE;
    if (halo->exchange.has_task)
        remove_task(halo);
    return halo->plan.spec.defers_ghosts && status == COMM_OK ? alternate(halo, true, call) : status;
}

int comm_halo_wait(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    return is_exchanging(halo) ? OBSERVE(halo, LC_WAIT, finish(halo, true, __func__)) : late_failure(halo, __func__);
}

int comm_halo_test(comm_halo_t *halo, bool *done)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    LC_REQUIRE(halo->plan.comm, __func__, done);
    int status =
        is_exchanging(halo) ? OBSERVE(halo, LC_TEST, finish(halo, false, __func__)) : late_failure(halo, __func__);
    *done = !is_exchanging(halo);
    return status;
}

static int check_faces(const comm_halo_t *halo, unsigned faces, const char *call)
{
    if (faces > COMM_ALL_FACES)
        return lc_fail(halo->plan.comm, COMM_ERR_ARGUMENT, call, "faces is %#x, which isn't made of COMM_FACE values",
                       faces);
    return COMM_OK;
}

int comm_halo_wait_faces(comm_halo_t *halo, unsigned faces)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    COMM_TRY(check_faces(halo, faces, __func__));
    if (!is_exchanging(halo))
        return late_failure(halo, __func__);
    if (halo->driver->program == &halo->plan.reverse) /* a reverse exchange must do its additions in a fixed order */
        faces = COMM_ALL_FACES;
    return OBSERVE(halo, LC_WAIT, halo->driver->ops->wait_faces(halo->driver, faces, __func__));
}

/* Sets *arrived to those of `faces` that have arrived, and unpacks them. If `waits` is set, it waits for at least one.
 * The faces are unpacked one by one, since a wait for several at once would also wait for the edges between them. */
static int take_arrivals(comm_halo_t *halo, unsigned faces, bool waits, unsigned *arrived, const char *call)
{
    lc_halo_driver_t *driver = halo->driver;
    if (!driver->ops->arrived_faces || driver->program == &halo->plan.reverse) {
        COMM_TRY(finish(halo, waits, call));
        *arrived = is_exchanging(halo) ? 0 : faces;
        return COMM_OK;
    }
    unsigned found = driver->ops->arrived_faces(driver, faces, call);
    if (found != faces && (found || !waits)) {
        lc_progress(halo->plan.comm);
        found = driver->ops->arrived_faces(driver, faces, call);
    }
    for (lc_waiter_t waiter = lc_waiter(halo->plan.comm, call); waits && !found;) {
        COMM_TRY(lc_wait_step(&waiter));
        found = driver->ops->arrived_faces(driver, faces, call);
    }
    for (unsigned left = found; left; left &= left - 1)
        COMM_TRY(driver->ops->wait_faces(driver, left & -left, call));
    *arrived = found;
    return COMM_OK;
}

static int find_arrivals(comm_halo_t *halo, unsigned faces, bool waits, unsigned *arrived, const char *call)
{
    LC_REQUIRE(NULL, call, halo);
    LC_ENTER(halo->plan.comm);
    LC_REQUIRE(halo->plan.comm, call, arrived);
    *arrived = 0;
    COMM_TRY(check_faces(halo, faces, call));
    if (faces && is_exchanging(halo))
        return OBSERVE(halo, waits ? LC_WAIT : LC_TEST, take_arrivals(halo, faces, waits, arrived, call));
    COMM_TRY(late_failure(halo, call));
    *arrived = faces;
    return COMM_OK;
}

int comm_halo_test_faces(comm_halo_t *halo, unsigned faces, unsigned *arrived)
{
    return find_arrivals(halo, faces, false, arrived, __func__);
}

int comm_halo_wait_any(comm_halo_t *halo, unsigned faces, unsigned *arrived)
{
    return find_arrivals(halo, faces, true, arrived, __func__);
}

static int start_release(comm_halo_t *halo)
{
    halo->exchange.state = LC_HALO_RELEASING;
    lc_loans_start_release(halo->loans);
    return COMM_OK;
}

static int finish_release(comm_halo_t *halo, const char *call)
{
    bool ended = false;
    int status = lc_loans_finish_release(halo->loans, &ended, call);
    if (ended)
        halo->exchange.state = LC_HALO_IDLE;
    return status;
}

static inline int give_ghosts_back(comm_halo_t *halo, const char *call)
{
    if (halo->exchange.state == LC_HALO_HOLDING)
        return OBSERVE_RELEASE(halo, LC_START, start_release(halo));
    return halo->loans && is_exchanging(halo) ? lc_halo_require_idle(halo, call) : COMM_OK;
}

int comm_halo_start_release(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    return give_ghosts_back(halo, __func__);
}

int comm_halo_release(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    COMM_TRY(give_ghosts_back(halo, __func__));
    if (halo->exchange.state != LC_HALO_RELEASING)
        return COMM_OK;
    return OBSERVE_RELEASE(halo, LC_WAIT, finish_release(halo, __func__));
}

/* Keeps the contents of the ghosts of region `r`, which is no longer selected. If they lie in the buffer of a message
 * that will still travel, that message would overwrite them, so they are copied to the plan's own memory. */
static int preserve_ghosts(comm_halo_t *halo, int r, const char *call)
{
    lc_halo_plan_t *plan = &halo->plan;
    const lc_program_t *program = &plan->forward;
    int section = program->regions[r].ghosts.section;
    const char *ghosts = plan->buffers[lc_ghost_buffer(program, r, 0)];
    if (section < 0 || !program->messages[program->sections[section].message].bytes || ghosts == plan->own[r].memory)
        return COMM_OK;
    COMM_TRY(halo->driver->ops->copy(halo->driver, plan->own[r].memory, ghosts, plan->own[r].bytes, call));
    lc_halo_point_buffers(plan, r, plan->own[r].memory);
    return COMM_OK;
}

static void select_faces(comm_halo_t *halo, unsigned faces)
{
    lc_program_select(&halo->plan.forward, faces);
    lc_program_select(&halo->plan.reverse, faces);
    halo->exchange.has_ghosts = false;
}

int comm_halo_select(comm_halo_t *halo, unsigned faces)
{
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    LC_ENTER(halo->plan.comm);
    COMM_TRY(check_faces(halo, faces, __func__));
    const lc_program_t *program = &halo->plan.forward;
    unsigned before = program->selected;
    select_faces(halo, faces);
    int status = halo->driver->ops->select ? halo->driver->ops->select(halo->driver, __func__) : COMM_OK;
    if (status != COMM_OK) {
        select_faces(halo, before);
        return status;
    }
    for (int r = 0; r < program->region_count && !halo->loans; r++)
        if (!lc_is_selected(program, program->regions[r].faces))
            COMM_TRY(preserve_ghosts(halo, r, __func__));
    return COMM_OK;
}

int comm_halo_set_ghost(comm_halo_t *halo, int field, unsigned region, void *buffer)
{
    int index;
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    LC_ENTER(halo->plan.comm);
    COMM_TRY(lc_halo_find_region(halo, field, region, __func__, &index));
    lc_halo_plan_t *plan = &halo->plan;
    LC_REQUIRE(plan->comm, __func__, buffer);
    if (plan->spec.ghosts != COMM_GHOSTS_USER)
        return lc_fail(plan->comm, COMM_ERR_STATE, __func__, "the %s wasn't made with COMM_GHOSTS_USER",
                       plan->spec.label);
    if (!plan->forward.regions[index].receives)
        return COMM_OK;
    COMM_TRY(admit(halo, buffer, __func__));
    plan->buffers[lc_ghost_buffer(&plan->forward, index, field)] = buffer;
    return COMM_OK;
}
