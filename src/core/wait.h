/* Progress, and the one way to wait: politely, and under the watchdog. */
#ifndef LC_WAIT_H
#define LC_WAIT_H

#include "core/communicator.h"

enum { LC_MOST_SPINS = 1000 };

/* Work of several steps, which every wait and test advances while it is registered. `advance` never blocks, and may
 * remove its own task. */
typedef struct lc_task {
    lc_list_t link;
    void (*advance)(struct lc_task *task);
} lc_task_t;

void lc_task_add(comm_t *comm, lc_task_t *task);
void lc_task_remove(lc_task_t *task);

/* One round over all routes and tasks, for calls that test rather than wait. */
void lc_progress(comm_t *comm);

/* Use:  lc_waiter_t waiter = lc_waiter(comm, call);
 *       while (!ready())
 *           COMM_TRY(lc_wait_step(&waiter));
 * Started messages and lanes are known to the watchdog. A wait on a flag of one's own in shared memory sets `rank`
 * to the rank that it currently needs, so that it is named, and its end noticed. */
typedef struct {
    comm_t *comm;
    const char *call;
    int rank;
    bool polls_backend;                      /* for a transfer of the waiter's own */
    const comm_backend_collective_t *native; /* that transfer, if it is a collective */
    unsigned steps, idle_steps;
    struct lc_stall { /* the rest belongs to wait.c */
        uint64_t began, idle_since, checked, activity;
        bool reported, watched;
    } stall;
} lc_waiter_t;

static inline lc_waiter_t lc_waiter(comm_t *comm, const char *call)
{
    lc_waiter_t waiter;
    waiter.comm = comm;
    waiter.call = call;
    waiter.rank = COMM_NO_RANK;
    waiter.polls_backend = false;
    waiter.native = NULL;
    waiter.steps = waiter.idle_steps = 0;
    waiter.stall.began = 0;
    return waiter;
}

/* Between two polls. */
static inline void lc_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Makes progress, then spins, yields or sleeps. Fails on a timeout, a deadlock, or the end of `rank`. */
int lc_wait_step(lc_waiter_t *waiter);

#endif
