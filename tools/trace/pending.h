/* The messages that a replaying rank has started and not yet seen end. Calls return a library status. */
#ifndef LATCOMM_PENDING_H
#define LATCOMM_PENDING_H

#include "action.h"

typedef struct transfer transfer_t;

typedef struct {
    transfer_t *first, **end;
    size_t count, limit;
} queue_t;

typedef struct {
    comm_t *comm;
    char *outgoing; /* all sends read it */
    size_t largest_send;
    queue_t named;    /* by isend and irecv, for their waits */
    queue_t detached; /* sends that no wait will ask for */
    transfer_t *spare;
    uint64_t failed_line; /* of the message that a failure belongs to, or 0 */
} pending_t;

int pending_open(pending_t *pending, comm_t *comm, size_t largest_send);
void pending_close(pending_t *pending);

/* One side of an action. A blocking send goes on in the background, and a blocking receive is waited for. */
int pending_post(pending_t *pending, const action_t *action, int side, bool blocks, uint64_t line);

/* Of the oldest named message with the action's source, destination and tag, if there is one. */
int pending_wait(pending_t *pending, const action_t *action);
int pending_test(pending_t *pending, const action_t *action);

int pending_wait_named(pending_t *pending);
int pending_drain(pending_t *pending);

double seconds_now(void);

/* Zeroed memory, or NULL with comm_error() set. */
void *allocate(size_t bytes);

#endif
