/* Converts between ranks and grid coordinates, and has the checks of arguments that all calls on grids and lattices
 * share. */
#include "grid/placement.h"

#include "core/error.h"

lc_tuple_t lc_tuple(const int *values, int ndim)
{
    lc_tuple_t tuple = {""};
    for (int d = 0; d < ndim; d++)
        lc_append(tuple.text, sizeof tuple.text, d ? ",%d" : "%d", values[d]);
    return tuple;
}

int lc_check_ndim(const comm_t *comm, const char *call, int ndim)
{
    if (ndim < 1 || ndim > COMM_MAX_DIMS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "ndim is %d, not from 1 to %d", ndim, COMM_MAX_DIMS);
    return COMM_OK;
}

int lc_check_positive(const comm_t *comm, const char *call, const char *name, const int *values, int ndim)
{
    for (int d = 0; d < ndim; d++)
        if (values[d] < 1)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is %d, not 1 or more", name, d, values[d]);
    return COMM_OK;
}

int lc_check_order(const comm_t *comm, const char *call, comm_order_t order)
{
    if (order != COMM_X_FASTEST && order != COMM_T_FASTEST && order != COMM_BY_HOST)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "order is %d, which is no comm_order_t", (int)order);
    return COMM_OK;
}

int lc_check_sites(const comm_t *comm, const char *call, const int *dims, const int *lattice, int ndim)
{
    for (int d = 0; d < ndim; d++)
        if (dims[d] > lattice[d])
            return lc_fail(comm, COMM_ERR_ARGUMENT, call,
                           "the grid %s leaves a rank with no site of the lattice %s: dimension %d has %d ranks for an "
                           "extent of %d",
                           lc_tuple(dims, ndim).text, lc_tuple(lattice, ndim).text, d, dims[d], lattice[d]);
    return COMM_OK;
}

int lc_check_lattice(const comm_t *comm, const char *call, const int *lattice, int ndim, size_t site_bytes, int copies)
{
    COMM_TRY(lc_check_positive(comm, call, "lattice", lattice, ndim));
    int64_t bytes = 0;
    bool overflows = __builtin_mul_overflow(site_bytes, copies, &bytes);
    for (int d = 0; d < ndim; d++)
        overflows |= __builtin_mul_overflow(bytes, lattice[d], &bytes);
    if (overflows)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the size of the lattice %s with %zu-byte sites overflows",
                       lc_tuple(lattice, ndim).text, site_bytes);
    return COMM_OK;
}

/* Returns how many ranks a block of the grid has along `dim`. Every order numbers the ranks within one block first, and
 * then goes on to the next block. Under COMM_BY_HOST a block is a host's ranks, and under the other two orders it is a
 * single rank. */
static int block_extent(const comm_placement_t *placement, comm_order_t order, int dim)
{
    return order == COMM_BY_HOST ? placement->host_block[dim] : 1;
}

static int nth_fastest(const comm_placement_t *placement, comm_order_t order, int n)
{
    return order == COMM_T_FASTEST ? placement->ndim - 1 - n : n;
}

void lc_place_coords(const comm_placement_t *placement, comm_order_t order, int rank, int *coords)
{
    for (int d = 0; d < placement->ndim; d++) {
        int block = block_extent(placement, order, d);
        coords[d] = rank % block;
        rank /= block;
    }
    for (int n = 0; n < placement->ndim; n++) {
        int d = nth_fastest(placement, order, n);
        int block = block_extent(placement, order, d);
        int blocks = placement->dims[d] / block;
        coords[d] += rank % blocks * block;
        rank /= blocks;
    }
}

int lc_place_rank(const comm_placement_t *placement, comm_order_t order, const int *coords)
{
    int rank = 0;
    for (int n = placement->ndim - 1; n >= 0; n--) {
        int d = nth_fastest(placement, order, n);
        int block = block_extent(placement, order, d);
        rank = rank * (placement->dims[d] / block) + coords[d] / block;
    }
    for (int d = placement->ndim - 1; d >= 0; d--) {
        int block = block_extent(placement, order, d);
        rank = rank * block + coords[d] % block;
    }
    return rank;
}

static int check_numbering(const char *call, const comm_placement_t *placement, comm_order_t order, int *ranks)
{
    LC_REQUIRE(NULL, call, placement);
    COMM_TRY(lc_check_ndim(NULL, call, placement->ndim));
    COMM_TRY(lc_check_order(NULL, call, order));
    COMM_TRY(lc_check_positive(NULL, call, "dims", placement->dims, placement->ndim));
    *ranks = 1;
    for (int d = 0; d < placement->ndim; d++) {
        int block = block_extent(placement, order, d);
        if (block < 1 || placement->dims[d] % block != 0)
            return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "host_block[%d] is %d, which doesn't divide the extent %d", d,
                           block, placement->dims[d]);
        if (__builtin_mul_overflow(*ranks, placement->dims[d], ranks))
            return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "the number of ranks in the grid %s overflows",
                           lc_tuple(placement->dims, placement->ndim).text);
    }
    return COMM_OK;
}

int comm_placement_coords_of(const comm_placement_t *placement, comm_order_t order, int rank, int *coords)
{
    int ranks = 0;
    COMM_TRY(check_numbering(__func__, placement, order, &ranks));
    LC_REQUIRE(NULL, __func__, coords);
    if (rank < 0 || rank >= ranks)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "rank %d is not from 0 to %d", rank, ranks - 1);
    lc_place_coords(placement, order, rank, coords);
    return COMM_OK;
}

int comm_placement_rank_of(const comm_placement_t *placement, comm_order_t order, const int *coords, int *rank)
{
    int ranks = 0;
    COMM_TRY(check_numbering(__func__, placement, order, &ranks));
    LC_REQUIRE(NULL, __func__, coords);
    LC_REQUIRE(NULL, __func__, rank);
    for (int d = 0; d < placement->ndim; d++)
        if (coords[d] < 0 || coords[d] >= placement->dims[d])
            return lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "coords[%d] is %d, not from 0 to %d", d, coords[d],
                           placement->dims[d] - 1);
    *rank = lc_place_rank(placement, order, coords);
    return COMM_OK;
}
