/* A link carries one message of a plan or a sum, in one direction, from device memory into device memory. It does for
 * the GPU what a lane (lane/lanes.h) does for the host. There are three kinds:
 *
 * On a direct link, the sender's kernel writes one of two slots on the receiver's GPU, and the kernels of both ends
 * synchronise through the counters of device/signals.h. The host only queues those kernels.
 *
 * On an NCCL link, the sender packs into an outbox, and ncclSend and ncclRecv move that to the receiver's inbox.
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
    /* Whether the sender's kernel writes straight into the receiver's device memory. */
    bool direct;
    /* If this is set, the two ends of a direct link also pass an empty message on a lane in each exchange. A rank then
     * queues its waiting kernel only once the peer has queued its sending kernel. That is needed wherever a waiting
     * kernel could hold up GPU work that the peer depends on. */
    bool handshakes;
    /* The message's buffers in device memory. Exchange n uses slots[n % 2]. Only a direct link has two different
     * buffers. */
    char *slots[2];
    lc_flag_t flag;     /* the counters through which the kernels signal; used only by a direct link */
    uint32_t exchanges; /* how many exchanges the host has begun; replays of CUDA graphs aren't counted */

    int first_lane, lane_count;
    size_t chunk_bytes;
    /* Events that tell the host when the GPU is done with a buffer. A staged send records one after copying each chunk
     * to the host. A staged receive records only the first, after copying its last chunk to the GPU. */
    cudaEvent_t events[LC_MOST_CHUNKS];
    /* For each chunk, the buffers of its lane that this rank has pinned with cudaHostRegister, or NULL. */
    void *registered[LC_MOST_CHUNKS][2];

    bool pending; /* the host still has work on this exchange */
    /* The size of the current exchange's message. On an NCCL link it is reset to 0 once the message has been queued. */
    size_t bytes;
    /* The number of chunks in the current exchange, and how many of them the host has passed on, to a lane or to the
     * GPU. */
    int chunks, issued;
} lc_device_link_t;

/* The links of one plan or sum. */
typedef struct lc_links {
    comm_t *comm;
    const char *label;
    lc_lanes_t *lanes;
    /* The device memory that peers may map. It holds the lc_tally_t, each link's counters, and each receiving link's
     * slots. */
    lc_peer_buffer_t *inboxes;
    void *outboxes;         /* device memory for the slots of the sending links that aren't direct */
    lc_mapping_t *mappings; /* this rank's mappings of its peers' `inboxes` */
    int mapping_count;
    /* The streams for staged copies to the host and to the GPU. There are two so that both directions run at once. */
    cudaStream_t outward, inward;
    cudaEvent_t event;    /* for ordering one stream after another */
    cudaEvent_t last_use; /* recorded after the last kernel of each exchange */
    bool needs_host;      /* whether lc_link_needs_host is true for any link */
    /* Whether other ranks use this rank's GPU too. It is set only if there is a direct link to another rank. */
    bool shares_gpu;
    lc_signals_t signals;

    lc_nccl_t *nccl;        /* NULL unless the links use NCCL; all ranks agree on that */
    lc_nccl_op_t *nccl_ops; /* scratch space for one NCCL operation per link */
    cudaEvent_t nccl_done;  /* recorded after the links' latest operations on NCCL */
    /* How long an NCCL operation may run before it is aborted, in nanoseconds. It is raised while NCCL connects. */
    _Atomic uint64_t nccl_timeout;
    bool awaits_nccl; /* no stream has waited for `nccl_done` yet */
    /* Checks that all ranks start their plans and sums in the same order. It exists only in checking mode, and only if
     * NCCL was asked for. */
    lc_order_check_t *order;

    bool captured;     /* this exchange is being captured in a graph */
    bool is_under_way; /* true from lc_links_start until lc_links_end */
    /* The number of links whose `pending` is set, plus 1 while the check in `order` awaits its result. */
    int pending;

    int status;    /* the first failure, after which the links can only be destroyed */
    bool reported; /* whether some call has returned that failure to the user */
    char error[LC_ERROR_BYTES];
    struct { /* belongs to device_link/monitor.c */
        lc_list_t link;
        uint32_t in_nccl; /* the value of `alarms->in_nccl` at the last check */
        uint64_t waited;  /* for how many nanoseconds `alarms->in_nccl` has had that value */
    } watch;

    int count;
    lc_device_link_t links[];
} lc_links_t;

typedef struct {
    const char *label; /* names the plan or sum in error messages; it must outlive the links */
    bool in_stages;    /* some sends depend on earlier receives */
    bool wants_nccl;   /* use NCCL for the links that aren't direct; all ranks must pass the same value */
} lc_links_options_t;

/* Collective. Makes a link for each spec, as lc_lanes_create makes lanes. The specs of each direction are sorted by
 * rank and id. If any rank passes a failure as `status`, all ranks return it. */
int lc_links_create(comm_t *comm, const char *call, const lc_links_options_t *options, const lc_lane_spec_t *specs,
                    int count, int status, lc_links_t **links);

/* Collective. Gives `links` an NCCL communicator. A sum calls this on a set with no links, through which it then runs
 * NCCL's collectives. If NCCL can't be used, links->nccl stays NULL and *reason says why. */
int lc_links_open_nccl(lc_links_t *links, const char *call, const char **reason);

/* Makes links that stage their data through the existing lanes of a plan, without involving other ranks. This serves a
 * plan that was made for host memory and is then given a device pointer. On success the links own `lanes`. */
int lc_links_adopt(comm_t *comm, const char *call, const char *label, lc_lanes_t *lanes, const lc_lane_spec_t *specs,
                   int count, lc_links_t **links);

/* Waits for the latest exchange to end on the GPU, when the user frees the plan or sum. Meanwhile it advances the
 * rank's messages, since a peer may need one of them before it can do its part. Returns the links' failure, unless an
 * earlier call has returned it to the user. */
int lc_links_finish(lc_links_t *links, const char *call);

/* Waits until no kernel uses the links. Call it before freeing anything else that those kernels use. If the latest
 * exchange was started but never waited for, or doesn't end within a second, it tells waiting kernels to give up and
 * aborts NCCL. */
void lc_links_quiesce(lc_links_t *links);

/* Frees the links. Call lc_links_quiesce first. Both functions do nothing for NULL. */
void lc_links_destroy(lc_links_t *links);

/* These run one exchange. Call them in this order:
 *  - Set `captured`, and call lc_links_start.
 *  - Queue the kernel that fills the outboxes or makes the inboxes free for reuse. Then call lc_links_mark with its
 *    stream, so that the links' copies and messages wait for that kernel.
 *  - Call lc_link_begin for each link that takes part, and then lc_links_queue_nccl.
 *  - Call lc_links_advance, which does the host's part and never blocks, until `pending` is 0.
 *  - Before queueing a kernel that reads inboxes, call lc_links_join, which makes its stream wait for NCCL.
 *  - After queueing the last kernel, call lc_links_end. */
void lc_links_start(lc_links_t *links);
int lc_links_mark(lc_links_t *links, const char *call, cudaStream_t stream);
int lc_link_begin(lc_links_t *links, const char *call, lc_device_link_t *link, size_t bytes);
int lc_links_queue_nccl(lc_links_t *links, const char *call);
int lc_links_advance(lc_links_t *links, const char *call);
int lc_links_join(lc_links_t *links, const char *call, cudaStream_t stream);
int lc_links_end(lc_links_t *links, const char *call, cudaStream_t stream);

/* Queues `ops` on the rank's NCCL stream as one group. Set `connects` the first time that these operations are used,
 * when NCCL has to connect the ranks. The call is then collective, and waits until the operations have run. */
int lc_links_run_nccl(lc_links_t *links, const char *call, const lc_nccl_op_t *ops, int count, bool connects);

/* Records `status` as the links' failure if it is their first, and returns it. Links that have failed are never used
 * again, since the counters at their two ends may disagree. */
int lc_links_fail(lc_links_t *links, int status);

/* Works as lc_links_fail, for a status that the caller is about to return to the user. Freeing the plan or sum then
 * doesn't return the failure a second time. */
int lc_links_report(lc_links_t *links, int status);

/* Returns the links' first failure, whether the host or a kernel found it, or COMM_OK if there was none. */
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
