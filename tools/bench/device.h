/* What the rows on a GPU share. */
#ifndef LATCOMM_BENCH_DEVICE_H
#define LATCOMM_BENCH_DEVICE_H

#include "bench.h"

#include <comm_cuda_exact.h>
#include <comm_kernel.h>

#define CUDA(bench, call)                                                                                              \
    do {                                                                                                               \
        cudaError_t cuda_error = (call);                                                                               \
        if (cuda_error != cudaSuccess)                                                                                 \
            bench_fail(bench, "%s: %s", #call, cudaGetErrorString(cuda_error));                                        \
    } while (0)

enum { NORM_THREADS = 256 };

typedef struct {
    const double *x;      /* aligned to 16 bytes */
    size_t count;         /* the number of doubles in x, which must be even */
    double *partial_sums; /* one for each block */
    uint32_t *blocks_done;
    double *result;
} norm_args_t;

/* An ordinary squared norm, in one launch, as a solver would write it. */
COMM_DECLARE_KERNEL(plain_norm_kernel);

#endif
