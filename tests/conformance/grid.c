#include "conformance.h"

static comm_grid_t *make_grid(comm_t *comm, const comm_grid_options_t *options)
{
    comm_grid_t *grid = NULL;
    OK(comm_grid_create(comm, options, &grid));
    return grid;
}

static int count_through(const int *coords, const int *dims, int ndim, bool x_fastest)
{
    int rank = 0;
    for (int n = 0; n < ndim; n++) {
        int d = x_fastest ? ndim - 1 - n : n;
        rank = rank * dims[d] + coords[d];
    }
    return rank;
}

CONFORMANCE(grid, numbers_ranks_with_x_or_t_fastest)
{
    for (int ndim = 1; ndim <= COMM_MAX_DIMS; ndim++)
        for (comm_order_t order = COMM_X_FASTEST; order <= COMM_T_FASTEST; order++) {
            comm_grid_t *grid = make_grid(comm, &COMM_GRID(.ndim = ndim, .order = order));
            CHECK(comm_grid_comm(grid) == comm && comm_grid_ndim(grid) == ndim, "ndim %d", ndim);
            for (int rank = 0; rank < comm_size(comm); rank++) {
                int coords[COMM_MAX_DIMS], back = -1;
                OK(comm_grid_coords_of(grid, rank, coords));
                OK(comm_grid_rank_of(grid, coords, &back));
                CHECK(back == rank, "rank %d came back as %d", rank, back);
                CHECK(count_through(coords, comm_grid_dims(grid), ndim, order == COMM_X_FASTEST) == rank, "%d", rank);
                if (rank == comm_rank(comm))
                    CHECK(memcmp(coords, comm_grid_coords(grid), (size_t)ndim * sizeof *coords) == 0, "own coords");
            }
            OK(comm_grid_free(grid));
        }
}

static int backwards(const int *coords, void *comm)
{
    return comm_size(comm) - 1 - coords[1];
}

CONFORMANCE(grid, follows_the_users_map)
{
    int size = comm_size(comm), rank = comm_rank(comm), above = -1;
    comm_grid_t *grid =
        make_grid(comm, &COMM_GRID(.ndim = 2, .dims = {1, size}, .rank_of = backwards, .rank_of_arg = comm));
    CHECK(comm_grid_coords(grid)[1] == size - 1 - rank, "at %d", comm_grid_coords(grid)[1]);
    OK(comm_grid_neighbor(grid, 1, +1, &above));
    CHECK(above == (rank + size - 1) % size, "neighbour %d", above);
    OK(comm_grid_free(grid));
}

CONFORMANCE(grid, wraps_unless_open)
{
    int size = comm_size(comm), rank = comm_rank(comm), found = 0;
    for (int open = 0; open < 2; open++) {
        comm_grid_t *grid = make_grid(comm, &COMM_GRID(.ndim = 2, .dims = {size, 1}, .open = {open}));
        CHECK(comm_grid_is_periodic(grid, 0) == !open && comm_grid_is_periodic(grid, 1), "open %d", open);
        for (int steps = -2 * size; steps <= 2 * size; steps++) {
            bool beyond = rank + steps < 0 || rank + steps >= size;
            OK(comm_grid_neighbor(grid, 0, steps, &found));
            CHECK(found == (open && beyond ? COMM_NO_RANK : (rank + steps + 2 * size) % size), "%d: %d", steps, found);
        }
        OK(comm_grid_neighbor(grid, 1, INT32_MIN, &found));
        CHECK(found == rank, "far along extent 1: %d", found);
        OK(comm_grid_rank_of(grid, (int[]){-1, 5}, &found));
        CHECK(found == (open ? COMM_NO_RANK : size - 1), "at -1: %d", found);
        OK(comm_grid_free(grid));
    }
}

CONFORMANCE(grid, divides_sites_unevenly, .ranks = 4)
{
    comm_grid_t *grid = make_grid(comm, &COMM_GRID(.ndim = 2, .lattice = {1, 6}));
    const int origins[] = {0, 2, 4, 5}, extents[] = {2, 2, 1, 1};
    int origin[2], local[2];
    for (int rank = 0; rank < 4; rank++) {
        OK(comm_grid_block(grid, (int[]){1, 6}, rank, origin, local));
        CHECK(origin[0] == 0 && local[0] == 1 && origin[1] == origins[rank] && local[1] == extents[rank], "%d", rank);
    }
    FAILS(comm_grid_block(grid, (int[]){1, 3}, 0, origin, local), COMM_ERR_ARGUMENT, "no site");

    comm_grid_t *half = NULL;
    OK(comm_grid_split(grid, (int[]){1, 2}, &half, NULL));
    OK(comm_grid_block(grid, NULL, 3, origin, NULL));
    OK(comm_grid_block(half, NULL, 1, NULL, local));
    CHECK(origin[1] == 5 && local[1] == 3 && comm_grid_lattice(half)[1] == 6, "%d, %d", origin[1], local[1]);
    OK(comm_grid_free(half));
    OK(comm_grid_free(grid));
}

CONFORMANCE(grid, needs_as_many_ranks_as_it_has_places, .ranks = 1)
{
    comm_grid_t *grid = NULL;
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {65536, 65536}), &grid), COMM_ERR_ARGUMENT,
          "needs 4294967296 ranks");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {3, 0}), &grid), COMM_ERR_ARGUMENT, "a multiple of 3");
    CHECK(!grid, "a refused grid was returned");
}

static int past_the_end(const int *coords, void *comm)
{
    return coords[0] + comm_size(comm);
}

CONFORMANCE(grid, refuses_bad_arguments)
{
    comm_grid_t *grid = NULL;
    int value[COMM_MAX_DIMS];
    FAILS(comm_grid_create(comm, NULL, &grid), COMM_ERR_ARGUMENT, "options is NULL");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 7), &grid), COMM_ERR_ARGUMENT, "ndim is 7");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .dims = {-1}), &grid), COMM_ERR_ARGUMENT, "dims[0] is -1");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .dims = {1, 2}), &grid), COMM_ERR_ARGUMENT, "ndim is only 1");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {64, 2}), &grid), COMM_ERR_ARGUMENT,
          "lattice[1] is set");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .open[2] = true), &grid), COMM_ERR_ARGUMENT, "open[2] is set");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .lattice = {64}), &grid), COMM_ERR_ARGUMENT, "lattice[1] is 0");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .rank_of = past_the_end, .rank_of_arg = comm), &grid),
          COMM_ERR_ARGUMENT, "rank_of maps (0) to");
    bool last = comm_rank(comm) == comm_size(comm) - 1;
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1), last ? NULL : &grid), COMM_ERR_ARGUMENT, "grid is NULL");

    grid = make_grid(comm, &COMM_GRID(.ndim = 2));
    FAILS(comm_grid_neighbor(grid, 2, 1, value), COMM_ERR_ARGUMENT, "dim is 2");
    FAILS(comm_grid_block(grid, NULL, 0, value, NULL), COMM_ERR_ARGUMENT, "no lattice is given");
    FAILS(comm_grid_coords_of(grid, -1, value), COMM_ERR_ARGUMENT, "rank -1");
    comm_request_t *request = NULL;
    FAILS(comm_declare_recv_displaced(grid, comm_contiguous(value, 4), (int[]){0, INT32_MIN}, 0, &request),
          COMM_ERR_ARGUMENT, "displacement[1]");
    OK(comm_grid_free(grid));
    OK(comm_grid_free(NULL));
    CHECK(comm_grid_ndim(NULL) == -1 && !comm_grid_dims(NULL) && !comm_grid_is_periodic(NULL, 0), "getters");
}

static int to_zero(const int *coords, void *arg)
{
    (void)coords, (void)arg;
    return 0;
}

static int rotated_by_rank(const int *coords, void *comm)
{
    return (coords[0] + comm_rank(comm)) % comm_size(comm);
}

CONFORMANCE(grid, is_refused_everywhere_if_ranks_differ, .min_ranks = 2)
{
    int size = comm_size(comm);
    bool odd = comm_rank(comm) == size - 1;
    comm_grid_t *grid = NULL;
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .dims = {odd ? size : 1, odd ? 1 : size}), &grid),
          COMM_ERR_MISMATCH, "dims[0]");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1 + odd), &grid), COMM_ERR_MISMATCH, "ndim");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .open = {false, odd}), &grid), COMM_ERR_MISMATCH, "open[1]");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .order = odd ? COMM_T_FASTEST : COMM_X_FASTEST), &grid),
          COMM_ERR_MISMATCH, "order");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .rank_of = rotated_by_rank, .rank_of_arg = comm), &grid),
          COMM_ERR_MISMATCH, "rank_of");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .rank_of = odd ? to_zero : NULL), &grid), COMM_ERR_ARGUMENT,
          "maps both (0) and (1) to rank 0");
}

static void check_sub_grid(comm_t *comm, comm_grid_t *grid, const int *parts)
{
    comm_grid_t *sub_grid = NULL;
    int index = -1, place[2];
    OK(comm_grid_split(grid, parts, &sub_grid, &index));
    const int *extents = comm_grid_dims(sub_grid), *coords = comm_grid_coords(grid);
    for (int d = 0; d < 2; d++) {
        CHECK(extents[d] * parts[d] == comm_grid_dims(grid)[d], "extent %d", extents[d]);
        CHECK(comm_grid_coords(sub_grid)[d] == coords[d] % extents[d], "place along %d", d);
        CHECK(comm_grid_is_periodic(sub_grid, d) == comm_grid_is_periodic(grid, d), "periodicity along %d", d);
        place[d] = coords[d] / extents[d];
    }
    CHECK(index == count_through(place, parts, 2, true), "index %d", index);

    /* What arrives from above in y is the rank there in the full grid, wrapped within the sub-grid. */
    int own = comm_rank(comm), got = -1, expected = -1;
    comm_request_t *send = NULL, *receive = NULL;
    OK(comm_declare_send_displaced(sub_grid, comm_contiguous(&own, sizeof own), (int[]){0, -1}, 0, &send));
    OK(comm_declare_recv_displaced(sub_grid, comm_contiguous(&got, sizeof got), (int[]){0, +1}, 0, &receive));
    OK(comm_start(send));
    OK(comm_start(receive));
    OK(comm_wait(receive));
    OK(comm_wait(send));
    OK(comm_grid_rank_of(grid, (int[]){coords[0], place[1] * extents[1] + (coords[1] + 1) % extents[1]}, &expected));
    CHECK(got == expected, "got %d, not %d", got, expected);
    FAILS(comm_grid_free(sub_grid), COMM_ERR_STATE, "still alive");
    OK(comm_request_free(send));
    OK(comm_request_free(receive));
    OK(comm_grid_free(sub_grid));
}

CONFORMANCE(grid, splits_into_sub_grids)
{
    for (comm_order_t order = COMM_X_FASTEST; order <= COMM_BY_HOST; order++) {
        comm_grid_t *grid = make_grid(comm, &COMM_GRID(.ndim = 2, .open = {true}, .order = order)), *sub_grid = NULL;
        const int *dims = comm_grid_dims(grid);
        check_sub_grid(comm, grid, (int[]){1, 1});
        check_sub_grid(comm, grid, (int[]){dims[0], 1});
        check_sub_grid(comm, grid, (int[]){1, dims[1] % 2 ? dims[1] : 2});
        FAILS(comm_grid_split(grid, (int[]){1, dims[1] + 1}, &sub_grid, NULL), COMM_ERR_ARGUMENT, "equal parts");
        if (comm_size(comm) > 1)
            FAILS(comm_grid_split(grid, comm_rank(comm) ? dims : (const int[]){1, 1}, &sub_grid, NULL),
                  COMM_ERR_MISMATCH, "parts[");
        OK(comm_grid_free(grid));
    }
}

/* Sends a number to this rank, and returns the route that both ends took. */
static comm_route_kind_t route_to_itself(comm_t *comm, comm_grid_t *grid, int x, int y)
{
    int sent = 7 + x + y, got = 0;
    comm_request_t *ends[2];
    comm_route_t routes[2];
    OK(comm_declare_send_displaced(grid, comm_contiguous(&sent, sizeof sent), (int[]){x, y, 0}, 0, &ends[0]));
    OK(comm_declare_recv_displaced(grid, comm_contiguous(&got, sizeof got), (int[]){-x, -y, 0}, 0, &ends[1]));
    OK(comm_start(ends[0]));
    OK(comm_start(ends[1]));
    for (int i = 0; i < 2; i++) {
        OK(comm_wait(ends[i]));
        OK(comm_request_route(ends[i], &routes[i]));
        OK(comm_request_free(ends[i]));
    }
    CHECK(got == sent && routes[0].kind == routes[1].kind, "displacement %d,%d", x, y);
    return routes[0].kind;
}

CONFORMANCE(grid, loops_back_only_along_the_dimensions_asked_for)
{
    comm_grid_t *grid = make_grid(comm, &COMM_GRID(.ndim = 3, .dims = {1, 1, 0}, .loopback = {true}));
    CHECK(comm_grid_is_partitioned(grid, 0), "x is looped back");
    CHECK(route_to_itself(comm, grid, 1, 0) != COMM_ROUTE_SELF, "along x");
    CHECK(route_to_itself(comm, grid, -1, 1) != COMM_ROUTE_SELF, "along a diagonal");
    CHECK(route_to_itself(comm, grid, 0, 0) == COMM_ROUTE_SELF, "with no displacement");
    /* y is looped back too under COMM_LOOPBACK. */
    CHECK((route_to_itself(comm, grid, 0, 1) != COMM_ROUTE_SELF) == comm_grid_is_partitioned(grid, 1), "along y");
    OK(comm_grid_free(grid));
}

CONFORMANCE(grid, has_equal_blocks_and_multiples_if_asked)
{
    int size = comm_size(comm), local[2];
    comm_grid_t *grid = NULL;
    /* The least surface would cut the long dimension, which no number of ranks above 1 divides. */
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .lattice = {size, 9973}, .even = true), &grid));
    CHECK(comm_grid_dims(grid)[0] == size, "dims[0] is %d", comm_grid_dims(grid)[0]);
    OK(comm_grid_free(grid));
    OK(comm_grid_create(
        comm, &COMM_GRID(.ndim = 2, .lattice = {4 * size, 1024}, .multiple = {4, 1024}, .order = COMM_BY_HOST), &grid));
    OK(comm_grid_block(grid, NULL, comm_rank(comm), NULL, local));
    CHECK(local[0] == 4 && local[1] == 1024, "local is %d,%d", local[0], local[1]);
    OK(comm_grid_free(grid));

    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 2, .even = true), &grid), COMM_ERR_ARGUMENT, "needs the lattice");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {64}, .multiple = {-2}), &grid), COMM_ERR_ARGUMENT,
          "multiple[0] is -2");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .lattice = {64}, .multiple = {0, 2}), &grid), COMM_ERR_ARGUMENT,
          "ndim is only 1");
    FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .dims = {size}, .lattice = {6 * size}, .multiple = {4}), &grid),
          COMM_ERR_ARGUMENT, "has 6 sites in dimension 0, which is not a multiple of 4");
    if (size > 1)
        FAILS(comm_grid_create(comm, &COMM_GRID(.ndim = 1, .dims = {size}, .lattice = {9973}, .even = true), &grid),
              COMM_ERR_ARGUMENT, "into equal blocks");
}
