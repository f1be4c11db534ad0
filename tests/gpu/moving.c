/* Shifts, gathers and redistributions with arrays in device memory. */
#include "conformance/moving_scenario.h"
#include "device_memory.h"

enum { TRIALS = 16 };

static void *allocate(const comm_t *comm, size_t bytes)
{
    void *memory = NULL;
    CUDA(cudaMalloc(&memory, bytes));
    return memory;
}

static void copy(const comm_t *comm, void *to, const void *from, size_t bytes)
{
    CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

static void release(const comm_t *comm, void *memory)
{
    CUDA(cudaFree(memory));
}

static const other_memory_t device_memory = {allocate, copy, release};

CONFORMANCE(gpu_moving, random_shifts)
{
    for (uint64_t seed = 200; seed < 200 + TRIALS; seed++)
        try_random_shift(comm, seed, &device_memory);
}

CONFORMANCE(gpu_moving, random_gathers_and_their_sums)
{
    for (uint64_t seed = 200; seed < 200 + TRIALS; seed++)
        try_random_gather(comm, seed, &device_memory);
}

CONFORMANCE(gpu_moving, random_redistributions_with_repeats)
{
    for (uint64_t seed = 200; seed < 200 + TRIALS; seed++)
        try_random_redistribution(comm, seed, &device_memory);
}

CONFORMANCE(gpu_moving, takes_more_pieces_than_a_launch_has_arguments)
{
    enum { SITES = 100 };
    int first = SITES * comm_rank(comm), sites = SITES * comm_size(comm), values[SITES];
    for (int i = 0; i < SITES; i++)
        values[i] = first + i;
    int *from = copied_to_device(comm, values, sizeof values), *to = allocate(comm, sizeof values);
    comm_piece_t held = COMM_PIECE(.origin = {first}, .extent = {SITES}, .base = from), wanted[SITES];
    for (int i = 0; i < SITES; i++)
        wanted[i] = COMM_PIECE(.origin = {sites - 1 - first - i}, .extent = {1}, .base = to + i);
    comm_request_t *mirror = NULL;
    OK(comm_declare_redistribution(comm,
                                   &COMM_REDISTRIBUTION(.ndim = 1, .lattice = {sites}, .site_bytes = sizeof(int),
                                                        .held = &held, .held_count = 1, .wanted = wanted,
                                                        .wanted_count = SITES),
                                   &mirror, NULL));
    FAILS(comm_request_rebind_fields(mirror, (void *[]){values}, 1, NULL, 0), COMM_ERR_ARGUMENT,
          "from[0] is host memory, but this redistribution was declared for device memory");
    OK(comm_start(mirror));
    finish_request(comm, mirror);
    copy(comm, values, to, sizeof values);
    for (int i = 0; i < SITES; i++)
        CHECK(values[i] == sites - 1 - first - i, "site %d is %d", i, values[i]);
    release(comm, from);
    release(comm, to);
}
