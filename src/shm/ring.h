/* An ordered stream of cells from one member to another. A cell is one cache line: it carries a few bytes itself, or
 * names a block in the sender's slice. Cells and blocks are reused only after the receiver has acknowledged them. */
#ifndef LC_SHM_RING_H
#define LC_SHM_RING_H

#include "shm/heap.h"

enum {
    LC_CELL_BYTES = 32,
    LC_SMALLEST_BLOCK = 256,
    LC_BLOCK_SIZE_CLASSES = 9,
    LC_LARGEST_BLOCK = LC_SMALLEST_BLOCK << (LC_BLOCK_SIZE_CLASSES - 1)
};

typedef struct {
    _Alignas(64) atomic_uint number; /* from 1; stored last */
    uint32_t acknowledged;           /* of the opposite ring, which spares the sender a cache miss */
    uint32_t bytes;
    uint8_t kind; /* the caller's */
    bool in_block;
    uint64_t key[2]; /* the caller's */
    union {
        char data[LC_CELL_BYTES];
        struct {
            uint64_t total; /* the caller's */
            uint64_t block; /* an offset */
        };
    };
} lc_cell_t;

typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_uint acknowledged;
    _Alignas(LC_LINE_PAIR_BYTES) lc_cell_t cells[];
} lc_ring_t;

/* A member's blocks, for all its rings. */
typedef struct {
    lc_heap_t *heap;
    struct lc_bounce_block *idle[LC_BLOCK_SIZE_CLASSES];
    struct lc_slab *slabs;
    char *fresh;
    size_t fresh_bytes, bytes_in_flight;
    unsigned retry_in;          /* after the heap had no room */
    struct lc_ring_pair *pairs; /* that have used blocks */
} lc_bounce_pool_t;

/* Both rings between this member and one other. */
typedef struct lc_ring_pair {
    lc_ring_t *out, *in;
    lc_member_t *member;
    char *base;
    uint32_t mask;
    uint32_t sent, acknowledged, received;
    struct lc_bounce_block *oldest, *newest; /* in flight */
    size_t bytes_in_flight;
    bool listed;
    struct lc_ring_pair *next;
} lc_ring_pair_t;

/* What a slice needs for its lc_member_t and the rings that end in it. */
size_t lc_rings_bytes(int members);

void lc_ring_pair_init(lc_ring_pair_t *pair, const lc_segment_t *segment, int other);

/* False if the heap has no room for the first blocks. */
bool lc_bounce_pool_init(lc_bounce_pool_t *pool, lc_heap_t *heap);
void lc_bounce_pool_destroy(lc_bounce_pool_t *pool);

/* Reads the receiver's acknowledgement, and takes back blocks. */
void lc_ring_pair_refresh(lc_ring_pair_t *pair, lc_bounce_pool_t *pool);

/* The next cell to fill, or NULL while the ring is full. */
static inline lc_cell_t *lc_ring_pair_vacant(lc_ring_pair_t *pair, lc_bounce_pool_t *pool)
{
    if (pair->sent - pair->acknowledged > pair->mask) {
        lc_ring_pair_refresh(pair, pool);
        if (pair->sent - pair->acknowledged > pair->mask)
            return NULL;
    }
    return &pair->out->cells[pair->sent & pair->mask];
}

/* A block for the next cell, of `bytes` (at most LC_LARGEST_BLOCK), or NULL if none can be had now. */
char *lc_ring_pair_stage(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes);

static inline void lc_ring_pair_publish(lc_ring_pair_t *pair, lc_cell_t *cell)
{
    cell->acknowledged = pair->received;
    atomic_store_explicit(&cell->number, ++pair->sent, memory_order_release);
    lc_member_wake(pair->member);
}

static inline const lc_cell_t *lc_ring_pair_peek(const lc_ring_pair_t *pair)
{
    lc_cell_t *cell = &pair->in->cells[pair->received & pair->mask];
    return atomic_load_explicit(&cell->number, memory_order_acquire) == pair->received + 1 ? cell : NULL;
}

static inline const char *lc_ring_pair_data(const lc_ring_pair_t *pair, const lc_cell_t *cell)
{
    return cell->in_block ? pair->base + cell->block : cell->data;
}

static inline void lc_ring_pair_consume(lc_ring_pair_t *pair, const lc_cell_t *cell)
{
    /* Counters wrap, so a newer value is one that lies among the cells in flight. */
    if (cell->acknowledged - pair->acknowledged <= pair->sent - pair->acknowledged)
        pair->acknowledged = cell->acknowledged;
    atomic_store_explicit(&pair->in->acknowledged, ++pair->received, memory_order_release);
    lc_member_wake(pair->member);
}

#endif
