/* Where the library tells src/trace what it does, through a table that src/trace registers. `comm->observer` is NULL
 * unless something counts or records. */
#ifndef LC_OBSERVE_H
#define LC_OBSERVE_H

#include "core/communicator.h"

typedef struct lc_observer lc_observer_t;
typedef struct lc_post lc_post_t;
struct lc_message;

typedef enum { LC_START, LC_WAIT, LC_TEST, LC_BLOCK } lc_verb_t;

/* Follows one request or plan from each start to the end of its wait. Zero at first. */
typedef struct {
    struct lc_counter *counter, *direction;
    lc_post_t *posts, *last_post;
    bool is_started;
    uint64_t outside_before; /* the application's total time outside the library, at the moment of the start */
} lc_watch_t;

#define LC_OBSERVING(comm) __builtin_expect((comm)->observer != NULL, 0)

/* Evaluates `call`, which is a start, wait or test of the request or plan that `watch` follows, and times it. The
 * result is the call's status. `under_way` is evaluated after the call. */
#define LC_OBSERVE(comm, watch, name, verb, call, under_way)                                                           \
    (LC_OBSERVING(comm) ? __extension__({                                                                              \
        lc_watch_t *outer = lc_hooks(comm)->enter((comm)->observer, watch, name, verb);                                \
        int observed_status = (call);                                                                                  \
        lc_hooks(comm)->leave((comm)->observer, outer, verb, under_way);                                               \
        observed_status;                                                                                               \
    })                                                                                                                 \
                        : (call))

/* Names the operation that a plan's lanes, or a collective's messages, are counted under. The current call can't tell
 * that, because a later stage may be sent during the wait for something else. */
typedef struct {
    lc_watch_t *watch;
} lc_sender_t;

/* What a lane's messages are counted under. Zero at first; the observer works it out once. */
typedef struct {
    struct lc_counter *direction;
    int tag;
    lc_post_t *post; /* while a message is under way */
} lc_track_t;

/* The observer's functions. This table is its first member. */
typedef struct {
    /* Around a start, wait or test. `enter` returns the watch of the call that this one is part of, or NULL. */
    lc_watch_t *(*enter)(lc_observer_t *observer, lc_watch_t *watch, const char *name, lc_verb_t verb);
    void (*leave)(lc_observer_t *observer, lc_watch_t *outer, lc_verb_t verb, bool under_way);

    /* A message has been started: the first hook is for a user's, and the second for one of a declared collective. */
    void (*message)(const struct lc_message *message);
    void (*step)(lc_sender_t *sender, const struct lc_message *message, size_t bytes);

    /* `bytes` were posted on a lane. `pairing` is the same on its two ends, and differs between two ranks' lanes. */
    void (*lane)(lc_sender_t *sender, lc_track_t *track, const struct lc_message *message, const char *direction,
                 uint64_t pairing, size_t bytes);
    void (*lane_done)(lc_observer_t *observer, const lc_sender_t *sender, lc_track_t *track);

    /* Around a blocking collective. `what` has been checked, unless `status` is a failure, which is passed on. */
    void (*collective_begin)(lc_observer_t *observer, const char *name);
    int (*collective_end)(comm_t *comm, const char *name, const comm_collective_t *what, size_t element_bytes,
                          int status);

    /* Calls the user's idle hook. Calls that other threads make meanwhile are timed apart from the waiting one. */
    bool (*idle)(lc_observer_t *observer, comm_idle_hook_t hook, double idle_seconds, void *arg);
} lc_observer_hooks_t;

static inline const lc_observer_hooks_t *lc_hooks(const comm_t *comm)
{
    return (const void *)comm->observer;
}

#endif
