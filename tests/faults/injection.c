#include "injection.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { MOST_LIVE = 8192 };

static _Thread_local struct {
    unsigned kinds;
    int countdown;
    bool lasting;
    const char *failed;
} plan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t live[MOST_LIVE]; /* inverted, so that LeakSanitizer doesn't take them for references */
static int live_count;
int clock_speed = 1;

void inject_failure(unsigned kinds, int nth, bool lasting)
{
    plan.kinds = kinds;
    plan.countdown = nth;
    plan.lasting = lasting;
    plan.failed = NULL;
}

const char *stop_injecting(void)
{
    const char *failed = plan.failed;
    inject_failure(0, 0, false);
    return failed;
}

static bool fails(unsigned kind, const char *name)
{
    if (!(plan.kinds & kind) || --plan.countdown > 0 || (plan.countdown < 0 && !plan.lasting))
        return false;
    if (!plan.failed)
        plan.failed = name;
    errno = ENOMEM;
    return true;
}

static void *remember(void *memory)
{
    pthread_mutex_lock(&lock);
    if (live_count == MOST_LIVE)
        abort();
    if (memory)
        live[live_count++] = ~(uintptr_t)memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void forget(uintptr_t address)
{
    pthread_mutex_lock(&lock);
    int i = live_count - 1;
    while (i >= 0 && live[i] != ~address)
        i--;
    if (i >= 0)
        live[i] = live[--live_count];
    pthread_mutex_unlock(&lock);
}

void forget_allocations(void)
{
    live_count = 0;
}

int live_allocations(void)
{
    return live_count;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
#define WRAP(type, name, parameters)                                                                                   \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters

#define ALLOCATOR(name, parameters, arguments)                                                                         \
    WRAP(void *, name, parameters)                                                                                     \
    {                                                                                                                  \
        return fails(ALLOCATIONS, #name) ? NULL : remember(__real_##name arguments);                                   \
    }

#define SYSTEM_CALL(type, name, failure, parameters, arguments)                                                        \
    WRAP(type, name, parameters)                                                                                       \
    {                                                                                                                  \
        return fails(SYSTEM_CALLS, #name) ? (failure) : __real_##name arguments;                                       \
    }

ALLOCATOR(malloc, (size_t bytes), (bytes))
ALLOCATOR(calloc, (size_t count, size_t bytes), (count, bytes))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))

WRAP(void *, realloc, (void *memory, size_t bytes))
{
    if (fails(ALLOCATIONS, "realloc"))
        return NULL;
    forget((uintptr_t)memory);
    return remember(__real_realloc(memory, bytes));
}

WRAP(void, free, (void *memory))
{
    if (memory)
        forget((uintptr_t)memory);
    __real_free(memory);
}

SYSTEM_CALL(int, shm_open, -1, (const char *name, int flags, mode_t mode), (name, flags, mode))
SYSTEM_CALL(int, shm_unlink, -1, (const char *name), (name))
SYSTEM_CALL(int, fstat, -1, (int file, struct stat *about), (file, about))
SYSTEM_CALL(int, stat, -1, (const char *path, struct stat *about), (path, about))
SYSTEM_CALL(int, fcntl, -1, (int file, int command, struct flock *range), (file, command, range))
SYSTEM_CALL(int, ftruncate, -1, (int file, off_t bytes), (file, bytes))
SYSTEM_CALL(int, fallocate, -1, (int file, int mode, off_t offset, off_t bytes), (file, mode, offset, bytes))
SYSTEM_CALL(void *, mmap, MAP_FAILED, (void *at, size_t bytes, int access, int flags, int file, off_t offset),
            (at, bytes, access, flags, file, offset))
SYSTEM_CALL(int, madvise, -1, (void *at, size_t bytes, int advice), (at, bytes, advice))
SYSTEM_CALL(ssize_t, getrandom, -1, (void *to, size_t bytes, unsigned flags), (to, bytes, flags))
SYSTEM_CALL(int, gethostname, -1, (char *name, size_t bytes), (name, bytes))
SYSTEM_CALL(int, getrlimit, -1, (int resource, struct rlimit *limit), (resource, limit))
SYSTEM_CALL(int, sched_getaffinity, -1, (pid_t pid, size_t bytes, cpu_set_t *cpus), (pid, bytes, cpus))
SYSTEM_CALL(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
SYSTEM_CALL(int, pthread_create, EAGAIN,
            (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *arg),
            (thread, attributes, run, arg))

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *now))
{
    int status = __real_clock_gettime(clock, now);
    int64_t nanoseconds = (int64_t)now->tv_nsec * clock_speed;
    *now = (struct timespec){now->tv_sec * clock_speed + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
