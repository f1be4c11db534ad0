/* A pool of private memory that is kept for reuse, so that steady traffic calls no allocator. lc_pool_take and
 * lc_pool_give are inline because callers often pass a constant size, as when a message is declared. The compiler then
 * reduces them to a few instructions. */
#ifndef LC_POOL_H
#define LC_POOL_H

#include <stdlib.h>

enum {
    LC_POOL_SMALLEST_LOG = 6,
    LC_POOL_SIZE_CLASSES = 18,
    LC_POOL_LARGEST = 1 << (LC_POOL_SMALLEST_LOG + LC_POOL_SIZE_CLASSES - 1)
};

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif

/* A pool keeps no more memory once it holds this many idle bytes. Under AddressSanitizer it keeps none, since a use
 * after free would otherwise go unseen. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { LC_POOL_MOST_IDLE = 0 };
#else
enum { LC_POOL_MOST_IDLE = 32 << 20 };
#endif

typedef struct lc_pooled {
    struct lc_pooled *next;
} lc_pooled_t;

typedef struct {
    lc_pooled_t *idle[LC_POOL_SIZE_CLASSES];
    size_t idle_bytes;
} lc_pool_t;

static inline int lc_pool_size_class(size_t bytes)
{
    return bytes <= 1 << LC_POOL_SMALLEST_LOG ? 0 : 64 - __builtin_clzll(bytes - 1) - LC_POOL_SMALLEST_LOG;
}

static inline size_t lc_pool_class_bytes(int size_class)
{
    return (size_t)1 << (size_class + LC_POOL_SMALLEST_LOG);
}

/* Allocates new memory. lc_pool_take calls this when the pool has no block to reuse. */
void *lc_pool_allocate(size_t bytes);

/* Returns a block of at least `bytes` bytes, reusing an idle one if possible. Returns NULL if out of memory. */
static inline void *lc_pool_take(lc_pool_t *pool, size_t bytes)
{
    if (bytes > LC_POOL_LARGEST)
        return lc_pool_allocate(bytes);
    int size_class = lc_pool_size_class(bytes);
    lc_pooled_t *memory = pool->idle[size_class];
    if (!memory)
        return lc_pool_allocate(lc_pool_class_bytes(size_class));
    pool->idle[size_class] = memory->next;
    pool->idle_bytes -= lc_pool_class_bytes(size_class);
    return memory;
}

/* Gives a block back to the pool, or frees it. `bytes` must be the size that was passed to lc_pool_take. `memory` may
 * be NULL. */
static inline void lc_pool_give(lc_pool_t *pool, void *memory, size_t bytes)
{
    if (!memory || bytes > LC_POOL_LARGEST || pool->idle_bytes + 1 > LC_POOL_MOST_IDLE) {
        free(memory);
        return;
    }
    int size_class = lc_pool_size_class(bytes);
    lc_pooled_t *pooled = memory;
    pooled->next = pool->idle[size_class];
    pool->idle[size_class] = pooled;
    pool->idle_bytes += lc_pool_class_bytes(size_class);
}

void lc_pool_destroy(lc_pool_t *pool);

#endif
