/* comm_run and comm_init on thread ranks. */
#include "backends.h"
#include "footprint.h"
#include "traffic.h"

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdlib.h>

TestSuite(lifecycle, .timeout = 100);

static void count_line(const char *line, void *count)
{
    (void)line;
    ++*(atomic_int *)count;
}

static int sum_and_pass(comm_t *comm, void *calls)
{
    int32_t sum = comm_rank(comm);
    COMM_TRY(comm_allreduce(comm, &sum, 1, COMM_INT32, COMM_SUM));
    CHECK(2 * sum == comm_size(comm) * (comm_size(comm) - 1), "the sum is %d", sum);
    CHECK(pass_round(comm, comm_rank(comm), 0) == previous_rank(comm), "a message went astray");
    ++*(atomic_int *)calls;
    return 0;
}

Test(lifecycle, runs_256_ranks_on_each_route)
{
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++) {
        atomic_int calls = 0;
        cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 256, .shm = shm), sum_and_pass, &calls), 0);
        cr_assert_eq(calls, 256);
    }
}

Test(lifecycle, runs_one_rank_without_options)
{
    atomic_int calls = 0;
    cr_assert_eq(comm_run(NULL, NULL, NULL, sum_and_pass, &calls), 0);
    cr_assert_eq(calls, 1);
}

Test(lifecycle, refuses_a_bad_run_with_one_line)
{
    static const int counts[] = {-1, COMM_MAX_THREAD_RANKS + 1, 2};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        atomic_int lines = 0;
        comm_options_t options = COMM_OPTIONS(.ranks = counts[i], .log = count_line, .log_arg = &lines);
        cr_assert_eq(comm_run(NULL, NULL, &options, counts[i] == 2 ? NULL : sum_and_pass, NULL), 1);
        cr_assert_eq(lines, 1);
        cr_assert(counts[i] == 2 || error_names(counts[i]), "%s", comm_error());
    }
}

static int fail_on_rank_2(comm_t *comm, void *arg)
{
    int code = *(int *)arg;
    if (comm_rank(comm) != 2)
        return comm_barrier(comm);
    return code == COMM_ERR_STATE ? comm_fail(code, "no convergence after %d iterations", 9) : code;
}

Test(lifecycle, the_first_failure_is_left_in_comm_error)
{
    static const struct {
        int returned, exit_code, lines;
        const char *error;
    } cases[] = {{COMM_ERR_STATE, 1, 1, "no convergence after 9 iterations"},
                 {-1, 1, 1, "comm_run: rank 2 returned -1"},
                 {3, 3, 0, "comm_run: rank 2 returned 3"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        atomic_int lines = 0;
        comm_options_t options = COMM_OPTIONS(.ranks = 3, .log = count_line, .log_arg = &lines);
        cr_assert_eq(comm_run(NULL, NULL, &options, fail_on_rank_2, (void *)&cases[i].returned), cases[i].exit_code);
        cr_assert_str_eq(comm_error(), cases[i].error);
        cr_assert_eq(lines, cases[i].lines);
    }
}

Test(lifecycle, warns_of_a_launcher_unless_threads_were_asked_for)
{
    setenv("PMI_SIZE", "2", 1);
    for (int asked = 0; asked < 2; asked++) {
        atomic_int lines = 0, calls = 0;
        comm_options_t options = COMM_OPTIONS(.ranks = 3, .backend = asked ? comm_backend_single() : NULL,
                                              .log = count_line, .log_arg = &lines);
        cr_assert_eq(comm_run(NULL, NULL, &options, sum_and_pass, &calls), 0);
        cr_assert_eq(lines, !asked);
    }
}

Test(lifecycle, two_families_from_init_are_independent)
{
    comm_t *first;
    comm_t *second;
    cr_assert_eq(comm_init(NULL, NULL, NULL, &first), COMM_OK);
    cr_assert_eq(comm_init(NULL, NULL, NULL, &second), COMM_OK);
    cr_assert_eq(comm_size(first), 1);
    cr_assert_str_eq(comm_backend_name(first), "single");
    cr_assert_eq(comm_finalize(first), COMM_OK);
    cr_assert_eq(pass_round(second, 8, 0), 8);
    cr_assert_eq(comm_finalize(second), COMM_OK);
    cr_assert_eq(comm_init(NULL, NULL, NULL, NULL), COMM_ERR_ARGUMENT);
}

static int open_with_token(const comm_backend_open_t *how, comm_channel_t **channel, comm_backend_limits_t *limits)
{
    cr_assert_str_eq(how->native, "token");
    return comm_backend_single()->open(how, channel, limits);
}

Test(lifecycle, a_user_s_backend_adopts_and_exports)
{
    comm_backend_t backend = *comm_backend_single();
    backend.open = open_with_token;
    comm_t *comm;
    comm_channel_t *channel = NULL;
    cr_assert_eq(comm_backend_adopt(&backend, "token", NULL, &comm), COMM_OK, "%s", comm_error());
    FAILS(comm_backend_export(comm, comm_backend_single(), &channel), COMM_ERR_UNSUPPORTED, "runs on");
    OK(comm_backend_export(comm, &backend, &channel));
    cr_assert_not_null(channel);
    backend.close(channel);
    OK(comm_finalize(comm));
}

typedef struct {
    int code; /* that rank 1 returns at once */
    atomic_int told;
} departure_t;

/* Rank 0 waits for a message of rank 1, and the others in a barrier that lacks both. */
static int outlive_rank_1(comm_t *comm, void *arg)
{
    departure_t *departure = arg;
    if (comm_rank(comm) == 1)
        return departure->code;
    int status =
        comm_rank(comm) == 0 ? comm_wait(started_recv(comm, comm_contiguous(NULL, 0), 1, 0)) : comm_barrier(comm);
    departure->told += status == COMM_ERR_PEER;
    return departure->code ? 99 : 0;
}

Test(lifecycle, a_rank_that_fails_or_returns_early_ends_the_waits)
{
    for (int variant = 0; variant < 8; variant++) {
        atomic_int lines = 0;
        departure_t departure = {.code = variant & 1 ? 7 : 0};
        comm_options_t options =
            COMM_OPTIONS(.ranks = 5, .shm = variant & 2 ? COMM_OFF : COMM_ON,
                         .backend = variant & 4 ? restricted_backend() : NULL, .log = count_line, .log_arg = &lines);
        cr_assert_eq(comm_run(NULL, NULL, &options, outlive_rank_1, &departure), departure.code, "variant %d: %s",
                     variant, comm_error());
        cr_assert_eq(departure.told, 4, "variant %d told %d ranks", variant, departure.told);
    }
}

static int send_and_return(comm_t *comm, void *received)
{
    int sent = 12;
    if (comm_rank(comm) == 1) {
        finish_request(comm, started_send(comm, VALUE(sent), 0, 0));
        return 0;
    }
    comm_request_t *late = started_recv(comm, VALUE(*(int *)received), 1, 0);
    FAILS(comm_wait(started_recv(comm, comm_contiguous(NULL, 0), 1, 1)), COMM_ERR_PEER, "rank 1");
    return comm_wait(late);
}

Test(lifecycle, what_a_rank_sent_before_returning_arrives)
{
    for (comm_switch_t shm = COMM_ON; shm <= COMM_OFF; shm++) {
        int received = 0;
        atomic_int lines = 0;
        comm_options_t options = COMM_OPTIONS(.ranks = 2, .shm = shm, .log = count_line, .log_arg = &lines);
        cr_assert_eq(comm_run(NULL, NULL, &options, send_and_return, &received), 0);
        cr_assert_eq(received, 12);
    }
}

static int measure(comm_t *comm, void *footprint)
{
    await_all_ranks(comm);
    if (comm_rank(comm) == 0)
        *(footprint_t *)footprint = footprint_since(*(footprint_t *)footprint);
    await_all_ranks(comm);
    return 0;
}

Test(lifecycle, an_idle_rank_takes_under_4_mib_and_leaves_nothing)
{
    for (int ranks = 1; ranks <= 64; ranks *= 4) {
        footprint_t before = footprint_now();
        footprint_t during = before;
        cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = ranks), measure, &during), 0);
        cr_assert_lt(during.heap_bytes + during.shared_bytes, 4L * MIB * ranks);
        footprint_t after = footprint_since(before);
        cr_assert(after.mappings == 0 && after.descriptors == 0, "%ld mappings and %ld descriptors are left",
                  after.mappings, after.descriptors);
    }
}
