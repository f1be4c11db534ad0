/* What a family of communicators shares on one rank: the routes, the queues and the handles. */
#ifndef LC_FAMILY_H
#define LC_FAMILY_H

#include "base/caches.h"
#include "base/peer_copy.h"
#include "base/pool.h"
#include "base/settings.h"
#include "core/registry.h"
#include "message/message.h"
#include "shm/ring.h"

enum { LC_HOST_NAME_BYTES = 72 };

/* A message on its way in through a stream. */
typedef struct {
    bool open;
    lc_message_t *message; /* the receive that matched, if any */
    struct lc_unexpected
        *unexpected; /* where the bytes go if not straight to `message`; with neither, they are dropped */
    size_t offset, total;
} lc_reassembly_t;

/* Made when first needed, so that memory grows with the neighbours. */
typedef struct lc_peer {
    int rank;          /* global */
    lc_list_t posted;  /* receives that nothing has matched */
    lc_list_t arrived; /* messages that no receive has matched */
    size_t arrived_bytes;
    lc_list_t unsent;  /* sends that wait for room in the ring or, to this rank, for their receive */
    uint64_t end_seen; /* when this rank noticed that the peer had ended, or 0 */
    uint64_t activity_at_end, still_since;
    uint64_t looked_at; /* when `sign` was last sought */
    const char *sign;   /* of its end, or NULL */

    lc_ring_pair_t ring;
    lc_store_policies_t policies;
    lc_reassembly_t reassembly;
    int listeners; /* receives in `posted` that the ring feeds */
    lc_list_t busy_link;

    struct lc_connection *connection; /* of envelopes */
    struct lc_checksums *checksums;   /* checking mode's */
} lc_peer_t;

typedef struct {
    int host, rack;
    int member; /* place in this rank's segment, or -1 */
    int name;   /* index into host_names */
    int thread; /* place in the registry */
    int pid;    /* if it is another process that this one can see, else 0 */
} lc_place_t;

struct lc_family {
    uint64_t activity; /* rises whenever anything moves */
    lc_list_t busy_peers, tagged, connections, compounds, tasks;
    unsigned spins;    /* before a wait first yields */
    unsigned slowdown; /* of a wait's intervals, where so many ranks share a core that their turns come seldom */
    bool pressed;      /* stalled: take in unmatched messages beyond the usual bound */
    lc_list_t started; /* messages, for the watchdog */
    lc_list_t lanes;
    lc_peer_t **peers; /* by global rank */
    lc_place_t *places;
    lc_pool_t pool;
    lc_settings_t settings;
    lc_caches_t caches;
    uint64_t shuffle_state;
    uint64_t messages_off_host;
    uint64_t no_yields_until;
    unsigned idle_tests;
    uint64_t orphans_sought_at;

    lc_segment_t segment;
    lc_heap_t heap;
    lc_bounce_pool_t staging;
    char no_shm_reason[160];

    const comm_backend_t *backend; /* `slots` */
    const comm_backend_t *given_backend;
    comm_backend_t slots; /* a copy, with NULL for those that the given one is too old to have */
    comm_backend_limits_t limits;
    bool backend_matches;    /* it has the tags and the length reports for direct receives */
    lc_registry_t *registry; /* thread ranks only */
    int thread;
    bool leads_thread;   /* the family that comm_run made for this thread */
    bool retired;        /* this rank has told the others of its end */
    bool belongs_to_run; /* comm_run will end it */
    bool agreed;         /* all ranks know of the latest failure */
    bool lost_a_peer;    /* so a failure of this rank is probably not the first */
    bool exiting;        /* only a peer's death, not its end, still fails a wait */

    comm_t *root;
    uint32_t next_context;
    lc_list_t handles;
    lc_list_t allocations; /* belong to src/grid */
    char (*host_names)[LC_HOST_NAME_BYTES];
    int host_count;
    int pretended_host;
    int messages_on_streams; /* that wait for a CUDA stream */
    struct lc_gpu *gpu;      /* belongs to src/device; NULL if no rank has a GPU */
};

/* The first communicator of a new family, with no hosts or shared memory yet. It takes over `channel` on success. */
comm_t *lc_family_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits);

/* Once no handle or message is left. Closes the root's channel, unless that was set to NULL. */
void lc_family_destroy(lc_family_t *family);

static inline comm_t *lc_root(const comm_t *comm)
{
    return comm->family->root;
}

static inline lc_settings_t *lc_settings(const comm_t *comm)
{
    return &comm->family->settings;
}

static inline const lc_caches_t *lc_caches_of(const comm_t *comm)
{
    return &comm->family->caches;
}

static inline lc_pool_t *lc_pool(const comm_t *comm)
{
    return &comm->family->pool;
}

static inline const comm_backend_limits_t *lc_backend_limits(const comm_t *comm)
{
    return &comm->family->limits;
}

static inline bool lc_has_thread_ranks(const comm_t *comm)
{
    return comm->family->registry;
}

/* Its `base` is NULL if this rank has no shared memory. */
static inline const lc_segment_t *lc_segment(const comm_t *comm)
{
    return &comm->family->segment;
}

static inline const char *lc_no_shm_reason(const comm_t *comm)
{
    return comm->family->no_shm_reason;
}

/* The index of a rank's slice in this rank's segment, or -1 if the two share no memory. */
static inline int lc_member_index(const lc_family_t *family, int global_rank)
{
    return family->places[global_rank].member;
}

/* Tells waits that something has moved, so that they neither sleep nor suspect a deadlock. */
static inline void lc_note_activity(const comm_t *comm)
{
    comm->family->activity++;
}

/* How often a wait polls before it first yields; 0 where ranks share cores. */
static inline unsigned lc_spins(const comm_t *comm)
{
    return comm->family->spins;
}

/* NULL if out of memory. */
lc_peer_t *lc_peer_create(lc_family_t *family, int global_rank);

static inline lc_peer_t *lc_peer(lc_family_t *family, int global_rank)
{
    return family->peers[global_rank] ? family->peers[global_rank] : lc_peer_create(family, global_rank);
}

void lc_shuffle_pause(lc_family_t *family);

/* Comes before anything is delivered. */
static inline void lc_shuffle(lc_family_t *family)
{
    if (family->settings.shuffle)
        lc_shuffle_pause(family);
}

#endif
