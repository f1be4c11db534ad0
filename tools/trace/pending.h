/* The messages that a replaying rank has started and not yet seen end. Calls return a library status. */
#ifndef LATCOMM_PENDING_H
#define LATCOMM_PENDING_H

#include "action.h"
#include "buffers.h"

typedef struct transfer transfer_t;

typedef struct {
    transfer_t *first, **end;
    size_t count, limit; /* at the limit, the queue is searched for messages that can leave it */
} queue_t;

typedef struct {
    comm_t *comm;
    buffers_t *buffers;
    bool is_dry_run;     /* nothing is sent, and every message is complete when it is first tested */
    size_t largest_send; /* in the whole trace, so no receive needs more */
    queue_t waitable;    /* from isend and irecv, in order: a wait or a test may name them */
    queue_t detached;    /* sends that no wait will ask for */
    transfer_t *spare;
    uint64_t failed_line; /* of the message that a failure belongs to, or 0 */
} pending_t;

void pending_open(pending_t *pending, comm_t *comm, buffers_t *buffers, size_t largest_send, bool is_dry_run);
void pending_close(pending_t *pending);

/* Starts the send or the receive of an action. A blocking send goes on in the background, and a blocking receive is
 * waited for. */
int pending_post(pending_t *pending, const action_t *action, int side, bool blocks, uint64_t line);

/* Wait for, or test, the oldest waitable message with the action's source, destination and tag, if there is one. */
int pending_wait(pending_t *pending, const action_t *action);
int pending_test(pending_t *pending, const action_t *action);

/* The action waitall. Small sends go on in the background. */
int pending_wait_all(pending_t *pending);

/* Waits until no message is left, those in the background included. */
int pending_drain(pending_t *pending);

double seconds_now(void);

#endif
