/* The request type that users start and wait for. Each kind embeds it first and supplies a class. */
#ifndef LC_REQUEST_H
#define LC_REQUEST_H

#include "core/observe.h"
#include "core/wait.h"

typedef struct {
    const char *kind; /* "send", "allreduce" */
    int (*start)(comm_request_t *request);
    /* Whether it is over, well or badly. Called after each round of progress while someone waits for it. A kind with
     * steps to take registers an lc_task_t, so that other waits advance it too. */
    bool (*done)(comm_request_t *request);
    /* The outcome, once per start, after `done`. */
    int (*finish)(comm_request_t *request, const char *call);
    /* Frees the whole object, started or not. */
    void (*destroy)(comm_request_t *request);
} lc_request_class_t;

struct comm_request {
    const lc_request_class_t *class;
    lc_handle_t handle;
    bool started, marked;
    int groups; /* that hold it */
    lc_watch_t watch;
};

void lc_request_init(comm_request_t *request, const lc_request_class_t *class, comm_t *comm);

/* Takes the outcome of a request that is done. */
int lc_request_finish(comm_request_t *request, const char *call);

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
