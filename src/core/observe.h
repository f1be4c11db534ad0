/* The hooks through which the library reports its operations to the observer, the part of src/trace that keeps
 * statistics and recordings. `comm->observer` is NULL unless one of those is switched on. */
#ifndef LC_OBSERVE_H
#define LC_OBSERVE_H

#include "core/communicator.h"

typedef struct lc_observer lc_observer_t;
typedef struct lc_post lc_post_t;
struct lc_message;

/* The kind of call that is being timed. LC_BLOCK is a blocking call, such as a collective. */
typedef enum { LC_START, LC_WAIT, LC_TEST, LC_BLOCK } lc_verb_t;

/* A watch is the observer's record of one request or plan. It collects the sends and receives that are posted from each
 * start to the end of the wait. Initialize it to zeros. */
typedef struct {
    struct lc_counter *counter, *direction;
    lc_post_t *posts, *last_post;
    bool is_started;
    uint64_t outside_before; /* the application's total time outside the library up to the latest start */
} lc_watch_t;

#define LC_OBSERVING(comm) __builtin_expect((comm)->observer != NULL, 0)

/* Evaluates `call` and gives its status, and times it if there is an observer. `call` is a start, wait or test, as
 * `verb` says, of the request or plan that owns `watch`. `name` names its counter. `under_way` is evaluated after the
 * call, and says whether the operation is still in flight. */
#define LC_OBSERVE(comm, watch, name, verb, call, under_way)                                                           \
    (LC_OBSERVING(comm) ? __extension__({                                                                              \
        lc_watch_t *outer = lc_hooks(comm)->enter((comm)->observer, watch, name, verb);                                \
        int observed_status = (call);                                                                                  \
        lc_hooks(comm)->leave((comm)->observer, outer, verb, under_way);                                               \
        observed_status;                                                                                               \
    })                                                                                                                 \
                        : (call))

/* Remembers which plan or collective a set of lanes or messages works for, so that their traffic is counted under it.
 * The call in progress can't tell that, because a later stage may be sent while the program waits for something
 * else. */
typedef struct {
    lc_watch_t *watch;
} lc_sender_t;

/* The observer's record of one lane: the counter that its messages are added to, and the tag under which they are
 * recorded. Initialize it to zeros. The observer fills it in at the lane's first message. */
typedef struct {
    struct lc_counter *direction;
    int tag;
    lc_post_t *post; /* the record of the message that is under way, or NULL */
} lc_track_t;

/* The observer's hooks. This table is the first member of lc_observer_t, which is how lc_hooks finds it. */
typedef struct {
    /* Called before and after a start, wait or test. If that call is nested in another, `enter` returns the outer
     * call's watch, and otherwise NULL. Pass the result to `leave` as `outer`. */
    lc_watch_t *(*enter)(lc_observer_t *observer, lc_watch_t *watch, const char *name, lc_verb_t verb);
    void (*leave)(lc_observer_t *observer, lc_watch_t *outer, lc_verb_t verb, bool under_way);

    /* Called when a message has been started. `message` is for a message of the user's, and `step` for one of a
     * declared collective. */
    void (*message)(const struct lc_message *message);
    void (*step)(lc_sender_t *sender, const struct lc_message *message, size_t bytes);

    /* `lane` is called when a send or receive of `bytes` bytes is posted on a lane, and `lane_done` when it is
     * complete. `pairing` identifies the lane: both ends pass the same value, and no other lane between those two ranks
     * has it. */
    void (*lane)(lc_sender_t *sender, lc_track_t *track, const struct lc_message *message, const char *direction,
                 uint64_t pairing, size_t bytes);
    void (*lane_done)(lc_observer_t *observer, const lc_sender_t *sender, lc_track_t *track);

    /* Called before and after a blocking collective. `status` is the collective's result, and `collective_end` returns
     * it unchanged. `what` is known to be valid only if `status` is COMM_OK. */
    void (*collective_begin)(lc_observer_t *observer, const char *name);
    int (*collective_end)(comm_t *comm, const char *name, const comm_collective_t *what, size_t element_bytes,
                          int status);

    /* Calls the user's idle hook from a wait, and returns the hook's result. If other threads call the library
     * meanwhile, their calls are timed separately from that wait. */
    bool (*idle)(lc_observer_t *observer, comm_idle_hook_t hook, double idle_seconds, void *arg);
} lc_observer_hooks_t;

static inline const lc_observer_hooks_t *lc_hooks(const comm_t *comm)
{
    return (const void *)comm->observer;
}

#endif
