/* A driver moves a plan's data: host/ with the CPU, and cuda/ with kernels. The state machine in halo/exchange.c checks
 * every call's arguments and order before it reaches a driver. */
#ifndef LC_HALO_DRIVER_H
#define LC_HALO_DRIVER_H

#include "halo/plan/plan.h"

/* Each driver's own state begins with this. */
typedef struct {
    const struct lc_halo_ops *ops;
    lc_halo_plan_t *plan;
    const lc_program_t *program;   /* of the latest exchange, set before `start` */
    bool has_work;                 /* set by the driver while it needs `advance` in every round of progress */
    bool finished[LC_MAX_REGIONS]; /* by region: a wait has dealt with it; cleared before `start` */
} lc_halo_driver_t;

typedef struct lc_halo_ops {
    /* Starts `program`. After a failure, no exchange is under way. */
    int (*start)(lc_halo_driver_t *driver, const char *call);
    /* Sends the later stages, or whatever else has become possible. It never blocks. */
    void (*advance)(lc_halo_driver_t *driver);
    bool advances_on_any_thread; /* if set, the progress thread may call `advance` */
    int (*wait_faces)(lc_halo_driver_t *driver, unsigned faces, const char *call);
    /* Waits for the end of the exchange, or only tests for it. Sets *ended if it has ended, even with a failure. */
    int (*finish)(lc_halo_driver_t *driver, bool waits, bool *ended, const char *call);
    /* Copies within the plan's memory. If `from` is NULL, it writes bytes of 0xff, which make NaNs. */
    int (*copy)(lc_halo_driver_t *driver, void *to, const void *from, size_t bytes, const char *call);
    /* Where a lane's next message will be written. */
    char *(*outbox)(const lc_halo_driver_t *driver, int lane);
    comm_route_t (*route)(const lc_halo_driver_t *driver, int lane);
    /* In any state. */
    void (*destroy)(lc_halo_driver_t *driver);

    /* The rest may be NULL. */
    /* Returns those of `faces` for which `wait_faces` wouldn't wait, in a forward exchange. It makes no progress. */
    unsigned (*arrived_faces)(lc_halo_driver_t *driver, unsigned faces, const char *call);
    /* Refuses a field or a ghost buffer that the driver can't reach. */
    int (*admit)(const lc_halo_driver_t *driver, const void *pointer, const char *call);
    /* Follows a change of the programs' selected faces. */
    int (*select)(lc_halo_driver_t *driver, const char *call);
    /* Returns a failure that came to light after its exchange's wait had returned. With `drains`, it first waits until
     * nothing uses the plan any more. */
    int (*late_failure)(lc_halo_driver_t *driver, bool drains, const char *call);
} lc_halo_ops_t;

/* Whether region `r` is part of this exchange and within `faces`, and no wait has finished it yet. */
static inline bool lc_region_is_due(const lc_halo_driver_t *driver, int r, unsigned faces)
{
    return !(driver->program->regions[r].faces & ~(faces & driver->program->selected)) && !driver->finished[r];
}

#endif
