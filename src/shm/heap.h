/* Whole pages of a member's own slice. The owner allocates; whichever holder lets go last gives the memory back. */
#ifndef LC_SHM_HEAP_H
#define LC_SHM_HEAP_H

#include "shm/segment.h"

typedef struct {
    const lc_segment_t *segment;
    size_t start, end, page;
    struct lc_extent *extents; /* in use, by rising offset */
} lc_heap_t;

/* The heap takes the rest of the slice, after its first `used` bytes. */
void lc_heap_init(lc_heap_t *heap, const lc_segment_t *segment, size_t used);
void lc_heap_destroy(lc_heap_t *heap);

/* Zeroed, reserved and aligned to LC_LINE_PAIR_BYTES; NULL if there is no room. */
void *lc_heap_allocate(lc_heap_t *heap, size_t bytes, int holders);

/* Whether a block of `bytes` would leave a quarter of the slice, and of /dev/shm, for plans and for MPI. */
bool lc_heap_can_spare(const lc_heap_t *heap, size_t bytes);

/* `heap` is the caller's own, whoever allocated the block. */
void lc_heap_release(const lc_heap_t *heap, void *block);

#endif
