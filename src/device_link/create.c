/* Giving each link its route and its memory. */
#include "base/clock.h"
#include "base/pages.h"
#include "bootstrap/agree.h"
#include "core/shared.h"
#include "device_link/links.h"
#include "device_link/monitor.h"

#include <stdlib.h>
#include <string.h>

/* The smallest chunk of a staged message. Queueing a chunk's two copies and its event takes about as long as moving a
 * few hundred KiB. */
#define SMALLEST_CHUNK ((size_t)1 << 20)

/* A link's part of `inboxes` has its two counters first, followed by its slots if it receives. Different GPUs write the
 * two counters, so each has a cache line of its own. */
enum { LINE = 128, COUNTER_BYTES = 2 * LINE, TALLY_BYTES = 2 * LINE };

#define NAP (100 * LC_MICROSECOND)

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static size_t slot_bytes(const lc_device_link_t *link)
{
    return round_up(link->spec.capacity, LINE);
}

static bool stays(const lc_links_t *links, const lc_device_link_t *link)
{
    return link->spec.rank == links->comm->rank && !link->spec.loopback;
}

static lc_links_t *make_links(comm_t *comm, const char *label, const lc_lane_spec_t *specs, int count)
{
    lc_links_t *links = calloc(1, sizeof *links + (size_t)count * sizeof(lc_device_link_t));
    if (!links)
        return NULL;
    links->comm = comm;
    links->label = label;
    links->count = count;
    lc_list_init(&links->watch.link);
    for (int i = 0; i < count; i++)
        links->links[i].spec = specs[i];
    return links;
}

static lc_mapping_t *mapping_to(const lc_links_t *links, int rank)
{
    lc_mapping_t *mapping = links->mappings;
    while (mapping < links->mappings + links->mapping_count && mapping->rank != rank)
        mapping++;
    return mapping;
}

static size_t alarm_bytes(const lc_links_t *links)
{
    return sizeof(lc_alarms_t) + (size_t)links->count * sizeof(uint32_t);
}

/* Makes what every set of links has: the memory for the inboxes, which starts with the kernels' lc_tally_t, the pinned
 * words for failures (lc_alarms_t), and the events. */
static int make_basics(lc_links_t *links, const char *call, size_t inbox_bytes)
{
    comm_t *comm = links->comm;
    void *alarms = NULL;
    COMM_TRY(lc_peer_buffer_create(comm, call, inbox_bytes, &links->inboxes));
    COMM_TRY(lc_gpu_take_pinned(comm, call, alarm_bytes(links), &alarms));
    links->signals = (lc_signals_t){(void *)lc_peer_buffer_base(links->inboxes), memset(alarms, 0, alarm_bytes(links)),
                                    lc_gpu_timeout_nanoseconds(comm)};
    COMM_TRY(lc_gpu_open_event(comm, call, &links->event));
    return lc_gpu_open_event(comm, call, &links->last_use);
}

/* Lays out and allocates `links->inboxes`, and lists in `links->mappings` the peers whose memory is to be mapped. Sets
 * offsets[i] to the offset of link i within `inboxes`, and ranks[i] to that link's peer. */
static int make_inboxes(lc_links_t *links, const char *call, int *ranks, size_t *offsets)
{
    size_t bytes = TALLY_BYTES;
    for (int i = 0; i < links->count; i++) {
        const lc_device_link_t *link = &links->links[i];
        ranks[i] = link->spec.rank;
        offsets[i] = bytes;
        bytes += COUNTER_BYTES + (link->spec.is_send ? 0 : 2 * slot_bytes(link));
        if (!stays(links, link) && mapping_to(links, ranks[i]) == links->mappings + links->mapping_count)
            links->mappings[links->mapping_count++].rank = ranks[i];
    }
    return make_basics(links, call, bytes);
}

/* Each rank sends its peers the offset of each of its links, with lc_swap_with_peers. Returns the index, in the array
 * of received offsets, of the one for the other end of link `index`. The two indices differ because both ranks list
 * their receives before their sends, whereas this rank's nth send to a peer pairs with that peer's nth receive, and
 * vice versa. */
static int swapped_place(const lc_links_t *links, int index)
{
    const lc_lane_spec_t *spec = &links->links[index].spec;
    int place = 0;
    for (int i = 0; i < links->count; i++) {
        const lc_lane_spec_t *other = &links->links[i].spec;
        if (other->rank == spec->rank)
            place += other->is_send == spec->is_send ? i < index : other->is_send;
    }
    for (int i = 0;; i++)
        if (links->links[i].spec.rank == spec->rank && place-- == 0)
            return i;
}

static void wire(lc_links_t *links, lc_device_link_t *link, size_t my_offset, size_t their_offset)
{
    char *base = lc_peer_buffer_base(links->inboxes), *mine = base + my_offset;
    lc_mapping_t self = {.base = base, .route = {COMM_ROUTE_SELF, ""}};
    const lc_mapping_t *mapping = stays(links, link) ? &self : mapping_to(links, link->spec.rank);
    link->route = mapping->route;
    link->direct = mapping->base != NULL;
    if (!link->direct) {
        link->slots[0] = link->slots[1] = link->spec.is_send ? NULL : mine + COUNTER_BYTES;
        return;
    }
    char *theirs = mapping->base + their_offset;
    link->flag =
        (lc_flag_t){(void *)mine, (void *)(mine + LINE), (void *)(theirs + LINE), (uint32_t)(link - links->links)};
    link->slots[0] = (link->spec.is_send ? theirs : mine) + COUNTER_BYTES;
    link->slots[1] = link->slots[0] + slot_bytes(link);
    if (link->spec.rank != links->comm->rank)
        links->shares_gpu = lc_gpu_sharers(links->comm, links->comm->rank) > 1;
}

/* Decides which direct links need `handshakes` (see links.h), to avoid two kinds of deadlock.
 *
 * Where thread ranks share a GPU, a waiting kernel can hold up another thread's launch. Through a chain of neighbours,
 * that can hold up the very kernel that it waits for.
 *
 * In a plan whose sends depend on earlier receives (`in_stages`), a kernel that waits in a later stage can hold up the
 * first stage of another plan. The peer may have started that other plan first, and be waiting for it.
 *
 * Neither can happen with NCCL, where each rank has a GPU of its own and all ranks start their plans in one order. */
static void choose_handshakes(lc_links_t *links, bool in_stages)
{
    bool threads_share = links->mapping_count && lc_gpu_threads_share(links->comm);
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++)
        link->handshakes = link->direct && link->spec.rank != links->comm->rank && !links->nccl &&
                           (in_stages || (link->route.kind == COMM_ROUTE_DEVICE && threads_share));
}

/* Allocates outboxes for the sends that aren't direct, and streams and events for the links that need the host. */
static int equip(lc_links_t *links, const char *call)
{
    comm_t *comm = links->comm;
    size_t bytes = 0;
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        bytes += link->slots[0] ? 0 : slot_bytes(link);
        links->needs_host |= lc_link_needs_host(link);
    }
    if (!links->needs_host && !links->nccl)
        return COMM_OK;
    COMM_TRY(lc_gpu_allocate(comm, call, bytes, &links->outboxes));
    if (links->needs_host) {
        COMM_TRY(lc_gpu_open_stream(comm, call, &links->outward));
        COMM_TRY(lc_gpu_open_stream(comm, call, &links->inward));
    }
    char *next = links->outboxes;
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        if (!link->slots[0]) {
            link->slots[0] = link->slots[1] = next;
            next += slot_bytes(link);
        }
        for (int c = 0; lc_link_needs_host(link) && c < (link->spec.is_send ? link->lane_count : 1); c++)
            COMM_TRY(lc_gpu_open_event(comm, call, &link->events[c]));
    }
    return COMM_OK;
}

static int count_lanes(lc_links_t *links)
{
    int lanes = 0;
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        size_t capacity = link->spec.capacity,
               chunks = link->route.kind == COMM_ROUTE_STAGED ? capacity / SMALLEST_CHUNK : 1;
        chunks = chunks < 1 ? 1 : chunks > LC_MOST_CHUNKS ? LC_MOST_CHUNKS : chunks;
        link->chunk_bytes = round_up(capacity / chunks + (capacity % chunks != 0 || capacity == 0), LC_PAGE_BYTES);
        link->first_lane = lanes;
        link->lane_count = lc_link_needs_host(link) ? (int)(round_up(capacity, link->chunk_bytes) / link->chunk_bytes)
                                                    : link->handshakes;
        lanes += link->lane_count;
    }
    return lanes;
}

static void describe_lanes(const lc_device_link_t *link, lc_lane_spec_t *specs)
{
    for (int c = 0; c < link->lane_count; c++) {
        lc_lane_spec_t *spec = &specs[link->first_lane + c];
        *spec = link->spec;
        spec->id = link->spec.id * LC_MOST_CHUNKS + (uint32_t)c;
        spec->capacity = link->direct ? 0 : lc_link_chunk_bytes(link, link->spec.capacity, c);
        spec->whole_pages = !link->direct;
        spec->device_memory = link->route.kind == COMM_ROUTE_GPU_AWARE ? link->slots[0] : NULL;
    }
}

/* Pins the buffers of a staged link's lanes, so that the GPU can copy straight into the neighbour's shared memory. If
 * CUDA refuses, the copies still work, but more slowly. A GPU-aware link whose lane couldn't take device memory is
 * turned into a staged one first. */
static void pin_lanes(lc_links_t *links, lc_device_link_t *link)
{
    if (link->route.kind == COMM_ROUTE_GPU_AWARE) {
        if (link->lane_count == 0 || lc_lane_inbox(links->lanes, link->first_lane) == link->slots[0])
            return;
        link->route = (comm_route_t){COMM_ROUTE_STAGED, "the backend has no tag or channel for it"};
    }
    /* If both ends are threads of one process, they would pin the same pages twice. So only the receiver pins them,
     * since its copy to the GPU is the last to use them. */
    if (link->spec.is_send && lc_gpu_is_in_process(links->comm, link->spec.rank) &&
        lc_shares_memory(links->comm, link->spec.rank))
        return;
    for (int c = 0; c < link->lane_count && !link->direct; c++) {
        void *slots[] = {lc_lane_inbox(links->lanes, link->first_lane + c),
                         lc_lane_outbox(links->lanes, link->first_lane + c)};
        size_t bytes = lc_whole_pages(lc_link_chunk_bytes(link, link->spec.capacity, c));
        for (int s = 0; s < (slots[0] == slots[1] ? 1 : 2); s++)
            if (lc_cuda_worked(LC_BESIDE_CAPTURE(cudaHostRegister(slots[s], bytes, cudaHostRegisterPortable))))
                link->registered[c][s] = slots[s];
    }
}

static int open_lanes(lc_links_t *links, const char *call, int status)
{
    int count = status == COMM_OK ? count_lanes(links) : 0;
    lc_lane_spec_t *specs = calloc((size_t)count + 1, sizeof *specs);
    if (status == COMM_OK)
        status = specs ? equip(links, call) : lc_out_of_memory(links->comm, call);
    for (int i = 0; status == COMM_OK && i < links->count; i++)
        describe_lanes(&links->links[i], specs);
    status = lc_agree(links->comm, call, status);
    if (status == COMM_OK)
        status = lc_lanes_create(links->comm, call, links->label, specs, count, &links->lanes);
    for (int i = 0; status == COMM_OK && i < links->count; i++)
        pin_lanes(links, &links->links[i]);
    free(specs);
    return status;
}

static int connect_ends(lc_links_t *links, const char *call, const int *ranks, size_t *offsets)
{
    size_t *theirs = offsets + links->count;
    COMM_TRY(lc_mappings_open(links->comm, call, links->inboxes, links->mappings, links->mapping_count));
    COMM_TRY(lc_swap_with_peers(links->comm, call, ranks, links->count, offsets, theirs, sizeof *offsets));
    for (int i = 0; i < links->count; i++)
        wire(links, &links->links[i], offsets[i], theirs[swapped_place(links, i)]);
    return COMM_OK;
}

int lc_links_open_nccl(lc_links_t *links, const char *call, const char **reason)
{
    comm_t *comm = links->comm;
    lc_nccl_t *nccl = NULL;
    COMM_TRY(lc_nccl_open(comm, call, &nccl, reason));
    if (!nccl)
        return COMM_OK;
    links->nccl_ops = calloc((size_t)links->count + 1, sizeof *links->nccl_ops);
    int status = links->nccl_ops ? lc_gpu_open_event(comm, call, &links->nccl_done) : lc_out_of_memory(comm, call);
    lc_monitor_remove(links);
    links->nccl = nccl;
    atomic_store(&links->nccl_timeout, links->signals.timeout);
    return lc_agree(comm, call, status == COMM_OK ? lc_monitor_add(links, call) : status);
}

/* Collective. If any rank has a link that isn't direct, tries to start NCCL and to give all such links the NCCL route.
 * In checking mode it only sets up the check of the order of starts. */
static int try_nccl(lc_links_t *links, const char *call, int status)
{
    comm_t *comm = links->comm;
    uint32_t is_needed = 0;
    for (int i = 0; i < links->count; i++)
        is_needed |= !links->links[i].direct;
    COMM_TRY(lc_agree_among(comm, call, NULL, comm->size, comm->rank, status, &is_needed));
    if (lc_verifying(comm))
        return lc_order_check_create(comm, call, links->label, &links->order);
    const char *reason = "";
    if (is_needed)
        COMM_TRY(lc_links_open_nccl(links, call, &reason));
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++)
        if (!link->direct)
            link->route = links->nccl ? (comm_route_t){COMM_ROUTE_NCCL, link->route.reason}
                                      : (comm_route_t){link->route.kind, reason};
    return COMM_OK;
}

/* Makes NCCL connect to all peers now, by sending each NCCL link's outbox once while it still holds zeros. Otherwise
 * NCCL would connect two ranks at their first real message, and block until both had reached it. */
static int connect_nccl(lc_links_t *links, const char *call)
{
    int count = 0;
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++)
        if (link->route.kind == COMM_ROUTE_NCCL && link->spec.capacity)
            links->nccl_ops[count++] =
                lc_nccl_message(link->spec.is_send, link->slots[0], link->spec.capacity, link->spec.rank);
    return lc_agree(links->comm, call, lc_links_run_nccl(links, call, links->nccl_ops, count, true));
}

static int open_routes(lc_links_t *links, const char *call, const lc_links_options_t *options, int status)
{
    if (status == COMM_OK)
        status = lc_monitor_add(links, call);
    if (options->wants_nccl)
        status = try_nccl(links, call, status);
    choose_handshakes(links, options->in_stages);
    COMM_TRY(open_lanes(links, call, status));
    return links->nccl ? connect_nccl(links, call) : COMM_OK;
}

int lc_links_create(comm_t *comm, const char *call, const lc_links_options_t *options, const lc_lane_spec_t *specs,
                    int count, int status, lc_links_t **links)
{
    lc_links_t *made = make_links(comm, options->label, specs, count);
    int *ranks = calloc((size_t)count + 1, sizeof *ranks);
    size_t *offsets = calloc(2 * (size_t)count + 1, sizeof *offsets);
    if (made)
        made->mappings = calloc((size_t)count + 1, sizeof *made->mappings);
    bool allocated = made && made->mappings && ranks && offsets;
    if (status == COMM_OK)
        status = allocated ? make_inboxes(made, call, ranks, offsets) : lc_out_of_memory(comm, call);
    status = lc_agree(comm, call, status);
    if (status == COMM_OK && allocated)
        status = open_routes(made, call, options, connect_ends(made, call, ranks, offsets));
    free(ranks);
    free(offsets);
    *links = status == COMM_OK ? made : NULL;
    if (status != COMM_OK)
        lc_links_destroy(made);
    return status;
}

int lc_links_adopt(comm_t *comm, const char *call, const char *label, lc_lanes_t *lanes, const lc_lane_spec_t *specs,
                   int count, lc_links_t **links)
{
    lc_links_t *made = make_links(comm, label, specs, count);
    if (!made)
        return lc_out_of_memory(comm, call);
    for (int i = 0; i < count; i++) {
        lc_device_link_t *link = &made->links[i];
        link->route = (comm_route_t){COMM_ROUTE_STAGED, "the plan was made without .device"};
        link->first_lane = i;
        link->lane_count = 1;
        link->chunk_bytes = link->spec.capacity + 1;
    }
    int status = make_basics(made, call, TALLY_BYTES);
    if (status == COMM_OK)
        status = equip(made, call);
    if (status == COMM_OK)
        status = lc_monitor_add(made, call);
    if (status != COMM_OK) {
        lc_links_destroy(made);
        return status;
    }
    made->lanes = lanes;
    *links = made;
    return COMM_OK;
}

/* Waits up to a second for the latest exchange, and returns whether it ended. If the user is freeing the plan or sum,
 * it has ended already. */
static bool ends_soon(const lc_links_t *links)
{
    for (uint64_t began = lc_now(); lc_now() - began < LC_SECOND; nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL))
        if (LC_BESIDE_CAPTURE(cudaEventQuery(links->last_use)) != cudaErrorNotReady)
            return true;
    return false;
}

void lc_links_quiesce(lc_links_t *links)
{
    if (!links)
        return;
    /* An exchange that was started during a stream capture has run no kernel, so it leaves none waiting. */
    bool is_cut_short = links->is_under_way && !links->captured;
    if (!is_cut_short && ends_soon(links))
        return;
    for (int link = 0; link < links->count; link++)
        comm_store_release(&links->signals.alarms->give_up[link], 1);
    if (links->nccl)
        lc_nccl_abort(links->nccl, COMM_ERR_STATE, "NCCL was aborted, because the %s was abandoned in mid-exchange",
                      links->label);
    /* If an exchange was abandoned before its wait, no event was recorded after it, and the user's stream may no longer
     * exist. So the whole device is synchronised. */
    lc_cuda_worked(is_cut_short ? cudaDeviceSynchronize() : LC_BESIDE_CAPTURE(cudaEventSynchronize(links->last_use)));
}

static bool backend_may_keep_device_memory(const lc_links_t *links)
{
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++)
        if (link->pending && link->route.kind == COMM_ROUTE_GPU_AWARE)
            return lc_backend_may_keep_buffers(links->comm);
    return false;
}

void lc_links_destroy(lc_links_t *links)
{
    if (!links)
        return;
    lc_monitor_remove(links);
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        for (int c = 0; c < LC_MOST_CHUNKS; c++) {
            lc_gpu_close_event(link->events[c]);
            for (int s = 0; s < 2; s++)
                if (link->registered[c][s])
                    lc_cuda_worked(LC_BESIDE_CAPTURE(cudaHostUnregister(link->registered[c][s])));
        }
    }
    lc_order_check_destroy(links->order);
    lc_gpu_close_event(links->event);
    lc_gpu_close_event(links->last_use);
    lc_gpu_close_event(links->nccl_done);
    if (links->signals.alarms)
        lc_gpu_give_pinned(links->comm, links->signals.alarms, alarm_bytes(links));
    lc_lanes_destroy(links->lanes);
    lc_gpu_close_stream(links->outward);
    lc_gpu_close_stream(links->inward);
    lc_mappings_close(links->mappings, links->mapping_count);
    if (backend_may_keep_device_memory(links))
        lc_peer_buffer_leak(links->inboxes);
    else
        lc_gpu_free(links->outboxes);
    lc_peer_buffer_destroy(links->comm, links->inboxes);
    free(links->nccl_ops);
    free(links->mappings);
    free(links);
}
