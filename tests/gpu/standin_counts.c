/* What the host asks of CUDA for a large exchange, a message on a stream, a sum and an exchange on NCCL. */
#include "comm_cuda_exact.h"
#include "device_memory.h"
#include "stamps.h"
#include "standin.h"

#define SINCE(before, member) (standin_counts().member - (before).member)

/* Along x the neighbour is on this host, and along y on another. */
CONFORMANCE_ON_PART(gpu_standin, large_faces_are_packed_beside_the_users_stream_and_those_for_other_hosts_first, 4,
                    false)
{
    comm_t *family =
        family_with(comm, 2, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON, .gpu_aware = COMM_OFF));
    int processors = 0;
    CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    for (int large = 0; large < 2; large++) {
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .site_bytes = large ? 128 * KIB : KIB));
        stamper_round(&stamper);
        stamper_launch(&stamper);
        standin_counts_t before = standin_counts();
        OK(comm_halo_start(stamper.halo, stamper.args.field));
        CHECK(SINCE(before, launches) == 1 + large && SINCE(before, urgent_launches) == 2 * large,
              "%ld launches, %ld of them urgent", SINCE(before, launches), SINCE(before, urgent_launches));
        CHECK(standin_counts().launches_at_download == before.launches + 1, "the faces for other hosts came last");
        CHECK(SINCE(before, urgent_blocks) <= 2L * processors, "%ld blocks leave no room for the user's kernel",
              SINCE(before, urgent_blocks));
        OK(comm_halo_wait(stamper.halo));
        stamper_check(&stamper, 2);
        stamper_close(&stamper);
    }
    OK(comm_finalize(family));
}

CONFORMANCE(gpu_standin, a_message_on_a_stream_leaves_the_legacy_stream_alone_and_starts_without_waiting)
{
    char *buffers = copied_to_device(comm, (char[64]){0}, 64);
    cudaStream_t stream = new_stream(comm);
    comm_request_t *ends[] = {declared_recv(comm, comm_contiguous(buffers, 32), previous_rank(comm), 0),
                              declared_send(comm, comm_contiguous(buffers + 32, 32), next_rank(comm), 0)};
    long legacy_uses = standin_counts().legacy_uses;
    for (int i = 0; i < 2; i++)
        OK(comm_cuda_request_set_stream(ends[i], stream));
    for (int round = 0; round < 3; round++) {
        standin_counts_t before = standin_counts();
        for (int i = 0; i < 2; i++)
            OK(comm_start(ends[i]));
        CHECK(SINCE(before, waits) <= 2 * (round > 0), "%ld waits",
              SINCE(before, waits)); /* it asks after the last round's copy */
        for (int i = 0; i < 2; i++)
            OK(comm_wait(ends[i]));
        CHECK(SINCE(before, copies) == 2, "%ld copies", SINCE(before, copies));
        OK(comm_cuda_synchronize(comm, stream));
    }
    CHECK(standin_counts().legacy_uses == legacy_uses, "the legacy stream was used");
    for (int i = 0; i < 2; i++)
        OK(comm_request_free(ends[i]));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(buffers));
}

static void expect_only_launches(const comm_t *comm, standin_counts_t before, long launches)
{
    CHECK(SINCE(before, launches) == launches, "%ld launches", SINCE(before, launches));
    CHECK(SINCE(before, waits) + SINCE(before, copies) + SINCE(before, allocations) + SINCE(before, legacy_uses) == 0,
          "%ld waits", SINCE(before, waits));
}

static void count_exact_sum(comm_t *comm, long launches)
{
    cudaStream_t stream = new_stream(comm);
    double *x = copied_to_device(comm, (double[]){1, 2}, 2 * sizeof *x);
    comm_cuda_exact_t *adder;
    comm_request_t *sum;
    OK(comm_cuda_exact_create(comm, stream, &adder));
    OK(comm_cuda_declare_exact_allreduce(comm, &adder, 1, COMM_DOUBLE, x, &sum));
    standin_counts_t before = standin_counts();
    OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, x, NULL, 2));
    OK(comm_start(sum));
    OK(comm_wait(sum));
    expect_only_launches(comm, before, launches);
    OK(comm_cuda_synchronize(comm, stream));
    await_all_ranks(comm);
    OK(comm_request_free(sum));
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(x));
}

CONFORMANCE(gpu_standin, an_exact_sum_is_three_launches_and_no_host_wait)
{
    comm_t *family = family_with(comm, comm_size(comm), COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    count_exact_sum(family, 3);
    OK(comm_finalize(family));
}

/* Two launches of one thread each tell the monitor when NCCL's operation begins and ends. */
static void count_on_nccl(comm_t *comm)
{
    count_exact_sum(comm, 3 + 2);
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
    stamper_launch(&stamper);
    standin_counts_t before = standin_counts();
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    OK(comm_halo_wait(stamper.halo));
    expect_only_launches(comm, before, 2 + 2);
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
}

CONFORMANCE(gpu_standin, nccl_needs_no_host_wait)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), count_on_nccl);
}
