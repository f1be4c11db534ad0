/* Stream capture, its rules, and graphs. */
#include "private.h"

#include <stdlib.h>

static cudaError_t spoil(cudaGraph_t capture, cudaError_t error)
{
    capture->spoiled = true;
    return error;
}

static _Thread_local enum cudaStreamCaptureMode thread_mode;

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    enum cudaStreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return cudaSuccess;
}

static bool forbids_unsafe_calls(cudaGraph_t capture)
{
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != cudaStreamCaptureModeRelaxed && thread_mode != cudaStreamCaptureModeRelaxed;
    return capture->mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
}

cudaError_t standin_refuse_in_capture(void)
{
    for (cudaStream_t stream = standin_streams; stream; stream = stream->next)
        if (stream->capture && forbids_unsafe_calls(stream->capture))
            return spoil(stream->capture, cudaErrorStreamCaptureUnsupported);
    return cudaSuccess;
}

cudaError_t standin_refuse_device_sync(void)
{
    for (cudaStream_t stream = standin_streams; stream; stream = stream->next)
        if (stream->capture && stream->gpu == standin_gpu())
            return spoil(stream->capture, cudaErrorStreamCaptureUnsupported);
    return cudaSuccess;
}

cudaError_t standin_refuse_legacy(cudaStream_t stream)
{
    for (cudaStream_t other = standin_streams; other && stream->legacy; other = other->next)
        if (other->capture && other->blocking && other->gpu == stream->gpu)
            return spoil(other->capture, cudaErrorStreamCaptureImplicit);
    return cudaSuccess;
}

static void enlist(cudaGraph_t capture, cudaStream_t stream)
{
    if (capture->member_count == MOST_FORKS)
        standin_die("too many streams in one capture");
    stream->capture = capture;
    stream->member = capture->member_count++;
    capture->members[stream->member] = stream;
}

cudaError_t standin_wait_in_capture(cudaStream_t stream, cudaEvent_t event)
{
    cudaGraph_t capture = stream->capture;
    if (capture && capture->serial != event->capture)
        return spoil(capture, cudaErrorStreamCaptureIsolation);
    for (cudaStream_t other = standin_streams; other && !capture; other = other->next)
        if (other->capture && other->capture->serial == event->capture)
            capture = other->capture;
    if (!capture)
        return cudaErrorInvalidValue;
    if (stream->legacy)
        return spoil(capture, cudaErrorStreamCaptureImplicit);
    if (!stream->capture)
        enlist(capture, stream);
    for (int m = 0; m < capture->member_count; m++)
        if (capture->seen[stream->member][m] < event->seen[m])
            capture->seen[stream->member][m] = event->seen[m];
    return cudaSuccess;
}

static cudaGraph_t empty_graph(void)
{
    cudaGraph_t graph = standin_allocate(sizeof *graph);
    graph->end = &graph->first;
    return graph;
}

static cudaError_t destroy_graph(cudaGraph_t graph)
{
    for (work_t *work = graph->first, *next; work; work = next) {
        next = work->next;
        free(work);
    }
    free(graph);
    return cudaSuccess;
}

static cudaError_t begin(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    static uint64_t last_serial;
    if (stream->legacy || stream->capture)
        return stream->legacy ? cudaErrorStreamCaptureUnsupported : cudaErrorIllegalState;
    cudaGraph_t capture = empty_graph();
    capture->serial = ++last_serial;
    capture->thread = pthread_self();
    capture->mode = mode;
    enlist(capture, stream);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    CALL(PLAIN, begin(standin_stream(stream), mode));
}

static cudaError_t end(cudaStream_t stream, cudaGraph_t *graph)
{
    cudaGraph_t capture = stream->capture;
    if (!capture || stream->member != 0)
        return cudaErrorIllegalState;
    cudaError_t error = capture->spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    for (int m = 0; m < capture->member_count; m++) {
        capture->members[m]->capture = NULL;
        if (!error && capture->seen[0][m] != capture->seen[m][m])
            error = cudaErrorStreamCaptureUnjoined;
    }
    *graph = error ? NULL : capture;
    if (error)
        destroy_graph(capture);
    return error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    CALL(PLAIN, end(standin_stream(stream), graph));
}

static cudaError_t capture_status(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    *status = !stream->capture           ? cudaStreamCaptureStatusNone
              : stream->capture->spoiled ? cudaStreamCaptureStatusInvalidated
                                         : cudaStreamCaptureStatusActive;
    return standin_refuse_legacy(stream);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    CALL(PLAIN, capture_status(standin_stream(stream), status));
}

static cudaError_t instantiate(cudaGraphExec_t *executable, cudaGraph_t graph)
{
    cudaGraph_t copy = *executable = empty_graph();
    for (const work_t *work = graph->first; work; work = work->next) {
        *copy->end = standin_work(work, work->data);
        copy->end = &(*copy->end)->next;
    }
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags)
{
    CALL(PLAIN, flags & ~cudaGraphInstantiateFlagUseNodePriority || !graph ? cudaErrorInvalidValue
                                                                           : instantiate(executable, graph));
}

static cudaError_t replay(cudaGraphExec_t executable, cudaStream_t stream)
{
    for (const work_t *work = executable->first; work; work = work->next)
        TRY(work->kind == RECORD ? standin_record(work->arg, stream)
                                 : standin_submit(stream, standin_work(work, work->data)));
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    CALL(PLAIN, replay(executable, standin_stream(stream)));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    CALL(PLAIN, destroy_graph(graph));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    CALL(PLAIN, destroy_graph(executable));
}
