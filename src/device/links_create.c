/* Giving each link its route and its memory. */
#include "core/agree.h"
#include "device/links.h"

#include <stdlib.h>

#define SMALLEST_CHUNK ((size_t)256 << 10)

/* A link's counters, which its own GPU and its peer write, lie on different lines before its slots. */
enum { LINE = 128, COUNTER_BYTES = 2 * LINE };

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

static lc_links_t *make_links(comm_t *comm, const lc_lane_spec_t *specs, int count)
{
    lc_links_t *links = calloc(1, sizeof *links + (size_t)count * sizeof(lc_device_link_t));
    if (!links)
        return NULL;
    links->comm = comm;
    links->count = count;
    for (int i = 0; i < count; i++)
        links->links[i].spec = specs[i];
    return links;
}

static lc_window_t *window_to(const lc_links_t *links, int rank)
{
    lc_window_t *window = links->windows;
    while (window < links->windows + links->window_count && window->rank != rank)
        window++;
    return window;
}

/* offsets[i] becomes the place of link i in the block that peers will see. */
static int make_inboxes(lc_links_t *links, const char *call, int *ranks, size_t *offsets)
{
    size_t bytes = 0;
    for (int i = 0; i < links->count; i++) {
        const lc_device_link_t *link = &links->links[i];
        ranks[i] = link->spec.rank;
        offsets[i] = bytes;
        bytes += COUNTER_BYTES + (link->spec.is_send ? 0 : 2 * slot_bytes(link));
        if (!stays(links, link) && window_to(links, ranks[i]) == links->windows + links->window_count)
            links->windows[links->window_count++].rank = ranks[i];
    }
    return lc_block_create(links->comm, call, bytes, &links->inboxes);
}

/* Swapping paired items in order, but a peer's nth receive is this rank's nth send. */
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
    char *base = lc_block_base(links->inboxes), *mine = base + my_offset;
    lc_window_t self = {.base = base, .route = {COMM_ROUTE_SELF, ""}};
    const lc_window_t *window = stays(links, link) ? &self : window_to(links, link->spec.rank);
    link->route = window->route;
    link->direct = window->base != NULL;
    if (!link->direct) {
        link->slots[0] = link->slots[1] = link->spec.is_send ? NULL : mine + COUNTER_BYTES;
        return;
    }
    char *theirs = window->base + their_offset;
    link->count = (uint32_t *)(void *)mine;
    link->heard = (uint32_t *)(void *)(mine + LINE);
    link->told = (uint32_t *)(void *)(theirs + LINE);
    link->slots[0] = (link->spec.is_send ? theirs : mine) + COUNTER_BYTES;
    link->slots[1] = link->slots[0] + slot_bytes(link);
    if (link->spec.rank == links->comm->rank)
        return;
    links->shares_gpu = lc_gpu_sharers(links->comm, links->comm->rank) > 1;
    link->meets = link->route.kind == COMM_ROUTE_DEVICE && lc_gpu_threads_share(links->comm);
}

/* Device memory for the links that have none yet, and streams for copies. */
static int equip(lc_links_t *links, const char *call)
{
    comm_t *comm = links->comm;
    size_t bytes = 0;
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        bytes += link->slots[0] ? 0 : slot_bytes(link);
        links->needs_host |= !link->direct;
    }
    if (!links->needs_host)
        return COMM_OK;
    COMM_TRY(lc_block_create(comm, call, bytes, &links->outboxes));
    LC_CUDA(comm, call, cudaStreamCreateWithFlags(&links->outward, cudaStreamNonBlocking));
    LC_CUDA(comm, call, cudaStreamCreateWithFlags(&links->inward, cudaStreamNonBlocking));
    char *next = lc_block_base(links->outboxes);
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        if (!link->slots[0]) {
            link->slots[0] = link->slots[1] = next;
            next += slot_bytes(link);
        }
        for (int c = 0; !link->direct && c < (link->spec.is_send ? link->lane_count : 1); c++)
            LC_CUDA(comm, call, cudaEventCreateWithFlags(&link->events[c], cudaEventDisableTiming));
    }
    return COMM_OK;
}

static int count_lanes(lc_links_t *links)
{
    int lanes = 0;
    for (lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        size_t share = round_up(link->spec.capacity / LC_MOST_CHUNKS + 1, LC_PAGE_BYTES);
        link->chunk_bytes = link->route.kind == COMM_ROUTE_GPU_AWARE ? link->spec.capacity + 1
                            : share > SMALLEST_CHUNK                 ? share
                                                                     : SMALLEST_CHUNK;
        link->first_lane = lanes;
        link->lane_count =
            link->direct ? link->meets : (int)(round_up(link->spec.capacity, link->chunk_bytes) / link->chunk_bytes);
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

/* Pinning the lanes' own slots lets the GPU copy straight into the neighbour's inbox. Where that is refused, or was
 * done by the other end of a looped-back link, copies work all the same. */
static void pin_lanes(lc_links_t *links, lc_device_link_t *link)
{
    if (link->route.kind == COMM_ROUTE_GPU_AWARE) {
        if (link->lane_count == 0 || lc_lane_inbox(links->lanes, link->first_lane) == link->slots[0])
            return;
        link->route = (comm_route_t){COMM_ROUTE_STAGED, "the backend has no tag or channel for it"};
    }
    for (int c = 0; c < link->lane_count && !link->direct; c++) {
        void *slots[] = {lc_lane_inbox(links->lanes, link->first_lane + c),
                         lc_lane_outbox(links->lanes, link->first_lane + c)};
        size_t bytes = round_up(lc_link_chunk_bytes(link, link->spec.capacity, c), LC_PAGE_BYTES);
        for (int s = 0; s < (slots[0] == slots[1] ? 1 : 2); s++)
            if (lc_cuda_worked(cudaHostRegister(slots[s], bytes, cudaHostRegisterPortable)))
                link->registered[c][s] = slots[s];
    }
}

static int open_lanes(lc_links_t *links, const char *call, const char *label, int status)
{
    int count = status == COMM_OK ? count_lanes(links) : 0;
    lc_lane_spec_t *specs = calloc((size_t)count + 1, sizeof *specs);
    if (status == COMM_OK)
        status = specs ? equip(links, call) : lc_out_of_memory(links->comm, call);
    for (int i = 0; status == COMM_OK && i < links->count; i++)
        describe_lanes(&links->links[i], specs);
    status = lc_agree(links->comm, call, status);
    if (status == COMM_OK)
        status = lc_lanes_create(links->comm, call, label, specs, count, &links->lanes);
    for (int i = 0; status == COMM_OK && i < links->count; i++)
        pin_lanes(links, &links->links[i]);
    free(specs);
    return status;
}

static int connect_ends(lc_links_t *links, const char *call, const int *ranks, size_t *offsets)
{
    size_t *theirs = offsets + links->count;
    COMM_TRY(lc_windows_open(links->comm, call, links->inboxes, links->windows, links->window_count));
    COMM_TRY(lc_swap_with_peers(links->comm, call, ranks, links->count, offsets, theirs, sizeof *offsets));
    for (int i = 0; i < links->count; i++)
        wire(links, &links->links[i], offsets[i], theirs[swapped_place(links, i)]);
    return COMM_OK;
}

int lc_links_create(comm_t *comm, const char *call, const char *label, const lc_lane_spec_t *specs, int count,
                    int status, lc_links_t **links)
{
    lc_links_t *made = make_links(comm, specs, count);
    int *ranks = calloc((size_t)count + 1, sizeof *ranks);
    size_t *offsets = calloc(2 * (size_t)count + 1, sizeof *offsets);
    if (made)
        made->windows = calloc((size_t)count + 1, sizeof *made->windows);
    bool allocated = made && made->windows && ranks && offsets;
    if (status == COMM_OK)
        status = allocated ? make_inboxes(made, call, ranks, offsets) : lc_out_of_memory(comm, call);
    status = lc_agree(comm, call, status);
    if (status == COMM_OK && allocated)
        status = open_lanes(made, call, label, connect_ends(made, call, ranks, offsets));
    free(ranks);
    free(offsets);
    *links = status == COMM_OK ? made : NULL;
    if (status != COMM_OK)
        lc_links_destroy(made);
    return status;
}

int lc_links_adopt(comm_t *comm, const char *call, lc_lanes_t *lanes, const lc_lane_spec_t *specs, int count,
                   lc_links_t **links)
{
    lc_links_t *made = make_links(comm, specs, count);
    if (!made)
        return lc_out_of_memory(comm, call);
    for (int i = 0; i < count; i++) {
        lc_device_link_t *link = &made->links[i];
        link->route = (comm_route_t){COMM_ROUTE_STAGED, "the plan was made without .device"};
        link->first_lane = i;
        link->lane_count = 1;
        link->chunk_bytes = link->spec.capacity + 1;
    }
    int status = equip(made, call);
    if (status != COMM_OK) {
        lc_links_destroy(made);
        return status;
    }
    made->lanes = lanes;
    *links = made;
    return COMM_OK;
}

void lc_links_destroy(lc_links_t *links)
{
    if (!links)
        return;
    for (const lc_device_link_t *link = links->links; link < links->links + links->count; link++) {
        for (int c = 0; c < LC_MOST_CHUNKS; c++) {
            if (link->events[c])
                lc_cuda_worked(cudaEventDestroy(link->events[c]));
            for (int s = 0; s < 2; s++)
                if (link->registered[c][s])
                    lc_cuda_worked(cudaHostUnregister(link->registered[c][s]));
        }
    }
    lc_lanes_destroy(links->lanes);
    lc_gpu_close_stream(links->outward);
    lc_gpu_close_stream(links->inward);
    lc_windows_close(links->windows, links->window_count);
    lc_block_destroy(links->comm, links->inboxes);
    lc_block_destroy(links->comm, links->outboxes);
    free(links->windows);
    free(links);
}
