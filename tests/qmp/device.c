/* libqmp with buffers in device memory, on a GPU that the program chooses only after QMP has started. */
#include "cases.h"

#include <cuda_runtime_api.h>
#include <stdio.h>

static unsigned char *on_device(size_t bytes, int seed)
{
    void *device = NULL;
    unsigned char *host = patterned(bytes, seed);
    CHECK(cudaMalloc(&device, bytes) == cudaSuccess &&
          cudaMemcpy(device, host, bytes, cudaMemcpyDefault) == cudaSuccess);
    free(host);
    return device;
}

/* Frees the device memory. */
static unsigned char *back_on_host(unsigned char *device, size_t bytes)
{
    unsigned char *host = patterned(bytes, 0);
    CHECK(cudaMemcpy(host, device, bytes, cudaMemcpyDefault) == cudaSuccess && cudaFree(device) == cudaSuccess);
    return host;
}

static QMP_msgmem_t describe(unsigned char *base, size_t bytes, int shape)
{
    return shape == 0   ? QMP_declare_msgmem(base, bytes)
           : shape == 1 ? QMP_declare_strided_msgmem(base, 16, (int)(bytes / 32), 32)
                        : QMP_declare_indexed_msgmem(base, (int[]){3, 1, 7}, (int[]){0, 9, 20}, 8, 3);
}

static bool is_sent(size_t index, int shape)
{
    size_t word = index / 8;
    return shape == 0 || (shape == 1 ? index % 32 < 16 : word < 3 || word == 9 || (word >= 20 && word < 27));
}

CASE(device, ALONE)
{
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) {
        puts("there is no GPU");
        QMP_finalize_msg_passing();
        exit(77);
    }
    CHECK(cudaSetDevice(count - 1 - node % count) == cudaSuccess);
    for (int i = 0; i < 8; i++) {
        int shape = i < 6 ? i % 3 : 0;
        size_t bytes = i < 6 ? 4096 : 5 << 20;
        unsigned char *sent = on_device(bytes, node), *received = on_device(bytes, 99);
        pass_on(describe(sent, bytes, shape), describe(received, bytes, shape));
        unsigned char *got = back_on_host(received, bytes);
        for (size_t at = 0; at < bytes; at++)
            CHECK(got[at] == pattern_at(at, is_sent(at, shape) ? previous : 99));
        free(got);
        free(back_on_host(sent, bytes));
    }
    unsigned char *value = on_device(sizeof(double), 0);
    CHECK(cudaMemcpy(value, &(double){1}, sizeof(double), cudaMemcpyDefault) == cudaSuccess);
    OK(QMP_sum_double_array((double *)(void *)value, 1));
    double *sum = (double *)(void *)back_on_host(value, sizeof *sum);
    CHECK(*sum == nodes);
    free(sum);
}
