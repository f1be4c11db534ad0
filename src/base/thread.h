/* Threads of the library's own. */
#ifndef LC_THREAD_H
#define LC_THREAD_H

#include <pthread.h>
#include <signal.h>

/* As pthread_create, but the thread takes none of the application's signals. Returns 0 or an errno value. */
static inline int lc_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
