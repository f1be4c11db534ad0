#include "core/watchdog.h"

#include "message/match.h"
#include "path/paths.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REPORT_AFTER (300 * LC_SECOND)

enum { MOST_LISTED = 12, MOST_UNMATCHED_LISTED = 4 };

static const char died[] = "has died";

/* Unlike kill(pid, 0), this also sees a process that its parent hasn't yet waited for. */
static bool process_lives(int pid)
{
    if (!pid)
        return true;
    struct pollfd process = {.fd = (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    if (process.fd < 0)
        return errno != ESRCH;
    bool exited = poll(&process, 1, 0) > 0;
    close(process.fd);
    return !exited;
}

static const char *sign_of_end(lc_family_t *family, int global_rank)
{
    const lc_place_t *place = &family->places[global_rank];
    if (family->registry && lc_registry_has_ended(family->registry, place->thread))
        return "has ended";
    if (place->member < 0)
        return process_lives(place->pid) ? NULL : died;
    /* In this order, because a rank that ends well sets its flag before it lets go of its lock. A child that it
     * forked may still hold that. */
    bool lives = lc_segment_member_lives(&family->segment, place->member) && process_lives(place->pid);
    if (atomic_load(&lc_segment_member(&family->segment, place->member)->ended))
        return family->exiting ? NULL : "has ended";
    return lives ? NULL : died;
}

bool lc_peer_is_gone(const lc_family_t *family, int global_rank)
{
    const lc_place_t *place = &family->places[global_rank];
    return atomic_load(&lc_segment_member(&family->segment, place->member)->ended) ||
           !lc_segment_member_lives(&family->segment, place->member) || !process_lives(place->pid);
}

const char *lc_peer_fate(lc_family_t *family, int global_rank, uint64_t now)
{
    if (global_rank == family->root->rank)
        return NULL;
    lc_peer_t *peer = lc_peer(family, global_rank);
    if (!peer)
        return sign_of_end(family, global_rank);
    if (peer->looked_at != now) /* once for all the messages of one peer */
        peer->sign = sign_of_end(family, global_rank);
    peer->looked_at = now;
    if (!peer->sign)
        return NULL;
    /* What the peer sent last may still be on its way: wait until things have stood still for a while. Traffic with
     * others may never let them, and nothing is owed to a peer that died. */
    if (!peer->end_seen || peer->activity_at_end != family->activity) {
        peer->still_since = now;
        peer->activity_at_end = family->activity;
    }
    if (!peer->end_seen)
        peer->end_seen = now;
    if (now - peer->still_since < (family->registry ? 10 : 250) * LC_MILLISECOND &&
        (peer->sign != died || now - peer->end_seen < LC_SECOND))
        return NULL;
    family->lost_a_peer = true;
    return peer->sign;
}

void lc_watchdog_fail_orphans(lc_family_t *family, uint64_t now)
{
    uint64_t activity = family->activity;
    family->orphans_sought_at = now;
    for (lc_list_t *node = family->started.previous; node != &family->started;) {
        lc_message_t *message = LC_CONTAINER(node, lc_message_t, active_link);
        const char *fate = lc_peer_fate(family, message->peer->rank, now);
        if (!fate) {
            node = node->previous;
            continue;
        }
        lc_message_abandon(message, COMM_ERR_PEER);
        lc_message_fail(message, COMM_ERR_PEER, "that rank %s", fate);
        family->activity = activity; /* or the next orphan would seem to have news */
        node = family->started.previous;
    }
    lc_lanes_fail_orphans(family, now);
    LC_LIST_EACH (node, &family->connections) {
        lc_peer_t *peer = lc_connection_peer(node);
        if (lc_peer_fate(family, peer->rank, now))
            lc_connection_break(family, peer, COMM_ERR_PEER);
    }
}

typedef struct {
    comm_t *comm;
    int rank, count;
    char *text;
    size_t capacity;
} strays_t;

static void add_stray(strays_t *strays, lc_key_t key, size_t bytes)
{
    if (key.context > LC_LAST_CONTEXT || strays->count++ >= MOST_UNMATCHED_LISTED)
        return;
    lc_append(strays->text, strays->capacity, "\n    unmatched from that rank: %zu bytes", bytes);
    lc_key_describe(key, false, strays->text, strays->capacity);
    if (LC_KEY_SPACE(key) != LC_SPACE_USER)
        lc_append(strays->text, strays->capacity, " of a collective or a plan");
    if (key.context != strays->comm->context)
        lc_append(strays->text, strays->capacity, ", on another communicator");
}

static void probe_backend(strays_t *strays)
{
    comm_t *comm = strays->comm;
    const comm_backend_t *backend = comm->family->backend;
    int tag = 0;
    size_t bytes = 0;
    lc_key_t key;
    if (!comm->family->backend_matches || !backend->probe || !comm->channel ||
        !backend->probe(comm->channel, strays->rank, &tag, &bytes))
        return;
    if (tag == LC_ENVELOPE_TAG)
        lc_append(strays->text, strays->capacity,
                  "\n    unmatched from that rank: an envelope, for a large tag or displacement");
    else if (lc_key_of_tag(comm, tag, &key))
        add_stray(strays, key, bytes);
    else
        add_stray(strays, (lc_key_t){(uint64_t)LC_SPACE_LANE << LC_DISPLACEMENT_BITS, 0, comm->context}, bytes);
}

void lc_list_unmatched(comm_t *comm, int rank, char *text, size_t capacity)
{
    strays_t strays = {comm, rank, 0, text, capacity};
    lc_peer_t *peer = lc_peer(comm->family, lc_global_rank(comm, rank));
    if (!peer)
        return;
    LC_LIST_EACH (node, &peer->arrived)
        add_stray(&strays, LC_CONTAINER(node, lc_unexpected_t, link)->key,
                  LC_CONTAINER(node, lc_unexpected_t, link)->bytes);
    lc_key_t key;
    size_t bytes = 0;
    for (uint32_t cursor = 0; lc_shm_next_unread(peer, &cursor, &key, &bytes);)
        add_stray(&strays, key, bytes);
    probe_backend(&strays);
    if (strays.count > MOST_UNMATCHED_LISTED)
        lc_append(text, capacity, "\n    and %d more unmatched", strays.count - MOST_UNMATCHED_LISTED);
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

static void list_pending(const lc_waiter_t *waiter, bool in_full, char *text, size_t capacity)
{
    lc_family_t *family = waiter->comm->family;
    const char *separator = in_full ? "\n  " : "; ";
    if (waiter->rank != COMM_NO_RANK)
        lc_append(text, capacity, "%scollective: the part of rank %d on %s, route shm", separator, waiter->rank,
                  comm_host_name(waiter->comm, waiter->rank));
    if (waiter->rank != COMM_NO_RANK && in_full)
        lc_list_unmatched(waiter->comm, waiter->rank, text, capacity);
    if (waiter->native) {
        lc_append(text, capacity, "%s", separator);
        describe_native(waiter, text, capacity);
    }
    int count = lc_lanes_list_pending(family, separator, MOST_LISTED, in_full, text, capacity);
    const lc_peer_t *last_peer = NULL;
    LC_LIST_EACH (node, &family->started) {
        const lc_message_t *message = LC_CONTAINER(node, lc_message_t, active_link);
        if (message->flags & LC_UNCHECKED || count++ >= MOST_LISTED)
            continue;
        lc_append(text, capacity, "%s", separator);
        lc_message_describe(message, text, capacity);
        if (in_full && message->peer != last_peer) {
            lc_list_unmatched(message->comm, message->rank, text, capacity);
            last_peer = message->peer;
        }
    }
    if (count > MOST_LISTED)
        lc_append(text, capacity, "%sand %d more", separator, count - MOST_LISTED);
    if (!family->retired || count)
        return;
    LC_LIST_EACH (node, &family->connections)
        lc_append(text, capacity, "%ssends that global rank %d has yet to receive, route backend", separator,
                  lc_connection_peer(node)->rank);
}

static int check_deadlock(lc_waiter_t *waiter)
{
    lc_family_t *family = waiter->comm->family;
    bool moved = !waiter->stall.watched || waiter->stall.activity != family->activity;
    waiter->stall.watched = true;
    waiter->stall.activity = family->activity;
    /* A short timeout will end this wait soon, and the rank may then go on. */
    if (family->settings.timeout > 0 && family->settings.timeout <= 1)
        moved = true;
    char line[LC_ERROR_BYTES] = "", report[LC_ERROR_BYTES] = "";
    lc_append(line, sizeof line, "is in %s", waiter->call);
    list_pending(waiter, false, line, sizeof line);
    if (!lc_registry_stands_still(family->registry, family->thread, moved, line, report, sizeof report))
        return COMM_OK;
    line[0] = '\0';
    list_pending(waiter, true, line, sizeof line);
    return lc_fail(waiter->comm, COMM_ERR_DEADLOCK, waiter->call,
                   "deadlock: every rank waits, and nothing is on its way. Pending here:%s\nAll ranks:%s", line,
                   report);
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

    uint64_t waited = now - waiter->stall.began;
    double timeout = family->settings.timeout;
    bool expired = timeout > 0 && (double)waited >= timeout * (double)LC_SECOND;
    if (expired || (timeout == 0 && waited >= REPORT_AFTER && !waiter->stall.reported && !family->exiting)) {
        char pending[LC_ERROR_BYTES] = "";
        list_pending(waiter, true, pending, sizeof pending);
        if (expired)
            return lc_fail(waiter->comm, COMM_ERR_TIMEOUT, waiter->call, "timed out after %g s. Pending:%s", timeout,
                           pending);
        waiter->stall.reported = true;
        lc_log(waiter->comm, "%s has waited for five minutes, and goes on. Pending:%s", waiter->call, pending);
    }
    bool sees_all_threads = family->registry && family->leads_thread && !family->settings.idle_hook;
    return sees_all_threads && !family->retired ? check_deadlock(waiter) : COMM_OK;
}
