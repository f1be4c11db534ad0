#include "base/pool.h"

#include <stdlib.h>

enum { ALIGNMENT = 4096, SMALLEST_LOG = 6, LARGEST = 1 << (SMALLEST_LOG + LC_POOL_SIZE_CLASSES - 1) };

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif

/* Under AddressSanitizer nothing is kept, or a use after free would go unseen. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { MOST_IDLE = 0 };
#else
enum { MOST_IDLE = 32 << 20 };
#endif

typedef struct lc_pooled {
    struct lc_pooled *next;
} lc_pooled_t;

static int size_class_of(size_t bytes)
{
    return bytes <= 1 << SMALLEST_LOG ? 0 : 64 - __builtin_clzll(bytes - 1) - SMALLEST_LOG;
}

static size_t class_bytes(int size_class)
{
    return (size_t)1 << (size_class + SMALLEST_LOG);
}

/* Copies are slower into memory that starts just past a multiple of 4 KiB, as large blocks from malloc do. */
static void *allocate(size_t bytes)
{
    return bytes < ALIGNMENT ? malloc(bytes)
                             : aligned_alloc(ALIGNMENT, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
}

void *lc_pool_take(lc_pool_t *pool, size_t bytes)
{
    if (bytes > LARGEST)
        return allocate(bytes);
    int size_class = size_class_of(bytes);
    lc_pooled_t *memory = pool->idle[size_class];
    if (!memory)
        return allocate(class_bytes(size_class));
    pool->idle[size_class] = memory->next;
    pool->idle_bytes -= class_bytes(size_class);
    return memory;
}

void lc_pool_give(lc_pool_t *pool, void *memory, size_t bytes)
{
    if (!memory || bytes > LARGEST || pool->idle_bytes + 1 > MOST_IDLE) {
        free(memory);
        return;
    }
    int size_class = size_class_of(bytes);
    lc_pooled_t *pooled = memory;
    pooled->next = pool->idle[size_class];
    pool->idle[size_class] = pooled;
    pool->idle_bytes += class_bytes(size_class);
}

void lc_pool_destroy(lc_pool_t *pool)
{
    for (int size_class = 0; size_class < LC_POOL_SIZE_CLASSES; size_class++)
        while (pool->idle[size_class]) {
            lc_pooled_t *memory = pool->idle[size_class];
            pool->idle[size_class] = memory->next;
            free(memory);
        }
}
