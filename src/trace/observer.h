/* The observer: what a family keeps on one rank while it counts (COMM_STATS), records (COMM_TRACE) or runs under an
 * NVTX profiler. Times are nanoseconds since its `origin`. */
#ifndef LC_OBSERVER_H
#define LC_OBSERVER_H

#include "collective/algorithms/group.h"
#include "core/family.h"
#include "core/observe.h"
#include "core/watchdog.h"
#include "message/message.h"
#include "trace/lines.h"

#include <limits.h>

/* The totals of a counter, as comm_counter_t describes them. */
enum { LC_CALLS, LC_BYTES_MOVED, LC_STARTING, LC_WAITING, LC_OVERLAPPED, LC_MEASURES };

typedef struct lc_counter {
    uint64_t totals[LC_MEASURES];
    uint64_t hash; /* of the kind and the name */
    int index;
    comm_counter_kind_t kind;
    bool has_left_rank; /* for a direction's counter: some message went to another rank */
    char name[COMM_MAX_NAME_BYTES + 1];
} lc_counter_t;

/* A send or a receive, as a recording describes it. */
typedef struct {
    bool is_send;
    int peer; /* its rank in the family's first communicator */
    int tag;
    size_t bytes;
} lc_record_end_t;

/* A send or a receive that has been posted. It is listed in the watch of its request or plan until that completes. */
struct lc_post {
    lc_post_t *next;
    lc_record_end_t end;
    const lc_message_t *message; /* set for a user's message, which may arrive shorter than its buffer */
    lc_track_t *track;           /* set for a message on a lane */
    lc_counter_t *direction, *route;
    uint64_t since;          /* when it was posted */
    uint64_t outside_before; /* the observer's `outside` at that time */
    bool is_self_copy;
    bool is_counted;       /* it is complete, and has been added to its counters */
    bool is_wait_recorded; /* the recording has its `wait` action */
};

enum { LC_POSTS_PER_BLOCK = 64 };

typedef struct lc_post_block {
    struct lc_post_block *next;
    lc_post_t posts[LC_POSTS_PER_BLOCK];
} lc_post_block_t;

typedef struct {
    lc_counter_t *counter;
    uint64_t since;
    uint64_t starting_before, waiting_before; /* the observer's totals when it began */
} lc_open_region_t;

enum { LC_ROUTE_SEND, LC_ROUTE_RECEIVE, LC_ROUTE_COLLECTIVE, LC_ROUTE_USES, LC_MOST_ROUTES = 16 };

struct lc_observer {
    lc_observer_hooks_t hooks;
    comm_t *root;
    uint64_t origin;
    char name[78]; /* of the communicator, for the table's heading */
    int clones;    /* made from this family so far, to number them */

    /* The call that is under way, or else the last one. Calls nest, as when a group starts its members. */
    int depth;
    lc_watch_t *current;    /* of the innermost call */
    lc_verb_t verb;         /* of the outermost call */
    uint64_t entered, left; /* when the outermost call began and ended */
    uint64_t latest;        /* the last reading of the clock */
    uint64_t charged;       /* the waiting up to this time has been charged to some message */
    bool has_arrows;        /* a message left or arrived in this call, so the timeline must show it */

    /* Every nanosecond up to `left` is in exactly one of these three. */
    uint64_t starting, waiting, outside;
    uint64_t reset_at, outside_at_reset; /* by comm_counters_reset; the table covers the time since then */
    uint64_t unnamed;                    /* the time since then in calls that were charged to `others` */

    lc_post_t *spare_posts;
    lc_post_block_t *post_blocks;

    bool recording;
    lc_lines_t actions, events;
    uint64_t outside_recorded; /* how much of `outside` has been written as `compute` actions */
    uint64_t flushed;          /* when the files were last brought up to date */
    lc_task_t flusher;
    unsigned rounds;
    char prefix[16]; /* of each action: the rank, and a blank */
    char directory[PATH_MAX];

    int region_depth;
    lc_open_region_t regions[COMM_MAX_REGION_DEPTH];
    lc_counter_t *routes[LC_MOST_ROUTES][LC_ROUTE_USES];
    int counter_count;
    lc_counter_t *counters[COMM_MAX_COUNTERS];
    lc_counter_t others; /* shared by the names that find no room */
};

static inline uint64_t lc_observer_now(const lc_observer_t *observer)
{
    return lc_now() - observer->origin;
}

/* counters.c. A counter is made at its first use. Without room or memory for it, `others` is returned. */
lc_counter_t *lc_counter_of(lc_observer_t *observer, comm_counter_kind_t kind, const char *name);
lc_counter_t *lc_route_counter(lc_observer_t *observer, comm_route_kind_t route, int use);

/* Counts one operation that has ended. */
static inline void lc_count(lc_counter_t *counter, uint64_t bytes, uint64_t waiting, uint64_t overlapped)
{
    counter->totals[LC_CALLS]++;
    counter->totals[LC_BYTES_MOVED] += bytes;
    counter->totals[LC_WAITING] += waiting;
    counter->totals[LC_OVERLAPPED] += overlapped;
}

/* observe.c. These three time a call that isn't nested in another. lc_call_time reads the clock within it, and
 * lc_call_ends ends it at the last such reading and charges all its time to `counter`. The timeline gets the call if it
 * `is_shown`, or if a message left or arrived in it. */
void lc_call_begins(lc_observer_t *observer, lc_verb_t verb);
uint64_t lc_call_time(lc_observer_t *observer);
void lc_call_ends(lc_observer_t *observer, lc_counter_t *counter, bool is_shown);

/* SimGrid's format matches messages by ranks and tag alone. This hashes the rest of a message's key into a tag above
 * those of users. */
int lc_derived_tag(const comm_t *comm, uint64_t path, uint64_t pairing);

/* recording.c. Opening is collective. The other calls are local, and do nothing unless `recording` is set. */
int lc_recording_open(lc_observer_t *observer, const char *call, const char *directory);
void lc_recording_flush(lc_observer_t *observer);
void lc_recording_close(lc_observer_t *observer);
void lc_recording_stop(lc_observer_t *observer, int error);

/* Flushes the files if that was last done a tenth of a second ago, or if a write has failed, so that the failure is
 * reported. No line may be half written. */
static inline void lc_recording_flush_if_due(lc_observer_t *observer, uint64_t now)
{
    if (observer->recording &&
        (now > observer->flushed + 100 * LC_MILLISECOND || observer->actions.error || observer->events.error))
        lc_recording_flush(observer);
}

/* Begins the line of an action, after a `compute` line for the application's time before it. The caller adds the
 * arguments and ends the line. Call it only while `recording` is set. */
lc_lines_t *lc_record_action(lc_observer_t *observer, const char *name);
void lc_record_post(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);
void lc_record_wait(lc_observer_t *observer, const lc_record_end_t *end);
void lc_record_arrival(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);

/* Writes a line of the events file: the letter, the values, and the name unless that is NULL. */
void lc_record_event(lc_observer_t *observer, const char *letter, const int64_t *values, int count, const char *name);

#define LC_RECORD(observer, letter, name, ...)                                                                         \
    lc_record_event(observer, letter, (const int64_t[]){__VA_ARGS__},                                                  \
                    sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), name)

/* This rank's parent and children in the binomial tree that broadcasts use. */
static inline lc_tree_t lc_rank_tree(const comm_t *comm, int root)
{
    lc_tree_t tree;
    lc_find_tree(&(lc_group_t){.count = comm->size, .me = comm->rank}, root, &tree);
    return tree;
}

/* A blocking send (LC_SEND) or receive (LC_RECV) of the observer's own, which is neither counted nor recorded. It uses
 * the message space of a job's end, where no message can be left over from a creation that some rank never joined. */
static inline int lc_observer_transfer(comm_t *root, const char *call, unsigned direction, int peer, void *data,
                                       size_t bytes)
{
    enum { OBSERVER_TAG = 1 };
    lc_message_t message;
    lc_message_init(&message, root, direction, peer, LC_SPACE_EXIT, OBSERVER_TAG, "statistics and recording");
    lc_message_start(&message, comm_contiguous(data, bytes));
    int status = lc_message_wait(&message, call);
    lc_message_destroy(&message);
    return status;
}

/* clocks.c. Collective. Records how far this rank's clock is from that of rank 0. */
int lc_align_clocks(lc_observer_t *observer, const char *call);

/* The hooks, which core/observe.h describes. */
bool lc_observe_idle_hook(lc_observer_t *observer, comm_idle_hook_t hook, double idle_seconds, void *arg);
lc_watch_t *lc_observe_enter(lc_observer_t *observer, lc_watch_t *watch, const char *name, lc_verb_t verb);
void lc_observe_leave(lc_observer_t *observer, lc_watch_t *outer, lc_verb_t verb, bool under_way);
void lc_observe_message(const lc_message_t *message);
void lc_observe_step(lc_sender_t *sender, const lc_message_t *message, size_t bytes);
void lc_observe_lane(lc_sender_t *sender, lc_track_t *track, const lc_message_t *message, const char *direction,
                     uint64_t pairing, size_t bytes);
void lc_observe_lane_done(lc_observer_t *observer, const lc_sender_t *sender, lc_track_t *track);
void lc_observe_collective_begin(lc_observer_t *observer, const char *name);
int lc_observe_collective_end(comm_t *comm, const char *name, const comm_collective_t *what, size_t element_bytes,
                              int status);

#endif
