/* Plans on the GPU: stream order, routes, graphs and time limits. */
#include "device_memory.h"
#include "stamps.h"

#define ONE_HOST comm_size(comm)

static comm_route_kind_t direct_route(const comm_t *comm, uint32_t peer)
{
    bool same_process = (int)peer == comm_rank(comm) || strcmp(comm_backend_name(comm), "single") == 0;
    return same_process ? COMM_ROUTE_DEVICE : COMM_ROUTE_IPC;
}

static void run_rounds(comm_t *comm, comm_halo_options_t options, uint32_t rounds, uint64_t delay)
{
    stamper_t stamper = stamper_open(comm, options);
    stamper.args.delay_nanoseconds = comm_rank(comm) == comm_size(comm) / 2 ? delay : 0;
    for (uint32_t round = 0; round < rounds; round++)
        stamper_round(&stamper);
    stamper_check(&stamper, rounds);
    stamper_close(&stamper);
}

CONFORMANCE(gpu_halo, slow_kernel_sees_old_ghosts_and_sends_new_faces)
{
    for (int variant = 0; variant < 4; variant++)
        run_rounds(
            comm, COMM_HALO(.device = variant < 2, .ghosts = variant % 2 ? COMM_GHOSTS_FIXED : COMM_GHOSTS_ALTERNATING),
            4, 2000000);
}

static void stamp_on_mixed_routes(comm_t *comm, uint32_t rounds)
{
    comm_t *family = family_with(comm, 2, COMM_OPTIONS(.gpu_aware = COMM_OFF));
    stamper_t stamper = stamper_open(family, COMM_HALO(.device = true));
    CHECK(stamper_route(&stamper, 0).kind == direct_route(comm, stamper.args.owners[0]), "along x");
    CHECK(stamper_route(&stamper, 2).kind == COMM_ROUTE_STAGED, "along y");
    for (uint32_t round = 0; round < rounds; round++) {
        stamper.args.delay_nanoseconds = comm_rank(comm) == 1 && round % 50 == 7 ? 500000 : 0;
        stamper_round(&stamper);
    }
    stamper_check(&stamper, rounds);
    stamper_close(&stamper);
    OK(comm_finalize(family));
}

CONFORMANCE_ON_PART(gpu_halo, stamps_on_mixed_routes, 4, false)
{
    stamp_on_mixed_routes(comm, 100);
}

CONFORMANCE_ON_PART(gpu_halo, ten_thousand_stamps_on_mixed_routes, 4, true)
{
    stamp_on_mixed_routes(comm, 10000);
}

/* The switch is off on one rank alone, and its neighbours must follow. */
CONFORMANCE(gpu_halo, routes_and_their_switches)
{
    for (int off = 0; off < 2; off++) {
        comm_switch_t mine = off && comm_rank(comm) == 0 ? COMM_OFF : COMM_ON;
        comm_t *family = family_with(comm, ONE_HOST, COMM_OPTIONS(.device_copy = mine, .cuda_ipc = mine));
        stamper_t stamper = stamper_open(family, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED));
        bool all_direct = true;
        for (int face = 0; face < STAMP_FACES; face++) {
            uint32_t peer = stamper.args.owners[face];
            bool staged = off && (comm_rank(comm) == 0 || peer == 0);
            comm_route_t route = stamper_route(&stamper, face), tried;
            OK(comm_cuda_route(family, (int)peer, &tried));
            CHECK(route.kind == (staged ? COMM_ROUTE_STAGED : direct_route(comm, peer)) && tried.kind == route.kind,
                  "%s: %s", comm_route_name(route.kind), route.reason);
            CHECK(staged == (strstr(route.reason, "is off") != NULL), "%s", route.reason);
            all_direct &= !staged;
        }
        CHECK(comm_cuda_halo_can_capture(stamper.halo, NULL) == all_direct, "the host drives staged messages");
        stamper_round(&stamper);
        stamper_check(&stamper, 1);
        stamper_close(&stamper);
        OK(comm_finalize(family));
    }
}

static void exchange_large_faces(comm_t *comm)
{
    for (int variant = 0; variant < 4; variant++) {
        comm_switch_t direct = variant == 0 ? COMM_ON : COMM_OFF;
        comm_t *family = family_with(comm, ONE_HOST,
                                     COMM_OPTIONS(.device_copy = direct, .cuda_ipc = direct,
                                                  .shm = variant == 2 ? COMM_OFF : COMM_ON,
                                                  .verify = variant == 3 ? COMM_ON : COMM_OFF));
        run_rounds(family, COMM_HALO(.device = true, .site_bytes = 1100004, .ghosts = COMM_GHOSTS_FIXED), 2, 0);
        OK(comm_finalize(family));
    }
}

CONFORMANCE(gpu_halo, faces_of_many_chunks_and_tiles)
{
    run_on_part(comm, 2, exchange_large_faces);
}

/* Odd numbers of replays stand between ordinary exchanges, so that a count on the host would go wrong. */
static void replay_graphs(comm_t *comm)
{
    enum { TURNS = 3, REPLAYS = 7 };
    for (int variant = 0; variant < 3; variant++) {
        stamper_t stamper =
            stamper_open(comm, COMM_HALO(.device = true, .ghosts = COMM_GHOSTS_FIXED, .corners = variant == 1 ? 2 : 0,
                                         .schedule = variant == 1 ? COMM_STAGED : COMM_DIRECT,
                                         .site_bytes = variant == 2 ? 128 << 10 : 0));
        const char *reason;
        CHECK(comm_cuda_halo_can_capture(stamper.halo, &reason), "%s", reason);
        cudaGraphExec_t executable = stamper_capture_round(&stamper);
        OK(comm_halo_select(stamper.halo, COMM_FACE(0, +1)));
        OK(comm_halo_select(stamper.halo, COMM_ALL_FACES));
        await_all_ranks(comm);
        int turns = variant == 2 ? 1 : TURNS;
        for (int turn = 0; turn < turns; turn++) {
            for (int replay = 0; replay < REPLAYS; replay++)
                CUDA(cudaGraphLaunch(executable, stamper.stream));
            stamper_round(&stamper);
        }
        stamper_check(&stamper, (uint32_t)turns * (REPLAYS + 1));
        CUDA(cudaGraphExecDestroy(executable));
        stamper_close(&stamper);
    }
}

static void replay_graphs_directly(comm_t *comm)
{
    comm_t *family = family_with(comm, ONE_HOST, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    replay_graphs(family);
    OK(comm_finalize(family));
}

CONFORMANCE(gpu_halo, graphs_replay)
{
    run_with_few_sharers(comm, replay_graphs_directly);
}

CONFORMANCE(gpu_nccl, graphs_replay)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), replay_graphs);
}

CONFORMANCE(gpu_halo, capture_is_refused_with_a_reason)
{
    comm_t *family = family_with(comm, ONE_HOST, COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
    for (int staged = 0; staged < 2; staged++) {
        stamper_t stamper =
            stamper_open(family, COMM_HALO(.device = !staged, .ghosts = staged ? COMM_GHOSTS_FIXED : 0));
        const char *reason;
        cudaGraph_t graph;
        CHECK(!comm_cuda_halo_can_capture(stamper.halo, &reason) && strstr(reason, staged ? "staged" : "alternate"),
              "%s", reason);
        CUDA(cudaStreamBeginCapture(stamper.stream, cudaStreamCaptureModeThreadLocal));
        FAILS(comm_halo_start(stamper.halo, stamper.args.field), COMM_ERR_STATE, reason);
        CUDA(cudaStreamEndCapture(stamper.stream, &graph));
        CUDA(cudaGraphDestroy(graph));
        await_all_ranks(comm);
        stamper_round(&stamper);
        stamper_check(&stamper, 1);
        stamper_close(&stamper);
    }
    OK(comm_finalize(family));
}

/* Later stages wait for peers, and must not hold up the other plan's start on the same stream. */
CONFORMANCE(gpu_halo, plans_on_one_stream_start_in_any_order)
{
    comm_halo_options_t options = COMM_HALO(.device = true, .corners = 2, .schedule = COMM_STAGED);
    stamper_t plans[] = {stamper_open(comm, options), stamper_open(comm, options)};
    CUDA(cudaStreamDestroy(plans[1].stream));
    plans[1].stream = plans[0].stream;
    OK(comm_cuda_halo_set_stream(plans[1].halo, plans[1].stream));
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 2; i++) {
            stamper_t *plan = &plans[(i + comm_rank(comm)) % 2];
            stamper_launch(plan);
            OK(comm_halo_start(plan->halo, plan->args.field));
            if (round % 2) /* as cudaFree does, or the first launch of a kernel */
                CUDA(cudaDeviceSynchronize());
        }
        for (int i = 0; i < 2; i++)
            OK(comm_halo_wait(plans[(i + comm_rank(comm)) % 2].halo));
    }
    stamper_check(&plans[0], 4);
    stamper_check(&plans[1], 4);
    plans[1].stream = NULL;
    stamper_close(&plans[1]);
    stamper_close(&plans[0]);
}

static void stamp_on_the_default_stream(comm_t *comm)
{
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true));
    CUDA(cudaStreamDestroy(stamper.stream));
    stamper.stream = NULL;
    OK(comm_cuda_halo_set_stream(stamper.halo, NULL));
    for (int round = 0; round < 20; round++)
        stamper_round(&stamper);
    stamper_check(&stamper, 20);
    stamper_close(&stamper);
}

CONFORMANCE(gpu_halo, ranks_may_all_use_the_default_stream)
{
    stamp_on_the_default_stream(comm);
}

/* With two GPUs, the ranks of each then lie on a diagonal of the grid. */
CONFORMANCE_ON_PART(gpu_halo, sharers_need_not_be_neighbours, 4, false)
{
    comm_t *reordered;
    OK(comm_split(comm, 0, comm_rank(comm) ^ comm_rank(comm) >> 1, &reordered));
    stamp_on_the_default_stream(reordered);
    OK(comm_free(reordered));
}

CONFORMANCE(gpu_halo, pageable_memory_and_disagreement_are_refused)
{
    stamper_t stamper = stamper_open(comm, COMM_HALO(.device = true));
    char pageable[64];
    int device, reaches_pageable;
    CUDA(cudaGetDevice(&device));
    CUDA(cudaDeviceGetAttribute(&reaches_pageable, cudaDevAttrPageableMemoryAccess, device));
    if (!reaches_pageable)
        FAILS(comm_halo_start(stamper.halo, pageable), COMM_ERR_ARGUMENT, "host memory");
    stamper_round(&stamper);
    stamper_check(&stamper, 1);
    stamper_close(&stamper);
    if (comm_size(comm) == 1)
        return;
    FAILS(stamper_try_open(&stamper, comm, COMM_HALO(.device = comm_rank(comm) == 0)), COMM_ERR_MISMATCH, "device");
    stamper_close(&stamper);
}

/* One double on each rank of a ring. The address of the first round is used again in the second. */
static void keep_an_address(comm_t *comm, bool send_buffers)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {1}, .site_bytes = 8, .device = true, .send_buffers = send_buffers),
                        &halo));
    double site = 1, *field = copied_to_device(comm, &site, sizeof site), *kept = NULL;
    for (int round = 1; round <= 2; round++) {
        if (send_buffers) {
            kept = kept ? kept : comm_halo_send_buffer(halo, 0, COMM_FACE(0, -1));
            CUDA(cudaMemcpy(kept, field, sizeof site, cudaMemcpyDefault));
        }
        OK(comm_halo_start(halo, send_buffers ? NULL : field));
        OK(comm_halo_wait(halo));
        double *ghost = comm_halo_ghost(halo, 0, COMM_FACE(0, +1)), seen;
        kept = kept ? kept : ghost;
        CUDA(cudaMemcpy(&seen, send_buffers ? ghost : kept, sizeof seen, cudaMemcpyDefault));
        CHECK(round == 1 ? seen == site : __builtin_isnan(seen), "%g in round %d", seen, round);
    }
    OK(comm_halo_start(halo, send_buffers ? NULL : field));
    OK(comm_halo_wait_faces(halo, COMM_ALL_FACES));
    OK(comm_barrier(comm));
    OK(comm_halo_abandon(halo));
    CUDA(cudaFree(field));
    OK(comm_grid_free(grid));
}

CONFORMANCE(gpu_halo, checking_exposes_a_kept_address_and_a_plan_is_abandoned)
{
    comm_t *family = family_with(comm, ONE_HOST, COMM_OPTIONS(.verify = COMM_ON));
    keep_an_address(family, false);
    keep_an_address(family, true);
    OK(comm_finalize(family));
}
