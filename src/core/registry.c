#include "core/registry.h"

#include "core/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* A deadlock is declared once every rank has reported no movement this many times in a row. Two reports would prove it,
 * but the further ones leave time to notice that a peer has ended, which is the better explanation. */
enum { STILL_CALLS = 8, LINE_BYTES = 320 };

typedef struct {
    pthread_mutex_t wake_lock; /* held while a peer wakes this rank, so that `wake_word` stays valid meanwhile */
    atomic_uint *_Atomic wake_word;
    atomic_bool ended;
    bool deadlocked;
    int still_calls;
    uint64_t generation;
    char line[LINE_BYTES];
} seat_t;

typedef struct mapping {
    struct mapping *next;
    uint64_t key;
    int users;
    lc_segment_t segment;
} mapping_t;

struct lc_registry {
    pthread_mutex_t lock;
    const comm_backend_t *backend;
    void *backend_state;
    int holders, clones;
    mapping_t *mappings;
    /* Rises whenever a rank reports movement or ends, which restarts every rank's count of reports without movement. */
    uint64_t generation;
    int ranks, running, still;
    char verdict[LC_ERROR_BYTES];
    seat_t seats[];
};

int lc_registry_create(const char *call, const comm_backend_t *backend, int ranks, lc_registry_t **registry)
{
    lc_registry_t *made = calloc(1, sizeof *made + (size_t)ranks * sizeof(seat_t));
    if (!made)
        return lc_out_of_memory(NULL, call);
    int status = backend->prepare(ranks, &made->backend_state);
    if (status != COMM_OK) {
        free(made);
        return lc_fail(NULL, status, call, "%s", comm_error());
    }
    pthread_mutex_init(&made->lock, NULL);
    for (int index = 0; index < ranks; index++)
        pthread_mutex_init(&made->seats[index].wake_lock, NULL);
    made->backend = backend;
    made->holders = 1;
    made->ranks = made->running = ranks;
    *registry = made;
    return COMM_OK;
}

static int add_under_lock(lc_registry_t *registry, int *count, int change)
{
    pthread_mutex_lock(&registry->lock);
    int sum = *count += change;
    pthread_mutex_unlock(&registry->lock);
    return sum;
}

void lc_registry_hold(lc_registry_t *registry)
{
    add_under_lock(registry, &registry->holders, 1);
}

void lc_registry_release(lc_registry_t *registry)
{
    if (!registry || add_under_lock(registry, &registry->holders, -1))
        return;
    registry->backend->dispose(registry->backend_state);
    for (int index = 0; index < registry->ranks; index++)
        pthread_mutex_destroy(&registry->seats[index].wake_lock);
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

void *lc_registry_backend_state(const lc_registry_t *registry)
{
    return registry->backend_state;
}

void lc_registry_count_clone(lc_registry_t *registry, int change)
{
    add_under_lock(registry, &registry->clones, change);
}

static void start_counting_anew(lc_registry_t *registry)
{
    registry->generation++;
    registry->still = 0;
}

void lc_registry_end(lc_registry_t *registry, int index)
{
    pthread_mutex_lock(&registry->lock);
    registry->running -= !registry->seats[index].ended;
    registry->seats[index].ended = true;
    start_counting_anew(registry);
    pthread_mutex_unlock(&registry->lock);
}

bool lc_registry_has_ended(lc_registry_t *registry, int index)
{
    return registry->seats[index].ended;
}

void lc_registry_set_wake_word(lc_registry_t *registry, int index, atomic_uint *word)
{
    seat_t *seat = &registry->seats[index];
    pthread_mutex_lock(&seat->wake_lock);
    seat->wake_word = word;
    pthread_mutex_unlock(&seat->wake_lock);
}

void lc_registry_wake(lc_registry_t *registry, int index)
{
    seat_t *seat = &registry->seats[index];
    if (!seat->wake_word)
        return;
    pthread_mutex_lock(&seat->wake_lock);
    atomic_uint *word = seat->wake_word;
    if (word)
        lc_wake_all(word);
    pthread_mutex_unlock(&seat->wake_lock);
}

static int find_or_map(lc_registry_t *registry, uint64_t key, lc_segment_t *segment)
{
    mapping_t *mapping = registry->mappings;
    while (mapping && mapping->key != key)
        mapping = mapping->next;
    if (!mapping) {
        mapping = malloc(sizeof *mapping);
        int error = mapping ? lc_segment_map(segment) : ENOMEM;
        if (error) {
            free(mapping);
            return error;
        }
        *mapping = (mapping_t){registry->mappings, key, 0, *segment};
        registry->mappings = mapping;
    }
    mapping->users++;
    segment->base = mapping->segment.base;
    segment->holders = mapping->segment.holders;
    return 0;
}

int lc_registry_map(lc_registry_t *registry, uint64_t key, lc_segment_t *segment)
{
    pthread_mutex_lock(&registry->lock);
    int error = find_or_map(registry, key, segment);
    pthread_mutex_unlock(&registry->lock);
    return error;
}

void lc_registry_unmap(lc_registry_t *registry, lc_segment_t *segment)
{
    pthread_mutex_lock(&registry->lock);
    mapping_t **place = &registry->mappings;
    while (*place && (*place)->segment.base != segment->base)
        place = &(*place)->next;
    mapping_t *mapping = *place;
    if (mapping)
        mapping->segment.stays_mapped |= segment->stays_mapped;
    if (mapping && --mapping->users == 0) {
        *place = mapping->next;
        lc_segment_close(&mapping->segment);
        free(mapping);
    }
    segment->base = NULL;
    pthread_mutex_unlock(&registry->lock);
}

static void declare_deadlock(lc_registry_t *registry)
{
    registry->verdict[0] = '\0';
    for (int index = 0; index < registry->ranks; index++) {
        seat_t *seat = &registry->seats[index];
        seat->deadlocked = !seat->ended;
        lc_append(registry->verdict, sizeof registry->verdict, "\n  rank %d %s", index,
                  seat->ended ? "has returned" : seat->line);
    }
    start_counting_anew(registry);
}

bool lc_registry_stands_still(lc_registry_t *registry, int index, bool moved, const char *line, char *report,
                              size_t capacity)
{
    seat_t *seat = &registry->seats[index];
    pthread_mutex_lock(&registry->lock);
    if (moved || registry->clones) {
        seat->deadlocked = false;
        start_counting_anew(registry);
    }
    if (seat->generation != registry->generation) {
        seat->generation = registry->generation;
        seat->still_calls = 0;
    } else if (++seat->still_calls == STILL_CALLS) {
        (void)snprintf(seat->line, sizeof seat->line, "%s", line);
        if (++registry->still == registry->running)
            declare_deadlock(registry);
    }
    bool deadlocked = seat->deadlocked;
    seat->deadlocked = false;
    if (deadlocked)
        lc_append(report, capacity, "%s", registry->verdict);
    pthread_mutex_unlock(&registry->lock);
    return deadlocked;
}
