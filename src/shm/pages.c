#include "shm/pages.h"

#include "base/numa.h"
#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24 /* Linux 5.18 */
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

enum {
    /* The accessible part of a slice changes in steps of this size, so that most allocations need no mprotect. */
    OPEN_STEP = 256 << 10,
    /* A field of at least this size counts as large. Smaller ones aren't given their own madvise settings, because each
     * such call splits the mapping, and a process may have only 65,530 mappings. */
    LARGE_FIELD = 1 << 20,
    /* A field is spread over NUMA nodes in stripes. They have this size if the field is too small to give each node a
     * huge page. */
    SMALL_STRIPE = 64 << 10
};

/* Moves the end of a slice's accessible part from `from` to `to`, which both count from the start of the slice. Returns
 * false if mprotect fails. */
static bool move_end(char *slice, size_t from, size_t to)
{
    if (to > from)
        return mprotect(slice + from, to - from, PROT_READ | PROT_WRITE) == 0;
    return to == from || mprotect(slice + to, from - to, PROT_NONE) == 0;
}

int lc_pages_open(lc_segment_t *segment, size_t fixed_bytes)
{
    fixed_bytes = lc_whole_pages(fixed_bytes);
    for (int member = 0; member < segment->members; member++)
        if (!move_end((char *)lc_segment_member(segment, member), 0, fixed_bytes))
            return errno;
    if (segment->file < 0)
        return 0;
    segment->followed = calloc(1, sizeof(lc_followed_t) + (size_t)segment->members * sizeof(lc_slice_state_t));
    if (!segment->followed)
        return ENOMEM;
    pthread_mutex_init(&segment->followed->lock, NULL);
    segment->followed->fixed_bytes = fixed_bytes;
    return 0;
}

void lc_pages_close(lc_segment_t *segment)
{
    if (segment->followed)
        pthread_mutex_destroy(&segment->followed->lock);
    free(segment->followed);
    segment->followed = NULL;
}

bool lc_pages_set_top(const lc_segment_t *segment, size_t top)
{
    lc_member_t *self = lc_segment_member(segment, segment->index);
    size_t used = top - (size_t)segment->index * segment->slice_bytes;
    size_t wanted = lc_whole_pages((used + OPEN_STEP - 1) / OPEN_STEP * OPEN_STEP);
    wanted = wanted < segment->slice_bytes ? wanted : segment->slice_bytes;
    size_t open = atomic_load(&self->open_bytes);
    if (wanted == open)
        return true;
    if (!move_end((char *)self, open, wanted))
        return false;
    atomic_store(&self->open_bytes, wanted);
    atomic_fetch_add(&self->changes, 1);
    return true;
}

void lc_pages_unmap(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    /* On locked memory madvise fails, but MPI's registration caches intercept the call all the same. */
    if (segment->file >= 0)
        madvise(segment->base + offset, bytes, MADV_DONTNEED);
}

static void unmap_freed_fields(const lc_segment_t *segment, int member, lc_slice_state_t *state)
{
    lc_member_t *owner = lc_segment_member(segment, member);
    uint64_t first = state->fields_freed, end = atomic_load(&owner->fields_freed);
    for (uint64_t next = first; next < end; next++) {
        size_t offset = atomic_load(&owner->freed[next % LC_LISTED_FIELDS].offset);
        size_t bytes = atomic_load(&owner->freed[next % LC_LISTED_FIELDS].bytes);
        if (atomic_load(&owner->fields_freed) - next >= LC_LISTED_FIELDS) {
            /* The owner may have overwritten that entry of its list of freed fields, so any page of its heap may be
             * gone. */
            size_t fixed = segment->followed->fixed_bytes;
            lc_pages_unmap(segment, (size_t)member * segment->slice_bytes + fixed, segment->slice_bytes - fixed);
            break;
        }
        lc_pages_unmap(segment, offset, bytes);
    }
    state->fields_freed = end;
}

void lc_segment_follow(const lc_segment_t *segment, int member)
{
    lc_member_t *owner = lc_segment_member(segment, member);
    lc_slice_state_t *state = &segment->followed->slices[member];
    pthread_mutex_lock(&segment->followed->lock);
    uint64_t changes = atomic_load(&owner->changes);
    size_t open = atomic_load(&owner->open_bytes);
    unmap_freed_fields(segment, member, state);
    /* This mprotect only moves the border between two mappings that exist, so the limit on the number of mappings can't
     * make it fail. */
    if (move_end((char *)owner, state->open_bytes, open)) {
        state->open_bytes = open;
        atomic_store(&state->changes, changes);
    }
    pthread_mutex_unlock(&segment->followed->lock);
}

void lc_pages_follow_all(const lc_segment_t *segment)
{
    for (int member = 0; segment->followed && member < segment->members; member++)
        if (atomic_load(&segment->followed->slices[member].changes))
            (void)lc_segment_at(segment, (size_t)member * segment->slice_bytes);
}

static bool punch_hole(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    return fallocate(segment->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes) == 0;
}

void lc_pages_discard(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    char *memory = segment->base + offset;
    if (!bytes)
        return;
    lc_pages_unmap(segment, offset, bytes);
    bool gone = segment->file >= 0
                    ? punch_hole(segment, offset, bytes)
                    : madvise(memory, bytes, MADV_DONTNEED) == 0 || madvise(memory, bytes, MADV_DONTNEED_LOCKED) == 0;
    if (!gone)
        memset(memory, 0, bytes);
}

int lc_segment_reserve(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    while (segment->file >= 0 && fallocate(segment->file, 0, (off_t)offset, (off_t)bytes) != 0)
        if (errno != EINTR)
            return errno;
    return 0;
}

/* Allocates pages by faulting them in. fallocate would hold the file's lock while it works, so a host's ranks would
 * take turns. */
static int populate(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    if (madvise(segment->base + offset, bytes, MADV_POPULATE_WRITE) == 0)
        return 0;
    /* The kernel may be too old for MADV_POPULATE_WRITE, or /dev/shm may be full. fallocate works in the first case,
     * and returns the right error in the second. */
    return lc_segment_reserve(segment, offset, bytes);
}

/* Allocates a range's pages now, in stripes of `stripe` bytes that go to the NUMA nodes in turn. Pages can't be left
 * for their first touch to place, because that touch would raise SIGBUS if /dev/shm were full. */
static int populate_stripes(const lc_segment_t *segment, size_t offset, size_t bytes, const lc_nodes_t *nodes,
                            size_t stripe)
{
    int error = 0;
    for (size_t end = offset + bytes, next = 0; offset < end && !error; offset = next) {
        next = (offset / stripe + 1) * stripe;
        lc_prefer_node(nodes->numbers[offset / stripe % (size_t)nodes->count]);
        error = populate(segment, offset, (next < end ? next : end) - offset);
    }
    lc_prefer_node(LC_NO_NODE);
    return error;
}

/* Applies the advice to the huge pages that fit within the range. */
static void advise_huge_pages(char *memory, size_t bytes, size_t huge, int advice)
{
    size_t head = huge ? -(uintptr_t)memory % huge : 0;
    if (huge && bytes >= head + huge)
        madvise(memory + head, (bytes - head) / huge * huge, advice);
}

/* Places a large field on NUMA nodes, and gives it huge pages. Those help because a strided face would otherwise touch
 * many small pages. */
static int place_large_field(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    size_t huge = lc_huge_page_bytes();
    if (segment->file < 0) { /* private pages go where they are first touched */
        advise_huge_pages(segment->base + offset, bytes, huge, MADV_HUGEPAGE);
        return 0;
    }
    lc_nodes_t nodes;
    lc_nodes_to_spread_over(segment->members, &nodes);
    if (nodes.count && bytes / (size_t)nodes.count < huge)
        huge = 0;
    int error = nodes.count
                    ? populate_stripes(segment, offset, bytes, &nodes, huge ? huge : lc_whole_pages(SMALL_STRIPE))
                    : populate(segment, offset, bytes);
    /* MADV_COLLAPSE makes huge pages however /dev/shm is mounted, and keeps each on the NUMA node of its small ones. */
    if (!error)
        advise_huge_pages(segment->base + offset, bytes, huge, MADV_COLLAPSE);
    return error;
}

int lc_pages_begin_field(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    if (bytes < LARGE_FIELD)
        return lc_segment_reserve(segment, offset, bytes);
    int error = place_large_field(segment, offset, bytes);
    if (error)
        punch_hole(segment, offset, bytes);
    else
        madvise(segment->base + offset, bytes, MADV_DODUMP);
    return error;
}

void lc_pages_end_field(const lc_segment_t *segment, size_t offset, size_t bytes)
{
    if (bytes >= LARGE_FIELD)
        madvise(segment->base + offset, bytes, MADV_DONTDUMP);
    if (bytes >= LARGE_FIELD && segment->file < 0)
        madvise(segment->base + offset, bytes, MADV_NOHUGEPAGE);
    lc_member_t *self = lc_segment_member(segment, segment->index);
    uint64_t count = atomic_load(&self->fields_freed);
    atomic_store(&self->freed[count % LC_LISTED_FIELDS].offset, offset);
    atomic_store(&self->freed[count % LC_LISTED_FIELDS].bytes, bytes);
    atomic_store(&self->fields_freed, count + 1);
    atomic_fetch_add(&self->changes, 1);
}
