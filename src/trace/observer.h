/* The observer is the state that a family keeps on one rank while it gathers statistics (COMM_STATS), writes a
 * recording (COMM_TRACE) or runs under an NVTX profiler. Times are in nanoseconds since the observer's `origin`.
 *
 * A recording has two files for each rank. One holds actions, which SimGrid and `latcomm replay` can replay. The other
 * holds events, from which `latcomm timeline` draws calls, and arrows for messages. docs/profiling.md gives both
 * formats. */
#ifndef LC_OBSERVER_H
#define LC_OBSERVER_H

#include "collective/algorithms/group.h"
#include "core/family.h"
#include "core/observe.h"
#include "core/watchdog.h"
#include "message/message.h"
#include "trace/lines.h"

#include <limits.h>

/* The indices of a counter's `totals`. comm_counter_t says what each total means. */
enum { LC_CALLS, LC_BYTES_MOVED, LC_STARTING, LC_WAITING, LC_OVERLAPPED, LC_MEASURES };

typedef struct lc_counter {
    uint64_t totals[LC_MEASURES];
    uint64_t hash; /* a hash of `kind` and `name`, for lc_counter_of */
    int index;
    comm_counter_kind_t kind;
    /* Set once a direction's counter has counted a message to or from another rank. Other kinds don't use it. */
    bool has_left_rank;
    char name[COMM_MAX_NAME_BYTES + 1];
} lc_counter_t;

/* A send or a receive, as a recording describes it. */
typedef struct {
    bool is_send;
    int peer; /* the peer's rank in the family's first communicator */
    int tag;
    size_t bytes;
} lc_record_end_t;

/* A send or a receive that has been started. It stays in the list of its request's or plan's lc_watch_t until that
 * request or plan completes. */
struct lc_post {
    lc_post_t *next;
    lc_record_end_t end;
    const lc_message_t *message;     /* set for a user's message, which may arrive shorter than its buffer */
    lc_track_t *track;               /* set for a message on a lane */
    lc_counter_t *direction, *route; /* the counters that it is added to; `direction` may be NULL */
    uint64_t since;                  /* when it was posted */
    uint64_t outside_before;         /* the observer's `outside` at that time */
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
    uint64_t starting_before, waiting_before; /* the observer's `starting` and `waiting` when the region began */
} lc_open_region_t;

enum { LC_ROUTE_SEND, LC_ROUTE_RECEIVE, LC_ROUTE_COLLECTIVE, LC_ROUTE_USES, LC_MOST_ROUTES = 16 };

struct lc_observer {
    lc_observer_hooks_t hooks;
    comm_t *root;
    uint64_t origin;
    char name[78]; /* describes the communicator in the heading of the table of statistics */
    int clones;    /* how many clones have been made from this family; used to number them */

    /* The next fields describe the library call that is under way, or else the last one. Calls can nest, as when
     * starting a group of requests starts each of its members. `depth` is the number of calls now open. */
    int depth;
    lc_watch_t *current;    /* follows the request or plan of the innermost call */
    lc_verb_t verb;         /* whether the outermost call is a start, a wait, a test or a blocking call */
    uint64_t entered, left; /* when the outermost call began and ended */
    uint64_t latest;        /* the last reading of the clock */
    uint64_t charged;       /* waiting before this time has already been added to some message's counters */
    bool has_arrows;        /* a message left or arrived in this call, so the timeline must show it */

    /* The total time in starts; in waits, tests and blocking collectives; and outside all those calls. Every nanosecond
     * up to `left` is in exactly one of the three. */
    uint64_t starting, waiting, outside;
    /* When the counters were last reset, and the value of `outside` at that moment. The table of statistics covers the
     * time since then. */
    uint64_t reset_at, outside_at_reset;
    /* The time since `reset_at` that was spent in calls with no counter of their own, which count under `others`. */
    uint64_t unnamed;

    lc_post_t *spare_posts;
    lc_post_block_t *post_blocks;

    bool recording;
    lc_lines_t actions, events;
    uint64_t outside_recorded; /* how much of `outside` has been written as `compute` actions */
    uint64_t flushed;          /* when the files were last brought up to date */
    lc_task_t flusher;         /* flushes the files during long waits */
    unsigned rounds;           /* how often the progress loop has run `flusher` */
    char prefix[16];           /* the text that begins each action's line: this rank's number and a blank */
    char directory[PATH_MAX];

    int region_depth;
    lc_open_region_t regions[COMM_MAX_REGION_DEPTH];
    lc_counter_t *routes[LC_MOST_ROUTES][LC_ROUTE_USES];
    int counter_count;
    lc_counter_t *counters[COMM_MAX_COUNTERS];
    lc_counter_t others; /* the one counter for all names that couldn't get their own */
};

static inline uint64_t lc_observer_now(const lc_observer_t *observer)
{
    return lc_now() - observer->origin;
}

/* These two, in counters.c, return the counter of a kind and name, and that of a route. `use` is LC_ROUTE_SEND,
 * LC_ROUTE_RECEIVE or LC_ROUTE_COLLECTIVE. A counter is created at its first use. If there are too many, or memory runs
 * out, the observer's `others` is returned instead. */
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

/* These three, in observe.c, time a call that isn't nested in another. lc_call_begins marks its beginning. lc_call_time
 * reads the clock during the call, and returns the time. lc_call_ends ends the call at the last such reading, and adds
 * its whole duration to `counter`. The call appears in the timeline if `is_shown` is set, or if a message left or
 * arrived during it. */
void lc_call_begins(lc_observer_t *observer, lc_verb_t verb);
uint64_t lc_call_time(lc_observer_t *observer);
void lc_call_ends(lc_observer_t *observer, lc_counter_t *counter, bool is_shown);

/* Returns the tag under which a message is recorded, if the user's tag doesn't identify it. SimGrid's format matches
 * messages by ranks and tag alone. So the communicator's context and the values `path` and `pairing`, which must be the
 * same at both ends, are hashed into a tag of 2^30 or more, a range that users' tags are unlikely to reach. */
int lc_derived_tag(const comm_t *comm, uint64_t path, uint64_t pairing);

/* These are in recording.c. lc_recording_open is collective, and creates the directory and the files. The others are
 * local. lc_recording_stop ends the recording early, with a warning if `error` is a nonzero errno value. It and
 * lc_recording_flush do nothing unless `recording` is set. */
int lc_recording_open(lc_observer_t *observer, const char *call, const char *directory);
void lc_recording_flush(lc_observer_t *observer);
void lc_recording_close(lc_observer_t *observer);
void lc_recording_stop(lc_observer_t *observer, int error);

/* Flushes the recording's files if the last flush was over a tenth of a second ago. It also flushes if a write has
 * failed, so that the failure is reported. Don't call it while a line is half written. */
static inline void lc_recording_flush_if_due(lc_observer_t *observer, uint64_t now)
{
    if (observer->recording &&
        (now > observer->flushed + 100 * LC_MILLISECOND || observer->actions.error || observer->events.error))
        lc_recording_flush(observer);
}

/* Begins the line of the action `name`, and returns the actions file. The caller adds the arguments and ends the line.
 * Any time that the application has spent outside the library since the last action is first written as a `compute`
 * action. Call it only while `recording` is set. */
lc_lines_t *lc_record_action(lc_observer_t *observer, const char *name);

/* These record that a send or a receive was started, that it was waited for, and that a receive's message arrived. */
void lc_record_post(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);
void lc_record_wait(lc_observer_t *observer, const lc_record_end_t *end);
void lc_record_arrival(lc_observer_t *observer, const lc_record_end_t *end, uint64_t time);

/* Writes a line of the events file: the letter, the values, and the name unless that is NULL. */
void lc_record_event(lc_observer_t *observer, const char *letter, const int64_t *values, int count, const char *name);

#define LC_RECORD(observer, letter, name, ...)                                                                         \
    lc_record_event(observer, letter, (const int64_t[]){__VA_ARGS__},                                                  \
                    sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t), name)

/* Returns this rank's parent and children in the binomial tree that a broadcast from `root` uses. */
static inline lc_tree_t lc_rank_tree(const comm_t *comm, int root)
{
    lc_tree_t tree;
    lc_find_tree(&(lc_group_t){.count = comm->size, .me = comm->rank}, root, &tree);
    return tree;
}

/* Sends (LC_SEND) or receives (LC_RECV) one of the observer's own messages, and waits for it. The message is neither
 * counted nor recorded. It uses LC_SPACE_EXIT rather than the message space of creations, which may hold messages left
 * over from a creation that some rank never joined. */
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

/* Collective. Measures how far this rank's clock is from that of rank 0, and writes the offset to the recording. */
int lc_align_clocks(lc_observer_t *observer, const char *call);

/* The functions of lc_observer_hooks_t. core/observe.h describes them. */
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
