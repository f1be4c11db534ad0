/* What a program is told when a peer never comes, and what making and freeing handles must not disturb. */
#include "comm_cuda_exact.h"
#include "device_memory.h"
#include "stamps.h"

#include <pthread.h>

static comm_t *direct_pair(comm_t *comm, double timeout)
{
    return family_with(comm, 2, COMM_OPTIONS(.timeout = timeout, .device_copy = COMM_ON, .cuda_ipc = COMM_ON));
}

enum { BY_SYNCHRONIZE, BY_WAIT, BY_COLLECT, BY_STREAM, BY_COPY, BY_FREE, WAYS_TO_LEARN };

static int learn_of_failure(stamper_t *stamper, comm_cuda_exact_t *adder, int way)
{
    comm_t *comm = stamper->comm, *alone;
    comm_exact_t sum = {0};
    int status = COMM_OK;
    if (way == BY_SYNCHRONIZE)
        return comm_cuda_halo_synchronize(stamper->halo);
    if (way == BY_STREAM)
        return comm_cuda_synchronize(comm, stamper->stream);
    if (way == BY_COLLECT) {
        OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_FLOAT, stamper->args.field, NULL, 1));
        return comm_cuda_exact_collect(adder, &sum);
    }
    if (way == BY_FREE) {
        status = comm_halo_free(stamper->halo);
        stamper->halo = NULL;
        return status;
    }
    CUDA(cudaStreamSynchronize(stamper->stream));
    if (way == BY_WAIT)
        return comm_halo_wait(stamper->halo);
    OK(comm_team(comm, (int[]){0}, 1, &alone));
    status = comm_allreduce(alone, stamper->args.field, 2, COMM_FLOAT, COMM_SUM);
    OK(comm_free(alone));
    return status;
}

/* A graph is used since it leaves all the waiting to the GPU, on every direct route. */
CONFORMANCE_ON_PART(gpu_failure, a_timeout_on_the_gpu_reaches_every_later_call, 2, false)
{
    comm_t *family = direct_pair(comm, 0.3);
    for (int way = 0; way < WAYS_TO_LEARN; way++) {
        comm_cuda_exact_t *adder;
        await_all_ranks(comm);
        stamper_t stamper =
            stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED, .name = "alone"));
        OK(comm_cuda_exact_create(family, stamper.stream, &adder));
        cudaGraphExec_t executable = stamper_capture_round(&stamper);
        if (comm_rank(comm) == 0) {
            CUDA(cudaGraphLaunch(executable, stamper.stream));
            FAILS(learn_of_failure(&stamper, adder, way), COMM_ERR_TIMEOUT, "rank 1");
            if (stamper.halo) {
                FAILS(comm_halo_start(stamper.halo, stamper.args.field), COMM_ERR_TIMEOUT, "\"alone\"");
                FAILS(comm_cuda_synchronize(family, stamper.stream), COMM_ERR_TIMEOUT, "\"alone\"");
            }
        }
        await_all_ranks(comm);
        CUDA(cudaGraphExecDestroy(executable));
        OK(comm_cuda_exact_free(adder));
        stamper_close(&stamper);
        OK(comm_cuda_synchronize(family, NULL));
    }
    OK(comm_finalize(family));
}

/* The host sits in CUDA's own wait, and the timeout is far beyond the test's limit. */
CONFORMANCE_ON_PART(gpu_failure, a_kernel_stops_waiting_for_a_rank_that_has_ended, 2, false)
{
    comm_t *family = family_with(
        comm, 2, COMM_OPTIONS(.timeout = 1e4, .device_copy = COMM_ON, .cuda_ipc = COMM_ON, .log = ignore_warning));
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
    cudaGraphExec_t executable = stamper_capture_round(&stamper);
    if (comm_rank(comm) == 0) {
        /* Freeing waits for the whole GPU, so a rank that shares this one can end only before the launch. */
        nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
        CUDA(cudaGraphLaunch(executable, stamper.stream));
        CUDA(cudaStreamSynchronize(stamper.stream));
        FAILS(comm_halo_wait(stamper.halo), COMM_ERR_PEER, "that rank has ended");
    }
    CUDA(cudaGraphExecDestroy(executable));
    OK(comm_finalize(family));
    CUDA(cudaStreamDestroy(stamper.stream));
    CUDA(cudaFree(stamper.args.field));
    CUDA(cudaFree(stamper.args.state));
}

CONFORMANCE_ON_PART(gpu_failure, a_sum_on_the_gpu_times_out, 2, false)
{
    comm_t *family = direct_pair(comm, 0.3);
    double *value = copied_to_device(comm, &(double){1}, sizeof *value);
    cudaStream_t stream = new_stream(comm);
    comm_request_t *sum;
    OK(comm_cuda_declare_allreduce(family, value, value, 1, COMM_DOUBLE, COMM_SUM, stream, &sum));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    OK(comm_start(sum));
    OK(comm_wait(sum));
    cudaGraphExec_t executable = end_capture(comm, stream);
    if (comm_rank(comm) == 0) {
        CUDA(cudaGraphLaunch(executable, stream));
        FAILS(comm_cuda_synchronize(family, stream), COMM_ERR_TIMEOUT, "rank 1");
        FAILS(comm_wait(sum), COMM_ERR_TIMEOUT, "device allreduce");
        FAILS(comm_start(sum), COMM_ERR_TIMEOUT, "device allreduce");
    }
    await_all_ranks(comm);
    CUDA(cudaGraphExecDestroy(executable));
    OK(comm_request_free(sum));
    OK(comm_finalize(family));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(value));
}

typedef struct {
    stamper_t *stamper;
    int device;
} other_thread_t;

/* Frees a plan, and then makes, uses and frees a handle of every kind. */
static void *make_and_free(void *arg)
{
    const other_thread_t *self = arg;
    stamper_t *stamper = self->stamper, another;
    comm_t *comm = stamper->comm;
    CUDA(cudaSetDevice(self->device));
    OK(comm_halo_free(stamper->halo));
    stamper->halo = NULL;

    OK(stamper_try_open(&another, comm, COMM_HALO(.device = true)));
    OK(comm_halo_select(another.halo, COMM_FACE(0, +1)));
    OK(comm_halo_free(another.halo));
    OK(comm_grid_free(another.grid));

    comm_cuda_exact_t *adder;
    comm_request_t *sum;
    OK(comm_cuda_exact_create(comm, stamper->stream, &adder));
    OK(comm_cuda_declare_exact_allreduce(comm, &adder, 1, COMM_FLOAT, stamper->args.field, &sum));
    OK(comm_request_free(sum));
    OK(comm_cuda_exact_free(adder));

    uint32_t word;
    comm_request_t *send = declared_send(comm, comm_contiguous(stamper->args.field, sizeof word), 0, 0);
    OK(comm_cuda_request_set_stream(send, stamper->stream));
    OK(comm_start(send));
    finish_request(comm, started_recv(comm, VALUE(word), 0, 0));
    finish_request(comm, send);
    CUDA(cudaGetLastError());
    return NULL;
}

/* A capture in CUDA's default mode forbids allocations and frees in all threads of the process. */
CONFORMANCE_ON_PART(gpu_failure, handles_come_and_go_beside_another_threads_capture, 1, false)
{
    for (int staged = 0; staged < 2; staged++) {
        comm_t *family = family_with(comm, 1, COMM_OPTIONS(.device_copy = staged ? COMM_OFF : COMM_ON));
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
        other_thread_t other = {.stamper = &stamper};
        CUDA(cudaGetDevice(&other.device));
        cudaStream_t captured = new_stream(comm);
        stamper_round(&stamper);
        pthread_t thread;
        CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
        CUDA(cudaMemsetAsync(stamper.args.field, 0, 1, captured));
        CHECK(pthread_create(&thread, NULL, make_and_free, &other) == 0 && pthread_join(thread, NULL) == 0,
              "no thread");
        CUDA(cudaGraphExecDestroy(end_capture(comm, captured)));
        CUDA(cudaStreamDestroy(captured));
        stamper_close(&stamper);
        OK(comm_finalize(family));
    }
}

/* Rank 1 starts its exchange only after a message that rank 0 can send only by making progress. */
CONFORMANCE_ON_PART(gpu_failure, a_free_that_waits_for_the_gpu_keeps_messages_moving, 2, false)
{
    comm_t *family = direct_pair(comm, 5);
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
    cudaGraphExec_t executable = stamper_capture_round(&stamper);
    if (comm_rank(comm) == 0) {
        comm_request_t *send = declared_send(family, comm_contiguous(stamper.args.state, sizeof(uint32_t)), 1, 0);
        OK(comm_cuda_request_set_stream(send, stamper.stream));
        OK(comm_start(send));
        CUDA(cudaGraphLaunch(executable, stamper.stream));
        OK(comm_halo_free(stamper.halo));
        stamper.halo = NULL;
        finish_request(family, send);
    } else {
        uint32_t word;
        finish_request(family, started_recv(family, VALUE(word), 0, 0));
        CUDA(cudaGraphLaunch(executable, stamper.stream));
        OK(comm_cuda_synchronize(family, stamper.stream));
    }
    CUDA(cudaGraphExecDestroy(executable));
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

CONFORMANCE_ON_PART(gpu_failure, calls_that_do_not_fit_in_a_capture_say_so, 1, false)
{
    comm_t *family = direct_pair(comm, 5);
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
    comm_request_t *receive = declared_recv(family, comm_contiguous(stamper.args.field, sizeof(int)), 0, 0);
    OK(comm_cuda_request_set_stream(receive, stamper.stream));
    OK(comm_start(receive));
    finish_request(family, started_send(family, VALUE((int){1}), 0, 0));
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    CUDA(cudaStreamBeginCapture(stamper.stream, cudaStreamCaptureModeThreadLocal));
    FAILS(comm_cuda_synchronize(family, stamper.stream), COMM_ERR_STATE, "is being captured");
    FAILS(comm_cuda_halo_synchronize(stamper.halo), COMM_ERR_STATE, "is being captured");
    FAILS(comm_wait(receive), COMM_ERR_STATE, "a message can't be captured");
    FAILS(comm_halo_wait(stamper.halo), COMM_ERR_STATE, "together with its wait");
    CUDA(cudaGraphExecDestroy(end_capture(comm, stamper.stream)));
    OK(comm_request_free(receive));
    stamper_close(&stamper);
    OK(comm_finalize(family));
}
