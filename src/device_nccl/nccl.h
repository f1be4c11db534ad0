/* Each latcomm communicator gets an NCCL communicator when a plan or a sum first needs one. */
#ifndef LC_DEVICE_NCCL_H
#define LC_DEVICE_NCCL_H

#include "device_nccl/library.h"

typedef struct lc_nccl lc_nccl_t;

static inline lc_nccl_op_t lc_nccl_message(bool is_send, void *buffer, size_t bytes, int peer)
{
    return (lc_nccl_op_t){is_send ? LC_NCCL_SEND : LC_NCCL_RECEIVE, buffer, buffer, bytes, peer};
}

/* Collective. Sets *nccl to the NCCL communicator of `comm`, which the first call creates. If NCCL can't be used, *nccl
 * is NULL on all ranks, and *reason is set to a text that lasts as long as `comm`. */
int lc_nccl_open(comm_t *comm, const char *call, lc_nccl_t **nccl, const char **reason);

/* Destroys the NCCL communicator of `comm`, if there is one. No links may still use it. The call isn't collective, and
 * waits at most five seconds for NCCL. */
void lc_nccl_close(comm_t *comm);

/* Queues the operations on the rank's `nccl_stream` as one group. lc_nccl_connect must already have connected the ranks
 * that they involve. */
int lc_nccl_queue(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count);

/* Works as lc_nccl_queue, for operations whose ranks NCCL may have to connect first. Connecting blocks until the peers
 * queue their matching operations. */
int lc_nccl_connect(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count);

/* Returns how long starting NCCL or connecting may take, in nanoseconds. Both take seconds even when no rank is late,
 * so the result is at least two minutes, however short COMM_TIMEOUT is. */
uint64_t lc_nccl_setup_timeout(const comm_t *comm);

/* Returns the failure for which the NCCL communicator of `comm` was aborted, or COMM_OK if it wasn't aborted. */
int lc_nccl_check(const comm_t *comm, const char *call);

/* lc_nccl_abort aborts the communicator, which ends NCCL's running kernels, and records `status` and the text as the
 * cause. Only its first call has any effect. lc_nccl_look_for_errors aborts the communicator if NCCL reports an
 * asynchronous error. Any thread may call either function, and neither blocks. */
__attribute__((format(printf, 3, 4))) void lc_nccl_abort(lc_nccl_t *nccl, int status, const char *format, ...);
void lc_nccl_look_for_errors(lc_nccl_t *nccl, const char *label);

/* The check that all ranks start their plans and sums in the same order, as NCCL requires. It runs in checking mode,
 * where the data itself is staged and NCCL isn't used. At each start, a rank tells the next rank which plan or sum it
 * has started, and compares that with what the previous rank reports. */
typedef struct lc_order_check lc_order_check_t;

/* Collective. Makes the order check for one plan or sum. With NCCL, creating a plan or a sum queues an operation too,
 * so this call also checks that all ranks have made the same number of starts before it. */
int lc_order_check_create(comm_t *comm, const char *call, const char *label, lc_order_check_t **check);
void lc_order_check_destroy(lc_order_check_t *check);
void lc_order_check_start(lc_order_check_t *check);

/* Returns true exactly once after each lc_order_check_start, as soon as lc_order_check_result can be called. */
bool lc_order_check_ends(lc_order_check_t *check);
int lc_order_check_result(const lc_order_check_t *check, const char *call);

#endif
