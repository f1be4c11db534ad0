/* The object behind comm_halo_t. It joins a plan (plan/), the driver that moves its data (host/ or cuda/), and the
 * state machine that the public calls go through (exchange.c). */
#ifndef LC_HALO_H
#define LC_HALO_H

#include "core/observe.h"
#include "core/wait.h"
#include "halo/host/loans.h"

/* An exchange goes from IDLE to EXCHANGING at its start, and back at its wait. In place, the wait leads to HOLDING
 * instead, comm_halo_start_release to RELEASING, and comm_halo_release to IDLE. */
typedef enum { LC_HALO_IDLE, LC_HALO_EXCHANGING, LC_HALO_HOLDING, LC_HALO_RELEASING } lc_halo_state_t;

/* Only exchange.c changes this. */
typedef struct {
    lc_halo_state_t state;
    bool has_task;   /* `task` is registered */
    lc_task_t task;  /* calls the driver's `advance` */
    bool has_ghosts; /* every selected region is known to have its buffers */
    lc_watch_t watch, release_watch;
} lc_halo_exchange_t;

struct comm_halo {
    lc_halo_driver_t *driver;
    lc_loans_t *loans; /* NULL unless the plan is in place */
    lc_halo_exchange_t exchange;
    lc_halo_plan_t plan;
    comm_grid_t *grid;
    lc_handle_t handle;
    lc_list_t link; /* in the family's list of plans */
};

/* Collective. Builds the plan and its driver in a zeroed `halo`, and fails on all ranks or none. The spec's arrays must
 * outlive it. Close it even after a failure, in any state. */
int lc_halo_open(comm_halo_t *halo, comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call);

/* Returns false if the backend couldn't withdraw a send, and may yet read the fields. */
bool lc_halo_close(comm_halo_t *halo);

/* Collective. Times what the spec leaves open, and writes the fastest choices into it. */
int lc_halo_tune(comm_grid_t *grid, lc_halo_spec_t *spec, const char *call);

/* Local. Replaces an idle plan's host driver by the CUDA driver. A failure leaves the plan as it was. */
int lc_halo_move_to_device(comm_halo_t *halo, const char *call);

/* Returns a plan of the family that is exchanging or lending a field within these bytes, or NULL. */
const comm_halo_t *lc_halo_using(const comm_t *comm, const char *memory, size_t bytes);

/* Each of these three refuses a NULL plan. The first also refuses any state but IDLE, the second a field that the plan
 * lacks, and the third a region that it lacks. */
int lc_halo_require_idle(const comm_halo_t *halo, const char *call);

static inline int lc_halo_check_field(const comm_halo_t *halo, int field, const char *call)
{
    LC_REQUIRE(NULL, call, halo);
    if (field < 0 || field >= halo->plan.spec.field_count)
        return lc_fail(halo->plan.comm, COMM_ERR_ARGUMENT, call, "there is no field %d: the plan has %d", field,
                       halo->plan.spec.field_count);
    return COMM_OK;
}

static inline int lc_halo_find_region(const comm_halo_t *halo, int field, unsigned region, const char *call, int *index)
{
    COMM_TRY(lc_halo_check_field(halo, field, call));
    *index = region >> 2 * halo->plan.spec.geometry.ndim ? -1 : halo->plan.region_index[region];
    if (*index >= 0)
        return COMM_OK;
    char name[LC_REGION_NAME_BYTES];
    return lc_fail(halo->plan.comm, COMM_ERR_ARGUMENT, call, "the plan's depths and corners give it no ghosts at %s",
                   lc_region_name(region, name));
}

#endif
