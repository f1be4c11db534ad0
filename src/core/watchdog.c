#include "core/watchdog.h"

#include "core/family.h"
#include "core/progress_thread.h"

#define REPORT_AFTER (300 * LC_SECOND)

enum { MOST_LISTED = 12 };

/* The new entry goes at the front of the list, so that reports name a plan's lanes before the family's plain
 * messages. */
void lc_watchdog_add(comm_t *comm, lc_watched_t *watched)
{
    lc_list_append(comm->family->watchdog.watched.next, &watched->link);
}

void lc_watchdog_fail_orphans(lc_family_t *family, uint64_t now)
{
    family->watchdog.orphans_sought_at = now;
    LC_LIST_EACH (node, &family->watchdog.watched)
        LC_CONTAINER(node, lc_watched_t, link)->fail_orphans(LC_CONTAINER(node, lc_watched_t, link), now);
}

static const char *separator(const lc_pending_t *pending)
{
    return pending->in_full ? "\n  " : "; ";
}

bool lc_pending_add(lc_pending_t *pending)
{
    if (pending->count++ >= MOST_LISTED)
        return false;
    lc_append(pending->text, sizeof pending->text, "%s", separator(pending));
    return true;
}

void lc_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending)
{
    LC_LIST_EACH (node, &comm->family->watchdog.watched)
        if (pending->in_full && LC_CONTAINER(node, lc_watched_t, link)->list_unmatched)
            LC_CONTAINER(node, lc_watched_t, link)->list_unmatched(comm, rank, pending);
}

static void describe_native(const lc_waiter_t *waiter, char *text, size_t capacity)
{
    static const char *const kinds[] = {"barrier",   "broadcast",  "gather", "scatter",
                                        "allgather", "all-to-all", "reduce", "allreduce"};
    lc_append(text, capacity, "collective: the %s backend's own %s of %d bytes between %d hosts, route backend",
              comm_backend_name(waiter->comm), kinds[waiter->native->kind], waiter->native->bytes,
              waiter->comm->host_count);
    lc_append(text, capacity, "; COMM_VERIFY=1 names the rank that is missing");
}

static const char *list_pending(const lc_waiter_t *waiter, bool in_full, lc_pending_t *pending)
{
    pending->text[0] = '\0';
    pending->in_full = in_full;
    pending->count = 0;
    if (waiter->rank != COMM_NO_RANK && lc_pending_add(pending)) {
        lc_append(pending->text, sizeof pending->text, "collective: the part of rank %d on %s, route shm", waiter->rank,
                  comm_host_name(waiter->comm, waiter->rank));
        lc_list_unmatched(waiter->comm, waiter->rank, pending);
    }
    if (waiter->native && lc_pending_add(pending))
        describe_native(waiter, pending->text, sizeof pending->text);
    LC_LIST_EACH (node, &waiter->comm->family->watchdog.watched)
        LC_CONTAINER(node, lc_watched_t, link)->list_pending(LC_CONTAINER(node, lc_watched_t, link), pending);
    if (pending->count > MOST_LISTED)
        lc_append(pending->text, sizeof pending->text, "%sand %d more", separator(pending),
                  pending->count - MOST_LISTED);
    return pending->text;
}

static int check_deadlock(lc_waiter_t *waiter)
{
    lc_family_t *family = waiter->comm->family;
    bool moved = !waiter->stall.watched || waiter->stall.activity != family->progress.activity;
    waiter->stall.watched = true;
    waiter->stall.activity = family->progress.activity;
    /* A timeout of a second or less will end this wait soon, and the rank may then go on. So the wait is reported as
     * moving, and doesn't count as a deadlock. */
    if (family->settings.timeout > 0 && family->settings.timeout <= 1)
        moved = true;
    lc_pending_t pending;
    char line[LC_ERROR_BYTES] = "", report[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line, "is in %s%s", waiter->call, list_pending(waiter, false, &pending));
    if (!lc_registry_stands_still(family->thread.registry, family->thread.seat, moved, line, report, sizeof report))
        return COMM_OK;
    return lc_fail(waiter->comm, COMM_ERR_DEADLOCK, waiter->call,
                   "deadlock: every rank waits, and nothing is on its way. Pending here:%s\nAll ranks:%s",
                   list_pending(waiter, true, &pending), report);
}

int comm_set_interrupt_hook(comm_t *comm, comm_interrupt_hook_t hook, void *arg)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    comm->family->watchdog.interrupt_hook = hook;
    comm->family->watchdog.interrupt_arg = arg;
    return COMM_OK;
}

static bool is_interrupted(const lc_watchdog_t *watchdog)
{
    return watchdog->interrupt_hook && !watchdog->has_retired && watchdog->interrupt_hook(watchdog->interrupt_arg);
}

int lc_watchdog_check(lc_waiter_t *waiter, uint64_t now)
{
    lc_family_t *family = waiter->comm->family;
    lc_watchdog_fail_orphans(family, now);
    const char *fate =
        waiter->rank == COMM_NO_RANK ? NULL : lc_peer_fate(family, lc_global_rank(waiter->comm, waiter->rank), now);
    if (fate)
        return lc_fail(waiter->comm, COMM_ERR_PEER, waiter->call, "it needs rank %d on %s, but that rank %s",
                       waiter->rank, comm_host_name(waiter->comm, waiter->rank), fate);

    lc_pending_t pending;
    if (is_interrupted(&family->watchdog))
        return lc_fail(waiter->comm, COMM_ERR_INTERRUPTED, waiter->call, "interrupted. Pending:%s",
                       list_pending(waiter, true, &pending));
    uint64_t waited = now - waiter->stall.began;
    double timeout = family->settings.timeout;
    if (timeout > 0 && (double)waited >= timeout * (double)LC_SECOND)
        return lc_fail(waiter->comm, COMM_ERR_TIMEOUT, waiter->call, "timed out after %g s. Pending:%s", timeout,
                       list_pending(waiter, true, &pending));
    if (timeout == 0 && waited >= REPORT_AFTER && !waiter->stall.reported && !family->watchdog.is_exiting) {
        waiter->stall.reported = true;
        lc_log(waiter->comm, "%s has waited for five minutes, and goes on. Pending:%s", waiter->call,
               list_pending(waiter, true, &pending));
    }
    bool can_deadlock = family->thread.registry && !family->thread.is_clone && !family->watchdog.has_retired &&
                        !family->settings.idle_hook;
    return can_deadlock ? check_deadlock(waiter) : COMM_OK;
}
