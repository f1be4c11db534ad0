/* Collectives with bad or unequal arguments. */
#include "collective_trial.h"
#include "conformance.h"
#include "core/family.h"

#include <stdlib.h>

static void check_in_step(comm_t *comm)
{
    int32_t ranks = 1;
    OK(comm_allreduce(comm, &ranks, 1, COMM_INT32, COMM_SUM));
    CHECK(ranks == comm_size(comm), "counted %d ranks", ranks);
}

static size_t *counts_of_one(comm_t *comm)
{
    size_t *counts = conformance_allocate(comm, (size_t)comm_size(comm) * sizeof *counts);
    for (int rank = 0; rank < comm_size(comm); rank++)
        counts[rank] = 1;
    return counts;
}

#define REFUSED(call, text) FAILS(call, COMM_ERR_ARGUMENT, text)
#define DESCRIBED(...) comm_collective(comm, &COMM_COLLECTIVE(__VA_ARGS__))

/* One rank alone makes these calls: had any sent something, it would hang or spoil the sum that follows. */
static void make_bad_calls(comm_t *comm)
{
    int size = comm_size(comm);
    size_t *counts = counts_of_one(comm);
    double data[2] = {0};
    REFUSED(comm_barrier(NULL), "comm is NULL");
    REFUSED(comm_allreduce(NULL, data, 1, COMM_DOUBLE, COMM_SUM), "comm is NULL");
    REFUSED(comm_collective(comm, NULL), "what is NULL");
    REFUSED(DESCRIBED(.count = 1), "0 is not a kind of collective");
    REFUSED(comm_broadcast(comm, data, 1, size), "comm_broadcast: rank 0: root is");
    REFUSED(comm_gather(comm, data, data, 1, -1), "root is -1");
    REFUSED(comm_reduce(comm, data, 1, COMM_DOUBLE, COMM_SUM, size), "root is");
    REFUSED(comm_broadcast(comm, NULL, 1, size - 1), "is NULL");
    REFUSED(comm_allreduce(comm, NULL, 1, COMM_DOUBLE, COMM_SUM), "is NULL");
    REFUSED(comm_gather(comm, data, NULL, 1, 0), "to receive");
    REFUSED(comm_scatter(comm, NULL, data, 1, 0), "to send");
    REFUSED(comm_allgather(comm, data, data, (size_t)-1), "too large");
    REFUSED(comm_allreduce(comm, data, SIZE_MAX / 8 + 2, COMM_DOUBLE, COMM_SUM), "too large");
    REFUSED(comm_allreduce(comm, data, 1, (comm_type_t)13, COMM_SUM), "13 is not a type");
    REFUSED(comm_allreduce(comm, data, 1, COMM_DOUBLE, (comm_op_t)10), "10 is not an operator");
    REFUSED(comm_allreduce(comm, data, 1, COMM_DOUBLE, COMM_XOR), "xor is not defined on double");
    REFUSED(comm_allreduce(comm, data, 1, COMM_DOUBLE, COMM_USER_OP), "needs user.combine");
    REFUSED(comm_sendrecv(comm, data, 1, size, data, 1, 0), "to is");
    REFUSED(comm_sendrecv(comm, data, 1, 0, data, 1, -2), "from is -2");
    REFUSED(DESCRIBED(.kind = COMM_GATHERV, .send = data, .recv = data, .count = 1), "recv_counts is NULL");
    REFUSED(DESCRIBED(.kind = COMM_GATHER, .send = data, .recv = data, .recv_counts = counts), "one count for all");
    REFUSED(DESCRIBED(.kind = COMM_ALLGATHERV, .send = data, .recv = data, .count = 2, .recv_counts = counts),
            "recv_counts[0] is 1, but count is 2");
    counts[size - 1] = (size_t)-1;
    REFUSED(DESCRIBED(.kind = COMM_SCATTERV, .send = data, .recv = data, .count = 1, .send_counts = counts),
            "too large");
    free(counts);
}

CONFORMANCE(collective, bad_arguments_are_refused_before_anything_is_sent)
{
    if (comm_rank(comm) == 0)
        make_bad_calls(comm);
    check_in_step(comm);
}

CONFORMANCE(collective, a_declaration_fails_on_all_ranks)
{
    int32_t data[2] = {0};
    bool is_last = comm_rank(comm) == comm_size(comm) - 1;
    comm_request_t *request = NULL;
    comm_collective_t what = COMM_COLLECTIVE(.kind = COMM_BROADCAST, .recv = is_last ? NULL : data, .count = 4);
    REFUSED(comm_declare_collective(comm, &what, &request), "is NULL");
    what.recv = data;
    REFUSED(comm_declare_collective(comm, &what, is_last ? NULL : &request), "request is NULL");
    what.count += is_last;
    if (comm_size(comm) > 1)
        FAILS(comm_declare_collective(comm, &what, &request), COMM_ERR_MISMATCH, "declares broadcast of 5 x byte");
    CHECK(!request, "a request was made");
    check_in_step(comm);
}

CONFORMANCE(collective, a_block_of_the_wrong_size_is_named_at_its_receiver, .min_ranks = 2)
{
    size_t *counts = counts_of_one(comm);
    int64_t *all = conformance_allocate(comm, (size_t)comm_size(comm) * sizeof *all);
    int64_t mine[2] = {0};
    int status = DESCRIBED(.kind = COMM_GATHERV, .send = mine, .recv = all, .type = COMM_INT64,
                           .count = comm_rank(comm) == 1 ? 2 : 1, .recv_counts = counts);
    CHECK(status == (comm_rank(comm) == 0 ? COMM_ERR_LENGTH : COMM_OK), "status %d: %s", status, comm_error());
    check_in_step(comm);
    free(all);
    free(counts);
}

#define TOLD(call, first, second)                                                                                      \
    CHECK((call) == COMM_ERR_MISMATCH && strstr(comm_error(), "rank 0 calls " first) &&                                \
              strstr(comm_error(), "rank 1 calls " second),                                                            \
          "%s", comm_error())

CONFORMANCE(collective, checking_mode_names_unequal_calls, .min_ranks = 2)
{
    comm_t *checked = NULL;
    OK(comm_clone(comm, &COMM_OPTIONS(.verify = COMM_ON), &checked));
    bool odd = comm_rank(comm) == 1;
    double data[2] = {0};
    TOLD(odd ? comm_barrier(checked) : comm_broadcast(checked, data, 8, 0), "broadcast", "barrier");
    TOLD(comm_allreduce(checked, data, 1 + odd, COMM_DOUBLE, COMM_SUM), "allreduce (sum) of 1 x double",
         "allreduce (sum) of 2 x double");
    TOLD(comm_allreduce(checked, data, 1, odd ? COMM_INT64 : COMM_DOUBLE, COMM_SUM), "allreduce (sum) of 1 x double",
         "allreduce (sum) of 1 x int64");
    TOLD(comm_allreduce(checked, data, 1, COMM_DOUBLE, odd ? COMM_MIN : COMM_MAX), "allreduce (max)",
         "allreduce (min)");
    TOLD(comm_broadcast(checked, data, 8, odd), "broadcast of 8 x byte with root 0",
         "broadcast of 8 x byte with root 1");
    check_in_step(checked);
    OK(comm_finalize(checked));
}

/* The timeout is set from inside, so that it can hit nothing else. */
CONFORMANCE(collective, a_request_that_timed_out_may_be_waited_for_again, .min_ranks = 2)
{
    comm_t *hasty = NULL;
    comm_request_t *request = NULL;
    comm_exact_t sum = {0};
    OK(comm_clone(comm, NULL, &hasty));
    OK(comm_declare_exact_allreduce(hasty, &sum, 1, &request));
    OK(comm_exact_add(&sum, 1.5));
    if (comm_rank(comm) == 0) {
        OK(comm_start(request));
        lc_settings(hasty)->timeout = 0.03;
        FAILS(comm_wait(request), COMM_ERR_TIMEOUT, "allreduce");
        lc_settings(hasty)->timeout = 0;
    }
    OK(comm_barrier(comm));
    if (comm_rank(comm) > 0)
        OK(comm_start(request));
    OK(comm_wait(request));
    CHECK(comm_exact_double(&sum) == 1.5 * comm_size(comm), "the sum is %g", comm_exact_double(&sum));
    OK(comm_request_free(request));
    OK(comm_finalize(hasty));
}

/* With a timeout, the backend's collectives work on copies. */
CONFORMANCE(collective, a_timeout_changes_no_result, .min_ranks = 2)
{
    comm_t *timed = NULL;
    OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = 1, .timeout = 1000), &timed));
    uint64_t random = 9;
    for (comm_collective_kind_t kind = COMM_BARRIER; kind <= COMM_ALLREDUCE; kind++) {
        trial_spec_t spec = random_trial(kind, 4000, &random);
        spec.type = COMM_INT64;
        spec.op = COMM_SUM;
        OK(try_blocking(timed, spec));
    }
    OK(comm_finalize(timed));
}

static comm_request_t *started_sum(comm_t *comm, double *data, size_t count)
{
    comm_request_t *request = NULL;
    OK(comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = data, .recv = data, .count = count, .type = COMM_DOUBLE),
        &request));
    OK(comm_start(request));
    return request;
}

/* Every rank abandons a plain sum as soon as it has started it. Rank 0 abandons an exact sum before the others start
 * theirs. Nothing may reach the buffers afterwards, or the requests that are declared next. */
static void abandon_in_flight(comm_t *comm)
{
    enum { COUNT = 6 };
    struct buffers {
        double plain[COUNT];
        comm_exact_t exact;
    } *buffers = conformance_allocate(comm, sizeof *buffers);
    comm_request_t *exact = NULL;
    OK(comm_declare_exact_allreduce(comm, &buffers->exact, 1, &exact));
    int status = comm_request_abandon(started_sum(comm, buffers->plain, COUNT));
    CHECK(status == COMM_OK || status == COMM_ERR_IN_USE, "%s", comm_error());
    if (comm_rank(comm) > 0)
        OK(comm_barrier(comm));
    OK(comm_start(exact));
    OK(comm_request_abandon(exact)); /* the backend never holds an accumulator */
    memset(buffers, 0x5a, sizeof *buffers);
    if (comm_rank(comm) == 0)
        OK(comm_barrier(comm));

    double sum = 1;
    comm_request_t *next = started_sum(comm, &sum, 1);
    OK(comm_wait(next));
    CHECK(sum == comm_size(comm), "the next sum is %g", sum);
    OK(comm_request_free(next));
    OK(comm_barrier(comm));
    for (size_t i = 0; i < sizeof *buffers; i++)
        CHECK(((unsigned char *)buffers)[i] == 0x5a, "byte %zu was written", i);
    if (status == COMM_OK)
        free(buffers);
} /* NOLINT(clang-analyzer-unix.Malloc): the backend may keep the buffer */

/* It takes a family of its own, because it leaves messages that nothing receives. */
CONFORMANCE(collective, requests_may_be_abandoned_in_flight, .min_ranks = 2)
{
    comm_t *family;
    OK(comm_clone(comm, NULL, &family));
    abandon_in_flight(family);
    OK(comm_finalize(family));
}
