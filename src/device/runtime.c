/* Calling the CUDA runtime: its errors, and waiting for it. */
#include "comm_kernel.h"
#include "core/family.h"
#include "core/wait.h"
#include "device/gpu.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#define DEFAULT_TIMEOUT_SECONDS 600.0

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

int lc_gpu_allocate(comm_t *comm, const char *call, size_t bytes, void **memory)
{
    void *made = NULL;
    COMM_TRY(lc_cuda_status(comm, call, LC_BESIDE_CAPTURE(cudaMalloc(&made, bytes ? bytes : 1)), "cudaMalloc"));
    *memory = made;
    LC_CUDA(comm, call, cudaMemsetAsync(made, 0, bytes, lc_gpu(comm)->stream));
    return lc_gpu_drain(comm, call, lc_gpu(comm)->stream);
}

void lc_gpu_free(void *memory)
{
    if (memory)
        lc_cuda_worked(LC_BESIDE_CAPTURE(cudaFree(memory)));
}

int lc_gpu_open_stream(const comm_t *comm, const char *call, cudaStream_t *stream)
{
    LC_CUDA(comm, call, cudaStreamCreateWithPriority(stream, cudaStreamNonBlocking, lc_gpu(comm)->highest_priority));
    return COMM_OK;
}

int lc_gpu_open_event(const comm_t *comm, const char *call, cudaEvent_t *event)
{
    LC_CUDA(comm, call, cudaEventCreateWithFlags(event, cudaEventDisableTiming));
    return COMM_OK;
}

void lc_gpu_close_stream(cudaStream_t stream)
{
    if (stream)
        lc_cuda_worked(cudaStreamDestroy(stream));
}

void lc_gpu_close_event(cudaEvent_t event)
{
    if (event)
        lc_cuda_worked(cudaEventDestroy(event));
}

int lc_gpu_follow(const comm_t *comm, const char *call, cudaStream_t stream, cudaStream_t leader, cudaEvent_t event)
{
    LC_CUDA(comm, call, cudaEventRecord(event, leader));
    LC_CUDA(comm, call, cudaStreamWaitEvent(stream, event, 0));
    return COMM_OK;
}

int lc_gpu_is_capturing(const comm_t *comm, const char *call, cudaStream_t stream, bool *capturing)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (stream != cudaStreamLegacy)
        LC_CUDA(comm, call, cudaStreamIsCapturing(stream, &capture));
    *capturing = capture != cudaStreamCaptureStatusNone;
    return COMM_OK;
}

int lc_gpu_poll(const comm_t *comm, const char *call, cudaEvent_t event)
{
    cudaError_t state = LC_BESIDE_CAPTURE(cudaEventQuery(event));
    return state == cudaErrorNotReady ? LC_NOT_YET : lc_cuda_status(comm, call, state, "cudaEventQuery");
}

void lc_gpu_stay_awake(const comm_t *comm)
{
    lc_note_activity(comm);
    if (!lc_spins(comm))
        sched_yield();
}

int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel)
{
    struct cudaFuncAttributes attributes;
    LC_CUDA(comm, call, cudaFuncGetAttributes(&attributes, kernel));
    return COMM_OK;
}

int lc_gpu_launch(const comm_t *comm, const char *call, const void *kernel, unsigned blocks, unsigned threads,
                  const void *args, cudaStream_t stream)
{
    return lc_cuda_status(comm, call, comm_kernel_launch(kernel, blocks, threads, args, stream), "cudaLaunchKernel");
}

int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event)
{
    int status;
    for (uint64_t polls = 0; (status = lc_gpu_poll(comm, call, event)) == LC_NOT_YET; polls++) {
        lc_progress(comm);
        if (polls > POLLS_BEFORE_NAPS)
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
        else if (polls > lc_spins(comm) / 16)
            sched_yield();
    }
    return status;
}

int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream)
{
    bool captured = false;
    COMM_TRY(lc_gpu_is_capturing(comm, call, stream, &captured));
    if (captured)
        return lc_fail(comm, COMM_ERR_STATE, call, "the stream is being captured, so the host can't wait for it");
    LC_CUDA(comm, call, cudaEventRecord(lc_gpu(comm)->event, stream));
    return lc_gpu_await(comm, call, lc_gpu(comm)->event);
}

int lc_gpu_copy_now(comm_t *comm, const char *call, void *to, const void *from, size_t bytes)
{
    COMM_TRY(lc_gpu_require(comm, call));
    LC_CUDA(comm, call, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, lc_gpu(comm)->stream));
    return lc_gpu_drain(comm, call, lc_gpu(comm)->stream);
}

uint64_t lc_gpu_timeout_nanoseconds(const comm_t *comm)
{
    double seconds = lc_settings(comm)->timeout;
    return (uint64_t)((seconds > 0 ? seconds : DEFAULT_TIMEOUT_SECONDS) * 1e9);
}
