/* The thread registry: what ranks that are threads of one process know of one another without messages. Each has a seat
 * in it, numbered as its rank in comm_run. */
#ifndef LC_REGISTRY_H
#define LC_REGISTRY_H

#include "comm_backend.h"
#include "shm/segment.h"

typedef struct lc_registry lc_registry_t;

/* Which seats a family's ranks have. It is all zeros where ranks are processes. */
typedef struct {
    lc_registry_t *registry;
    int seat;
    int *seats;    /* by global rank; NULL if each rank's seat is its number */
    bool is_clone; /* ending a clone doesn't mark its thread as ended */
} lc_thread_rank_t;

static inline int lc_seat_of(const lc_thread_rank_t *self, int global_rank)
{
    return self->seats ? self->seats[global_rank] : global_rank;
}

/* Makes the registry, and calls the backend's `prepare`. The registry starts with one holder, and is freed when the
 * last lets go. */
int lc_registry_create(const char *call, const comm_backend_t *backend, int ranks, lc_registry_t **registry);
void lc_registry_hold(lc_registry_t *registry);
void lc_registry_release(lc_registry_t *registry);
void *lc_registry_backend_state(const lc_registry_t *registry);

void lc_registry_end(lc_registry_t *registry, int index);
bool lc_registry_has_ended(lc_registry_t *registry, int index);

/* The backend's vtable has no way to wake a rank that sleeps while it waits for a message, but among threads the peer
 * can. A rank names the futex word that it is about to sleep on, and NULL afterwards. A peer that has started a
 * transfer with it then wakes it. */
void lc_registry_set_wake_word(lc_registry_t *registry, int index, atomic_uint *word);
void lc_registry_wake(lc_registry_t *registry, int index);

/* Threads with equal `key` get one mapping, at one address, so that ThreadSanitizer sees what they do in it. */
int lc_registry_map(lc_registry_t *registry, uint64_t key, lc_segment_t *segment);
void lc_registry_unmap(lc_registry_t *registry, lc_segment_t *segment);

/* While clones are alive, another thread may act for a rank that waits, so no deadlock is declared. */
void lc_registry_count_clone(lc_registry_t *registry, int change);

/* A waiting rank calls this at intervals, with a line that says what it waits for, and whether anything has moved since
 * its last call in the same wait. True if all ranks have long stood still; their lines are then added to `report`. */
bool lc_registry_stands_still(lc_registry_t *registry, int index, bool moved, const char *line, char *report,
                              size_t capacity);

#endif
