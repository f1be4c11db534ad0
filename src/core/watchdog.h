/* Ends or reports waits that can't finish. */
#ifndef LC_WATCHDOG_H
#define LC_WATCHDOG_H

#include "base/clock.h"
#include "core/family.h"
#include "core/wait.h"

/* Called at intervals, after a round of progress. */
int lc_watchdog_check(lc_waiter_t *waiter, uint64_t now);

/* Fails the messages and lanes whose peers are gone. */
void lc_watchdog_fail_orphans(lc_family_t *family, uint64_t now);

/* "has ended" or "has died" once nothing more can come from this global rank; else NULL. */
const char *lc_peer_fate(lc_family_t *family, int global_rank, uint64_t now);

/* Whether this global rank, which shares memory with this one, has ended or died. Any thread may ask. */
bool lc_peer_is_gone(const lc_family_t *family, int global_rank);

/* Appends a line for each message that has come from `rank`, and that no receive has matched. */
void lc_list_unmatched(comm_t *comm, int rank, char *text, size_t capacity);

/* In lanes.c, for the lanes that need no messages. */
void lc_lanes_fail_orphans(lc_family_t *family, uint64_t now);
int lc_lanes_list_pending(const lc_family_t *family, const char *separator, int most, bool in_full, char *text,
                          size_t capacity);

#endif
