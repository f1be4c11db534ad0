#include "redistribute/transfer.h"

#include "bootstrap/agree.h"
#include "box/share.h"
#include "core/progress_thread.h"
#include "lane/lanes.h"
#include "message/gpu_memory.h"
#include "message/request.h"
#include "redistribute/launch.h"
#include "redistribute/routine.h"

#include <stdlib.h>

/* The arrays that a transfer reads, or those that it writes. */
typedef struct {
    int first, count;
} arrays_t;

typedef struct {
    comm_request_t request;
    lc_request_class_t class; /* each request has a copy, since `kind` varies */
    comm_t *comm;
    lc_routine_t routine;
    char **buffers;  /* the table of addresses that the jobs run with: the arrays, and then the messages */
    char **messages; /* points into `buffers` */
    bool *on_device; /* by array */
    arrays_t sources, destinations;
    bool needs_two_arrays;
    lc_lanes_t *lanes; /* message i uses lane i */
    int lanes_done;
    /* Kernels can't reach the lanes. So if any array is on the GPU, all jobs use copies of the messages in pinned
     * memory. */
    bool uses_gpu;
    char *pinned;
    size_t pinned_bytes;
    lc_launch_t *launches[2]; /* by LC_AT_START and LC_AT_WAIT; NULL where there are no jobs */
} transfer_t;

static void run_on_host(const transfer_t *transfer, int when, int first, int count, const lc_peer_copy_t *copy)
{
    if (count)
        lc_share_jobs(transfer->comm, transfer->routine.on_host[when].jobs + first, count, transfer->buffers, copy);
}

static int run_all(const transfer_t *transfer, int when, const char *call)
{
    run_on_host(transfer, when, 0, transfer->routine.on_host[when].count, NULL);
    return transfer->launches[when] ? lc_launch_run(transfer->launches[when], call, transfer->buffers) : COMM_OK;
}

/* Within a host, the outbox is the peer's inbox. */
static void pack_and_send(transfer_t *transfer, int lane)
{
    const lc_routine_message_t *message = &transfer->routine.messages[lane];
    char *outbox = lc_lane_outbox(transfer->lanes, lane);
    lc_peer_copy_t copy;
    lc_peer_copy_begin(&copy, lc_lane_store_policy(transfer->lanes, lane, message->bytes), message->bytes);
    if (transfer->uses_gpu) {
        lc_peer_copy_blocks(&copy, outbox, transfer->messages[lane], 0, message->bytes, 1);
    } else {
        transfer->messages[lane] = outbox;
        run_on_host(transfer, LC_AT_START, message->first_job, message->job_count, &copy);
    }
    lc_lanes_end_copy(transfer->lanes, &copy);
    lc_lane_send(transfer->lanes, lane, message->bytes);
}

/* Copies on the GPU can fail, so they come before anything is posted. Otherwise the copies within the rank come last,
 * and overlap the messages. */
static int start_transfer(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    const lc_routine_t *routine = &transfer->routine;
    if (transfer->uses_gpu)
        COMM_TRY(run_all(transfer, LC_AT_START, "comm_start"));
    transfer->lanes_done = 0;
    for (int lane = routine->send_count; lane < routine->message_count; lane++)
        lc_lane_receive(transfer->lanes, lane, routine->messages[lane].bytes);
    for (int lane = 0; lane < routine->send_count; lane++)
        pack_and_send(transfer, lane);
    lc_lanes_flush(transfer->lanes);
    if (!transfer->uses_gpu)
        run_on_host(transfer, LC_AT_START, routine->first_local_job,
                    routine->on_host[LC_AT_START].count - routine->first_local_job, NULL);
    return COMM_OK;
}

static bool transfer_done(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    int count = transfer->routine.message_count;
    while (transfer->lanes_done < count && lc_lane_done(transfer->lanes, transfer->lanes_done))
        transfer->lanes_done++;
    return transfer->lanes_done == count;
}

static int finish_transfer(comm_request_t *request, const char *call)
{
    transfer_t *transfer = (transfer_t *)request;
    const lc_routine_t *routine = &transfer->routine;
    for (int lane = 0; lane < routine->message_count; lane++)
        COMM_TRY(lc_lane_result(transfer->lanes, lane, call));
    for (int lane = routine->send_count; lane < routine->message_count; lane++) {
        if (transfer->uses_gpu)
            memcpy(transfer->messages[lane], lc_lane_inbox(transfer->lanes, lane), routine->messages[lane].bytes);
        else
            transfer->messages[lane] = lc_lane_inbox(transfer->lanes, lane);
    }
    return run_all(transfer, LC_AT_WAIT, call);
}

/* Messages in flight use only the lanes' buffers, so the user's arrays are safe whenever this is called. */
static void destroy_transfer(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    lc_lanes_destroy(transfer->lanes);
    lc_launch_free(transfer->launches[LC_AT_START]);
    lc_launch_free(transfer->launches[LC_AT_WAIT]);
    if (transfer->pinned)
        transfer->comm->gpu_memory->give_pinned(transfer->comm, transfer->pinned, transfer->pinned_bytes);
    lc_routine_free(&transfer->routine);
    free(transfer->buffers);
    free(transfer->on_device);
    free(transfer);
}

static int prepare_gpu(transfer_t *transfer, const char *call, int array_count)
{
    comm_t *comm = transfer->comm;
    lc_routine_t *routine = &transfer->routine;
    for (int i = 0; i < array_count; i++)
        if (transfer->on_device[i])
            COMM_TRY(lc_launch_admit(comm, call, transfer->buffers[i]));
    for (int i = 0; i < routine->message_count; i++)
        transfer->pinned_bytes += lc_align_line(routine->messages[i].bytes);
    void *pinned = NULL;
    COMM_TRY(comm->gpu_memory->take_pinned(comm, call, transfer->pinned_bytes, &pinned));
    transfer->pinned = memset(pinned, 0, transfer->pinned_bytes); /* a box of one parity may leave a gap */
    for (size_t i = 0, offset = 0; i < (size_t)routine->message_count; i++) {
        transfer->messages[i] = transfer->pinned + offset;
        offset += lc_align_line(routine->messages[i].bytes);
    }
    for (int when = LC_AT_START; when <= LC_AT_WAIT; when++) {
        if (routine->on_device[when].count)
            COMM_TRY(lc_launch_create(comm, call, &routine->on_device[when], array_count + routine->message_count,
                                      &transfer->launches[when]));
        lc_free_jobs(&routine->on_device[when]);
    }
    return COMM_OK;
}

static int prepare(transfer_t *transfer, const lc_movement_t *movement, int source, lc_lane_spec_t **specs)
{
    comm_t *comm = transfer->comm;
    const lc_routine_t *routine = &transfer->routine;
    const int *counts = movement->array_counts, array_count = counts[LC_HELD] + counts[LC_WANTED];
    arrays_t sides[2] = {{0, counts[LC_HELD]}, {counts[LC_HELD], counts[LC_WANTED]}};
    transfer->sources = sides[source];
    transfer->destinations = sides[1 - source];
    transfer->on_device = calloc((size_t)array_count + 1, sizeof *transfer->on_device);
    for (int i = 0; transfer->on_device && i < array_count; i++) {
        transfer->on_device[i] = lc_on_device(comm, movement->arrays[i].base);
        transfer->uses_gpu = transfer->uses_gpu || transfer->on_device[i];
    }
    if (!transfer->on_device || lc_routine_build(movement, source, transfer->on_device, &transfer->routine) != COMM_OK)
        return lc_out_of_memory(comm, movement->call);
    transfer->buffers = calloc((size_t)array_count + (size_t)routine->message_count + 1, sizeof *transfer->buffers);
    *specs = calloc((size_t)routine->message_count + 1, sizeof **specs);
    if (!transfer->buffers || !*specs)
        return lc_out_of_memory(comm, movement->call);
    transfer->messages = transfer->buffers + array_count;
    for (int i = 0; i < array_count; i++)
        transfer->buffers[i] = movement->arrays[i].base;
    for (int i = 0; i < routine->message_count; i++) {
        const lc_routine_message_t *message = &routine->messages[i];
        (*specs)[i] = (lc_lane_spec_t){.is_send = message->is_send,
                                       .loopback = message->loopback,
                                       .rank = message->peer,
                                       .capacity = message->bytes,
                                       .name = "fields"};
    }
    return transfer->uses_gpu ? prepare_gpu(transfer, movement->call, array_count) : COMM_OK;
}

int lc_transfer_create(const lc_movement_t *movement, int source, int status, comm_request_t **request)
{
    comm_t *comm = movement->comm;
    transfer_t *transfer = status == COMM_OK ? malloc(sizeof *transfer) : NULL;
    if (!transfer)
        return lc_agree(comm, movement->call, status == COMM_OK ? lc_out_of_memory(comm, movement->call) : status);
    *transfer = (transfer_t){.class = {.kind = movement->kind,
                                       .start = start_transfer,
                                       .done = transfer_done,
                                       .finish = finish_transfer,
                                       .destroy = destroy_transfer},
                             .comm = comm,
                             .needs_two_arrays = movement->needs_two_arrays};
    lc_lane_spec_t *specs = NULL;
    status = lc_agree(comm, movement->call, prepare(transfer, movement, source, &specs));
    if (status == COMM_OK)
        status = lc_lanes_create(comm, movement->call, movement->kind, specs, transfer->routine.message_count,
                                 &transfer->lanes);
    free(specs);
    if (status != COMM_OK) {
        destroy_transfer(&transfer->request);
        return status;
    }
    lc_request_init(&transfer->request, &transfer->class, comm);
    *request = &transfer->request;
    return COMM_OK;
}

/* Checks the pointers of a rebinding. An array without sites has no address, and gets none. */
static int check_arrays(const transfer_t *transfer, const char *call, const char *name, arrays_t arrays,
                        void *const *given, int count)
{
    const comm_t *comm = transfer->comm;
    if (count != 0 && count != arrays.count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s_count is %d, but this %s was declared with %d there", name,
                       count, transfer->class.kind, arrays.count);
    if (count && !given)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is NULL", name);
    for (int i = 0; i < count; i++) {
        bool was_on_device = transfer->on_device[arrays.first + i];
        if (!transfer->buffers[arrays.first + i])
            continue;
        if (!given[i])
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is NULL", name, i);
        if (lc_on_device(comm, given[i]) != was_on_device)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is %s memory, but this %s was declared for %s memory",
                           name, i, was_on_device ? "host" : "device", transfer->class.kind,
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
    if (request->class->start != start_transfer)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                       "the request is a %s, not a shift, a gather of sites or a redistribution", kind);
    if (request->started)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "this %s is started; wait for it first", kind);
    transfer_t *transfer = (transfer_t *)request;
    COMM_TRY(check_arrays(transfer, __func__, "from", transfer->sources, from, from_count));
    COMM_TRY(check_arrays(transfer, __func__, "to", transfer->destinations, to, to_count));
    char **sources = transfer->buffers + transfer->sources.first;
    char **destinations = transfer->buffers + transfer->destinations.first;
    if (transfer->needs_two_arrays && *sources && *destinations &&
        (from_count ? *from : *sources) == (to_count ? *to : *destinations))
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "from and to are one array, and a %s can't be made in place",
                       kind);
    set_arrays(sources, from, from_count);
    set_arrays(destinations, to, to_count);
    return COMM_OK;
}
