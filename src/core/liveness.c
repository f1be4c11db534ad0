/* Noticing that a peer has ended or died. */
#include "core/family.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>

/* Kernel headers before 5.3 lack this system call's number, which is the same on all architectures that latcomm runs
 * on. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static const char ended[] = "has ended", died[] = "has died";

typedef struct {
    lc_list_t link;
    int rank;
    const char *how;
    uint64_t first_seen;
    /* `activity` is the value that the family's counter of that name had when it was last read, and `still_since` is
     * the time at which that value was first seen. */
    uint64_t still_since, activity;
} ended_peer_t;

void lc_watchdog_init(lc_watchdog_t *watchdog)
{
    lc_list_init(&watchdog->watched);
    lc_list_init(&watchdog->ended_peers);
}

void lc_watchdog_destroy(lc_watchdog_t *watchdog)
{
    LC_LIST_EACH (node, &watchdog->ended_peers)
        free(LC_CONTAINER(node, ended_peer_t, link));
}

/* Returns whether a rank's process may still be running. It is false only if the process is in this one's PID namespace
 * and has exited. A pidfd shows the exit even before the parent has waited for the process. Kernels before 5.3 have
 * only kill(pid, 0), to which such a process still looks alive. */
static bool process_lives(const lc_family_t *family, int global_rank)
{
    const lc_location_t *places = family->hosts.places;
    if (!places || places[global_rank].pid_namespace < 0 ||
        places[global_rank].pid_namespace != places[family->root->rank].pid_namespace)
        return true;
    int pid = places[global_rank].pid;
    /* Remembers that pidfd_open is missing, so that it isn't tried again. Valgrind 3.19 lacks it, and warns at each
     * attempt. */
    static atomic_bool is_missing;
    errno = ENOSYS;
    struct pollfd process = {.fd = is_missing ? -1 : (int)syscall(SYS_pidfd_open, pid, 0), .events = POLLIN};
    is_missing = process.fd < 0 && errno == ENOSYS;
    if (process.fd < 0)
        return errno != ESRCH && (kill(pid, 0) == 0 || errno != ESRCH);
    bool exited = poll(&process, 1, 0) > 0;
    close(process.fd);
    return !exited;
}

static const char *look_for_end(const lc_family_t *family, int global_rank)
{
    const lc_segment_t *segment = &family->shared.segment;
    if (family->thread.registry &&
        lc_registry_has_ended(family->thread.registry, lc_seat_of(&family->thread, global_rank)))
        return ended;
    int member = lc_member_index(family, global_rank);
    if (member < 0)
        return process_lives(family, global_rank) ? NULL : died;
    /* Each rank holds a lock on the shared file, which the kernel drops when the rank dies. A rank that ends normally
     * sets its `ended` flag before it unlocks. So the flag is read after the lock, or a normal end could be taken for a
     * death. The process is checked too, because a child that the rank forked may still hold the lock. */
    bool lives = lc_segment_member_lives(segment, member) && process_lives(family, global_rank);
    if (atomic_load(&lc_segment_member(segment, member)->ended))
        return family->watchdog.is_exiting ? NULL : ended;
    return lives ? NULL : died;
}

bool lc_peer_is_gone(const lc_family_t *family, int global_rank)
{
    const lc_segment_t *segment = &family->shared.segment;
    int member = lc_member_index(family, global_rank);
    return atomic_load(&lc_segment_member(segment, member)->ended) || !lc_segment_member_lives(segment, member) ||
           !process_lives(family, global_rank);
}

static ended_peer_t *find_ended(const lc_watchdog_t *watchdog, int global_rank)
{
    LC_LIST_EACH (node, &watchdog->ended_peers)
        if (LC_CONTAINER(node, ended_peer_t, link)->rank == global_rank)
            return LC_CONTAINER(node, ended_peer_t, link);
    return NULL;
}

const char *lc_peer_known_end(const lc_family_t *family, int global_rank)
{
    const ended_peer_t *peer = find_ended(&family->watchdog, global_rank);
    return peer ? peer->how : NULL;
}

/* Returns whether nothing more is expected from a peer that has ended or died. Its last messages may still be on their
 * way, so this is true only once nothing has moved on this rank for a while. Traffic with other ranks may prevent such
 * a lull, so for a peer that died it is also true after one second. */
static bool has_fallen_silent(const lc_family_t *family, ended_peer_t *peer, uint64_t now)
{
    if (peer->activity != family->progress.activity) {
        peer->still_since = now;
        peer->activity = family->progress.activity;
    }
    return now - peer->still_since >= (family->thread.registry ? 10 : 250) * LC_MILLISECOND ||
           (peer->how == died && now - peer->first_seen >= LC_SECOND);
}

const char *lc_peer_fate(lc_family_t *family, int global_rank, uint64_t now)
{
    lc_watchdog_t *watchdog = &family->watchdog;
    int slot = global_rank % LC_REMEMBERED_PEERS;
    if (global_rank == family->root->rank ||
        (watchdog->seen_alive[slot].rank == global_rank && watchdog->seen_alive[slot].at == now))
        return NULL;
    const char *how = look_for_end(family, global_rank);
    if (!how) {
        watchdog->seen_alive[slot].rank = global_rank;
        watchdog->seen_alive[slot].at = now;
        return NULL;
    }
    ended_peer_t *peer = find_ended(watchdog, global_rank);
    if (!peer) {
        peer = malloc(sizeof *peer);
        if (!peer)
            return how;
        *peer = (ended_peer_t){
            .rank = global_rank, .first_seen = now, .still_since = now, .activity = family->progress.activity};
        lc_list_append(&watchdog->ended_peers, &peer->link);
    }
    peer->how = how;
    if (!has_fallen_silent(family, peer, now))
        return NULL;
    watchdog->has_lost_a_peer = true;
    return how;
}
