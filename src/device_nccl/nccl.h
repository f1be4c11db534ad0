/* Each latcomm communicator gets an NCCL communicator when a plan or a sum first needs one. */
#ifndef LC_DEVICE_NCCL_H
#define LC_DEVICE_NCCL_H

#include "device_nccl/library.h"

typedef struct lc_nccl lc_nccl_t;

static inline lc_nccl_op_t lc_nccl_message(bool is_send, void *buffer, size_t bytes, int peer)
{
    return (lc_nccl_op_t){is_send ? LC_NCCL_SEND : LC_NCCL_RECEIVE, buffer, buffer, bytes, peer};
}

/* Collective. Where NCCL can't be used, all ranks get NULL and a reason that lasts as long as `comm`. */
int lc_nccl_open(comm_t *comm, const char *call, lc_nccl_t **nccl, const char **reason);

/* Local. Destroys the NCCL communicator, which no links may still use. It waits at most five seconds for NCCL. */
void lc_nccl_close(comm_t *comm);

/* Queues the operations on the rank's `nccl_stream` as one group. Their connections must exist. */
int lc_nccl_queue(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count);

/* The same for operations that may have to connect first, which blocks until the peers do so too. */
int lc_nccl_connect(comm_t *comm, const char *call, const lc_nccl_op_t *ops, int count);

/* In nanoseconds. Starting NCCL and connecting take seconds even when all ranks are there, so this is longer than a
 * short COMM_TIMEOUT. */
uint64_t lc_nccl_setup_timeout(const comm_t *comm);

/* Returns the failure for which the communicator was aborted, if it was. */
int lc_nccl_check(const comm_t *comm, const char *call);

/* Any thread may call the next two, and neither blocks. Aborting ends NCCL's kernels, and only the first cause is kept.
 * The second function aborts if NCCL has an asynchronous error. */
__attribute__((format(printf, 3, 4))) void lc_nccl_abort(lc_nccl_t *nccl, int status, const char *format, ...);
void lc_nccl_look_for_errors(lc_nccl_t *nccl, const char *label);

/* Checking mode stages everything, but still checks that all ranks start their plans and sums in the one order that
 * NCCL would need. At each start a rank tells the next rank what it started, and compares with the previous one's. */
typedef struct lc_order_check lc_order_check_t;

/* Collective. Making a plan or a sum queues an operation on NCCL too, so this checks its place in the order. */
int lc_order_check_create(comm_t *comm, const char *call, const char *label, lc_order_check_t **check);
void lc_order_check_destroy(lc_order_check_t *check);
void lc_order_check_start(lc_order_check_t *check);

/* Returns true exactly once after each start, as soon as the result is ready. */
bool lc_order_check_ends(lc_order_check_t *check);
int lc_order_check_result(const lc_order_check_t *check, const char *call);

#endif
