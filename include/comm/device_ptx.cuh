/* The GPU instructions that comm_device.cuh is built on. They are written as PTX, which nvcc, NVRTC and clang all take
 * without a header. They need compute capability 7.0. */
#ifndef COMM_DEVICE_PTX_CUH
#define COMM_DEVICE_PTX_CUH

#include "window_layout.h"

#if defined(__device__) || defined(__CUDACC_RTC__)
#define LC_ON_DEVICE __device__
#else
#define LC_ON_DEVICE __attribute__((device))
#endif

/* Returns this thread's index in its block, counted with x fastest. Warps are formed in that order. */
static inline LC_ON_DEVICE unsigned lc_ptx_thread(void)
{
    unsigned x, y, z, width, height;
    asm("mov.u32 %0, %%tid.x; mov.u32 %1, %%tid.y; mov.u32 %2, %%tid.z;" : "=r"(x), "=r"(y), "=r"(z));
    asm("mov.u32 %0, %%ntid.x; mov.u32 %1, %%ntid.y;" : "=r"(width), "=r"(height));
    return x + width * (y + height * z);
}

static inline LC_ON_DEVICE unsigned lc_ptx_block_threads(void)
{
    unsigned x, y, z;
    asm("mov.u32 %0, %%ntid.x; mov.u32 %1, %%ntid.y; mov.u32 %2, %%ntid.z;" : "=r"(x), "=r"(y), "=r"(z));
    return x * y * z;
}

/* These two are barriers, for the threads in the mask `lanes` and for a whole block. They order those threads' memory
 * accesses, and return whether `holds` was true in all of them. */
static inline LC_ON_DEVICE bool lc_ptx_warp_all(unsigned lanes, bool holds)
{
    unsigned all;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; bar.warp.sync %1; vote.sync.all.pred p, p, %1;"
                 " selp.u32 %0, 1, 0, p; }"
                 : "=r"(all)
                 : "r"(lanes), "r"((unsigned)holds)
                 : "memory");
    return all != 0;
}

/* This uses barrier.red, since bar.red needs each warp to arrive converged. A warp may not, because one of its threads
 * has just been spinning. */
static inline LC_ON_DEVICE bool lc_ptx_block_all(bool holds)
{
    unsigned all;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.and.pred p, 0, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(all)
                 : "r"((unsigned)holds)
                 : "memory");
    return all != 0;
}

static inline LC_ON_DEVICE void lc_ptx_compiler_fence(void)
{
    asm volatile("" : : : "memory");
}

/* Copies 16 bytes with one load and one store. Both addresses must be aligned to 16 bytes. */
static inline LC_ON_DEVICE void lc_ptx_copy16(char *to, const char *from)
{
#if defined(__clang__) && defined(__CUDA__)
    typedef unsigned vector_t __attribute__((vector_size(16)));
#else
    typedef uint4 vector_t;
#endif
    *(vector_t *)to = *(const vector_t *)from;
}

static inline LC_ON_DEVICE comm_word_t lc_ptx_load_acquire(const comm_word_t *word)
{
    comm_word_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

static inline LC_ON_DEVICE void lc_ptx_store_release(comm_word_t *word, comm_word_t value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

/* Atomically sets *word to `value` if it is 0, and returns whether it was 0. The word must be in this GPU's own
 * memory. */
static inline LC_ON_DEVICE bool lc_ptx_claim(comm_word_t *word, comm_word_t value)
{
    comm_word_t before;
    asm volatile("atom.relaxed.gpu.cas.b64 %0, [%1], 0, %2;" : "=l"(before) : "l"(word), "l"(value) : "memory");
    return before == 0;
}

static inline LC_ON_DEVICE comm_word_t lc_ptx_nanoseconds(void)
{
    comm_word_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static inline LC_ON_DEVICE void lc_ptx_pause(void)
{
    asm volatile("nanosleep.u32 40;");
}

#endif
