#include "core/push.h"

#include "core/clock.h"
#include "core/copy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>

/* Two slots alternate, so a way's first two pushes meet what the other way left in the caches. */
enum { LINE = 64, TRIAL_PUSHES = 4, SHORTEST_PERIOD = 64, LONGEST_PERIOD = 1024 };

/* What streaming must save the writer, a line, to make up for the reader's trip to main memory. */
#define READERS_LOSS 1.5F

static void conclude_trial(lc_push_habit_t *habit)
{
    bool streams = habit->fastest[true] + READERS_LOSS < habit->fastest[false];
    bool confirmed = habit->period && streams == habit->streams;
    habit->period = !confirmed ? SHORTEST_PERIOD : habit->period < LONGEST_PERIOD ? 2 * habit->period : LONGEST_PERIOD;
    habit->streams = streams;
}

void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    if (habit->pinned) {
        push->streams = habit->streams;
        return;
    }
    if (habit->turn == 2 * TRIAL_PUSHES)
        conclude_trial(habit);
    else if (habit->turn > 2 * TRIAL_PUSHES && habit->turn >= habit->period)
        habit->turn = 0;
    uint32_t turn = habit->turn++;
    push->streams = turn / TRIAL_PUSHES == 1 ? !habit->streams : habit->streams;
    if (turn >= 2 * TRIAL_PUSHES)
        return;
    if (turn % TRIAL_PUSHES == 0) {
        habit->fastest[push->streams] = INFINITY;
    } else if (turn % TRIAL_PUSHES >= 2) {
        push->timed = habit;
        push->bytes = bytes;
        push->began = lc_now();
    }
}

void lc_push_settle(const lc_push_t *push)
{
    if (!push->timed) {
        _mm_sfence();
        return;
    }
    _mm_mfence();
    float *fastest = &push->timed->fastest[push->streams];
    float took = (float)(lc_now() - push->began) * LINE / (float)push->bytes;
    *fastest = took < *fastest ? took : *fastest;
}

static inline void stream(char *to, const char *from, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < bytes; at += sizeof(__m128i))
        _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
}

static void stream_unaligned(char *to, const char *from, size_t bytes)
{
    size_t head = -(uintptr_t)to % LINE, body = (bytes - head) / LINE * LINE;
    memcpy(to, from, head);
    stream(to + head, from + head, body);
    memcpy(to + head + body, from + head + body, bytes - head - body);
}

void lc_stream_blocks(void *to, const void *from, ptrdiff_t from_stride, size_t block, size_t count)
{
    char *dense = to;
    const char *strided = from;
    if (((uintptr_t)to | block) % sizeof(__m128i) == 0)
        for (size_t i = 0; i < count; i++) {
            if (block <= 192)
                lc_fetch_ahead(strided + (ptrdiff_t)i * from_stride, from_stride, block);
            stream(dense + i * block, strided + (ptrdiff_t)i * from_stride, block);
        }
    else if (block >= LC_SHORTEST_STREAM)
        for (size_t i = 0; i < count; i++)
            stream_unaligned(dense + i * block, strided + (ptrdiff_t)i * from_stride, block);
    else
        lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#else
void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    (void)push, (void)habit, (void)bytes;
}

void lc_push_settle(const lc_push_t *push)
{
    (void)push;
}

void lc_stream_blocks(void *to, const void *from, ptrdiff_t from_stride, size_t block, size_t count)
{
    lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#endif

void lc_push(lc_push_habit_t *habit, void *to, const void *from, size_t bytes)
{
    lc_push_t push;
    lc_push_begin(&push, habit, bytes);
    if (push.streams)
        lc_stream_blocks(to, from, 0, bytes, 1);
    else if (bytes)
        memcpy(to, from, bytes);
    lc_push_end(&push);
}
