/* The request type that users start and wait for. Each kind of request has a comm_request_t as its first member, and
 * supplies its functions in an lc_request_class_t. */
#ifndef LC_REQUEST_H
#define LC_REQUEST_H

#include "comm_cuda.h"
#include "core/observe.h"
#include "core/wait.h"
#include "message/message.h"

typedef struct {
    const char *kind; /* the kind's name in errors, such as "send" or "allreduce" */
    int (*start)(comm_request_t *request);
    /* Returns whether the request has completed or failed. It is called after each round of progress, but only while
     * this request is waited for or tested. So a kind that works in several steps must register an lc_task_t, which
     * other waits advance too. */
    bool (*done)(comm_request_t *request);
    /* Returns the request's status. It is called once for each start, after `done` has returned true. */
    int (*finish)(comm_request_t *request, const char *call);
    /* Frees the whole object, started or not. */
    void (*destroy)(comm_request_t *request);

    /* The slots below may be NULL. */
    comm_route_t (*route)(const comm_request_t *request);
    /* Makes `stream` order the request. With `dry_run`, it only checks that this would be possible. */
    int (*set_stream)(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call);
    /* Returns the reason why the request can't be captured in a CUDA graph, or NULL if it can. */
    const char *(*obstacle_to_capture)(const comm_request_t *request);
    /* Returns a failure on the GPU that came to light after the last wait. `frees` says that the request is about to be
     * freed. The function then first waits until no kernel uses the request, and doesn't repeat a failure that some
     * call has already returned. */
    int (*late_failure)(comm_request_t *request, bool frees, const char *call);
} lc_request_class_t;

struct comm_request {
    const lc_request_class_t *class;
    lc_handle_t handle;
    bool started, marked;
    int groups; /* the number of groups that it is a member of */
    lc_watch_t watch;
};

void lc_request_init(comm_request_t *request, const lc_request_class_t *class, comm_t *comm);

/* Returns the status of a request that is done, and marks the request as no longer started. */
int lc_request_finish(comm_request_t *request, const char *call);

/* Returns whether `request` is a group with a member that is started, at any depth of nested groups. */
bool lc_group_has_started_member(const comm_request_t *request);

/* These call the request's `set_stream` and `obstacle_to_capture` slots. They also work for a kind that lacks the slot,
 * and then say that it can't be ordered by a stream, or captured. */
int lc_request_set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call);
const char *lc_request_obstacle_to_capture(const comm_request_t *request);

/* A send or a receive that the user declared. */
typedef struct lc_user_message {
    comm_request_t request;
    comm_buffer_t buffer;
    bool moves; /* false if the peer is COMM_NO_RANK, as it is beyond an open edge of a grid */
    bool defers_delivery;
    bool on_device;
    /* The request is started, but `message` isn't yet. It waits for work on a CUDA stream, or behind an earlier message
     * that does. */
    bool awaits_stream;
    /* A receive's hidden buffer, or NULL: see message/deferred_delivery.h. */
    void *held;
    /* The state that src/device_message keeps for the message. It is NULL until the message involves a GPU. */
    struct lc_device_message *device;
    lc_message_t message;
} lc_user_message_t;

/* Starts self->message for a user's buffer in host memory, with deferred delivery if that is on. */
void lc_user_message_post(lc_user_message_t *self);

typedef struct {
    unsigned flags; /* as for lc_message_init */
    comm_buffer_t buffer;
    int peer; /* may be COMM_NO_RANK */
    int tag;
    const int *displacement; /* the displacement as the sender sees it, or NULL if there is none */
    int ndim;
} lc_message_spec_t;

/* Checks and declares a user's message. */
int lc_declare_message(comm_t *comm, const char *call, const lc_message_spec_t *spec, comm_request_t **request);

#endif
