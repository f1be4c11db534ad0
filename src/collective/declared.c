/* Collectives as requests. Each has a tag of its own, so ranks may start them in any order. */
#include "bootstrap/agree.h"
#include "collective/staging.h"
#include "collective/state.h"
#include "core/progress_thread.h"

#include <stdlib.h>

typedef struct {
    comm_request_t request;
    lc_request_class_t class; /* the request's functions; each request has its own copy, which names its kind */
    lc_described_t described;
    lc_collective_staging_t staging;
    lc_schedule_t schedule;
    lc_task_t task;
    bool running;   /* `task` is in the family's list of tasks */
    bool holds_tag; /* the schedule's tag is one of the reusable ones */
    uint32_t starts;

    const lc_packing_t *packing; /* NULL except in an allreduce of packed objects */
    void *objects;
    size_t count;
} declared_t;

typedef struct {
    uint64_t words[LC_REUSABLE_TAGS / 64];
} tag_set_t;

/* Records which tags a communicator's declared collectives use. A backend matches only a limited range of tags, and
 * messages with higher tags need the slower envelopes. So the tags of freed requests are reused. */
struct lc_declared_tags {
    tag_set_t taken;
    uint32_t starts[LC_REUSABLE_TAGS]; /* for each tag, how often the request that last had it was started */
    uint32_t others_made;              /* how many single-use tags have been given out */
};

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
    if (declared->schedule.under_way)
        return lc_fail(comm, COMM_ERR_STATE, "comm_start", "this %s failed earlier, which left its ranks out of step",
                       declared->class.kind);
    if (comm->collectives->out_of_step)
        return lc_refuse_out_of_step(comm, "comm_start");
    if (declared->staging.in.pinned)
        COMM_TRY(lc_staging_fetch(comm, "comm_start", &declared->staging));
    if (declared->packing)
        COMM_TRY(declared->packing->pack(comm, "comm_start", declared->objects, declared->count,
                                         declared->described.operation.send.base));
    declared->starts++;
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
    comm_t *comm = declared->schedule.comm;
    COMM_TRY(lc_schedule_result(&declared->schedule, call));
    if (declared->packing)
        return declared->packing->unpack(comm, call, declared->described.operation.recv.base, declared->count,
                                         declared->objects);
    return declared->staging.out.pinned ? lc_staging_deliver(comm, call, &declared->staging) : COMM_OK;
}

static void destroy(comm_request_t *request)
{
    declared_t *declared = declared_of(request);
    comm_t *comm = declared->schedule.comm;
    uint32_t tag = declared->schedule.tag;
    if (declared->running)
        lc_task_remove(&declared->task);
    /* If a run failed half way, its messages may still arrive, so its tag is never freed. */
    if (declared->holds_tag && !declared->schedule.under_way && comm->collectives) {
        comm->collectives->tags->taken.words[tag / 64] &= ~(UINT64_C(1) << tag % 64);
        comm->collectives->tags->starts[tag] = declared->starts;
    }
    if (lc_schedule_release(&declared->schedule))
        lc_staging_release(comm, &declared->staging);
    free(declared);
}

static int create(comm_t *comm, const char *call, const char *kind, declared_t **made)
{
    struct lc_collectives *state = comm->collectives;
    if (!state->tags)
        state->tags = calloc(1, sizeof *state->tags);
    declared_t *declared = *made = state->tags ? calloc(1, sizeof *declared) : NULL;
    if (!declared)
        return lc_out_of_memory(comm, call);
    declared->class =
        (lc_request_class_t){.kind = kind, .start = start, .done = done, .finish = finish, .destroy = destroy};
    declared->request.class = &declared->class;
    declared->request.handle.comm = comm;
    declared->task = (lc_task_t){.advance = advance, .in_background = true};
    declared->schedule = (lc_schedule_t){.comm = comm, .space = LC_SPACE_DECLARED, .label = kind};
    return COMM_OK;
}

static void unite_tags(void *into, const void *from)
{
    for (int i = 0; i < LC_REUSABLE_TAGS / 64; i++)
        ((tag_set_t *)into)->words[i] |= ((const tag_set_t *)from)->words[i];
}

/* Collective. Chooses the request's tag, and fails on all ranks if `status` is a failure on any. Ranks free requests at
 * different times, so the tag must be free on all of them. */
static int take_tag(comm_t *comm, const char *call, int status, declared_t *declared)
{
    struct lc_declared_tags *tags = comm->collectives->tags;
    tag_set_t taken = tags->taken, scratch;
    COMM_TRY(lc_fold_all(comm, call, &taken, &scratch, sizeof taken, unite_tags));
    uint32_t tag = 0;
    while (tag < LC_REUSABLE_TAGS && taken.words[tag / 64] == UINT64_MAX)
        tag += 64;
    bool reuses = tag < LC_REUSABLE_TAGS;
    tag += reuses ? (uint32_t)__builtin_ctzll(~taken.words[tag / 64]) : 0;

    /* If the request that last had this tag was started more often on some ranks than on others, messages with the tag
     * are left over. The tag is then marked as taken for good, and the new request gets a single-use tag. */
    status = lc_agree_on(comm, call, status, &(lc_agreed_value_t){"starts", -1, reuses ? tags->starts[tag] : 0}, 1);
    if (status != COMM_OK && status != COMM_ERR_MISMATCH)
        return status;
    if (reuses)
        tags->taken.words[tag / 64] |= UINT64_C(1) << tag % 64;
    declared->holds_tag = reuses && status == COMM_OK;
    declared->schedule.tag = declared->holds_tag ? tag : LC_REUSABLE_TAGS + tags->others_made++;
    return COMM_OK;
}

/* Does the part of a declaration that involves all ranks: compares their arguments, builds the schedule and chooses a
 * tag. Unless all ranks succeed, it destroys `declared`. `declared` may be NULL if `status` is a failure. */
static int declare(comm_t *comm, const char *call, int status, const comm_collective_t *what, declared_t *declared)
{
    status = comm->collectives->out_of_step ? lc_refuse_out_of_step(comm, call)
                                            : lc_agree_on_collective(comm, call, status, what, true);
    if (!declared)
        return status;
    if (status == COMM_OK)
        status = lc_agree_on_sizes(comm, call, &declared->described, true);
    if (status == COMM_OK) {
        lc_build_described(&declared->schedule, &declared->described);
        status =
            take_tag(comm, call, declared->schedule.out_of_memory ? lc_out_of_memory(comm, call) : COMM_OK, declared);
        if (lc_wait_gave_up(status))
            lc_fall_out_of_step(comm, status);
    }
    if (status != COMM_OK)
        destroy(&declared->request);
    return status;
}

int lc_declare_collective(comm_t *comm, const char *call, int status, const comm_collective_t *what,
                          comm_request_t **request)
{
    declared_t *declared = NULL;
    if (status == COMM_OK)
        status = create(comm, call, lc_kind_name(what->kind), &declared);
    if (status == COMM_OK)
        status = lc_describe(&declared->schedule, call, what, &declared->described);
    if (status == COMM_OK)
        status = lc_staging_prepare(comm, call, &declared->described, &declared->staging);
    COMM_TRY(declare(comm, call, status, what, declared));
    *request = declared ? &declared->request : NULL;
    return COMM_OK;
}

int lc_declare_packed(comm_t *comm, const char *call, int status, const lc_packing_t *packing, void *objects,
                      size_t count, comm_request_t **request)
{
    declared_t *declared = NULL;
    comm_collective_t what = lc_packed_collective(packing, status == COMM_OK ? count : 0);
    if (status == COMM_OK)
        status = create(comm, call, packing->name, &declared);
    if (status == COMM_OK) {
        void *packed = lc_scratch(&declared->schedule, 1, what.user.element_bytes);
        status = packed ? COMM_OK : lc_out_of_memory(comm, call);
        lc_describe_packed(packing->merge, packed, what.user.element_bytes, &declared->described);
        declared->packing = packing;
        declared->objects = objects;
        declared->count = count;
    }
    COMM_TRY(lc_explain_packed(comm, call, count, declare(comm, call, status, &what, declared)));
    if (declared) {
        lc_request_init(&declared->request, &declared->class, comm);
        *request = &declared->request;
    }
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
    LC_ENTER(comm);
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
