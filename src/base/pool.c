#include "base/pool.h"

enum { ALIGNMENT = 4096 };

/* Large blocks are aligned to 4 KiB. Those from malloc start just past a multiple of 4 KiB, and copies into such memory
 * are slower. */
void *lc_pool_allocate(size_t bytes)
{
    return bytes < ALIGNMENT ? malloc(bytes)
                             : aligned_alloc(ALIGNMENT, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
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
