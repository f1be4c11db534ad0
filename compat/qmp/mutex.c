#include "mutex.h"

#include "layer.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The commands of the membarrier system call. They are defined here because Linux's headers before 4.14 lack them. */
enum { QUERY = 0, FENCE_ALL_THREADS = 1 << 3, REGISTER = 1 << 4 };

atomic_uintptr_t lc_qmp_main_thread;

static long membarrier(int command)
{
#ifdef SYS_membarrier
    return syscall(SYS_membarrier, command, 0, 0);
#else
    (void)command;
    return -1;
#endif
}

void lc_qmp_mutex_bias(lc_qmp_mutex_t *mutex)
{
    long commands = membarrier(QUERY);
    pthread_mutex_lock(&mutex->mutex);
    mutex->is_biased = commands > 0 && commands & FENCE_ALL_THREADS;
    pthread_mutex_unlock(&mutex->mutex);
}

bool lc_qmp_mutex_take_slowly(lc_qmp_mutex_t *mutex, bool waits)
{
    if ((waits ? pthread_mutex_lock : pthread_mutex_trylock)(&mutex->mutex) != 0)
        return false;
    if (mutex->is_biased) {
        mutex->is_biased = false;
        /* Registering for membarrier takes milliseconds, so it is put off until a second thread calls QMP. */
        if (membarrier(REGISTER) != 0 || membarrier(FENCE_ALL_THREADS) != 0)
            lc_qmp_die("a call from a second thread", "membarrier fails, though the kernel lists it");
    }
    while (mutex->main_is_inside) {
        if (!waits) {
            pthread_mutex_unlock(&mutex->mutex);
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    }
    return true;
}
