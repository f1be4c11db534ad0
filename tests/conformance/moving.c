#include "moving_scenario.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { TRIALS = 24, THREADS = 3 };

CONFORMANCE(moving, random_shifts)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        try_random_shift(comm, seed, NULL);
}

CONFORMANCE(moving, random_gathers_and_their_sums)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        try_random_gather(comm, seed, NULL);
}

CONFORMANCE(moving, random_redistributions_with_repeats)
{
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        try_random_redistribution(comm, seed, NULL);
}

CONFORMANCE(moving, many_more_random_trials, .slow = true)
{
    for (uint64_t seed = 1000; seed < 2000; seed++) {
        try_random_shift(comm, seed, NULL);
        try_random_gather(comm, seed, NULL);
        try_random_redistribution(comm, seed, NULL);
    }
}

/* The last share goes first, so that additions which aren't kept apart come in the wrong order. */
static void run_backwards(comm_share_t share, void *work, int count, void *calls)
{
    ++*(int *)calls;
    for (int i = count - 1; i >= 0; i--)
        share(work, i);
}

CONFORMANCE(moving, threads_share_the_copying_and_change_no_bit)
{
    void (*const tries[])(comm_t *, uint64_t, const other_memory_t *) = {try_random_shift, try_random_gather,
                                                                         try_random_redistribution};
    comm_t *clone = NULL;
    int calls = 0;
    OK(comm_clone(comm, NULL, &clone));
    OK(comm_set_threads(clone, &COMM_THREADS(.run = run_backwards, .arg = &calls, .count = THREADS, .min_bytes = 1)));
    for (int kind = 0; kind < 3; kind++) {
        calls = 0;
        for (uint64_t seed = 100; seed < 100 + TRIALS / 2; seed++)
            tries[kind](clone, seed, NULL);
        CHECK(calls > 0, "kind %d never used the threads", kind);
    }
    OK(comm_finalize(clone));
}

static void run_once(comm_t *comm, comm_request_t *request)
{
    OK(comm_start(request));
    OK(comm_wait(request));
}

/* A ring with `sites` on each rank. */
static comm_grid_t *make_ring(comm_t *comm, int sites)
{
    comm_grid_t *grid = NULL;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {sites * comm_size(comm)}), &grid));
    return grid;
}

static double global_dot(comm_t *comm, const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    OK(comm_allreduce(comm, &sum, 1, COMM_DOUBLE, COMM_SUM));
    return sum;
}

CONFORMANCE(moving, back_is_the_adjoint_of_forward_under_any_phase)
{
    enum { SITES = 10, NUMBERS = 2 * SITES };
    uint64_t seed = (uint64_t)comm_rank(comm);
    double u[NUMBERS], v[NUMBERS], from[NUMBERS], to[NUMBERS];
    int sites[SITES];
    for (int i = 0; i < NUMBERS; i++) {
        u[i] = random_below(&seed, 100);
        v[i] = random_below(&seed, 100);
        sites[i / 2] = 5 * (random_below(&seed, 8 * comm_size(comm)) - 4 * comm_size(comm));
    }
    comm_grid_t *grid = make_ring(comm, SITES);
    comm_boundary_t twisted = {.phase = {cos(0.7), sin(0.7)}};
    comm_request_t *requests[2][2];
    OK(comm_declare_shift(
        grid, &COMM_SHIFT(.displacement = {-37}, .site_bytes = 16, .type = COMM_COMPLEX_DOUBLE, .boundary[0] = twisted),
        from, to, &requests[0][0], &requests[0][1]));
    OK(comm_declare_gather_sites(grid,
                                 &COMM_GATHER_SITES(.sites = sites, .count = SITES, .site_bytes = 16,
                                                    .type = COMM_COMPLEX_DOUBLE, .boundary[0] = twisted),
                                 from, to, &requests[1][0], &requests[1][1]));
    OK(comm_grid_free(grid));
    for (int kind = 0; kind < 2; kind++) {
        memcpy(from, u, sizeof u);
        run_once(comm, requests[kind][0]);
        double left = global_dot(comm, to, v, NUMBERS);
        memcpy(to, v, sizeof v);
        memset(from, 0, sizeof from);
        run_once(comm, requests[kind][1]);
        double right = global_dot(comm, u, from, NUMBERS);
        CHECK(left != 0 && fabs(left - right) < 1e-8, "kind %d: %.17g and %.17g", kind, left, right);
        OK(comm_request_free(requests[kind][0]));
        OK(comm_request_free(requests[kind][1]));
    }
}

CONFORMANCE(moving, a_shift_may_go_round_a_billion_times)
{
    comm_grid_t *grid = make_ring(comm, 1);
    const int64_t size = comm_size(comm);
    for (int sign = -1; sign <= 1; sign += 2) {
        int displacement = sign < 0 ? INT_MIN : INT_MAX;
        int64_t source = comm_rank(comm) + (int64_t)displacement, site = (source % size + size) % size;
        double from[2] = {comm_rank(comm) + 1}, to[2] = {0}, expected[2] = {0};
        int turns = (int)((source - site) / size & 3);
        expected[turns % 2] = (double)(site + 1) * (turns < 2 ? 1 : -1);
        comm_request_t *shift = NULL;
        OK(comm_declare_shift(grid,
                              &COMM_SHIFT(.displacement = {displacement}, .site_bytes = 16, .type = COMM_DOUBLE,
                                          .boundary[0].phase = {0, 1}),
                              from, to, &shift, NULL));
        run_once(comm, shift);
        CHECK(to[0] == expected[0] && to[1] == expected[1], "%g%+gi, not %g%+gi", to[0], to[1], expected[0],
              expected[1]);
        OK(comm_request_free(shift));
    }
    OK(comm_grid_free(grid));
}

CONFORMANCE(moving, a_shift_fills_one_parity_of_an_array_from_its_other)
{
    comm_grid_t *grid = make_ring(comm, 4);
    int first = 4 * comm_rank(comm), field[4] = {first, first + 2, -1, -1};
    comm_request_t *shift = NULL;
    comm_field_t layout = COMM_FIELD(.site_bytes = sizeof(int), .storage = COMM_EVEN_ODD);
    OK(comm_declare_shift(grid, &COMM_SHIFT(.displacement = {1}, .layout = &layout, .parity = COMM_ODD), field, field,
                          &shift, NULL));
    run_once(comm, shift);
    int expected[4] = {first, first + 2, first + 2, (first + 4) % (4 * comm_size(comm))};
    CHECK(memcmp(field, expected, sizeof field) == 0, "the odd sites are %d and %d", field[2], field[3]);
    OK(comm_request_free(shift));
    OK(comm_grid_free(grid));
}

/* The example of docs/moving.md. */
CONFORMANCE(moving, a_coarse_level_has_fewer_sites_than_ranks, .min_ranks = 3)
{
    int rank = comm_rank(comm), size = comm_size(comm), first_half = (size + 1) / 2, own = rank / first_half;
    double coarse[2] = {0}, share = rank + 1;
    comm_piece_t held = COMM_PIECE(.extent = {rank == 0 ? 2 : 0}, .base = coarse);
    comm_piece_t wanted = COMM_PIECE(.origin = {own}, .extent = {1}, .base = &share);
    comm_request_t *prolong = NULL, *restriction = NULL;
    OK(comm_declare_redistribution(comm,
                                   &COMM_REDISTRIBUTION(.ndim = 1, .lattice = {2}, .site_bytes = sizeof share,
                                                        .type = COMM_DOUBLE, .repeats = true, .held = &held,
                                                        .held_count = 1, .wanted = &wanted, .wanted_count = 1),
                                   &prolong, &restriction));
    run_once(comm, restriction);
    run_once(comm, prolong);
    int low = first_half * (first_half + 1) / 2, all = size * (size + 1) / 2;
    CHECK(share == (own ? all - low : low), "the coarse site is %g", share);
    OK(comm_request_free(prolong));
    OK(comm_request_free(restriction));
}

/* These take the variables `grid`, `from`, `to` and `forward` of their case. */
#define SHIFT_FAILS(status, text, ...)                                                                                 \
    FAILS(comm_declare_shift(grid, &COMM_SHIFT(__VA_ARGS__), from, to, &forward, NULL), status, text)
#define GATHER_FAILS(text, ...)                                                                                        \
    FAILS(comm_declare_gather_sites(grid, &COMM_GATHER_SITES(__VA_ARGS__), from, to, NULL, &forward),                  \
          COMM_ERR_ARGUMENT, text)

CONFORMANCE(moving, bad_shifts_are_refused_on_all_ranks)
{
    comm_grid_t *grid = make_ring(comm, 2);
    double from[4], to[4];
    bool is_last = comm_rank(comm) == comm_size(comm) - 1;
    comm_request_t *forward = NULL;
    comm_shift_options_t good = COMM_SHIFT(.site_bytes = 8);
    FAILS(comm_declare_shift(grid, NULL, from, to, &forward, NULL), COMM_ERR_ARGUMENT, "options is NULL");
    FAILS(comm_declare_shift(grid, &good, from, to, NULL, NULL), COMM_ERR_ARGUMENT, "both NULL");
    FAILS(comm_declare_shift(grid, &good, from, is_last ? NULL : to, &forward, NULL), COMM_ERR_ARGUMENT, "to is NULL");
    FAILS(comm_declare_shift(grid, &good, from, from, &forward, NULL), COMM_ERR_ARGUMENT, "in place");
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "site_bytes of field 0 is 0", .displacement = {1});
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "displacement[1] is set", .site_bytes = 8, .displacement = {0, 1});
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "parity is 7", .site_bytes = 8, .parity = (comm_parity_t)7);
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "a phase needs its type", .site_bytes = 8, .boundary[0].phase = {-1});
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "both site_bytes and layout", .site_bytes = 8, .layout = &COMM_FIELD());
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "differ in site_bytes", .site_bytes = 8, .to_layout = &COMM_FIELD(.site_bytes = 16));
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "wire format",
                .layout = &COMM_FIELD(.site_bytes = 8, .type = COMM_DOUBLE, .wire = COMM_WIRE_FLOAT));
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "places[1] of field 1", .site_bytes = 8,
                .to_layout = &COMM_FIELD(.places = (int[]){0, !is_last}));
    SHIFT_FAILS(COMM_ERR_ARGUMENT, "even global extent", .site_bytes = 8, .local = {2 - is_last}, .parity = COMM_EVEN);
    if (comm_size(comm) > 1) {
        SHIFT_FAILS(COMM_ERR_MISMATCH, "displacement[0]", .site_bytes = 8, .displacement = {is_last});
        SHIFT_FAILS(COMM_ERR_MISMATCH, "batch", .layout = &COMM_FIELD(.site_bytes = 8, .batch = 1 + is_last));
    }
    CHECK(!forward, "a refused request was returned");
    OK(comm_grid_free(grid));
}

CONFORMANCE(moving, bad_lists_and_pieces_are_refused_on_all_ranks)
{
    comm_grid_t *grid = make_ring(comm, 2);
    double from[4], to[4];
    int rank = comm_rank(comm), sites[] = {0, rank == comm_size(comm) - 1};
    comm_request_t *forward = NULL;
    GATHER_FAILS("count is -1", .site_bytes = 8, .count = -sites[1], .type = COMM_DOUBLE);
    GATHER_FAILS("sites is NULL", .site_bytes = 8, .count = 1);
    GATHER_FAILS("needs its type", .site_bytes = 8, .sites = sites, .count = 2);
    GATHER_FAILS("site 1 of the list, (1), is odd", .site_bytes = 8, .type = COMM_DOUBLE, .sites = sites, .count = 2,
                 .parity = COMM_EVEN);
    OK(comm_grid_free(grid));

    comm_field_t layout = COMM_FIELD(.batch = 2);
    comm_piece_t held = COMM_PIECE(.origin = {rank}, .extent = {1}, .base = from);
    comm_piece_t wanted = COMM_PIECE(.extent = {1}, .base = to);
    comm_redistribution_options_t options =
        COMM_REDISTRIBUTION(.ndim = 1, .lattice = {comm_size(comm)}, .site_bytes = 8, .repeats = true, .held = &held,
                            .held_count = 1, .wanted = &wanted, .wanted_count = 1);
    FAILS(comm_declare_redistribution(comm, &options, NULL, &forward), COMM_ERR_ARGUMENT, "needs its type");
    wanted.layout = &layout;
    FAILS(comm_declare_redistribution(comm, &options, &forward, NULL), COMM_ERR_MISMATCH, "a batch of 1");
    layout = COMM_FIELD(.site_bytes = 16);
    FAILS(comm_declare_redistribution(comm, &options, &forward, NULL), COMM_ERR_ARGUMENT, "another site_bytes");
    wanted.stride[0] = 8;
    FAILS(comm_declare_redistribution(comm, &options, &forward, NULL), COMM_ERR_ARGUMENT, "both strides and a layout");
    options.held_count = options.wanted_count = 0;
    FAILS(comm_declare_redistribution(comm, &options, &forward, NULL), COMM_ERR_ARGUMENT, "is held by no rank");
}

CONFORMANCE(moving, a_refused_rebinding_changes_nothing)
{
    comm_grid_t *grid = make_ring(comm, 1);
    int from = comm_rank(comm), to = -1, other = -1;
    comm_request_t *shift = NULL, *message = NULL;
    OK(comm_declare_shift(grid, &COMM_SHIFT(.displacement = {1}, .site_bytes = sizeof from), &from, &to, &shift, NULL));
    void *others[] = {&other, &other}, *none[] = {NULL};
    FAILS(comm_request_rebind_fields(shift, others, 2, NULL, 0), COMM_ERR_ARGUMENT, "from_count is 2");
    FAILS(comm_request_rebind_fields(shift, others, 1, NULL, 1), COMM_ERR_ARGUMENT, "to is NULL");
    FAILS(comm_request_rebind_fields(shift, others, 1, none, 1), COMM_ERR_ARGUMENT, "to[0] is NULL");
    FAILS(comm_request_rebind_fields(shift, others, 1, others, 1), COMM_ERR_ARGUMENT, "in place");
    OK(comm_start(shift));
    FAILS(comm_request_rebind_fields(shift, NULL, 0, others, 1), COMM_ERR_STATE, "this shift is started");
    OK(comm_wait(shift));
    CHECK(to == (from + 1) % comm_size(comm) && other == -1, "%d and %d", to, other);
    OK(comm_declare_send(comm, comm_contiguous(&from, sizeof from), COMM_NO_RANK, 0, &message));
    FAILS(comm_request_rebind_fields(message, others, 1, NULL, 0), COMM_ERR_ARGUMENT, "the request is a send");
    OK(comm_request_free(message));
    OK(comm_request_free(shift));
    OK(comm_grid_free(grid));
}

CONFORMANCE(moving, a_gather_on_one_rank_is_rebound_alike_on_all)
{
    comm_grid_t *grid = make_ring(comm, 1);
    int rank = comm_rank(comm), size = comm_size(comm), declared = -1, mine = rank;
    int *whole = rank == 0 ? conformance_allocate(comm, 2 * (size_t)size * sizeof *whole) : NULL;
    comm_request_t *gather = NULL;
    OK(comm_declare_gather_field(grid, NULL, sizeof mine, &declared, 0, whole, &gather, NULL));
    OK(comm_request_rebind_fields(gather, (void *[]){&mine}, 1, (void *[]){whole ? whole + size : NULL}, 1));
    run_once(comm, gather);
    for (int i = 0; whole && i < size; i++)
        CHECK(whole[i] == 0 && whole[size + i] == i, "site %d", i);
    free(whole);
    OK(comm_request_free(gather));
    OK(comm_grid_free(grid));
}
