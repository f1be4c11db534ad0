#include "core/wait.h"

#include "base/hash.h"
#include "core/family.h"
#include "core/observe.h"
#include "core/progress_thread.h"

#include <sched.h>
#include <sys/resource.h>

#define COSTLY_YIELD LC_MILLISECOND
#define SHORTEST_NAP (50 * LC_MICROSECOND)
#define LONGEST_SLICE (10 * LC_MILLISECOND)
#define POLLING_WITH_OWN_CORE (20 * LC_MILLISECOND) /* how long a rank with a core to itself polls before it naps */
#define BETWEEN_POLLS (20 * LC_MICROSECOND)         /* the least time between two rounds of comm_progress */

/* If a yield loses the core for longer than COSTLY_YIELD, the rank avoids yielding for YIELDLESS_SPELLS times as long
 * as it lost. */
enum { YIELDLESS_SPELLS = 32 };
enum { STEPS_BETWEEN_CLOCKS = 4096, IDLE_TESTS_BETWEEN_CLOCKS = 32, IDLE_TESTS_BETWEEN_POKES = 1024, FEWEST_SPINS = 8 };

void lc_progress_init(lc_progress_t *progress)
{
    lc_list_init(&progress->tasks);
    progress->crowd = 1;
}

void lc_progress_set_crowd(lc_progress_t *progress, unsigned crowd)
{
    progress->crowd = crowd;
    progress->spins = crowd > 1 ? 0 : LC_MOST_SPINS; /* spinning helps only while every rank has a core */
}

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* Returns the longest time that a wait sleeps at once. It grows where many ranks share a core, since thousands of ranks
 * that each woke every 10 ms would leave no time for work. */
static uint64_t longest_nap(const lc_progress_t *progress)
{
    return clamp(progress->crowd * (100 * LC_MICROSECOND), 10 * LC_MILLISECOND, 200 * LC_MILLISECOND);
}

/* The time between two calls of the watchdog. */
static uint64_t check_interval(const lc_progress_t *progress)
{
    return 2 * longest_nap(progress);
}

/* Returns a factor that stretches how long a wait yields and naps. It is 1 for up to four ranks a core, and grows
 * beyond that, since each rank then runs seldom. */
static uint64_t slowdown(const lc_progress_t *progress)
{
    return (progress->crowd + 3) / 4;
}

void lc_task_add(comm_t *comm, lc_task_t *task)
{
    lc_list_append(&comm->family->progress.tasks, &task->link);
}

void lc_task_remove(lc_task_t *task)
{
    lc_list_remove(&task->link);
}

static bool polls_backend(const lc_progress_t *progress)
{
    LC_LIST_EACH (node, &progress->tasks)
        if (LC_CONTAINER(node, lc_task_t, link)->polls_backend)
            return true;
    return false;
}

/* Advances every task once, and returns whether anything moved. */
static inline bool run_tasks(lc_progress_t *progress)
{
    uint64_t before = progress->activity;
    LC_LIST_EACH (node, &progress->tasks)
        LC_CONTAINER(node, lc_task_t, link)->advance(LC_CONTAINER(node, lc_task_t, link));
    return progress->activity != before;
}

/* As run_tasks, but with no limit on unexpected messages. A rank normally stops reading from a peer once it holds many
 * messages from that peer that no receive has matched. But the awaited message may be queued behind more of them. */
static bool run_tasks_unbounded(lc_progress_t *progress)
{
    progress->is_stalled = true;
    bool moved = run_tasks(progress);
    progress->is_stalled = false;
    return moved;
}

/* Lets the backend make progress, unless a task is polling it anyway. The application's own MPI messages may need this
 * rank to call MPI while it waits on shared memory. */
static void poke_backend(lc_family_t *family)
{
    if (family->backend.checks_thread)
        lc_backend_check_thread(family->root);
    if (family->backend.slots.poke && !polls_backend(&family->progress))
        family->backend.slots.poke(family->root->channel);
}

/* Does for a rank that only tests what a long wait would do. Now and then it lets MPI advance the application's own
 * messages, and fails the operations whose peers have ended. */
static void look_around(lc_family_t *family)
{
    uint64_t now = lc_now();
    bool is_due = now - family->watchdog.orphans_sought_at >= check_interval(&family->progress);
    if (!is_due && family->progress.idle_tests % IDLE_TESTS_BETWEEN_POKES)
        return;
    poke_backend(family);
    if (!run_tasks_unbounded(&family->progress) && is_due)
        lc_watchdog_fail_orphans(family, now);
}

void lc_progress(comm_t *comm)
{
    lc_progress_t *progress = &comm->family->progress;
    if (run_tasks(progress))
        return;
    if (++progress->idle_tests % IDLE_TESTS_BETWEEN_CLOCKS == 0)
        look_around(comm->family);
    if (!progress->spins)
        sched_yield();
}

void comm_progress(comm_t *comm)
{
    if (!comm || lc_now() - comm->family->progress.polled_at < BETWEEN_POLLS)
        return;
    LC_ENTER(comm);
    run_tasks(&comm->family->progress);
    comm->family->progress.polled_at = lc_now();
}

static long count_preemptions(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

static void adapt_spins(lc_progress_t *progress, bool shares_core)
{
    progress->spins =
        (unsigned)clamp(shares_core ? progress->spins / 4 : progress->spins * 4, FEWEST_SPINS, LC_MOST_SPINS);
}

/* Yields the core, and adapts later waits to what happens. If a wait's first yield hands the core to another thread,
 * this rank shares its core, perhaps with its peer, and should spin less. A yield that takes long means that another
 * program kept the core for a whole time slice. The rank then sleeps instead of yielding for a while, because a thread
 * that is woken gets the core back at once. */
static void yield(lc_progress_t *progress, uint64_t now, bool is_first)
{
    bool adapts = progress->spins && is_first;
    long before = adapts ? count_preemptions() : 0;
    sched_yield();
    if (adapts)
        adapt_spins(progress, count_preemptions() != before);
    uint64_t after = lc_now();
    if (after - now > COSTLY_YIELD * slowdown(progress))
        progress->no_yields_until = after + YIELDLESS_SPELLS * clamp(after - now, 0, LONGEST_SLICE);
}

/* Adapts the length of the spin for a rank that polls without yielding. `gap` is the time since its previous poll.
 * After a long gap, this asks the kernel whether the thread was preempted. If it was, the rank shares its core and
 * should spin less. */
static void notice_preemption(lc_progress_t *progress, uint64_t gap)
{
    if (gap < COSTLY_YIELD / 2)
        return;
    long before = progress->preemptions;
    progress->preemptions = count_preemptions();
    adapt_spins(progress, progress->preemptions != before);
}

static void nap(lc_family_t *family, const lc_waiter_t *waiter, uint64_t length, uint64_t first_length)
{
    const lc_segment_t *segment = &family->shared.segment;
    lc_thread_rank_t *thread = &family->thread;
    atomic_uint *word = waiter->wake_word          ? waiter->wake_word
                        : family->shared.is_usable ? &lc_segment_member(segment, segment->index)->asleep
                                                   : &family->progress.asleep;
    /* A peer may have published its data just before it could see the futex word set. So the first nap is short, and
     * the caller looks again, with the word still set, before it sleeps long. */
    if (!atomic_exchange(word, 1))
        length = clamp(length, 0, first_length);
    if (thread->registry)
        lc_registry_set_wake_word(thread->registry, thread->seat, word);
    if (!run_tasks_unbounded(&family->progress))
        lc_futex_sleep(word, length);
    if (thread->registry)
        lc_registry_set_wake_word(thread->registry, thread->seat, NULL);
}

static void rest(lc_family_t *family, const lc_waiter_t *waiter, uint64_t now, uint64_t gap)
{
    lc_progress_t *progress = &family->progress;
    uint64_t idle = now - waiter->stall.idle_since;
    bool threads = family->thread.registry, has_core = progress->spins == LC_MOST_SPINS;
    bool polls = waiter->polls_backend || polls_backend(progress);
    /* An MPI message doesn't wake a sleeping process, and a long one moves only while MPI is polled. So a wait with MPI
     * transfers under way must keep polling. */
    bool drives = polls && !threads;
    if (drives && has_core && idle < POLLING_WITH_OWN_CORE) {
        notice_preemption(progress, gap);
        return;
    }
    /* `yielding` is how long the wait yields before it starts to sleep. Linux yields only to processes of the same
     * session (setsid), and MPICH's launcher gives each rank its own session. So processes that outnumber the cores
     * must sleep almost at once. */
    uint64_t yielding = !progress->spins && !threads ? 10 * LC_MICROSECOND
                        : drives || has_core         ? POLLING_WITH_OWN_CORE
                                                     : clamp(slowdown(progress), 1, 16) * LC_MILLISECOND;
    if (idle < yielding && (drives || now >= progress->no_yields_until)) {
        yield(progress, now, !idle);
        return;
    }
    uint64_t longest = longest_nap(progress);
    uint64_t shortest = clamp(SHORTEST_NAP * slowdown(progress) * slowdown(progress), 0, longest);
    nap(family, waiter,
        drives ? clamp(idle / 1024, LC_MICROSECOND, LC_MILLISECOND) : clamp(idle / (polls ? 8 : 2), shortest, longest),
        shortest);
}

int comm_set_idle_hook(comm_t *comm, comm_idle_hook_t hook, void *arg)
{
    LC_REQUIRE(NULL, __func__, comm);
    lc_settings(comm)->idle_hook = hook;
    lc_settings(comm)->idle_arg = arg;
    return COMM_OK;
}

/* Calls the user's idle hook, if there is one. Returns whether the hook paused this thread, so that the wait needn't.
 * Other threads may have used the family meanwhile. */
static bool rest_in_hook(const lc_waiter_t *waiter, uint64_t now)
{
    const comm_t *comm = waiter->comm;
    const lc_settings_t *settings = lc_settings(comm);
    if (!settings->idle_hook)
        return false;
    double idle = (double)(now - waiter->stall.idle_since) / (double)LC_SECOND;
    comm->family->threads.idling_waits++;
    int depth = lc_progress_thread_step_out(comm->progress_thread);
    bool paused = LC_OBSERVING(comm)
                      ? lc_hooks(comm)->idle(comm->observer, settings->idle_hook, idle, settings->idle_arg)
                      : settings->idle_hook(idle, settings->idle_arg);
    lc_progress_thread_step_in(comm->progress_thread, depth);
    comm->family->threads.idling_waits--;
    return paused;
}

static int stall(lc_waiter_t *waiter, bool is_idle)
{
    lc_family_t *family = waiter->comm->family;
    lc_progress_t *progress = &family->progress;
    struct lc_stall *stall = &waiter->stall;
    uint64_t now = lc_now();
    if (!stall->began)
        *stall = (struct lc_stall){.began = now, .seen = now, .checked = now, .idle_since = now};
    /* A gap far longer than any nap means that the process was stopped, which must not count toward a timeout. */
    uint64_t gap = now - stall->seen, longest_gap = 10 * check_interval(progress);
    stall->seen = now;
    if (gap > longest_gap)
        stall->began += gap - longest_gap;
    if (waiter->idle_steps <= progress->spins + 1)
        stall->idle_since = now;
    if (now - stall->checked >= check_interval(progress)) {
        stall->checked = now;
        return run_tasks_unbounded(progress) && is_idle ? COMM_OK : lc_watchdog_check(waiter, now);
    }
    if (is_idle) {
        if (!waiter->polls_backend)
            poke_backend(family);
        if (!rest_in_hook(waiter, now))
            rest(family, waiter, now, gap);
    }
    return COMM_OK;
}

int lc_wait_step(lc_waiter_t *waiter)
{
    lc_progress_t *progress = &waiter->comm->family->progress;
    if (run_tasks(progress))
        waiter->idle_steps = 0;
    else if (++waiter->idle_steps > progress->spins)
        return stall(waiter, true);
    else
        lc_relax();
    return ++waiter->steps % STEPS_BETWEEN_CLOCKS ? COMM_OK : stall(waiter, false);
}

void lc_shuffle_pause(lc_family_t *family)
{
    enum { ONE_IN = 4, LONGEST_NANOSECONDS = 200000 };
    uint64_t *state = &family->progress.shuffle_state;
    *state = lc_hash_value(*state + (uint64_t)family->root->rank, family->settings.shuffle);
    if (*state % ONE_IN == 0)
        nanosleep(&(struct timespec){.tv_nsec = (long)(*state / ONE_IN % LONGEST_NANOSECONDS)}, NULL);
}
