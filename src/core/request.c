/* The states of a request, for every kind. */
#include "core/request.h"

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
    lc_handle_add(comm, &request->handle, class->kind, destroy_handle);
}

int comm_start(comm_request_t *request)
{
    LC_REQUIRE(NULL, __func__, request);
    if (request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, __func__,
                       "this %s is already started; wait for it before starting it again", request->class->kind);
    COMM_TRY(request->class->start(request));
    request->started = true;
    return COMM_OK;
}

static int finish(comm_request_t *request, const char *call)
{
    request->started = false;
    return request->class->finish(request, call);
}

int comm_wait(comm_request_t *request)
{
    LC_REQUIRE(NULL, __func__, request);
    if (!request->started)
        return COMM_OK;
    lc_waiter_t waiter = lc_waiter(request->handle.comm, __func__);
    while (!request->class->done(request))
        COMM_TRY(lc_wait_step(&waiter));
    return finish(request, __func__);
}

int comm_test(comm_request_t *request, bool *done)
{
    LC_REQUIRE(NULL, __func__, request);
    LC_REQUIRE(request->handle.comm, __func__, done);
    *done = true;
    if (!request->started)
        return COMM_OK;
    if (!request->class->done(request)) {
        lc_progress(request->handle.comm);
        *done = request->class->done(request);
    }
    return *done ? finish(request, __func__) : COMM_OK;
}

int comm_request_free(comm_request_t *request)
{
    if (!request)
        return COMM_OK;
    if (request->started)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, __func__,
                       "this %s is started; wait for it before freeing it", request->class->kind);
    if (request->groups)
        return lc_fail(request->handle.comm, COMM_ERR_STATE, __func__, "this %s is in a group; free the group first",
                       request->class->kind);
    destroy_handle(&request->handle);
    return COMM_OK;
}
