/* The row device_exact. It times the squared norm of an array in device memory, until the host has the result. */
#include "device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCKS_PER_PROCESSOR = 8 };

typedef struct {
    bench_t *bench;
    cudaStream_t stream;
    norm_args_t plain; /* the arguments of the baseline's kernel, whose `result` is in pinned memory */
    unsigned blocks;
    comm_cuda_exact_t *adder;
    comm_request_t *reduction;
    double expected;
} norm_t;

static void check_norm(const norm_t *norm, double found, double tolerance)
{
    if (!(fabs(found - norm->expected) <= tolerance * norm->expected))
        bench_fail(norm->bench, "a norm is %.17g, not %.17g", found, norm->expected);
}

static void add_terms(const norm_t *norm)
{
    must(norm->bench, comm_cuda_exact_add(norm->adder, COMM_TERMS_DOT, COMM_DOUBLE, norm->plain.x, norm->plain.x,
                                          norm->plain.count));
}

static void collected_step(void *state, uint64_t stamp)
{
    const norm_t *norm = state;
    comm_exact_t sum = {0};
    (void)stamp;
    add_terms(norm);
    must(norm->bench, comm_cuda_exact_collect(norm->adder, &sum));
    check_norm(norm, comm_exact_double(&sum), 0);
}

static void reduced_step(void *state, uint64_t stamp)
{
    const norm_t *norm = state;
    (void)stamp;
    *norm->plain.result = 0;
    add_terms(norm);
    must(norm->bench, comm_start(norm->reduction));
    must(norm->bench, comm_wait(norm->reduction));
    CUDA(norm->bench, cudaStreamSynchronize(norm->stream));
    check_norm(norm, *norm->plain.result, 0);
}

static void plain_step(void *state, uint64_t stamp)
{
    const norm_t *norm = state;
    (void)stamp;
    *norm->plain.result = 0;
    CUDA(norm->bench, comm_kernel_launch(plain_norm_kernel(), norm->blocks, NORM_THREADS, &norm->plain, norm->stream));
    CUDA(norm->bench, cudaStreamSynchronize(norm->stream));
    check_norm(norm, *norm->plain.result, 1e-11);
}

static void *device_doubles(const bench_t *bench, size_t count)
{
    void *memory = NULL;
    CUDA(bench, cudaMalloc(&memory, count * sizeof(double)));
    CUDA(bench, cudaMemset(memory, 0, count * sizeof(double)));
    return memory;
}

static void fill(norm_t *norm, size_t count)
{
    double *terms = bench_allocate(norm->bench, count * sizeof *terms);
    comm_exact_t sum = {0};
    fill_with_normal_deviates(terms, count);
    must(norm->bench, comm_exact_add_norm2(&sum, terms, count));
    norm->expected = comm_exact_double(&sum);
    norm->plain.x = device_doubles(norm->bench, count);
    norm->plain.count = count;
    CUDA(norm->bench, cudaMemcpy((void *)norm->plain.x, terms, count * sizeof *terms, cudaMemcpyHostToDevice));
    free(terms);
}

void bench_device_exact(bench_t *bench)
{
    static const way_t ways[] = {
        {"latcomm", OURS, collected_step}, {"on_device", PEER, reduced_step}, {"plain", BASELINE, plain_step}, {0}};
    norm_t norm = {.bench = bench};
    int device = 0, processors = 0;
    void *pinned = NULL;
    CUDA(bench, cudaGetDevice(&device));
    CUDA(bench, cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    CUDA(bench, cudaStreamCreateWithFlags(&norm.stream, cudaStreamNonBlocking));
    CUDA(bench, cudaMallocHost(&pinned, sizeof(double)));
    norm.blocks = (unsigned)processors * BLOCKS_PER_PROCESSOR;
    norm.plain = (norm_args_t){
        .partial_sums = device_doubles(bench, norm.blocks), .blocks_done = device_doubles(bench, 1), .result = pinned};
    fill(&norm, bench->quick ? 10000 : 10000000);
    CUDA(bench, cudaDeviceSynchronize());
    must(bench, comm_cuda_exact_create(bench->comm, norm.stream, &norm.adder));
    must(bench, comm_cuda_declare_exact_allreduce(bench->comm, &norm.adder, 1, COMM_DOUBLE, pinned, &norm.reduction));
    compare_ways(bench, "norm", norm.plain.count * sizeof(double), ways, &norm);
    must(bench, comm_request_free(norm.reduction));
    must(bench, comm_cuda_exact_free(norm.adder));
    CUDA(bench, cudaStreamDestroy(norm.stream));
    CUDA(bench, cudaFree((void *)norm.plain.x));
    CUDA(bench, cudaFree(norm.plain.partial_sums));
    CUDA(bench, cudaFree(norm.plain.blocks_done));
    CUDA(bench, cudaFreeHost(pinned));
}
