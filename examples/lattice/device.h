/* What the solver keeps on a GPU. */
#ifndef LATTICE_DEVICE_H
#define LATTICE_DEVICE_H

#include "device_kernels.h"
#include "solver.h"

#include <comm_cuda_exact.h>

enum { THREADS = 128, MOST_ARRAYS = 24 };

typedef struct device {
    processor_t processor;
    cudaStream_t stream;
    comm_cuda_exact_t *adder;
    bool norm_queued;
    /* This rank's part of the squared norm of the field that `combine` last wrote. It is out of date while
     * `norm_queued` is set, since the terms are then still in `adder`. */
    comm_exact_t norm;
    stencil_t stencil;
    site_list_t face[NDIM][SIDES], interior, boundary;
    int32_t largest_face;
    spinor_t *x, *b;
    /* With --graph: */
    scalars_t *scalars, *seen; /* `scalars` is on the GPU, and `seen` is the host's pinned copy of it */
    comm_cuda_exact_t *graph_adder;
    comm_request_t *sum_r2, *sum_p2;
    cudaGraphExec_t iterations;
    void *arrays[MOST_ARRAYS];
    int array_count;
} device_t;

static inline int cuda_status(const char *doing, cudaError_t error)
{
    if (error == cudaSuccess)
        return COMM_OK;
    return comm_fail(COMM_ERR_DEVICE, "CUDA failed while %s: %s", doing, cudaGetErrorString(error));
}

static inline unsigned blocks_for(int32_t sites)
{
    return (unsigned)(((int64_t)sites + THREADS - 1) / THREADS);
}

static inline int launch(const device_t *device, const void *kernel, unsigned blocks, const void *args)
{
    if (blocks == 0)
        return COMM_OK;
    return cuda_status("launching a kernel", comm_kernel_launch(kernel, blocks, THREADS, args, device->stream));
}

/* Collective over the job. Captures the solver's iterations in a CUDA graph. The solver's fields must already be
 * allocated. */
int graph_create(job_t *job, solver_t *solver);
void graph_free(device_t *device);

/* Replays the graph until the iterations end. With --graph, it serves as `iterate` in processor_t. */
int graph_iterate(solver_t *solver, spinor_t *x, double goal, int *iterations);

#endif
