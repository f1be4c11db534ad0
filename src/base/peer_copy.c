#include "base/peer_copy.h"

#include "base/clock.h"
#include "base/copy.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

enum { SHORTEST_PERIOD = 64, LONGEST_PERIOD = 1024 };

/* Streaming stores win a trial only if they are this many times faster for the writer. The margin makes up for the
 * reader's having to fetch the data from main memory. */
#define STREAMING_HANDICAP 1.6F

static bool streaming_wins(const lc_store_policy_t *policy)
{
    return policy->fastest[true] * STREAMING_HANDICAP < policy->fastest[false];
}

static void conclude_trial(lc_store_policy_t *policy)
{
    bool streams = streaming_wins(policy);
    bool confirmed = policy->period && streams == policy->streams;
    policy->period = !confirmed                        ? SHORTEST_PERIOD
                     : policy->period < LONGEST_PERIOD ? 2 * policy->period
                                                       : LONGEST_PERIOD;
    policy->streams = streams;
}

void lc_peer_copy_choose(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes)
{
    if (policy->pinned == COMM_WAY_STORE || policy->pinned == COMM_WAY_STREAM) {
        copy->kind = policy->pinned == COMM_WAY_STREAM ? LC_STORE_STREAMING : LC_STORE_CACHED;
        return;
    }
    if (policy->warm_ups < LC_WARM_UP_COPIES) {
        policy->warm_ups++;
        copy->kind = LC_STORE_CACHED;
        return;
    }
    /* Streaming stores cost the same wherever the reader is, so an old timing of them stays valid. As long as ordinary
     * stores beat that timing, a trial skips its streaming half, unless trials are already at their longest period. */
    if (policy->turn == LC_TRIAL_COPIES && policy->period && policy->period < LONGEST_PERIOD && !policy->streams &&
        !streaming_wins(policy))
        policy->turn = 2 * LC_TRIAL_COPIES;
    if (policy->turn == 2 * LC_TRIAL_COPIES)
        conclude_trial(policy);
    else if (policy->turn > 2 * LC_TRIAL_COPIES && policy->turn >= policy->period)
        policy->turn = 0;
    uint32_t turn = policy->turn++;
    bool streams = turn / LC_TRIAL_COPIES == 1 ? !policy->streams : policy->streams;
    copy->kind = streams ? LC_STORE_STREAMING : LC_STORE_CACHED;
    if (turn >= 2 * LC_TRIAL_COPIES)
        return;
    if (turn % LC_TRIAL_COPIES == 0) {
        policy->fastest[streams] = INFINITY;
    } else if (turn % LC_TRIAL_COPIES >= 2) {
        _mm_mfence(); /* so that earlier stores don't count towards this copy's time */
        copy->timed = policy;
        copy->bytes = bytes;
        copy->began = lc_now();
    }
}

bool lc_store_policy_allows_lending(lc_store_policy_t *policy)
{
    bool spared = !policy->streams && policy->turn > 2 * LC_TRIAL_COPIES && policy->turn < policy->period;
    policy->turn += spared;
    return spared;
}

void lc_peer_copy_stop_clock(const lc_peer_copy_t *copy)
{
    _mm_mfence();
    float *fastest = &copy->timed->fastest[copy->kind == LC_STORE_STREAMING];
    float took = (float)(lc_now() - copy->began) / (float)copy->bytes;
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

/* Copies blocks with ordinary vector stores. memcpy would use string instructions, which are slower on cache lines that
 * another core holds. */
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

void lc_peer_copy_blocks(const lc_peer_copy_t *copy, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                         size_t count)
{
    if (copy->kind == LC_STORE_STREAMING)
        stream_blocks(to, from, from_stride, block, count);
    else if (copy->kind == LC_STORE_CACHED && block > LC_SHORT_BLOCK && block % sizeof(__m256i) == 0 &&
             __builtin_cpu_supports("avx2"))
        store_blocks(to, from, from_stride, block, count);
    else
        lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#else
void lc_peer_copy_choose(lc_peer_copy_t *copy, lc_store_policy_t *policy, size_t bytes)
{
    (void)copy, (void)policy, (void)bytes;
}

bool lc_store_policy_allows_lending(lc_store_policy_t *policy)
{
    (void)policy;
    return true;
}

void lc_peer_copy_stop_clock(const lc_peer_copy_t *copy)
{
    (void)copy;
}

void lc_peer_copy_blocks(const lc_peer_copy_t *copy, void *to, const void *from, ptrdiff_t from_stride, size_t block,
                         size_t count)
{
    (void)copy;
    lc_copy_blocks(to, (ptrdiff_t)block, from, from_stride, block, count);
}
#endif

void lc_copy_to_peer(lc_store_policy_t *policy, void *to, const void *from, size_t bytes)
{
    lc_peer_copy_t copy;
    lc_peer_copy_begin(&copy, policy, bytes);
    lc_peer_copy_blocks(&copy, to, from, 0, bytes, 1);
    if (lc_peer_copy_end(&copy))
        lc_store_fence();
}
