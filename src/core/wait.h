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
    void (*advance)(struct lc_task *task); /* does what it can without blocking, and may remove its own task */
    bool polls_backend;                    /* the task has backend transfers that move only while tested */
    bool in_background;                    /* the progress thread, if there is one, advances the task too */
} lc_task_t;

/* A family's tasks, and what its waits have learnt about the machine. */
typedef struct {
    uint64_t activity; /* rises whenever anything moves */
    lc_list_t tasks;
    unsigned spins; /* how many times a wait polls before it first yields; 0 where ranks outnumber cores */
    unsigned crowd; /* the number of ranks for each core, rounded up */
    /* Set for one round of the tasks when a wait gets nowhere. It lifts the limit on how many unexpected messages are
     * taken in from a peer. */
    bool is_stalled;
    unsigned idle_tests;
    uint64_t no_yields_until;
    uint64_t polled_at; /* when comm_progress last ran the tasks */
    long preemptions;   /* how often this thread had been preempted, when that was last read */
    uint64_t shuffle_state;
    atomic_uint asleep; /* the futex word that this rank sleeps on if it has no shared memory */
} lc_progress_t;

void lc_progress_init(lc_progress_t *progress);

/* Records how many ranks share each core, which decides how long waits spin, yield and sleep. */
void lc_progress_set_crowd(lc_progress_t *progress, unsigned crowd);

void lc_task_add(comm_t *comm, lc_task_t *task);
void lc_task_remove(lc_task_t *task);

/* Advances every task once. It is for calls that test rather than wait. */
void lc_progress(comm_t *comm);

/* The state of one wait. Use it like this:
 *       lc_waiter_t waiter = lc_waiter(comm, call);
 *       while (!ready())
 *           COMM_TRY(lc_wait_step(&waiter));
 * The watchdog can list all started messages and lanes by itself. A wait for anything else sets `rank` or `native`,
 * so that a timeout can say what was missing. */
typedef struct {
    comm_t *comm;
    const char *call;
    /* The peer whose write to shared memory is awaited, or COMM_NO_RANK. Reports name that peer, and the wait fails if
     * the peer ends or dies. */
    int rank;
    /* If set, the wait sleeps on this futex word instead of the rank's own. Many ranks can share the word, so that one
     * lc_wake_all wakes them all. */
    atomic_uint *wake_word;
    /* Set this if the caller itself tests a transfer of the backend's between steps. */
    bool polls_backend;
    /* If the caller tests one of the backend's own collectives, this describes it for reports. */
    const comm_backend_collective_t *native;

    /* Only wait.c and watchdog.c use the remaining members. */
    unsigned steps, idle_steps;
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

/* Pauses for some tens of nanoseconds between two polls. ARM uses `isb`, because its `yield` instruction takes no time
 * on most cores. */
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

/* One step of a wait: advances all tasks, and spins, yields or sleeps if nothing moved. It fails on a timeout, an
 * interrupt or a deadlock, or if the peer `waiter->rank` has ended or died. */
int lc_wait_step(lc_waiter_t *waiter);

/* Returns whether `status` means that a wait gave up. Other ranks may then still be in the middle of the call that
 * failed here. */
static inline bool lc_wait_gave_up(int status)
{
    return status == COMM_ERR_TIMEOUT || status == COMM_ERR_INTERRUPTED || status == COMM_ERR_DEADLOCK ||
           status == COMM_ERR_PEER;
}

void lc_shuffle_pause(lc_family_t *family);

#endif
