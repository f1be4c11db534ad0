/* Plans on NCCL: its route, its fallbacks and its rule of order. On one GPU, a rank's loopback takes the route. */
#include "device_memory.h"
#include "stamps.h"

#include <stdio.h>

static void stamp(comm_t *comm, comm_halo_options_t options, comm_route_kind_t expected, const char *reason)
{
    options.device = true;
    stamper_t stamper = stamper_open(comm, options);
    comm_route_t route = stamper_route(&stamper, 0);
    CHECK(route.kind == expected && strstr(route.reason, reason), "%s: %s", comm_route_name(route.kind), route.reason);
    for (int round = 0; round < 10; round++) {
        stamper.args.delay_nanoseconds = comm_rank(comm) == 0 && round % 3 == 0 ? 1000000 : 0;
        stamper_round(&stamper);
    }
    stamper_check(&stamper, 10);
    stamper_close(&stamper);
}

static void stamp_with_and_without(comm_t *comm)
{
    stamp(comm, COMM_HALO(.depth = 1), COMM_ROUTE_NCCL, "");
    stamp(comm, COMM_HALO(.corners = 2, .schedule = COMM_STAGED), COMM_ROUTE_NCCL, "");
    stamp(comm, COMM_HALO(.nccl = COMM_OFF), COMM_ROUTE_STAGED, "");
    comm_t *without = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_OFF));
    stamp(without, COMM_HALO(.depth = 1), COMM_ROUTE_STAGED, "");
    stamp(without, COMM_HALO(.nccl = COMM_ON), COMM_ROUTE_NCCL, "");
    OK(comm_finalize(without));
    /* A rank's own neighbour is then direct, and the others aren't. */
    comm_t *mixed = family_with(comm, 1, COMM_OPTIONS(.device_copy = COMM_ON));
    stamp(mixed, COMM_HALO(.corners = 2, .schedule = COMM_STAGED),
          comm_size(comm) % 2 ? COMM_ROUTE_DEVICE : COMM_ROUTE_NCCL, "");
    OK(comm_finalize(mixed));
}

CONFORMANCE(gpu_nccl, is_off_unless_the_family_or_the_plan_asks)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), stamp_with_and_without);
}

CONFORMANCE_ON_PART(gpu_nccl, falls_back_where_ranks_share_a_gpu, 2, false)
{
    int device;
    CUDA(cudaGetDevice(&device));
    CUDA(cudaSetDevice(0));
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_ON, .gpu_aware = COMM_OFF));
    comm_cuda_device_t gpu;
    OK(comm_cuda_device(family, 0, &gpu));
    if (gpu.sharers > 1) /* a scheduler may hide the ranks' GPUs from one another */
        stamp(family, COMM_HALO(.depth = 1), COMM_ROUTE_STAGED, "NCCL needs a GPU for each rank");
    OK(comm_finalize(family));
    CUDA(cudaSetDevice(device));
}

CONFORMANCE(gpu_nccl, bad_options_are_refused)
{
    stamper_t plan;
    FAILS(stamper_try_open(&plan, comm, COMM_HALO(.nccl = COMM_ON)), COMM_ERR_ARGUMENT, "needs device");
    stamper_close(&plan);
    if (comm_size(comm) == 1)
        return;
    FAILS(stamper_try_open(&plan, comm, COMM_HALO(.device = true, .nccl = comm_rank(comm) ? COMM_ON : COMM_OFF)),
          COMM_ERR_MISMATCH, "nccl");
    stamper_close(&plan);
}

CONFORMANCE_ON_PART(gpu_nccl, checking_mode_catches_a_breach_of_the_order, 2, false)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_ON, .verify = COMM_ON));
    stamper_t plans[] = {stamper_open(family, COMM_HALO(.device = true, .name = "first")),
                         stamper_open(family, COMM_HALO(.device = true, .name = "second"))};
    for (int i = 0; i < 4; i++)
        stamper_round(&plans[i % 2]);
    stamper_t *mine = &plans[comm_rank(comm)];
    int status = comm_halo_start(mine->halo, mine->args.field);
    FAILS(status == COMM_OK ? comm_halo_wait(mine->halo) : status, COMM_ERR_MISMATCH, "in one order");
    CHECK(strstr(comm_error(), "\"first\"") && strstr(comm_error(), "\"second\""), "%s", comm_error());
    stamper_close(&plans[0]);
    stamper_close(&plans[1]);
    OK(comm_finalize(family));
}

/* The plan is on the family's first communicator, and the sum on a split of all its ranks. */
CONFORMANCE_ON_PART(gpu_nccl, checking_mode_compares_the_order_across_communicators, 2, false)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.nccl = COMM_ON, .verify = COMM_ON, .timeout = 10));
    stamper_t plan = stamper_open(family, COMM_HALO(.device = true, .name = "faces"));
    void *word = plan.args.state;
    comm_t *split;
    comm_request_t *sum, *another;
    OK(comm_split(family, 0, 0, &split));
    OK(comm_cuda_declare_allreduce(split, word, word, 1, COMM_UINT32, COMM_SUM, plan.stream, &sum));

    if (comm_rank(comm) == 0)
        OK(comm_start(sum));
    FAILS(comm_cuda_declare_allreduce(family, word, word, 1, COMM_UINT32, COMM_SUM, plan.stream, &another),
          COMM_ERR_MISMATCH, "started so far");
    if (comm_rank(comm) == 1)
        OK(comm_start(sum));
    OK(comm_wait(sum));

    int status = comm_rank(comm) ? comm_start(sum) : comm_halo_start(plan.halo, plan.args.field);
    if (status == COMM_OK)
        status = comm_rank(comm) ? comm_wait(sum) : comm_halo_wait(plan.halo);
    FAILS(status, COMM_ERR_MISMATCH, "in one order");
    CHECK(strstr(comm_error(), "\"faces\"") && strstr(comm_error(), "allreduce"), "%s", comm_error());
    await_all_ranks(comm);
    OK(comm_request_free(sum));
    OK(comm_free(split));
    stamper_close(&plan);
    OK(comm_finalize(family));
}

/* The plan's and the sum's communicators differ, and NCCL may deadlock if their operations run at the same time. The
 * last rank is late, so that the others' first operation is still running when their second one could start. */
static void overlap_a_plan_with_a_sum(comm_t *comm)
{
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true));
    int *value = copied_to_device(comm, &(int){1}, sizeof *value);
    cudaStream_t stream = new_stream(comm);
    comm_t *split;
    comm_request_t *sum;
    OK(comm_split(comm, 0, 0, &split));
    OK(comm_cuda_declare_allreduce(split, value, value, 1, COMM_INT32, COMM_SUM, stream, &sum));
    if (comm_rank(comm) == comm_size(comm) - 1)
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    stamper_launch(&stamper);
    OK(comm_start(sum));
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    OK(comm_halo_wait(stamper.halo));
    OK(comm_wait(sum));
    OK(comm_cuda_synchronize(comm, stream));
    stamper_check(&stamper, 1);
    int *total = copied_to_host(comm, value, sizeof *value);
    CHECK(*total == comm_size(comm), "%d", *total);
    free(total);
    OK(comm_request_free(sum));
    OK(comm_free(split));
    stamper_close(&stamper);
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(value));
}

CONFORMANCE(gpu_nccl, operations_of_two_communicators_run_one_after_another)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), overlap_a_plan_with_a_sum);
}

/* The host sits in CUDA's own wait, which only an abort can end. */
static void wait_for_an_absent_rank(comm_t *comm)
{
    if (comm_size(comm) == 1) {
        printf("skipped %s: it needs two GPUs\n", conformance_current);
        return;
    }
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true, .name = "alone"));
    if (comm_rank(comm) == 0) {
        stamper_round(&stamper);
        CUDA(cudaStreamSynchronize(stamper.stream));
        FAILS(comm_halo_wait(stamper.halo), COMM_ERR_TIMEOUT, "\"alone\", route nccl: timed out");
    } else {
        nanosleep(&(struct timespec){.tv_sec = 2}, NULL);
    }
    stamper_close(&stamper);
}

CONFORMANCE(gpu_nccl, a_timeout_ends_in_a_sentence, .min_ranks = 2)
{
    run_on_nccl(comm, COMM_OPTIONS(.timeout = 1.5), wait_for_an_absent_rank);
}
