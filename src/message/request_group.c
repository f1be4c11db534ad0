/* A group: one request that starts and waits for several others, its members. */
#include "core/family.h"
#include "core/progress_thread.h"
#include "message/request.h"

typedef struct {
    comm_request_t request;
    int count;
    int finished; /* the members below this index have been seen to be done */
    comm_request_t *members[];
} group_t;

static size_t group_bytes(int count)
{
    return sizeof(group_t) + (size_t)count * sizeof(comm_request_t *);
}

static int start_group(comm_request_t *request)
{
    group_t *group = (group_t *)request;
    for (int i = 0; i < group->count; i++)
        if (group->members[i]->started)
            return lc_fail(request->handle.comm, COMM_ERR_STATE, "comm_start",
                           "member %d of this group, a %s, is already started", i, group->members[i]->class->kind);
    group->finished = 0;
    for (int i = 0; i < group->count; i++) {
        int status = comm_start(group->members[i]);
        if (status != COMM_OK) {
            request->started = i > 0; /* so that a wait for the group finishes the members that did start */
            return status;
        }
    }
    return COMM_OK;
}

static bool group_done(comm_request_t *request)
{
    group_t *group = (group_t *)request;
    for (int i = group->finished; i < group->count; i++) {
        comm_request_t *member = group->members[i];
        if (member->started && !member->class->done(member))
            return false;
        group->finished = i;
    }
    /* The earlier members are checked again. After one was seen to be done, the user may have waited for it alone and
     * started it again. */
    for (int i = 0; i < group->finished; i++)
        if (group->members[i]->started && !group->members[i]->class->done(group->members[i]))
            return false;
    return true;
}

/* Finishes the started members, and returns the failure of the first one that failed, if any. It goes from last to
 * first, so that comm_error() is left with the text of that same failure. */
static int finish_group(comm_request_t *request, const char *call)
{
    group_t *group = (group_t *)request;
    int outcome = COMM_OK;
    for (int i = group->count - 1; i >= 0; i--) {
        comm_request_t *member = group->members[i];
        if (!member->started)
            continue;
        int status = lc_request_finish(member, call);
        if (status != COMM_OK)
            outcome = status;
    }
    return outcome;
}

static void destroy_group(comm_request_t *request)
{
    group_t *group = (group_t *)request;
    for (int i = 0; i < group->count; i++)
        group->members[i]->groups--;
    lc_pool_give(&request->handle.comm->family->pool, group, group_bytes(group->count));
}

static int set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call)
{
    const group_t *group = (group_t *)request;
    for (int i = 0; i < group->count; i++)
        COMM_TRY(lc_request_set_stream(group->members[i], stream, dry_run, call));
    return COMM_OK;
}

static const char *obstacle_to_capture(const comm_request_t *request)
{
    const group_t *group = (const group_t *)request;
    const char *obstacle = NULL;
    for (int i = 0; i < group->count && !obstacle; i++)
        obstacle = lc_request_obstacle_to_capture(group->members[i]);
    return obstacle;
}

static const lc_request_class_t group_class = {.kind = "group",
                                               .start = start_group,
                                               .done = group_done,
                                               .finish = finish_group,
                                               .destroy = destroy_group,
                                               .set_stream = set_stream,
                                               .obstacle_to_capture = obstacle_to_capture};

bool lc_group_has_started_member(const comm_request_t *request)
{
    const group_t *group = (const group_t *)request;
    for (int i = 0; request->class == &group_class && i < group->count; i++)
        if (group->members[i]->started || lc_group_has_started_member(group->members[i]))
            return true;
    return false;
}

/* Calls `visit` on `request` and on all its members, at any depth of nested groups. It stops and returns false as soon
 * as `visit` returns false. */
static bool all_within(comm_request_t *request, bool (*visit)(comm_request_t *))
{
    if (!visit(request))
        return false;
    if (request->class == &group_class)
        for (int i = 0; i < ((group_t *)request)->count; i++)
            if (!all_within(((group_t *)request)->members[i], visit))
                return false;
    return true;
}

static bool mark_once(comm_request_t *request)
{
    bool was_marked = request->marked;
    request->marked = true;
    return !was_marked;
}

static bool unmark(comm_request_t *request)
{
    request->marked = false;
    return true;
}

static int check_members(comm_t *comm, const char *call, comm_request_t *const *members, int count)
{
    if (count < 0 || (count && !members))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %d and members is %s", count, members ? "set" : "NULL");
    for (int i = 0; i < count; i++)
        if (!members[i] || members[i]->handle.comm->family != comm->family)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "members[%d] is %s", i,
                           members[i] ? "of another family" : "NULL");
    int distinct = 0;
    while (distinct < count && all_within(members[distinct], mark_once))
        distinct++;
    for (int i = 0; i < count; i++)
        all_within(members[i], unmark);
    if (distinct < count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "members[%d] is in the group twice", distinct);
    return COMM_OK;
}

int comm_declare_group(comm_t *comm, comm_request_t *const *members, int count, comm_request_t **group)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, group);
    LC_ENTER(comm);
    *group = NULL;
    COMM_TRY(check_members(comm, __func__, members, count));
    group_t *made = lc_pool_take(&comm->family->pool, group_bytes(count));
    if (!made)
        return lc_out_of_memory(comm, __func__);
    lc_request_init(&made->request, &group_class, comm);
    made->count = count;
    for (int i = 0; i < count; i++) {
        made->members[i] = members[i];
        members[i]->groups++;
    }
    *group = &made->request;
    return COMM_OK;
}
