/* comm/device_ptx.cuh for the host, where each thread of a block is a thread. A kernel that uses it has no phases and
 * MEETING_BYTES of shared memory, and starts with enter_kernel. */
#ifndef HOST_INSTRUCTIONS_H
#define HOST_INSTRUCTIONS_H

#include "comm/window_layout.h"
#include "comm_kernel.h"

#ifdef __CUDACC__

enum { MEETING_BYTES = 0 };
#define enter_kernel(self) (void)(self)

#else

#include <stdlib.h>
#include <string.h>

#define LC_ON_DEVICE

/* One for each warp, then one for the block. */
typedef struct {
    unsigned arrived, round, refusals, verdict;
} meeting_t;

enum { BLOCK_MEETING = 32, MEETING_BYTES = (BLOCK_MEETING + 1) * sizeof(meeting_t) };

static _Thread_local comm_thread_t this_thread;

static inline void enter_kernel(comm_thread_t self)
{
    this_thread = self;
    if (self.thread == 0)
        memset(self.shared, 0, MEETING_BYTES);
    comm_block_sync(self);
}

static inline bool meet_at(unsigned place, unsigned members, bool holds)
{
    meeting_t *meeting = (meeting_t *)this_thread.shared + place;
    unsigned round = comm_load_acquire(&meeting->round);
    comm_fetch_add(&meeting->refusals, !holds);
    if (comm_fetch_add(&meeting->arrived, 1) == members - 1) {
        meeting->verdict = meeting->refusals == 0;
        meeting->refusals = meeting->arrived = 0;
        comm_store_release(&meeting->round, round + 1);
    }
    while (comm_load_acquire(&meeting->round) == round)
        comm_pause();
    return meeting->verdict;
}

static inline unsigned lc_ptx_thread(void)
{
    return this_thread.thread;
}

static inline unsigned lc_ptx_block_threads(void)
{
    return this_thread.threads;
}

static inline bool lc_ptx_warp_all(unsigned lanes, bool holds)
{
    if (!(lanes >> this_thread.thread % 32 & 1))
        abort();
    return meet_at(this_thread.thread / 32, (unsigned)__builtin_popcount(lanes), holds);
}

static inline bool lc_ptx_block_all(bool holds)
{
    return meet_at(BLOCK_MEETING, this_thread.threads, holds);
}

static inline void lc_ptx_compiler_fence(void)
{
    __asm__ volatile("" : : : "memory");
}

static inline void lc_ptx_copy16(char *to, const char *from)
{
    if (((uintptr_t)to | (uintptr_t)from) % 16 != 0)
        abort();
    memcpy(to, from, 16);
}

static inline comm_word_t lc_ptx_load_acquire(const comm_word_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static inline void lc_ptx_store_release(comm_word_t *word, comm_word_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static inline bool lc_ptx_claim(comm_word_t *word, comm_word_t value)
{
    comm_word_t free_mark = 0;
    return __atomic_compare_exchange_n(word, &free_mark, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

#define lc_ptx_nanoseconds comm_nanoseconds
#define lc_ptx_pause comm_pause

#endif

#endif
