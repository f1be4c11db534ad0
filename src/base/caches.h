/* The sizes of this core's caches and cache lines. The sizes at which the library switches from one method of copying
 * to another are derived from them. */
#ifndef LC_CACHES_H
#define LC_CACHES_H

#include <stddef.h>
#include <unistd.h>

/* The shortest cache line of the supported processors. A loop with this step therefore touches every line. */
enum { LC_LINE_BYTES = 64 };

/* How far apart the data of two writers must lie, so that their cores don't contend for it. x86 and Grace fetch lines
 * of 64 bytes in pairs, POWER does the same with lines of 128, and a line of the A64FX has 256. */
#if defined(__x86_64__) || defined(__i386__)
enum { LC_LINE_PAIR_BYTES = 128 };
#else
enum { LC_LINE_PAIR_BYTES = 256 };
#endif

typedef struct {
    size_t first, second; /* the sizes in bytes of the level 1 data cache and of the level 2 cache */
} lc_caches_t;

/* Returns the cache sizes that the C library reports, as it does on x86 and POWER. Where it reports none, the sizes of
 * NVIDIA's Grace CPU are assumed. */
static inline lc_caches_t lc_caches(void)
{
    long first = sysconf(_SC_LEVEL1_DCACHE_SIZE), second = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return (lc_caches_t){first > 0 ? (size_t)first : 64 << 10, second > 0 ? (size_t)second : 1 << 20};
}

/* Prefetches a cache line for writing, which removes it from other cores' caches. x86 needs assembly for this, because
 * __builtin_prefetch prefetches for writing there only if compiled with -mprfchw. */
static inline void lc_claim_line(const char *line)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

#endif
