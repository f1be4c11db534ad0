#include "stamps.h"

#include "device_memory.h"

#include <stdio.h>

int stamper_try_open(stamper_t *stamper, comm_t *comm, comm_halo_options_t options)
{
    int across = comm_size(comm) % 2 ? 1 : 2;
    *stamper = (stamper_t){.comm = comm, .args.rank = (uint32_t)comm_rank(comm)};
    OK(comm_grid_create(comm,
                        &COMM_GRID(.ndim = 2, .dims = {across, comm_size(comm) / across}, .order = COMM_X_FASTEST,
                                   .loopback = {true, true}),
                        &stamper->grid));
    options.local[0] = options.local[1] = 2;
    options.site_bytes = options.site_bytes ? options.site_bytes : 16;
    stamper->args.site_words = (uint32_t)(options.site_bytes / sizeof(uint32_t));
    stamper->args.face_words = 2 * stamper->args.site_words;
    for (int face = 0; face < STAMP_FACES; face++) {
        int coords[2], owner, d = face / 2, extent = d ? comm_size(comm) / across : across;
        memcpy(coords, comm_grid_coords(stamper->grid), sizeof coords);
        coords[d] = (coords[d] + (face % 2 ? 1 : extent - 1)) % extent;
        OK(comm_grid_rank_of(stamper->grid, coords, &owner));
        stamper->args.owners[face] = (uint32_t)owner;
    }
    return comm_halo_create(stamper->grid, &options, &stamper->halo);
}

stamper_t stamper_open(comm_t *comm, comm_halo_options_t options)
{
    stamper_t stamper;
    OK(stamper_try_open(&stamper, comm, options));
    struct cudaFuncAttributes attributes;
    void *field = NULL;
    CUDA(cudaFuncGetAttributes(&attributes, stamp_kernel()));
    CUDA(cudaMalloc(&field, 2 * sizeof(uint32_t) * stamper.args.face_words));
    stamper.args.field = field;
    stamper.args.state = copied_to_device(comm, &(stamp_state_t){0}, sizeof(stamp_state_t));
    stamper.stream = new_stream(comm);
    OK(comm_cuda_halo_set_stream(stamper.halo, stamper.stream));
    await_all_ranks(comm);
    return stamper;
}

void stamper_launch(stamper_t *stamper)
{
    comm_t *comm = stamper->comm;
    for (int face = 0; face < STAMP_FACES; face++)
        stamper->args.ghosts[face] = comm_halo_ghost(stamper->halo, 0, 1U << face);
    CUDA(comm_kernel_launch(stamp_kernel(), 1, 32, &stamper->args, stamper->stream));
}

void stamper_round(stamper_t *stamper)
{
    comm_t *comm = stamper->comm;
    stamper_launch(stamper);
    OK(comm_halo_start(stamper->halo, stamper->args.field));
    OK(comm_halo_wait(stamper->halo));
}

void stamper_check(stamper_t *stamper, uint32_t rounds)
{
    comm_t *comm = stamper->comm;
    stamper_launch(stamper);
    OK(comm_cuda_halo_synchronize(stamper->halo));
    stamp_state_t *state = copied_to_host(comm, stamper->args.state, sizeof *state);
    CHECK(state->round == rounds + 1 && state->wrong == 0, "%u stale or early words in %u rounds", state->wrong,
          state->round - 1);
    free(state);
}

void stamper_close(stamper_t *stamper)
{
    comm_t *comm = stamper->comm;
    await_all_ranks(comm);
    OK(comm_halo_free(stamper->halo));
    OK(comm_grid_free(stamper->grid));
    if (stamper->stream)
        CUDA(cudaStreamDestroy(stamper->stream));
    CUDA(cudaFree(stamper->args.field));
    CUDA(cudaFree(stamper->args.state));
}

comm_route_t stamper_route(const stamper_t *stamper, int face)
{
    comm_t *comm = stamper->comm;
    comm_route_t route;
    OK(comm_halo_route(stamper->halo, 1U << face, &route));
    return route;
}

comm_t *family_with(comm_t *comm, int ranks_per_host, comm_options_t options)
{
    comm_t *family;
    options.ranks_per_host = ranks_per_host;
    options.verify = options.verify ? options.verify : COMM_OFF;
    options.shm = options.shm ? options.shm : COMM_ON;
    OK(comm_clone(comm, &options, &family));
    return family;
}

void run_on_part(comm_t *comm, int ranks, void (*run)(comm_t *comm))
{
    comm_t *part;
    OK(comm_split(comm, comm_rank(comm) < ranks ? 0 : COMM_NO_COLOR, 0, &part));
    if (part)
        run(part);
    OK(comm_free(part));
}

static int ranks_with_own_gpus(const comm_t *comm)
{
    for (int rank = 1; rank < comm_size(comm); rank++) {
        comm_cuda_device_t mine, other;
        OK(comm_cuda_device(comm, rank, &mine));
        for (int before = 0; before < rank; before++) {
            OK(comm_cuda_device(comm, before, &other));
            if (strcmp(mine.uuid, other.uuid) == 0)
                return rank;
        }
    }
    return comm_size(comm);
}

void run_with_few_sharers(comm_t *comm, void (*run)(comm_t *comm))
{
    run_on_part(comm, 2 * ranks_with_own_gpus(comm), run);
}

void run_on_nccl(comm_t *comm, comm_options_t options, void (*run)(comm_t *comm))
{
    comm_t *part;
    OK(comm_split(comm, comm_rank(comm) < ranks_with_own_gpus(comm) ? 0 : COMM_NO_COLOR, 0, &part));
    if (!part)
        return;
    options.nccl = options.loopback = COMM_ON;
    options.device_copy = options.gpu_aware = COMM_OFF;
    comm_t *family = family_with(part, 1, options);
    stamper_t trial;
    OK(stamper_try_open(&trial, family, COMM_HALO(.device = true)));
    comm_route_t route = stamper_route(&trial, 0);
    stamper_close(&trial);
    if (!strstr(route.reason, "can't load NCCL"))
        run(family);
    else if (comm_rank(comm) == 0)
        printf("skipped %s: %s\n", conformance_current, route.reason);
    OK(comm_finalize(family));
    OK(comm_free(part));
}

void ignore_warning(const char *line, void *arg)
{
    (void)line, (void)arg;
}

cudaStream_t new_stream(const comm_t *comm)
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void sleep_a_little(void *unused)
{
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

void delay_stream(const comm_t *comm, cudaStream_t stream)
{
    CUDA(cudaLaunchHostFunc(stream, sleep_a_little, NULL));
}

cudaGraphExec_t end_capture(comm_t *comm, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority));
    CUDA(cudaGraphDestroy(graph));
    await_all_ranks(comm);
    return executable;
}

cudaGraphExec_t stamper_capture_round(stamper_t *stamper)
{
    comm_t *comm = stamper->comm;
    CUDA(cudaStreamBeginCapture(stamper->stream, cudaStreamCaptureModeThreadLocal));
    stamper_round(stamper);
    return end_capture(comm, stamper->stream);
}
