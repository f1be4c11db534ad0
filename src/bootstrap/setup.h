/* The messages that ranks exchange while they create a grid, a plan, a split or the like. */
#ifndef LC_SETUP_H
#define LC_SETUP_H

#include "message/message.h"

/* As lc_message_start and lc_message_wait, but they try again a few times when memory is short, because a rank that
 * can't send can't tell the others that it failed. After a wait fails, the ranks may disagree on which message comes
 * next, so all later creations on the communicator are refused. */
void lc_setup_start(lc_message_t *message, comm_buffer_t buffer);
int lc_setup_wait(lc_message_t *message, const char *call);

typedef struct {
    unsigned direction; /* LC_SEND or LC_RECV */
    int rank;
    comm_buffer_t buffer;
} lc_setup_message_t;

enum { LC_MOST_SETUP_MESSAGES = 4 };

/* Starts `count` messages, at most LC_MOST_SETUP_MESSAGES, and waits for them all. They match only messages of the same
 * `space`. */
int lc_setup_run(comm_t *comm, const char *call, lc_space_t space, const lc_setup_message_t *messages, int count);

/* Runs one blocking send or receive, in the message space LC_SPACE_SETUP. */
int lc_setup_move(comm_t *comm, const char *call, unsigned direction, int rank, void *data, size_t bytes);

#endif
