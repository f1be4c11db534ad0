/* Allocates blocks of whole pages from a member's own slice of the segment. Only that member, the owner, allocates. A
 * block can have several holders, each of which releases it once, and the last to do so gives its memory back to the
 * system. Allocating and releasing take the same time however many blocks are alive, unless the slice is nearly
 * full. */
#ifndef LC_SHM_HEAP_H
#define LC_SHM_HEAP_H

#include "base/list.h"
#include "shm/segment.h"

enum { LC_GAP_CLASSES = 64 };

typedef struct {
    const lc_segment_t *segment;
    size_t start, top, end; /* offsets in the segment; all blocks lie below `top` */
    size_t taken_bytes;
    struct lc_extent *highest;      /* the block that ends at `top`, or NULL */
    lc_list_t gaps[LC_GAP_CLASSES]; /* the free ranges below `top`, in one list for each power of two of size */
} lc_heap_t;

/* Makes a heap of this member's slice, except for the slice's first `used` bytes. */
void lc_heap_init(lc_heap_t *heap, const lc_segment_t *segment, size_t used);
void lc_heap_destroy(lc_heap_t *heap);

/* Returns a block that is zeroed, backed by memory and aligned to LC_LINE_PAIR_BYTES, or NULL if there is no room. The
 * block is freed after `holders` calls of lc_heap_release, by any members. */
void *lc_heap_allocate(lc_heap_t *heap, size_t bytes, int holders);

/* Releases one holder's reference to a block. Pass the caller's own heap, even if another member allocated the
 * block. */
void lc_heap_release(lc_heap_t *heap, void *block);

/* These allocate and release a block for a user's field. The field's owner is its only holder, though any member may
 * read it. Allocating returns NULL if it would leave less than a quarter of the slice, or of /dev/shm, for plans and
 * for MPI. */
void *lc_heap_allocate_field(lc_heap_t *heap, size_t bytes);
void lc_heap_release_field(lc_heap_t *heap, void *field);

#endif
