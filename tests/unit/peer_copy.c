/* Copies to a peer: every kind gives the same bytes, and a link's policy follows its trials. */
#include "base/peer_copy.h"

#include "conformance.h"

#include <criterion/criterion.h>

TestSuite(push, .timeout = 100);

enum { ROOM = 1 << 15 };

Test(push, every_kind_copies_the_blocks_and_nothing_else)
{
    static const size_t blocks[] = {1, 7, 16, 96, 192, 208, 224, 1000, 2048, 2051, 4096};
    static _Alignas(64) char from[ROOM], to[ROOM], expected[ROOM];
    uint64_t random = 9;
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)next_random(&random);
    for (int trial = 0; trial < 3000; trial++) {
        size_t block = blocks[trial % (sizeof blocks / sizeof *blocks)], count = (size_t)random_below(&random, 4);
        size_t offset = (size_t)(random_below(&random, 2) ? 16 * random_below(&random, 5) : random_below(&random, 64));
        ptrdiff_t stride = (random_below(&random, 2) ? 1 : -1) * ((ptrdiff_t)block + random_below(&random, 3));
        const char *first = from + ROOM / 2 + random_below(&random, 64);
        memset(to, 0, ROOM);
        memset(expected, 0, ROOM);
        for (size_t i = 0; i < count; i++)
            memcpy(expected + offset + i * block, first + (ptrdiff_t)i * stride, block);
        lc_peer_copy_t push = {.kind = (lc_store_kind_t)random_below(&random, 3)};
        lc_peer_copy_blocks(&push, to + offset, first, stride, block, count);
        lc_store_fence();
        cr_assert(memcmp(to, expected, ROOM) == 0, "kind %d: %zu blocks of %zu at %zu", push.kind, count, block,
                  offset);
    }
}

/* Returns how many of so many pushes streamed, on a link where streaming takes `cost` times as long as storing. */
static int count_streamed(lc_store_policy_t *policy, int pushes, float cost)
{
    int streamed = 0;
    for (int i = 0; i < pushes; i++) {
        lc_peer_copy_t push;
        lc_peer_copy_begin(&push, policy, ROOM);
        streamed += push.kind == LC_STORE_STREAMING;
        if (push.timed)
            policy->fastest[push.kind == LC_STORE_STREAMING] = push.kind == LC_STORE_STREAMING ? cost : 1;
    }
    return streamed;
}

static void need_streaming_stores(void)
{
#ifndef __x86_64__
    cr_skip_test("only x86-64 streams");
#endif
}

Test(push, a_link_follows_the_faster_kind_unless_it_is_pinned)
{
    need_streaming_stores();
    lc_store_policy_t policy = {0};
    cr_assert_gt(count_streamed(&policy, 4000, 0.3F), 3900);
    count_streamed(&policy, 1100, 0.9F);
    cr_assert_lt(count_streamed(&policy, 4000, 0.9F), 100, "a small gain doesn't repay the reader");
    policy.pinned = COMM_WAY_STREAM;
    cr_assert_eq(count_streamed(&policy, 2000, 9), 2000);
    policy.pinned = COMM_WAY_STORE;
    cr_assert_eq(count_streamed(&policy, 2000, 0.1F), 0);
}

Test(push, only_a_near_reader_is_spared_pushes_and_trials_go_on)
{
    need_streaming_stores();
    lc_store_policy_t policy = {0};
    static const float costs[] = {2, 0.3F};
    int spared[2] = {0};
    for (int far = 0; far < 2; far++)
        for (int i = 0; i < 6000; i++) {
            if (lc_store_policy_allows_lending(&policy))
                spared[far] += i >= 2000;
            else
                count_streamed(&policy, 1, costs[far]);
        }
    cr_assert(spared[0] > 3900 && spared[1] == 0, "near %d, far %d", spared[0], spared[1]);
}
