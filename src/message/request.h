/* The request type that users start and wait for. Each kind embeds it first and supplies a class. */
#ifndef LC_REQUEST_H
#define LC_REQUEST_H

#include "comm_cuda.h"
#include "core/observe.h"
#include "core/wait.h"
#include "message/message.h"

typedef struct {
    const char *kind; /* "send", "allreduce" */
    int (*start)(comm_request_t *request);
    /* Whether the request has completed or failed. It is called after each round of progress while someone waits for
     * the request. A kind with steps to take registers an lc_task_t, so that other waits advance it too. */
    bool (*done)(comm_request_t *request);
    /* The outcome, once per start, after `done`. */
    int (*finish)(comm_request_t *request, const char *call);
    /* Frees the whole object, started or not. */
    void (*destroy)(comm_request_t *request);

    /* The slots below may be NULL. */
    comm_route_t (*route)(const comm_request_t *request);
    /* With `dry_run`, it only checks that the request could be ordered by a stream. */
    int (*set_stream)(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call);
    /* Why it can't be captured in a CUDA graph, or NULL if it can. */
    const char *(*obstacle_to_capture)(const comm_request_t *request);
    /* Returns a failure on the GPU that came to light after the last wait. With `frees`, it first waits until no kernel
     * uses the request, and leaves out a failure that some call has already returned. */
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

/* Takes the outcome of a request that is done. */
int lc_request_finish(comm_request_t *request, const char *call);

/* False for a request that is no group. */
bool lc_group_has_started_member(const comm_request_t *request);

/* As the slots of these names, for any request. */
int lc_request_set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call);
const char *lc_request_obstacle_to_capture(const comm_request_t *request);

/* A send or a receive that the user declared. */
typedef struct lc_user_message {
    comm_request_t request;
    comm_buffer_t buffer;
    bool moves; /* false beyond an open edge */
    bool defers_delivery;
    bool on_device;
    bool awaits_stream; /* it is started, but `message` isn't yet: a CUDA stream, or an earlier message, comes first */
    void *held;
    struct lc_device_message *device; /* belongs to src/device; NULL until it has to do with a GPU */
    lc_message_t message;
} lc_user_message_t;

/* Starts `message` on the user's own buffer, which is host memory. */
void lc_user_message_post(lc_user_message_t *self);

typedef struct {
    unsigned flags; /* as for lc_message_init */
    comm_buffer_t buffer;
    int peer; /* may be COMM_NO_RANK */
    int tag;
    const int *displacement; /* the sender's; NULL if none */
    int ndim;
} lc_message_spec_t;

/* Checks and declares a user's message. */
int lc_declare_message(comm_t *comm, const char *call, const lc_message_spec_t *spec, comm_request_t **request);

#endif
