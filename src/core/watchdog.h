/* The watchdog, which fails or reports waits that can't finish. */
#ifndef LC_WATCHDOG_H
#define LC_WATCHDOG_H

#include "base/clock.h"
#include "core/wait.h"

/* The text that lists a rank's pending operations in an error or a warning, while it is being put together. */
typedef struct {
    char text[LC_ERROR_BYTES];
    /* If set, each operation gets a line of its own, followed by the unmatched messages from its peer. Otherwise all
     * operations go on one line. */
    bool in_full;
    int count;
} lc_pending_t;

/* Counts one more pending operation. Returns false if the list is already long enough. Otherwise it appends a separator
 * and returns true, and the caller appends the operation's description to `text`. */
bool lc_pending_add(lc_pending_t *pending);

/* Embedded in anything that has operations under way with peers, such as the lanes of one plan, so that the watchdog
 * can list and fail those operations. */
typedef struct lc_watched {
    lc_list_t link;
    /* Fails each of the operations whose peer has ended or died. */
    void (*fail_orphans)(struct lc_watched *self, uint64_t now);
    void (*list_pending)(struct lc_watched *self, lc_pending_t *pending);
    /* May be NULL. Adds a line for each message that has come from `rank`, and that no receive has matched. */
    void (*list_unmatched)(comm_t *comm, int rank, lc_pending_t *pending);
} lc_watched_t;

enum { LC_REMEMBERED_PEERS = 32 };

typedef struct {
    lc_list_t watched;
    lc_list_t ended_peers;
    /* When each of some peers was last found alive, so that one check asks the kernel only once about a peer with many
     * operations. The index is the global rank modulo LC_REMEMBERED_PEERS. */
    struct {
        int rank;
        uint64_t at;
    } seen_alive[LC_REMEMBERED_PEERS];
    uint64_t orphans_sought_at;
    comm_interrupt_hook_t interrupt_hook;
    void *interrupt_arg;
    bool has_lost_a_peer; /* a peer has ended or died, so a failure here is probably not the job's first */
    bool has_retired;     /* this rank has told the others that it has ended */
    bool is_exiting;      /* comm_run is ending, so only a peer's death, not its orderly end, fails a wait */
} lc_watchdog_t;

void lc_watchdog_init(lc_watchdog_t *watchdog);
void lc_watchdog_destroy(lc_watchdog_t *watchdog);

/* Registers `watched` with the family's watchdog. To unregister it, call lc_list_remove on its `link`. */
void lc_watchdog_add(comm_t *comm, lc_watched_t *watched);

/* Checks whether a long wait should end, and returns an error if its peer is gone, or on an interrupt, a timeout or a
 * deadlock. It also calls lc_watchdog_fail_orphans. A wait calls it at intervals, after a round of progress. */
int lc_watchdog_check(lc_waiter_t *waiter, uint64_t now);

/* Fails every registered operation whose peer has ended or died. Such operations are called orphans. */
void lc_watchdog_fail_orphans(lc_family_t *family, uint64_t now);

/* Checks on a peer. Returns "has ended" or "has died" if the peer is gone and its last messages have had time to
 * arrive. Otherwise returns NULL. */
const char *lc_peer_fate(lc_family_t *family, int global_rank, uint64_t now);

/* Returns "has ended" or "has died" if an earlier lc_peer_fate found the peer gone, even if the peer's last messages
 * may still arrive. Otherwise returns NULL. */
const char *lc_peer_known_end(const lc_family_t *family, int global_rank);

/* Whether this global rank, which shares memory with this one, has ended or died. Any thread may ask. */
bool lc_peer_is_gone(const lc_family_t *family, int global_rank);

/* Adds a line to `pending` for each message that has come from `rank`, and that no receive has matched. It does nothing
 * unless `pending->in_full` is set. */
void lc_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending);

#endif
