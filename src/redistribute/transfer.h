/* A request that moves boxes of sites within and between ranks, with one message for each peer and direction.
 *
 * A planner creates a transfer, adds the boxes, and commits it. The boxes become the same copy jobs that halos run
 * (box/layout.h), so any layout or phase that those know can be moved. Jobs name the user's arrays by their index in a
 * table, and nothing else holds their addresses. */
#ifndef LC_TRANSFER_H
#define LC_TRANSFER_H

#include "box/layout.h"

typedef struct lc_transfer lc_transfer_t;

/* `arrays` may be in host or device memory. Returns NULL if out of memory. */
lc_transfer_t *lc_transfer_create(comm_t *comm, void *const *arrays, int count);

/* Adds a box that goes from one rank to another, of which one or both are this rank. At such an end, the move's
 * `buffer` is an index into the arrays, and the other end is ignored. The boxes of one pair of ranks are added one
 * after another, in the same order on both ranks. Only plain copies may touch device memory. Returns COMM_ERR_MEMORY
 * without a message. */
int lc_transfer_add(lc_transfer_t *transfer, int from_rank, int to_rank, const lc_move_t *move);

/* Collective. Turns the transfer into a request, or frees it. `status` is the outcome of planning on this rank, and
 * `transfer` may be NULL if that is a failure. A failure on any rank is returned on all. */
int lc_transfer_commit(comm_t *comm, const char *call, int status, lc_transfer_t *transfer, comm_request_t **request);

#endif
