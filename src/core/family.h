/* A family is a communicator from comm_init, comm_run or comm_clone, with all its splits and teams. This is what they
 * share on one rank. Each part belongs to the module that defines its type, and other code uses that module's calls. */
#ifndef LC_FAMILY_H
#define LC_FAMILY_H

#include "base/caches.h"
#include "base/pool.h"
#include "base/settings.h"
#include "core/backend.h"
#include "core/hosts.h"
#include "core/registry.h"
#include "core/shared.h"
#include "core/threads.h"
#include "core/wait.h"
#include "core/watchdog.h"

struct lc_family {
    lc_progress_t progress;
    struct lc_messages *messages; /* belongs to src/message */
    lc_pool_t pool;
    lc_caches_t caches;
    lc_settings_t settings;
    lc_backend_t backend;
    lc_hosts_t hosts;
    lc_shared_t shared;
    lc_thread_rank_t thread;
    lc_watchdog_t watchdog;

    comm_t *root; /* the first communicator, whose ranks are the global ranks */
    lc_list_t handles;

    struct {                   /* belongs to src/bootstrap */
        uint32_t next_context; /* the lowest context that no communicator of this rank has had */
        bool all_know;         /* all ranks have learnt of the latest failure in a collective creation */
    } setup;
    struct lc_run_rank *run; /* belongs to src/lifecycle; NULL outside comm_run */
    lc_list_t run_link;      /* in the list of that rank's clones */
    struct {                 /* belongs to src/halo */
        void *tree;          /* of comm_memory_allocate's records, for tsearch */
        struct lc_allocation *last_found;
        lc_list_t plans; /* the live halo plans, which may be using such memory */
    } fields;
    comm_kept_ghosts_t *kept; /* belongs to core/kept.c */
    struct lc_gpu *gpu;       /* belongs to src/device; NULL if no rank has a GPU */
    int messages_on_streams;  /* started messages that still wait for a CUDA stream */
    lc_threads_t threads;
};

/* Returns the first communicator of a new family, with no hosts, shared memory or messages yet, or NULL if out of
 * memory. On success it takes over `channel`. */
comm_t *lc_family_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits);

/* Call it once the layers above have detached. It closes the root's channel, unless that was set to NULL. */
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

static inline const comm_backend_t *lc_backend(const comm_t *comm)
{
    return &comm->family->backend.slots;
}

static inline const comm_backend_limits_t *lc_backend_limits(const comm_t *comm)
{
    return &comm->family->backend.limits;
}

static inline bool lc_has_thread_ranks(const comm_t *comm)
{
    return comm->family->thread.registry;
}

/* Its `base` is NULL if this rank has no shared memory. */
static inline const lc_segment_t *lc_segment(const comm_t *comm)
{
    return &comm->family->shared.segment;
}

/* The number of abandoned messages that the backend couldn't withdraw, and that may still use a user's buffer. */
static inline uint64_t lc_buffers_kept(const comm_t *comm)
{
    return comm->family->backend.buffers_kept;
}

static inline const char *lc_no_shm_reason(const comm_t *comm)
{
    return comm->family->shared.no_shm_reason;
}

/* Whether this global rank is on this rank's host. Before the hosts are known, only this rank itself is. */
static inline bool lc_is_on_this_host(const lc_family_t *family, int global_rank)
{
    const int *host_of = family->hosts.host_of;
    return host_of ? host_of[global_rank] == host_of[family->root->rank] : global_rank == family->root->rank;
}

/* A rank's index among those that share this host's memory, or -1 if it shares none with this rank. */
static inline int lc_member_index(const lc_family_t *family, int global_rank)
{
    return family->shared.is_usable && lc_is_on_this_host(family, global_rank)
               ? family->hosts.places[global_rank].member
               : -1;
}

/* Tells waits that something has moved, so that they neither sleep nor suspect a deadlock. */
static inline void lc_note_activity(const comm_t *comm)
{
    comm->family->progress.activity++;
}

/* How often a wait polls before it first yields; 0 where ranks share cores. */
static inline unsigned lc_spins(const comm_t *comm)
{
    return comm->family->progress.spins;
}

/* Under COMM_SHUFFLE, sleeps a random short time now and then. Call it before anything is delivered. */
static inline void lc_shuffle(lc_family_t *family)
{
    if (family->settings.shuffle)
        lc_shuffle_pause(family);
}

#endif
