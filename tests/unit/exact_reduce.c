/* Exact reductions in set-ups that the conformance runner doesn't control. */
#include "conformance.h"
#include "exact/limbs.h"
#include "message/message.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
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

static int disagree_across_hosts(comm_t *comm, void *arg)
{
    comm_exact_t sums[3] = {0};
    int status = comm_exact_allreduce(comm, sums, comm_rank(comm) == 2 ? 3 : 1);
    ((bool *)arg)[comm_rank(comm)] = status == COMM_ERR_MISMATCH && strstr(comm_error(), "the same on all ranks");
    return COMM_OK;
}

Test(exact_reduce, unequal_counts_are_named_on_every_host)
{
    bool named[RANKS] = {false};
    cr_assert_eq(run(disagree_across_hosts, 1, named), 0);
    for (int rank = 0; rank < RANKS; rank++)
        cr_assert(named[rank], "rank %d", rank);
}

/* Every rank's sums have a random number of digits. Plain sums in between use the same shared memory. */
static int sum_any_widths(comm_t *comm, void *arg)
{
    enum { MOST = 130 };
    static const size_t counts[] = {1, 1, 1, 1, 1, 2, 15, MOST};
    comm_exact_t *sums = conformance_allocate(comm, 2 * sizeof *sums * MOST), *serial = sums + MOST;
    uint64_t random = 11;
    for (int round = 0; round < *(int *)arg; round++) {
        size_t count = counts[round % 8];
        memset(sums, 0, 2 * sizeof *sums * MOST);
        for (size_t i = 0; i < count * (size_t)comm_size(comm); i++) {
            double terms[] = {(double)(int64_t)next_random(&random), 0};
            terms[1] = ldexp(terms[0], -random_below(&random, round % 3 ? 200 : 1100));
            OK(comm_exact_add_array(&serial[i % count], terms, 2));
            if (i / count == (size_t)comm_rank(comm))
                OK(comm_exact_add_array(&sums[i % count], terms, 2));
        }
        OK(comm_exact_allreduce(comm, sums, count));
        for (size_t i = 0; i < count; i++) {
            lc_exact_carry(&sums[i]);
            lc_exact_carry(&serial[i]);
            CHECK(memcmp(&sums[i], &serial[i], sizeof *sums) == 0, "round %d, sum %zu", round, i);
        }
        double plain = round;
        if (random_below(&random, 2)) {
            OK(comm_allreduce(comm, &plain, 1, COMM_DOUBLE, COMM_SUM));
            CHECK(plain == round * comm_size(comm), "round %d: %g", round, plain);
        }
    }
    free(sums);
    return COMM_OK;
}

Test(exact_reduce, every_digit_arrives_on_any_hosts, .timeout = 120)
{
    static const int shapes[][3] = {{2, 2, 800}, {2, 1, 24}, {7, 2, 24}, {19, 19, 24}, {39, 18, 16}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        cr_assert_eq(comm_run(NULL, NULL,
                              &COMM_OPTIONS(.backend = comm_backend_single(), .ranks = shapes[i][0],
                                            .ranks_per_host = shapes[i][1]),
                              sum_any_widths, (void *)&shapes[i][2]),
                     0);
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
