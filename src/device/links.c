/* The host's part in an exchange on links. */
#include "device/links.h"

#include "core/engine.h"

#include <sched.h>

static void post(lc_links_t *links, const lc_device_link_t *link, int chunk, size_t bytes)
{
    if (link->spec.is_send)
        lc_lane_send(links->lanes, link->first_lane + chunk, bytes);
    else
        lc_lane_receive(links->lanes, link->first_lane + chunk, bytes);
}

static int begin_staged(lc_links_t *links, const char *call, lc_device_link_t *link, cudaEvent_t ready)
{
    comm_t *comm = links->comm;
    LC_CUDA(comm, call, cudaStreamWaitEvent(link->spec.is_send ? links->outward : links->inward, ready, 0));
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

int lc_link_begin(lc_links_t *links, const char *call, lc_device_link_t *link, size_t bytes, cudaEvent_t ready,
                  bool captured)
{
    link->exchanges++;
    if (link->direct && (!link->meets || captured))
        return COMM_OK;
    link->pending = true;
    links->pending++;
    link->bytes = bytes;
    link->chunks = link->direct ? 1 : (int)((bytes - 1) / link->chunk_bytes + 1);
    link->issued = 0;
    if (link->route.kind == COMM_ROUTE_STAGED)
        return begin_staged(links, call, link, ready);
    if (link->direct) {
        post(links, link, link->issued++, 0);
        return COMM_OK;
    }
    /* A later stage records `ready` again, so the link keeps its own note of this moment. */
    LC_CUDA(links->comm, call, cudaStreamWaitEvent(links->outward, ready, 0));
    LC_CUDA(links->comm, call, cudaEventRecord(link->events[0], links->outward));
    return COMM_OK;
}

typedef struct {
    lc_links_t *links;
    const char *call;
    bool awaits_gpu;
} round_t;

/* Not an error, but the end of a link's turn. */
enum { NOT_YET = 1 };

static int poll_event(round_t *round, cudaEvent_t event)
{
    cudaError_t state = cudaEventQuery(event);
    if (state != cudaErrorNotReady)
        return lc_cuda_status(round->links->comm, round->call, state, "cudaEventQuery");
    round->awaits_gpu = true;
    return NOT_YET;
}

static int poll_lane(const round_t *round, int lane)
{
    return lc_lane_done(round->links->lanes, lane) ? lc_lane_result(round->links->lanes, lane, round->call) : NOT_YET;
}

/* Each chunk goes to the GPU as it arrives. */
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

/* Each chunk goes to its lane as the GPU is done with it. */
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
    for (lc_device_link_t *link = links->links; links->pending && link < links->links + links->count; link++) {
        if (!link->pending)
            continue;
        bool unstages = link->route.kind == COMM_ROUTE_STAGED && !link->spec.is_send;
        int status = unstages ? advance_staged_receive(&round, link) : advance_other(&round, link);
        if (status < 0)
            return status;
        link->pending = status == NOT_YET;
        links->pending -= !link->pending;
    }
    lc_lanes_flush(links->lanes);
    /* While the GPU works the rank is neither deadlocked nor free to sleep, since nothing would wake it. */
    if (round.awaits_gpu) {
        links->comm->engine->activity++;
        sched_yield();
    }
    return COMM_OK;
}
