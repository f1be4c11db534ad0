/* The messages that ranks exchange while they create a grid, a plan, a split or the like. */
#ifndef LC_SETUP_H
#define LC_SETUP_H

#include "message/message.h"

/* As lc_message_start and lc_message_wait. A rank that can't send can't tell the others that it failed, so these try
 * again for a while when memory is short. A wait that fails leaves the ranks a message out of step, and all later
 * creations on the communicator are then refused. */
void lc_setup_start(lc_message_t *message, comm_buffer_t buffer);
int lc_setup_wait(lc_message_t *message, const char *call);

typedef struct {
    unsigned direction; /* LC_SEND or LC_RECV */
    int rank;
    comm_buffer_t buffer;
} lc_setup_message_t;

enum { LC_MOST_SETUP_MESSAGES = 4 };

/* Starts all the messages, and waits for them. */
int lc_setup_run(comm_t *comm, const char *call, lc_space_t space, const lc_setup_message_t *messages, int count);

/* Runs one blocking send or receive, in the message space LC_SPACE_SETUP. */
int lc_setup_move(comm_t *comm, const char *call, unsigned direction, int rank, void *data, size_t bytes);

#endif
