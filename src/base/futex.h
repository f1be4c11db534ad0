/* Sleeping until another thread or process has news. A futex word is 1 while someone sleeps on it, or is about to. */
#ifndef LC_FUTEX_H
#define LC_FUTEX_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Returns at once unless the word is 1, which the caller stores before it looks for news a last time. `nanoseconds` is
 * under a second. */
static inline void lc_futex_sleep(atomic_uint *word, uint64_t nanoseconds)
{
    syscall(SYS_futex, word, FUTEX_WAIT, 1, &(struct timespec){.tv_nsec = (long)nanoseconds}, NULL, 0);
}

/* Wakes all who sleep on the word with one system call, and costs one load if nobody does. There is no fence, to keep
 * publishing cheap, so a sleeper that has only just set the word may be missed: its first nap must be short. */
static inline void lc_wake_all(atomic_uint *word)
{
    if (__builtin_expect(atomic_load_explicit(word, memory_order_relaxed), 0) && atomic_exchange(word, 0))
        syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

#endif
