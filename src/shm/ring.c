#include "shm/ring.h"

#include <assert.h>
#include <stdlib.h>

enum {
    FEWEST_CELLS = 64,
    MOST_CELLS = 1024,
    RINGS_BUDGET = 1 << 20, /* bytes of cells in all the rings that end at one member */
    SLAB_BYTES = 512 << 10,
    RETRY_AFTER = 1024
};

_Static_assert(sizeof(lc_cell_t) == 64, "a cell never straddles two cache lines");

/* The sender's record of one bounce block. It is in private memory, because the cache lines of the block itself move to
 * the receiver's core. */
typedef struct lc_bounce_block {
    struct lc_bounce_block *next;
    char *data;
    uint32_t cell;  /* the position in the ring's stream of the cell that names this block, from 0 */
    uint32_t bytes; /* how many bytes of the block are in use */
    int size_class;
} lc_bounce_block_t;

/* A slab is memory from which bounce blocks are cut. It comes with records for as many blocks as could be cut from it,
 * so that cutting one allocates nothing. */
typedef struct lc_slab {
    struct lc_slab *next;
    int used;
    lc_bounce_block_t blocks[SLAB_BYTES / LC_SMALLEST_BLOCK];
} lc_slab_t;

static uint32_t cells_per_ring(int members)
{
    uint32_t cells = MOST_CELLS;
    while (cells > FEWEST_CELLS && cells * sizeof(lc_cell_t) * (size_t)members > RINGS_BUDGET)
        cells /= 2;
    return cells;
}

static size_t ring_offset(int members, int from)
{
    return sizeof(lc_member_t) + (size_t)from * (sizeof(lc_ring_t) + cells_per_ring(members) * sizeof(lc_cell_t));
}

size_t lc_rings_bytes(int members)
{
    return ring_offset(members, members);
}

static lc_ring_t *ring_between(const lc_segment_t *segment, int from, int to)
{
    return (lc_ring_t *)(void *)((char *)lc_segment_member(segment, to) + ring_offset(segment->members, from));
}

void lc_ring_pair_init(lc_ring_pair_t *pair, const lc_segment_t *segment, int other)
{
    *pair = (lc_ring_pair_t){.out = ring_between(segment, segment->index, other),
                             .in = ring_between(segment, other, segment->index),
                             .member = lc_segment_member(segment, other),
                             .base = segment->base,
                             .segment = segment,
                             .mask = cells_per_ring(segment->members) - 1};
}

static bool add_slab(lc_bounce_pool_t *pool)
{
    if (pool->retry_in) {
        pool->retry_in--;
        return false;
    }
    lc_slab_t *slab = malloc(sizeof *slab);
    char *memory = slab ? lc_heap_allocate(pool->heap, SLAB_BYTES, 1) : NULL;
    if (!memory) {
        free(slab);
        pool->retry_in = RETRY_AFTER;
        return false;
    }
    slab->next = pool->slabs;
    slab->used = 0;
    pool->slabs = slab;
    pool->fresh = memory;
    pool->fresh_bytes = SLAB_BYTES;
    return true;
}

bool lc_bounce_pool_init(lc_bounce_pool_t *pool, lc_heap_t *heap)
{
    *pool = (lc_bounce_pool_t){.heap = heap};
    return add_slab(pool);
}

void lc_bounce_pool_destroy(lc_bounce_pool_t *pool)
{
    while (pool->slabs) {
        lc_slab_t *slab = pool->slabs;
        pool->slabs = slab->next;
        free(slab);
    }
}

static size_t class_bytes(int size_class)
{
    return (size_t)LC_SMALLEST_BLOCK << size_class;
}

static bool is_acknowledged(const lc_ring_pair_t *pair, const lc_bounce_block_t *block)
{
    return pair->sent - block->cell > pair->sent - pair->acknowledged;
}

static inline void take_back(lc_ring_pair_t *pair, lc_bounce_pool_t *pool)
{
    while (pair->oldest && is_acknowledged(pair, pair->oldest)) {
        lc_bounce_block_t *block = pair->oldest;
        pair->oldest = block->next;
        assert(pair->bytes_in_flight >= class_bytes(block->size_class));
        pair->bytes_in_flight -= class_bytes(block->size_class);
        pool->bytes_in_flight -= class_bytes(block->size_class);
        block->next = pool->idle[block->size_class];
        pool->idle[block->size_class] = block;
    }
}

void lc_ring_pair_fetch_ahead(lc_ring_pair_t *pair, lc_bounce_pool_t *pool)
{
    enum { LONGEST_FETCHED = 2048 };
    for (const lc_bounce_block_t *block = pair->oldest; block && is_acknowledged(pair, block); block = block->next)
        for (size_t at = 0; block->bytes <= LONGEST_FETCHED && at < block->bytes; at += LC_LINE_BYTES)
            lc_claim_line(block->data + at);
    take_back(pair, pool);
}

void lc_ring_pair_refresh(lc_ring_pair_t *pair, lc_bounce_pool_t *pool)
{
    pair->acknowledged = atomic_load_explicit(&pair->out->acknowledged, memory_order_acquire);
    take_back(pair, pool);
}

static void refresh_all(lc_bounce_pool_t *pool)
{
    for (lc_ring_pair_t *pair = pool->pairs; pair; pair = pair->next)
        if (pair->oldest)
            lc_ring_pair_refresh(pair, pool);
}

static bool fits_in_part(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes, unsigned parts)
{
    refresh_all(pool);
    lc_ring_pair_refresh(pair, pool);
    return pool->bytes_in_flight + bytes <= LC_BOUNCE_BUDGET / parts &&
           pair->sent - pair->acknowledged + (bytes - 1) / LC_LARGEST_BLOCK <= pair->mask / parts;
}

bool lc_ring_pair_has_room(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes)
{
    return fits_in_part(pair, pool, bytes, 1);
}

bool lc_ring_pair_is_roomy(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes)
{
    return fits_in_part(pair, pool, bytes, 4);
}

static lc_bounce_block_t *take_idle(lc_bounce_pool_t *pool, int size_class)
{
    lc_bounce_block_t *block = pool->idle[size_class];
    if (block)
        pool->idle[size_class] = block->next;
    return block;
}

static lc_bounce_block_t *cut_block(lc_bounce_pool_t *pool, int size_class)
{
    if (pool->fresh_bytes < class_bytes(size_class)) {
        refresh_all(pool);
        if (pool->idle[size_class])
            return take_idle(pool, size_class);
        if (!add_slab(pool)) {
            while (++size_class < LC_BLOCK_SIZE_CLASSES)
                if (pool->idle[size_class])
                    return take_idle(pool, size_class);
            return NULL;
        }
    }
    lc_bounce_block_t *block = &pool->slabs->blocks[pool->slabs->used++];
    *block = (lc_bounce_block_t){.data = pool->fresh, .size_class = size_class};
    pool->fresh += class_bytes(size_class);
    pool->fresh_bytes -= class_bytes(size_class);
    return block;
}

char *lc_ring_pair_stage(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes)
{
    assert(bytes > 0 && bytes <= LC_LARGEST_BLOCK);
    int size_class = 63 - __builtin_clzl((bytes - 1) / (LC_SMALLEST_BLOCK / 2) | 1);
    take_back(pair, pool);
    if (pool->bytes_in_flight >= LC_BOUNCE_BUDGET) {
        refresh_all(pool);
        /* A peer with nothing in flight gets a block even beyond the budget, so that one peer that doesn't receive
         * can't stop the others. */
        if (pool->bytes_in_flight >= LC_BOUNCE_BUDGET && pair->oldest)
            return NULL;
    }
    if (!pool->idle[size_class] && pool->fresh_bytes < SLAB_BYTES / 2 && pair->oldest)
        lc_ring_pair_refresh(pair, pool);
    lc_bounce_block_t *block = pool->idle[size_class] ? take_idle(pool, size_class) : cut_block(pool, size_class);
    if (!block)
        return NULL;

    block->next = NULL;
    block->cell = pair->sent;
    block->bytes = (uint32_t)bytes;
    *(pair->oldest ? &pair->newest->next : &pair->oldest) = block;
    pair->newest = block;
    pair->bytes_in_flight += class_bytes(block->size_class);
    pool->bytes_in_flight += class_bytes(block->size_class);
    if (!pair->listed) {
        pair->listed = true;
        pair->next = pool->pairs;
        pool->pairs = pair;
    }
    return block->data;
}
