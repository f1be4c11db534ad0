/* Checking users' pointers, the pool of pinned memory, and strided copies. */
#include "core/family.h"
#include "device/copy_kernel.h"
#include "device/gpu.h"

enum { SMALLEST_CLASS = 12 };

int lc_gpu_admit(const comm_t *comm, const char *call, const void *pointer, enum cudaMemoryType *type)
{
    struct cudaPointerAttributes attributes;
    LC_CUDA(comm, call, cudaPointerGetAttributes(&attributes, pointer));
    if (type)
        *type = attributes.type;
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != lc_gpu(comm)->self.ordinal)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%p is on device %d, but this rank's is %d", pointer,
                       attributes.device, lc_gpu(comm)->self.ordinal);
    return COMM_OK;
}

int lc_gpu_admit_to_kernels(const comm_t *comm, const char *call, const char *user, const void *pointer)
{
    enum cudaMemoryType type = cudaMemoryTypeUnregistered;
    COMM_TRY(lc_gpu_admit(comm, call, pointer, &type));
    if (type == cudaMemoryTypeUnregistered && !lc_gpu(comm)->reaches_pageable)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the %s is on the GPU, but %p is host memory that isn't pinned",
                       user, pointer);
    return COMM_OK;
}

bool lc_backend_may_keep_buffers(const comm_t *comm)
{
    return !lc_has_thread_ranks(comm);
}

static int order_of(size_t bytes)
{
    return bytes <= (size_t)1 << SMALLEST_CLASS ? SMALLEST_CLASS : 64 - __builtin_clzll(bytes - 1);
}

int lc_gpu_take_pinned(comm_t *comm, const char *call, size_t bytes, void **memory)
{
    if (!lc_gpu(comm))
        COMM_TRY(lc_gpu_require(comm, call));
    lc_gpu_t *gpu = lc_gpu(comm);
    int order = order_of(bytes);
    bool pooled = order < LC_PINNED_CLASSES;
    if (pooled && gpu->pinned[order]) {
        *memory = gpu->pinned[order];
        gpu->pinned[order] = *(void **)*memory;
        return COMM_OK;
    }
    void *made = NULL;
    bytes = pooled ? (size_t)1 << order : bytes;
    cudaError_t error = LC_BESIDE_CAPTURE(cudaHostAlloc(&made, bytes, cudaHostAllocPortable | cudaHostAllocMapped));
    COMM_TRY(lc_cuda_status(comm, call, error, "cudaHostAlloc"));
    *memory = made;
    return COMM_OK;
}

/* cudaFreeHost waits for all work on the GPU. So a block is kept in the pool for reuse, unless it is over 128 MiB. */
void lc_gpu_give_pinned(comm_t *comm, void *memory, size_t bytes)
{
    lc_gpu_t *gpu = lc_gpu(comm);
    int order = order_of(bytes);
    if (memory && order < LC_PINNED_CLASSES) {
        *(void **)memory = gpu->pinned[order];
        gpu->pinned[order] = memory;
    } else if (memory) {
        lc_cuda_worked(LC_BESIDE_CAPTURE(cudaFreeHost(memory)));
    }
}

void lc_gpu_free_pinned(lc_gpu_t *gpu)
{
    for (int order = 0; order < LC_PINNED_CLASSES; order++) {
        while (gpu->pinned[order]) {
            void *memory = gpu->pinned[order];
            gpu->pinned[order] = *(void **)memory;
            lc_cuda_worked(LC_BESIDE_CAPTURE(cudaFreeHost(memory)));
        }
    }
}

int lc_gpu_queue_copy(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest,
                      cudaStream_t stream)
{
    int64_t run = (int64_t)nest->run;
    for (int i = 0; i < nest->loops; i++)
        run = nest->extent[i] ? run : 0;
    if (run == 0)
        return COMM_OK;
    int inner = 0;
    for (; inner < nest->loops; run *= nest->extent[inner++])
        if (nest->extent[inner] > 1 && (nest->to_stride[inner] != run || nest->from_stride[inner] != run))
            break;
    lc_copy_args_t args = {.to = to, .from = from};
    lc_walk_add(&args.walk, run, 1, 1);
    for (int i = inner; i < nest->loops; i++)
        lc_walk_add(&args.walk, nest->extent[i], nest->to_stride[i], nest->from_stride[i]);

    if (args.walk.loops == 1) {
        LC_CUDA(comm, call, cudaMemcpyAsync(to, from, (size_t)run, cudaMemcpyDefault, stream));
        return COMM_OK;
    }
    COMM_TRY(lc_gpu_admit(comm, call, to, NULL));
    if (!nest->from_peer)
        COMM_TRY(lc_gpu_admit(comm, call, from, NULL));
    unsigned tiles = (unsigned)((args.walk.count - 1) / LC_TILE_BYTES + 1);
    return lc_gpu_launch(comm, call, lc_copy_kernel(), tiles, LC_TILE_THREADS, &args, stream);
}
