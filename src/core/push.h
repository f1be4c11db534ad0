/* Copies into memory that another core has read, and will read next.
 *
 * Ordinary stores must first take each line from that core. Streaming stores don't, but the reader then fetches from
 * main memory. Which is faster depends on whether the two cores share a cache, by a factor of two either way, so each
 * link times both now and then. The bytes are the same. */
#ifndef LC_PUSH_H
#define LC_PUSH_H

#include "comm.h"

enum { LC_SHORTEST_STREAM = 2048 };

/* What is known about pushes of about one size to one peer. Starts as zeros. */
typedef struct {
    uint32_t turn, period;
    float fastest[2]; /* nanoseconds a cache line, by `streams` */
    bool streams;
    bool pinned; /* `streams` stays as it is */
} lc_push_habit_t;

typedef struct {
    bool streams;
    lc_push_habit_t *timed; /* or NULL */
    uint64_t began;
    size_t bytes;
} lc_push_t;

void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes);
void lc_push_settle(const lc_push_t *push);

/* Forgets what was known. */
static inline void lc_push_pin(lc_push_habit_t *habit, bool pinned, bool streams)
{
    *habit = (lc_push_habit_t){.pinned = pinned, .streams = streams};
}

/* For a link whose pushes vary in size, up to 64 KiB. */
typedef struct {
    lc_push_habit_t by_size[3];
} lc_push_habits_t;

static inline lc_push_habit_t *lc_habit_for(lc_push_habits_t *habits, size_t bytes)
{
    return &habits->by_size[(bytes >= 8 << 10) + (bytes >= 32 << 10)];
}

/* `habit` is NULL where the reader is this rank. */
static inline void lc_push_begin(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    push->streams = false;
    push->timed = NULL;
    if (habit && bytes >= LC_SHORTEST_STREAM)
        lc_push_choose(push, habit, bytes);
}

/* `count` blocks into dense memory, within a push that streams. */
void lc_stream_blocks(void *to, const void *from, ptrdiff_t from_stride, size_t block, size_t count);

/* Comes before the store that publishes the bytes. */
static inline void lc_push_end(const lc_push_t *push)
{
    if (push->streams || push->timed)
        lc_push_settle(push);
}

/* A whole push of contiguous bytes. */
void lc_push(lc_push_habit_t *habit, void *to, const void *from, size_t bytes);

#endif
