/* What only the stand-in can show: the calls that are made, and what happens when they fail. */
#include "comm_backend.h"
#include "device_memory.h"
#include "stamps.h"
#include "standin.h"

static comm_t *direct_family(comm_t *comm)
{
    return family_with(comm, comm_size(comm), COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
}

static int current_device(comm_t *comm)
{
    int device;
    CUDA(cudaGetDevice(&device));
    return device;
}

static void restore_thread(comm_t *comm, int device)
{
    standin_restart_thread(NULL);
    CUDA(cudaSetDevice(device));
}

CONFORMANCE(gpu_standin, an_exchange_is_two_launches_and_no_host_wait)
{
    comm_t *family = direct_family(comm);
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
    comm_cuda_device_t device;
    OK(comm_cuda_device(family, comm_rank(comm), &device));
    stamper_launch(&stamper);
    standin_counts_t before = standin_counts();
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    CHECK(standin_counts().launches == before.launches + 1, "to pack");
    OK(comm_halo_wait(stamper.halo));
    standin_counts_t after = standin_counts();
    CHECK(after.launches <= before.launches + 2 + (device.sharers > 1), "%ld", after.launches - before.launches);
    CHECK(after.waits == before.waits && after.copies == before.copies && after.allocations == before.allocations,
          "%ld waits", after.waits - before.waits);
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

/* A block on every processor could keep out the kernel of another stream that a neighbour is waiting for. */
CONFORMANCE_ON_PART(gpu_standin, waiting_blocks_leave_processors_free, 1, false)
{
    comm_t *family = direct_family(comm);
    struct cudaDeviceProp properties;
    CUDA(cudaGetDeviceProperties(&properties, current_device(comm)));
    size_t a_tile_each = (size_t)properties.multiProcessorCount * (16 << 10);
    stamper_t stamper = stamper_open(
        family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED, .site_bytes = a_tile_each / STAMP_FACES / 2));
    stamper_launch(&stamper);
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    long before = standin_counts().launches;
    OK(comm_halo_wait(stamper.halo));
    CHECK(standin_counts().launches == before + 2, "one block waits, and then all unpack");
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

CONFORMANCE_ON_PART(gpu_standin, staging_is_in_few_chunks_and_needs_no_blocking_copy, 1, false)
{
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.device_copy = COMM_OFF));
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .site_bytes = 3 * MIB / 2));
    stamper_launch(&stamper);
    standin_counts_t before = standin_counts();
    OK(comm_halo_start(stamper.halo, stamper.args.field));
    OK(comm_halo_wait(stamper.halo));
    standin_counts_t after = standin_counts();
    CHECK(after.copies - before.copies == STAMP_FACES * 3 * 2, "%ld copies", after.copies - before.copies);
    CHECK(after.pageable_copies == before.pageable_copies, "the lanes aren't pinned");
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

CONFORMANCE(gpu_standin, host_pointers_call_no_cuda_without_a_gpu)
{
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.gpu = COMM_OFF));
    long before = standin_counts().calls;
    stamper_t plan;
    OK(stamper_try_open(&plan, family, COMM_HALO(.depth = 1)));
    OK(comm_halo_start(plan.halo, (char[64]){0}));
    OK(comm_halo_wait(plan.halo));
    CHECK(pass_round(family, 5, 0) == 5 && standin_counts().calls == before, "%ld", standin_counts().calls - before);
    stamper_close(&plan);
    OK(comm_finalize(family));
}

static size_t live_bytes(comm_t *comm)
{
    await_all_ranks(comm);
    size_t bytes = standin_live_bytes();
    await_all_ranks(comm);
    return bytes;
}

CONFORMANCE(gpu_standin, memory_stays_flat)
{
    size_t before = live_bytes(comm), first = 0;
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.shm = COMM_ON));
    for (int i = 0; i < 8; i++) {
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
        size_t now = live_bytes(comm);
        first = first ? first : now;
        CHECK(now == first, "%zu bytes, and %zu at first", now, first);
        stamper_round(&stamper);
        stamper_close(&stamper);
        await_all_ranks(comm);
    }
    OK(comm_finalize(family));
    CHECK(live_bytes(comm) == before, "memory is left");
}

/* An allocation that other processes open takes at least 2 MiB. A plan has several, but shares only one. */
CONFORMANCE_ON_PART(gpu_standin, a_small_plan_takes_little_device_memory, 2, false)
{
    comm_t *family = direct_family(comm);
    size_t before = live_bytes(comm);
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
    size_t taken = live_bytes(comm) - before;
    CHECK(taken < 5 * MIB, "%zu bytes, with the peer's that are mapped", taken);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

/* As under a scheduler that gives each process one GPU, which all call device 0. */
CONFORMANCE_ON_PART(gpu_standin, both_ends_fall_back_if_one_cannot_open, 2, false)
{
    comm_cuda_device_t mine, theirs;
    bool threads = strcmp(comm_backend_name(comm), "single") == 0;
    int device = current_device(comm), count;
    CUDA(cudaGetDeviceCount(&count));
    if (!threads)
        standin_restart_thread(comm_rank(comm) % count ? "1" : "0");
    comm_t *family = direct_family(comm);
    OK(comm_cuda_device(family, comm_rank(comm), &mine));
    OK(comm_cuda_device(family, 1 - comm_rank(comm), &theirs));
    CHECK(threads || (mine.ordinal == 0 && theirs.ordinal == 0), "%d and %d", mine.ordinal, theirs.ordinal);
    CHECK(count == 1 || (strcmp(mine.uuid, theirs.uuid) != 0 && mine.sharers == 1), "%s", mine.uuid);
    CHECK(theirs.peer_access == (threads || count == 1 ? COMM_PEER_ACCESS_YES : COMM_PEER_ACCESS_UNKNOWN), "access");
    const char *calls[] = {threads ? "cudaDeviceEnablePeerAccess" : "cudaIpcOpenMemHandle", "cudaIpcGetMemHandle"};
    for (int i = 0; i < (threads ? count > 1 : 2); i++) {
        standin_fail(comm_rank(comm) == 1 ? calls[i] : NULL, 0, cudaErrorMapBufferObjectFailed);
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
        comm_route_t route = stamper_route(&stamper, 0);
        CHECK(route.kind == COMM_ROUTE_STAGED && strstr(route.reason, threads ? "peer access"
                                                                      : i     ? "export"
                                                                              : "Ipc"),
              "%s: %s", comm_route_name(route.kind), route.reason);
        CHECK(cudaGetLastError() == cudaSuccess, "a failure was left for the user to find");
        stamper_round(&stamper);
        stamper_check(&stamper, 1);
        stamper_close(&stamper);
    }
    OK(comm_finalize(family));
    restore_thread(comm, device);
}

CONFORMANCE(gpu_standin, a_choice_of_device_is_respected)
{
    int device = current_device(comm), count;
    comm_cuda_device_t mine;
    CUDA(cudaGetDeviceCount(&count));
    restore_thread(comm, 0);
    comm_t *family = direct_family(comm);
    OK(comm_cuda_device(family, comm_rank(comm), &mine));
    CHECK(mine.ordinal == 0 && mine.sharers == comm_size(comm), "device %d", mine.ordinal);
    FAILS(comm_cuda_use_device(family, count), COMM_ERR_ARGUMENT, "no device");
    OK(comm_cuda_use_device(family, count - 1));
    OK(comm_cuda_device(family, 0, &mine));
    CHECK(mine.ordinal == count - 1 && current_device(comm) == count - 1, "device %d", mine.ordinal);
    OK(comm_finalize(family));

    standin_restart_thread(count > 1 ? "1" : "0");
    family = direct_family(comm);
    OK(comm_cuda_device(family, comm_rank(comm), &mine));
    CHECK(mine.ordinal == 0 && strstr(mine.uuid, count > 1 ? "a1a1" : "a0a0"), "%s", mine.uuid);
    OK(comm_finalize(family));
    restore_thread(comm, device);
}

/* Each call that rank 0 makes fails in turn, but for its polls, whose number varies. */
CONFORMANCE(gpu_standin, a_creation_that_fails_does_so_everywhere)
{
    static const char *const calls[] = {
        "cudaMalloc",      "cudaStreamCreateWithPriority", "cudaEventCreateWithFlags", "cudaHostAlloc",
        "cudaMemcpyAsync", "cudaFuncGetAttributes"};
    size_t before = live_bytes(comm);
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.device_copy = comm_size(comm) > 2 ? COMM_ON : COMM_OFF));
    for (int c = 0; c < COUNT_OF(calls); c++) {
        for (int skipped = 0, status = -1; status != COMM_OK; skipped++) {
            stamper_t stamper;
            standin_fail(comm_rank(comm) == 0 ? calls[c] : NULL, skipped, cudaErrorUnknown);
            status = stamper_try_open(&stamper, family, COMM_HALO(.device = true));
            bool spared = standin_fail(NULL, 0, cudaSuccess);
            CHECK(status == COMM_OK ? spared || comm_rank(comm) > 0
                                    : status == COMM_ERR_DEVICE && strstr(comm_error(), calls[c]),
                  "%s after %d: %s", calls[c], skipped, comm_error());
            stamper_close(&stamper);
        }
    }
    OK(comm_finalize(family));
    CHECK(live_bytes(comm) == before, "memory is left");
}

CONFORMANCE_ON_PART(gpu_standin, a_failure_in_an_exchange_is_named_and_lasts, 1, false)
{
    static const char *const calls[] = {"cudaLaunchKernel", "cudaMemcpyAsync", "cudaEventRecord", "cudaEventQuery",
                                        "cudaStreamWaitEvent"};
    comm_t *family = family_with(comm, 1, COMM_OPTIONS(.device_copy = COMM_OFF));
    for (int i = 0; i < 2 * COUNT_OF(calls); i++) {
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
        standin_fail(calls[i / 2], i % 2 ? (i == 1 ? 1 : 6) : 0, cudaErrorUnknown);
        int status = comm_halo_start(stamper.halo, stamper.args.field);
        status = status == COMM_OK ? comm_halo_wait(stamper.halo) : status;
        CHECK(status == COMM_ERR_DEVICE && strstr(comm_error(), calls[i / 2]), "%s: %s", calls[i / 2], comm_error());
        FAILS(comm_halo_start(stamper.halo, stamper.args.field), COMM_ERR_DEVICE, calls[i / 2]);
        stamper_close(&stamper);
    }
    OK(comm_finalize(family));
}

CONFORMANCE(gpu_standin, a_plan_in_place_stays_on_the_host)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    void *on_device = NULL;
    double on_host[2] = {0};
    CUDA(cudaMalloc(&on_device, sizeof on_host));
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {2}, .site_bytes = 8, .ghosts = COMM_GHOSTS_IN_PLACE), &halo));
    FAILS(comm_halo_start(halo, on_device), COMM_ERR_ARGUMENT, "must be on the host");
    FAILS(comm_cuda_halo_set_stream(halo, NULL), COMM_ERR_ARGUMENT, "must be on the host");
    OK(comm_halo_start(halo, on_host));
    OK(comm_halo_wait(halo));
    OK(comm_halo_release(halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
    CUDA(cudaFree(on_device));
}
