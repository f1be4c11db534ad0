/* The GPU-aware route, on thread ranks whose backend takes device pointers as such an MPI does: in no stream's order.
 */
#include "comm_backend.h"
#include "device_memory.h"
#include "stamps.h"

#include <stdatomic.h>

typedef struct {
    comm_transfer_t *inner;
    bool is_send;
    void *device, *host;
} transfer_t;

enum { IN_BACKGROUND, SAYS_SO, SWITCHED_OFF, SAYS_NOTHING, FORCED, CASES };

static _Thread_local int device_transfers;

/* While it is HELD, no receive into device memory completes. The thread that completes one then sets DELIVERED. */
static _Atomic enum { OPEN, HELD, DELIVERED } gate;

static void copy_at_once(void *to, const void *from, size_t bytes)
{
    cudaStream_t stream;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) ||
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream) || cudaStreamSynchronize(stream) ||
        cudaStreamDestroy(stream))
        abort();
}

static int open_aware(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    COMM_TRY(comm_backend_single()->open(how, channel, limits));
    limits->device_pointers = true;
    return COMM_OK;
}

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    transfer_t *self = *transfer = conformance_allocate(NULL, sizeof *self);
    self->is_send = is_send;
    return comm_backend_single()->declare(channel, is_send, peer, tag, &self->inner);
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    transfer_t *self = transfer;
    struct cudaPointerAttributes attributes;
    free(self->host);
    self->host = self->device = NULL;
    if (cudaPointerGetAttributes(&attributes, data) == cudaSuccess && attributes.type == cudaMemoryTypeDevice) {
        device_transfers++;
        self->device = data;
        data = self->host = conformance_allocate(NULL, bytes);
        if (self->is_send)
            copy_at_once(self->host, self->device, bytes);
    }
    return comm_backend_single()->start(self->inner, data, bytes);
}

static int test(comm_transfer_t *transfer, comm_backend_result_t *result)
{
    transfer_t *self = transfer;
    bool delivers = self->device && !self->is_send;
    if (delivers && gate == HELD) {
        result->done = false;
        return COMM_OK;
    }
    COMM_TRY(comm_backend_single()->test(self->inner, result));
    if (result->done && delivers) {
        struct cudaPointerAttributes attributes;
        int current = -1;
        if (cudaPointerGetAttributes(&attributes, self->device) || cudaGetDevice(&current) ||
            current != attributes.device)
            return comm_fail(COMM_ERR_DEVICE, "the backend was polled with device %d current", current);
        copy_at_once(self->device, self->host, result->bytes);
        gate = DELIVERED;
    }
    return COMM_OK;
}

static bool cancel(comm_transfer_t *transfer)
{
    return comm_backend_single()->cancel(((transfer_t *)transfer)->inner);
}

static bool release(comm_transfer_t *transfer)
{
    transfer_t *self = transfer;
    bool released = comm_backend_single()->release(self->inner);
    free(self->host);
    free(self);
    return released;
}

static int exchange(comm_t *comm, void *arg)
{
    enum { BYTES = 16 << 10 };
    bool aware = *(int *)arg == SAYS_SO || *(int *)arg == FORCED;
    comm_route_kind_t expected = aware ? COMM_ROUTE_GPU_AWARE : COMM_ROUTE_STAGED;
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true, .corners = 2, .schedule = COMM_STAGED));
    CHECK(stamper_route(&stamper, 0).kind == expected, "%s", stamper_route(&stamper, 0).reason);
    stamper.args.delay_nanoseconds = comm_rank(comm) ? 1000000 : 0;
    for (int round = 0; round < 5; round++)
        stamper_round(&stamper);
    stamper_check(&stamper, 5);
    stamper_close(&stamper);
    CHECK((device_transfers > 0) == aware, "%d by the plan", device_transfers);

    device_transfers = 0;
    unsigned char *data = seeded_bytes(comm, BYTES, 3), *device = copied_to_device(comm, data, BYTES);
    comm_buffer_t buffer = comm_contiguous(device, BYTES);
    CUDA(cudaMemset(device, 0, comm_rank(comm) ? BYTES : 0));
    comm_request_t *request = comm_rank(comm) ? started_recv(comm, buffer, 0, 0) : started_send(comm, buffer, 1, 0);
    comm_route_t route;
    OK(comm_request_route(request, &route));
    finish_request(comm, request);
    char *copy = copied_to_host(comm, device, BYTES);
    CHECK(memcmp(copy, data, BYTES) == 0 && route.kind == expected && device_transfers == aware, "%s", route.reason);
    free(copy);

    /* On a stream, the backend must not see the buffer before the stream has written or cleared it. */
    cudaStream_t stream = new_stream(comm);
    request = comm_rank(comm) ? declared_recv(comm, buffer, 0, 0) : declared_send(comm, buffer, 1, 0);
    OK(comm_cuda_request_set_stream(request, stream));
    delay_stream(comm, stream);
    CUDA(cudaMemsetAsync(device, comm_rank(comm) ? 0 : UNTOUCHED, BYTES, stream));
    OK(comm_start(request));
    finish_request(comm, request);
    OK(comm_cuda_synchronize(comm, stream));
    copy = copied_to_host(comm, device, BYTES);
    CHECK(is_untouched((unsigned char *)copy, BYTES) && device_transfers == 2 * aware, "on a stream");
    CUDA(cudaStreamDestroy(stream));
    free(copy);
    free(data);
    CUDA(cudaFree(device));
    return 0;
}

/* Rank 1 stays outside latcomm and captures, in the mode that restricts all threads, while its message arrives. */
static int receive_in_background(comm_t *comm, void *arg)
{
    enum { BYTES = 16 << 10 };
    int count;
    (void)arg;
    CUDA(cudaGetDeviceCount(&count));
    OK(comm_cuda_use_device(comm, count - 1)); /* a new thread starts on device 0 */
    unsigned char *data = seeded_bytes(comm, BYTES, (uint64_t)comm_rank(comm));
    comm_buffer_t buffer = comm_contiguous(copied_to_device(comm, data, BYTES), BYTES);
    cudaStream_t stream = new_stream(comm);
    gate = HELD;
    await_all_ranks(comm);
    comm_request_t *request = comm_rank(comm) ? started_recv(comm, buffer, 0, 0) : started_send(comm, buffer, 1, 0);
    await_all_ranks(comm);
    if (comm_rank(comm) == 1) {
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        gate = OPEN;
        for (int naps = 0; naps < 5000 && gate != DELIVERED; naps++)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        CHECK(gate == DELIVERED, "the progress thread didn't deliver it");
        CUDA(cudaGraphExecDestroy(end_capture(comm, stream)));
    } else {
        await_all_ranks(comm); /* the one in end_capture */
    }
    finish_request(comm, request);
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(buffer.base));
    free(data);
    return 0;
}

static void *run_job(void *arg)
{
    comm_backend_t backend = *comm_backend_single();
    backend.open = *(int *)arg < SAYS_NOTHING ? open_aware : backend.open;
    backend.declare = declare;
    backend.start = start;
    backend.test = test;
    backend.cancel = cancel;
    backend.release = release;
    backend.collective = NULL;
    comm_options_t options =
        COMM_OPTIONS(.backend = &backend, .ranks = 2, .ranks_per_host = 1, .verify = COMM_OFF,
                     .gpu_aware = *(int *)arg == SWITCHED_OFF ? COMM_OFF : COMM_ON,
                     .force_gpu_aware = *(int *)arg == FORCED ? COMM_ON : COMM_OFF, .log = ignore_warning);
    bool in_background = *(int *)arg == IN_BACKGROUND;
    options.progress = in_background ? COMM_ON : COMM_OFF;
    return comm_run(NULL, NULL, &options, in_background ? receive_in_background : exchange, arg) == 0 ? arg : NULL;
}

static void run_on_new_threads(const comm_t *comm, int choice)
{
    pthread_t thread;
    void *outcome = NULL;
    CHECK(pthread_create(&thread, NULL, run_job, &choice) == 0 && pthread_join(thread, &outcome) == 0 && outcome,
          "the job failed");
}

CONFORMANCE(gpu_standin, a_backend_gets_device_pointers_if_it_says_so_or_is_forced, .ranks = 1)
{
    for (int choice = SAYS_SO; choice < CASES; choice++)
        run_on_new_threads(comm, choice);
}

CONFORMANCE(gpu_standin, the_progress_thread_has_the_ranks_device_and_spoils_no_capture, .ranks = 1)
{
    run_on_new_threads(comm, IN_BACKGROUND);
}
