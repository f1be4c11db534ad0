/* Each CUDA call under the sums and windows is made to fail in turn. */
#include "comm_cuda_exact.h"
#include "comm_window.h"
#include "device_memory.h"
#include "standin.h"

/* Returns whether the failure happened. One in cleaning up may go unreported. */
static bool was_reported(const comm_t *comm, int status)
{
    bool happened = !standin_fail(NULL, 0, cudaSuccess);
    CHECK(status == COMM_OK || (happened && status == COMM_ERR_DEVICE && strstr(comm_error(), "cudaErrorUnknown")),
          "%d: %s", status, comm_error());
    return happened;
}

static const char *const functions[] = {"cudaMalloc",
                                        "cudaMemsetAsync",
                                        "cudaMemcpy",
                                        "cudaLaunchKernel",
                                        "cudaGetDevice",
                                        "cudaDeviceGetAttribute",
                                        "cudaPointerGetAttributes"};

CONFORMANCE(device_sums, a_failed_exact_sum_adds_nothing, .ranks = 1)
{
    double *x = copied_to_device(comm, (double[]){1, 2, 4}, 3 * sizeof *x);
    int failures = 0;
    for (int i = 0; i < COUNT_OF(functions); i++) {
        comm_exact_t sum = {0};
        standin_fail(functions[i], 0, cudaErrorUnknown);
        int status = comm_exact_add_array(&sum, x, 3);
        bool happened = was_reported(comm, status);
        failures += happened;
        CHECK(happened == (status != COMM_OK) && comm_exact_double(&sum) == (happened ? 0 : 7), "%s", functions[i]);
    }
    CHECK(failures == COUNT_OF(functions), "only %d calls failed", failures);
    CUDA(cudaFree(x));
}

CONFORMANCE(device_sums, host_arrays_make_no_runtime_call, .ranks = 1)
{
    comm_exact_t sum = {0};
    long calls = standin_counts().calls;
    OK(comm_exact_add_dot(&sum, (double[]){1, 2}, (double[]){3, 4}, 2));
    CHECK(standin_counts().calls == calls && comm_exact_double(&sum) == 11, "%ld", standin_counts().calls - calls);
}

CONFORMANCE(device_sums, an_adder_queues_without_waiting_and_admits_lost_terms, .ranks = 1)
{
    double *x = copied_to_device(comm, (double[]){1, 2, 4}, 3 * sizeof *x);
    comm_cuda_exact_t *adder;
    comm_exact_t sum = {0};
    OK(comm_cuda_exact_create(comm, NULL, &adder));
    standin_counts_t before = standin_counts();
    OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, x, NULL, 3));
    CHECK(standin_counts().waits == before.waits && standin_counts().allocations == before.allocations, "it waited");
    standin_fail("cudaLaunchKernel", 0, cudaErrorUnknown);
    FAILS(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, x, NULL, 3), COMM_ERR_DEVICE, "cudaErrorUnknown");
    FAILS(comm_cuda_exact_collect(adder, &sum), COMM_ERR_STATE, "lost terms");
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaFree(x));
}

CONFORMANCE(device_sums, a_failed_copy_fails_the_collective, .ranks = 1)
{
    double *x = copied_to_device(comm, (double[]){1, 2, 4}, 3 * sizeof *x);
    for (int skipped = 0; skipped < 2; skipped++) {
        comm_t *part;
        OK(comm_split(comm, 0, 0, &part));
        standin_fail("cudaMemcpyAsync", skipped, cudaErrorUnknown);
        FAILS(comm_allreduce(part, x, 3, COMM_DOUBLE, COMM_SUM), COMM_ERR_DEVICE, "cudaMemcpyAsync failed");
        FAILS(comm_barrier(part), COMM_ERR_STATE, "out of step");
        OK(comm_free(part));
    }
    CUDA(cudaFree(x));
}

CONFORMANCE(window, a_failure_on_one_rank_fails_all)
{
    static const char *const steps[] = {"cudaMalloc", "cudaMemsetAsync", "cudaMemcpyAsync"};
    for (int i = 0; i < COUNT_OF(steps); i++) {
        comm_window_t *window;
        if (comm_rank(comm) == comm_size(comm) - 1)
            standin_fail(steps[i], 0, cudaErrorUnknown);
        int status = comm_window_create(comm, NULL, &window);
        standin_fail(NULL, 0, cudaSuccess);
        CHECK(!window &&
                  (status == COMM_ERR_UNSUPPORTED || (status == COMM_ERR_DEVICE && strstr(comm_error(), steps[i]))),
              "%s: %s", steps[i], comm_error());
    }
}
