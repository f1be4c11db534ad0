/* The pages behind a slice's heap: which of them a process may touch, where they are allocated, and how they are given
 * back. Offsets are in the segment, and ranges are whole pages.
 *
 * Only the part of a slice below the top of its heap is accessible. Otherwise mlockall, or valgrind's search for leaks,
 * would touch the whole sparse segment and so fill it. An owner publishes its top in its lc_member_t, and each other
 * process follows when it next turns an offset in that slice into an address (lc_segment_at).
 *
 * MPI libraries cache the registration of an address with the network card, and learn that its pages are gone by
 * intercepting munmap and madvise in the same process. They see neither a hole punched in the file nor another
 * process's calls. So every holder of a block calls madvise when it releases it. The readers of a field aren't holders,
 * so its owner lists freed fields beside its top, and they make the call when they follow. */
#ifndef LC_SHM_PAGES_H
#define LC_SHM_PAGES_H

#include "shm/segment.h"

/* For a segment that was just mapped with no access: makes the first `fixed_bytes` of every slice accessible. Returns 0
 * or an errno value, and needs lc_pages_close either way. */
int lc_pages_open(lc_segment_t *segment, size_t fixed_bytes);
void lc_pages_close(lc_segment_t *segment);

/* Makes this member's slice accessible up to `top`, and no more than a little beyond. False if the system refuses. */
bool lc_pages_set_top(const lc_segment_t *segment, size_t top);

/* Calls lc_segment_follow for every member whose heap this process has used before. */
void lc_pages_follow_all(const lc_segment_t *segment);

/* Drops this process's mappings of the pages, which keep their contents. Among threads it does nothing. */
void lc_pages_unmap(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Gives the pages back to the system. They read as zeros afterwards. */
void lc_pages_discard(const lc_segment_t *segment, size_t offset, size_t bytes);

/* As lc_segment_reserve, for a field. A large one is also placed near the rank's cores, given huge pages where the
 * system has them, and included in core dumps. */
int lc_pages_begin_field(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Call it before a field's pages are discarded. It undoes the settings of lc_pages_begin_field, and tells the field's
 * readers. */
void lc_pages_end_field(const lc_segment_t *segment, size_t offset, size_t bytes);

#endif
