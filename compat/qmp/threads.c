/* Support for QMP_THREAD_MULTIPLE.
 *
 * Only one thread at a time may be in latcomm, so every call takes one lock. A thread must not keep the lock while it
 * waits for another node, which may itself be waiting for a message from another thread of this node. So waits release
 * the lock, through the hook of comm_set_idle_hook. They do that only if another thread wants the lock, and otherwise
 * wait just as at the other thread levels. */
#include "layer.h"

#include <sched.h>
#include <time.h>

/* For this long after threads last competed for the lock, a wait releases the lock whenever it pauses. After that, a
 * wait sleeps with the lock held, so a thread that then calls QMP is held up until that sleep ends. */
#define CONTENTION_LASTS (100 * LC_QMP_MILLISECOND)
#define SECONDS_BEFORE_NAPS 100e-6
#define FIRST_BACKOFF (LC_QMP_MILLISECOND / 10)

enum { MOST_DOUBLINGS = 8 };

static atomic_int contenders;
static int64_t contended_at; /* guarded by the lock */

/* Whether a thread of this node has voted to keep the lock in lc_qmp_lock_together, and awaits the result. */
static bool is_offered;

static void nap(int64_t nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL);
}

void lc_qmp_lock_contended(void)
{
    contenders++;
    lc_qmp_mutex_take(&lc_qmp.lock, true);
    contenders--;
    contended_at = lc_qmp_now();
}

bool lc_qmp_let_others_in(double idle_seconds)
{
    bool is_wanted = contenders > 0;
    if (!is_wanted && (!contended_at || lc_qmp_now() - contended_at > CONTENTION_LASTS))
        return false;
    lc_qmp_unlock();
    /* A yield isn't enough to hand the lock over: this thread would retake it before a thread that sleeps on it has
     * woken. */
    if (is_wanted || idle_seconds > SECONDS_BEFORE_NAPS)
        nap(1);
    else
        sched_yield();
    lc_qmp_lock();
    return true;
}

static bool idle_hook(double idle_seconds, void *unused)
{
    (void)unused;
    if (!lc_qmp.interruptible)
        return false;
    lc_qmp.interruptible = false;
    bool paused = lc_qmp_let_others_in(idle_seconds);
    lc_qmp.interruptible = true;
    return paused;
}

void lc_qmp_threads_start(void)
{
    lc_qmp.threaded = true;
    lc_qmp_mutex_bias(&lc_qmp.lock);
    lc_qmp_check("QMP_init_msg_passing", comm_set_idle_hook(lc_qmp.root, idle_hook, NULL));
}

/* One node's vote in lc_qmp_lock_together. `offers` is 1 if the node can keep its lock for this call. The votes are
 * combined by a bitwise AND. */
typedef struct {
    uint32_t offers;
    /* A random number that node 0 supplies, so that all nodes pause equally long before they vote again. */
    uint32_t random;
} ballot_t;

/* The nodes vote on whether to keep their locks for this call. A node offers its lock to only one call at a time, and a
 * call goes ahead once all its nodes offer theirs in the same vote. If two calls on different communicators each get
 * only some of the offers, both give them up, and vote again after random delays. */
void lc_qmp_lock_together(const char *call, QMP_comm_t comm)
{
    lc_qmp_lock();
    if (!lc_qmp.threaded)
        return;
    /* A node must not offer its lock while some other node has yet to reach this call, since that node may first need
     * another collective to end. So a barrier comes first. */
    LC_QMP_WAIT(call, comm_barrier(comm->inner));
    for (int doublings = 0;; doublings += doublings < MOST_DOUBLINGS) {
        bool offers = !is_offered;
        is_offered = true;
        ballot_t ballot = {offers, comm->node == 0 ? (uint32_t)lc_qmp_now() : UINT32_MAX};
        LC_QMP_WAIT(call, comm_allreduce(comm->inner, &ballot, sizeof ballot, COMM_BYTE, COMM_AND));
        if (offers)
            is_offered = false;
        if (ballot.offers)
            return;
        lc_qmp_unlock();
        nap(ballot.random % (FIRST_BACKOFF << doublings));
        lc_qmp_lock();
    }
}
