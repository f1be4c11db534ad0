/* The messages that a replaying rank has started and not yet seen end. Calls return a library status. */
#ifndef LATCOMM_PENDING_H
#define LATCOMM_PENDING_H

#include "action.h"
#include "buffers.h"

typedef struct replayed_message replayed_message_t;

typedef struct {
    replayed_message_t *first, **end;
    /* Once `count` reaches `limit`, the queue is searched for messages that can be taken out of it. */
    size_t count, limit;
} queue_t;

typedef struct {
    comm_t *comm;
    buffers_t *buffers;
    bool is_dry_run;     /* nothing is sent, and every message is complete when it is first tested */
    size_t largest_send; /* the largest send in the whole trace; no receive needs a larger buffer */
    queue_t waitable;    /* messages from isend and irecv, oldest first, that a wait or a test may still name */
    queue_t detached;    /* sends that go on in the background, and that no wait of the trace will name */
    replayed_message_t *spare;
    uint64_t failed_line; /* the line of the trace that started the message that failed, or 0 */
} pending_t;

void pending_open(pending_t *pending, comm_t *comm, buffers_t *buffers, size_t largest_send, bool is_dry_run);
void pending_close(pending_t *pending);

/* Starts the send or the receive of an action. A blocking send goes on in the background, and a blocking receive is
 * waited for. */
int pending_post(pending_t *pending, const action_t *action, int side, bool blocks, uint64_t line);

/* Wait for, or test, the oldest waitable message with the action's source, destination and tag, if there is one. */
int pending_wait(pending_t *pending, const action_t *action);
int pending_test(pending_t *pending, const action_t *action);

/* Replays the action waitall: it waits for all waitable messages, except that small sends go on in the background. */
int pending_wait_all(pending_t *pending);

/* Waits until no message is left, those in the background included. */
int pending_drain(pending_t *pending);

double seconds_now(void);

#endif
