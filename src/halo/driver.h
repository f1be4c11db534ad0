/* What runs a plan whose memory is on the GPU. A build without CUDA has only the refusals of halo_no_cuda.c. */
#ifndef LC_HALO_DRIVER_H
#define LC_HALO_DRIVER_H

#include "halo/halo.h"
#include "message/gpu_memory.h"

/* The callers have checked their arguments and the plan's state. */
typedef struct lc_halo_driver {
    /* Refuses memory that kernels can't reach. */
    int (*admit)(const comm_halo_t *halo, const char *call, const void *pointer);
    int (*start)(comm_halo_t *halo, lc_program_t *program, const char *call);
    int (*wait_faces)(comm_halo_t *halo, unsigned faces, const char *call);
    /* A test if `done` is given, else a wait. */
    int (*finish)(comm_halo_t *halo, bool *done, const char *call);
    /* After the programs' selection has changed. */
    int (*select)(comm_halo_t *halo, const char *call);
    int (*copy)(comm_halo_t *halo, void *to, const void *from, size_t bytes, const char *call);
    char *(*outbox)(const comm_halo_t *halo, int lane);
    comm_route_t (*route)(const comm_halo_t *halo, int lane);
    /* Waits until no kernel uses the plan, and returns a failure on the GPU that no call has returned yet. */
    int (*quiesce)(comm_halo_t *halo, const char *call);
    /* Returns the plan's failure, if it has had one. */
    int (*check)(comm_halo_t *halo, const char *call);
    void (*destroy)(comm_halo_t *halo);
} lc_halo_driver_t;

/* Collective, and takes the place of lc_lanes_create. */
int lc_halo_open_on_device(comm_halo_t *halo, const char *call);

/* Local, for an idle plan that was made for the host. A failure leaves it as it was. */
int lc_halo_move_to_device(comm_halo_t *halo, const char *call);

/* For each pointer of the user's that the plan hasn't just had. */
static inline int lc_halo_admit(comm_halo_t *halo, const char *call, const void *pointer)
{
    if (halo->driver)
        return halo->driver->admit(halo, call, pointer);
    return lc_on_device(halo->comm, pointer) ? lc_halo_move_to_device(halo, call) : COMM_OK;
}

static inline comm_route_t lc_halo_lane_route(const comm_halo_t *halo, int lane)
{
    return halo->driver ? halo->driver->route(halo, lane) : lc_lane_route(halo->lanes, lane);
}

#endif
