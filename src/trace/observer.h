/* What a family keeps while it counts or records. Times are nanoseconds since `origin`. */
#ifndef LC_OBSERVER_H
#define LC_OBSERVER_H

#include "core/observe.h"
#include "core/watchdog.h"
#include "trace/lines.h"

#include <limits.h>

enum { LC_CALLS, LC_BYTES_MOVED, LC_WAITING, LC_OVERLAPPED, LC_MEASURES };

typedef struct lc_counter {
    uint64_t totals[LC_MEASURES];
    uint64_t hash;
    int index;
    comm_counter_kind_t kind;
    char name[COMM_MAX_NAME_BYTES + 1];
} lc_counter_t;

/* A message as a recording has it. */
typedef struct {
    bool is_send;
    int peer; /* global */
    int tag;
    size_t bytes;
} lc_record_end_t;

struct lc_post {
    lc_post_t *next;
    lc_record_end_t end;
    const lc_message_t *message; /* a user's, which may turn out shorter */
    lc_track_t *track;
    lc_counter_t *direction, *route;
    uint64_t since;
    bool settled, awaited;
};

enum { LC_POSTS_PER_BLOCK = 64 };

typedef struct lc_post_block {
    struct lc_post_block *next;
    lc_post_t posts[LC_POSTS_PER_BLOCK];
} lc_post_block_t;

typedef struct {
    lc_counter_t *counter;
    uint64_t since, waited;
} lc_open_region_t;

enum { LC_ROUTE_SEND, LC_ROUTE_RECEIVE, LC_ROUTE_COLLECTIVE, LC_ROUTE_USES, LC_MOST_ROUTES = 16 };

struct lc_observer {
    comm_t *root;
    uint64_t origin;

    /* The call under way, or the last. */
    int depth;
    lc_watch_t *current;
    lc_verb_t verb; /* of the outermost */
    uint64_t entered, left;
    uint64_t latest;  /* the last reading of the clock */
    uint64_t charged; /* waiting up to here has been put down to some message */
    bool eventful;    /* a message left or arrived in it */

    uint64_t computed; /* outside the library, and not yet recorded */
    uint64_t waited;
    lc_post_t *spare_posts;
    lc_post_block_t *post_blocks;

    bool recording;
    lc_lines_t actions, events;
    uint64_t flushed;
    lc_task_t flusher;
    unsigned rounds;
    char prefix[16]; /* of each action: the rank, and a blank */
    char directory[PATH_MAX];

    int region_depth;
    lc_open_region_t regions[COMM_MAX_REGION_DEPTH];
    lc_counter_t *routes[LC_MOST_ROUTES][LC_ROUTE_USES];
    int counter_count;
    lc_counter_t *counters[COMM_MAX_COUNTERS];
    lc_counter_t others;
};

static inline uint64_t lc_observer_now(const lc_observer_t *observer)
{
    return lc_now() - observer->origin;
}

/* counters.c. A counter is made at its first use; without room or memory, the shared last one is returned. */
lc_counter_t *lc_counter_of(lc_observer_t *observer, comm_counter_kind_t kind, const char *name);
lc_counter_t *lc_route_counter(lc_observer_t *observer, comm_route_kind_t route, int use);

static inline void lc_count(lc_counter_t *counter, uint64_t bytes, uint64_t waiting, uint64_t overlapped)
{
    counter->totals[LC_CALLS]++;
    counter->totals[LC_BYTES_MOVED] += bytes;
    counter->totals[LC_WAITING] += waiting;
    counter->totals[LC_OVERLAPPED] += overlapped;
}

/* observe.c. The beginning of an outermost call, readings of the clock within it, and its end at the last of those. */
void lc_call_begins(lc_observer_t *observer, lc_verb_t verb);
uint64_t lc_call_time(lc_observer_t *observer);
void lc_call_ends(lc_observer_t *observer, const lc_counter_t *counter, bool shown);

/* A tag of the recording for messages that have no plain one. */
int lc_derived_tag(const comm_t *comm, uint64_t path, uint64_t pairing);

/* recording.c. Opening is collective; the rest is local, and does nothing unless `recording`. */
int lc_recording_open(lc_observer_t *observer, const char *call, const char *directory);
void lc_recording_flush(lc_observer_t *observer);
void lc_recording_close(lc_observer_t *observer);
void lc_recording_stop(lc_observer_t *observer, int error);

/* Between lines: writes out what is a tenth of a second old, and notices a failed write. */
static inline void lc_recording_tend(lc_observer_t *observer, uint64_t now)
{
    if (observer->recording &&
        (now > observer->flushed + 100 * LC_MILLISECOND || observer->actions.error || observer->events.error))
        lc_recording_flush(observer);
}

/* Starts an action's line, after one for the computing before it. Only while `recording`. */
lc_lines_t *lc_record_action(lc_observer_t *observer, const char *name);
void lc_record_post(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);
void lc_record_wait(lc_observer_t *observer, const lc_record_end_t *end);
void lc_record_arrival(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);

/* `name` may be NULL. */
void lc_record_event(lc_observer_t *observer, const char *letter, const int64_t *values, int count, const char *name);

#define LC_RECORD(observer, letter, name, ...)                                                                         \
    lc_record_event(observer, letter, (const int64_t[]){__VA_ARGS__},                                                  \
                    sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), name)

/* tree.c. A binomial tree over the family: a rank's children are rank + 1, + 2, + 4 ... while lc_has_child. */
bool lc_has_child(const comm_t *root, int step);
int lc_parent_of(const comm_t *root);
int lc_tree_pass(comm_t *root, const char *call, unsigned way, int peer, void *data, size_t bytes);

/* Collective. Records how far this rank's clock is from that of rank 0. */
int lc_align_clocks(lc_observer_t *observer, const char *call);

/* table.c. Collective; rank 0 logs the table. */
int lc_report_counters(lc_observer_t *observer, const char *call);

#endif
