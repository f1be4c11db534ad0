#include "core/wait.h"

#include "core/observe.h"
#include "core/watchdog.h"
#include "path/paths.h"

#include <sched.h>
#include <sys/resource.h>

#define CHECK_INTERVAL (20 * LC_MILLISECOND)
#define COSTLY_YIELD LC_MILLISECOND
#define SHORTEST_NAP (50 * LC_MICROSECOND)
#define LONGEST_NAP (10 * LC_MILLISECOND)
#define LONGEST_SLICE (10 * LC_MILLISECOND)

enum { YIELDLESS_SPELLS = 32 }; /* times as long as the yield took */
enum { STEPS_BETWEEN_CLOCKS = 4096, IDLE_TESTS_BETWEEN_CLOCKS = 32, IDLE_TESTS_BETWEEN_POKES = 1024, FEWEST_SPINS = 8 };

void lc_task_add(comm_t *comm, lc_task_t *task)
{
    lc_list_append(&comm->family->tasks, &task->link);
}

void lc_task_remove(lc_task_t *task)
{
    lc_list_remove(&task->link);
}

static bool uses_backend(const lc_family_t *family)
{
    return !lc_list_empty(&family->tagged) || !lc_list_empty(&family->connections);
}

/* Whether anything moved. */
static inline bool make_progress(lc_family_t *family)
{
    uint64_t before = family->activity;
    if (!lc_list_empty(&family->busy_peers))
        lc_shm_progress(family);
    if (uses_backend(family)) {
        lc_tagged_progress(family);
        lc_envelope_progress(family);
    }
    LC_LIST_EACH (node, &family->compounds) {
        lc_message_extra_t *extra = LC_CONTAINER(node, lc_message_extra_t, compound_link);
        extra->advance(extra->owner);
    }
    LC_LIST_EACH (node, &family->tasks)
        LC_CONTAINER(node, lc_task_t, link)->advance(LC_CONTAINER(node, lc_task_t, link));
    return family->activity != before;
}

static void poke_backend(lc_family_t *family)
{
    if (family->backend->poke && !uses_backend(family))
        family->backend->poke(family->root->channel);
}

/* Messages that were left with a sender who is far ahead may stand before the one that is needed. */
static bool press_on(lc_family_t *family)
{
    family->pressed = true;
    bool moved = make_progress(family);
    family->pressed = false;
    return moved;
}

/* For a rank that only ever tests. */
static void look_around(lc_family_t *family)
{
    uint64_t now = lc_now();
    bool is_due = now - family->orphans_sought_at >= CHECK_INTERVAL;
    if (!is_due && family->idle_tests % IDLE_TESTS_BETWEEN_POKES)
        return;
    poke_backend(family);
    if (!press_on(family) && is_due)
        lc_watchdog_fail_orphans(family, now);
}

void lc_progress(comm_t *comm)
{
    lc_family_t *family = comm->family;
    if (make_progress(family))
        return;
    if (++family->idle_tests % IDLE_TESTS_BETWEEN_CLOCKS == 0)
        look_around(family);
    if (!family->spins)
        sched_yield();
}

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value > most ? most : value;
}

static long times_preempted(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* If the first yield hands the core to another thread, the spin only kept that one waiting, and it may be the peer. */
static void yield_and_adapt(lc_family_t *family)
{
    long before = times_preempted();
    sched_yield();
    bool shares_core = times_preempted() != before;
    family->spins = (unsigned)clamp(shares_core ? family->spins / 4 : family->spins * 4, FEWEST_SPINS, LC_MOST_SPINS);
}

/* A busy stranger keeps the core for a whole time slice after a yield, whereas a rank that is woken gets it back. */
static void yield(lc_family_t *family, uint64_t now, bool is_first)
{
    if (family->spins && is_first)
        yield_and_adapt(family);
    else
        sched_yield();
    uint64_t after = lc_now();
    if (after - now > COSTLY_YIELD * family->slowdown)
        family->no_yields_until =
            after + YIELDLESS_SPELLS * (after - now < LONGEST_SLICE ? after - now : LONGEST_SLICE);
}

static void rest(lc_family_t *family, const lc_waiter_t *waiter, uint64_t now)
{
    uint64_t idle = now - waiter->stall.idle_since;
    /* Nothing wakes a rank for the backend, and MPI moves a long message only while it is polled. */
    bool polls = uses_backend(family) || waiter->polls_backend;
    bool drives = polls && !family->registry;
    /* Linux yields only within a session, and MPICH's launcher starts one per rank: crowded processes must sleep. */
    bool crowded = !family->spins && !family->registry;
    if (idle < (crowded ? 10 * LC_MICROSECOND : (drives ? 20 : family->slowdown) * LC_MILLISECOND) &&
        (drives || now >= family->no_yields_until)) {
        yield(family, now, !idle);
        return;
    }
    if (press_on(family))
        return;
    uint64_t shortest = clamp(SHORTEST_NAP * family->slowdown * family->slowdown, 0, LONGEST_NAP);
    uint64_t nap = drives ? clamp(idle / 1024, LC_MICROSECOND, LC_MILLISECOND)
                          : clamp(idle / (polls ? 8 : 2), shortest, LONGEST_NAP);
    if (family->segment.base)
        lc_member_sleep(lc_segment_member(&family->segment, family->segment.index), nap, shortest);
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)nap}, NULL);
}

int comm_set_idle_hook(comm_t *comm, comm_idle_hook_t hook, void *arg)
{
    LC_REQUIRE(NULL, __func__, comm);
    lc_settings(comm)->idle_hook = hook;
    lc_settings(comm)->idle_arg = arg;
    return COMM_OK;
}

/* Returns whether the user's hook has paused this thread. Other threads may have used the family meanwhile. */
static bool rest_in_hook(const lc_waiter_t *waiter, uint64_t now)
{
    const comm_t *comm = waiter->comm;
    const lc_settings_t *settings = lc_settings(comm);
    if (!settings->idle_hook)
        return false;
    double idle = (double)(now - waiter->stall.idle_since) / (double)LC_SECOND;
    return LC_OBSERVING(comm) ? lc_observe_idle_hook(comm->observer, settings->idle_hook, idle, settings->idle_arg)
                              : settings->idle_hook(idle, settings->idle_arg);
}

static int stall(lc_waiter_t *waiter, bool is_idle)
{
    lc_family_t *family = waiter->comm->family;
    uint64_t now = lc_now();
    if (!waiter->stall.began)
        waiter->stall = (struct lc_stall){.began = now, .checked = now, .idle_since = now};
    if (waiter->idle_steps <= family->spins + 1)
        waiter->stall.idle_since = now;
    if (now - waiter->stall.checked >= CHECK_INTERVAL) {
        waiter->stall.checked = now;
        return press_on(family) && is_idle ? COMM_OK : lc_watchdog_check(waiter, now);
    }
    if (is_idle) {
        poke_backend(family);
        if (!rest_in_hook(waiter, now))
            rest(family, waiter, now);
    }
    return COMM_OK;
}

int lc_wait_step(lc_waiter_t *waiter)
{
    lc_family_t *family = waiter->comm->family;
    if (make_progress(family))
        waiter->idle_steps = 0;
    else if (++waiter->idle_steps > family->spins)
        return stall(waiter, true);
    else
        lc_relax();
    return ++waiter->steps % STEPS_BETWEEN_CLOCKS ? COMM_OK : stall(waiter, false);
}
