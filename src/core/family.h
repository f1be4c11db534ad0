/* A family is a communicator from comm_init, comm_run, comm_clone or an adoption, with all its splits and teams. The
 * struct below holds what those communicators share on one rank. Each member is managed by the module that defines its
 * type, and other code goes through that module's functions. */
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
    struct lc_messages *messages; /* the state of all point-to-point messages, which src/message manages */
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

    /* The state of collective creations, which src/bootstrap manages. */
    struct {
        uint32_t next_context; /* higher than the context of every communicator that this rank has had */
        bool all_know;         /* whether the latest creation failed in a way that all its ranks know of */
    } setup;
    struct lc_run_rank *run; /* what comm_run keeps for this rank (see src/lifecycle); NULL outside comm_run */
    lc_list_t run_link;      /* if this family is a clone, links it into `run->clones` */
    /* The memory from comm_memory_allocate, which src/halo keeps track of. */
    struct {
        void *tree; /* a tsearch tree with one record for each allocation */
        struct lc_allocation *last_found;
        lc_list_t plans; /* the live halo plans, which may be using such memory */
    } fields;
    comm_kept_ghosts_t *kept; /* NULL except between lc_kept_begin and lc_kept_end: see core/kept.h */
    struct lc_gpu *gpu;       /* the state that src/device keeps; NULL if no rank has a GPU */
    int messages_on_streams;  /* how many started messages are still waiting for a CUDA stream */
    lc_threads_t threads;
};

/* Returns the first communicator of a new family, with no hosts, shared memory or messages yet, or NULL if out of
 * memory. On success it takes over `channel`. */
comm_t *lc_family_create(const comm_backend_t *backend, comm_channel_t *channel, const comm_backend_limits_t *limits);

/* Frees the family and its first communicator, and closes that communicator's channel unless it was set to NULL. The
 * higher layers must have freed their parts of the family before. */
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

/* Returns the shared memory of this rank's host. The segment's `base` is NULL if this rank has no shared memory. */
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

/* Returns a rank's index among the members of this host's segment, or -1 if it shares no memory with this rank. */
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

/* Returns how many times a wait polls before it first yields the core. That is 0 where ranks outnumber cores. */
static inline unsigned lc_spins(const comm_t *comm)
{
    return comm->family->progress.spins;
}

/* Under COMM_SHUFFLE, sleeps for a short random time now and then, to vary the order of events between ranks. Call it
 * before a message is started, and before lanes are flushed. */
static inline void lc_shuffle(lc_family_t *family)
{
    if (family->settings.shuffle)
        lc_shuffle_pause(family);
}

#endif
