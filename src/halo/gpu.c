/* Moving a plan to the GPU, and the functions of comm_cuda.h that take a plan. */
#include "core/progress_thread.h"
#include "halo/cuda/driver.h"
#include "halo/halo.h"
#include "halo/host/driver.h"

int lc_halo_move_to_device(comm_halo_t *halo, const char *call)
{
    if (halo->loans)
        return lc_fail(halo->plan.comm, COMM_ERR_ARGUMENT, call,
                       "the %s is in place, so its fields must be on the host", halo->plan.spec.label);
    lc_halo_driver_t *host = halo->driver;
    COMM_TRY(lc_halo_device_adopt(&halo->plan, lc_halo_host_lanes(host), call, &halo->driver));
    host->ops->destroy(host);
    return COMM_OK;
}

int comm_cuda_halo_set_stream(comm_halo_t *halo, comm_stream_t stream)
{
    COMM_TRY(lc_halo_require_idle(halo, __func__));
    LC_ENTER(halo->plan.comm);
    if (!lc_halo_is_on_device(halo->driver))
        COMM_TRY(lc_halo_move_to_device(halo, __func__));
    lc_halo_device_set_stream(halo->driver, stream);
    return COMM_OK;
}

int comm_cuda_halo_synchronize(comm_halo_t *halo)
{
    LC_REQUIRE(NULL, __func__, halo);
    LC_ENTER(halo->plan.comm);
    return lc_halo_is_on_device(halo->driver) ? lc_halo_device_synchronize(halo->driver, __func__) : COMM_OK;
}

bool comm_cuda_halo_can_capture(const comm_halo_t *halo, const char **reason)
{
    const char *obstacle = halo && lc_halo_is_on_device(halo->driver) ? lc_halo_obstacle_to_capture(halo->driver)
                                                                      : "the plan isn't on the GPU";
    if (reason)
        *reason = obstacle ? obstacle : "";
    return !obstacle;
}
