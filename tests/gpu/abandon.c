/* Giving up messages and sums in flight, while the peer never does its part. */
#include "comm_cuda_exact.h"
#include "device_memory.h"
#include "stamps.h"

#include <semaphore.h>

/* Far beyond the test's limit, so that only the abandoning can end a kernel's wait. */
#define NO_TIMEOUT 1e4

static comm_t *pair_on_route(comm_t *comm, bool is_direct)
{
    comm_switch_t direct = is_direct ? COMM_ON : COMM_OFF;
    return family_with(comm, 2, COMM_OPTIONS(.timeout = NO_TIMEOUT, .device_copy = direct, .cuda_ipc = direct));
}

/* Rank 0 sends a word from device memory, and rank 1 receives it there. */
static void pass_word(comm_t *comm, int *word, int value)
{
    CUDA(cudaMemcpy(word, &(int){comm_rank(comm) ? 0 : value}, sizeof value, cudaMemcpyDefault));
    comm_buffer_t buffer = comm_contiguous(word, sizeof *word);
    finish_request(comm, comm_rank(comm) ? started_recv(comm, buffer, 0, 0) : started_send(comm, buffer, 1, 0));
    int *got = copied_to_host(comm, word, sizeof *word);
    CHECK(*got == value, "%d, not %d", *got, value);
    free(got);
    await_all_ranks(comm);
}

static void await_gate(void *gate)
{
    sem_wait(gate);
}

/* The stream is held up until after the abandoning. The send's copy is then still to run, so its memory must be
 * released later. */
CONFORMANCE_ON_PART(gpu_abandon, messages_that_wait_for_their_stream_are_given_up_at_once, 2, false)
{
    for (int is_direct = 0; is_direct < 2; is_direct++) {
        comm_t *family = pair_on_route(comm, is_direct);
        int *words = copied_to_device(comm, (int[]){0, -1}, 2 * sizeof *words);
        cudaStream_t stream = new_stream(comm);
        for (int round = 1; round <= 2; round++)
            pass_word(family, words, round);
        /* The first turn fills the pool of pinned memory, since allocating that may wait for the GPU. */
        for (int is_held = 0; is_held < 2 && comm_rank(comm) == 0; is_held++) {
            sem_t gate;
            sem_init(&gate, 0, !is_held);
            comm_buffer_t buffer = comm_contiguous(words + 1, sizeof *words);
            comm_request_t *requests[] = {declared_send(family, buffer, 1, 0), declared_recv(family, buffer, 1, 0)};
            CUDA(cudaLaunchHostFunc(stream, await_gate, &gate));
            for (int i = 0; i < COUNT_OF(requests); i++) {
                OK(comm_cuda_request_set_stream(requests[i], stream));
                OK(comm_start(requests[i]));
            }
            for (int i = 0; i < COUNT_OF(requests); i++)
                OK(comm_request_abandon(requests[i]));
            sem_post(&gate);
            OK(comm_cuda_synchronize(family, stream));
        }
        pass_word(family, words, 3);
        int device;
        CUDA(cudaGetDevice(&device));
        OK(comm_cuda_use_device(family, device)); /* it is refused while a slot of the sender's pool is taken */
        OK(comm_finalize(family));
        CUDA(cudaStreamDestroy(stream));
        CUDA(cudaFree(words));
    }
}

CONFORMANCE_ON_PART(gpu_abandon, a_receive_that_has_matched_releases_the_senders_memory, 2, false)
{
    comm_t *family = pair_on_route(comm, true);
    int *word = copied_to_device(comm, &(int){0}, sizeof *word), on_host = 0, device;
    CUDA(cudaGetDevice(&device));
    for (int round = 1; round <= 2; round++)
        pass_word(family, word, round);
    for (int into_device = 0; into_device < 2; into_device++) {
        comm_buffer_t buffer = comm_contiguous(into_device || comm_rank(comm) == 0 ? word : &on_host, sizeof *word);
        comm_request_t *request =
            comm_rank(comm) ? started_recv(family, buffer, 0, 0) : started_send(family, buffer, 1, 0);
        if (comm_rank(comm) == 0)
            finish_request(family, request);
        pass_round(family, 0, 1); /* this follows the message, which has therefore arrived */
        if (comm_rank(comm) == 1)
            OK(comm_request_abandon(request));
    }
    OK(comm_cuda_use_device(family, device));
    OK(comm_finalize(family));
    CUDA(cudaFree(word));
}

enum { AFTER_ITS_START, AFTER_A_REPLAY, IN_A_CAPTURE, MOMENTS };

/* Only rank 0 runs the sum. After a replay, a kernel is waiting for the other ranks. */
static void abandon_sum(comm_t *comm, int moment)
{
    double *values = copied_to_device(comm, (double[]){1, -1}, 2 * sizeof *values);
    cudaStream_t stream = new_stream(comm);
    comm_cuda_exact_t *adder;
    comm_request_t *sum;
    cudaGraphExec_t replay = NULL;
    OK(comm_cuda_exact_create(comm, stream, &adder));
    OK(comm_cuda_declare_exact_allreduce(comm, &adder, 1, COMM_DOUBLE, values + 1, &sum));
    bool captures = moment != AFTER_ITS_START && comm_cuda_request_can_capture(sum, NULL);
    if (captures)
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    if (captures || comm_rank(comm) == 0) {
        OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, values, NULL, 1));
        OK(comm_start(sum));
    }
    if (captures && moment == AFTER_A_REPLAY) {
        OK(comm_wait(sum));
        replay = end_capture(comm, stream);
        if (comm_rank(comm) == 0)
            CUDA(cudaGraphLaunch(replay, stream));
    }
    if (comm_rank(comm) == 0)
        OK(comm_request_abandon(sum));
    await_all_ranks(comm);
    if (comm_rank(comm) != 0)
        OK(comm_request_abandon(sum));
    if (captures && moment == IN_A_CAPTURE)
        replay = end_capture(comm, stream);
    if (replay)
        CUDA(cudaGraphExecDestroy(replay));
    OK(comm_cuda_synchronize(comm, stream));
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(values));
}

CONFORMANCE_ON_PART(gpu_abandon, a_sum_is_given_up_in_any_state, 2, false)
{
    for (int is_direct = 0; is_direct < 2; is_direct++) {
        comm_t *family = pair_on_route(comm, is_direct);
        for (int moment = 0; moment < (is_direct ? MOMENTS : 1); moment++)
            abandon_sum(family, moment);
        OK(comm_finalize(family));
    }
}

static void abandon_a_started_sum(comm_t *comm)
{
    abandon_sum(comm, AFTER_ITS_START);
}

CONFORMANCE(gpu_abandon, a_sum_on_nccl_is_given_up)
{
    run_on_nccl(comm, COMM_OPTIONS(.timeout = NO_TIMEOUT), abandon_a_started_sum);
}
