/* The stand-in must refuse what CUDA refuses, or the cases that pass on it would mean little. */
#include "device_memory.h"
#include "standin.h"

#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define REFUSED(call, error) CHECK((call) == (error) && cudaGetLastError() == (error), "%s", #error)

CONFORMANCE(gpu_standin, the_host_cannot_read_device_memory, .ranks = 1)
{
    if (!standin_guards_memory()) {
        printf("skipped gpu_standin/the_host_cannot_read_device_memory: the processor has no protection keys\n");
        return;
    }
    /* The kernel reads it with this thread's rights, and reports the fault that a load would raise. */
    int ends[2];
    char *device = copied_to_device(comm, "data", 4);
    CHECK(pipe(ends) == 0 && write(ends[1], "data", 4) == 4 && write(ends[1], device, 4) == -1, "it was readable");
    close(ends[0]);
    close(ends[1]);
    CUDA(cudaFree(device));
}

static void await_semaphore(void *semaphore)
{
    sem_wait(semaphore);
}

CONFORMANCE(gpu_standin, streams_are_asynchronous, .ranks = 1)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    cudaStream_t held, other;
    CUDA(cudaStreamCreate(&held));
    CUDA(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    char *device = copied_to_device(comm, "a", 1), seen = 0;
    CUDA(cudaLaunchHostFunc(held, await_semaphore, &gate));
    CUDA(cudaMemsetAsync(device, 'b', 1, held));
    CUDA(cudaMemcpyAsync(&seen, device, 1, cudaMemcpyDeviceToHost, other));
    CHECK(seen == 'a' && cudaStreamQuery(held) == cudaErrorNotReady && cudaStreamQuery(NULL) == cudaErrorNotReady, "%c",
          seen);
    sem_post(&gate);
    CUDA(cudaMemcpy(&seen, device, 1, cudaMemcpyDeviceToHost));
    CHECK(seen == 'b', "the legacy stream didn't wait");
    CUDA(cudaStreamDestroy(held));
    CUDA(cudaStreamDestroy(other));
    CUDA(cudaFree(device));
}

CONFORMANCE(gpu_standin, ipc_handles_name_a_base_for_other_processes, .ranks = 1)
{
    cudaIpcMemHandle_t base, inside;
    char *device = copied_to_device(comm, "data", 4);
    void *other = NULL;
    CUDA(cudaIpcGetMemHandle(&base, device));
    CUDA(cudaIpcGetMemHandle(&inside, device + 2));
    CHECK(memcmp(&base, &inside, sizeof base) == 0, "a handle holds an offset");
    REFUSED(cudaIpcOpenMemHandle(&other, base, cudaIpcMemLazyEnablePeerAccess), cudaErrorDeviceUninitialized);
    CUDA(cudaMallocAsync(&other, 4, NULL));
    REFUSED(cudaIpcGetMemHandle(&base, other), cudaErrorInvalidValue);
    REFUSED(cudaMemcpy(other, device, 5, cudaMemcpyDefault), cudaErrorInvalidValue);
    CUDA(cudaFree(other));
    CUDA(cudaFree(device));
}

CONFORMANCE(gpu_standin, a_capture_forbids_calls_and_loose_ends, .ranks = 1)
{
    cudaStream_t stream, fork;
    cudaEvent_t event;
    cudaGraph_t graph;
    void *device = copied_to_device(comm, "data", 4), *more;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaStreamCreateWithFlags(&fork, cudaStreamNonBlocking));
    CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    for (int call = 0; call < 3; call++) {
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        REFUSED(call == 0   ? cudaMalloc(&more, 1)
                : call == 1 ? cudaStreamSynchronize(stream)
                            : cudaEventQuery(event),
                cudaErrorStreamCaptureUnsupported);
        REFUSED(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
    }
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    CUDA(cudaEventRecord(event, stream));
    CUDA(cudaStreamWaitEvent(fork, event, 0));
    CUDA(cudaMemsetAsync(device, 0, 4, fork));
    REFUSED(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureUnjoined);
    CUDA(cudaEventDestroy(event));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaStreamDestroy(fork));
    CUDA(cudaFree(device));
}

CONFORMANCE(gpu_standin, work_that_cannot_start_holds_up_its_hardware_queue, .ranks = 1)
{
    enum { STREAMS = 40 };
    sem_t gate;
    sem_init(&gate, 0, 0);
    cudaStream_t streams[STREAMS];
    char *device = copied_to_device(comm, (char[STREAMS]){0}, STREAMS);
    for (int i = 0; i < STREAMS; i++)
        CUDA(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    CUDA(cudaLaunchHostFunc(streams[0], await_semaphore, &gate));
    for (int i = 0; i < STREAMS; i++)
        CUDA(cudaMemsetAsync(device + i, 1, 1, streams[i]));
    CUDA(cudaStreamSynchronize(streams[1]));
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    int held = 0;
    for (int i = 1; i < STREAMS; i++)
        held += cudaStreamQuery(streams[i]) == cudaErrorNotReady;
    CHECK(held > 0, "every stream had a queue of its own");
    sem_post(&gate);
    CUDA(cudaFree(device));
    for (int i = 0; i < STREAMS; i++)
        CUDA(cudaStreamDestroy(streams[i]));
}
