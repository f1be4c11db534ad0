/* Links: lanes between buffers in device memory.
 *
 * On a direct link the sender's kernel writes one of the receiver's two slots, and kernels at both ends keep the
 * counters that core/lanes.h describes, so the host has no part in it. Other links travel on host lanes, which the
 * calls below drive: as they are if the backend is GPU-aware, and else in chunks through pinned memory. */
#ifndef LC_DEVICE_LINKS_H
#define LC_DEVICE_LINKS_H

#include "core/lanes.h"
#include "device/block.h"

enum { LC_MOST_CHUNKS = 16 };

typedef struct {
    lc_lane_spec_t spec;
    comm_route_t route;
    bool direct;
    /* Its ends are threads of a process in which some ranks share a GPU. A kernel that waits can hold up a sharer's
     * launch, and through a chain of neighbours the one that it waits for. So the ends meet on an empty host lane, and
     * a wait is queued only once the peer's start is. */
    bool meets;
    char *slots[2];                 /* exchange n uses slots[n % 2] */
    uint32_t *count, *heard, *told; /* in device memory, if it is direct */
    uint32_t exchanges;             /* as *count, until a graph is replayed */

    int first_lane, lane_count;
    size_t chunk_bytes;
    cudaEvent_t events[LC_MOST_CHUNKS];
    void *registered[LC_MOST_CHUNKS][2];

    bool pending; /* the host still has work on this exchange */
    size_t bytes;
    int chunks, issued;
} lc_device_link_t;

typedef struct {
    comm_t *comm;
    lc_lanes_t *lanes;
    lc_block_t *inboxes, *outboxes;
    lc_window_t *windows;
    int window_count;
    cudaStream_t outward, inward; /* apart, so that copies run both ways at once */
    bool needs_host, shares_gpu;
    int pending;
    int count;
    lc_device_link_t links[];
} lc_links_t;

/* As lc_lanes_create. The specs of each direction are sorted by rank and id. `status` is the caller's so far. */
int lc_links_create(comm_t *comm, const char *call, const char *label, const lc_lane_spec_t *specs, int count,
                    int status, lc_links_t **links);

/* Local. Stages through lanes that were made for the host, and takes them over if it succeeds. */
int lc_links_adopt(comm_t *comm, const char *call, lc_lanes_t *lanes, const lc_lane_spec_t *specs, int count,
                   lc_links_t **links);

/* Once no kernel uses them. */
void lc_links_destroy(lc_links_t *links);

/* The host's part of an exchange. The outbox is full, or the inbox free, once
 * `ready` has happened, which may be NULL unless `needs_host`. In a capture the ends don't meet. */
int lc_link_begin(lc_links_t *links, const char *call, lc_device_link_t *link, size_t bytes, cudaEvent_t ready,
                  bool captured);

/* Never blocks. Call it after beginning, and until `pending` is 0. */
int lc_links_advance(lc_links_t *links, const char *call);

static inline size_t lc_link_chunk_bytes(const lc_device_link_t *link, size_t total, int chunk)
{
    size_t left = total - (size_t)chunk * link->chunk_bytes;
    return left < link->chunk_bytes ? left : link->chunk_bytes;
}

#endif
