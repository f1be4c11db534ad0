/* What ranks that are threads of one process know of one another without messages. */
#ifndef LC_ROSTER_H
#define LC_ROSTER_H

#include "comm_backend.h"
#include "shm/segment.h"

typedef struct lc_roster lc_roster_t;

/* Also prepares the backend. The roster starts with one holder. */
int lc_roster_create(const char *call, const comm_backend_t *backend, int ranks, lc_roster_t **roster);
void lc_roster_hold(lc_roster_t *roster);
void lc_roster_release(lc_roster_t *roster);
void *lc_roster_backend_state(const lc_roster_t *roster);

void lc_roster_end(lc_roster_t *roster, int thread);
bool lc_roster_has_ended(lc_roster_t *roster, int thread);

/* Threads with equal `key` get one mapping, at one address, so that ThreadSanitizer sees what they do in it. */
int lc_roster_map(lc_roster_t *roster, uint64_t key, lc_segment_t *segment);
void lc_roster_unmap(lc_roster_t *roster, lc_segment_t *segment);

/* While clones are alive, another thread may act for a rank that waits, so no deadlock is declared. */
void lc_roster_count_clone(lc_roster_t *roster, int change);

/* A waiting rank calls this at intervals, with a line that says what it waits for, and whether anything has moved since
 * its last call in the same wait. True if all ranks have long stood still; their lines are then added to `report`. */
bool lc_roster_stands_still(lc_roster_t *roster, int thread, bool moved, const char *line, char *report,
                            size_t capacity);

#endif
