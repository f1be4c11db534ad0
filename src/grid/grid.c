/* Process grids. The grid's positions are numbered, and numbering.c converts between those numbers and coordinates.
 * This file calls such a number a place, which has nothing to do with the places of sites. Usually a rank's place is
 * its own rank number. With a user's `rank_of` map, or under COMM_BY_HOST with hosts whose ranks aren't consecutive,
 * two tables translate between places and ranks. */
#include "grid/grid.h"

#include "bootstrap/agree.h"
#include "core/progress_thread.h"
#include "grid/placement.h"
#include "message/request.h"

#include <stdlib.h>
#include <string.h>

struct comm_grid {
    lc_handle_t handle;
    comm_t *comm;
    comm_placement_t placement;
    comm_order_t order;
    /* The rank at each place, and the place of each rank. Both lie in one allocation, and are NULL if every rank's
     * place is its own number. */
    int *rank_at, *place_of;
    int coords[COMM_MAX_DIMS];
    int lattice[COMM_MAX_DIMS]; /* the lattice's extents, or all 0 if none were given */
    bool open[COMM_MAX_DIMS];
    bool loopback[COMM_MAX_DIMS]; /* where loopback was asked for; it acts only in dimensions of extent 1 */
    int holders;                  /* how many live plans were made from the grid */
    int siblings, index;          /* 0 unless this is a sub-grid: see lc_grid_siblings */
    char fallback[128];
};

static void discard(comm_grid_t *grid)
{
    if (grid)
        free(grid->rank_at);
    free(grid);
}

static void destroy_grid(lc_handle_t *handle)
{
    lc_handle_remove(handle);
    discard(LC_CONTAINER(handle, comm_grid_t, handle));
}

static void coords_of(const comm_grid_t *grid, int rank, int *coords)
{
    lc_place_coords(&grid->placement, grid->order, grid->place_of ? grid->place_of[rank] : rank, coords);
}

static comm_grid_t *publish(comm_grid_t *grid)
{
    coords_of(grid, grid->comm->rank, grid->coords);
    lc_handle_add(grid->comm, &grid->handle, "grid", destroy_grid);
    return grid;
}

static int allocate_tables(comm_grid_t *grid, const char *call)
{
    size_t size = (size_t)grid->comm->size;
    grid->rank_at = calloc(2 * size, sizeof *grid->rank_at);
    if (!grid->rank_at)
        return lc_out_of_memory(grid->comm, call);
    grid->place_of = grid->rank_at + size;
    return COMM_OK;
}

/* Whether all hosts have equally many ranks, and each has consecutive ones, as launchers give them by default. */
static bool hosts_are_runs(const comm_t *comm)
{
    if (comm->host_size * (int64_t)comm->host_count != comm->size)
        return false;
    for (int host = 0, rank = 0; host < comm->host_count; host++)
        for (int i = 0; i < comm->host_size; i++)
            if (comm->hosts[rank++] != host)
                return false;
    return true;
}

/* Numbers the grid for COMM_BY_HOST, by giving each host a consecutive range of places, and sets *per_host to the
 * number of ranks on a host. If hosts differ in size, the grid falls back to COMM_X_FASTEST, and the reason is kept for
 * comm_grid_fallback_reason. */
static int number_by_host(comm_grid_t *grid, const char *call, int *per_host)
{
    const comm_t *comm = grid->comm;
    if (hosts_are_runs(comm)) {
        *per_host = comm->host_size;
        return COMM_OK;
    }
    COMM_TRY(allocate_tables(grid, call));
    int *host_sizes = grid->rank_at;
    for (int rank = 0; rank < comm->size; rank++)
        grid->place_of[rank] = host_sizes[comm->hosts[rank]]++;
    for (int host = 1; host < comm->host_count; host++)
        if (host_sizes[host] != host_sizes[0]) {
            lc_append(grid->fallback, sizeof grid->fallback,
                      "hosts differ in size: host 0 has %d of the ranks and host %d has %d", host_sizes[0], host,
                      host_sizes[host]);
            free(grid->rank_at);
            grid->rank_at = grid->place_of = NULL;
            grid->order = COMM_X_FASTEST;
            return COMM_OK;
        }
    *per_host = host_sizes[0];
    for (int rank = 0; rank < comm->size; rank++) {
        grid->place_of[rank] += comm->hosts[rank] * *per_host;
        grid->rank_at[grid->place_of[rank]] = rank;
    }
    return COMM_OK;
}

static int number_by_map(comm_grid_t *grid, const char *call, const comm_grid_options_t *options)
{
    const comm_t *comm = grid->comm;
    COMM_TRY(allocate_tables(grid, call));
    for (int rank = 0; rank < comm->size; rank++)
        grid->place_of[rank] = -1;
    for (int place = 0; place < comm->size; place++) {
        int coords[COMM_MAX_DIMS] = {0}, earlier[COMM_MAX_DIMS];
        lc_place_coords(&grid->placement, grid->order, place, coords);
        int rank = options->rank_of(coords, options->rank_of_arg);
        if (rank < 0 || rank >= comm->size)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "rank_of maps (%s) to %d, which is not from 0 to %d",
                           lc_tuple(coords, options->ndim).text, rank, comm->size - 1);
        if (grid->place_of[rank] >= 0) {
            coords_of(grid, rank, earlier);
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "rank_of maps both (%s) and (%s) to rank %d",
                           lc_tuple(earlier, options->ndim).text, lc_tuple(coords, options->ndim).text, rank);
        }
        grid->place_of[rank] = place;
        grid->rank_at[place] = rank;
    }
    return COMM_OK;
}

static int lay_out(comm_grid_t *grid, const char *call, const comm_grid_options_t *options)
{
    comm_t *comm = grid->comm;
    COMM_TRY(lc_check_ndim(comm, call, options->ndim));
    COMM_TRY(lc_check_order(comm, call, options->order));
    for (int d = options->ndim; d < COMM_MAX_DIMS; d++) {
        const char *set = options->dims[d] > 1      ? "dims"
                          : options->lattice[d] > 1 ? "lattice"
                          : options->open[d]        ? "open"
                          : options->loopback[d]    ? "loopback"
                                                    : NULL;
        if (set)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s[%d] is set, but ndim is only %d", set, d, options->ndim);
    }
    comm_placement_options_t job = COMM_PLACEMENT(.ndim = options->ndim, .ranks = comm->size, .even = options->even);
    memcpy(job.multiple, options->multiple, sizeof job.multiple);
    for (int d = 0; d < options->ndim; d++) {
        job.dims[d] = options->dims[d];
        job.lattice[d] = grid->lattice[d] = options->lattice[d];
        job.open[d] = grid->open[d] = options->open[d];
        grid->loopback[d] = options->loopback[d] || lc_loopback_everywhere(comm);
    }
    grid->order = options->rank_of ? COMM_X_FASTEST : options->order;
    if (grid->order == COMM_BY_HOST)
        COMM_TRY(number_by_host(grid, call, &job.ranks_per_host));
    COMM_TRY(lc_place_best(comm, call, &job, &grid->placement));
    return options->rank_of ? number_by_map(grid, call, options) : COMM_OK;
}

static int64_t numbering_checksum(const comm_grid_t *grid)
{
    uint64_t sum = 0;
    for (int place = 0; grid->rank_at && place < grid->comm->size; place++)
        sum = (sum ^ (sum >> 29) ^ (uint64_t)(grid->rank_at[place] + 1)) * 0x9e3779b97f4a7c15U;
    return (int64_t)(sum >> 1);
}

static int agree_on_grid(const comm_grid_t *grid, const char *call, int status)
{
    lc_agreed_value_t terms[3 + 4 * COMM_MAX_DIMS] = {{"ndim", -1, grid->placement.ndim}, {"order", -1, grid->order}};
    int count = 2;
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        terms[count++] = (lc_agreed_value_t){"lattice", d, grid->lattice[d]};
        terms[count++] = (lc_agreed_value_t){"dims", d, grid->placement.dims[d]};
        terms[count++] = (lc_agreed_value_t){"open", d, grid->open[d]};
        terms[count++] = (lc_agreed_value_t){"loopback", d, grid->loopback[d]};
    }
    terms[count++] = (lc_agreed_value_t){"the checksum of the map rank_of", -1, status ? 0 : numbering_checksum(grid)};
    return lc_agree_on(grid->comm, call, status, terms, count);
}

static int check_creation(comm_t *comm, const char *call, const comm_grid_options_t *options, comm_grid_t **grid,
                          comm_grid_options_t *copy)
{
    LC_REQUIRE(comm, call, grid);
    *grid = NULL;
    LC_REQUIRE(comm, call, options);
    return lc_read_options(comm, call, options, copy, sizeof *copy);
}

int comm_grid_create(comm_t *comm, const comm_grid_options_t *options, comm_grid_t **grid)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    comm_grid_options_t copy;
    int status = check_creation(comm, __func__, options, grid, &copy);
    comm_grid_t *made = status == COMM_OK ? calloc(1, sizeof *made) : NULL;
    if (!made)
        return lc_agree_on(comm, __func__, status ? status : lc_out_of_memory(comm, __func__), NULL, 0);
    made->comm = comm;
    status = agree_on_grid(made, __func__, lay_out(made, __func__, &copy));
    if (status == COMM_OK)
        *grid = publish(made);
    else
        discard(made);
    return status;
}

/* Works out the sub-grid that this rank belongs to when each dimension d of `grid` is cut into parts[d] equal parts. It
 * fills in all of `sub_grid` but its communicator. */
static int cut(const comm_grid_t *grid, const char *call, const int *parts, comm_grid_t *sub_grid)
{
    LC_REQUIRE(grid->comm, call, parts);
    const int ndim = grid->placement.ndim;
    sub_grid->placement.ndim = ndim;
    sub_grid->order = grid->order == COMM_T_FASTEST ? COMM_T_FASTEST : COMM_X_FASTEST;
    sub_grid->siblings = 1;
    for (int d = 0; d < ndim; d++) {
        if (parts[d] < 1 || grid->placement.dims[d] % parts[d] != 0)
            return lc_fail(grid->comm, COMM_ERR_ARGUMENT, call,
                           "the grid %s can't be cut into %s equal parts: %d doesn't divide %d",
                           lc_tuple(grid->placement.dims, ndim).text, lc_tuple(parts, ndim).text, parts[d],
                           grid->placement.dims[d]);
        int extent = sub_grid->placement.dims[d] = grid->placement.dims[d] / parts[d];
        sub_grid->coords[d] = grid->coords[d] % extent;
        sub_grid->index += grid->coords[d] / extent * sub_grid->siblings;
        sub_grid->siblings *= parts[d];
        sub_grid->lattice[d] = grid->lattice[d];
        sub_grid->open[d] = grid->open[d];
        sub_grid->loopback[d] = grid->loopback[d];
    }
    return COMM_OK;
}

int comm_grid_split(comm_grid_t *grid, const int *parts, comm_grid_t **sub_grid, int *index)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_t *comm = grid->comm;
    LC_ENTER(comm);
    if (!sub_grid)
        return lc_agree_on(comm, __func__, lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "sub_grid is NULL"), NULL, 0);
    *sub_grid = NULL;
    comm_grid_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_agree_on(comm, __func__, lc_out_of_memory(comm, __func__), NULL, 0);
    int status = cut(grid, __func__, parts, made);
    lc_agreed_value_t terms[COMM_MAX_DIMS];
    for (int d = 0; d < grid->placement.ndim; d++)
        terms[d] = (lc_agreed_value_t){"parts", d, status ? 0 : parts[d]};
    status = lc_agree_on(comm, __func__, status, terms, grid->placement.ndim);
    if (status == COMM_OK)
        status = comm_split(comm, made->index, lc_place_rank(&made->placement, made->order, made->coords), &made->comm);
    if (status != COMM_OK) {
        discard(made);
        return status;
    }
    if (index)
        *index = made->index;
    *sub_grid = publish(made);
    return COMM_OK;
}

int comm_grid_free(comm_grid_t *grid)
{
    if (!grid)
        return COMM_OK;
    LC_ENTER(grid->comm);
    comm_t *owned = grid->siblings ? grid->comm : NULL;
    if (grid->holders > 0)
        return lc_fail(grid->comm, COMM_ERR_STATE, __func__, "plans made from the grid are still alive: %d",
                       grid->holders);
    if (owned && owned->live_handles > 1)
        return lc_fail(owned, COMM_ERR_STATE, __func__, "handles on the sub-grid's communicator are still alive: %d",
                       owned->live_handles - 1);
    destroy_grid(&grid->handle);
    return comm_free(owned);
}

void lc_grid_hold(comm_grid_t *grid)
{
    grid->holders++;
}

void lc_grid_let_go(comm_grid_t *grid)
{
    grid->holders--;
}

int lc_grid_siblings(const comm_grid_t *grid, int *index)
{
    *index = grid->index;
    return grid->siblings;
}

bool lc_grid_loops_back(const comm_grid_t *grid, int dim)
{
    return grid->placement.dims[dim] == 1 && grid->loopback[dim];
}

comm_t *comm_grid_comm(const comm_grid_t *grid)
{
    return grid ? grid->comm : NULL;
}

int comm_grid_ndim(const comm_grid_t *grid)
{
    return grid ? grid->placement.ndim : -1;
}

const int *comm_grid_dims(const comm_grid_t *grid)
{
    return grid ? grid->placement.dims : NULL;
}

const int *comm_grid_coords(const comm_grid_t *grid)
{
    return grid ? grid->coords : NULL;
}

const int *comm_grid_lattice(const comm_grid_t *grid)
{
    return grid && grid->lattice[0] ? grid->lattice : NULL;
}

const char *comm_grid_fallback_reason(const comm_grid_t *grid)
{
    return grid ? grid->fallback : NULL;
}

static bool has_dim(const comm_grid_t *grid, int dim)
{
    return grid && dim >= 0 && dim < grid->placement.ndim;
}

bool comm_grid_is_periodic(const comm_grid_t *grid, int dim)
{
    return has_dim(grid, dim) && !grid->open[dim];
}

bool comm_grid_is_partitioned(const comm_grid_t *grid, int dim)
{
    return has_dim(grid, dim) && (grid->placement.dims[dim] > 1 || grid->loopback[dim]);
}

/* Returns the rank at the coordinates `from` plus `offset`. Periodic dimensions wrap around, and beyond an open
 * boundary the result is COMM_NO_RANK. */
static int rank_displaced(const comm_grid_t *grid, const int *from, const int *offset)
{
    int coords[COMM_MAX_DIMS];
    for (int d = 0; d < grid->placement.ndim; d++) {
        int64_t at = (int64_t)from[d] + offset[d];
        int extent = grid->placement.dims[d];
        if (at < 0 || at >= extent) {
            if (grid->open[d])
                return COMM_NO_RANK;
            at %= extent;
        }
        coords[d] = (int)(at < 0 ? at + extent : at);
    }
    int place = lc_place_rank(&grid->placement, grid->order, coords);
    return grid->rank_at ? grid->rank_at[place] : place;
}

int comm_grid_rank_of(const comm_grid_t *grid, const int *coords, int *rank)
{
    LC_REQUIRE(NULL, __func__, grid);
    LC_REQUIRE(grid->comm, __func__, coords);
    LC_REQUIRE(grid->comm, __func__, rank);
    *rank = rank_displaced(grid, (const int[COMM_MAX_DIMS]){0}, coords);
    return COMM_OK;
}

static int check_rank(const comm_grid_t *grid, const char *call, int rank)
{
    if (rank < 0 || rank >= grid->comm->size)
        return lc_fail(grid->comm, COMM_ERR_ARGUMENT, call, "rank %d is not from 0 to %d", rank, grid->comm->size - 1);
    return COMM_OK;
}

int comm_grid_coords_of(const comm_grid_t *grid, int rank, int *coords)
{
    LC_REQUIRE(NULL, __func__, grid);
    LC_REQUIRE(grid->comm, __func__, coords);
    COMM_TRY(check_rank(grid, __func__, rank));
    coords_of(grid, rank, coords);
    return COMM_OK;
}

int comm_grid_neighbor(const comm_grid_t *grid, int dim, int steps, int *rank)
{
    LC_REQUIRE(NULL, __func__, grid);
    LC_REQUIRE(grid->comm, __func__, rank);
    if (!has_dim(grid, dim))
        return lc_fail(grid->comm, COMM_ERR_ARGUMENT, __func__, "dim is %d, not from 0 to %d", dim,
                       grid->placement.ndim - 1);
    int offset[COMM_MAX_DIMS] = {0};
    offset[dim] = steps;
    *rank = rank_displaced(grid, grid->coords, offset);
    return COMM_OK;
}

int lc_grid_block(const comm_grid_t *grid, const char *call, const int *lattice, int rank, int *origin, int *local)
{
    lattice = lattice ? lattice : comm_grid_lattice(grid);
    if (!lattice)
        return lc_fail(grid->comm, COMM_ERR_ARGUMENT, call, "no lattice is given, here or in the grid's options");
    COMM_TRY(check_rank(grid, call, rank));
    const int *dims = grid->placement.dims, ndim = grid->placement.ndim;
    COMM_TRY(lc_check_sites(grid->comm, call, dims, lattice, ndim));
    int coords[COMM_MAX_DIMS] = {0};
    coords_of(grid, rank, coords);
    for (int d = 0; d < ndim; d++) {
        if (origin)
            origin[d] = lc_share_origin(lattice[d], dims[d], coords[d]);
        if (local)
            local[d] = lc_share_extent(lattice[d], dims[d], coords[d]);
    }
    return COMM_OK;
}

int comm_grid_block(const comm_grid_t *grid, const int *lattice, int rank, int *origin, int *local)
{
    LC_REQUIRE(NULL, __func__, grid);
    return lc_grid_block(grid, __func__, lattice, rank, origin, local);
}

static int declare_displaced(comm_grid_t *grid, const char *call, unsigned flags, comm_buffer_t buffer,
                             const int *displacement, int tag, comm_request_t **request)
{
    LC_REQUIRE(NULL, call, grid);
    LC_REQUIRE(grid->comm, call, request);
    *request = NULL;
    LC_REQUIRE(grid->comm, call, displacement);
    LC_ENTER(grid->comm);
    int senders[COMM_MAX_DIMS] = {0};
    for (int d = 0; d < grid->placement.ndim; d++) {
        if (displacement[d] < -COMM_MAX_DISPLACEMENT || displacement[d] > COMM_MAX_DISPLACEMENT)
            return lc_fail(grid->comm, COMM_ERR_ARGUMENT, call, "displacement[%d] is %d, not from -%d to %d", d,
                           displacement[d], COMM_MAX_DISPLACEMENT, COMM_MAX_DISPLACEMENT);
        senders[d] = flags & LC_SEND ? displacement[d] : -displacement[d];
        if (displacement[d] && lc_grid_loops_back(grid, d))
            flags |= LC_LOOPBACK;
    }
    int peer = rank_displaced(grid, grid->coords, displacement);
    if (peer != grid->comm->rank)
        flags &= ~(unsigned)LC_LOOPBACK;
    lc_message_spec_t spec = {flags, buffer, peer, tag, senders, grid->placement.ndim};
    return lc_declare_message(grid->comm, call, &spec, request);
}

int comm_declare_send_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                comm_request_t **request)
{
    return declare_displaced(grid, __func__, LC_SEND, buffer, displacement, tag, request);
}

int comm_declare_recv_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                comm_request_t **request)
{
    return declare_displaced(grid, __func__, LC_RECV, buffer, displacement, tag, request);
}
