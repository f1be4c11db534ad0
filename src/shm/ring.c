#include "shm/ring.h"

#include <stdlib.h>

enum {
    FEWEST_CELLS = 64,
    MOST_CELLS = 1024,
    RINGS_BUDGET = 1 << 20,
    STAGING_BUDGET = 64 << 20,
    SLAB_BYTES = 512 << 10,
    RETRY_AFTER = 1024
};

_Static_assert(sizeof(lc_cell_t) == 64, "a cell is one cache line");

/* Kept apart from its bytes, whose cache lines the receiver has. */
typedef struct lc_block {
    struct lc_block *next;
    char *data;
    uint32_t cell;
    int grade;
} lc_block_t;

/* Has a record for as many blocks as could be cut from it, so that cutting one allocates nothing. */
typedef struct lc_slab {
    struct lc_slab *next;
    int used;
    lc_block_t blocks[SLAB_BYTES / LC_SMALLEST_BLOCK];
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

void lc_link_init(lc_link_t *link, const lc_segment_t *segment, int other)
{
    *link = (lc_link_t){.out = ring_between(segment, segment->index, other),
                        .in = ring_between(segment, other, segment->index),
                        .member = lc_segment_member(segment, other),
                        .base = segment->base,
                        .mask = cells_per_ring(segment->members) - 1};
}

static bool add_slab(lc_staging_t *staging)
{
    if (staging->retry_in) {
        staging->retry_in--;
        return false;
    }
    lc_slab_t *slab = malloc(sizeof *slab);
    char *memory = slab ? lc_heap_allocate(staging->heap, SLAB_BYTES, 1) : NULL;
    if (!memory) {
        free(slab);
        staging->retry_in = RETRY_AFTER;
        return false;
    }
    slab->next = staging->slabs;
    slab->used = 0;
    staging->slabs = slab;
    staging->fresh = memory;
    staging->fresh_bytes = SLAB_BYTES;
    return true;
}

bool lc_staging_init(lc_staging_t *staging, lc_heap_t *heap)
{
    *staging = (lc_staging_t){.heap = heap};
    return add_slab(staging);
}

void lc_staging_destroy(lc_staging_t *staging)
{
    while (staging->slabs) {
        lc_slab_t *slab = staging->slabs;
        staging->slabs = slab->next;
        free(slab);
    }
}

static size_t grade_bytes(int grade)
{
    return (size_t)LC_SMALLEST_BLOCK << grade;
}

static void take_back(lc_link_t *link, lc_staging_t *staging)
{
    while (link->oldest && link->sent - link->oldest->cell > link->sent - link->acknowledged) {
        lc_block_t *block = link->oldest;
        link->oldest = block->next;
        link->bytes_in_flight -= grade_bytes(block->grade);
        staging->bytes_in_flight -= grade_bytes(block->grade);
        block->next = staging->idle[block->grade];
        staging->idle[block->grade] = block;
    }
}

void lc_link_refresh(lc_link_t *link, lc_staging_t *staging)
{
    link->acknowledged = atomic_load_explicit(&link->out->acknowledged, memory_order_acquire);
    take_back(link, staging);
}

static void refresh_all(lc_staging_t *staging)
{
    for (lc_link_t *link = staging->links; link; link = link->next)
        if (link->oldest)
            lc_link_refresh(link, staging);
}

static lc_block_t *take_idle(lc_staging_t *staging, int grade)
{
    lc_block_t *block = staging->idle[grade];
    if (block)
        staging->idle[grade] = block->next;
    return block;
}

static lc_block_t *cut_block(lc_staging_t *staging, int grade)
{
    if (staging->fresh_bytes < grade_bytes(grade)) {
        refresh_all(staging);
        if (staging->idle[grade])
            return take_idle(staging, grade);
        if (!add_slab(staging)) {
            while (++grade < LC_BLOCK_GRADES)
                if (staging->idle[grade])
                    return take_idle(staging, grade);
            return NULL;
        }
    }
    lc_block_t *block = &staging->slabs->blocks[staging->slabs->used++];
    *block = (lc_block_t){.data = staging->fresh, .grade = grade};
    staging->fresh += grade_bytes(grade);
    staging->fresh_bytes -= grade_bytes(grade);
    return block;
}

char *lc_link_stage(lc_link_t *link, lc_staging_t *staging, size_t bytes)
{
    int grade = 0;
    while (grade_bytes(grade) < bytes)
        grade++;
    take_back(link, staging);
    if (staging->bytes_in_flight >= STAGING_BUDGET) {
        refresh_all(staging);
        /* An idle link still gets a block: one peer that doesn't receive must not stop the others. */
        if (staging->bytes_in_flight >= STAGING_BUDGET && link->oldest)
            return NULL;
    }
    if (!staging->idle[grade] && staging->fresh_bytes < SLAB_BYTES / 2 && link->oldest)
        lc_link_refresh(link, staging);
    lc_block_t *block = staging->idle[grade] ? take_idle(staging, grade) : cut_block(staging, grade);
    if (!block)
        return NULL;

    block->next = NULL;
    block->cell = link->sent;
    *(link->oldest ? &link->newest->next : &link->oldest) = block;
    link->newest = block;
    link->bytes_in_flight += grade_bytes(block->grade);
    staging->bytes_in_flight += grade_bytes(block->grade);
    if (!link->listed) {
        link->listed = true;
        link->next = staging->links;
        staging->links = link;
    }
    return block->data;
}
