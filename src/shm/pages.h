/* The pages behind a slice's heap: which of them a process may touch, where they are allocated, and how they are given
 * back. Offsets count from the start of the segment, and ranges are whole pages.
 *
 * Only the part of a slice below the top of its heap is accessible. Otherwise mlockall, or valgrind's search for leaks,
 * would touch the whole sparse segment and so fill it. A slice's owner publishes the size of that part in its
 * lc_member_t. Each other process follows, that is, updates its own mapping, when it next turns an offset in that slice
 * into an address (lc_segment_at).
 *
 * MPI libraries cache the registration of an address with the network card, and learn that its pages are gone by
 * intercepting munmap and madvise in the same process. They see neither a hole punched in the file nor another
 * process's calls. So every holder of a block calls madvise when it releases the block. Ranks that read another's field
 * aren't its holders, and never release it. So the owner also lists its freed fields in its lc_member_t, and the
 * readers call madvise on those when they follow. */
#ifndef LC_SHM_PAGES_H
#define LC_SHM_PAGES_H

#include "shm/segment.h"

/* Makes the first `fixed_bytes` of every slice accessible, in a segment that was just mapped with no access. Returns 0
 * or an errno value. Call lc_pages_close later, even after a failure. */
int lc_pages_open(lc_segment_t *segment, size_t fixed_bytes);
void lc_pages_close(lc_segment_t *segment);

/* Makes this member's slice accessible up to the offset `top`, and no more than a little beyond. Returns false if the
 * system refuses. */
bool lc_pages_set_top(const lc_segment_t *segment, size_t top);

/* Calls lc_segment_follow for every member whose heap this process has used before. */
void lc_pages_follow_all(const lc_segment_t *segment);

/* Drops this process's mappings of the pages, so that MPI forgets their registration. The pages keep their contents.
 * With thread ranks it does nothing. */
void lc_pages_unmap(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Gives the pages back to the system. They read as zeros afterwards. */
void lc_pages_discard(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Backs a field's pages with memory, as lc_segment_reserve does. A large field is also placed near the rank's cores,
 * given huge pages where the system has them, and included in core dumps. */
int lc_pages_begin_field(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Undoes the settings of lc_pages_begin_field, and lists the field as freed, so that other processes drop their
 * mappings of it. Call it before the field's pages are discarded. */
void lc_pages_end_field(const lc_segment_t *segment, size_t offset, size_t bytes);

#endif
