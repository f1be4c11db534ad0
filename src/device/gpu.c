/* Whether a rank has a GPU, and getting it ready for its first use. */
#include "device/gpu.h"

#include "core/family.h"
#include "core/progress_thread.h"
#include "device/copy_kernel.h"
#include "device/driver.h"

lc_gpu_t *lc_gpu(const comm_t *comm)
{
    lc_gpu_t *gpu = comm->family->gpu;
    return gpu && gpu->self.ordinal >= 0 ? gpu : NULL;
}

int lc_gpu_count(const comm_t *comm)
{
    int count = 0;
    return lc_settings(comm)->gpu && lc_cuda_worked(cudaGetDeviceCount(&count)) ? count : 0;
}

int lc_gpu_driver_version(void)
{
    int version = 0;
    return lc_cuda_worked(cudaDriverGetVersion(&version)) ? version : 0;
}

const char *lc_why_no_gpu(const comm_t *comm, char *text, size_t capacity)
{
    if (!lc_settings(comm)->gpu)
        return "COMM_GPU is off";
    int count = 0, driver = lc_gpu_driver_version();
    cudaError_t error = cudaGetDeviceCount(&count);
    if (lc_cuda_worked(error) || error != cudaErrorInsufficientDriver || driver == 0)
        return cudaGetErrorString(error);
    lc_append(text, capacity, "the driver is for CUDA %d.%d, but latcomm was built with CUDA %d.%d", driver / 1000,
              driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    return text;
}

int lc_gpu_open(const comm_t *comm, const char *call, int ordinal)
{
    lc_gpu_t *gpu = comm->family->gpu;
    struct cudaDeviceProp properties;
    int least_priority = 0, pageable = 0;
    LC_CUDA(comm, call, cudaGetDeviceProperties(&properties, ordinal));
    LC_CUDA(comm, call, cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, ordinal));
    LC_CUDA(comm, call, cudaDeviceGetStreamPriorityRange(&least_priority, &gpu->highest_priority));
    gpu->processors = properties.multiProcessorCount;
    gpu->reaches_pageable = pageable;
    gpu->self.ordinal = ordinal;
    gpu->self.uuid = properties.uuid;
    return COMM_OK;
}

/* Runs on the progress thread, since a GPU-aware backend calls CUDA on whichever thread polls it. Makes the rank's
 * device current there, and keeps that thread's CUDA calls from invalidating a stream capture that the application has
 * begun. */
static void prepare_progress_thread(int ordinal)
{
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    lc_cuda_worked(cudaSetDevice(ordinal));
}

/* Makes the rank's stream and event, and loads the copy kernels. This is put off until the rank first uses device
 * memory, so that a host program runs even on a GPU that the kernels weren't compiled for. */
static int get_ready(const comm_t *comm, const char *call, lc_gpu_t *gpu)
{
    if (!gpu->stream)
        COMM_TRY(lc_gpu_open_stream(comm, call, &gpu->stream));
    if (!gpu->event)
        COMM_TRY(lc_gpu_open_event(comm, call, &gpu->event));
    COMM_TRY(lc_gpu_preload(comm, call, lc_copy_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_word_kernel()));
    lc_progress_thread_prepare(comm, prepare_progress_thread, gpu->self.ordinal);
    gpu->is_ready = true;
    return COMM_OK;
}

static int refuse_without_gpu(const comm_t *comm, const char *call)
{
    char text[256] = "";
    return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "this rank has no GPU: %s",
                   lc_why_no_gpu(comm, text, sizeof text));
}

int lc_gpu_require(const comm_t *comm, const char *call)
{
    lc_gpu_t *gpu = comm->family->gpu;
    if (!lc_gpu(comm) && !(gpu && lc_settings(comm)->gpu_on_demand && lc_gpu_count(comm)))
        return refuse_without_gpu(comm, call);
    int current = 0;
    LC_CUDA(comm, call, cudaGetDevice(&current));
    if (gpu->self.ordinal < 0)
        COMM_TRY(lc_gpu_open(comm, call, current));
    if (current != gpu->self.ordinal)
        return lc_fail(comm, COMM_ERR_STATE, call,
                       "the current device is %d, but this rank's is %d; comm_cuda_use_device changes both", current,
                       gpu->self.ordinal);
    return gpu->is_ready ? COMM_OK : get_ready(comm, call, gpu);
}

/* If the calling thread had never used CUDA, the rank's device stays current after lc_gpu_leave. Restoring the default,
 * device 0, would create a context on that device. */
lc_gpu_scope_t lc_gpu_enter(const comm_t *comm)
{
    const lc_gpu_t *gpu = lc_gpu(comm);
    lc_gpu_scope_t scope = {gpu && gpu->is_ready, -1, cudaStreamCaptureModeRelaxed};
    if (!scope.is_entered)
        return scope;
    cudaThreadExchangeStreamCaptureMode(&scope.previous_mode);
    int current = 0;
    if (lc_cuda_worked(cudaGetDevice(&current)) && current != gpu->self.ordinal) {
        scope.previous_device = lc_thread_has_context() ? current : -1;
        lc_cuda_worked(cudaSetDevice(gpu->self.ordinal));
    }
    return scope;
}

void lc_gpu_leave(lc_gpu_scope_t *scope)
{
    if (scope->previous_device >= 0)
        lc_cuda_worked(cudaSetDevice(scope->previous_device));
    if (scope->is_entered)
        cudaThreadExchangeStreamCaptureMode(&scope->previous_mode);
}
