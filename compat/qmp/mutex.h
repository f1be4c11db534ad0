/* A mutex that costs the main thread no atomic instruction until another thread first takes it.
 *
 * QDP++ asks for QMP_THREAD_MULTIPLE and then calls QMP from one thread. So the mutex starts "biased" towards that
 * thread, which locks it by setting `main_is_inside` and then checking that `is_biased` is still set. The first other
 * thread to take the mutex clears `is_biased` for good. It then calls Linux's membarrier, which supplies the memory
 * fence that the main thread leaves out between its two steps. */
#ifndef LC_QMP_MUTEX_H
#define LC_QMP_MUTEX_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    atomic_bool is_biased;
    atomic_bool main_is_inside; /* the main thread holds the lock through this flag alone, without `mutex` */
    pthread_mutex_t mutex;
} lc_qmp_mutex_t;

/* The thread that started QMP. */
extern __attribute__((visibility("hidden"))) atomic_uintptr_t lc_qmp_main_thread;

static inline uintptr_t lc_qmp_this_thread(void)
{
#if __GNUC__ >= 11 && (defined(__x86_64__) || defined(__aarch64__))
    return (uintptr_t)__builtin_thread_pointer(); /* one load, whereas pthread_self is a function call */
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline bool lc_qmp_is_main_thread(void)
{
    return lc_qmp_this_thread() == atomic_load_explicit(&lc_qmp_main_thread, memory_order_relaxed);
}

/* Biases the mutex towards the main thread, which must be the caller. Does nothing if Linux lacks membarrier. */
void lc_qmp_mutex_bias(lc_qmp_mutex_t *mutex);

/* Takes the underlying pthread mutex, and ends any bias. Returns whether it got the lock. Unless `waits` is set, it
 * returns false at once if any thread holds the lock, even the calling one. */
bool lc_qmp_mutex_take_slowly(lc_qmp_mutex_t *mutex, bool waits);

static inline bool lc_qmp_mutex_take(lc_qmp_mutex_t *mutex, bool waits)
{
    if (atomic_load_explicit(&mutex->is_biased, memory_order_relaxed) && lc_qmp_is_main_thread() &&
        !atomic_load_explicit(&mutex->main_is_inside, memory_order_relaxed)) {
        atomic_store_explicit(&mutex->main_is_inside, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (atomic_load_explicit(&mutex->is_biased, memory_order_acquire))
            return true;
        atomic_store_explicit(&mutex->main_is_inside, false, memory_order_release);
    }
    return lc_qmp_mutex_take_slowly(mutex, waits);
}

static inline void lc_qmp_mutex_release(lc_qmp_mutex_t *mutex)
{
    if (atomic_load_explicit(&mutex->main_is_inside, memory_order_relaxed) && lc_qmp_is_main_thread())
        atomic_store_explicit(&mutex->main_is_inside, false, memory_order_release);
    else
        pthread_mutex_unlock(&mutex->mutex);
}

#endif
