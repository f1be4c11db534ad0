#include "shm/heap.h"

#include "base/pages.h"
#include "shm/pages.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/statvfs.h>

/* A block, or a gap between two blocks. These records are in the owner's private memory. */
typedef struct lc_extent {
    struct lc_extent *below, *above;
    size_t offset, bytes;
    lc_list_t gap_link; /* in no list while the extent is a block */
} lc_extent_t;

/* The header at the start of each block in shared memory. */
typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_int holders;
    size_t bytes;           /* the block's size, including this header; a multiple of the page size */
    uint64_t next_released; /* the offset of the next block in the stack at lc_member_t.released */
    lc_extent_t *extent;    /* a pointer that is valid only in the owner's process */
} block_header_t;

static block_header_t *header_at(const lc_heap_t *heap, size_t offset)
{
    return (block_header_t *)(void *)(heap->segment->base + offset);
}

static size_t offset_of(const lc_heap_t *heap, const block_header_t *header)
{
    return (size_t)((const char *)header - heap->segment->base);
}

void lc_heap_init(lc_heap_t *heap, const lc_segment_t *segment, size_t used)
{
    size_t slice = (size_t)segment->index * segment->slice_bytes, start = slice + lc_whole_pages(used);
    *heap = (lc_heap_t){.segment = segment, .start = start, .top = start, .end = slice + segment->slice_bytes};
    for (int i = 0; i < LC_GAP_CLASSES; i++)
        lc_list_init(&heap->gaps[i]);
}

void lc_heap_destroy(lc_heap_t *heap)
{
    while (heap->highest) {
        lc_extent_t *extent = heap->highest;
        heap->highest = extent->below;
        free(extent);
    }
}

static bool is_gap(const lc_extent_t *extent)
{
    return extent && !lc_list_empty(&extent->gap_link);
}

static int class_of(size_t bytes)
{
    return LC_GAP_CLASSES - 1 - __builtin_clzll(bytes);
}

static void file_gap(lc_heap_t *heap, lc_extent_t *gap)
{
    lc_list_remove(&gap->gap_link);
    lc_list_append(&heap->gaps[class_of(gap->bytes)], &gap->gap_link);
}

static void delete_extent(lc_heap_t *heap, lc_extent_t *extent)
{
    lc_list_remove(&extent->gap_link);
    *(extent->above ? &extent->above->below : &heap->highest) = extent->below;
    if (extent->below)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): deleting an extent takes it out of its neighbours */
        extent->below->above = extent->above;
    free(extent);
}

/* Turns a block whose pages are gone into a gap, merged with the gaps beside it. */
static void free_extent(lc_heap_t *heap, lc_extent_t *extent)
{
    assert(!is_gap(extent));
    heap->taken_bytes -= extent->bytes;
    if (is_gap(extent->below)) {
        extent->offset = extent->below->offset;
        extent->bytes += extent->below->bytes;
        delete_extent(heap, extent->below);
    }
    if (is_gap(extent->above)) {
        extent->bytes += extent->above->bytes;
        delete_extent(heap, extent->above);
    }
    if (extent->above) {
        file_gap(heap, extent);
        return;
    }
    heap->top = extent->offset;
    delete_extent(heap, extent);
    (void)lc_pages_set_top(heap->segment, heap->top); /* if this fails, more pages stay accessible, which is harmless */
}

/* Takes back the blocks of this heap that other members were the last to release. */
static void collect_released(lc_heap_t *heap)
{
    lc_member_t *self = lc_segment_member(heap->segment, heap->segment->index);
    for (size_t offset = atomic_exchange_explicit(&self->released, 0, memory_order_acquire); offset;) {
        lc_extent_t *extent = header_at(heap, offset)->extent;
        offset = header_at(heap, offset)->next_released;
        lc_pages_discard(heap->segment, extent->offset, lc_page_bytes());
        free_extent(heap, extent);
    }
}

/* Returns a gap of at least `bytes`, or NULL. A gap in the size class of `bytes` may be too small, so only the newest
 * few of that class are tried, unless the top of the heap has no room either. Any gap of a higher class fits. */
static lc_extent_t *find_gap(lc_heap_t *heap, size_t bytes)
{
    enum { FEW = 8 };
    size_t tries = bytes <= heap->end - heap->top ? FEW : SIZE_MAX;
    for (lc_list_t *list = &heap->gaps[class_of(bytes)]; list < heap->gaps + LC_GAP_CLASSES; list++) {
        lc_list_t *node = list->previous;
        for (size_t i = 0; i < tries && node != list; i++, node = node->previous)
            if (LC_CONTAINER(node, lc_extent_t, gap_link)->bytes >= bytes)
                return LC_CONTAINER(node, lc_extent_t, gap_link);
    }
    return NULL;
}

/* Returns a new block at the bottom of a gap or at the top of the heap, with no memory behind it yet. */
static lc_extent_t *take_extent(lc_heap_t *heap, size_t bytes)
{
    lc_extent_t *gap = find_gap(heap, bytes), *extent = malloc(sizeof *extent);
    if (!extent || (!gap && (bytes > heap->end - heap->top || !lc_pages_set_top(heap->segment, heap->top + bytes)))) {
        free(extent);
        return NULL;
    }
    lc_extent_t **link_down = gap ? &gap->below : &heap->highest;
    *extent = (lc_extent_t){.below = *link_down, .above = gap, .offset = gap ? gap->offset : heap->top, .bytes = bytes};
    lc_list_init(&extent->gap_link);
    *link_down = extent;
    if (extent->below)
        extent->below->above = extent;
    heap->taken_bytes += bytes;
    if (!gap) {
        heap->top += bytes;
    } else if (gap->bytes == bytes) {
        delete_extent(heap, gap);
    } else {
        gap->offset += bytes;
        gap->bytes -= bytes;
        file_gap(heap, gap);
    }
    return extent;
}

static void *allocate(lc_heap_t *heap, size_t bytes, int holders, int (*reserve)(const lc_segment_t *, size_t, size_t))
{
    if (bytes > heap->segment->slice_bytes)
        return NULL;
    lc_extent_t *extent = take_extent(heap, lc_whole_pages(bytes + sizeof(block_header_t)));
    if (!extent)
        return NULL;
    if (reserve(heap->segment, extent->offset, extent->bytes) != 0) {
        free_extent(heap, extent);
        return NULL;
    }
    block_header_t *header = header_at(heap, extent->offset);
    header->bytes = extent->bytes;
    header->extent = extent;
    atomic_store_explicit(&header->holders, holders, memory_order_relaxed);
    return header + 1;
}

void *lc_heap_allocate(lc_heap_t *heap, size_t bytes, int holders)
{
    collect_released(heap);
    return allocate(heap, bytes, holders, lc_segment_reserve);
}

void lc_heap_release(lc_heap_t *heap, void *block)
{
    const lc_segment_t *segment = heap->segment;
    block_header_t *header = (block_header_t *)block - 1;
    size_t offset = offset_of(heap, header), bytes = header->bytes;
    int holders = atomic_fetch_sub_explicit(&header->holders, 1, memory_order_acq_rel);
    int owner = (int)(offset / segment->slice_bytes);
    assert(holders > 0);
    if (holders == 1 && owner == segment->index) {
        lc_extent_t *extent = header->extent;
        lc_pages_discard(segment, offset, bytes);
        free_extent(heap, extent);
        return;
    }
    if (holders == 1) {
        /* The block's first page is kept until the owner has read the header in it. */
        lc_pages_discard(segment, offset + lc_page_bytes(), bytes - lc_page_bytes());
        _Atomic uint64_t *stack = &lc_segment_member(segment, owner)->released;
        uint64_t first = atomic_load(stack);
        do
            header->next_released = first;
        while (!atomic_compare_exchange_weak(stack, &first, offset));
    }
    lc_pages_unmap(segment, offset, bytes);
}

static bool can_spare(const lc_heap_t *heap, size_t bytes)
{
    if ((double)heap->taken_bytes + (double)bytes > 0.75 * (double)heap->segment->slice_bytes)
        return false;
    struct statvfs system;
    if (heap->segment->file < 0 || fstatvfs(heap->segment->file, &system) != 0 || system.f_blocks == 0)
        return true; /* no limit is known */
    return (double)bytes <= ((double)system.f_bavail - 0.25 * (double)system.f_blocks) * (double)system.f_frsize;
}

void *lc_heap_allocate_field(lc_heap_t *heap, size_t bytes)
{
    collect_released(heap);
    lc_pages_follow_all(heap->segment);
    return can_spare(heap, bytes) ? allocate(heap, bytes, 1, lc_pages_begin_field) : NULL;
}

void lc_heap_release_field(lc_heap_t *heap, void *field)
{
    const block_header_t *header = (block_header_t *)field - 1;
    size_t offset = offset_of(heap, header), bytes = header->bytes;
    lc_pages_end_field(heap->segment, offset, bytes);
    lc_heap_release(heap, field);
    lc_pages_follow_all(heap->segment);
}
