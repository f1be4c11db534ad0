/* What a new communicator needs to keep its messages apart: a context, which is a number in each message's key, and a
 * channel, which is the backend's own communicator. */
#ifndef LC_CHANNEL_H
#define LC_CHANNEL_H

#include "core/communicator.h"

/* Chooses a context that none of the ranks has used. It is collective over `members` of `comm`, or over all of `comm`
 * if that is NULL, and fails on all if `status` is a failure on any. */
int lc_context_agree(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                     uint32_t *context);

/* Splits comm's channel, right after lc_context_agree among the same ranks (`whole` if they were all). *channel is NULL
 * on all of them if any couldn't have one, and comm_error() then says why. */
int lc_channel_split(comm_t *comm, const char *call, const comm_backend_split_t *how, bool whole,
                     comm_channel_t **channel);

#endif
