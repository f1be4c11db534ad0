/* check_faulty damage|slow|strict|lose: `latcomm check` on four thread ranks, of which rank 2 has a bad wire. */
#include "check/check.h"
#include "comm_backend.h"

#include <string.h>
#include <time.h>

enum { DAMAGED_BYTES = 20000, TIMED_BYTES = 2048 };

static const char *fault;
static _Thread_local bool is_bad_rank;
static _Thread_local comm_transfer_t *send_to_rank_3;

static int declare(comm_channel_t *channel, bool is_send, int peer, int tag, comm_transfer_t **transfer)
{
    COMM_TRY(comm_backend_single()->declare(channel, is_send, peer, tag, transfer));
    if (tag && is_bad_rank && is_send && peer == 3)
        send_to_rank_3 = *transfer;
    else if (send_to_rank_3 == *transfer)
        send_to_rank_3 = NULL;
    return COMM_OK;
}

static int start(comm_transfer_t *transfer, void *data, size_t bytes)
{
    if (transfer == send_to_rank_3 && bytes == DAMAGED_BYTES && strcmp(fault, "lose") == 0)
        return COMM_OK;
    if (transfer == send_to_rank_3 && bytes == DAMAGED_BYTES && strcmp(fault, "damage") == 0)
        ((char *)data)[999] ^= 4;
    if (transfer == send_to_rank_3 && bytes == TIMED_BYTES && *fault == 's')
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    return comm_backend_single()->start(transfer, data, bytes);
}

static int run_rank(comm_t *comm, void *options)
{
    is_bad_rank = comm_rank(comm) == 2;
    return check_job(comm, options);
}

int main(int argc, char **argv)
{
    fault = argv[argc - 1];
    comm_backend_t backend = *comm_backend_single();
    backend.declare = declare;
    backend.start = start;
    check_options_t options = {
        .dims = {1, 1, 1, 4}, .bytes = TIMED_BYTES, .slow_factor = 4, .strict = strcmp(fault, "strict") == 0};
    return comm_run(NULL, NULL, &COMM_OPTIONS(.backend = &backend, .ranks = 4, .shm = COMM_OFF), run_rank, &options);
}
