/* Moving test data to the GPU and back. Any error fails the case. */
#ifndef DEVICE_MEMORY_H
#define DEVICE_MEMORY_H

#include "traffic.h"

#include <cuda_runtime_api.h>

#define CUDA(call)                                                                                                     \
    do {                                                                                                               \
        cudaError_t cuda_error = (call);                                                                               \
        CHECK(cuda_error == cudaSuccess, "%s: %s", #call, cudaGetErrorName(cuda_error));                               \
    } while (0)

/* For cudaFree. The data is in place on return, for any stream. */
static inline void *copied_to_device(const comm_t *comm, const void *host, size_t bytes)
{
    void *device = NULL;
    CUDA(cudaMalloc(&device, bytes + 1));
    CUDA(cudaMemcpy(device, host, bytes, cudaMemcpyDefault));
    CUDA(cudaStreamSynchronize(NULL));
    return device;
}

/* For free. */
static inline void *copied_to_host(const comm_t *comm, const void *device, size_t bytes)
{
    void *host = conformance_allocate(comm, bytes + 1);
    CUDA(cudaMemcpy(host, device, bytes, cudaMemcpyDefault));
    return host;
}

#endif
