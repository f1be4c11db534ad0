/* Private memory that is kept for reuse, so that steady traffic allocates nothing. */
#ifndef LC_POOL_H
#define LC_POOL_H

#include <stddef.h>

enum { LC_POOL_SIZE_CLASSES = 18 };

typedef struct {
    struct lc_pooled *idle[LC_POOL_SIZE_CLASSES];
    size_t idle_bytes;
} lc_pool_t;

/* Returns NULL if out of memory. */
void *lc_pool_take(lc_pool_t *pool, size_t bytes);

/* `bytes` is the size that was taken. `memory` may be NULL. */
void lc_pool_give(lc_pool_t *pool, void *memory, size_t bytes);

void lc_pool_destroy(lc_pool_t *pool);

#endif
