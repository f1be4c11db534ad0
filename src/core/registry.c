#include "core/registry.h"

#include "core/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Two would prove a deadlock. The rest leave time for a peer's end, the better explanation, to be noticed first. */
enum { STILL_CALLS = 8, LINE_BYTES = 320 };

typedef struct {
    bool ended, deadlocked;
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

struct lc_roster {
    pthread_mutex_t lock;
    const comm_backend_t *backend;
    void *backend_state;
    int holders, clones;
    mapping_t *mappings;
    uint64_t generation; /* rises whenever a rank reports movement */
    int ranks, running, still;
    char verdict[LC_ERROR_BYTES];
    seat_t seats[];
};

int lc_roster_create(const char *call, const comm_backend_t *backend, int ranks, lc_roster_t **roster)
{
    lc_roster_t *made = calloc(1, sizeof *made + (size_t)ranks * sizeof(seat_t));
    if (!made)
        return lc_out_of_memory(NULL, call);
    int status = backend->prepare(ranks, &made->backend_state);
    if (status != COMM_OK) {
        free(made);
        return lc_fail(NULL, status, call, "%s", comm_error());
    }
    pthread_mutex_init(&made->lock, NULL);
    made->backend = backend;
    made->holders = 1;
    made->ranks = made->running = ranks;
    *roster = made;
    return COMM_OK;
}

static int add_under_lock(lc_roster_t *roster, int *count, int change)
{
    pthread_mutex_lock(&roster->lock);
    int sum = *count += change;
    pthread_mutex_unlock(&roster->lock);
    return sum;
}

void lc_roster_hold(lc_roster_t *roster)
{
    add_under_lock(roster, &roster->holders, 1);
}

void lc_roster_release(lc_roster_t *roster)
{
    if (!roster || add_under_lock(roster, &roster->holders, -1))
        return;
    roster->backend->dispose(roster->backend_state);
    pthread_mutex_destroy(&roster->lock);
    free(roster);
}

void *lc_roster_backend_state(const lc_roster_t *roster)
{
    return roster->backend_state;
}

void lc_roster_count_clone(lc_roster_t *roster, int change)
{
    add_under_lock(roster, &roster->clones, change);
}

static void start_counting_anew(lc_roster_t *roster)
{
    roster->generation++;
    roster->still = 0;
}

void lc_roster_end(lc_roster_t *roster, int thread)
{
    pthread_mutex_lock(&roster->lock);
    roster->running -= !roster->seats[thread].ended;
    roster->seats[thread].ended = true;
    start_counting_anew(roster);
    pthread_mutex_unlock(&roster->lock);
}

bool lc_roster_has_ended(lc_roster_t *roster, int thread)
{
    pthread_mutex_lock(&roster->lock);
    bool ended = roster->seats[thread].ended;
    pthread_mutex_unlock(&roster->lock);
    return ended;
}

static int find_or_map(lc_roster_t *roster, uint64_t key, lc_segment_t *segment)
{
    mapping_t *mapping = roster->mappings;
    while (mapping && mapping->key != key)
        mapping = mapping->next;
    if (!mapping) {
        mapping = malloc(sizeof *mapping);
        int error = mapping ? lc_segment_map(segment) : ENOMEM;
        if (error) {
            free(mapping);
            return error;
        }
        *mapping = (mapping_t){roster->mappings, key, 0, *segment};
        roster->mappings = mapping;
    }
    mapping->users++;
    segment->base = mapping->segment.base;
    return 0;
}

int lc_roster_map(lc_roster_t *roster, uint64_t key, lc_segment_t *segment)
{
    pthread_mutex_lock(&roster->lock);
    int error = find_or_map(roster, key, segment);
    pthread_mutex_unlock(&roster->lock);
    return error;
}

void lc_roster_unmap(lc_roster_t *roster, lc_segment_t *segment)
{
    pthread_mutex_lock(&roster->lock);
    mapping_t **place = &roster->mappings;
    while (*place && (*place)->segment.base != segment->base)
        place = &(*place)->next;
    mapping_t *mapping = *place;
    if (mapping && --mapping->users == 0) {
        *place = mapping->next;
        lc_segment_close(&mapping->segment);
        free(mapping);
    }
    segment->base = NULL;
    pthread_mutex_unlock(&roster->lock);
}

static void declare_deadlock(lc_roster_t *roster)
{
    roster->verdict[0] = '\0';
    for (int thread = 0; thread < roster->ranks; thread++) {
        seat_t *seat = &roster->seats[thread];
        seat->deadlocked = !seat->ended;
        lc_append(roster->verdict, sizeof roster->verdict, "\n  rank %d %s", thread,
                  seat->ended ? "has returned" : seat->line);
    }
    start_counting_anew(roster);
}

bool lc_roster_stands_still(lc_roster_t *roster, int thread, bool moved, const char *line, char *report,
                            size_t capacity)
{
    seat_t *seat = &roster->seats[thread];
    pthread_mutex_lock(&roster->lock);
    if (moved || roster->clones) {
        seat->deadlocked = false;
        start_counting_anew(roster);
    }
    if (seat->generation != roster->generation) {
        seat->generation = roster->generation;
        seat->still_calls = 0;
    } else if (++seat->still_calls == STILL_CALLS) {
        (void)snprintf(seat->line, sizeof seat->line, "%s", line);
        if (++roster->still == roster->running)
            declare_deadlock(roster);
    }
    bool deadlocked = seat->deadlocked;
    seat->deadlocked = false;
    if (deadlocked)
        lc_append(report, capacity, "%s", roster->verdict);
    pthread_mutex_unlock(&roster->lock);
    return deadlocked;
}
