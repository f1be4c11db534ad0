/* The memory that the ranks of one host share: one sparse mapping, cut into a slice per member.
 * Calls that can fail return 0 or an errno value. */
#ifndef LC_SHM_SEGMENT_H
#define LC_SHM_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Twice a cache line, because processors fetch lines in pairs. */
enum { LC_LINE_PAIR_BYTES = 128 };

/* The start of each slice. */
typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_uint asleep;
    atomic_uint ended;
    _Atomic uint64_t proof;
    _Atomic uint64_t device_pool; /* the offset of its record of device memory that peers may read, or 0 */
} lc_member_t;

typedef struct {
    char *base;
    size_t slice_bytes;
    int members, index;
    int file; /* -1 among threads, which share anonymous memory */
    char name[64];
} lc_segment_t;

/* Opens the file that all ranks with this nonce and this /dev/shm get. The first to come leads, and *leader is its
 * rank. Needs no room in /dev/shm. */
int lc_segment_join(lc_segment_t *segment, const uint64_t nonce[2], int group, int rank, int *leader);

/* Once all have joined. */
void lc_segment_remove_name(lc_segment_t *segment);

/* The address space that this process can spare for a segment. */
size_t lc_segment_affordable_span(void);

size_t lc_segment_slice_bytes(size_t span, int members);

/* With `members`, `index` and `slice_bytes` set. */
int lc_segment_map(lc_segment_t *segment);
void lc_segment_close(lc_segment_t *segment);

/* Backs pages with memory now, so that touching them can't raise SIGBUS later. */
int lc_segment_reserve(const lc_segment_t *segment, size_t offset, size_t bytes);

/* A wish, for the huge pages that fit within reserved memory. Withdraw it before the memory is given back. */
void lc_segment_use_huge_pages(const lc_segment_t *segment, char *memory, size_t bytes, bool huge);

/* Gives pages back; they read as zero afterwards. */
bool lc_segment_discard(const lc_segment_t *segment, size_t offset, size_t bytes);

/* False once the member's process is gone. */
bool lc_segment_member_lives(const lc_segment_t *segment, int index);

static inline lc_member_t *lc_segment_member(const lc_segment_t *segment, int index)
{
    return (lc_member_t *)(void *)(segment->base + (size_t)index * segment->slice_bytes);
}

void lc_member_sleep(lc_member_t *self, uint64_t nanoseconds, uint64_t first_nap);
void lc_member_rouse(lc_member_t *member);

/* No fence, to keep publishing cheap: lc_member_sleep makes up for the wake-up that can be missed. */
static inline void lc_member_wake(lc_member_t *member)
{
    if (atomic_load_explicit(&member->asleep, memory_order_relaxed))
        lc_member_rouse(member);
}

#endif
