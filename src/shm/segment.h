/* The memory that the ranks of one host share. It is one sparse mapping, cut into a slice for each rank, and those
 * ranks are the segment's members. A slice holds an lc_member_t, the rings that end at that member, and the member's
 * heap. Calls that can fail return 0 or an errno value. */
#ifndef LC_SHM_SEGMENT_H
#define LC_SHM_SEGMENT_H

#include "base/caches.h"
#include "base/futex.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LC_LISTED_FIELDS = 32 };

/* The start of each slice. */
typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_uint asleep; /* the futex that the member sleeps on; 1 while it may sleep */
    atomic_uint ended;                               /* the rank has returned or finalized */
    _Atomic uint64_t proof;       /* a number that the others read at start-up, to prove that they see this memory */
    _Atomic uint64_t device_pool; /* the offset of its record of device memory that peers may read, or 0 */
    /* The offset of the first of its heap's blocks that another member was the last to release, or 0; they form a
     * stack. */
    _Atomic uint64_t released;

    /* The state of the member's heap, which other processes must bring their mappings up to date with: see
     * shm/pages.h. */
    _Alignas(LC_LINE_PAIR_BYTES) _Atomic uint64_t changes; /* rises after each change of the members below */
    _Atomic uint64_t open_bytes;                           /* how much of the slice is accessible */
    _Atomic uint64_t fields_freed;
    struct {
        _Atomic uint64_t offset, bytes;
    } freed[LC_LISTED_FIELDS]; /* the fields that it freed last, as a circular list */
} lc_member_t;

/* The values of a member's lc_member_t that this process last acted on. */
typedef struct {
    _Atomic uint64_t changes;
    uint64_t open_bytes, fields_freed;
} lc_slice_state_t;

typedef struct {
    pthread_mutex_t lock; /* several of the application's threads may ask for views of ghosts at once */
    size_t fixed_bytes;   /* of each slice, before its heap */
    lc_slice_state_t slices[];
} lc_followed_t;

typedef struct {
    char *base;
    size_t slice_bytes;
    int members, index;      /* `index` is this rank's place among the members */
    int file;                /* -1 among threads, which share anonymous memory */
    lc_followed_t *followed; /* NULL among threads, where the owner's calls act for all */
    bool stays_mapped;       /* after lc_segment_close, since the program goes on using a field */
    atomic_int *holders;     /* of this process's mapping and file; valid while `base` is set */
    char name[64];
} lc_segment_t;

/* Opens a file in /dev/shm that is named after `nonce` and `group`. Ranks that get the same file are one host. All get
 * in *leader the rank of the first that opened it, which identifies the host. This works even if /dev/shm is full. */
int lc_segment_join(lc_segment_t *segment, const uint64_t nonce[2], int group, int rank, int *leader);

/* Call once all ranks have joined, so that the file goes when the last of them ends, however it ends. */
void lc_segment_remove_name(lc_segment_t *segment);

/* The address space that this process can spare for a segment. */
size_t lc_segment_affordable_span(void);

/* The size of a slice, if a segment of at most `span` bytes has so many members. */
size_t lc_segment_slice_bytes(size_t span, int members);

/* Set `members`, `index` and `slice_bytes` first. */
int lc_segment_map(lc_segment_t *segment);
void lc_segment_close(lc_segment_t *segment);

/* Returns a hold: a copy of the segment that keeps the mapping and the file until it is closed too. A hold is not a
 * member, and its `index` is -1. */
lc_segment_t lc_segment_hold(const lc_segment_t *segment);

/* Backs pages with memory now, so that touching them can't raise SIGBUS later. */
int lc_segment_reserve(const lc_segment_t *segment, size_t offset, size_t bytes);

/* False once the member's process is gone. */
bool lc_segment_member_lives(const lc_segment_t *segment, int index);

static inline lc_member_t *lc_segment_member(const lc_segment_t *segment, int index)
{
    return (lc_member_t *)(void *)(segment->base + (size_t)index * segment->slice_bytes);
}

/* Brings this process up to date with a member's heap. */
void lc_segment_follow(const lc_segment_t *segment, int member);

/* The address of an offset in any member's heap. Never add such an offset to `base` yourself, because the page may not
 * be accessible in this process yet. Once this has been called, a block stays accessible for as long as it lives. */
static inline char *lc_segment_at(const lc_segment_t *segment, size_t offset)
{
    if (segment->followed) {
        int member = (int)(offset / segment->slice_bytes);
        if (member != segment->index && atomic_load(&lc_segment_member(segment, member)->changes) !=
                                            atomic_load(&segment->followed->slices[member].changes))
            lc_segment_follow(segment, member);
    }
    return segment->base + offset;
}

/* Call after publishing something that the member may wait for. */
static inline void lc_member_wake(lc_member_t *member)
{
    lc_wake_all(&member->asleep);
}

#endif
