/* The communicator. It is a numbered subset of its family's ranks, with a context that keeps its messages apart from
 * those of other communicators. */
#ifndef LC_COMMUNICATOR_H
#define LC_COMMUNICATOR_H

#include "base/list.h"
#include "comm_backend.h"
#include "core/error.h"

typedef struct lc_family lc_family_t;

/* Embedded in everything that a user must free, so that comm_finalize can name and free what was left. */
typedef struct lc_handle {
    lc_list_t link;
    comm_t *comm;
    const char *kind; /* what the object is called in messages, such as "grid" or "halo plan" */
    /* Frees the object in any state, and calls lc_handle_remove. Afterwards the library touches none of its buffers. */
    void (*destroy)(struct lc_handle *);
} lc_handle_t;

struct comm {
    lc_family_t *family;
    /* These three are the same in all communicators of a family, and are copied here for the hot path. */
    struct lc_observer *observer;               /* NULL unless statistics or a recording are on */
    struct lc_progress_thread *progress_thread; /* NULL unless COMM_PROGRESS is on */
    const struct lc_gpu_memory *gpu_memory;     /* NULL if no pointer can be device memory */

    int rank, size;
    /* The global rank of each rank. It is NULL in the family's first communicator, whose ranks are the global ones. */
    int *global_ranks;
    uint32_t context;
    comm_channel_t *channel; /* NULL where the backend couldn't make one */
    const int *hosts;        /* the host number of each rank, as comm_host_of returns it */
    int host_count, host_rank, host_size;
    int live_handles;
    lc_handle_t handle;

    /* Set by src/bootstrap when a message of a collective creation has failed. The ranks may then disagree on which
     * message comes next, so later creations are refused. */
    bool is_out_of_step;
    /* Which backend tags this rank's lanes have taken. src/lane manages it, and a plain free releases it. */
    struct lc_lane_tags *lane_tags;
    /* Counts the calls that have created lanes on this communicator. src/lane numbers each set of lanes with it. */
    uint32_t lanes_made;
    struct lc_collectives *collectives; /* the state that src/collective keeps for this communicator */
    struct lc_nccl *nccl;               /* the state that the NCCL code keeps for this communicator */
};

static inline int lc_global_rank(const comm_t *comm, int rank)
{
    return comm->global_ranks ? comm->global_ranks[rank] : rank;
}

void lc_handle_add(comm_t *comm, lc_handle_t *handle, const char *kind, void (*destroy)(lc_handle_t *));
void lc_handle_remove(lc_handle_t *handle);

/* Destroys a handle whose operation may be in flight. Returns COMM_ERR_IN_USE if the backend wouldn't let go of one of
 * the user's buffers. */
int lc_handle_abandon(lc_handle_t *handle, const char *call);

/* Passes one warning to the log callback, with this rank's number before it. */
__attribute__((format(printf, 2, 3))) void lc_log(const comm_t *comm, const char *format, ...);

/* Returns the number of a rank's rack. Hosts with the same rack label (COMM_RACK) have the same number, and a host's
 * label is that of its lowest rank. */
int lc_rack_of(const comm_t *comm, int rank);

/* These return the family's settings COMM_LOOPBACK, COMM_VERIFY and COMM_NCCL, in that order. */
bool lc_loopback_everywhere(const comm_t *comm);
bool lc_verifying(const comm_t *comm);
bool lc_wants_nccl(const comm_t *comm);

#endif
