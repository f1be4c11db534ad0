/* Ends or reports waits that can't finish. */
#ifndef LC_WATCHDOG_H
#define LC_WATCHDOG_H

#include "base/clock.h"
#include "core/wait.h"

/* A list of pending operations, as it is being written. */
typedef struct {
    char text[LC_ERROR_BYTES];
    bool in_full; /* one line for each operation, followed by its peer's unmatched messages; else one line in all */
    int count;
} lc_pending_t;

/* Counts one more operation. Returns whether it should be described, and then has already written the separator. */
bool lc_pending_add(lc_pending_t *pending);

/* Something that has operations under way with peers, such as the lanes of one plan. */
typedef struct lc_watched {
    lc_list_t link;
    void (*fail_orphans)(struct lc_watched *self, uint64_t now); /* fails those whose peers have ended or died */
    void (*list_pending)(struct lc_watched *self, lc_pending_t *pending);
    /* May be NULL. Adds a line for each message that has come from `rank`, and that no receive has matched. */
    void (*list_unmatched)(comm_t *comm, int rank, lc_pending_t *pending);
} lc_watched_t;

enum { LC_REMEMBERED_PEERS = 32 };

typedef struct {
    lc_list_t watched;
    lc_list_t ended_peers;
    struct {
        int rank;
        uint64_t at;
    } seen_alive[LC_REMEMBERED_PEERS]; /* recent answers, so that a check asks the kernel once for each peer */
    uint64_t orphans_sought_at;
    comm_interrupt_hook_t interrupt_hook;
    void *interrupt_arg;
    bool has_lost_a_peer; /* a peer has ended or died, so a failure here is probably not the job's first */
    bool has_retired;     /* this rank has told the others of its end */
    bool is_exiting;      /* comm_run is ending, so only a peer's death, not its orderly end, fails a wait */
} lc_watchdog_t;

void lc_watchdog_init(lc_watchdog_t *watchdog);
void lc_watchdog_destroy(lc_watchdog_t *watchdog);

/* Remove it again with lc_list_remove. */
void lc_watchdog_add(comm_t *comm, lc_watched_t *watched);

/* Called at intervals, after a round of progress. */
int lc_watchdog_check(lc_waiter_t *waiter, uint64_t now);

/* Fails the operations whose peers are gone. */
void lc_watchdog_fail_orphans(lc_family_t *family, uint64_t now);

/* Returns "has ended" or "has died" once nothing more can come from this global rank, and else NULL. */
const char *lc_peer_fate(lc_family_t *family, int global_rank, uint64_t now);

/* As lc_peer_fate, but it answers as soon as the end has been seen, while the rank's last messages may still arrive. */
const char *lc_peer_known_end(const lc_family_t *family, int global_rank);

/* Whether this global rank, which shares memory with this one, has ended or died. Any thread may ask. */
bool lc_peer_is_gone(const lc_family_t *family, int global_rank);

/* In a full list, adds a line for each message that has come from `rank`, and that no receive has matched. */
void lc_list_unmatched(comm_t *comm, int rank, lc_pending_t *pending);

#endif
