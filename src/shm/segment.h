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

/* What a member publishes to the others, at the start of its slice. */
typedef struct {
    _Alignas(LC_LINE_PAIR_BYTES) atomic_uint asleep; /* the futex that the member sleeps on; 1 while it may sleep */
    atomic_uint ended;                               /* the rank has returned or finalized */
    _Atomic uint64_t proof; /* a number that the others read at start-up, to prove that they see this memory */
    /* The offset of the member's record of the device memory that peers may read, or 0 if it has none. */
    _Atomic uint64_t device_pool;
    /* A stack of this member's heap blocks that another member was the last to release, and that this member has yet to
     * take back. The value is the offset of the top block, or 0 if the stack is empty. */
    _Atomic uint64_t released;

    /* The state of the member's heap, which other processes must bring their mappings up to date with: see
     * shm/pages.h. */
    _Alignas(LC_LINE_PAIR_BYTES) _Atomic uint64_t changes; /* rises after each change of the values below */
    _Atomic uint64_t open_bytes;                           /* how much of the slice is accessible */
    _Atomic uint64_t fields_freed;
    struct {
        _Atomic uint64_t offset, bytes;
    } freed[LC_LISTED_FIELDS]; /* the fields that the member freed last, as a circular list */
} lc_member_t;

/* The values in another member's lc_member_t that this process last updated its mapping to. */
typedef struct {
    _Atomic uint64_t changes;
    uint64_t open_bytes, fields_freed;
} lc_slice_state_t;

/* How far this process's mapping is up to date with each member's heap: see shm/pages.h. */
typedef struct {
    pthread_mutex_t lock; /* several of the application's threads may ask for views of ghosts at once */
    size_t fixed_bytes;   /* the size of the part of each slice that lies before its heap */
    lc_slice_state_t slices[];
} lc_followed_t;

typedef struct {
    char *base;
    size_t slice_bytes;
    int members, index;      /* `index` is this rank's place among the members */
    int file;                /* the file descriptor; -1 for thread ranks, which share anonymous memory */
    lc_followed_t *followed; /* NULL for thread ranks, which share one mapping that is always up to date */
    /* The mapping is kept after lc_segment_close, because the program goes on using a field in it. */
    bool stays_mapped;
    /* Counts the references to this process's mapping and file: see lc_segment_hold. It is valid while `base` is
     * set. */
    atomic_int *holders;
    char name[64];
} lc_segment_t;

/* Opens a file in /dev/shm that is named after `nonce` and `group`, and creates it if need be. Ranks that get the same
 * file are one host. They all get the same rank in *leader, that of the first to lock the file, which identifies the
 * host. This works even if /dev/shm is full. */
int lc_segment_join(lc_segment_t *segment, const uint64_t nonce[2], int group, int rank, int *leader);

/* Removes the file's name from /dev/shm, so that the file goes when the last rank ends, however it ends. Call it once
 * all ranks have joined. */
void lc_segment_remove_name(lc_segment_t *segment);

/* Returns how many bytes of address space this process can spare for a segment. */
size_t lc_segment_affordable_span(void);

/* Returns the size of each slice, if a segment of at most `span` bytes is divided among `members`. */
size_t lc_segment_slice_bytes(size_t span, int members);

/* Maps the segment into this process. Set `members`, `index` and `slice_bytes` first. */
int lc_segment_map(lc_segment_t *segment);
void lc_segment_close(lc_segment_t *segment);

/* Returns a copy of `segment` that keeps the mapping and the file alive until the copy is closed too. The copy doesn't
 * stand for a member, so its `index` is -1. */
lc_segment_t lc_segment_hold(const lc_segment_t *segment);

/* Backs pages with memory now, so that touching them can't raise SIGBUS later. */
int lc_segment_reserve(const lc_segment_t *segment, size_t offset, size_t bytes);

/* Returns whether member `index` is still alive, which is true until its process is gone or has closed the segment. */
bool lc_segment_member_lives(const lc_segment_t *segment, int index);

static inline lc_member_t *lc_segment_member(const lc_segment_t *segment, int index)
{
    return (lc_member_t *)(void *)(segment->base + (size_t)index * segment->slice_bytes);
}

/* Brings this process's mapping up to date with a member's heap. It adjusts how much of that slice is accessible, and
 * drops its mappings of the fields that the member has freed. */
void lc_segment_follow(const lc_segment_t *segment, int member);

/* Returns the address of an offset in any member's heap. Never add such an offset to `base` yourself, because the page
 * may not be accessible in this process yet. Once this has been called for a block, the block stays accessible for as
 * long as it lives. */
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

/* Wakes the member if it sleeps. Call it after publishing something that the member may be waiting for. */
static inline void lc_member_wake(lc_member_t *member)
{
    lc_wake_all(&member->asleep);
}

#endif
