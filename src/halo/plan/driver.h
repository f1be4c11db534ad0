/* A driver moves a plan's data: host/ with the CPU, and cuda/ with kernels. The state machine in halo/exchange.c checks
 * every call's arguments and order before it reaches a driver. */
#ifndef LC_HALO_DRIVER_H
#define LC_HALO_DRIVER_H

#include "halo/plan/plan.h"

/* The state that all drivers have. It is the first member of each driver's own struct. */
typedef struct {
    const struct lc_halo_ops *ops;
    lc_halo_plan_t *plan;
    /* The forward or the reverse program, whichever the latest exchange runs. It is set before `start` is called. */
    const lc_program_t *program;
    /* The driver sets this for as long as it needs `advance` to be called in every round of progress. */
    bool has_work;
    /* For each region, whether a wait has finished its ghosts in this exchange. It is cleared before `start`. */
    bool finished[LC_MAX_REGIONS];
} lc_halo_driver_t;

typedef struct lc_halo_ops {
    /* Starts an exchange that runs driver->program. After a failure, no exchange is under way. */
    int (*start)(lc_halo_driver_t *driver, const char *call);
    /* Does whatever work has become possible, such as sending a stage whose earlier stages have arrived. It never
     * blocks. */
    void (*advance)(lc_halo_driver_t *driver);
    bool advances_on_any_thread; /* if set, the progress thread may call `advance` */
    /* Waits for the ghosts of the regions within `faces`, and unpacks them. */
    int (*wait_faces)(lc_halo_driver_t *driver, unsigned faces, const char *call);
    /* Waits for the end of the exchange if `waits` is set, and otherwise only tests for it. Sets *ended if the exchange
     * has ended, even with a failure. */
    int (*finish)(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call);
    /* Copies within the plan's memory. If `from` is NULL, it writes bytes of 0xff, which make NaNs. */
    int (*copy)(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call);
    /* Returns the address at which a lane's next message will be written. */
    char *(*outbox)(const lc_halo_driver_t *driver, int lane);
    comm_route_t (*route)(const lc_halo_driver_t *driver, int lane);
    /* Frees the driver. It may be called at any time, even during an exchange. */
    void (*destroy)(lc_halo_driver_t *driver);

    /* The operations below may be NULL. */
    /* Returns those of `faces` whose ghosts have arrived, so that `wait_faces` wouldn't wait for them. It is called
     * only in a forward exchange, and doesn't run the progress loop. */
    unsigned (*arrived_faces)(lc_halo_driver_t *driver, unsigned faces, const char *call);
    /* Refuses a field or a ghost buffer that the driver can't reach. */
    int (*admit)(const lc_halo_driver_t *driver, const void *pointer, const char *call);
    /* Called after the programs' selected faces have changed, so that the driver can prepare for the new selection. */
    int (*select)(lc_halo_driver_t *driver, const char *call);
    /* Returns an exchange's failure that was found only after its wait had returned, as can happen on a GPU stream. If
     * `drains` is set, it first waits until no kernel uses the plan any more. */
    int (*late_failure)(lc_halo_driver_t *driver, bool drains, const char *call);
} lc_halo_ops_t;

/* Returns whether a wait for `faces` has yet to finish region `r`: the region is selected, lies within `faces`, and
 * hasn't been finished by an earlier wait. */
static inline bool lc_region_is_due(const lc_halo_driver_t *driver, int r, unsigned faces)
{
    return !(driver->program->regions[r].faces & ~(faces & driver->program->selected)) && !driver->finished[r];
}

#endif
