#include "core/progress_thread.h"

#include "core/family.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* The progress thread sleeps this long between rounds if it shares the rank's core, since each round takes time from
 * the computation. */
#define NAP (50 * LC_MICROSECOND)

struct lc_progress_thread {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    lc_progress_t *progress;
    pthread_t thread;
    void (*prepare)(int); /* set by lc_progress_thread_prepare, and NULL again once it has been called */
    int prepare_value;
    int depth; /* how deeply the application's LC_ENTERs are nested */
    /* Set while the application is waiting for the lock. A progress thread on a core of its own then holds back, since
     * it would otherwise retake the lock at once. */
    atomic_bool is_asked;
    bool is_pinned, is_asleep, is_stopped;
};

static bool has_work(const lc_progress_t *progress)
{
    LC_LIST_EACH (node, &progress->tasks)
        if (LC_CONTAINER(node, lc_task_t, link)->in_background)
            return true;
    return false;
}

/* Advances each background task once. It also advances the family's first task, which moves all point-to-point
 * messages. That task is a background task only while a long message is under way, but a plan or a collective may be
 * waiting for a short one. */
static void run_round(lc_progress_t *progress)
{
    LC_LIST_EACH (node, &progress->tasks) {
        lc_task_t *task = LC_CONTAINER(node, lc_task_t, link);
        if (task->in_background || node == progress->tasks.next)
            task->advance(task);
    }
}

static void pause_between_rounds(lc_progress_thread_t *self)
{
    if (!self->is_pinned) {
        nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
        return;
    }
    do
        sched_yield();
    while (atomic_load_explicit(&self->is_asked, memory_order_relaxed));
}

static void *run(void *arg)
{
    lc_progress_thread_t *self = arg;
    prctl(PR_SET_NAME, "latcomm");
    pthread_mutex_lock(&self->lock);
    while (!self->is_stopped) {
        if (!has_work(self->progress)) {
            self->is_asleep = true;
            pthread_cond_wait(&self->has_work, &self->lock);
            continue;
        }
        if (self->prepare)
            self->prepare(self->prepare_value);
        self->prepare = NULL;
        run_round(self->progress);
        pthread_mutex_unlock(&self->lock);
        pause_between_rounds(self);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void lc_progress_thread_exclude(lc_progress_thread_t *thread)
{
    if (thread->depth++ || pthread_mutex_trylock(&thread->lock) == 0)
        return;
    atomic_store_explicit(&thread->is_asked, true, memory_order_relaxed);
    pthread_mutex_lock(&thread->lock);
    atomic_store_explicit(&thread->is_asked, false, memory_order_relaxed);
}

void lc_progress_thread_admit(lc_progress_thread_t *thread)
{
    if (--thread->depth)
        return;
    bool wakes = thread->is_asleep && has_work(thread->progress);
    if (wakes)
        thread->is_asleep = false;
    pthread_mutex_unlock(&thread->lock);
    if (wakes)
        pthread_cond_signal(&thread->has_work);
}

int lc_progress_thread_step_out(lc_progress_thread_t *thread)
{
    int depth = thread ? thread->depth : 0;
    if (depth) {
        thread->depth = 1;
        lc_progress_thread_admit(thread);
    }
    return depth;
}

void lc_progress_thread_step_in(lc_progress_thread_t *thread, int depth)
{
    if (depth) {
        lc_progress_thread_exclude(thread);
        thread->depth = depth;
    }
}

/* Returns the core for this rank's progress thread, or -1 if COMM_PROGRESS_CORES lists none. The ranks of a host take
 * the listed cores in turn. */
static int choose_core(const comm_t *root)
{
    const cpu_set_t *cores = &lc_settings(root)->progress_cores;
    int count = CPU_COUNT(cores), skipped = 0;
    for (int core = 0; count && core < CPU_SETSIZE; core++)
        if (CPU_ISSET((size_t)core, cores) && skipped++ == root->host_rank % count)
            return core;
    return -1;
}

/* Creates the progress thread, pinned to `core` unless that is negative, and returns 0 or an errno value. The thread
 * blocks all signals, so that the application's handlers run on the application's threads. */
static int spawn(lc_progress_thread_t *self, int core)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    if (core >= 0) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET((size_t)core, &one);
        error = pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (!error)
        error = pthread_create(&self->thread, &attributes, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

int lc_progress_thread_start(comm_t *root, const char *call)
{
    if (!lc_settings(root)->progress)
        return COMM_OK;
    int core = choose_core(root);
    lc_progress_thread_t *self = malloc(sizeof *self);
    if (!self)
        return lc_out_of_memory(root, call);
    *self = (lc_progress_thread_t){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_work = PTHREAD_COND_INITIALIZER,
                                   .progress = &root->family->progress,
                                   .is_pinned = core >= 0};
    int error = spawn(self, core);
    if (!error) {
        root->progress_thread = self;
        return COMM_OK;
    }
    free(self);
    if (core >= 0 && error == EINVAL)
        return lc_fail(root, COMM_ERR_SETTING, call, "COMM_PROGRESS_CORES gives it core %d, which it may not use",
                       core);
    return lc_fail(root, COMM_ERR_SYSTEM, call, "can't start the thread of COMM_PROGRESS: %s", strerror(error));
}

void lc_progress_thread_prepare(const comm_t *comm, void (*prepare)(int), int value)
{
    LC_ENTER(comm);
    if (!comm->progress_thread)
        return;
    comm->progress_thread->prepare = prepare;
    comm->progress_thread->prepare_value = value;
}

void lc_progress_thread_stop(comm_t *root)
{
    lc_progress_thread_t *self = root->progress_thread;
    if (!self || self->is_stopped)
        return;
    lc_progress_thread_exclude(self);
    self->is_stopped = true;
    pthread_cond_signal(&self->has_work);
    lc_progress_thread_admit(self);
    pthread_join(self->thread, NULL);
}

void lc_progress_thread_free(comm_t *root)
{
    lc_progress_thread_stop(root);
    free(root->progress_thread);
    root->progress_thread = NULL;
}
