#include "redistribute/movement_request.h"

#include "bootstrap/agree.h"
#include "box/share.h"
#include "core/progress_thread.h"
#include "lane/lanes.h"
#include "message/gpu_memory.h"
#include "message/request.h"
#include "redistribute/launch.h"
#include "redistribute/routine.h"

#include <stdlib.h>

/* The arrays that the request reads, or those that it writes. */
typedef struct {
    int first, count;
} array_range_t;

typedef struct {
    comm_request_t request;
    /* Each request has a class of its own, because the class's `kind` says which sort of movement this is. */
    lc_request_class_t class;
    comm_t *comm;
    lc_routine_t routine;
    char **buffers;  /* the table of addresses that the jobs run with: the arrays, and then the messages */
    char **messages; /* the messages' addresses, which are the last entries of `buffers` */
    bool *on_device; /* for each array, whether it is in device memory */
    array_range_t sources, destinations;
    bool needs_two_arrays;
    lc_lanes_t *lanes; /* message i uses lane i */
    int lanes_done;
    /* Kernels can't reach the lanes. So if any array is on the GPU, all jobs use copies of the messages in pinned
     * memory. */
    bool uses_gpu;
    char *pinned;
    size_t pinned_bytes;
    /* The kernel launches at the start and at the wait, indexed by LC_AT_START and LC_AT_WAIT. One without jobs is
     * NULL. */
    lc_launch_t *launches[2];
} movement_request_t;

static void run_on_host(const movement_request_t *mover, int when, int first, int count, const lc_peer_copy_t *copy)
{
    if (count)
        lc_share_jobs(mover->comm, mover->routine.on_host[when].jobs + first, count, mover->buffers, copy);
}

static int run_all(const movement_request_t *mover, int when, const char *call)
{
    run_on_host(mover, when, 0, mover->routine.on_host[when].count, NULL);
    return mover->launches[when] ? lc_launch_run(mover->launches[when], call, mover->buffers) : COMM_OK;
}

/* Fills a lane's outbox, and sends it. Within a host the outbox is the peer's inbox, so the copy follows the lane's
 * store policy. */
static void pack_and_send(movement_request_t *mover, int lane)
{
    const lc_routine_message_t *message = &mover->routine.messages[lane];
    char *outbox = lc_lane_outbox(mover->lanes, lane);
    lc_peer_copy_t copy;
    lc_peer_copy_begin(&copy, lc_lane_store_policy(mover->lanes, lane, message->bytes), message->bytes);
    if (mover->uses_gpu) {
        lc_peer_copy_blocks(&copy, outbox, mover->messages[lane], 0, message->bytes, 1);
    } else {
        mover->messages[lane] = outbox;
        run_on_host(mover, LC_AT_START, message->first_job, message->job_count, &copy);
    }
    lc_lanes_end_copy(mover->lanes, &copy);
    lc_lane_send(mover->lanes, lane, message->bytes);
}

/* Starts the request. If any array is on the GPU, all of the start's copy jobs run before any message is posted,
 * because copies on the GPU can fail. Otherwise the copies within the rank come last, so that they run while the
 * messages travel. */
static int start_moving(comm_request_t *request)
{
    movement_request_t *mover = (movement_request_t *)request;
    const lc_routine_t *routine = &mover->routine;
    if (mover->uses_gpu)
        COMM_TRY(run_all(mover, LC_AT_START, "comm_start"));
    mover->lanes_done = 0;
    for (int lane = routine->send_count; lane < routine->message_count; lane++)
        lc_lane_receive(mover->lanes, lane, routine->messages[lane].bytes);
    for (int lane = 0; lane < routine->send_count; lane++)
        pack_and_send(mover, lane);
    lc_lanes_flush(mover->lanes);
    if (!mover->uses_gpu)
        run_on_host(mover, LC_AT_START, routine->first_local_job,
                    routine->on_host[LC_AT_START].count - routine->first_local_job, NULL);
    return COMM_OK;
}

static bool has_moved(comm_request_t *request)
{
    movement_request_t *mover = (movement_request_t *)request;
    int count = mover->routine.message_count;
    while (mover->lanes_done < count && lc_lane_done(mover->lanes, mover->lanes_done))
        mover->lanes_done++;
    return mover->lanes_done == count;
}

static int finish_moving(comm_request_t *request, const char *call)
{
    movement_request_t *mover = (movement_request_t *)request;
    const lc_routine_t *routine = &mover->routine;
    for (int lane = 0; lane < routine->message_count; lane++)
        COMM_TRY(lc_lane_result(mover->lanes, lane, call));
    for (int lane = routine->send_count; lane < routine->message_count; lane++) {
        if (mover->uses_gpu)
            memcpy(mover->messages[lane], lc_lane_inbox(mover->lanes, lane), routine->messages[lane].bytes);
        else
            mover->messages[lane] = lc_lane_inbox(mover->lanes, lane);
    }
    return run_all(mover, LC_AT_WAIT, call);
}

/* Frees the request, even if it is under way. Messages in flight use only the lanes' buffers, so they can't touch the
 * user's arrays afterwards. */
static void destroy_request(comm_request_t *request)
{
    movement_request_t *mover = (movement_request_t *)request;
    lc_lanes_destroy(mover->lanes);
    lc_launch_free(mover->launches[LC_AT_START]);
    lc_launch_free(mover->launches[LC_AT_WAIT]);
    if (mover->pinned)
        mover->comm->gpu_memory->give_pinned(mover->comm, mover->pinned, mover->pinned_bytes);
    lc_routine_free(&mover->routine);
    free(mover->buffers);
    free(mover->on_device);
    free(mover);
}

static int prepare_gpu(movement_request_t *mover, const char *call, int array_count)
{
    comm_t *comm = mover->comm;
    lc_routine_t *routine = &mover->routine;
    for (int i = 0; i < array_count; i++)
        if (mover->on_device[i])
            COMM_TRY(lc_launch_admit(comm, call, mover->buffers[i]));
    for (int i = 0; i < routine->message_count; i++)
        mover->pinned_bytes += lc_align_line(routine->messages[i].bytes);
    void *pinned = NULL;
    COMM_TRY(comm->gpu_memory->take_pinned(comm, call, mover->pinned_bytes, &pinned));
    /* Zero the buffers, since packing a box of one parity may leave some of a message's bytes unwritten. */
    mover->pinned = memset(pinned, 0, mover->pinned_bytes);
    for (size_t i = 0, offset = 0; i < (size_t)routine->message_count; i++) {
        mover->messages[i] = mover->pinned + offset;
        offset += lc_align_line(routine->messages[i].bytes);
    }
    for (int when = LC_AT_START; when <= LC_AT_WAIT; when++) {
        if (routine->on_device[when].count)
            COMM_TRY(lc_launch_create(comm, call, &routine->on_device[when], array_count + routine->message_count,
                                      &mover->launches[when]));
        lc_free_jobs(&routine->on_device[when]);
    }
    return COMM_OK;
}

static int prepare(movement_request_t *mover, const lc_movement_t *movement, int source, lc_lane_spec_t **specs)
{
    comm_t *comm = mover->comm;
    const lc_routine_t *routine = &mover->routine;
    const int *counts = movement->array_counts, array_count = counts[LC_HELD] + counts[LC_WANTED];
    array_range_t sides[2] = {{0, counts[LC_HELD]}, {counts[LC_HELD], counts[LC_WANTED]}};
    mover->sources = sides[source];
    mover->destinations = sides[1 - source];
    mover->on_device = calloc((size_t)array_count + 1, sizeof *mover->on_device);
    for (int i = 0; mover->on_device && i < array_count; i++) {
        mover->on_device[i] = lc_on_device(comm, movement->arrays[i].base);
        mover->uses_gpu = mover->uses_gpu || mover->on_device[i];
    }
    if (!mover->on_device || lc_routine_build(movement, source, mover->on_device, &mover->routine) != COMM_OK)
        return lc_out_of_memory(comm, movement->call);
    mover->buffers = calloc((size_t)array_count + (size_t)routine->message_count + 1, sizeof *mover->buffers);
    *specs = calloc((size_t)routine->message_count + 1, sizeof **specs);
    if (!mover->buffers || !*specs)
        return lc_out_of_memory(comm, movement->call);
    mover->messages = mover->buffers + array_count;
    for (int i = 0; i < array_count; i++)
        mover->buffers[i] = movement->arrays[i].base;
    for (int i = 0; i < routine->message_count; i++) {
        const lc_routine_message_t *message = &routine->messages[i];
        (*specs)[i] = (lc_lane_spec_t){.is_send = message->is_send,
                                       .loopback = message->loopback,
                                       .rank = message->peer,
                                       .capacity = message->bytes,
                                       .name = "fields"};
    }
    return mover->uses_gpu ? prepare_gpu(mover, movement->call, array_count) : COMM_OK;
}

int lc_movement_request_create(const lc_movement_t *movement, int source, int status, comm_request_t **request)
{
    comm_t *comm = movement->comm;
    movement_request_t *mover = status == COMM_OK ? malloc(sizeof *mover) : NULL;
    if (!mover)
        return lc_agree(comm, movement->call, status == COMM_OK ? lc_out_of_memory(comm, movement->call) : status);
    *mover = (movement_request_t){.class = {.kind = movement->kind,
                                            .start = start_moving,
                                            .done = has_moved,
                                            .finish = finish_moving,
                                            .destroy = destroy_request},
                                  .comm = comm,
                                  .needs_two_arrays = movement->needs_two_arrays};
    lc_lane_spec_t *specs = NULL;
    status = lc_agree(comm, movement->call, prepare(mover, movement, source, &specs));
    if (status == COMM_OK)
        status =
            lc_lanes_create(comm, movement->call, movement->kind, specs, mover->routine.message_count, &mover->lanes);
    free(specs);
    if (status != COMM_OK) {
        destroy_request(&mover->request);
        return status;
    }
    lc_request_init(&mover->request, &mover->class, comm);
    *request = &mover->request;
    return COMM_OK;
}

/* Checks the new source or destination pointers that comm_request_rebind_fields was given. An array without sites has
 * no address, so its new pointer is ignored. */
static int check_arrays(const movement_request_t *mover, const char *call, const char *name, array_range_t arrays,
                        void *const *given, int count)
{
    const comm_t *comm = mover->comm;
    if (count != 0 && count != arrays.count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s_count is %d, but this %s was declared with %d there", name,
                       count, mover->class.kind, arrays.count);
    if (count && !given)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is NULL", name);
    for (int i = 0; i < count; i++) {
        bool was_on_device = mover->on_device[arrays.first + i];
        if (!mover->buffers[arrays.first + i])
            continue;
        if (!given[i])
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is NULL", name, i);
        if (lc_on_device(comm, given[i]) != was_on_device)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is %s memory, but this %s was declared for %s memory",
                           name, i, was_on_device ? "host" : "device", mover->class.kind,
                           was_on_device ? "device" : "host");
        if (was_on_device)
            COMM_TRY(lc_launch_admit(comm, call, given[i]));
    }
    return COMM_OK;
}

static void set_arrays(char **buffers, void *const *given, int count)
{
    for (int i = 0; i < count; i++)
        buffers[i] = buffers[i] ? given[i] : NULL;
}

int comm_request_rebind_fields(comm_request_t *request, void *const *from, int from_count, void *const *to,
                               int to_count)
{
    LC_REQUIRE(NULL, __func__, request);
    comm_t *comm = request->handle.comm;
    LC_ENTER(comm);
    const char *kind = request->class->kind;
    if (request->class->start != start_moving)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                       "the request is a %s, not a shift, a gather of sites or a redistribution", kind);
    if (request->started)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "this %s is started; wait for it first", kind);
    movement_request_t *mover = (movement_request_t *)request;
    COMM_TRY(check_arrays(mover, __func__, "from", mover->sources, from, from_count));
    COMM_TRY(check_arrays(mover, __func__, "to", mover->destinations, to, to_count));
    char **sources = mover->buffers + mover->sources.first;
    char **destinations = mover->buffers + mover->destinations.first;
    if (mover->needs_two_arrays && *sources && *destinations &&
        (from_count ? *from : *sources) == (to_count ? *to : *destinations))
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "from and to are one array, and a %s can't be made in place",
                       kind);
    set_arrays(sources, from, from_count);
    set_arrays(destinations, to, to_count);
    return COMM_OK;
}
