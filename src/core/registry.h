/* The thread registry holds what thread ranks know of one another without sending messages. Each thread rank has an
 * entry in it, called its seat. A seat's number, which is `index` in the calls below, is the rank's number in
 * comm_run. */
#ifndef LC_REGISTRY_H
#define LC_REGISTRY_H

#include "comm_backend.h"
#include "shm/segment.h"

typedef struct lc_registry lc_registry_t;

/* A family's link to the registry: this rank's seat, and the seats of the other ranks. `registry` is NULL where ranks
 * are processes. */
typedef struct {
    lc_registry_t *registry;
    int seat;
    int *seats;    /* the seat of each global rank; NULL if each rank's seat is its own number */
    bool is_clone; /* the family is a clone, so its end doesn't mark the seat as ended */
} lc_thread_rank_t;

static inline int lc_seat_of(const lc_thread_rank_t *self, int global_rank)
{
    return self->seats ? self->seats[global_rank] : global_rank;
}

/* Makes a registry of `ranks` seats, and calls the backend's `prepare`. The registry is reference-counted, and starts
 * with one reference. lc_registry_hold adds one, and lc_registry_release drops one and frees the registry after the
 * last. */
int lc_registry_create(const char *call, const comm_backend_t *backend, int ranks, lc_registry_t **registry);
void lc_registry_hold(lc_registry_t *registry);
void lc_registry_release(lc_registry_t *registry);
void *lc_registry_backend_state(const lc_registry_t *registry);

void lc_registry_end(lc_registry_t *registry, int index);
bool lc_registry_has_ended(lc_registry_t *registry, int index);

/* These let a thread rank wake a peer that sleeps while it waits for a message, which the backend's vtable has no slot
 * for. A rank registers the futex word that it is about to sleep on, and registers NULL when it is awake again. A peer
 * calls lc_registry_wake after it has started a transfer with that rank. */
void lc_registry_set_wake_word(lc_registry_t *registry, int index, atomic_uint *word);
void lc_registry_wake(lc_registry_t *registry, int index);

/* Maps a segment for a thread rank, and returns 0 or an errno value. Threads that pass the same `key` get one mapping
 * at one address, so that ThreadSanitizer sees their accesses as being to the same memory. */
int lc_registry_map(lc_registry_t *registry, uint64_t key, lc_segment_t *segment);
void lc_registry_unmap(lc_registry_t *registry, lc_segment_t *segment);

/* Adds `change` to the count of live clones. No deadlock is declared while there are any, because another thread may
 * then use a clone to act for a rank that waits. */
void lc_registry_count_clone(lc_registry_t *registry, int change);

/* Detects deadlock among thread ranks. Each waiting rank calls it at intervals. `line` says what the rank waits for,
 * and `moved` whether anything has moved since its previous call in the same wait. Returns true once all running ranks
 * have reported no movement several times in a row, and then appends every rank's line to `report`. */
bool lc_registry_stands_still(lc_registry_t *registry, int index, bool moved, const char *line, char *report,
                              size_t capacity);

#endif
