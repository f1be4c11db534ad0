/* Streams and events. A stream's thread and counters outlive it, and serve the next that is made. */
#include "private.h"

#include <stdlib.h>
#include <string.h>

enum { ONE_DELAY_IN = 16, LONGEST_DELAY_NANOSECONDS = 100000 };

cudaStream_t standin_streams;

uint64_t standin_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

void standin_await(cudaStream_t stream, uint64_t ticket)
{
    while (stream->completed < ticket)
        pthread_cond_wait(&stream->advanced, &standin_lock);
}

/* Only for work that is queued now, as cudaDeviceSynchronize. */
void standin_drain_gpu(int gpu)
{
    size_t count = 0;
    for (cudaStream_t stream = standin_streams; stream; stream = stream->next)
        count++;
    uint64_t *tickets = standin_allocate((count + 1) * sizeof *tickets), *ticket = tickets;
    for (cudaStream_t stream = standin_streams; stream; stream = stream->next)
        *ticket++ = stream->gpu == gpu ? stream->submitted : 0;
    ticket = tickets;
    for (cudaStream_t stream = standin_streams; stream; stream = stream->next)
        standin_await(stream, *ticket++);
    free(tickets);
}

/* A new stream gets the hardware queue that the fewest others have. */
static hardware_queue_t *assign_queue(int gpu)
{
    static hardware_queue_t queues[MOST_GPUS][MOST_QUEUES];
    static long count;
    if (!count) {
        const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
        count = text ? strtol(text, NULL, 10) : 8;
        if (count < 1 || count > MOST_QUEUES)
            standin_die("CUDA_DEVICE_MAX_CONNECTIONS must be from 1 to 32");
        for (int i = 0; i < MOST_GPUS * MOST_QUEUES; i++)
            pthread_cond_init(&queues[i / MOST_QUEUES][i % MOST_QUEUES].advanced, NULL);
    }
    hardware_queue_t *emptiest = queues[gpu];
    for (long i = 1; i < count; i++)
        if (queues[gpu][i].streams < emptiest->streams)
            emptiest = &queues[gpu][i];
    emptiest->streams++;
    return emptiest;
}

static void take_turn(hardware_queue_t *hardware, const work_t *work)
{
    while (hardware->started != work->turn)
        pthread_cond_wait(&hardware->advanced, &standin_lock);
    if (work->kind == WAIT)
        standin_await(work->awaited, work->ticket);
    hardware->started++;
    pthread_cond_broadcast(&hardware->advanced);
}

static void *serve(void *arg)
{
    cudaStream_t stream = arg;
    pthread_mutex_lock(&standin_lock);
    for (;;) {
        while (!stream->first)
            pthread_cond_wait(&stream->has_work, &standin_lock);
        work_t *work = stream->first;
        take_turn(stream->hardware, work);
        if (work->kind == STAMP) {
            ((cudaEvent_t)work->arg)->nanoseconds = comm_nanoseconds();
        } else if (work->kind != WAIT) {
            pthread_mutex_unlock(&standin_lock);
            if (standin_random(&stream->random) % ONE_DELAY_IN == 0) {
                long delay = (long)(standin_random(&stream->random) % LONGEST_DELAY_NANOSECONDS);
                nanosleep(&(struct timespec){.tv_nsec = delay}, NULL);
            }
            standin_execute(work, &stream->random);
            pthread_mutex_lock(&standin_lock);
        }
        if (!(stream->first = work->next))
            stream->end = &stream->first;
        free(work);
        stream->completed++;
        pthread_cond_broadcast(&stream->advanced);
    }
    return NULL;
}

static cudaStream_t open_stream(bool blocking)
{
    static uint64_t made;
    cudaStream_t stream = standin_streams;
    while (stream && (stream->alive || stream->first))
        stream = stream->next;
    if (!stream) {
        const char *seed = getenv("STANDIN_SEED");
        stream = standin_allocate(sizeof *stream);
        stream->end = &stream->first;
        stream->random = (seed ? strtoull(seed, NULL, 10) : 1) * 1000003 + made++;
        pthread_cond_init(&stream->has_work, NULL);
        pthread_cond_init(&stream->advanced, NULL);
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, stream) != 0)
            standin_die("no thread for a stream");
        pthread_detach(thread);
        stream->next = standin_streams;
        standin_streams = stream;
    }
    stream->gpu = standin_gpu();
    stream->hardware = assign_queue(stream->gpu);
    stream->priority = 0;
    stream->alive = true;
    stream->blocking = blocking;
    return stream;
}

cudaStream_t standin_stream(cudaStream_t given)
{
    static cudaStream_t legacy[MOST_GPUS];
    if (given && given != cudaStreamLegacy) {
        if (!given->alive)
            standin_die("a destroyed stream was used");
        return given;
    }
    standin_counted.legacy_uses++;
    if (!legacy[standin_gpu()]) {
        legacy[standin_gpu()] = open_stream(false);
        legacy[standin_gpu()]->legacy = true;
    }
    return legacy[standin_gpu()];
}

work_t *standin_work(const work_t *pattern, const void *data)
{
    work_t *work = standin_allocate(sizeof *work + pattern->data_bytes);
    memcpy(work, pattern, sizeof *work);
    work->next = NULL;
    if (data && pattern->data_bytes)
        memcpy(work->data, data, pattern->data_bytes);
    return work;
}

static void queue(cudaStream_t stream, work_t *work)
{
    *stream->end = work;
    stream->end = &work->next;
    stream->submitted++;
    work->turn = stream->hardware->submitted++;
    pthread_cond_signal(&stream->has_work);
}

static void queue_wait(cudaStream_t stream, cudaStream_t awaited, uint64_t ticket)
{
    if (awaited && awaited != stream && awaited->completed < ticket)
        queue(stream, standin_work(&(work_t){.kind = WAIT, .awaited = awaited, .ticket = ticket}, NULL));
}

static cudaError_t follow_implicitly(cudaStream_t stream)
{
    TRY(standin_refuse_legacy(stream));
    for (cudaStream_t other = standin_streams; other && (stream->legacy || stream->blocking); other = other->next)
        if (other->gpu == stream->gpu && (stream->legacy ? other->blocking : other->legacy))
            queue_wait(stream, other, other->submitted);
    return cudaSuccess;
}

cudaError_t standin_submit(cudaStream_t stream, work_t *work)
{
    cudaGraph_t capture = stream->capture;
    cudaError_t error = !capture           ? follow_implicitly(stream)
                        : capture->spoiled ? cudaErrorStreamCaptureInvalidated
                                           : cudaSuccess;
    if (error) {
        free(work);
    } else if (capture) {
        *capture->end = work;
        capture->end = &work->next;
        capture->seen[stream->member][stream->member]++;
    } else {
        queue(stream, work);
    }
    return error;
}

static cudaError_t create_stream(cudaStream_t *stream, unsigned flags, int priority)
{
    *stream = open_stream(flags != cudaStreamNonBlocking);
    (*stream)->priority = priority;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    CALL(PLAIN, create_stream(stream, cudaStreamDefault, 0));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    CALL(PLAIN, create_stream(stream, flags, 0));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    CALL(PLAIN, create_stream(stream, flags, priority));
}

static cudaError_t destroy_stream(cudaStream_t stream)
{
    if (stream->legacy || stream->capture)
        return cudaErrorInvalidResourceHandle;
    stream->alive = false;
    stream->hardware->streams--;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    CALL(PLAIN, destroy_stream(standin_stream(stream)));
}

static cudaError_t reach_ticket(cudaStream_t stream, uint64_t ticket, bool blocks)
{
    if (stream && blocks)
        standin_await(stream, ticket);
    return !stream || stream->completed >= ticket ? cudaSuccess : cudaErrorNotReady;
}

static cudaError_t reach_end(cudaStream_t stream, bool blocks)
{
    if (stream->capture) {
        stream->capture->spoiled = true;
        return cudaErrorStreamCaptureUnsupported;
    }
    TRY(stream->legacy ? follow_implicitly(stream) : cudaSuccess);
    return reach_ticket(stream, stream->submitted, blocks);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    CALL(WAITS, reach_end(standin_stream(stream), false));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    CALL(WAITS, reach_end(standin_stream(stream), true));
}

static cudaError_t synchronize_device(void)
{
    TRY(standin_refuse_device_sync());
    standin_drain_gpu(standin_gpu());
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
    CALL(WAITS, synchronize_device());
}

static cudaError_t wait_for_event(cudaStream_t stream, cudaEvent_t event)
{
    if (stream->capture || event->capture)
        return standin_wait_in_capture(stream, event);
    TRY(follow_implicitly(stream));
    queue_wait(stream, event->stream, event->ticket);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    CALL(PLAIN, flags || !event ? cudaErrorInvalidValue : wait_for_event(standin_stream(stream), event));
}

static cudaError_t create_event(cudaEvent_t *event, unsigned flags)
{
    *event = standin_allocate(sizeof **event);
    (*event)->gpu = standin_gpu();
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    CALL(PLAIN, create_event(event, 0));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    CALL(PLAIN, create_event(event, flags));
}

static cudaError_t destroy_event(cudaEvent_t event)
{
    if (event->timed)
        reach_ticket(event->stream, event->ticket, true);
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    CALL(PLAIN, event ? destroy_event(event) : cudaErrorInvalidResourceHandle);
}

cudaError_t standin_record(cudaEvent_t event, cudaStream_t stream)
{
    if (!event || event->gpu != stream->gpu)
        return cudaErrorInvalidResourceHandle;
    event->capture = stream->capture ? stream->capture->serial : 0;
    if (stream->capture) {
        memcpy(event->seen, stream->capture->seen[stream->member], sizeof event->seen);
        return cudaSuccess;
    }
    TRY(follow_implicitly(stream));
    if (event->timed)
        queue(stream, standin_work(&(work_t){.kind = STAMP, .arg = event}, NULL));
    event->stream = stream;
    event->ticket = stream->submitted;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    CALL(PLAIN, standin_record(event, standin_stream(stream)));
}

/* An external record is a node of the graph, and records the event anew at each launch. */
static cudaError_t record_externally(cudaEvent_t event, cudaStream_t stream)
{
    return stream->capture ? standin_submit(stream, standin_work(&(work_t){.kind = RECORD, .arg = event}, NULL))
                           : cudaErrorIllegalState;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    CALL(PLAIN, (flags == cudaEventRecordExternal ? record_externally : standin_record)(event, standin_stream(stream)));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    CALL(WAITS, event->capture ? cudaErrorCapturedEvent : reach_ticket(event->stream, event->ticket, false));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    CALL(WAITS, event->capture ? cudaErrorCapturedEvent : reach_ticket(event->stream, event->ticket, true));
}

static cudaError_t elapsed(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    if (!start->timed || !end->timed || !start->stream || !end->stream)
        return cudaErrorInvalidResourceHandle;
    TRY(reach_ticket(start->stream, start->ticket, false));
    TRY(reach_ticket(end->stream, end->ticket, false));
    *milliseconds = (float)(int64_t)(end->nanoseconds - start->nanoseconds) * 1e-6F;
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    CALL(PLAIN, elapsed(milliseconds, start, end));
}
