/* Collectives against the serial model, and on the inputs that other libraries get wrong. */
#include "collective_trial.h"
#include "conformance.h"
#include "serial_reduce.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

static uint64_t bits_of(double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

CONFORMANCE(collective, every_kind_matches_the_model)
{
    static const size_t sizes[] = {0, 8, 90, 1000, 12000};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        OK(try_every_kind(comm, sizes[i], i));
}

CONFORMANCE(collective, long_arrays_match_the_model)
{
    static const comm_collective_kind_t kinds[] = {COMM_BROADCAST, COMM_ALLGATHER, COMM_ALLTOALL,
                                                   COMM_REDUCE,    COMM_ALLREDUCE, COMM_REDUCE_SCATTER};
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        trial_spec_t spec = random_trial(kinds[i], 0, &random);
        spec.bytes = 70001;
        spec.type = COMM_COMPLEX_DOUBLE;
        spec.op = COMM_SUM;
        OK(try_blocking(comm, spec));
    }
}

CONFORMANCE(collective, every_type_and_operator_matches_the_model)
{
    for (comm_type_t type = COMM_BYTE; type <= COMM_COMPLEX_DOUBLE; type++) {
        for (comm_op_t op = COMM_SUM; op < COMM_USER_OP; op++) {
            trial_spec_t spec = {.kind = COMM_ALLREDUCE, .type = type, .op = op, .bytes = 300, .seed = 16U * type + op};
            comm_located_t element = {.location = 0};
            if (serial_is_defined(type, op))
                OK(try_blocking(comm, spec));
            else
                FAILS(comm_allreduce(comm, &element, 1, type, op), COMM_ERR_ARGUMENT, "is not defined on");
        }
    }
}

CONFORMANCE(collective, a_user_element_may_be_large)
{
    trial_spec_t spec = {.kind = COMM_ALLREDUCE, .op = COMM_USER_OP, .bytes = 40000, .user_element_bytes = 20000};
    OK(try_blocking(comm, spec));
    spec.user_element_bytes = 3000;
    OK(try_blocking(comm, spec));
}

CONFORMANCE(collective, a_reduce_scatter_in_place_may_send_blocks_that_overlap, .ranks = 2)
{
    enum { COUNT = 5000 };
    int rank = comm_rank(comm);
    int64_t *data = conformance_allocate(comm, (COUNT + 1) * sizeof *data);
    for (int64_t i = 0; i <= COUNT; i++)
        data[i] = i;
    size_t counts[] = {COUNT, COUNT};
    size_t offsets[] = {0, 1};
    OK(comm_collective(comm, &COMM_COLLECTIVE(.kind = COMM_REDUCE_SCATTER, .send = data, .recv = data + rank,
                                              .type = COMM_INT64, .send_counts = counts, .send_offsets = offsets)));
    for (int64_t i = rank; i < rank + COUNT; i++)
        CHECK(data[i] == 2 * i, "element %d is %d", (int)i, (int)data[i]);
    free(data);
}

/* On one host two ranks sum in a cache line that other collectives don't use. Runs of broadcasts go more than once
 * round the ring of slots in shared memory, and naps make the other rank fall back from the line to the slots. */
CONFORMANCE(collective, a_pair_sums_amid_other_calls, .ranks = 2)
{
    int rank = comm_rank(comm), rounds = strcmp(comm_backend_name(comm), "single") == 0 ? 4000 : 200;
    uint64_t shared = 3, mine = 7 + (uint64_t)rank;
    for (int i = 0; i < rounds; i++) {
        for (int n = random_below(&shared, 8) ? 0 : random_below(&shared, 20), root = i % 2; n > 0; n--) {
            int word = rank == root ? n : 0;
            OK(comm_broadcast(comm, &word, sizeof word, root));
            CHECK(word == n, "round %d: %d arrived, not %d", i, word, n);
        }
        if (random_below(&mine, 100) == 0)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        double sum = 2 * i + rank;
        if (random_below(&mine, 8))
            OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
        else
            OK(comm_collective(comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &sum, .recv = &sum, .count = 1,
                                                      .type = COMM_DOUBLE)));
        CHECK(sum == 4 * i + 1, "round %d: %g", i, sum);
    }
}

CONFORMANCE(collective, teams_in_any_order)
{
    int size = comm_size(comm);
    int *members = conformance_allocate(comm, (size_t)size * sizeof *members);
    int count = 0;
    for (int rank = size - 1; rank >= 0; rank--)
        if (rank % 3 != 1)
            members[count++] = rank;
    bool alone = comm_rank(comm) % 3 == 1;
    comm_t *team = NULL;
    OK(comm_team(comm, alone ? (int[]){comm_rank(comm)} : members, alone ? 1 : count, &team));
    OK(try_every_kind(team, 100, 5));
    OK(comm_free(team));
    free(members);
}

CONFORMANCE(collective, racks_of_uneven_hosts, .min_ranks = 3)
{
    comm_t *racked = NULL;
    int per_host = comm_size(comm) > 4 ? 2 : 1;
    const char *rack = comm_rank(comm) / per_host % 2 ? "east" : "west";
    OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = per_host, .rack = rack), &racked));
    OK(try_every_kind(racked, 100, 6));
    OK(comm_finalize(racked));
}

CONFORMANCE(collective, named_calls)
{
    int rank = comm_rank(comm);
    int size = comm_size(comm);
    int last = size - 1;
    int *all = conformance_allocate(comm, 2 * (size_t)size * sizeof *all);
    int *other = all + size;
    int value = 10 * rank;
    OK(comm_gather(comm, &value, rank == last ? all : NULL, sizeof value, last));
    value = -1;
    OK(comm_scatter(comm, rank == last ? all : NULL, &value, sizeof value, last));
    CHECK(value == 10 * rank, "gathered and scattered to %d", value);
    OK(comm_allgather(comm, &value, all, sizeof value));
    OK(comm_alltoall(comm, all, other, sizeof value));
    for (int i = 0; i < size; i++)
        CHECK(all[i] == 10 * i && other[i] == 10 * rank, "block %d: %d and %d", i, all[i], other[i]);
    OK(comm_reduce_scatter(comm, all, &value, 1, COMM_INT32, COMM_SUM));
    CHECK(value == 10 * rank * size, "reduce-scatter gave %d", value);

    value = rank + 1;
    OK(comm_reduce(comm, &value, 1, COMM_INT32, COMM_SUM, last));
    CHECK(value == (rank == last ? size * (size + 1) / 2 : rank + 1), "reduce left %d", value);
    OK(comm_broadcast(comm, &value, sizeof value, last));
    CHECK(value == size * (size + 1) / 2, "broadcast gave %d", value);

    value = rank;
    OK(comm_sendrecv(comm, &value, sizeof value, rank < last ? rank + 1 : COMM_NO_RANK, &value, sizeof value,
                     rank - 1));
    CHECK(value == (rank ? rank - 1 : 0), "shifted to %d", value);
    free(all);
}

CONFORMANCE(collective, send_receive_involves_its_partners_alone, .min_ranks = 3)
{
    int rank = comm_rank(comm);
    int value = rank;
    if (rank == 0 || rank == 2)
        OK(comm_sendrecv(comm, &rank, sizeof rank, 2 - rank, &value, sizeof value, 2 - rank));
    OK(comm_allreduce(comm, &rank, 1, COMM_INT32, COMM_MAX));
    CHECK(rank == comm_size(comm) - 1, "the greatest rank is %d", rank);
    CHECK(value == (comm_rank(comm) <= 2 ? 2 - comm_rank(comm) : comm_rank(comm)), "got %d", value);
}

CONFORMANCE(collective, a_root_may_run_ahead)
{
    enum { ROUNDS = 40 };
    for (int round = 0; round < ROUNDS; round++) {
        int value = comm_rank(comm) == 0 ? round : -1;
        OK(comm_broadcast(comm, &value, sizeof value, 0));
        CHECK(value == round, "round %d got %d", round, value);
    }
    for (int round = 0; round < ROUNDS; round++) {
        int value = round;
        OK(comm_reduce(comm, &value, 1, COMM_INT32, COMM_SUM, 0));
        CHECK(value == round * (comm_rank(comm) ? 1 : comm_size(comm)), "round %d got %d", round, value);
    }
}

/* comm_allreduce has shortcuts for one double. Odd ranks meet it with the general call. */
CONFORMANCE(collective, one_double_follows_the_tree)
{
    double *terms = conformance_allocate(comm, (size_t)comm_size(comm) * sizeof *terms);
    for (uint64_t round = 0; round < 12; round++) {
        double sum = 0;
        comm_collective_t what =
            COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &sum, .recv = &sum, .count = 1, .type = COMM_DOUBLE);
        for (int rank = 0; rank < comm_size(comm); rank++)
            serial_element(&what, 1000 * round + (uint64_t)rank, (char *)&terms[rank]);
        sum = terms[comm_rank(comm)];
        serial_reduce(&what, (char *)terms, comm_size(comm));
        OK(comm_rank(comm) % 2 ? comm_collective(comm, &what) : comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
        CHECK(bits_of(sum) == bits_of(terms[0]), "%a, not %a", sum, terms[0]);
    }
    free(terms);
}

CONFORMANCE(collective, cancelling_terms_give_all_ranks_the_same_bits, .ranks = 4)
{
    static const double terms[] = {1e16, 1, -1e16, 1};
    for (int code = 0; code < 256; code++) {
        int order[] = {code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6};
        if ((1 << order[0] | 1 << order[1] | 1 << order[2] | 1 << order[3]) != 15)
            continue;
        double sum = terms[order[comm_rank(comm)]];
        double expected = (terms[order[0]] + terms[order[1]]) + (terms[order[2]] + terms[order[3]]);
        OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
        CHECK(bits_of(sum) == bits_of(expected), "order %d: %g, not %g", code, sum, expected);
    }
}

CONFORMANCE(collective, a_nan_on_any_rank_reaches_all)
{
    for (int carrier = 0; carrier < comm_size(comm); carrier++) {
        for (comm_op_t op = COMM_MIN; op <= COMM_MAX; op++) {
            bool carries = comm_rank(comm) == carrier;
            double wide[] = {carries ? NAN : 1.0 + comm_rank(comm), carries == (op == COMM_MIN) ? -0.0 : 0.0};
            float narrow = (float)wide[0];
            OK(comm_allreduce(comm, wide, 2, COMM_DOUBLE, op));
            OK(comm_allreduce(comm, &narrow, 1, COMM_FLOAT, op));
            CHECK(isnan(wide[0]) && isnan(narrow), "rank %d's NaN became %g and %g", carrier, wide[0], narrow);
            CHECK(bits_of(wide[1]) == bits_of(op == COMM_MIN ? -0.0 : 0.0), "zeros gave %g", wide[1]);
        }
    }
}

CONFORMANCE(collective, equal_values_go_to_the_lowest_location)
{
    comm_located_t best = {.value.f64 = 2.5, .location = -comm_rank(comm)};
    OK(comm_allreduce(comm, &best, 1, COMM_DOUBLE, COMM_MAX_LOCATION));
    CHECK(best.value.f64 == 2.5 && best.location == 1 - comm_size(comm), "location %d", (int)best.location);
}

/* Rank 0 waits for a message that rank 2 sends only once its sum, which needs rank 0's second step, is complete. */
CONFORMANCE(collective, a_request_advances_in_other_waits, .ranks = 4)
{
    int rank = comm_rank(comm);
    double sum = rank;
    double echo = 0;
    comm_request_t *allreduce = NULL;
    comm_request_t *message = NULL;
    OK(comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = &sum, .recv = &sum, .count = 1, .type = COMM_DOUBLE),
        &allreduce));
    OK(rank == 0
           ? comm_declare_recv(comm, comm_contiguous(&echo, sizeof echo), 2, 0, &message)
           : comm_declare_send(comm, comm_contiguous(&sum, sizeof sum), rank == 2 ? 0 : COMM_NO_RANK, 0, &message));
    OK(comm_start(allreduce));
    FAILS(comm_start(allreduce), COMM_ERR_STATE, "");
    FAILS(comm_request_free(allreduce), COMM_ERR_STATE, "");
    if (rank != 0)
        OK(comm_wait(allreduce));
    OK(comm_start(message));
    OK(comm_wait(message));
    OK(comm_wait(allreduce));
    CHECK(sum == 6 && (rank != 0 || echo == 6), "sum %g, echo %g", sum, echo);
    OK(comm_request_free(message));
    OK(comm_request_free(allreduce));
}

CONFORMANCE(collective, counts_beyond_two_gibibytes, .ranks = 2, .slow = true)
{
    size_t count = ((size_t)1 << 31) + 8;
    uint8_t *data = conformance_allocate(comm, count);
    for (size_t i = 0; i < count && comm_rank(comm) == 1; i++)
        data[i] = (uint8_t)(i % 251);
    OK(comm_broadcast(comm, data, count, 1));
    OK(comm_allreduce(comm, data, count, COMM_UINT8, COMM_SUM));
    comm_request_t *request = NULL;
    OK(comm_declare_collective(
        comm, &COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = data, .recv = data, .count = count), &request));
    OK(comm_start(request));
    OK(comm_wait(request));
    OK(comm_request_free(request));
    for (size_t i = 0; i < count; i++)
        CHECK(data[i] == (uint8_t)(4 * (i % 251)), "byte %zu is %d", i, data[i]);
    free(data);
}
