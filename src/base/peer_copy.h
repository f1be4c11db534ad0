/* Copies into memory that another core has read, and will read next.
 *
 * Ordinary stores must first take each line from that core. Streaming stores don't, but the reader then fetches from
 * main memory. Which is faster depends on whether the two cores share a cache, by a factor of two either way, so each
 * link times both now and then. The bytes are the same. */
#ifndef LC_PUSH_H
#define LC_PUSH_H

#include "base/caches.h"
#include "comm.h"

/* Fresh memory takes some passes to settle in the caches, and until then ordinary stores look slower than they are. */
enum { LC_WARM_UP_PUSHES = 6, LC_PUSHES_TO_ADAPT = LC_WARM_UP_PUSHES + 8 };

/* What is known about pushes of about one size to one peer. Starts as zeros. */
typedef struct {
    uint32_t turn, period;
    float fastest[2]; /* nanoseconds a byte, by `streams` */
    bool streams;
    uint8_t warm_ups;
    comm_way_t pinned; /* only COMM_WAY_STORE and COMM_WAY_STREAM pin it */
} lc_push_habit_t;

typedef enum { LC_PUSH_PLAIN, LC_PUSH_STORE, LC_PUSH_STREAM } lc_push_kind_t;

typedef struct {
    lc_push_kind_t kind;
    lc_push_habit_t *timed; /* or NULL */
    uint64_t began;
    size_t bytes;
} lc_push_t;

/* A shorter push doesn't repay the fence that streaming needs. */
static inline bool lc_is_long_push(const lc_caches_t *caches, size_t bytes)
{
    return bytes >= caches->first / 16;
}

/* For a link whose pushes vary in size. */
typedef struct {
    lc_push_habit_t by_size[3];
} lc_push_habits_t;

static inline lc_push_habit_t *lc_habit_for(lc_push_habits_t *habits, const lc_caches_t *caches, size_t bytes)
{
    int grade = (bytes >= caches->first / 4) + (bytes >= caches->first);
    return lc_is_long_push(caches, bytes) ? &habits->by_size[grade] : NULL;
}

void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes);

/* `habit` is NULL where the push is short, or the reader is this rank. */
static inline void lc_push_begin(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    push->kind = LC_PUSH_PLAIN;
    push->timed = NULL;
    if (habit)
        lc_push_choose(push, habit, bytes);
}

/* Whether the reader is near and no trial is due, so that it may as well read the source. That takes the push's turn.
 */
bool lc_push_may_be_spared(lc_push_habit_t *habit);

/* `count` blocks into dense memory. */
void lc_push_blocks(const lc_push_t *push, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                    size_t count);

void lc_push_stop_clock(const lc_push_t *push);

/* Returns whether lc_push_fence must come before the store that publishes the bytes. One fence serves many pushes. */
static inline bool lc_push_end(const lc_push_t *push)
{
    if (push->timed)
        lc_push_stop_clock(push);
    return push->kind == LC_PUSH_STREAM;
}

static inline void lc_push_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

/* A whole push of contiguous bytes, with its fence. */
void lc_push(lc_push_habit_t *habit, void *to, const void *from, size_t bytes);

#endif
