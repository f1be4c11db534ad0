/* Calling the CUDA runtime: its errors, and waiting for it. */
#include "core/engine.h"
#include "core/wait.h"
#include "device/gpu.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#define DEFAULT_PATIENCE_SECONDS 600.0

enum { POLLS_BEFORE_NAPS = 20000, NAP_NANOSECONDS = 50000 };

bool lc_cuda_worked(cudaError_t error)
{
    if (error != cudaSuccess)
        (void)cudaGetLastError();
    return error == cudaSuccess;
}

int lc_cuda_status(const comm_t *comm, const char *call, cudaError_t error, const char *what)
{
    if (lc_cuda_worked(error))
        return COMM_OK;
    return lc_fail(comm, error == cudaErrorMemoryAllocation ? COMM_ERR_MEMORY : COMM_ERR_DEVICE, call,
                   "%.*s failed: %s (%s)", (int)strcspn(what, "("), what, cudaGetErrorString(error),
                   cudaGetErrorName(error));
}

void lc_gpu_close_stream(cudaStream_t stream)
{
    if (stream)
        lc_cuda_worked(cudaStreamDestroy(stream));
}

int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel)
{
    struct cudaFuncAttributes attributes;
    LC_CUDA(comm, call, cudaFuncGetAttributes(&attributes, kernel));
    return COMM_OK;
}

int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event, void (*idle)(void *arg), void *arg)
{
    cudaError_t state;
    for (uint64_t polls = 0; (state = cudaEventQuery(event)) == cudaErrorNotReady; polls++) {
        lc_progress(comm);
        if (polls > POLLS_BEFORE_NAPS) {
            if (idle)
                idle(arg);
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        } else if (polls > comm->engine->spins / 16) {
            sched_yield();
        }
    }
    return lc_cuda_status(comm, call, state, "cudaEventQuery");
}

int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream)
{
    LC_CUDA(comm, call, cudaEventRecord(lc_gpu(comm)->event, stream));
    return lc_gpu_await(comm, call, lc_gpu(comm)->event, NULL, NULL);
}

uint64_t lc_gpu_patience_nanoseconds(const comm_t *comm)
{
    double seconds = comm->engine->settings.timeout;
    return (uint64_t)((seconds > 0 ? seconds : DEFAULT_PATIENCE_SECONDS) * 1e9);
}
