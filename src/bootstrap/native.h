/* The backend's own collectives, among some of a communicator's ranks. */
#ifndef LC_NATIVE_H
#define LC_NATIVE_H

#include "core/communicator.h"

/* Makes a channel on which the `count` ranks in `members` can run the backend's collectives. It is collective over all
 * of `comm`, and all ranks pass the same `members`. *channel is NULL on ranks that aren't members, and on all ranks if
 * the backend has no collectives or can't make the channel. */
int lc_native_open(comm_t *comm, const char *call, const int *members, int count, comm_channel_t **channel);
void lc_native_close(comm_t *comm, comm_channel_t *channel);

/* Runs one of the backend's collectives to its end, making progress meanwhile. Ranks in `what` are indices into the
 * `members` that were given to lc_native_open. */
int lc_native_run(comm_t *comm, const char *call, comm_channel_t *channel, const comm_backend_collective_t *what);

#endif
