/* The host's part in an exchange on links. */
#include "device_link/links.h"

#include "device/copy_kernel.h"

#include <stdio.h>

void lc_links_start(lc_links_t *links)
{
    links->is_under_way = true;
    if (links->order) {
        lc_order_check_start(links->order);
        links->pending++;
    }
}

int lc_links_mark(lc_links_t *links, const char *call, cudaStream_t stream)
{
    if (links->needs_host || links->nccl)
        LC_CUDA(links->comm, call, cudaEventRecord(links->event, stream));
    return COMM_OK;
}

static void post(lc_links_t *links, const lc_device_link_t *link, int chunk, size_t bytes)
{
    if (link->spec.is_send)
        lc_lane_send(links->lanes, link->first_lane + chunk, bytes);
    else
        lc_lane_receive(links->lanes, link->first_lane + chunk, bytes);
}

static int begin_staged(lc_links_t *links, const char *call, lc_device_link_t *link)
{
    comm_t *comm = links->comm;
    LC_CUDA(comm, call, cudaStreamWaitEvent(link->spec.is_send ? links->outward : links->inward, links->event, 0));
    for (int c = 0; c < link->chunks; c++) {
        size_t bytes = lc_link_chunk_bytes(link, link->bytes, c);
        if (!link->spec.is_send) {
            post(links, link, c, bytes);
            continue;
        }
        LC_CUDA(comm, call,
                cudaMemcpyAsync(lc_lane_outbox(links->lanes, link->first_lane + c),
                                link->slots[0] + (size_t)c * link->chunk_bytes, bytes, cudaMemcpyDeviceToHost,
                                links->outward));
        LC_CUDA(comm, call, cudaEventRecord(link->events[c], links->outward));
    }
    return COMM_OK;
}

int lc_link_begin(lc_links_t *links, const char *call, lc_device_link_t *link, size_t bytes)
{
    link->exchanges++;
    link->bytes = bytes;
    if (!lc_link_needs_host(link) && (!link->handshakes || links->captured))
        return COMM_OK;
    link->pending = true;
    links->pending++;
    link->chunks = link->direct ? 1 : (int)((bytes - 1) / link->chunk_bytes + 1);
    link->issued = 0;
    if (link->route.kind == COMM_ROUTE_STAGED)
        return begin_staged(links, call, link);
    if (link->direct) {
        post(links, link, link->issued++, 0);
        return COMM_OK;
    }
    /* A GPU-aware link must wait for the point in the stream that `links->event` marks now. A later stage of the
     * exchange will record that event again, so the link records an event of its own at the same point. */
    LC_CUDA(links->comm, call, cudaStreamWaitEvent(links->outward, links->event, 0));
    LC_CUDA(links->comm, call, cudaEventRecord(link->events[0], links->outward));
    return COMM_OK;
}

/* Queues a one-word kernel that tells the monitor thread (monitor.h), through pinned memory, that an NCCL operation is
 * about to run or has ended. The host has no other way to learn when a stream or a graph reaches the operation. */
static int tell_monitor(const lc_links_t *links, const char *call, bool in_nccl)
{
    lc_word_args_t args = {.to = &links->signals.alarms->in_nccl, .value = in_nccl, .adds_time = in_nccl};
    return lc_gpu_launch(links->comm, call, lc_word_kernel(), 1, 1, &args, lc_gpu(links->comm)->nccl_stream);
}

int lc_links_run_nccl(lc_links_t *links, const char *call, const lc_nccl_op_t *ops, int count, bool connects)
{
    if (count == 0)
        return COMM_OK;
    cudaStream_t stream = lc_gpu(links->comm)->nccl_stream;
    if (connects)
        atomic_store(&links->nccl_timeout, lc_nccl_setup_timeout(links->comm));
    else
        LC_CUDA(links->comm, call, cudaStreamWaitEvent(stream, links->event, 0));
    COMM_TRY(tell_monitor(links, call, true));
    COMM_TRY((connects ? lc_nccl_connect : lc_nccl_queue)(links->comm, call, ops, count));
    COMM_TRY(tell_monitor(links, call, false));
    LC_CUDA(links->comm, call, cudaEventRecord(links->nccl_done, stream));
    links->awaits_nccl = !connects;
    if (!connects)
        return COMM_OK;
    COMM_TRY(lc_gpu_await(links->comm, call, links->nccl_done));
    atomic_store(&links->nccl_timeout, links->signals.timeout);
    return lc_links_check(links, call);
}

/* NCCL has no tags, and matches two ranks' messages in the order in which they are queued. Queueing them in the order
 * of the links is safe, since both ranks sort their links alike. */
int lc_links_queue_nccl(lc_links_t *links, const char *call)
{
    int count = 0;
    for (lc_device_link_t *link = links->links; links->nccl && link < links->links + links->count; link++) {
        if (link->route.kind == COMM_ROUTE_NCCL && link->bytes)
            links->nccl_ops[count++] =
                lc_nccl_message(link->spec.is_send, link->slots[0], link->bytes, link->spec.rank);
        link->bytes = 0;
    }
    return lc_links_run_nccl(links, call, links->nccl_ops, count, false);
}

int lc_links_join(lc_links_t *links, const char *call, cudaStream_t stream)
{
    if (links->awaits_nccl)
        LC_CUDA(links->comm, call, cudaStreamWaitEvent(stream, links->nccl_done, 0));
    links->awaits_nccl = false;
    return COMM_OK;
}

/* During a stream capture, `last_use` is recorded with cudaEventRecordExternal. That makes the recording a node of the
 * graph, so that each replay records the event anew. */
int lc_links_end(lc_links_t *links, const char *call, cudaStream_t stream)
{
    bool captured = false;
    COMM_TRY(lc_gpu_is_capturing(links->comm, call, stream, &captured));
    if (captured != links->captured)
        return lc_fail(links->comm, COMM_ERR_STATE, call,
                       "the start of the %s was %s a capture, but the wait is %s; capture each start together with its "
                       "wait",
                       links->label, captured ? "outside" : "inside", captured ? "inside one" : "not");
    LC_CUDA(links->comm, call,
            cudaEventRecordWithFlags(links->last_use, stream,
                                     links->captured ? cudaEventRecordExternal : cudaEventRecordDefault));
    links->is_under_way = false;
    return COMM_OK;
}

typedef struct {
    lc_links_t *links;
    const char *call;
    bool awaits_gpu;
} round_t;

static int poll_event(round_t *round, cudaEvent_t event)
{
    int status = lc_gpu_poll(round->links->comm, round->call, event);
    round->awaits_gpu |= status == LC_NOT_YET;
    return status;
}

static int poll_lane(const round_t *round, int lane)
{
    return lc_lane_done(round->links->lanes, lane) ? lc_lane_result(round->links->lanes, lane, round->call)
                                                   : LC_NOT_YET;
}

/* Copies each chunk to the GPU as it arrives. Returns LC_NOT_YET until the last copy is done. */
static int advance_staged_receive(round_t *round, lc_device_link_t *link)
{
    lc_links_t *links = round->links;
    while (link->issued < link->chunks) {
        int chunk = link->issued;
        COMM_TRY(poll_lane(round, link->first_lane + chunk));
        LC_CUDA(links->comm, round->call,
                cudaMemcpyAsync(link->slots[0] + (size_t)chunk * link->chunk_bytes,
                                lc_lane_inbox(links->lanes, link->first_lane + chunk),
                                lc_link_chunk_bytes(link, link->bytes, chunk), cudaMemcpyHostToDevice, links->inward));
        if (++link->issued == link->chunks)
            LC_CUDA(links->comm, round->call, cudaEventRecord(link->events[0], links->inward));
    }
    return poll_event(round, link->events[0]);
}

/* Advances a link that isn't a staged receive: a send, a GPU-aware receive, or a direct link with `handshakes`. It
 * starts each chunk's lane once the GPU is done with the chunk, and returns LC_NOT_YET until all the lanes are done. */
static int advance_other(round_t *round, lc_device_link_t *link)
{
    for (; link->issued < link->chunks; link->issued++) {
        COMM_TRY(poll_event(round, link->events[link->issued]));
        post(round->links, link, link->issued, lc_link_chunk_bytes(link, link->bytes, link->issued));
    }
    for (int c = 0; c < link->chunks; c++)
        COMM_TRY(poll_lane(round, link->first_lane + c));
    return COMM_OK;
}

int lc_links_advance(lc_links_t *links, const char *call)
{
    round_t round = {links, call, false};
    if (links->order && lc_order_check_ends(links->order)) {
        links->pending--;
        COMM_TRY(lc_order_check_result(links->order, call));
    }
    for (lc_device_link_t *link = links->links; links->pending && link < links->links + links->count; link++) {
        if (!link->pending)
            continue;
        bool unstages = link->route.kind == COMM_ROUTE_STAGED && !link->spec.is_send;
        int status = unstages ? advance_staged_receive(&round, link) : advance_other(&round, link);
        if (status < 0)
            return status;
        link->pending = status == LC_NOT_YET;
        links->pending -= !link->pending;
    }
    lc_lanes_flush(links->lanes);
    if (round.awaits_gpu)
        lc_gpu_stay_awake(links->comm);
    return COMM_OK;
}

int lc_links_fail(lc_links_t *links, int status)
{
    if (status != COMM_OK && links->status == COMM_OK) {
        links->status = status;
        lc_append(links->error, sizeof links->error, "%s", comm_error());
    }
    return status;
}

int lc_links_report(lc_links_t *links, int status)
{
    links->reported |= status != COMM_OK;
    return lc_links_fail(links, status);
}

static int find_failure(const lc_links_t *links, const char *call)
{
    const lc_alarms_t *alarms = links->signals.alarms;
    uint32_t failed = comm_load_acquire(&alarms->failed_link);
    if (failed == 0)
        return links->nccl ? lc_nccl_check(links->comm, call) : COMM_OK;
    const lc_device_link_t *link = &links->links[failed - 1];
    bool ended = comm_load_acquire(&alarms->give_up[failed - 1]);
    char cause[64] = "that rank has ended";
    if (!ended)
        snprintf(cause, sizeof cause, "timed out after %g s", (double)links->signals.timeout * 1e-9);
    return lc_fail(links->comm, ended ? COMM_ERR_PEER : COMM_ERR_TIMEOUT, call,
                   "%s, %s: the GPU waited for its %s rank %d on %s, route %s: %s", links->label, link->spec.name,
                   link->spec.is_send ? "send to" : "receive from", link->spec.rank,
                   comm_host_name(links->comm, link->spec.rank), comm_route_name(link->route.kind), cause);
}

int lc_links_check(lc_links_t *links, const char *call)
{
    if (links->status == COMM_OK)
        lc_links_fail(links, find_failure(links, call));
    if (links->status == COMM_OK)
        return COMM_OK;
    links->reported = true;
    return comm_fail(links->status, "%s", links->error);
}

int lc_links_finish(lc_links_t *links, const char *call)
{
    LC_ON_RANKS_GPU(links->comm);
    if (links->status == COMM_OK && !links->is_under_way)
        lc_links_fail(links, lc_gpu_await(links->comm, call, links->last_use));
    return links->reported ? COMM_OK : lc_links_check(links, call);
}
