/* Macros for writing GPU kernels whose bodies also run on the host. latcomm's kernels are written with them, so that
 * they can be tested without a GPU. This header is no part of the API. A file that uses it is valid both as CUDA C++
 * and as C11.
 *
 *     COMM_BODY void scale(const scale_args_t *args, comm_thread_t self) { ... }
 *     COMM_KERNEL(scale_kernel, scale, scale_args_t, 0, 1)
 *
 *     COMM_DECLARE_KERNEL(scale_kernel);     // in any C or C++ file
 *     comm_kernel_launch(scale_kernel(), blocks, threads, &args, stream);
 *
 * The last two arguments of COMM_KERNEL are the bytes of shared memory for each block, and the number of phases. Each
 * thread calls the body once for each phase, and a block's threads meet at a barrier between phases. On the host,
 * blocks run one after another in any order, and so do the threads within a phase. If the number of phases is 0, each
 * thread calls the body once, and may use comm_block_sync. On the host, such a kernel needs a real CPU thread for each
 * thread of a block, which is slow. */
#ifndef COMM_KERNEL_H
#define COMM_KERNEL_H

#include <cuda_runtime_api.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef struct {
    /* These stand for blockIdx.x, gridDim.x, threadIdx.x and blockDim.x. */
    unsigned block, blocks, thread, threads;
    int phase;
    void *shared;  /* the block's shared memory, which is aligned to 16 bytes and not cleared */
    void *barrier; /* what comm_block_sync waits on when the kernel runs on the host; NULL on a GPU */
} comm_thread_t;

#ifdef __cplusplus
#define COMM_DECLARE_KERNEL(name) extern "C" const void *name(void)
#else
#define COMM_DECLARE_KERNEL(name) const void *name(void)
#endif

/* Launches a kernel on a stream. `*args` is copied, so it need not outlive the call. */
static inline cudaError_t comm_kernel_launch(const void *kernel, unsigned blocks, unsigned threads, const void *args,
                                             cudaStream_t stream)
{
    dim3 grid = {blocks, 1, 1}, block = {threads, 1, 1};
    void *pointers[] = {(void *)args};
    return cudaLaunchKernel(kernel, grid, block, pointers, 0, stream);
}

#ifdef __CUDACC__

#define COMM_BODY static __device__ __forceinline__
#define COMM_RARE_BODY static __device__ __noinline__
#define COMM_UNROLL _Pragma("unroll")
#define COMM_NO_UNROLL _Pragma("unroll 1")

/* A file may define COMM_LAUNCH_BOUNDS before it includes this header. Its value becomes the arguments of
 * __launch_bounds__ for the file's kernels. */
#ifdef COMM_LAUNCH_BOUNDS
#define COMM_GLOBAL __global__ __launch_bounds__(COMM_LAUNCH_BOUNDS)
#else
#define COMM_GLOBAL __global__
#endif

#define COMM_KERNEL(name, body, args_t, shared_bytes, phases)                                                          \
    static COMM_GLOBAL void name##_entry(const __grid_constant__ args_t args)                                          \
    {                                                                                                                  \
        __shared__ uint4 shared[(shared_bytes) / 16 + 1];                                                              \
        COMM_UNROLL for (int phase = 0; phase < ((phases) ? (phases) : 1); phase++)                                    \
        {                                                                                                              \
            if (phase)                                                                                                 \
                __syncthreads();                                                                                       \
            body(&args, comm_thread_t{blockIdx.x, gridDim.x, threadIdx.x, blockDim.x, phase, shared, NULL});           \
        }                                                                                                              \
    }                                                                                                                  \
    COMM_DECLARE_KERNEL(name)                                                                                          \
    {                                                                                                                  \
        return (const void *)name##_entry;                                                                             \
    }

COMM_BODY void comm_block_sync(comm_thread_t)
{
    __syncthreads();
}

/* This load and the store below order memory at system scope, that is, for all GPUs and the host. */
COMM_BODY uint32_t comm_load_acquire(const uint32_t *at)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}

COMM_BODY void comm_store_release(uint32_t *at, uint32_t value)
{
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(at), "r"(value) : "memory");
}

/* Adds atomically, and returns the old value. It has acquire and release ordering, but only within this GPU. */
COMM_BODY uint32_t comm_fetch_add(uint32_t *at, uint32_t value)
{
    uint32_t before;
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], %2;" : "=r"(before) : "l"(at), "r"(value) : "memory");
    return before;
}

COMM_BODY uint64_t comm_nanoseconds(void)
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

COMM_BODY void comm_pause(void)
{
    __nanosleep(32);
}

#else

#include <pthread.h>

#define COMM_BODY static inline __attribute__((always_inline))
#define COMM_RARE_BODY static
#define COMM_UNROLL
#define COMM_NO_UNROLL

/* Describes a kernel that a C compiler has built for the host. The kernel's address then points at this struct, from
 * which the stand-in for CUDA runs the kernel. */
typedef struct {
    void (*run)(const void *args, comm_thread_t self);
    size_t args_bytes, block_bytes;
    int phase_count;
} comm_host_kernel_t;

#define COMM_KERNEL(name, body, args_t, shared_bytes, phases)                                                          \
    static void name##_entry(const void *args, comm_thread_t self)                                                     \
    {                                                                                                                  \
        body((const args_t *)args, self);                                                                              \
    }                                                                                                                  \
    COMM_DECLARE_KERNEL(name);                                                                                         \
    COMM_DECLARE_KERNEL(name)                                                                                          \
    {                                                                                                                  \
        static const comm_host_kernel_t kernel = {name##_entry, sizeof(args_t), shared_bytes, phases};                 \
        return &kernel;                                                                                                \
    }

COMM_BODY void comm_block_sync(comm_thread_t self)
{
    pthread_barrier_wait((pthread_barrier_t *)self.barrier);
}

COMM_BODY uint32_t comm_load_acquire(const uint32_t *at)
{
    return __atomic_load_n(at, __ATOMIC_ACQUIRE);
}

COMM_BODY void comm_store_release(uint32_t *at, uint32_t value)
{
    __atomic_store_n(at, value, __ATOMIC_RELEASE);
}

COMM_BODY uint32_t comm_fetch_add(uint32_t *at, uint32_t value)
{
    return __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL);
}

COMM_BODY uint64_t comm_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

COMM_BODY void comm_pause(void)
{
    sched_yield();
}

#endif

#endif
