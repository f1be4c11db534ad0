/* How the work of creating things grows. This program has its own copies of the sources in question, in which the
 * compiler counts every basic block that runs. */
#include "base/pages.h"
#include "core/family.h"
#include "core/shared.h"
#include "grid/placement.h"
#include "traffic.h"

#include <criterion/criterion.h>

static _Thread_local uint64_t steps;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler chooses this name */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
    steps++;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TestSuite(cost, .timeout = 100);

static void run(int ranks, comm_main_t rank_main)
{
    cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = ranks), rank_main, NULL), 0, "%s", comm_error());
}

static void check_growth(const comm_t *comm, uint64_t small, uint64_t large, double most)
{
    CHECK(small > 0 && (double)large <= most * (double)small, "%.0f steps became %.0f", (double)small, (double)large);
}

/* Replaces random blocks by others of random sizes, which leaves many gaps. Each block is checked and then marked. */
static uint64_t steps_to_replace_blocks(comm_t *comm, int live)
{
    enum { REPLACEMENTS = 3000 };
    struct {
        int *memory;
        size_t last;
    } *blocks = conformance_allocate(comm, (size_t)live * sizeof *blocks);
    uint64_t seed = 1, before = 0;
    for (int turn = 0; turn < live + REPLACEMENTS; turn++) {
        int i = turn < live ? turn : random_below(&seed, live);
        before = turn == live ? steps : before;
        CHECK(turn < live || (blocks[i].memory[0] == i && blocks[i].memory[blocks[i].last] == i), "%d is spoilt", i);
        lc_shared_release(comm, blocks[i].memory);
        size_t last = blocks[i].last = (size_t)random_below(&seed, turn % 16 ? 500 : 10000);
        int *memory = blocks[i].memory = lc_shared_allocate(comm, (last + 1) * sizeof(int), 1);
        CHECK(memory && memory[0] == 0 && memory[last] == 0, "block %d isn't zeroed", i);
        memory[0] = memory[last] = i;
    }
    uint64_t taken = steps - before;
    for (int i = 0; i < live; i++)
        lc_shared_release(comm, blocks[i].memory);
    free(blocks);
    return taken;
}

static int replace_blocks(comm_t *comm, void *arg)
{
    (void)arg;
    void *first = lc_shared_allocate(comm, 1, 1);
    lc_shared_release(comm, first);
    uint64_t few = steps_to_replace_blocks(comm, 300);
    check_growth(comm, few, steps_to_replace_blocks(comm, lc_page_bytes() > 4 * KIB ? 3000 : 30000), 1.3);
    CHECK(lc_shared_allocate(comm, 64 * MIB, 1) == first, "the gaps weren't merged");
    return COMM_OK;
}

Test(cost, a_block_takes_as_many_steps_among_30000_as_among_300)
{
    run(1, replace_blocks);
}

/* Freed in the order of their creation, and each by the two ranks at different times. */
static int make_plans(comm_t *comm, void *arg)
{
    (void)arg;
    enum { PLANS = 4000, QUARTER = PLANS / 4 };
    comm_halo_t **plans = conformance_allocate(comm, PLANS * sizeof(comm_halo_t *));
    comm_grid_t *grid;
    uint64_t at[5] = {0};
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    void *first = lc_shared_allocate(comm, 1, 1);
    lc_shared_release(comm, first);
    for (int i = 0; i <= PLANS; i++) {
        if (i % QUARTER == 0)
            at[i / QUARTER] = steps;
        if (i < PLANS)
            OK(comm_halo_create(grid, &COMM_HALO(.local = {2}, .site_bytes = 8), &plans[i]));
    }
    check_growth(comm, at[1] - at[0], at[4] - at[3], 1.1);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; turn == comm_rank(comm) && i < PLANS; i++)
            OK(comm_halo_free(plans[i]));
        OK(comm_barrier(comm));
    }
    CHECK(lc_shared_allocate(comm, 64 * MIB, 1) == first, "blocks that the other rank released last are lost");
    free(plans);
    return comm_grid_free(grid);
}

Test(cost, the_last_thousand_of_4000_plans_cost_as_much_as_the_first)
{
    run(2, make_plans);
}

/* Freed in a random order, each by its own address and never by one inside it. */
static uint64_t steps_per_field(comm_t *comm, int count)
{
    char **fields = conformance_allocate(comm, (size_t)count * sizeof *fields);
    int *order = conformance_allocate(comm, (size_t)count * sizeof *order);
    shuffled_order(order, count, &(uint64_t){3});
    uint64_t before = steps;
    for (int i = 0; i < count; i++)
        OK(comm_memory_allocate(comm, (size_t)i % 100, (void **)&fields[i]));
    for (int i = 0; i < count; i++) {
        FAILS(comm_memory_free(comm, fields[order[i]] + 1), COMM_ERR_ARGUMENT, "isn't from");
        OK(comm_memory_free(comm, fields[order[i]]));
    }
    free(fields);
    free(order);
    return (steps - before) / (uint64_t)count;
}

static int allocate_fields(comm_t *comm, void *arg)
{
    (void)arg;
    uint64_t few = steps_per_field(comm, 100);
    check_growth(comm, few, steps_per_field(comm, 10000), 2.2);
    return COMM_OK;
}

Test(cost, a_field_takes_steps_logarithmic_in_the_number_of_fields)
{
    run(1, allocate_fields);
}

/* Adds the steps of creating a plan in place, and those of exchanging fields that each have their own allocation. */
static void count_steps_of_fields(comm_t *comm, comm_grid_t *grid, int count, uint64_t taken[2])
{
    comm_field_t *fields = conformance_allocate(comm, (size_t)count * sizeof *fields);
    void **memory = conformance_allocate(comm, (size_t)count * sizeof *memory);
    for (int f = 0; f < count; f++) {
        fields[f] = COMM_FIELD(.site_bytes = 8);
        OK(comm_memory_allocate(comm, 4 * 8, &memory[f]));
    }
    comm_halo_t *halo;
    uint64_t before = steps;
    OK(comm_halo_create(grid,
                        &COMM_HALO(.local = {2, 2}, .fields = fields, .field_count = count, .corners = 2,
                                   .ghosts = COMM_GHOSTS_IN_PLACE, .schedule = COMM_HOST_MERGED),
                        &halo));
    taken[0] = steps - before;
    for (int round = 0; round < 2; round++) {
        OK(comm_halo_start_fields(halo, memory));
        OK(comm_halo_wait(halo));
        OK(comm_halo_release(halo));
    }
    taken[1] = steps - before - taken[0];
    OK(comm_halo_free(halo));
    for (int f = 0; f < count; f++)
        OK(comm_memory_free(comm, memory[f]));
    free(fields);
    free((void *)memory);
}

static int plan_many_fields(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid;
    uint64_t few[2], many[2];
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2), &grid));
    count_steps_of_fields(comm, grid, 100, few);
    count_steps_of_fields(comm, grid, 1000, many);
    check_growth(comm, few[0], many[0], 10.5);
    check_growth(comm, few[1], many[1], 16); /* finding a field's allocation takes a logarithm */
    return comm_grid_free(grid);
}

Test(cost, a_plan_of_ten_times_the_fields_takes_ten_times_the_steps)
{
    cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.ranks = 4, .ranks_per_host = 2), plan_many_fields, NULL), 0);
}

/* Both sides have one piece for each site, in scattered orders. With `as_fields`, each site is a field of its own. */
static uint64_t steps_to_declare(comm_t *comm, int edge, bool as_fields)
{
    int sites = edge * edge * edge * edge, ranks = comm_size(comm);
    comm_piece_t *pieces = conformance_allocate(comm, 2 * (size_t)sites * sizeof *pieces);
    int *values = conformance_allocate(comm, 2 * (size_t)sites * sizeof *values);
    for (int i = 0; i < 2 * sites; i++) {
        int site = (int)(i * (i < sites ? 7919L : 104729L) % sites), owner = (comm_rank(comm) + i / sites) % ranks;
        int at = as_fields ? 0 : site, t = owner + ranks * (at / edge / edge / edge);
        pieces[i] = COMM_PIECE(.field = site - at, .origin = {at % edge, at / edge % edge, at / edge / edge % edge, t},
                               .extent = {1, 1, 1, 1}, .base = &values[i / sites * sites + site]);
        values[i] = i < sites ? i * ranks + owner : -1;
    }
    int extent = as_fields ? 1 : edge;
    comm_request_t *request;
    uint64_t before = steps;
    OK(comm_declare_redistribution(comm,
                                   &COMM_REDISTRIBUTION(.ndim = 4, .lattice = {extent, extent, extent, extent * ranks},
                                                        .site_bytes = sizeof(int), .field_count = as_fields ? sites : 1,
                                                        .held = pieces, .held_count = sites, .wanted = pieces + sites,
                                                        .wanted_count = sites),
                                   &request, NULL));
    uint64_t taken = steps - before;
    OK(comm_start(request));
    finish_request(comm, request);
    for (int site = 0; site < sites; site++)
        CHECK(values[sites + site] == site * ranks + next_rank(comm), "site %d is wrong", site);
    free(pieces);
    free(values);
    return taken;
}

static int declare_many_pieces(comm_t *comm, void *arg)
{
    (void)arg;
    for (int as_fields = 0; as_fields < 2; as_fields++) {
        uint64_t few = steps_to_declare(comm, 5, as_fields);
        check_growth(comm, few, steps_to_declare(comm, 10, as_fields), 16 * 1.6); /* the logarithm grows 1.43 times */
    }
    return COMM_OK;
}

Test(cost, a_redistribution_is_declared_in_n_log_n)
{
    run(2, declare_many_pieces);
}

/* The list is scattered over both ranks, and names each of its sites four times. */
static uint64_t steps_to_declare_gather(comm_t *comm, int count)
{
    int *sites = conformance_allocate(comm, (size_t)count * sizeof *sites);
    double *fields = conformance_allocate(comm, 2 * (size_t)count * sizeof *fields);
    for (int i = 0; i < count; i++)
        sites[i] = (int)(i * 7919L % (count / 4)) * 8;
    comm_grid_t *grid;
    comm_request_t *forward, *back;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {2 * count}), &grid));
    uint64_t before = steps;
    OK(comm_declare_gather_sites(
        grid, &COMM_GATHER_SITES(.sites = sites, .count = count, .site_bytes = sizeof *fields, .type = COMM_DOUBLE),
        fields, fields + count, &forward, &back));
    uint64_t taken = steps - before;
    OK(comm_request_free(forward));
    OK(comm_request_free(back));
    OK(comm_grid_free(grid));
    free(sites);
    free(fields);
    return taken;
}

static int declare_long_lists(comm_t *comm, void *arg)
{
    (void)arg;
    uint64_t few = steps_to_declare_gather(comm, 1000);
    check_growth(comm, few, steps_to_declare_gather(comm, 16000), 16 * 1.6);
    return COMM_OK;
}

Test(cost, a_gather_is_declared_in_n_log_n)
{
    run(2, declare_long_lists);
}

/* Every rank makes this search when it creates a grid. Listing all grids shows what it would cost without a bound. */
Test(cost, the_best_grid_is_found_without_placing_hosts_on_every_grid)
{
    const comm_t *comm = NULL;
    comm_placement_options_t job =
        COMM_PLACEMENT(.ndim = 4, .lattice = {96, 96, 96, 192}, .ranks = 3072, .ranks_per_host = 48);
    comm_placement_t listed, best;
    OK(comm_placement_list(&job, &listed, 1, &(int){0}));
    uint64_t all = steps;
    OK(lc_place_best(NULL, "test", &job, &best));
    check_growth(comm, all, steps - all, 0.25);
}

Test(cost, the_bounded_search_finds_the_grid_that_the_list_puts_first)
{
    const comm_t *comm = NULL;
    uint64_t seed = 7;
    int compared = 0;
    for (int trial = 0; trial < 1500; trial++) {
        comm_placement_options_t job =
            COMM_PLACEMENT(.ndim = 1 + random_below(&seed, 5), .ranks_per_host = 1 + random_below(&seed, 12));
        job.ranks = job.ranks_per_host * (1 + random_below(&seed, 24));
        for (int d = 0; d < job.ndim; d++) {
            job.lattice[d] = 1 + random_below(&seed, 40);
            job.open[d] = random_below(&seed, 4) == 0;
            job.dims[d] = random_below(&seed, 8) ? 0 : 1 + random_below(&seed, 3);
        }
        comm_placement_t listed, best;
        int status = comm_placement_list(&job, &listed, 1, &(int){0});
        cr_assert_eq(lc_place_best(NULL, "test", &job, &best), status);
        if (status != COMM_OK)
            continue;
        CHECK(memcmp(best.dims, listed.dims, sizeof best.dims) == 0 &&
                  memcmp(best.host_block, listed.host_block, sizeof best.host_block) == 0,
              "trial %d", trial);
        compared++;
    }
    cr_assert_gt(compared, 500);
}
