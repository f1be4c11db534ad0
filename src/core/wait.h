/* The progress loop, and the step that every wait repeats: advance all pending work, then spin, yield or sleep, and now
 * and then let the watchdog look for timeouts and dead peers. */
#ifndef LC_WAIT_H
#define LC_WAIT_H

#include "base/futex.h"
#include "core/communicator.h"

enum { LC_MOST_SPINS = 1000 };

/* Work of several steps, which every wait and test advances while it is registered. */
typedef struct lc_task {
    lc_list_t link;
    void (*advance)(struct lc_task *task); /* never blocks, and may remove its own task */
    bool polls_backend;                    /* it has transfers under way that move only while they are tested */
    bool in_background;                    /* the progress thread, if there is one, advances it too */
} lc_task_t;

/* A family's tasks, and what its waits have learnt about the machine. */
typedef struct {
    uint64_t activity; /* rises whenever anything moves */
    lc_list_t tasks;
    unsigned spins;  /* polls before a wait first yields; 0 where ranks outnumber cores */
    unsigned crowd;  /* ranks for each core, rounded up */
    bool is_stalled; /* set for one round if a wait gets nowhere; it lifts the limit on unexpected messages */
    unsigned idle_tests;
    uint64_t no_yields_until;
    uint64_t polled_at; /* when comm_progress last ran the tasks */
    long preemptions;   /* how often this thread had been preempted, when that was last read */
    uint64_t shuffle_state;
    atomic_uint asleep; /* the futex word of a rank without shared memory */
} lc_progress_t;

void lc_progress_init(lc_progress_t *progress);

/* Fits waits to the number of ranks that share each core. */
void lc_progress_set_crowd(lc_progress_t *progress, unsigned crowd);

void lc_task_add(comm_t *comm, lc_task_t *task);
void lc_task_remove(lc_task_t *task);

/* One round over all tasks, for calls that test rather than wait. */
void lc_progress(comm_t *comm);

/* Use:  lc_waiter_t waiter = lc_waiter(comm, call);
 *       while (!ready())
 *           COMM_TRY(lc_wait_step(&waiter));
 * The watchdog can list all started messages and lanes by itself. A wait for anything else sets the members below, so
 * that a timeout can say what was missing. */
typedef struct {
    comm_t *comm;
    const char *call;
    int rank; /* the peer whose write to shared memory is awaited, so that reports name it and its end is noticed */
    atomic_uint *wake_word; /* a futex word that many ranks sleep on, in place of each one's own: see lc_wake_all */
    bool polls_backend;     /* the caller itself tests a transfer of the backend's between steps */
    const comm_backend_collective_t *native; /* that transfer, if it is a collective */

    unsigned steps, idle_steps; /* the rest belongs to wait.c and watchdog.c */
    struct lc_stall {
        uint64_t began, idle_since, seen, checked, activity;
        bool reported, watched;
    } stall;
} lc_waiter_t;

static inline lc_waiter_t lc_waiter(comm_t *comm, const char *call)
{
    lc_waiter_t waiter;
    waiter.comm = comm;
    waiter.call = call;
    waiter.rank = COMM_NO_RANK;
    waiter.wake_word = NULL;
    waiter.polls_backend = false;
    waiter.native = NULL;
    waiter.steps = waiter.idle_steps = 0;
    waiter.stall.began = 0;
    return waiter;
}

/* A pause of some tens of nanoseconds between two polls. ARM's `yield` takes no time on most cores, but `isb` does. */
static inline void lc_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#elif defined(__powerpc64__)
    __asm__ volatile("or 1,1,1; isync; or 2,2,2" ::: "memory"); /* lowers the hardware thread's priority meanwhile */
#endif
}

/* Makes progress, then spins, yields or sleeps. Fails on a timeout, a deadlock, or the end of `rank`. */
int lc_wait_step(lc_waiter_t *waiter);

/* Whether a call failed because one of its waits gave up, so that other ranks may still be in the middle of it. */
static inline bool lc_wait_gave_up(int status)
{
    return status == COMM_ERR_TIMEOUT || status == COMM_ERR_INTERRUPTED || status == COMM_ERR_DEADLOCK ||
           status == COMM_ERR_PEER;
}

void lc_shuffle_pause(lc_family_t *family);

#endif
