/* Exact sums across ranks. tests/unit/exact.c checks the accumulator itself against MPFR. */
#include "conformance.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Reduces with the blocking call, and a copy with a request. */
static void check_reduction(comm_t *comm, comm_exact_t *sums, const double *want, size_t count)
{
    comm_exact_t *copies = conformance_allocate(comm, count * sizeof *copies);
    comm_request_t *request = NULL;
    memcpy(copies, sums, count * sizeof *copies);
    OK(comm_declare_exact_allreduce(comm, copies, count, &request));
    OK(comm_start(request));
    OK(comm_exact_allreduce(comm, sums, count));
    OK(comm_wait(request));
    for (size_t i = 0; i < count; i++) {
        double blocking = comm_exact_double(&sums[i]), declared = comm_exact_double(&copies[i]);
        CHECK(bits_of(blocking) == bits_of(want[i]), "sum %zu is %a, not %a", i, blocking, want[i]);
        CHECK(bits_of(declared) == bits_of(want[i]), "declared sum %zu is %a, not %a", i, declared, want[i]);
    }
    OK(comm_request_free(request));
    free(copies);
}

/* One term per rank on four ranks, and dealt round on any other number. */
CONFORMANCE(exact, cancelling_terms_in_all_24_orders, .min_ranks = 1)
{
    static const double terms[4] = {1e16, 1, -1e16, 1};
    int orders = 0;
    for (int order = 0; order < 256; order++) {
        comm_exact_t sum = {0};
        int seen = 0;
        for (int place = 0; place < 4; place++) {
            int term = order >> 2 * place & 3;
            seen |= 1 << term;
            if (place % comm_size(comm) == comm_rank(comm))
                OK(comm_exact_add(&sum, terms[term]));
        }
        if (seen != 15)
            continue;
        OK(comm_exact_allreduce(comm, &sum, 1));
        CHECK(comm_exact_double(&sum) == 2, "order %d gives %g", order, comm_exact_double(&sum));
        orders++;
    }
    CHECK(orders == 24, "%d orders", orders);
}

/* The terms are whole multiples of 2^-64, so a 128-bit integer holds their sum, and C rounds that correctly. */
CONFORMANCE(exact, a_million_doubles_on_any_number_of_ranks, .min_ranks = 1)
{
    enum { TERMS = 1000000 };
    __extension__ typedef __int128 wide_t;
    size_t ranks = (size_t)comm_size(comm), rank = (size_t)comm_rank(comm);
    size_t first = TERMS * rank / ranks, count = TERMS * (rank + 1) / ranks - first;
    double *terms = conformance_allocate(comm, count * sizeof *terms);
    wide_t mine = 0, total = 0, *all = conformance_allocate(comm, ranks * sizeof *all);
    for (size_t i = 0; i < count; i++) {
        uint64_t seed = first + i;
        int64_t whole = (int64_t)next_random(&seed) / 2048, scale = (int64_t)1 << random_below(&seed, 50);
        terms[i] = (double)whole * (double)scale * 0x1p-64;
        mine += (wide_t)whole * scale;
    }
    OK(comm_allgather(comm, &mine, all, sizeof mine));
    for (size_t i = 0; i < ranks; i++)
        total += all[i];
    double want = (double)total * 0x1p-64;
    comm_exact_t sum = {0};
    OK(comm_exact_add_array(&sum, terms, count));
    check_reduction(comm, &sum, &want, 1);
    free(all);
    free(terms);
}

/* Two ranks pack a sum of few digits in another way than a longer one, and each may meet either. Taking away the
 * serial sum's terms shows that the low digits arrived too. */
CONFORMANCE(exact, short_and_long_sums_meet, .min_ranks = 1)
{
    enum { ROUNDS = 400, TERMS = 6 };
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        comm_exact_t sum = {0}, serial = {0}, negated = {0};
        int centre = (int)random_below(&seed, 2050) - 1130;
        for (int rank = 0; rank < comm_size(comm); rank++) {
            int spread = 1 + (int)random_below(&seed, 150), terms = (int)random_below(&seed, TERMS);
            for (int i = 0; i < terms; i++) {
                double term =
                    ldexp((double)(int64_t)next_random(&seed), centre + 30 - (int)random_below(&seed, spread));
                OK(comm_exact_add(&serial, term));
                OK(comm_exact_add(&negated, -term));
                if (rank == comm_rank(comm))
                    OK(comm_exact_add(&sum, term));
            }
        }
        check_reduction(comm, &sum, (double[]){comm_exact_double(&serial)}, 1);
        OK(comm_exact_merge(&sum, &negated));
        CHECK(comm_exact_double(&sum) == 0, "round %d leaves %a", round, comm_exact_double(&sum));
    }
}

CONFORMANCE(exact, special_values_on_the_first_and_last_rank, .min_ranks = 1)
{
    static const struct {
        double first[2], last[2], want;
    } cases[] = {{{1, 1}, {NAN, 1}, NAN},
                 {{-NAN, 1}, {1, 1}, NAN},
                 {{INFINITY, 1}, {-INFINITY, 1}, NAN},
                 {{INFINITY, 1}, {-DBL_MAX, -DBL_MAX}, INFINITY},
                 {{1, 1}, {-INFINITY, 1}, -INFINITY},
                 {{-0.0, -0.0}, {-0.0, -0.0}, -0.0},
                 {{-0.0, -0.0}, {-0.0, 0.0}, 0.0},
                 {{-1, -0.0}, {1, -0.0}, 0.0},
                 {{DBL_MAX, DBL_MAX}, {-DBL_MAX, -0.0}, DBL_MAX},
                 {{DBL_MAX, 0}, {DBL_MAX, 0}, INFINITY},
                 {{DBL_MAX, -DBL_TRUE_MIN}, {-DBL_MAX, -DBL_TRUE_MIN}, -2 * DBL_TRUE_MIN}};
    enum { CASES = sizeof cases / sizeof *cases };
    comm_exact_t sums[CASES + 1] = {{0}}; /* the last stays empty */
    double want[CASES + 1] = {0};
    for (size_t i = 0; i < CASES; i++) {
        if (comm_rank(comm) == 0)
            OK(comm_exact_add_array(&sums[i], cases[i].first, 2));
        if (comm_rank(comm) == comm_size(comm) - 1)
            OK(comm_exact_add_array(&sums[i], cases[i].last, 2));
        want[i] = cases[i].want;
    }
    check_reduction(comm, sums, want, CASES + 1);
}

/* The last rank's sums span every limb, so that beyond 15 of them it alone has too many digits for a slot in shared
 * memory. */
CONFORMANCE(exact, many_sums_equal_the_serial_ones, .min_ranks = 1)
{
    static const size_t counts[] = {0, 1, 2, 3, 15, 16, 40};
    comm_exact_t *sums = conformance_allocate(comm, 40 * sizeof *sums);
    double want[40];
    uint64_t seed = 1;
    for (size_t round = 0; round < sizeof counts / sizeof *counts; round++) {
        for (size_t i = 0; i < counts[round]; i++) {
            comm_exact_t serial = {0};
            OK(comm_exact_clear(&sums[i]));
            for (int rank = 0; rank < comm_size(comm); rank++) {
                double whole = (double)(int64_t)next_random(&seed);
                double terms[3] = {ldexp(whole, random_below(&seed, 90)), rank == 0 ? -0x1p1000 : 0, 0};
                if (rank == comm_size(comm) - 1) {
                    terms[1] += 0x1p1000;
                    terms[2] = DBL_TRUE_MIN;
                }
                OK(comm_exact_add_array(&serial, terms, 3));
                if (rank == comm_rank(comm))
                    OK(comm_exact_add_array(&sums[i], terms, 3));
            }
            want[i] = comm_exact_double(&serial);
        }
        check_reduction(comm, sums, want, counts[round]);
    }
    free(sums);
}

CONFORMANCE(exact, full_limbs_cross_and_the_result_takes_more_terms, .min_ranks = 1)
{
    const double term = 0x1.fffffffffffffp+2;
    comm_exact_t sum = {0};
    OK(comm_exact_add(&sum, term));
    for (int i = 0; i < 29; i++)
        OK(comm_exact_merge(&sum, &sum));
    double want = term * 0x1p29 * comm_size(comm);
    check_reduction(comm, &sum, &want, 1);
    OK(comm_exact_add(&sum, -want));
    double lost = fma(term * 0x1p29, comm_size(comm), -want);
    CHECK(comm_exact_double(&sum) == lost, "%a is left, not %a", comm_exact_double(&sum), lost);
}

CONFORMANCE(exact, requests_are_reused_and_overlap, .min_ranks = 1)
{
    comm_exact_t sums[3];
    comm_request_t *requests[2];
    int ranks = comm_size(comm), lead = comm_rank(comm) % 2;
    OK(comm_declare_exact_allreduce(comm, sums, 2, &requests[0]));
    OK(comm_declare_exact_allreduce(comm, sums + 2, 1, &requests[1]));
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 3; i++) {
            OK(comm_exact_clear(&sums[i]));
            OK(comm_exact_add(&sums[i], (round - i) * (2 * comm_rank(comm) + 1)));
        }
        OK(comm_start(requests[lead]));
        OK(comm_start(requests[1 - lead]));
        CHECK(comm_start(requests[0]) == COMM_ERR_STATE, "a second start wasn't refused");
        OK(comm_wait(requests[1]));
        OK(comm_wait(requests[0]));
        for (int i = 0; i < 3; i++)
            CHECK(comm_exact_double(&sums[i]) == (round - i) * ranks * ranks, "round %d, sum %d is %g", round, i,
                  comm_exact_double(&sums[i]));
    }
    OK(comm_request_free(requests[0]));
    OK(comm_request_free(requests[1]));
}

CONFORMANCE(exact, bad_arguments, .min_ranks = 1)
{
    comm_exact_t sum = {0};
    comm_request_t *request = NULL;
    bool last = comm_rank(comm) == comm_size(comm) - 1;
    FAILS(comm_exact_allreduce(NULL, &sum, 1), COMM_ERR_ARGUMENT, "comm is NULL");
    FAILS(comm_exact_allreduce(comm, NULL, 2), COMM_ERR_ARGUMENT, "sums is NULL, but count is 2");
    FAILS(comm_exact_allreduce(comm, &sum, (size_t)-1), COMM_ERR_ARGUMENT, "the limit is");
    FAILS(comm_declare_exact_allreduce(comm, last ? NULL : &sum, 1, &request), COMM_ERR_ARGUMENT, "sums is NULL");
    FAILS(comm_declare_exact_allreduce(comm, &sum, 1, last ? NULL : &request), COMM_ERR_ARGUMENT, "request is NULL");
    if (comm_size(comm) > 1)
        FAILS(comm_declare_exact_allreduce(comm, &sum, last ? 0 : 1, &request), COMM_ERR_MISMATCH, "count");
    CHECK(!request, "a refused declaration made a request");
}
