/* The ranking of grids, against a model that visits every link between two ranks. */
#include "comm.h"
#include "conformance.h"

#include <criterion/criterion.h>

enum { NDIM = 4, MOST_GRIDS = 512 };

static int sites_at(int sites, int parts, int coordinate)
{
    int count = 0;
    for (int site = 0; site < sites; site++)
        count += site % parts == coordinate;
    return count;
}

/* With hosts of one rank, all bytes are off the host. */
static uint64_t off_host_bytes(const comm_placement_options_t *job, const comm_placement_t *grid, comm_order_t order,
                               int per_host)
{
    uint64_t bytes = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        for (int face = 0; face < 2 * job->ndim; face++) {
            int coords[COMM_MAX_DIMS], d = face / 2, neighbor = 0;
            cr_assert_eq(comm_placement_coords_of(grid, order, rank, coords), COMM_OK);
            uint64_t area = job->site_bytes;
            for (int other = 0; other < job->ndim; other++)
                area *= other == d ? 1 : (uint64_t)sites_at(job->lattice[other], grid->dims[other], coords[other]);
            int next = coords[d] + (face % 2 ? 1 : -1);
            coords[d] = (next + grid->dims[d]) % grid->dims[d];
            cr_assert_eq(comm_placement_rank_of(grid, order, coords, &neighbor), COMM_OK);
            if (neighbor / per_host != rank / per_host && !(job->open[d] && next != coords[d]))
                bytes += area;
        }
    return bytes;
}

/* Steps through all tuples from 1 to `limits`; false after the last. */
static bool next_tuple(int *tuple, const int *limits, int ndim)
{
    for (int d = 0; d < ndim; tuple[d++] = 1)
        if (++tuple[d] <= limits[d])
            return true;
    return false;
}

static int product(const int *values, int ndim)
{
    return ndim ? values[0] * product(values + 1, ndim - 1) : 1;
}

static uint64_t least_off_host_bytes(const comm_placement_options_t *job, comm_placement_t grid)
{
    uint64_t least = UINT64_MAX;
    for (int d = 0; d < grid.ndim; d++)
        grid.host_block[d] = 1;
    do {
        bool fits = product(grid.host_block, grid.ndim) == job->ranks_per_host;
        for (int d = 0; d < grid.ndim; d++)
            fits = fits && grid.dims[d] % grid.host_block[d] == 0;
        uint64_t bytes = fits ? off_host_bytes(job, &grid, COMM_BY_HOST, job->ranks_per_host) : UINT64_MAX;
        least = bytes < least ? bytes : least;
    } while (next_tuple(grid.host_block, grid.dims, grid.ndim));
    return least;
}

static void check_grid(const comm_placement_options_t *job, const comm_placement_t *grid)
{
    bool even = true;
    cr_assert_eq(product(grid->dims, job->ndim), job->ranks);
    for (int d = 0; d < job->ndim; d++) {
        cr_assert_leq(grid->dims[d], job->lattice[d]);
        cr_assert_eq(grid->local[d], sites_at(job->lattice[d], grid->dims[d], 0));
        even = even && grid->local[d] * grid->dims[d] == job->lattice[d];
    }
    cr_assert_eq(grid->even, even);
    cr_assert_eq(grid->by_host, job->ranks % job->ranks_per_host == 0);
    cr_assert_eq(grid->off_host_bytes, off_host_bytes(job, grid, COMM_BY_HOST, job->ranks_per_host));
    cr_assert_eq(grid->plain_off_host_bytes, off_host_bytes(job, grid, COMM_X_FASTEST, job->ranks_per_host));
    cr_assert_eq(grid->on_host_bytes + grid->off_host_bytes, off_host_bytes(job, grid, COMM_T_FASTEST, 1));
    if (grid->by_host)
        cr_assert_eq(grid->off_host_bytes, least_off_host_bytes(job, *grid));
}

static void check_order(const comm_placement_t *better, const comm_placement_t *worse)
{
    if (better->by_host)
        cr_assert_leq(better->off_host_bytes, worse->off_host_bytes);
    if (!better->by_host || better->off_host_bytes == worse->off_host_bytes)
        cr_assert_leq(better->on_host_bytes + better->off_host_bytes, worse->on_host_bytes + worse->off_host_bytes);
    if (better->off_host_bytes == worse->off_host_bytes && better->on_host_bytes == worse->on_host_bytes)
        cr_assert(better->even || !worse->even);
}

Test(placement, matches_brute_force)
{
    static comm_placement_t grids[MOST_GRIDS];
    const int rank_counts[] = {1, 2, 4, 6, 7, 8, 12, 16, 18, 24};
    uint64_t seed = 1;
    for (int trial = 0; trial < 120; trial++) {
        comm_placement_options_t job =
            COMM_PLACEMENT(.ndim = 1 + trial % 5, .ranks = rank_counts[random_below(&seed, 10)], .site_bytes = 3);
        job.ranks_per_host = 1 + random_below(&seed, job.ranks < 6 ? job.ranks : 6);
        for (int d = 0; d < job.ndim; d++) {
            job.lattice[d] = 1 + random_below(&seed, 8);
            job.open[d] = random_below(&seed, 4) == 0;
        }
        int dims[] = {1, 1, 1, 1, 1, 1}, expected = 0, count = 0;
        do
            expected += product(dims, job.ndim) == job.ranks;
        while (next_tuple(dims, job.lattice, job.ndim));

        cr_assert_eq(comm_placement_list(&job, grids, MOST_GRIDS, &count), expected ? COMM_OK : COMM_ERR_ARGUMENT);
        cr_assert_eq(count, expected, "trial %d", trial);
        for (int i = 0; i < count; i++) {
            check_grid(&job, &grids[i]);
            if (i > 0)
                check_order(&grids[i - 1], &grids[i]);
            for (int earlier = 0; earlier < i; earlier++)
                cr_assert_arr_neq(grids[earlier].dims, grids[i].dims, sizeof dims);
        }
    }
}

static comm_placement_t best_of(const comm_placement_options_t *job)
{
    comm_placement_t best;
    int count = 0;
    cr_assert_eq(comm_placement_list(job, &best, 1, &count), COMM_OK, "%s", comm_error());
    return best;
}

Test(placement, breaks_ties_by_squareness_and_then_the_last_dimension)
{
    comm_placement_t sixteen = best_of(&COMM_PLACEMENT(.ndim = NDIM, .lattice = {8, 8, 8, 8}, .ranks = 16));
    cr_assert_arr_eq(sixteen.dims, ((int[]){2, 2, 2, 2}), NDIM * sizeof(int));
    comm_placement_t two = best_of(&COMM_PLACEMENT(.ndim = NDIM, .lattice = {8, 8, 8, 8}, .ranks = 2));
    cr_assert_arr_eq(two.dims, ((int[]){1, 1, 1, 2}), NDIM * sizeof(int));
}

Test(placement, prefers_less_surface_to_equal_blocks)
{
    comm_placement_t best = best_of(&COMM_PLACEMENT(.ndim = NDIM, .lattice = {33, 33, 33, 16}, .ranks = 16));
    cr_assert(!best.even && best.dims[3] == 1);
}

Test(placement, keeps_given_extents)
{
    comm_placement_t best = best_of(&COMM_PLACEMENT(.ndim = 3, .lattice = {8, 8, 64}, .ranks = 8, .dims = {4}));
    cr_assert_arr_eq(best.dims, ((int[]){4, 1, 2}), 3 * sizeof(int));
}

Test(placement, numbers_100000_ranks_both_ways)
{
    comm_placement_t best =
        best_of(&COMM_PLACEMENT(.ndim = NDIM, .lattice = {200, 200, 200, 400}, .ranks = 100000, .ranks_per_host = 8));
    cr_assert(best.even && best.off_host_bytes < best.plain_off_host_bytes);
    for (comm_order_t order = COMM_X_FASTEST; order <= COMM_BY_HOST; order++) {
        int wrong = 0, coords[NDIM], back = -1;
        for (int rank = 0; rank < 100000; rank++)
            wrong += comm_placement_coords_of(&best, order, rank, coords) != COMM_OK ||
                     comm_placement_rank_of(&best, order, coords, &back) != COMM_OK || back != rank;
        cr_assert_eq(wrong, 0);
    }
}

static void expect_refusal(int status, const char *text)
{
    cr_assert(status == COMM_ERR_ARGUMENT && strstr(comm_error(), text), "%s", comm_error());
}

static int list(const comm_placement_options_t *job)
{
    int count = 0;
    return comm_placement_list(job, NULL, 0, &count);
}

Test(placement, names_bad_arguments)
{
    expect_refusal(list(&COMM_PLACEMENT(.ndim = 2, .lattice = {4, 4}, .ranks = 5)), "no grid of 5 ranks");
    expect_refusal(list(&COMM_PLACEMENT(.ndim = 2, .lattice = {4, 4})), "ranks is 0");
    expect_refusal(list(&COMM_PLACEMENT(.ndim = 2, .ranks = 1)), "lattice[0] is 0");
    expect_refusal(list(&COMM_PLACEMENT(.ndim = 1, .lattice = {4}, .ranks = 1, .ranks_per_host = -1)),
                   "ranks_per_host");
    expect_refusal(list(&COMM_PLACEMENT(.ndim = 1, .lattice = {4}, .ranks = 1, .site_bytes = SIZE_MAX)), "overflows");
    comm_placement_t grid = {.ndim = 1, .dims = {4}, .host_block = {3}};
    int value = 4;
    expect_refusal(comm_placement_coords_of(&grid, COMM_X_FASTEST, 4, &value), "rank 4");
    expect_refusal(comm_placement_coords_of(&grid, COMM_BY_HOST, 0, &value), "host_block[0] is 3");
    expect_refusal(comm_placement_rank_of(&grid, COMM_T_FASTEST, &value, &value), "coords[0] is 4");
}

static bool has_blocks_asked_for(const comm_placement_options_t *job, const comm_placement_t *grid)
{
    bool fits = grid->even || !job->even;
    for (int d = 0; d < job->ndim; d++)
        for (int c = 0; c < grid->dims[d]; c++)
            fits = fits && sites_at(job->lattice[d], grid->dims[d], c) % job->multiple[d] == 0;
    return fits;
}

Test(placement, even_and_multiple_keep_just_the_grids_that_qualify_in_their_order)
{
    static comm_placement_t all[MOST_GRIDS], limited[MOST_GRIDS];
    int with_grids = 0, without = 0;
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial;
        comm_placement_options_t any = COMM_PLACEMENT(.ndim = 3, .ranks = 2 + 2 * random_below(&seed, 8),
                                                      .ranks_per_host = 2),
                                 job;
        for (int d = 0; d < any.ndim; d++)
            any.lattice[d] = 16 + 4 * random_below(&seed, 6);
        job = any;
        job.even = trial % 2;
        for (int d = 0; d < job.ndim; d++)
            job.multiple[d] = 1 << random_below(&seed, 3);
        int count = 0, expected = 0, found = 0;
        cr_assert_eq(comm_placement_list(&any, all, MOST_GRIDS, &count), COMM_OK);
        int status = comm_placement_list(&job, limited, MOST_GRIDS, &found);
        for (int i = 0; i < count; i++)
            if (has_blocks_asked_for(&job, &all[i]))
                cr_assert_arr_eq(limited[expected++].dims, all[i].dims, sizeof all[i].dims, "trial %d", (int)trial);
        cr_assert_eq(status, expected ? COMM_OK : COMM_ERR_ARGUMENT);
        cr_assert_eq(found, expected);
        ++*(expected ? &with_grids : &without);
    }
    cr_assert(with_grids > 100 && without > 10, "%d and %d", with_grids, without);
}
