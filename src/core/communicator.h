/* A communicator is a numbering of some of its family's ranks, with a context that keeps its messages apart. */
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
    const char *kind;                    /* "grid", "halo plan" */
    void (*destroy)(struct lc_handle *); /* frees the object in any state, and calls lc_handle_remove */
} lc_handle_t;

struct comm {
    lc_family_t *family;          /* the family's */
    struct lc_observer *observer; /* the family's; NULL unless it counts or records */
    int rank, size;
    int *global_ranks; /* by rank; NULL in the family's first communicator */
    uint32_t context;
    comm_channel_t *channel; /* NULL where the backend couldn't make one */
    int *hosts;              /* by rank, as comm_host_of */
    int host_count, host_rank, host_size;
    uint32_t next_lane_tag, lanes_made;
    int live_handles;
    lc_handle_t handle;
    struct lc_collectives *collectives;     /* belongs to src/collective */
    const struct lc_gpu_memory *gpu_memory; /* NULL if no pointer can be device memory */
    struct lc_nccl *nccl;                   /* belongs to src/device */
};

static inline int lc_global_rank(const comm_t *comm, int rank)
{
    return comm->global_ranks ? comm->global_ranks[rank] : rank;
}

void lc_handle_add(comm_t *comm, lc_handle_t *handle, const char *kind, void (*destroy)(lc_handle_t *));
void lc_handle_remove(lc_handle_t *handle);

/* Equal for ranks with equal rack labels, and for all the ranks of a host. */
int lc_rack_of(const comm_t *comm, int rank);

bool lc_loopback_everywhere(const comm_t *comm);
bool lc_verifying(const comm_t *comm);
bool lc_wants_nccl(const comm_t *comm);

#endif
