/* Grids where the test chooses the hosts and settings. */
#include "comm_backend.h"
#include "conformance.h"

#include <criterion/criterion.h>

#define RUN(rank_main, ...)                                                                                            \
    cr_assert_eq(comm_run(NULL, NULL, &COMM_OPTIONS(.backend = comm_backend_single(), __VA_ARGS__), rank_main, NULL), 0)

static const comm_grid_options_t by_host = {
    .size = sizeof by_host, .ndim = 4, .lattice = {12, 12, 6, 24}, .order = COMM_BY_HOST};

/* With `dealt`, ranks go to the four hosts in turn. */
static int check_hosts_are_blocks(comm_t *comm, bool dealt)
{
    comm_placement_t best;
    int count = 0;
    COMM_TRY(comm_placement_list(
        &COMM_PLACEMENT(.ndim = 4, .lattice = {12, 12, 6, 24}, .ranks = 24, .ranks_per_host = 6), &best, 1, &count));
    comm_grid_t *grid = NULL;
    COMM_TRY(comm_grid_create(comm, &by_host, &grid));
    int rank = comm_rank(comm), expected[4], back = -1;
    COMM_TRY(comm_placement_coords_of(&best, COMM_BY_HOST, dealt ? rank % 4 * 6 + rank / 4 : rank, expected));
    COMM_TRY(comm_grid_rank_of(grid, expected, &back));
    bool right = comm_host_count(comm) == 4 && !*comm_grid_fallback_reason(grid) && back == rank &&
                 memcmp(comm_grid_dims(grid), best.dims, sizeof expected) == 0 &&
                 memcmp(comm_grid_coords(grid), expected, sizeof expected) == 0;
    COMM_TRY(comm_grid_free(grid));
    return !right;
}

static int place_by_host(comm_t *comm, void *arg)
{
    (void)arg;
    COMM_TRY(check_hosts_are_blocks(comm, false));
    comm_t *dealt = NULL;
    COMM_TRY(comm_split(comm, 0, comm_rank(comm) % 6, &dealt));
    COMM_TRY(check_hosts_are_blocks(dealt, true));
    return comm_free(dealt);
}

Test(grid, gives_each_host_the_planned_block)
{
    RUN(place_by_host, .ranks = 24, .ranks_per_host = 6);
}

static int fall_back(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid = NULL;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {3, 2}, .order = COMM_BY_HOST), &grid));
    const int *coords = comm_grid_coords(grid);
    bool right = strstr(comm_grid_fallback_reason(grid), "host 0 has 4 of the ranks and host 1 has 2") &&
                 coords[0] + 3 * coords[1] == comm_rank(comm);
    COMM_TRY(comm_grid_free(grid));
    return !right;
}

Test(grid, falls_back_on_unequal_hosts_and_says_so)
{
    RUN(fall_back, .ranks = 6, .ranks_per_host = 4);
}

static int choose_extents(comm_t *comm, void *arg)
{
    (void)arg;
    static const struct {
        int lattice[2], dims[2];
    } cases[] = {{{8, 64}, {1, 4}}, {{64, 8}, {4, 1}}, {{4, 63}, {1, 4}},
                 {{3, 7}, {1, 4}},  {{3, 3}, {2, 2}},  {{0}, {2, 2}}};
    int wrong = 0;
    comm_grid_t *grid = NULL;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .lattice = {cases[i].lattice[0], cases[i].lattice[1]}),
                                  &grid));
        wrong += memcmp(comm_grid_dims(grid), cases[i].dims, sizeof cases[i].dims) != 0;
        COMM_TRY(comm_grid_free(grid));
    }
    return wrong + (comm_grid_create(comm, &COMM_GRID(.ndim = 2, .lattice = {1, 3}), &grid) != COMM_ERR_ARGUMENT);
}

Test(grid, chooses_the_least_surface)
{
    RUN(choose_extents, .ranks = 4);
}

static int count_partitioned(comm_t *comm, void *count)
{
    comm_grid_t *grid = NULL;
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .loopback[2] = true), &grid));
    for (int d = 0; d < 4; d++)
        *(int *)count += comm_grid_is_partitioned(grid, d);
    return comm_grid_free(grid);
}

Test(grid, loops_back_everywhere_or_per_dimension)
{
    for (comm_switch_t loopback = COMM_ON; loopback <= COMM_OFF; loopback++) {
        int count = 0;
        comm_options_t options = COMM_OPTIONS(.backend = comm_backend_single(), .ranks = 1, .loopback = loopback);
        cr_assert_eq(comm_run(NULL, NULL, &options, count_partitioned, &count), 0);
        cr_assert_eq(count, loopback == COMM_ON ? 4 : 1);
    }
}

static int leave_handles(comm_t *comm, void *arg)
{
    (void)arg;
    comm_grid_t *grid = NULL, *sub_grid = NULL;
    comm_request_t *gather = NULL;
    char field[2], whole[4];
    COMM_TRY(comm_grid_create(comm, &COMM_GRID(.ndim = 1), &grid));
    COMM_TRY(comm_grid_split(grid, (int[]){2}, &sub_grid, NULL));
    return comm_declare_gather_field(sub_grid, (int[]){4}, 1, field, 0, whole, &gather, NULL);
}

static void count_line(const char *line, void *count)
{
    (void)line;
    __atomic_add_fetch((int *)count, 1, __ATOMIC_RELAXED);
}

Test(grid, is_reported_and_freed_if_left_alive)
{
    int lines = 0;
    RUN(leave_handles, .ranks = 4, .log = count_line, .log_arg = &lines);
    cr_assert_gt(lines, 0);
}
