/* A build without CUDA, in which no rank has a GPU. */
#include "comm_cuda.h"
#include "device/query.h"
#include "device_attach/attach.h"

int lc_gpu_chosen(const lc_settings_t *settings)
{
    (void)settings;
    return -1;
}

int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone)
{
    (void)root, (void)call, (void)chosen, (void)is_clone;
    return COMM_OK;
}

void lc_gpu_forget(comm_t *comm)
{
    (void)comm;
}

void lc_gpu_detach(comm_t *root)
{
    (void)root;
}

int comm_cuda_device(const comm_t *comm, int rank, comm_cuda_device_t *device)
{
    COMM_TRY(lc_check_device_query(comm, __func__, rank, device));
    *device = (comm_cuda_device_t){.ordinal = -1};
    return COMM_OK;
}

int comm_cuda_use_device(comm_t *comm, int ordinal)
{
    (void)ordinal;
    return lc_without_cuda(comm, __func__);
}

int comm_cuda_route(const comm_t *comm, int peer, comm_route_t *route)
{
    COMM_TRY(lc_check_device_query(comm, __func__, peer, route));
    return lc_without_cuda(comm, __func__);
}

int comm_cuda_synchronize(comm_t *comm, comm_stream_t stream)
{
    (void)stream;
    return lc_without_cuda(comm, __func__);
}

bool comm_cuda_is_device_memory(const void *pointer)
{
    (void)pointer;
    return false;
}
