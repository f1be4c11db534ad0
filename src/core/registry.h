/* What ranks that are threads of one process know of one another without messages. */
#ifndef LC_REGISTRY_H
#define LC_REGISTRY_H

#include "comm_backend.h"
#include "shm/segment.h"

typedef struct lc_registry lc_registry_t;

/* Also prepares the backend. The registry starts with one holder. */
int lc_registry_create(const char *call, const comm_backend_t *backend, int ranks, lc_registry_t **registry);
void lc_registry_hold(lc_registry_t *registry);
void lc_registry_release(lc_registry_t *registry);
void *lc_registry_backend_state(const lc_registry_t *registry);

void lc_registry_end(lc_registry_t *registry, int thread);
bool lc_registry_has_ended(lc_registry_t *registry, int thread);

/* Threads with equal `key` get one mapping, at one address, so that ThreadSanitizer sees what they do in it. */
int lc_registry_map(lc_registry_t *registry, uint64_t key, lc_segment_t *segment);
void lc_registry_unmap(lc_registry_t *registry, lc_segment_t *segment);

/* While clones are alive, another thread may act for a rank that waits, so no deadlock is declared. */
void lc_registry_count_clone(lc_registry_t *registry, int change);

/* A waiting rank calls this at intervals, with a line that says what it waits for, and whether anything has moved since
 * its last call in the same wait. True if all ranks have long stood still; their lines are then added to `report`. */
bool lc_registry_stands_still(lc_registry_t *registry, int thread, bool moved, const char *line, char *report,
                              size_t capacity);

#endif
