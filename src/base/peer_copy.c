#include "base/peer_copy.h"

#include "base/clock.h"
#include "base/copy.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

/* Two slots alternate, so a way's first two pushes meet what the other way left in the caches. */
enum { TRIAL_PUSHES = 4, SHORTEST_PERIOD = 64, LONGEST_PERIOD = 1024 };

/* How many times faster streaming must be for the writer, to make up for the reader's trip to main memory. */
#define STREAMING_HANDICAP 1.6F

static bool streaming_wins(const lc_push_habit_t *habit)
{
    return habit->fastest[true] * STREAMING_HANDICAP < habit->fastest[false];
}

static void conclude_trial(lc_push_habit_t *habit)
{
    bool streams = streaming_wins(habit);
    bool confirmed = habit->period && streams == habit->streams;
    habit->period = !confirmed ? SHORTEST_PERIOD : habit->period < LONGEST_PERIOD ? 2 * habit->period : LONGEST_PERIOD;
    habit->streams = streams;
}

void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    if (habit->pinned == COMM_WAY_STORE || habit->pinned == COMM_WAY_STREAM) {
        push->kind = habit->pinned == COMM_WAY_STREAM ? LC_PUSH_STREAM : LC_PUSH_STORE;
        return;
    }
    if (habit->warm_ups < LC_WARM_UP_PUSHES) {
        habit->warm_ups++;
        push->kind = LC_PUSH_STORE;
        return;
    }
    /* Streaming costs the same wherever the reader is, so it is seldom timed anew while stores beat it. */
    if (habit->turn == TRIAL_PUSHES && habit->period && habit->period < LONGEST_PERIOD && !habit->streams &&
        !streaming_wins(habit))
        habit->turn = 2 * TRIAL_PUSHES;
    if (habit->turn == 2 * TRIAL_PUSHES)
        conclude_trial(habit);
    else if (habit->turn > 2 * TRIAL_PUSHES && habit->turn >= habit->period)
        habit->turn = 0;
    uint32_t turn = habit->turn++;
    bool streams = turn / TRIAL_PUSHES == 1 ? !habit->streams : habit->streams;
    push->kind = streams ? LC_PUSH_STREAM : LC_PUSH_STORE;
    if (turn >= 2 * TRIAL_PUSHES)
        return;
    if (turn % TRIAL_PUSHES == 0) {
        habit->fastest[streams] = INFINITY;
    } else if (turn % TRIAL_PUSHES >= 2) {
        _mm_mfence(); /* earlier pushes aren't this one's cost */
        push->timed = habit;
        push->bytes = bytes;
        push->began = lc_now();
    }
}

bool lc_push_may_be_spared(lc_push_habit_t *habit)
{
    bool spared = !habit->streams && habit->turn > 2 * TRIAL_PUSHES && habit->turn < habit->period;
    habit->turn += spared;
    return spared;
}

void lc_push_stop_clock(const lc_push_t *push)
{
    _mm_mfence();
    float *fastest = &push->timed->fastest[push->kind == LC_PUSH_STREAM];
    float took = (float)(lc_now() - push->began) / (float)push->bytes;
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
    size_t head = -(uintptr_t)to % LC_LINE_BYTES, body = (bytes - head) / LC_LINE_BYTES * LC_LINE_BYTES;
    memcpy(to, from, head);
    stream(to + head, from + head, body);
    memcpy(to + head + body, from + head + body, bytes - head - body);
}

static void stream_blocks(char *to, const char *from, ptrdiff_t from_stride, size_t block, size_t count)
{
    enum { MOSTLY_WHOLE_LINES = 32 * LC_LINE_BYTES };
    if (((uintptr_t)to | block) % sizeof(__m128i) == 0)
        for (size_t i = 0; i < count; i++) {
            if (block <= LC_SHORT_BLOCK)
                lc_fetch_ahead(from + (ptrdiff_t)i * from_stride, from_stride, block);
            stream(to + i * block, from + (ptrdiff_t)i * from_stride, block);
        }
    else if (block >= MOSTLY_WHOLE_LINES)
        for (size_t i = 0; i < count; i++)
            stream_unaligned(to + i * block, from + (ptrdiff_t)i * from_stride, block);
    else
        lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}

/* The C library's string instructions are slower on lines that another core holds. */
__attribute__((target("avx2"))) static void store_blocks(char *to, const char *from, ptrdiff_t from_stride,
                                                         size_t block, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *source = from + (ptrdiff_t)i * from_stride;
#pragma GCC unroll 4
        for (size_t at = 0; at < block; at += sizeof(__m256i))
            _mm256_storeu_si256((void *)(to + i * block + at), _mm256_loadu_si256((const void *)(source + at)));
    }
}

void lc_push_blocks(const lc_push_t *push, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                    size_t count)
{
    if (push->kind == LC_PUSH_STREAM)
        stream_blocks(to, from, from_stride, block, count);
    else if (push->kind == LC_PUSH_STORE && block > LC_SHORT_BLOCK && block % sizeof(__m256i) == 0 &&
             __builtin_cpu_supports("avx2"))
        store_blocks(to, from, from_stride, block, count);
    else
        lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#else
void lc_push_choose(lc_push_t *push, lc_push_habit_t *habit, size_t bytes)
{
    (void)push, (void)habit, (void)bytes;
}

bool lc_push_may_be_spared(lc_push_habit_t *habit)
{
    (void)habit;
    return true;
}

void lc_push_stop_clock(const lc_push_t *push)
{
    (void)push;
}

void lc_push_blocks(const lc_push_t *push, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                    size_t count)
{
    (void)push;
    lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#endif

void lc_push(lc_push_habit_t *habit, void *to, const void *from, size_t bytes)
{
    lc_push_t push;
    lc_push_begin(&push, habit, bytes);
    lc_push_blocks(&push, to, from, 0, bytes, 1);
    if (lc_push_end(&push))
        lc_push_fence();
}
