/* Lets a thread sleep until another thread or process wakes it. The two share a futex word, which is 1 while some
 * thread sleeps on it or is about to. */
#ifndef LC_FUTEX_H
#define LC_FUTEX_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Sleeps until woken, or for at most `nanoseconds`, which must be under a second. It returns at once if the word is not
 * 1. The caller first sets the word to 1, then checks a last time for the event that it awaits, and only then
 * sleeps. */
static inline void lc_futex_sleep(atomic_uint *word, uint64_t nanoseconds)
{
    syscall(SYS_futex, word, FUTEX_WAIT, 1, &(struct timespec){.tv_nsec = (long)nanoseconds}, NULL, 0);
}

/* Wakes all threads that sleep on the word, with one system call. If none does, it costs one load. To stay that cheap
 * it has no memory fence, so it may miss a thread that has only just set the word. A thread's first sleep must
 * therefore have a short timeout. */
static inline void lc_wake_all(atomic_uint *word)
{
    if (__builtin_expect(atomic_load_explicit(word, memory_order_relaxed), 0) && atomic_exchange(word, 0))
        syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

#endif
