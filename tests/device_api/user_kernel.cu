/* A user's kernel against the scalar form, as a code generator would write it. */
#include "comm_device.cuh"

extern "C" __global__ void shift(const void *window, int scope, double *face, unsigned long long count, int *status)
{
    int rank = comm_scalar_rank(window), size = comm_scalar_size(window);
    comm_scalar_put(window, scope, (rank + 1) % size, 0, face, count * sizeof *face);
    comm_scalar_signal(window, scope, (rank + 1) % size, 0);
    *status = comm_scalar_wait(window, scope, (rank + size - 1) % size, 0);
    if (*status == COMM_DEVICE_OK && threadIdx.x < count)
        face[threadIdx.x] = ((const double *)comm_scalar_ghosts(window, rank))[threadIdx.x];
    comm_scalar_barrier(window, scope, 0);
}
