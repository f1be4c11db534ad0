#include "shm/segment.h"

#include "base/pages.h"
#include "shm/pages.h"
#include "shm/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_SPAN ((size_t)256 << 30)
#define LARGEST_SLICE ((size_t)16 << 30)
#define SMALLEST_GRAIN ((size_t)64 << 10)

/* Ranks tell each other two things through locks on byte ranges of the file, which take no room in /dev/shm and vanish
 * with their process. The first rank to join holds a lock from offset 0, whose length is its rank plus one. And each
 * member locks the byte at LIFE_LOCKS plus its index for as long as it lives. */
#define LIFE_LOCKS ((off_t)1 << 40)

static struct flock write_lock(off_t start, off_t length)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

static int elect(int file, int rank, int *leader)
{
    struct flock claim = write_lock(0, (off_t)rank + 1);
    if (fcntl(file, F_OFD_SETLK, &claim) != 0) {
        if ((errno != EAGAIN && errno != EACCES) || fcntl(file, F_OFD_GETLK, &claim) != 0)
            return errno;
        if (claim.l_type == F_UNLCK)
            return ESRCH;
    }
    *leader = (int)claim.l_len - 1;
    return 0;
}

int lc_segment_join(lc_segment_t *segment, const uint64_t nonce[2], int group, int rank, int *leader)
{
    (void)snprintf(segment->name, sizeof segment->name, "/latcomm-%016" PRIx64 "%016" PRIx64 "-%d", nonce[0], nonce[1],
                   group);
    segment->file = shm_open(segment->name, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    struct stat about;
    if (segment->file < 0 || fstat(segment->file, &about) != 0)
        return errno;
    if (about.st_uid != geteuid())
        return EACCES;
    return elect(segment->file, rank, leader);
}

void lc_segment_remove_name(lc_segment_t *segment)
{
    if (segment->file >= 0)
        shm_unlink(segment->name);
}

size_t lc_segment_affordable_span(void)
{
    size_t span = LARGEST_SPAN;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur / 8 < span)
        span = limit.rlim_cur / 8;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < span)
        span = limit.rlim_cur;
    return span;
}

size_t lc_segment_slice_bytes(size_t span, int members)
{
    size_t grain = lc_whole_pages(SMALLEST_GRAIN);
    size_t slice = span / (size_t)members / grain * grain;
    return slice < LARGEST_SLICE ? slice : LARGEST_SLICE;
}

static size_t span_of(const lc_segment_t *segment)
{
    return segment->slice_bytes * (size_t)segment->members;
}

/* Maps the segment with no access, at an address that is aligned for huge pages. A huge page can be used only where the
 * address and the offset in the file are both aligned to it. */
static int map_aligned(lc_segment_t *segment)
{
    size_t span = span_of(segment), alignment = lc_huge_page_bytes();
    if (!alignment || alignment > segment->slice_bytes)
        alignment = lc_page_bytes();
    int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *room = mmap(NULL, span + alignment, PROT_NONE, anonymous, -1, 0);
    if (room == MAP_FAILED)
        return errno;
    char *base = room + -(uintptr_t)room % alignment;
    if (base != room)
        munmap(room, (size_t)(base - room));
    munmap(base + span, alignment - (size_t)(base - room));
    segment->base = base;
    if (segment->file >= 0 &&
        mmap(base, span, PROT_NONE, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, segment->file, 0) == MAP_FAILED)
        return errno;
    /* The segment is left out of core dumps, which would allocate every unused page of it. With thread ranks it gets no
     * huge pages, since one for each slice would waste megabytes. */
    madvise(base, span, MADV_DONTDUMP);
    if (segment->file < 0)
        madvise(base, span, MADV_NOHUGEPAGE);
    return 0;
}

static void unmap(lc_segment_t *segment)
{
    lc_pages_close(segment);
    if (segment->base && !segment->stays_mapped)
        munmap(segment->base, span_of(segment));
    segment->base = NULL;
}

int lc_segment_map(lc_segment_t *segment)
{
    struct flock life = write_lock(LIFE_LOCKS + segment->index, 1);
    if (segment->file >= 0 &&
        (ftruncate(segment->file, (off_t)span_of(segment)) != 0 || fcntl(segment->file, F_OFD_SETLK, &life) != 0))
        return errno;
    int error = map_aligned(segment);
    if (!error)
        error = lc_pages_open(segment, lc_rings_bytes(segment->members));
    if (!error && !(segment->holders = malloc(sizeof *segment->holders)))
        error = ENOMEM;
    if (error)
        unmap(segment);
    else
        atomic_init(segment->holders, 1);
    return error;
}

lc_segment_t lc_segment_hold(const lc_segment_t *segment)
{
    atomic_fetch_add(segment->holders, 1);
    lc_segment_t hold = *segment;
    hold.index = -1;
    hold.followed = NULL;
    return hold;
}

void lc_segment_close(lc_segment_t *segment)
{
    /* The locks are dropped explicitly. Closing the file wouldn't drop them while a mapping of it remains. */
    if (segment->file >= 0 && segment->index >= 0)
        fcntl(segment->file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    /* If the mapping must stay, this holder's reference is never dropped, so that no copy from lc_segment_hold unmaps
     * it later. */
    if (segment->base && (segment->stays_mapped ? atomic_load(segment->holders) : (*segment->holders)--) > 1) {
        segment->base = NULL;
        segment->file = -1;
    } else if (segment->base) {
        free(segment->holders);
    }
    unmap(segment);
    if (segment->file >= 0)
        close(segment->file);
    segment->file = -1;
}

bool lc_segment_member_lives(const lc_segment_t *segment, int index)
{
    struct flock life = write_lock(LIFE_LOCKS + index, 1);
    return segment->file < 0 || index == segment->index || fcntl(segment->file, F_OFD_GETLK, &life) != 0 ||
           life.l_type != F_UNLCK;
}
