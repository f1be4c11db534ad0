/* A build without CUDA, in which no plan is on a GPU. */
#include "device/query.h"
#include "halo/cuda/driver.h"
#include "halo/halo.h"

int lc_halo_device_open(lc_halo_plan_t *plan, const char *call, lc_halo_driver_t **driver)
{
    (void)driver;
    return lc_without_cuda(plan->comm, call);
}

int lc_halo_move_to_device(comm_halo_t *halo, const char *call)
{
    return lc_without_cuda(halo->plan.comm, call);
}

int comm_cuda_halo_set_stream(comm_halo_t *halo, comm_stream_t stream)
{
    (void)stream;
    return lc_without_cuda(halo ? halo->plan.comm : NULL, __func__);
}

int comm_cuda_halo_synchronize(comm_halo_t *halo)
{
    return lc_without_cuda(halo ? halo->plan.comm : NULL, __func__);
}

bool comm_cuda_halo_can_capture(const comm_halo_t *halo, const char **reason)
{
    (void)halo;
    if (reason)
        *reason = "latcomm was built with COMM_CUDA=OFF";
    return false;
}
