/* Exact reductions in set-ups that the conformance runner doesn't control. */
#include "conformance.h"
#include "message/message.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum { RANKS = 4, SUMS = 8 };

static int run(comm_main_t rank_main, int ranks_per_host, void *arg)
{
    return comm_run(NULL, NULL,
                    &COMM_OPTIONS(.backend = comm_backend_single(), .ranks = RANKS, .shm = COMM_ON, .verify = COMM_OFF,
                                  .ranks_per_host = ranks_per_host),
                    rank_main, arg);
}

static int count_messages(comm_t *comm, void *arg)
{
    uint64_t *sent = ((uint64_t(*)[2])arg)[comm_rank(comm)];
    comm_exact_t sums[SUMS] = {0};
    for (int i = 0; i < 2; i++) {
        uint64_t before = lc_messages_off_host(comm);
        COMM_TRY(comm_exact_allreduce(comm, sums, i == 0 ? 1 : SUMS));
        sent[i] = lc_messages_off_host(comm) - before;
    }
    return COMM_OK;
}

Test(exact_reduce, several_sums_take_as_many_messages_as_one)
{
    uint64_t sent[RANKS][2] = {{0}};
    cr_assert_eq(run(count_messages, 1, sent), 0);
    for (int rank = 0; rank < RANKS; rank++) {
        cr_assert_gt(sent[rank][0], 0);
        cr_assert_eq(sent[rank][1], sent[rank][0]);
    }
}

static int disagree(comm_t *comm, void *arg)
{
    comm_exact_t sums[3] = {0};
    int status = comm_exact_allreduce(comm, sums, comm_rank(comm) == 2 ? 3 : 1);
    const char *text = comm_rank(comm) == 2 ? "count is 3 here and 1 on rank 0" : "count is 1 here and 3 on rank 2";
    ((bool *)arg)[comm_rank(comm)] = status == COMM_ERR_MISMATCH && strstr(comm_error(), text);
    return COMM_OK;
}

Test(exact_reduce, unequal_counts_are_named_on_every_rank_of_a_host)
{
    bool named[RANKS] = {false};
    cr_assert_eq(run(disagree, RANKS, named), 0);
    for (int rank = 0; rank < RANKS; rank++)
        cr_assert(named[rank], "rank %d", rank);
}

Test(exact_reduce, refuses_a_sum_that_was_never_cleared)
{
    comm_t *comm;
    comm_exact_t dirty, clean = {0};
    memset(&dirty, 0x5a, sizeof dirty);
    OK(comm_init(NULL, NULL, NULL, &comm));
    FAILS(comm_exact_add(&dirty, 1), COMM_ERR_ARGUMENT, "sum was never cleared");
    FAILS(comm_exact_add_array(&dirty, &(double){1}, 1), COMM_ERR_ARGUMENT, "sum was never cleared");
    FAILS(comm_exact_merge(&clean, &dirty), COMM_ERR_ARGUMENT, "other was never cleared");
    FAILS(comm_exact_allreduce(comm, &dirty, 1), COMM_ERR_ARGUMENT, "never cleared");
    comm_request_t *request;
    OK(comm_declare_exact_allreduce(comm, &dirty, 1, &request));
    FAILS(comm_start(request), COMM_ERR_ARGUMENT, "never cleared");
    OK(comm_request_free(request));
    cr_assert(isnan(comm_exact_double(&dirty)));
    OK(comm_finalize(comm));
}
