/* Where the library tells src/trace what it does. `comm->observer` is NULL unless something counts or records. */
#ifndef LC_OBSERVE_H
#define LC_OBSERVE_H

#include "message/message.h"

typedef struct lc_observer lc_observer_t;
typedef struct lc_post lc_post_t;

typedef enum { LC_START, LC_WAIT, LC_TEST, LC_BLOCK } lc_verb_t;

/* Follows one request or plan from each start to the end of its wait. Zero at first. */
typedef struct {
    struct lc_counter *counter, *direction;
    lc_post_t *posts, *last_post;
    bool is_started;
    uint64_t outside_before; /* the application's time outside the library, up to the start */
} lc_watch_t;

#define LC_OBSERVING(comm) __builtin_expect((comm)->observer != NULL, 0)

/* The status of `call`, a start, wait or test of what `watch` follows. `under_way` is evaluated after it. */
#define LC_OBSERVE(comm, watch, name, verb, call, under_way)                                                           \
    (LC_OBSERVING(comm) ? __extension__({                                                                              \
        lc_watch_t *outer = lc_observe_enter((comm)->observer, watch, name, verb);                                     \
        int observed_status = (call);                                                                                  \
        lc_observe_leave((comm)->observer, outer, verb, under_way);                                                    \
        observed_status;                                                                                               \
    })                                                                                                                 \
                        : (call))

/* Returns the watch of the call that this one is part of, or NULL. */
lc_watch_t *lc_observe_enter(lc_observer_t *observer, lc_watch_t *watch, const char *name, lc_verb_t verb);
void lc_observe_leave(lc_observer_t *observer, lc_watch_t *outer, lc_verb_t verb, bool under_way);

/* What sends on behalf of a request or a plan: lanes, or a schedule. Later stages are sent from others' waits. */
typedef struct {
    lc_watch_t *watch;
} lc_sender_t;

/* A message's labels. Zero at first; they are worked out once. */
typedef struct {
    struct lc_counter *direction;
    int tag;
    lc_post_t *post; /* while it is under way */
} lc_track_t;

/* A user's message has been started. */
void lc_observe_message(const lc_message_t *message);

/* A message of a declared collective. */
void lc_observe_step(lc_sender_t *sender, const lc_message_t *message, size_t bytes);

/* `bytes` were posted on a lane. `pairing` is the same on its two ends, and differs between the lanes of two ranks. */
void lc_observe_lane(lc_sender_t *sender, lc_track_t *track, const lc_message_t *message, const char *direction,
                     uint64_t pairing, size_t bytes);
void lc_observe_lane_done(lc_observer_t *observer, const lc_sender_t *sender, lc_track_t *track);

/* Around a blocking collective. `what` has been checked, unless `status` is a failure. */
void lc_observe_collective_begin(lc_observer_t *observer, const char *name);
int lc_observe_collective_end(comm_t *comm, const char *name, const comm_collective_t *what, size_t element_bytes,
                              int status);

/* Calls the hook with the current call set aside, so that other threads' calls don't count as parts of it. */
bool lc_observe_idle_hook(lc_observer_t *observer, comm_idle_hook_t hook, double idle_seconds, void *arg);

/* Writes out what is buffered, before the job is ended by force. */
void lc_observe_abort(lc_observer_t *observer);

#endif
