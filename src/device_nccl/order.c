/* Checking mode's test that all ranks start the plans and sums that ask for NCCL in the same order. */
#include "bootstrap/agree.h"
#include "core/family.h"
#include "device_nccl/nccl.h"
#include "message/message.h"

#include <stdlib.h>

/* The tag of the check's messages. They share LC_SPACE_BLOCKING with the blocking collectives, which use only the first
 * few tags. */
enum { ORDER_TAG = 200 };

typedef struct {
    uint32_t serial;
    char label[100];
} started_t;

struct lc_order_check {
    started_t mine, theirs;
    lc_message_t send, receive;
    bool is_under_way;
};

/* Returns whether a communicator has all ranks of its family. NCCL needs one order of starts across communicators too.
 * So all such communicators send their checks' messages on the family's first communicator, where starts on different
 * communicators are compared with one another. */
static bool spans_all_ranks(const comm_t *comm)
{
    return comm->size == lc_root(comm)->size;
}

int lc_order_check_create(comm_t *comm, const char *call, const char *label, lc_order_check_t **check)
{
    static const char name[] = "the check of NCCL's order";
    lc_order_check_t *made = *check = calloc(1, sizeof *made);
    lc_gpu_t *gpu = lc_gpu(comm);
    lc_agreed_value_t place = {"the number of plans and sums started so far, which NCCL needs to be equal,", -1,
                               gpu->order_checks_started};
    int status = lc_agree_on(comm, call, made ? COMM_OK : lc_out_of_memory(comm, call), &place, 1);
    if (status != COMM_OK || !made) {
        free(made);
        *check = NULL;
        return status;
    }
    made->mine.serial = spans_all_ranks(comm) ? gpu->order_checks_made++ : comm->lanes_made;
    comm = spans_all_ranks(comm) ? lc_root(comm) : comm;
    lc_append(made->mine.label, sizeof made->mine.label, "%s", label);
    lc_message_init(&made->send, comm, LC_SEND, (comm->rank + 1) % comm->size, LC_SPACE_BLOCKING, ORDER_TAG, name);
    lc_message_init(&made->receive, comm, LC_RECV, (comm->rank + comm->size - 1) % comm->size, LC_SPACE_BLOCKING,
                    ORDER_TAG, name);
    return COMM_OK;
}

void lc_order_check_destroy(lc_order_check_t *check)
{
    if (!check)
        return;
    lc_message_destroy(&check->send);
    lc_message_destroy(&check->receive);
    free(check);
}

void lc_order_check_start(lc_order_check_t *check)
{
    lc_message_start(&check->receive, comm_contiguous(&check->theirs, sizeof check->theirs));
    lc_message_start(&check->send, comm_contiguous(&check->mine, sizeof check->mine));
    check->is_under_way = true;
    lc_gpu(check->send.comm)->order_checks_started += spans_all_ranks(check->send.comm);
}

bool lc_order_check_ends(lc_order_check_t *check)
{
    bool ends = check->is_under_way && lc_message_done(&check->send) && lc_message_done(&check->receive);
    check->is_under_way &= !ends;
    return ends;
}

int lc_order_check_result(const lc_order_check_t *check, const char *call)
{
    COMM_TRY(lc_message_result(&check->send, call));
    COMM_TRY(lc_message_result(&check->receive, call));
    if (check->mine.serial == check->theirs.serial)
        return COMM_OK;
    return lc_fail(
        check->send.comm, COMM_ERR_MISMATCH, call,
        "NCCL needs all ranks to start their plans and sums in one order, but this rank started the %s where "
        "rank %d started another, the %s",
        check->mine.label, check->receive.rank, check->theirs.label);
}
