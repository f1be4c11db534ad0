/* The object behind comm_halo_t. It joins a plan (plan/), the driver that moves its data (host/ or cuda/), and the
 * state machine that the public calls go through (exchange.c). */
#ifndef LC_HALO_H
#define LC_HALO_H

#include "core/observe.h"
#include "core/wait.h"
#include "halo/host/loans.h"

/* An exchange goes from IDLE to EXCHANGING at its start, and back at its wait. If the plan has ghosts in place, the
 * wait leads to HOLDING instead. comm_halo_start_release then leads to RELEASING, and comm_halo_release to IDLE. */
typedef enum { LC_HALO_IDLE, LC_HALO_EXCHANGING, LC_HALO_HOLDING, LC_HALO_RELEASING } lc_halo_state_t;

/* The state of a plan's exchange. Only exchange.c changes it. */
typedef struct {
    lc_halo_state_t state;
    bool has_task;  /* `task` is registered with the progress loop */
    lc_task_t task; /* calls the driver's `advance` */
    /* Set once a start has checked that the ghosts of every selected region have buffers. A new selection clears it. */
    bool has_ghosts;
    lc_watch_t watch, release_watch;
} lc_halo_exchange_t;

struct comm_halo {
    lc_halo_driver_t *driver;
    lc_loans_t *loans; /* NULL unless the plan has ghosts in place */
    lc_halo_exchange_t exchange;
    lc_halo_plan_t plan;
    comm_grid_t *grid;
    lc_handle_t handle;
    lc_list_t link; /* the plan's node in its family's list of plans */
};

/* Collective. Builds the plan and its driver in a zeroed `halo`, and fails on all ranks or none. The spec's arrays must
 * outlive `halo`. Call lc_halo_close even after a failure. */
int lc_halo_open(comm_halo_t *halo, comm_grid_t *grid, const lc_halo_spec_t *spec, const char *call);

/* Frees what lc_halo_open made, even during an exchange. Returns false if the backend couldn't withdraw a send, and so
 * may yet read the user's fields. */
bool lc_halo_close(comm_halo_t *halo);

/* Collective. Times the schedules and ways that the spec leaves open, and writes the fastest into the spec. */
int lc_halo_tune(comm_grid_t *grid, lc_halo_spec_t *spec, const char *call);

/* Local. Replaces an idle plan's host driver by the CUDA driver. A failure leaves the plan as it was. */
int lc_halo_move_to_device(comm_halo_t *halo, const char *call);

/* Returns a plan of the family that is exchanging or lending a field whose address lies in the `bytes` bytes at
 * `memory`, or NULL if there is none. */
const comm_halo_t *lc_halo_using(const comm_t *comm, const char *memory, size_t bytes);

/* The next three functions check a public call's arguments, and all refuse a NULL plan. lc_halo_require_idle also
 * refuses any state but IDLE, and lc_halo_check_field a field that the plan lacks. lc_halo_find_region refuses a field
 * or a region that the plan lacks, and otherwise sets *index to the region's index. */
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
