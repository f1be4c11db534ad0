/* Starting, waiting for, testing and freeing a request of any kind. */
#include "message/request.h"

#include "core/progress_thread.h"

static void destroy_handle(lc_handle_t *handle)
{
    comm_request_t *request = LC_CONTAINER(handle, comm_request_t, handle);
    lc_handle_remove(handle);
    request->class->destroy(request);
}

void lc_request_init(comm_request_t *request, const lc_request_class_t *class, comm_t *comm)
{
    request->class = class;
    request->started = false;
    request->marked = false;
    request->groups = 0;
    request->watch = (lc_watch_t){0};
    lc_handle_add(comm, &request->handle, class->kind, destroy_handle);
}

#define OBSERVE(request, verb, call)                                                                                   \
    LC_OBSERVE((request)->handle.comm, &(request)->watch, (request)->class->kind, verb, call, (request)->started)

static inline int start(comm_request_t *request)
{
    COMM_TRY(request->class->start(request));
    request->started = true;
    return COMM_OK;
}

int comm_start(comm_request_t *request)
{
    LC_REQUIRE(NULL, __func__, request);
    LC_ENTER(request->handle.comm);
    if (request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, __func__,
                       "this %s is already started; wait for it before starting it again", request->class->kind);
    return OBSERVE(request, LC_START, start(request));
}

static inline int finish(comm_request_t *request, const char *call)
{
    request->started = false;
    return request->class->finish(request, call);
}

int lc_request_finish(comm_request_t *request, const char *call)
{
    return OBSERVE(request, LC_WAIT, finish(request, call));
}

static inline int await(comm_request_t *request, const char *call)
{
    lc_waiter_t waiter = lc_waiter(request->handle.comm, call);
    while (!request->class->done(request))
        COMM_TRY(lc_wait_step(&waiter));
    return finish(request, call);
}

static int late_failure(comm_request_t *request, bool frees, const char *call)
{
    return request->class->late_failure ? request->class->late_failure(request, frees, call) : COMM_OK;
}

int comm_wait(comm_request_t *request)
{
    LC_REQUIRE(NULL, __func__, request);
    LC_ENTER(request->handle.comm);
    return request->started ? OBSERVE(request, LC_WAIT, await(request, __func__))
                            : late_failure(request, false, __func__);
}

static inline int test(comm_request_t *request, bool *done, const char *call)
{
    if (!request->class->done(request)) {
        lc_progress(request->handle.comm);
        *done = request->class->done(request);
    }
    return *done ? finish(request, call) : COMM_OK;
}

int comm_test(comm_request_t *request, bool *done)
{
    LC_REQUIRE(NULL, __func__, request);
    LC_ENTER(request->handle.comm);
    LC_REQUIRE(request->handle.comm, __func__, done);
    *done = true;
    return request->started ? OBSERVE(request, LC_TEST, test(request, done, __func__))
                            : late_failure(request, false, __func__);
}

static int await_any(comm_t *comm, comm_request_t *const *requests, int count, int *index, const char *call)
{
    lc_waiter_t waiter = lc_waiter(comm, call);
    for (;;) {
        for (int i = 0; i < count; i++)
            if (requests[i] && requests[i]->started && requests[i]->class->done(requests[i])) {
                *index = i;
                return lc_request_finish(requests[i], call);
            }
        COMM_TRY(lc_wait_step(&waiter));
    }
}

int comm_wait_any(comm_request_t *const *requests, int count, int *index)
{
    LC_REQUIRE(NULL, __func__, index);
    *index = -1;
    if (count < 0 || (count && !requests))
        return lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "count is %d and requests is %s", count,
                       requests ? "set" : "NULL");
    comm_t *comm = NULL;
    comm_request_t *first_started = NULL;
    for (int i = 0; i < count; i++) {
        if (!requests[i])
            continue;
        comm = comm ? comm : requests[i]->handle.comm;
        if (requests[i]->handle.comm->family != comm->family)
            return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "requests[%d] is of another family than those before it",
                           i);
        if (!first_started && requests[i]->started)
            first_started = requests[i];
    }
    if (!first_started)
        return COMM_OK;
    LC_ENTER(comm);
    /* Statistics must name a request before the wait begins, so the wait's time is charged to the first started one. */
    return OBSERVE(first_started, LC_WAIT, await_any(comm, requests, count, index, __func__));
}

static int refuse_member(const comm_request_t *request, const char *call)
{
    return request->groups ? lc_fail(request->handle.comm, COMM_ERR_STATE, call,
                                     "this %s is in a group; free the group first", request->class->kind)
                           : COMM_OK;
}

int comm_request_free(comm_request_t *request)
{
    if (!request)
        return COMM_OK;
    LC_ENTER(request->handle.comm);
    if (request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, __func__,
                       "this %s is started; wait for it before freeing it, or use comm_request_abandon",
                       request->class->kind);
    COMM_TRY(refuse_member(request, __func__));
    int status = late_failure(request, true, __func__);
    destroy_handle(&request->handle);
    return status;
}

int comm_request_abandon(comm_request_t *request)
{
    if (!request)
        return COMM_OK;
    comm_t *comm = request->handle.comm;
    LC_ENTER(comm);
    COMM_TRY(refuse_member(request, __func__));
    bool leaves_started = lc_group_has_started_member(request);
    COMM_TRY(lc_handle_abandon(&request->handle, __func__));
    return leaves_started ? lc_fail(comm, COMM_ERR_IN_USE, __func__,
                                    "the group is freed, but members of it are still started; abandon them too")
                          : COMM_OK;
}

int comm_request_route(const comm_request_t *request, comm_route_t *route)
{
    LC_REQUIRE(NULL, __func__, request);
    if (!request->class->route)
        return lc_fail(request->handle.comm, COMM_ERR_ARGUMENT, __func__, "the request is a %s, not a message",
                       request->class->kind);
    LC_REQUIRE(request->handle.comm, __func__, route);
    LC_ENTER(request->handle.comm); /* the progress thread can change a started send's route */
    *route = request->class->route(request);
    return COMM_OK;
}

int lc_request_set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call)
{
    if (!request->class->set_stream)
        return lc_fail(request->handle.comm, COMM_ERR_UNSUPPORTED, call,
                       "this %s can't be ordered by a stream; messages can, and sums from comm_cuda_declare_allreduce",
                       request->class->kind);
    if (request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, call, "this %s is started; wait for it first",
                       request->class->kind);
    return request->class->set_stream(request, stream, dry_run, call);
}

int comm_cuda_request_set_stream(comm_request_t *request, comm_stream_t stream)
{
    LC_REQUIRE(NULL, __func__, request);
    LC_ENTER(request->handle.comm);
    COMM_TRY(lc_request_set_stream(request, stream, true, __func__));
    return lc_request_set_stream(request, stream, false, __func__);
}

const char *lc_request_obstacle_to_capture(const comm_request_t *request)
{
    return request->class->obstacle_to_capture ? request->class->obstacle_to_capture(request)
                                               : "the host drives messages and ordinary collectives";
}

bool comm_cuda_request_can_capture(const comm_request_t *request, const char **reason)
{
    const char *obstacle = request ? lc_request_obstacle_to_capture(request) : "the request is NULL";
    if (reason)
        *reason = obstacle ? obstacle : "";
    return !obstacle;
}
