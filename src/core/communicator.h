/* A communicator numbers some of its family's ranks, and has a context that keeps its messages apart from others. */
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
    const char *kind; /* "grid", "halo plan" */
    /* Frees the object in any state, and calls lc_handle_remove. Afterwards the library touches none of its buffers. */
    void (*destroy)(struct lc_handle *);
} lc_handle_t;

struct comm {
    lc_family_t *family;
    /* These three are the same in all communicators of a family, and are copied here for the hot path. */
    struct lc_observer *observer;               /* NULL unless something counts or records */
    struct lc_progress_thread *progress_thread; /* NULL unless COMM_PROGRESS is on */
    const struct lc_gpu_memory *gpu_memory;     /* NULL if no pointer can be device memory */

    int rank, size;
    int *global_ranks; /* by rank; NULL in the family's first communicator */
    uint32_t context;
    comm_channel_t *channel; /* NULL where the backend couldn't make one */
    const int *hosts;        /* by rank, as comm_host_of */
    int host_count, host_rank, host_size;
    int live_handles;
    lc_handle_t handle;

    bool is_out_of_step;                /* belongs to src/bootstrap: a collective creation broke off */
    struct lc_lane_tags *lane_tags;     /* belongs to src/lane, and is one block from malloc */
    uint32_t lanes_made;                /* belongs to src/lane */
    struct lc_collectives *collectives; /* belongs to src/collective */
    struct lc_nccl *nccl;               /* belongs to the NCCL code */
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

/* Returns a number for a rank's rack. It is equal for ranks with equal rack labels, and for all the ranks of a host. */
int lc_rack_of(const comm_t *comm, int rank);

bool lc_loopback_everywhere(const comm_t *comm);
bool lc_verifying(const comm_t *comm);
bool lc_wants_nccl(const comm_t *comm);

#endif
