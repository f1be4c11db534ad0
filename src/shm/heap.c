#include "shm/heap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

typedef struct lc_extent {
    struct lc_extent *next;
    size_t offset, bytes;
} lc_extent_t;

typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_int holders;
    atomic_bool vacated;
    size_t bytes; /* with this header, in whole pages */
} header_t;

static size_t whole_pages(const lc_heap_t *heap, size_t bytes)
{
    return (bytes + heap->page - 1) / heap->page * heap->page;
}

static header_t *header_at(const lc_heap_t *heap, size_t offset)
{
    return (header_t *)(void *)(heap->segment->base + offset);
}

void lc_heap_init(lc_heap_t *heap, const lc_segment_t *segment, size_t used)
{
    size_t slice = (size_t)segment->index * segment->slice_bytes;
    *heap = (lc_heap_t){.segment = segment, .end = slice + segment->slice_bytes, .page = (size_t)sysconf(_SC_PAGESIZE)};
    heap->start = slice + whole_pages(heap, used);
}

static void forget(lc_extent_t **place)
{
    lc_extent_t *extent = *place;
    *place = extent->next;
    free(extent);
}

void lc_heap_destroy(lc_heap_t *heap)
{
    while (heap->extents)
        forget(&heap->extents);
}

static void clear(const lc_heap_t *heap, size_t offset, size_t bytes)
{
    if (bytes && !lc_segment_discard(heap->segment, offset, bytes))
        memset(heap->segment->base + offset, 0, bytes);
}

static void collect_vacated(lc_heap_t *heap)
{
    for (lc_extent_t **place = &heap->extents; *place;) {
        if (atomic_load_explicit(&header_at(heap, (*place)->offset)->vacated, memory_order_acquire)) {
            clear(heap, (*place)->offset, heap->page);
            forget(place);
        } else {
            place = &(*place)->next;
        }
    }
}

void *lc_heap_allocate(lc_heap_t *heap, size_t bytes, int holders)
{
    if (bytes > heap->segment->slice_bytes)
        return NULL;
    bytes = whole_pages(heap, bytes + sizeof(header_t));
    collect_vacated(heap);

    size_t offset = heap->start;
    lc_extent_t **place = &heap->extents;
    for (; *place && (*place)->offset - offset < bytes; place = &(*place)->next)
        offset = (*place)->offset + (*place)->bytes;
    if (offset + bytes > heap->end)
        return NULL;
    lc_extent_t *extent = malloc(sizeof *extent);
    if (!extent || lc_segment_reserve(heap->segment, offset, bytes) != 0) {
        free(extent);
        return NULL;
    }
    *extent = (lc_extent_t){*place, offset, bytes};
    *place = extent;

    header_t *header = header_at(heap, offset);
    header->bytes = bytes;
    atomic_store_explicit(&header->holders, holders, memory_order_relaxed);
    return header + 1;
}

bool lc_heap_can_spare(const lc_heap_t *heap, size_t bytes)
{
    double wanted = (double)bytes, taken = 0;
    for (const lc_extent_t *extent = heap->extents; extent; extent = extent->next)
        if (!atomic_load_explicit(&header_at(heap, extent->offset)->vacated, memory_order_relaxed))
            taken += (double)extent->bytes;
    if (taken + wanted > 0.75 * (double)heap->segment->slice_bytes)
        return false;
    struct statvfs system;
    if (heap->segment->file < 0 || fstatvfs(heap->segment->file, &system) != 0 || system.f_blocks == 0)
        return true; /* no limit is known */
    return wanted <= ((double)system.f_bavail - 0.25 * (double)system.f_blocks) * (double)system.f_frsize;
}

void lc_heap_release(const lc_heap_t *heap, void *block)
{
    header_t *header = (header_t *)block - 1;
    if (atomic_fetch_sub_explicit(&header->holders, 1, memory_order_acq_rel) != 1)
        return;
    /* The first page stays until the owner has read the flag in it. */
    clear(heap, (size_t)((char *)header - heap->segment->base) + heap->page, header->bytes - heap->page);
    atomic_store_explicit(&header->vacated, true, memory_order_release);
}
