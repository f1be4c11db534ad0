/* What a new communicator needs to keep its messages apart: a context, which is a number in each message's key, and a
 * channel, which is the backend's own communicator. */
#ifndef LC_CHANNEL_H
#define LC_CHANNEL_H

#include "core/communicator.h"

/* Chooses a context that none of the participating ranks has used. It is collective over the `count` ranks in
 * `members`, among which this rank is at `index`, or over all of `comm` if `members` is NULL. It fails on all of them
 * if `status` is a failure on any. */
int lc_context_agree(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                     uint32_t *context);

/* Makes a new channel by splitting that of `comm`. Call it right after lc_context_agree, on the same ranks, and set
 * `whole` if those are all ranks of `comm`. If any rank can't get a channel, the call still returns COMM_OK, but
 * *channel is NULL on all of them and comm_error() says why. */
int lc_channel_split(comm_t *comm, const char *call, const comm_backend_split_t *how, bool whole,
                     comm_channel_t **channel);

#endif
