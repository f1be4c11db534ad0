/* A ring is an ordered stream of cells from one member to another. A cell has 64 bytes. It carries a short message
 * itself, or names a bounce block: a buffer in the sender's heap that holds up to 64 KiB. Cells and blocks are reused
 * only after the receiver has acknowledged them.
 *
 * Every member has a ring from every member of its host, reserved at start-up whether or not the two ever talk, so that
 * a send never finds /dev/shm full. Rings get shorter as hosts get larger, so that all the rings into one member take
 * at most about 1 MiB, for up to 256 members. Beyond that each ring takes under 5 KiB. With thread ranks, only the
 * pages that are touched take memory. */
#ifndef LC_SHM_RING_H
#define LC_SHM_RING_H

#include "shm/heap.h"

enum {
    LC_CELL_BYTES = 32,
    LC_SMALLEST_BLOCK = 256,
    LC_BLOCK_SIZE_CLASSES = 9,
    LC_LARGEST_BLOCK = LC_SMALLEST_BLOCK << (LC_BLOCK_SIZE_CLASSES - 1)
};

enum { LC_INVITATIONS = 8, LC_BOUNCE_BUDGET = 64 << 20 /* the most bytes of unacknowledged blocks from one member */ };

/* A comm_buffer_t as other members can read it. */
typedef struct {
    uint64_t offset; /* where the buffer's `base` lies, counted from the start of the segment */
    int64_t stride;
    uint32_t block, count;
} lc_shared_buffer_t;

/* One entry of a ring. The ring's own code never looks at `kind`, `key`, `total` and `offer`: src/path defines them. */
typedef struct {
    _Alignas(64) atomic_uint number; /* counts the ring's cells from 1; storing it publishes the cell */
    /* How many cells this cell's sender has received on the ring in the opposite direction. The peer so gets that
     * acknowledgement without the cache miss of reading that ring's own counter. */
    uint32_t acknowledged;
    uint32_t bytes;
    uint8_t kind;
    bool in_block;
    uint64_t key[2];
    union {
        char data[LC_CELL_BYTES];
        struct {
            uint64_t total;
            uint64_t block; /* the offset of the bounce block in the segment, if `in_block` */
        };
        struct {
            lc_shared_buffer_t buffer;
            atomic_uint state;
            uint32_t invitation; /* the index of the invitation that the sender has used */
        } offer;
    };
} lc_cell_t;

/* An invitation: a receive's buffer, published so that the sender can copy into it. src/path/rendezvous.c defines what
 * `state` and `words` hold. */
typedef struct {
    _Alignas(64) atomic_uint state;
    _Atomic uint64_t words[7];
} lc_invitation_t;

typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_uint acknowledged;
    /* Set once the receiver may post backend receives for large messages early: see src/path/large.c. */
    atomic_uint posts_early;
    _Alignas(LC_LINE_PAIR_BYTES) lc_invitation_t invitations[LC_INVITATIONS];
    lc_cell_t cells[];
} lc_ring_t;

/* The bounce blocks of all the rings that a member sends on. They are cut from slabs, which are larger allocations from
 * the member's heap and are never released. */
typedef struct {
    lc_heap_t *heap;
    struct lc_bounce_block *idle[LC_BLOCK_SIZE_CLASSES];
    struct lc_slab *slabs;
    char *fresh; /* the part of the newest slab that hasn't been cut yet */
    size_t fresh_bytes, bytes_in_flight;
    unsigned retry_in;          /* after the heap was full, how many requests for a slab to refuse before retrying */
    struct lc_ring_pair *pairs; /* the list of ring pairs that have ever used a block */
} lc_bounce_pool_t;

/* Both rings between this member and one other. */
typedef struct lc_ring_pair {
    lc_ring_t *out, *in;
    lc_member_t *member;
    char *base;
    const lc_segment_t *segment;
    /* The highest offset of a bounce block received so far. The peer's slice is known to be accessible in this process
     * up to the end of that block's slab. */
    uint64_t highest_block;
    uint32_t mask; /* the number of cells in a ring, less one */
    uint32_t sent, acknowledged, received;
    struct lc_bounce_block *oldest, *newest; /* the blocks that aren't acknowledged yet */
    size_t bytes_in_flight;
    bool listed; /* in the pool's `pairs` */
    struct lc_ring_pair *next;
} lc_ring_pair_t;

/* Returns the bytes that a slice needs for its lc_member_t and for the rings on which its member receives. */
size_t lc_rings_bytes(int members);

void lc_ring_pair_init(lc_ring_pair_t *pair, const lc_segment_t *segment, int other);

/* Initialises a pool, and allocates its first slab. Returns false if there is no room for that. */
bool lc_bounce_pool_init(lc_bounce_pool_t *pool, lc_heap_t *heap);
void lc_bounce_pool_destroy(lc_bounce_pool_t *pool);

/* Reads how many cells the peer has acknowledged, and returns the bounce blocks of those cells to the pool. */
void lc_ring_pair_refresh(lc_ring_pair_t *pair, lc_bounce_pool_t *pool);

/* Returns bounce blocks to the pool, using only the acknowledgements already known, such as those in the peer's own
 * cells. Blocks that held short messages are also prefetched for writing, so that the next send doesn't wait for their
 * lines to leave the peer's cache. */
void lc_ring_pair_fetch_ahead(lc_ring_pair_t *pair, lc_bounce_pool_t *pool);

/* Returns the next cell to fill, or NULL while the ring is full. */
static inline lc_cell_t *lc_ring_pair_vacant(lc_ring_pair_t *pair, lc_bounce_pool_t *pool)
{
    if (pair->sent - pair->acknowledged > pair->mask) {
        lc_ring_pair_refresh(pair, pool);
        if (pair->sent - pair->acknowledged > pair->mask)
            return NULL;
    }
    return &pair->out->cells[pair->sent & pair->mask];
}

/* Returns whether a message of this size fits both in the ring's free cells and within LC_BOUNCE_BUDGET. */
bool lc_ring_pair_has_room(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes);

/* Returns whether three quarters of the ring's cells, and of LC_BOUNCE_BUDGET, would stay free after a message of this
 * size. */
bool lc_ring_pair_is_roomy(lc_ring_pair_t *pair, lc_bounce_pool_t *pool, size_t bytes);

/* Returns a bounce block of `bytes` (at most LC_LARGEST_BLOCK) for the next cell, or NULL if none can be had now. */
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

static inline const char *lc_ring_pair_data(lc_ring_pair_t *pair, const lc_cell_t *cell)
{
    if (!cell->in_block)
        return cell->data;
    if (cell->block <= pair->highest_block)
        return pair->base + cell->block;
    pair->highest_block = cell->block;
    return lc_segment_at(pair->segment, cell->block);
}

static inline void lc_ring_pair_consume(lc_ring_pair_t *pair, const lc_cell_t *cell)
{
    /* The cell carries an acknowledgement, which may be older than one already read. The counters wrap around, so it
     * counts as newer only if it lies among the cells in flight. */
    if (cell->acknowledged - pair->acknowledged <= pair->sent - pair->acknowledged)
        pair->acknowledged = cell->acknowledged;
    atomic_store_explicit(&pair->in->acknowledged, ++pair->received, memory_order_release);
    lc_member_wake(pair->member);
}

#endif
