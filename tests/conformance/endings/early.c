/* early POINT RANK: that rank fails at that point of a program that has messages, a plan, a collective and a clone in
 * flight, with all its buffers on the stack. With ON_GPU=1, the field and one message's buffers are device memory. */
#include "comm.h"

#include <stdlib.h>
#ifdef COMM_CUDA_STANDIN
#include <cuda_runtime_api.h>
#endif

enum { LONG = 100000, SITE_BYTES = 20000 };

/* Each call is followed by a point. */
#define STEP(call)                                                                                                     \
    do {                                                                                                               \
        COMM_TRY(call);                                                                                                \
        if (fails && points_left-- == 0)                                                                               \
            return comm_fail(COMM_ERR_STATE, "no convergence");                                                        \
    } while (0)

typedef struct {
    int point, rank;
} failure_t;

static void *placed(void *on_stack, size_t bytes)
{
    void *memory = getenv("ON_GPU") ? NULL : on_stack;
#ifdef COMM_CUDA_STANDIN
    if (!memory && cudaMalloc(&memory, bytes) != cudaSuccess)
        abort();
#endif
    (void)bytes;
    return memory;
}

static int solve(comm_t *comm, void *arg)
{
    const failure_t *failure = arg;
    bool fails = comm_rank(comm) == failure->rank;
    int points_left = failure->point, other = 1 - comm_rank(comm);
    char out[LONG] = {1}, in[LONG], in_clone[LONG], field[2 * SITE_BYTES] = {1};
    double terms[LONG / 32] = {1}, sums[LONG / 32];
    comm_t *clone;
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_request_t *requests[5];
    STEP(comm_clone(comm, NULL, &clone));
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    COMM_TRY(
        comm_halo_create(grid, &COMM_HALO(.local = {2}, .site_bytes = SITE_BYTES, .device = getenv("ON_GPU")), &halo));
    COMM_TRY(comm_declare_send(comm, comm_contiguous(placed(out, LONG), LONG), other, 0, &requests[0]));
    COMM_TRY(comm_declare_recv(comm, comm_contiguous(placed(in, LONG), LONG), other, 0, &requests[1]));
    COMM_TRY(comm_declare_send(clone, comm_contiguous(out, LONG), other, 0, &requests[2]));
    COMM_TRY(comm_declare_recv(clone, comm_contiguous(in_clone, LONG), other, 0, &requests[3]));
    STEP(comm_declare_collective(comm,
                                 &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = terms, .recv = sums,
                                                  .count = LONG / 32, .type = COMM_DOUBLE, .op = COMM_SUM),
                                 &requests[4]));
    STEP(comm_start(requests[0]));
    COMM_TRY(comm_barrier(comm)); /* so that the receive matches at its start, and can't be canceled */
    STEP(comm_start(requests[1]));
    COMM_TRY(comm_start(requests[3]));
    STEP(comm_start(requests[2]));
    STEP(comm_halo_start(halo, placed(field, sizeof field)));
    STEP(comm_start(requests[4]));
    STEP(comm_halo_wait(halo));
    STEP(comm_wait(requests[4]));
    COMM_TRY(comm_wait(requests[0]));
    STEP(comm_wait(requests[1]));
    COMM_TRY(comm_wait(requests[2]));
    STEP(comm_wait(requests[3]));
    return fails ? comm_fail(COMM_ERR_ARGUMENT, "there is no such point") : COMM_OK;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    failure_t failure = {(int)strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10)};
    return comm_run(&argc, &argv, NULL, solve, &failure);
}
