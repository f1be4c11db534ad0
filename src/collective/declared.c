/* Collectives as requests. Each has a tag of its own, so they may start in any order. */
#include "bootstrap/agree.h"
#include "collective/staging.h"
#include "collective/state.h"

#include <stdlib.h>

typedef struct {
    comm_request_t request;
    lc_request_class_t class; /* its own, to carry the name of its kind */
    lc_described_t described;
    lc_collective_staging_t staging;
    lc_schedule_t schedule;
    lc_task_t task;
    bool running; /* and then the task is registered */
    bool spoiled;
} declared_t;

static declared_t *declared_of(comm_request_t *request)
{
    return LC_CONTAINER(request, declared_t, request);
}

static void advance(lc_task_t *task)
{
    declared_t *declared = LC_CONTAINER(task, declared_t, task);
    if (lc_schedule_advance(&declared->schedule)) {
        declared->running = false;
        lc_task_remove(task);
    }
}

static int start(comm_request_t *request)
{
    declared_t *declared = declared_of(request);
    comm_t *comm = declared->schedule.comm;
    if (declared->spoiled)
        return lc_fail(comm, COMM_ERR_STATE, "comm_start", "this %s failed earlier, which left its ranks out of step",
                       declared->class.kind);
    if (comm->collectives->out_of_step)
        return lc_refuse_out_of_step(comm, "comm_start");
    if (declared->staging.in.pinned)
        COMM_TRY(lc_staging_fetch(comm, "comm_start", &declared->staging));
    lc_schedule_rewind(&declared->schedule);
    declared->running = !lc_schedule_advance(&declared->schedule);
    if (declared->running)
        lc_task_add(comm, &declared->task);
    return COMM_OK;
}

static bool done(comm_request_t *request)
{
    declared_t *declared = declared_of(request);
    if (declared->running)
        advance(&declared->task);
    return !declared->running;
}

static int finish(comm_request_t *request, const char *call)
{
    declared_t *declared = declared_of(request);
    int status = lc_schedule_result(&declared->schedule, call);
    declared->spoiled = status != COMM_OK && status != COMM_ERR_LENGTH;
    if (status == COMM_OK && declared->staging.out.pinned)
        return lc_staging_deliver(declared->schedule.comm, call, &declared->staging);
    return status;
}

static void destroy(comm_request_t *request)
{
    declared_t *declared = declared_of(request);
    if (declared->running)
        lc_task_remove(&declared->task);
    lc_staging_release(declared->schedule.comm, &declared->staging);
    lc_schedule_release(&declared->schedule);
    free(declared);
}

static int prepare(comm_t *comm, const char *call, const comm_collective_t *what, declared_t **made)
{
    declared_t *declared = *made = calloc(1, sizeof *declared);
    if (!declared)
        return lc_out_of_memory(comm, call);
    const char *kind = lc_kind_name(what->kind);
    declared->class =
        (lc_request_class_t){.kind = kind, .start = start, .done = done, .finish = finish, .destroy = destroy};
    declared->request.class = &declared->class;
    declared->request.handle.comm = comm;
    declared->task.advance = advance;
    declared->schedule =
        (lc_schedule_t){.comm = comm, .space = LC_SPACE_DECLARED, .tag = comm->collectives->declared, .label = kind};
    COMM_TRY(lc_describe(&declared->schedule, call, what, &declared->described));
    return lc_staging_prepare(comm, call, &declared->described, &declared->staging);
}

static int build(comm_t *comm, const char *call, declared_t *declared)
{
    COMM_TRY(lc_survey(comm, call, &declared->described, true));
    lc_compile(&declared->schedule, &declared->described);
    return lc_agree(comm, call, declared->schedule.out_of_memory ? lc_out_of_memory(comm, call) : COMM_OK);
}

int lc_declare_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what,
                          comm_request_t **request)
{
    if (comm->collectives->out_of_step)
        return lc_refuse_out_of_step(comm, call);
    declared_t *declared = NULL;
    if (status == COMM_OK)
        status = prepare(comm, call, what, &declared);
    status = lc_match(comm, call, status, what, true);
    if (!declared)
        return status;
    if (status == COMM_OK)
        status = build(comm, call, declared);
    if (status != COMM_OK) {
        destroy(&declared->request);
        return status;
    }
    comm->collectives->declared++;
    *request = &declared->request;
    return COMM_OK;
}

static int read_arguments(comm_t *comm, const char *call, const comm_collective_t *what, comm_request_t **request,
                          comm_collective_t *resized)
{
    LC_REQUIRE(comm, call, request);
    *request = NULL;
    LC_REQUIRE(comm, call, what);
    return lc_read_options(comm, call, what, resized, sizeof *resized);
}

int comm_declare_collective(comm_t *comm, const comm_collective_t *what, comm_request_t **request)
{
    LC_REQUIRE(NULL, __func__, comm);
    comm_collective_t resized = {0};
    comm_request_t *made = NULL;
    COMM_TRY(lc_declare_collective(comm, __func__, read_arguments(comm, __func__, what, request, &resized), &resized,
                                   &made));
    if (made && request) {
        lc_request_init(made, made->class, comm);
        *request = made;
    }
    return COMM_OK;
}
