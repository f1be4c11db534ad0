#include "core/threads.h"

#include "base/hash.h"
#include "core/family.h"
#include "core/progress_thread.h"

#include <sched.h>
#include <string.h>

enum { MEETING_SHIFT = 16, SUM_SHIFT = 32, LOW_BITS = 0xffff };

/* The state of one thread's wait for other threads of its rank. lc_waiter_t won't do here, because helping threads may
 * not touch the family, and because waiting for threads that are still computing must not count as a deadlock. */
typedef struct {
    atomic_uint *asleep;
    int spins;
    uint64_t began;
    bool has_announced_sleep;
} patience_t;

/* Pauses once between two checks of the caller's condition, and returns how many nanoseconds the wait has lasted. Early
 * calls spin, later ones yield, and after a millisecond they sleep. One call sets the futex word and the next sleeps on
 * it, so that the caller checks its condition in between and misses no wake-up. */
static uint64_t pause_thread(patience_t *patience)
{
    if (patience->spins < LC_MOST_SPINS / 4) {
        patience->spins++;
        lc_relax();
        return 0;
    }
    uint64_t now = lc_now();
    if (!patience->began)
        patience->began = now;
    uint64_t waited = now - patience->began;
    if (waited < LC_MILLISECOND) {
        sched_yield();
        return waited;
    }
    if (patience->has_announced_sleep)
        lc_futex_sleep(patience->asleep, waited < 100 * LC_MILLISECOND ? waited : 100 * LC_MILLISECOND);
    else
        atomic_store(patience->asleep, 1);
    patience->has_announced_sleep = !patience->has_announced_sleep;
    return waited;
}

static void give_order(lc_threads_t *threads, comm_share_t share, void *work)
{
    unsigned turn = (atomic_load_explicit(&threads->order, memory_order_relaxed) & LOW_BITS) == 1 ? 2 : 1;
    atomic_store_explicit(&threads->busy, threads->helper_count, memory_order_relaxed);
    threads->share = share;
    threads->work = work;
    atomic_store(&threads->order, (unsigned)threads->meeting << MEETING_SHIFT | turn);
    lc_wake_all(&threads->helpers_asleep);
}

static void await_helpers(lc_threads_t *threads)
{
    for (patience_t patience = {.asleep = &threads->leader_asleep}; atomic_load(&threads->busy);)
        pause_thread(&patience);
}

void lc_threads_run(lc_threads_t *threads, comm_share_t share, void *work)
{
    if (!threads->is_leading) {
        threads->given.run(share, work, threads->count, threads->given.arg);
        return;
    }
    give_order(threads, share, work);
    share(work, 0);
    await_helpers(threads);
}

static int check_count(const comm_t *comm, int count, const char *call)
{
    if (count < 1 || count > COMM_MAX_THREADS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %d, but there must be 1 to %d threads", count,
                       COMM_MAX_THREADS);
    return COMM_OK;
}

static int refuse_leader(const comm_t *comm, const char *call)
{
    if (comm->family->threads.is_leading)
        return lc_fail(comm, COMM_ERR_STATE, call, "threads are being led, and comm_threads_dismiss must come first");
    return COMM_OK;
}

static void set_count(lc_threads_t *threads, int count)
{
    threads->count = count > 1 ? count : 0;
}

/* Returns what thread number `thread` of `count` adds to a shared sum such as `arrivals`: a hash of both numbers in the
 * upper 32 bits, and 1 in the lower bits to count the thread. The sum over all threads shows whether a thread number is
 * missing or came twice. */
static uint64_t signature(int thread, int count)
{
    return lc_hash_value((uint64_t)count << 32, (uint64_t)thread) << SUM_SHIFT | 1;
}

static uint64_t signatures(int first, int count)
{
    uint64_t sum = 0;
    for (int thread = first; thread < count; thread++)
        sum += signature(thread, count);
    return sum;
}

typedef struct {
    int count;
    _Atomic uint64_t sum;
} signatures_t;

static void sign(void *work, int index)
{
    signatures_t *collected = work;
    atomic_fetch_add(&collected->sum, signature(index, collected->count));
}

int comm_set_threads(comm_t *comm, const comm_threads_t *threads)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    comm_threads_t given;
    COMM_TRY(lc_read_options(comm, __func__, threads, &given, sizeof given));
    COMM_TRY(refuse_leader(comm, __func__));
    given.count += !given.count;
    COMM_TRY(check_count(comm, given.count, __func__));
    if (given.unused)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "unused is %d; leave it 0", given.unused);
    if (given.count > 1) {
        if (!given.run)
            return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "count is %d, but run is NULL", given.count);
        signatures_t collected = {.count = given.count};
        given.run(sign, &collected, given.count, given.arg);
        uint64_t sum = atomic_load(&collected.sum);
        if (sum != signatures(0, given.count))
            return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                           "run must call each of the shares 0 to %d once before it returns, but its %u calls didn't",
                           given.count - 1, (unsigned)sum);
    }
    comm->family->threads.given = given;
    set_count(&comm->family->threads, given.count);
    return COMM_OK;
}

/* Waits until `count` - 1 helpers have called comm_threads_help, or until the timeout. It then closes the meeting (see
 * lc_threads_t), so that a thread that comes later joins the next one. Returns the value that `arrivals` had, less the
 * meeting's number. */
static uint64_t admit_helpers(const comm_t *comm, int count)
{
    lc_threads_t *threads = &comm->family->threads;
    double timeout = lc_settings(comm)->timeout * (double)LC_SECOND;
    /* The previous meeting's helpers must first have seen their dismissal. That takes a wait of its own, since they may
     * not all come to this meeting. */
    await_helpers(threads);
    patience_t patience = {.asleep = &threads->leader_asleep};
    while ((int)(atomic_load(&threads->arrivals) & LOW_BITS) < count - 1)
        if ((double)pause_thread(&patience) > timeout && timeout > 0)
            break;
    uint16_t next = (uint16_t)(threads->meeting + 1);
    return atomic_exchange(&threads->arrivals, (uint64_t)next << MEETING_SHIFT) -
           ((uint64_t)threads->meeting << MEETING_SHIFT);
}

int comm_threads_lead(comm_t *comm, int count)
{
    LC_REQUIRE(NULL, __func__, comm);
    COMM_TRY(refuse_leader(comm, __func__));
    int status = check_count(comm, count, __func__);
    /* This wait comes before LC_ENTER, so that the progress thread keeps running during it. */
    uint64_t arrivals = admit_helpers(comm, status == COMM_OK ? count : 1);
    LC_ENTER(comm);
    lc_threads_t *threads = &comm->family->threads;
    threads->is_leading = true;
    threads->helper_count = (int)(arrivals & LOW_BITS);
    atomic_fetch_add(&threads->present, threads->helper_count);
    set_count(threads, 1);
    COMM_TRY(status);
    if (threads->helper_count < count - 1)
        return lc_fail(comm, COMM_ERR_TIMEOUT, __func__,
                       "timed out after %g s: only %d of the other %d threads have called comm_threads_help",
                       lc_settings(comm)->timeout, threads->helper_count, count - 1);
    if (arrivals != signatures(1, count))
        return lc_fail(comm, COMM_ERR_MISMATCH, __func__,
                       "count is %d, but the %d threads in comm_threads_help gave another count, or the same number "
                       "twice",
                       count, threads->helper_count);
    set_count(threads, count);
    return COMM_OK;
}

static void end_meeting(lc_threads_t *threads, int status, const char *error)
{
    threads->status = status;
    if (status != COMM_OK)
        memcpy(threads->error, error, strlen(error) + 1);
    give_order(threads, NULL, NULL);
    threads->meeting++;
    threads->is_leading = false;
    set_count(threads, threads->given.count);
}

void lc_threads_end(lc_threads_t *threads)
{
    if (threads->is_leading)
        end_meeting(threads, COMM_ERR_STATE, "comm_threads_help: the family has ended without comm_threads_dismiss");
    for (patience_t patience = {.asleep = &threads->leader_asleep}; atomic_load(&threads->present);)
        pause_thread(&patience);
}

int comm_threads_dismiss(comm_t *comm, int status)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    lc_threads_t *threads = &comm->family->threads;
    if (!threads->is_leading)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "comm_threads_lead must come first");
    end_meeting(threads, status, comm_error());
    return status;
}

int comm_threads_help(comm_t *comm, int thread, int count)
{
    LC_REQUIRE(NULL, __func__, comm);
    COMM_TRY(check_count(comm, count, __func__));
    if (thread < 1 || thread >= count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                       "thread is %d, but it must be at least 1 and below count, which is %d", thread, count);
    lc_threads_t *threads = &comm->family->threads;
    unsigned meeting = (unsigned)(atomic_fetch_add(&threads->arrivals, signature(thread, count))) >> MEETING_SHIFT;
    lc_wake_all(&threads->leader_asleep);
    for (unsigned obeyed = meeting << MEETING_SHIFT, order;; obeyed = order) {
        patience_t patience = {.asleep = &threads->helpers_asleep};
        while ((order = atomic_load(&threads->order)) == obeyed || order >> MEETING_SHIFT != meeting)
            pause_thread(&patience);
        comm_share_t share = threads->share;
        int status = share ? COMM_OK : threads->status;
        if (share)
            share(threads->work, thread);
        else if (status != COMM_OK)
            comm_fail(status, "%s", threads->error);
        if (atomic_fetch_sub(&threads->busy, 1) == 1)
            lc_wake_all(&threads->leader_asleep);
        if (!share) {
            atomic_fetch_sub(&threads->present, 1); /* the family may be freed from here on */
            return status;
        }
    }
}
