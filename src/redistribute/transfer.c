#include "redistribute/transfer.h"

#include "bootstrap/agree.h"
#include "box/run.h"
#include "lane/lanes.h"
#include "message/gpu_memory.h"
#include "message/request.h"

#include <assert.h>
#include <stdlib.h>

/* The table of addresses that jobs run with. The user's arrays follow these two. */
enum {
    MESSAGE, /* the lane's buffer that is being packed or unpacked */
    PINNED,  /* a box passes through this on its way between device memory and ordinary host memory */
    FIRST_ARRAY
};

typedef struct {
    int first, count;
} jobs_t;

typedef struct {
    int peer;
    bool is_send;
    size_t bytes;
    jobs_t jobs; /* that pack or unpack it */
} message_t;

struct lc_transfer {
    comm_request_t request;
    comm_t *comm;
    char **buffers;
    bool *on_device; /* by buffer */
    bool uses_gpu;
    size_t pinned_bytes;
    lc_job_list_t list;
    jobs_t local;        /* the copies within this rank */
    message_t *messages; /* message i uses lane i */
    int message_count, message_capacity;
    int lanes_done;
    lc_lanes_t *lanes;
};

static int run_on_gpu(const lc_transfer_t *transfer, const char *call, const lc_job_t *job)
{
    assert(job->from.format == LC_BYTES && job->loops <= COMM_MAX_DIMS);
    lc_nest_t nest = {.run = (size_t)job->run, .loops = job->loops};
    for (int i = 0; i < job->loops; i++) {
        nest.extent[i] = job->extent[i];
        nest.to_stride[i] = job->to.stride[i];
        nest.from_stride[i] = job->from.stride[i];
    }
    return transfer->comm->gpu_memory->copy(transfer->comm, call, transfer->buffers[job->to.buffer] + job->to.offset,
                                            transfer->buffers[job->from.buffer] + job->from.offset, &nest);
}

static int run_jobs(const lc_transfer_t *transfer, const char *call, jobs_t jobs)
{
    for (int i = jobs.first; i < jobs.first + jobs.count; i++) {
        const lc_job_t *job = &transfer->list.jobs[i];
        if (transfer->on_device[job->to.buffer] || transfer->on_device[job->from.buffer])
            COMM_TRY(run_on_gpu(transfer, call, job));
        else
            lc_run_jobs(job, 1, transfer->buffers, NULL);
    }
    return COMM_OK;
}

static int pack(lc_transfer_t *transfer, int lane)
{
    transfer->buffers[MESSAGE] = lc_lane_outbox(transfer->lanes, lane);
    return run_jobs(transfer, "comm_start", transfer->messages[lane].jobs);
}

static int start_transfer(comm_request_t *request)
{
    lc_transfer_t *transfer = (lc_transfer_t *)request;
    const message_t *messages = transfer->messages;
    /* Copies on the GPU can fail, so they all come before anything is posted. Others overlap the messages. */
    bool copies_first = transfer->uses_gpu;
    for (int lane = 0; copies_first && lane < transfer->message_count; lane++)
        if (messages[lane].is_send)
            COMM_TRY(pack(transfer, lane));
    if (copies_first)
        COMM_TRY(run_jobs(transfer, "comm_start", transfer->local));
    transfer->lanes_done = 0;
    for (int lane = 0; lane < transfer->message_count; lane++)
        if (!messages[lane].is_send)
            lc_lane_receive(transfer->lanes, lane, messages[lane].bytes);
    for (int lane = 0; lane < transfer->message_count; lane++) {
        if (!messages[lane].is_send)
            continue;
        if (!copies_first)
            COMM_TRY(pack(transfer, lane));
        lc_lane_send(transfer->lanes, lane, messages[lane].bytes);
    }
    lc_lanes_flush(transfer->lanes);
    return copies_first ? COMM_OK : run_jobs(transfer, "comm_start", transfer->local);
}

static bool transfer_done(comm_request_t *request)
{
    lc_transfer_t *transfer = (lc_transfer_t *)request;
    while (transfer->lanes_done < transfer->message_count && lc_lane_done(transfer->lanes, transfer->lanes_done))
        transfer->lanes_done++;
    return transfer->lanes_done == transfer->message_count;
}

static int finish_transfer(comm_request_t *request, const char *call)
{
    lc_transfer_t *transfer = (lc_transfer_t *)request;
    for (int lane = 0; lane < transfer->message_count; lane++)
        COMM_TRY(lc_lane_result(transfer->lanes, lane, call));
    for (int lane = 0; lane < transfer->message_count; lane++) {
        if (transfer->messages[lane].is_send)
            continue;
        transfer->buffers[MESSAGE] = lc_lane_inbox(transfer->lanes, lane);
        COMM_TRY(run_jobs(transfer, call, transfer->messages[lane].jobs));
    }
    return COMM_OK;
}

/* Messages in flight use only the lanes' buffers, so the user's arrays are safe whenever this is called. */
static void free_transfer(lc_transfer_t *transfer)
{
    if (!transfer)
        return;
    lc_lanes_destroy(transfer->lanes);
    if (transfer->buffers && transfer->buffers[PINNED])
        transfer->comm->gpu_memory->give_pinned(transfer->comm, transfer->buffers[PINNED], transfer->pinned_bytes);
    free(transfer->buffers);
    free(transfer->on_device);
    lc_free_jobs(&transfer->list);
    free(transfer->messages);
    free(transfer);
}

static void destroy_transfer(comm_request_t *request)
{
    free_transfer((lc_transfer_t *)request);
}

static const lc_request_class_t transfer_class = {.kind = "redistribution",
                                                  .start = start_transfer,
                                                  .done = transfer_done,
                                                  .finish = finish_transfer,
                                                  .destroy = destroy_transfer};

lc_transfer_t *lc_transfer_create(comm_t *comm, void *const *arrays, int count)
{
    lc_transfer_t *transfer = calloc(1, sizeof *transfer);
    if (!transfer)
        return NULL;
    transfer->comm = comm;
    transfer->buffers = calloc((size_t)count + FIRST_ARRAY, sizeof *transfer->buffers);
    transfer->on_device = calloc((size_t)count + FIRST_ARRAY, sizeof *transfer->on_device);
    if (!transfer->buffers || !transfer->on_device) {
        free_transfer(transfer);
        return NULL;
    }
    for (int i = 0; i < count; i++) {
        transfer->buffers[FIRST_ARRAY + i] = arrays[i];
        transfer->on_device[FIRST_ARRAY + i] = lc_on_device(comm, arrays[i]);
        transfer->uses_gpu |= transfer->on_device[FIRST_ARRAY + i];
    }
    return transfer;
}

/* The box of a move, packed at `offset` in one of the transfer's own buffers. */
static lc_box_place_t packed(const lc_move_t *move, const lc_box_place_t *own, int buffer, size_t offset)
{
    static const int origin[COMM_MAX_DIMS] = {0};
    lc_box_t box = {.parity = own->view.origin_parity};
    for (int d = 0; d < own->view.ndim; d++) {
        box.extent[d] = move->extent[d];
        box.parity ^= (own->at[d] - own->view.origin[d]) & 1;
    }
    return (lc_box_place_t){.view = lc_dense_view(move->field, move->parity, &box, own->view.ndim),
                            .buffer = buffer,
                            .offset = offset,
                            .at = origin};
}

/* Extends `jobs`, which must be the last in the list. */
static int add_jobs(lc_transfer_t *transfer, lc_move_t move, jobs_t *jobs)
{
    if (!jobs->count)
        jobs->first = transfer->list.count;
    assert(jobs->first + jobs->count == transfer->list.count);
    if (transfer->on_device[move.to.buffer] != transfer->on_device[move.from.buffer]) {
        lc_move_t first = move;
        first.to = move.from = packed(&move, &move.from, PINNED, 0);
        if (first.to.view.bytes > transfer->pinned_bytes)
            transfer->pinned_bytes = first.to.view.bytes;
        COMM_TRY(lc_add_move(&transfer->list, &first));
    }
    COMM_TRY(lc_add_move(&transfer->list, &move));
    jobs->count = transfer->list.count - jobs->first;
    return COMM_OK;
}

/* The last message if it is this one, or else a new one. NULL if out of memory. */
static message_t *message_for(lc_transfer_t *transfer, int peer, bool is_send)
{
    int count = transfer->message_count;
    if (count && transfer->messages[count - 1].peer == peer && transfer->messages[count - 1].is_send == is_send)
        return &transfer->messages[count - 1];
    message_t *messages = lc_make_room(transfer->messages, sizeof *messages, count, &transfer->message_capacity);
    if (!messages)
        return NULL;
    transfer->messages = messages;
    messages[transfer->message_count++] = (message_t){.peer = peer, .is_send = is_send};
    return &messages[count];
}

int lc_transfer_add(lc_transfer_t *transfer, int from_rank, int to_rank, const lc_move_t *move)
{
    lc_move_t own = *move;
    own.from.buffer += FIRST_ARRAY;
    own.to.buffer += FIRST_ARRAY;
    if (from_rank == to_rank)
        return add_jobs(transfer, own, &transfer->local);
    bool is_send = from_rank == transfer->comm->rank;
    message_t *message = message_for(transfer, is_send ? to_rank : from_rank, is_send);
    if (!message)
        return COMM_ERR_MEMORY;
    lc_box_place_t *in_message = is_send ? &own.to : &own.from;
    *in_message = packed(move, is_send ? &move->from : &move->to, MESSAGE, message->bytes);
    if (in_message->view.bytes == SIZE_MAX)
        return COMM_ERR_MEMORY;
    message->bytes += in_message->view.bytes;
    return add_jobs(transfer, own, &message->jobs);
}

static int prepare(lc_transfer_t *transfer, const char *call, lc_lane_spec_t **specs)
{
    comm_t *comm = transfer->comm;
    *specs = calloc((size_t)transfer->message_count + 1, sizeof **specs);
    if (!*specs)
        return lc_out_of_memory(comm, call);
    for (int i = 0; i < transfer->message_count; i++) {
        const message_t *message = &transfer->messages[i];
        (*specs)[i] = (lc_lane_spec_t){
            .is_send = message->is_send, .rank = message->peer, .capacity = message->bytes, .name = "fields"};
    }
    void *pinned = NULL;
    if (transfer->pinned_bytes)
        COMM_TRY(comm->gpu_memory->take_pinned(comm, call, transfer->pinned_bytes, &pinned));
    transfer->buffers[PINNED] = pinned;
    return COMM_OK;
}

int lc_transfer_commit(comm_t *comm, const char *call, int status, lc_transfer_t *transfer, comm_request_t **request)
{
    lc_lane_spec_t *specs = NULL;
    if (status == COMM_OK)
        status = prepare(transfer, call, &specs);
    int agreed = lc_agree(comm, call, status);
    if (status == COMM_OK && agreed == COMM_OK)
        agreed = lc_lanes_create(comm, call, transfer_class.kind, specs, transfer->message_count, &transfer->lanes);
    free(specs);
    if (status != COMM_OK || agreed != COMM_OK) {
        free_transfer(transfer);
        return agreed;
    }
    lc_request_init(&transfer->request, &transfer_class, comm);
    *request = &transfer->request;
    return COMM_OK;
}
