/* A link carries one message of a plan or a sum, in one direction, from device memory into device memory. It does for
 * the GPU what a lane (lane/lanes.h) does for the host. There are three kinds:
 *
 * On a direct link, the sender's kernel writes one of two slots on the receiver's GPU, and the kernels of both ends
 * synchronise through the counters of device/signals.h. The host only queues those kernels.
 *
 * On NCCL, the sender packs into an outbox, and ncclSend and ncclRecv move that to the receiver's inbox.
 *
 * Any other link needs the host, which passes the outbox to lanes once the GPU has packed it. A GPU-aware backend takes
 * the device memory as it is. Otherwise it is staged: copied through pinned memory, in chunks that each have a lane. */
#ifndef LC_DEVICE_LINKS_H
#define LC_DEVICE_LINKS_H

#include "device/peer_buffer.h"
#include "device/signals.h"
#include "device_nccl/nccl.h"
#include "lane/lanes.h"

enum { LC_MOST_CHUNKS = 4 };

typedef struct {
    lc_lane_spec_t spec;
    comm_route_t route;
    bool direct;
    /* If this is set, the two ranks also exchange an empty message on a lane, and queue a kernel that waits only once
     * the peer has queued its sending kernel. That is needed wherever a waiting kernel could hold up work that the peer
     * depends on. */
    bool handshakes;
    char *slots[2];     /* exchange n uses slots[n % 2]; the two are equal unless it is direct */
    lc_flag_t flag;     /* if it is direct */
    uint32_t exchanges; /* the host's count of exchanges, which misses the replays of graphs */

    int first_lane, lane_count;
    size_t chunk_bytes;
    /* A send has one after each chunk's copy; a receive has one, after the last chunk's. */
    cudaEvent_t events[LC_MOST_CHUNKS];
    void *registered[LC_MOST_CHUNKS][2]; /* the lanes' slots that this end has pinned */

    bool pending;       /* the host still has work on this exchange */
    size_t bytes;       /* of this exchange; for NCCL, only until it has been queued */
    int chunks, issued; /* of this exchange, and how many the host has passed on */
} lc_device_link_t;

/* The links of one plan or sum. */
typedef struct lc_links {
    comm_t *comm;
    const char *label;
    lc_lanes_t *lanes;
    lc_peer_buffer_t *inboxes; /* the tally, the links' counters and the receives' slots */
    void *outboxes;            /* the slots of sends that are not direct */
    lc_mapping_t *mappings;    /* of the peers' inboxes */
    int mapping_count;
    cudaStream_t outward, inward; /* for staged copies; there are two so that both directions run at once */
    cudaEvent_t event;            /* for ordering one stream after another */
    cudaEvent_t last_use;         /* recorded after the last kernel of each exchange */
    bool needs_host;              /* some link does */
    bool shares_gpu;              /* some link to another rank is direct, and other ranks use this GPU too */
    lc_signals_t signals;

    lc_nccl_t *nccl;               /* NULL unless the links use NCCL; all ranks agree on that */
    lc_nccl_op_t *nccl_ops;        /* room for one for each link */
    cudaEvent_t nccl_done;         /* recorded after the links' latest operations on NCCL */
    _Atomic uint64_t nccl_timeout; /* in nanoseconds; longer while NCCL connects */
    bool awaits_nccl;              /* no stream has waited for `nccl_done` yet */
    lc_order_check_t *order;       /* in checking mode, if NCCL was asked for */

    bool captured;     /* this exchange is being captured in a graph */
    bool is_under_way; /* from lc_links_start to lc_links_end */
    int pending;       /* the number of pending links, plus 1 while `order` is being checked */

    int status;    /* the first failure, after which the links can only be destroyed */
    bool reported; /* some call has returned it to the user */
    char error[LC_ERROR_BYTES];
    struct { /* belongs to device_link/monitor.c */
        lc_list_t link;
        uint32_t in_nccl; /* the value of `alarms->in_nccl` at the last check */
        uint64_t waited;  /* nanoseconds for which it has had that value */
    } watch;

    int count;
    lc_device_link_t links[];
} lc_links_t;

typedef struct {
    const char *label; /* must outlive the links */
    bool in_stages;    /* some sends depend on earlier receives */
    bool wants_nccl;   /* the same on all ranks */
} lc_links_options_t;

/* Collective. Makes a link for each spec, as lc_lanes_create makes lanes. The specs of each direction are sorted by
 * rank and id. If any rank passes a failure as `status`, all ranks return it. */
int lc_links_create(comm_t *comm, const char *call, const lc_links_options_t *options, const lc_lane_spec_t *specs,
                    int count, int status, lc_links_t **links);

/* Collective, for an empty set of links that will carry NCCL's collectives. If NCCL can't be used, links->nccl stays
 * NULL and *reason says why. */
int lc_links_open_nccl(lc_links_t *links, const char *call, const char **reason);

/* Local, for a plan that was made for host memory and then gets a device pointer. Makes links that stage their data
 * through the plan's lanes, and takes those lanes over if it succeeds. */
int lc_links_adopt(comm_t *comm, const char *call, const char *label, lc_lanes_t *lanes, const lc_lane_spec_t *specs,
                   int count, lc_links_t **links);

/* For a user's free. Waits for the latest exchange, and keeps the rank's messages moving, since a peer may need one
 * before it can do its part. Returns the links' failure if no call has returned it yet. */
int lc_links_finish(lc_links_t *links, const char *call);

/* Waits until no kernel uses the links, which comes before freeing anything else that those kernels use. If the latest
 * exchange was cut short, or takes over a second more, it tells waiting kernels to give up and aborts NCCL. */
void lc_links_quiesce(lc_links_t *links);

/* Comes after lc_links_quiesce. Both do nothing for NULL. */
void lc_links_destroy(lc_links_t *links);

/* An exchange has these steps:
 *  - lc_links_start, once `captured` is set;
 *  - for each link that takes part, lc_link_begin, after the kernel that fills its outbox or frees its inbox has been
 *    queued on some stream and lc_links_mark has been called for that stream; then lc_links_queue_nccl;
 *  - lc_links_advance, which never blocks, until `pending` is 0;
 *  - lc_links_join, before a kernel that reads inboxes;
 *  - lc_links_end, after the last kernel. */
void lc_links_start(lc_links_t *links);
int lc_links_mark(lc_links_t *links, const char *call, cudaStream_t stream);
int lc_link_begin(lc_links_t *links, const char *call, lc_device_link_t *link, size_t bytes);
int lc_links_queue_nccl(lc_links_t *links, const char *call);
int lc_links_advance(lc_links_t *links, const char *call);
int lc_links_join(lc_links_t *links, const char *call, cudaStream_t stream);
int lc_links_end(lc_links_t *links, const char *call, cudaStream_t stream);

/* Queues these NCCL operations as one group. With `connects` it is the first use of them: then it is collective, and
 * waits until they have run. */
int lc_links_run_nccl(lc_links_t *links, const char *call, const lc_nccl_op_t *ops, int count, bool connects);

/* Returns `status`. After a failure the two ends' counters may disagree, so the links keep it, and are not used
 * again. */
int lc_links_fail(lc_links_t *links, int status);

/* The same for a status that the caller returns to the user, so that the free doesn't return it again. */
int lc_links_report(lc_links_t *links, int status);

/* Returns the links' failure, whether the host or a kernel found it. */
int lc_links_check(lc_links_t *links, const char *call);

static inline bool lc_link_needs_host(const lc_device_link_t *link)
{
    return !link->direct && link->route.kind != COMM_ROUTE_NCCL;
}

static inline size_t lc_link_chunk_bytes(const lc_device_link_t *link, size_t total, int chunk)
{
    size_t left = total - (size_t)chunk * link->chunk_bytes;
    return left < link->chunk_bytes ? left : link->chunk_bytes;
}

#endif
