/* An ordered stream of cells from one member to another. A cell is one cache line: it carries a few bytes itself, or
 * names a block in the sender's slice. Cells and blocks are reused only after the receiver has acknowledged them. */
#ifndef LC_SHM_RING_H
#define LC_SHM_RING_H

#include "shm/heap.h"

enum {
    LC_CELL_BYTES = 32,
    LC_SMALLEST_BLOCK = 256,
    LC_BLOCK_GRADES = 9,
    LC_LARGEST_BLOCK = LC_SMALLEST_BLOCK << (LC_BLOCK_GRADES - 1)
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
    _Alignas(LC_APART) atomic_uint acknowledged;
    _Alignas(LC_APART) lc_cell_t cells[];
} lc_ring_t;

/* A member's blocks, for all its rings. */
typedef struct {
    lc_heap_t *heap;
    struct lc_block *idle[LC_BLOCK_GRADES];
    struct lc_slab *slabs;
    char *fresh;
    size_t fresh_bytes, bytes_in_flight;
    unsigned retry_in;     /* after the heap had no room */
    struct lc_link *links; /* that have used blocks */
} lc_staging_t;

/* Both rings between this member and one other. */
typedef struct lc_link {
    lc_ring_t *out, *in;
    lc_member_t *member;
    char *base;
    uint32_t mask;
    uint32_t sent, acknowledged, received;
    struct lc_block *oldest, *newest; /* in flight */
    size_t bytes_in_flight;
    bool listed;
    struct lc_link *next;
} lc_link_t;

/* What a slice needs for its lc_member_t and the rings that end in it. */
size_t lc_rings_bytes(int members);

void lc_link_init(lc_link_t *link, const lc_segment_t *segment, int other);

/* False if the heap has no room for the first blocks. */
bool lc_staging_init(lc_staging_t *staging, lc_heap_t *heap);
void lc_staging_destroy(lc_staging_t *staging);

/* Reads the receiver's acknowledgement, and takes back blocks. */
void lc_link_refresh(lc_link_t *link, lc_staging_t *staging);

/* The next cell to fill, or NULL while the ring is full. */
static inline lc_cell_t *lc_link_vacant(lc_link_t *link, lc_staging_t *staging)
{
    if (link->sent - link->acknowledged > link->mask) {
        lc_link_refresh(link, staging);
        if (link->sent - link->acknowledged > link->mask)
            return NULL;
    }
    return &link->out->cells[link->sent & link->mask];
}

/* A block for the next cell, of `bytes` (at most LC_LARGEST_BLOCK), or NULL if none can be had now. */
char *lc_link_stage(lc_link_t *link, lc_staging_t *staging, size_t bytes);

static inline void lc_link_publish(lc_link_t *link, lc_cell_t *cell)
{
    cell->acknowledged = link->received;
    atomic_store_explicit(&cell->number, ++link->sent, memory_order_release);
    lc_member_wake(link->member);
}

static inline const lc_cell_t *lc_link_peek(const lc_link_t *link)
{
    lc_cell_t *cell = &link->in->cells[link->received & link->mask];
    return atomic_load_explicit(&cell->number, memory_order_acquire) == link->received + 1 ? cell : NULL;
}

static inline const char *lc_link_data(const lc_link_t *link, const lc_cell_t *cell)
{
    return cell->in_block ? link->base + cell->block : cell->data;
}

static inline void lc_link_consume(lc_link_t *link, const lc_cell_t *cell)
{
    /* Counters wrap, so a newer value is one that lies among the cells in flight. */
    if (cell->acknowledged - link->acknowledged <= link->sent - link->acknowledged)
        link->acknowledged = cell->acknowledged;
    atomic_store_explicit(&link->in->acknowledged, ++link->received, memory_order_release);
    lc_member_wake(link->member);
}

#endif
