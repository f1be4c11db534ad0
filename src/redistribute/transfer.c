#include "redistribute/transfer.h"

#include "base/copy.h"
#include "bootstrap/agree.h"
#include "lane/lanes.h"
#include "message/gpu_memory.h"
#include "message/request.h"

#include <stdlib.h>
#include <string.h>

/* The parcels that share one message. */
typedef struct {
    const lc_parcel_t *first, *end;
    size_t bytes;
} bundle_t;

typedef struct {
    comm_request_t request;
    size_t site_bytes;
    lc_parcel_t *parcels; /* incoming, then outgoing */
    bundle_t kept_to, kept_from;
    bundle_t *bundles; /* by lane: receives, then sends */
    int receives, lane_count;
    int lanes_done;
    lc_lanes_t *lanes;
    void *pinned; /* room for the largest parcel in device memory */
    size_t pinned_bytes;
} transfer_t;

static int compare_parcels(const void *left, const void *right)
{
    const lc_tile_t *a = &((const lc_parcel_t *)left)->tile, *b = &((const lc_parcel_t *)right)->tile;
    if (a->rank != b->rank)
        return a->rank - b->rank;
    if (a->field != b->field)
        return a->field - b->field;
    /* The boxes of a field are disjoint, so their origins differ. */
    int d = COMM_MAX_DIMS - 1;
    while (d > 0 && a->origin[d] == b->origin[d])
        d--;
    return a->origin[d] - b->origin[d];
}

void lc_parcels_sort(lc_parcels_t *parcels)
{
    qsort(parcels->items, parcels->count, sizeof *parcels->items, compare_parcels);
}

static void copy_rows(const lc_parcel_t *to, char *to_data, const lc_parcel_t *from, const char *from_data, int dim,
                      int row_dim, size_t run)
{
    int extent = to->tile.extent[dim];
    if (dim == row_dim) {
        lc_copy_blocks(to_data, to->strides[dim], from_data, from->strides[dim], run, (size_t)extent);
        return;
    }
    for (int i = 0; i < extent; i++)
        copy_rows(to, to_data + i * to->strides[dim], from, from_data + i * from->strides[dim], dim - 1, row_dim, run);
}

/* Dimensions that are contiguous on both sides are copied as one run. */
static void copy_parcel(const lc_parcel_t *to, const lc_parcel_t *from, size_t site_bytes)
{
    const int *extent = to->tile.extent;
    ptrdiff_t run = (ptrdiff_t)site_bytes;
    int dim = 0;
    while (dim < COMM_MAX_DIMS - 1 && (extent[dim] == 1 || (to->strides[dim] == run && from->strides[dim] == run)))
        run *= extent[dim++];
    copy_rows(to, to->data, from, from->data, COMM_MAX_DIMS - 1, dim, (size_t)run);
}

/* A parcel's place in a message at *cursor, which moves past it. */
static lc_parcel_t take_dense(const lc_parcel_t *parcel, char **cursor, size_t site_bytes)
{
    lc_parcel_t dense = {.tile = parcel->tile, .data = *cursor};
    ptrdiff_t bytes = (ptrdiff_t)site_bytes;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        dense.strides[d] = bytes;
        bytes *= parcel->tile.extent[d];
    }
    *cursor += bytes;
    return dense;
}

static int copy_on_gpu(const transfer_t *transfer, const char *call, const lc_parcel_t *to, const lc_parcel_t *from)
{
    comm_t *comm = transfer->request.handle.comm;
    lc_nest_t nest = {.run = transfer->site_bytes, .loops = COMM_MAX_DIMS};
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        nest.extent[d] = to->tile.extent[d];
        nest.to_stride[d] = to->strides[d];
        nest.from_stride[d] = from->strides[d];
    }
    return comm->gpu_memory->copy(comm, call, to->data, from->data, &nest);
}

/* Between memory of any kinds. */
static int move_parcel(const transfer_t *transfer, const char *call, const lc_parcel_t *to, const lc_parcel_t *from)
{
    if (to->on_device && from->on_device)
        return copy_on_gpu(transfer, call, to, from);
    if (!to->on_device && !from->on_device) {
        copy_parcel(to, from, transfer->site_bytes);
        return COMM_OK;
    }
    char *cursor = transfer->pinned;
    lc_parcel_t pinned = take_dense(to, &cursor, transfer->site_bytes);
    if (to->on_device) {
        copy_parcel(&pinned, from, transfer->site_bytes);
        return copy_on_gpu(transfer, call, to, &pinned);
    }
    COMM_TRY(copy_on_gpu(transfer, call, &pinned, from));
    copy_parcel(to, &pinned, transfer->site_bytes);
    return COMM_OK;
}

static int pack(const transfer_t *transfer, int lane)
{
    const bundle_t *bundle = &transfer->bundles[lane];
    char *cursor = lc_lane_outbox(transfer->lanes, lane);
    for (const lc_parcel_t *parcel = bundle->first; parcel < bundle->end; parcel++) {
        lc_parcel_t dense = take_dense(parcel, &cursor, transfer->site_bytes);
        COMM_TRY(move_parcel(transfer, "comm_start", &dense, parcel));
    }
    return COMM_OK;
}

static int keep(const transfer_t *transfer)
{
    const lc_parcel_t *from = transfer->kept_from.first;
    for (const lc_parcel_t *to = transfer->kept_to.first; to != transfer->kept_to.end; to++)
        COMM_TRY(move_parcel(transfer, "comm_start", to, from++));
    return COMM_OK;
}

static int start_transfer(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    /* Copies on the GPU can fail, so they all come before anything is posted. */
    bool packs_first = transfer->pinned;
    for (int lane = transfer->receives; packs_first && lane < transfer->lane_count; lane++)
        COMM_TRY(pack(transfer, lane));
    if (packs_first)
        COMM_TRY(keep(transfer));
    transfer->lanes_done = 0;
    for (int lane = 0; lane < transfer->receives; lane++)
        lc_lane_receive(transfer->lanes, lane, transfer->bundles[lane].bytes);
    for (int lane = transfer->receives; lane < transfer->lane_count; lane++) {
        if (!packs_first)
            COMM_TRY(pack(transfer, lane));
        lc_lane_send(transfer->lanes, lane, transfer->bundles[lane].bytes);
    }
    lc_lanes_flush(transfer->lanes);
    return packs_first ? COMM_OK : keep(transfer);
}

static bool transfer_done(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    while (transfer->lanes_done < transfer->lane_count && lc_lane_done(transfer->lanes, transfer->lanes_done))
        transfer->lanes_done++;
    return transfer->lanes_done == transfer->lane_count;
}

static int finish_transfer(comm_request_t *request, const char *call)
{
    transfer_t *transfer = (transfer_t *)request;
    for (int lane = 0; lane < transfer->lane_count; lane++)
        COMM_TRY(lc_lane_result(transfer->lanes, lane, call));
    for (int lane = 0; lane < transfer->receives; lane++) {
        const bundle_t *bundle = &transfer->bundles[lane];
        char *cursor = lc_lane_inbox(transfer->lanes, lane);
        for (const lc_parcel_t *parcel = bundle->first; parcel < bundle->end; parcel++) {
            lc_parcel_t dense = take_dense(parcel, &cursor, transfer->site_bytes);
            COMM_TRY(move_parcel(transfer, call, parcel, &dense));
        }
    }
    return COMM_OK;
}

static void discard(comm_t *comm, transfer_t *transfer)
{
    if (transfer) {
        if (transfer->pinned)
            comm->gpu_memory->give_pinned(comm, transfer->pinned, transfer->pinned_bytes);
        free(transfer->parcels);
        free(transfer->bundles);
    }
    free(transfer);
}

static void destroy_transfer(comm_request_t *request)
{
    transfer_t *transfer = (transfer_t *)request;
    lc_lanes_destroy(transfer->lanes);
    discard(request->handle.comm, transfer);
}

static const lc_request_class_t transfer_class = {.kind = "redistribution",
                                                  .start = start_transfer,
                                                  .done = transfer_done,
                                                  .finish = finish_transfer,
                                                  .destroy = destroy_transfer};

/* Copies a list to `room`, and gives each peer in it a lane. Returns the bundle that stays on this rank. */
static bundle_t add_lanes(transfer_t *transfer, int own_rank, const lc_parcels_t *list, lc_parcel_t *room, bool is_send,
                          lc_lane_spec_t *specs)
{
    memcpy(room, list->items, list->count * sizeof *room);
    bundle_t kept = {NULL, NULL, 0};
    for (const lc_parcel_t *next = room, *end = room + list->count; next < end;) {
        int peer = next->tile.rank;
        bundle_t bundle = {next, next, 0};
        for (; next < end && next->tile.rank == peer; bundle.end = ++next)
            bundle.bytes += (size_t)lc_tile_sites(&next->tile) * transfer->site_bytes;
        if (peer == own_rank) {
            kept = bundle;
            continue;
        }
        specs[transfer->lane_count] =
            (lc_lane_spec_t){.is_send = is_send, .rank = peer, .capacity = bundle.bytes, .name = "fields"};
        transfer->bundles[transfer->lane_count++] = bundle;
    }
    return kept;
}

static int take_pinned(comm_t *comm, const char *call, transfer_t *transfer, size_t site_bytes,
                       const lc_parcels_t *outgoing, const lc_parcels_t *incoming)
{
    for (size_t i = 0; i < outgoing->count + incoming->count; i++) {
        const lc_parcel_t *parcel = i < outgoing->count ? &outgoing->items[i] : &incoming->items[i - outgoing->count];
        size_t bytes = (size_t)lc_tile_sites(&parcel->tile) * site_bytes;
        if (parcel->on_device && bytes > transfer->pinned_bytes)
            transfer->pinned_bytes = bytes;
    }
    return transfer->pinned_bytes ? comm->gpu_memory->take_pinned(comm, call, transfer->pinned_bytes, &transfer->pinned)
                                  : COMM_OK;
}

int lc_declare_transfer(comm_t *comm, const char *call, size_t site_bytes, const lc_parcels_t *outgoing,
                        const lc_parcels_t *incoming, comm_request_t **request)
{
    size_t room = outgoing->count + incoming->count + 1;
    transfer_t *transfer = calloc(1, sizeof *transfer);
    lc_lane_spec_t *specs = calloc(room, sizeof *specs);
    if (transfer) {
        transfer->parcels = calloc(room, sizeof *transfer->parcels);
        transfer->bundles = calloc(room, sizeof *transfer->bundles);
    }
    bool allocated = specs && transfer && transfer->parcels && transfer->bundles;
    int status = lc_agree(comm, call,
                          allocated ? take_pinned(comm, call, transfer, site_bytes, outgoing, incoming)
                                    : lc_out_of_memory(comm, call));
    if (allocated && status == COMM_OK) {
        transfer->site_bytes = site_bytes;
        transfer->kept_to = add_lanes(transfer, comm->rank, incoming, transfer->parcels, false, specs);
        transfer->receives = transfer->lane_count;
        transfer->kept_from =
            add_lanes(transfer, comm->rank, outgoing, transfer->parcels + incoming->count, true, specs);
        status = lc_lanes_create(comm, call, transfer_class.kind, specs, transfer->lane_count, &transfer->lanes);
    }
    free(specs);
    if (!allocated || status != COMM_OK) {
        discard(comm, transfer);
        return status;
    }
    lc_request_init(&transfer->request, &transfer_class, comm);
    *request = &transfer->request;
    return COMM_OK;
}
