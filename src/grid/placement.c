/* Lists the process grids that fit a lattice, and sorts them from best to worst by their halo traffic. Each cut through
 * dimension d is crossed by one whole cross-section of the lattice in each direction, however unevenly the other
 * dimensions are divided. So a grid's traffic depends only on how many cuts it makes in each dimension. */
#include "grid/placement.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DIVISORS = 1600 }; /* no int has more divisors than this */

typedef struct {
    int count;
    int values[MOST_DIVISORS];
} divisors_t;

typedef struct {
    /* The caller's options, with the defaults filled in. `lattice` is all 0 if it is unknown. */
    comm_placement_options_t options;
    /* For each dimension, the bytes that cross one cut through it, in both directions together. */
    uint64_t cut_bytes[COMM_MAX_DIMS];
    bool equal_hosts;
    uint64_t fewest_off_host; /* a lower bound on the bytes that any grid sends between hosts */
    divisors_t of_ranks, of_host;
} placement_problem_t;

typedef struct {
    comm_placement_t grid;
    /* The total surface of all ranks' blocks, in bytes, including the faces in dimensions that aren't cut. It is least
     * where the blocks are closest to hypercubes. */
    uint64_t surface;
} candidate_t;

/* The state of a search through all ways to write a number as a product of `ndim` factors, one for each dimension.
 * `visit` is called for each way, which it finds in `factors`. */
typedef struct factoring {
    const placement_problem_t *job;
    const divisors_t *divisors;
    /* If this is set, the factor of dimension d must divide within[d]. If it is NULL, the factors must suit the
     * options' `dims`, `lattice`, `even` and `multiple`. */
    const int *within;
    void (*visit)(const struct factoring *walk);
    void *result;
    int factors[COMM_MAX_DIMS];
} factoring_t;

static void list_divisors(int number, divisors_t *divisors)
{
    divisors->count = 0;
    for (int small = 1; small <= number / small; small++)
        if (number % small == 0)
            divisors->values[divisors->count++] = small;
    for (int i = divisors->count - 1; i >= 0; i--)
        if (number / divisors->values[i] != divisors->values[i])
            divisors->values[divisors->count++] = number / divisors->values[i];
}

/* Returns whether dividing dimension `dim` among `ranks` ranks gives blocks of sites that satisfy the options `even`
 * and `multiple`. */
static bool cuts_as_asked(const comm_placement_options_t *options, int dim, int ranks)
{
    int multiple = options->multiple[dim];
    if (multiple > 1)
        return options->lattice[dim] % ((int64_t)ranks * multiple) == 0;
    return !options->even || options->lattice[dim] % ranks == 0;
}

static bool allows(const factoring_t *walk, int dim, int factor)
{
    const comm_placement_options_t *options = &walk->job->options;
    if (walk->within)
        return walk->within[dim] % factor == 0;
    return (!options->dims[dim] || options->dims[dim] == factor) &&
           (!options->lattice[dim] || options->lattice[dim] >= factor) && cuts_as_asked(options, dim, factor);
}

static void factorise(factoring_t *walk, int dim, int rest)
{
    if (dim == walk->job->options.ndim - 1) {
        walk->factors[dim] = rest;
        if (allows(walk, dim, rest))
            walk->visit(walk);
        return;
    }
    for (int i = 0; i < walk->divisors->count && walk->divisors->values[i] <= rest; i++) {
        int factor = walk->factors[dim] = walk->divisors->values[i];
        if (rest % factor == 0 && allows(walk, dim, factor))
            factorise(walk, dim + 1, rest / factor);
    }
}

static uint64_t bytes_between_blocks(const placement_problem_t *job, const int *dims, const int *block)
{
    uint64_t bytes = 0;
    for (int d = 0; d < job->options.ndim; d++) {
        int pieces = dims[d] / block[d];
        if (pieces > 1)
            bytes += job->cut_bytes[d] * (uint64_t)(pieces - job->options.open[d]);
    }
    return bytes;
}

static void keep_best_block(const factoring_t *walk)
{
    comm_placement_t *grid = walk->result;
    uint64_t bytes = bytes_between_blocks(walk->job, grid->dims, walk->factors);
    if (bytes < grid->off_host_bytes) {
        grid->off_host_bytes = bytes;
        memcpy(grid->host_block, walk->factors, sizeof grid->host_block);
    }
}

/* Works out a grid's traffic as if every rank were on a host of its own. */
static candidate_t assess_without_hosts(const placement_problem_t *job, const int *dims)
{
    candidate_t candidate = {.grid = {.ndim = job->options.ndim, .even = true, .by_host = job->equal_hosts}};
    comm_placement_t *grid = &candidate.grid;
    for (int d = 0; d < grid->ndim; d++) {
        grid->dims[d] = dims[d];
        grid->local[d] = lc_share_extent(job->options.lattice[d], dims[d], 0);
        grid->even = grid->even && job->options.lattice[d] % dims[d] == 0;
        grid->host_block[d] = 1;
        candidate.surface += job->cut_bytes[d] * (uint64_t)dims[d];
    }
    grid->off_host_bytes = bytes_between_blocks(job, dims, grid->host_block);
    return candidate;
}

/* Chooses `host_block`, the shape of the block of ranks that each host gets, so that the most traffic stays within
 * hosts. It then divides the grid's bytes into those within and between hosts. It does nothing if hosts differ in
 * size. */
static void place_hosts(const placement_problem_t *job, comm_placement_t *grid)
{
    if (!job->equal_hosts)
        return;
    uint64_t all_bytes = grid->off_host_bytes;
    factoring_t walk = {job, &job->of_host, grid->dims, keep_best_block, grid, {0}};
    grid->off_host_bytes = UINT64_MAX;
    factorise(&walk, 0, job->options.ranks_per_host);
    grid->on_host_bytes = all_bytes - grid->off_host_bytes;
}

static int compare_candidates(const void *left, const void *right)
{
    const candidate_t *a = left, *b = right;
    const uint64_t keys[][2] = {{a->grid.off_host_bytes, b->grid.off_host_bytes},
                                {a->grid.on_host_bytes, b->grid.on_host_bytes},
                                {!a->grid.even, !b->grid.even},
                                {a->surface, b->surface}};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    /* Prefer more ranks in the last dimensions, whose faces are the most contiguous in memory. */
    for (int d = a->grid.ndim - 1; d >= 0; d--)
        if (a->grid.dims[d] != b->grid.dims[d])
            return a->grid.dims[d] > b->grid.dims[d] ? -1 : 1;
    return 0;
}

static int check_dims(const comm_t *comm, const char *call, const comm_placement_options_t *options)
{
    double fixed = 1;
    bool complete = true;
    for (int d = 0; d < options->ndim; d++) {
        if (options->dims[d] < 0)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "dims[%d] is %d, not 0 or more", d, options->dims[d]);
        fixed *= options->dims[d] ? options->dims[d] : 1;
        complete = complete && options->dims[d];
    }
    lc_tuple_t dims = lc_tuple(options->dims, options->ndim);
    if (fixed > options->ranks || (complete ? fixed < options->ranks : options->ranks % (int)fixed != 0))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the grid %s needs %s%.0f rank%s, not %d", dims.text,
                       complete ? "" : "a multiple of ", fixed, fixed == 1 ? "" : "s", options->ranks);
    if (options->lattice[0])
        COMM_TRY(lc_check_sites(comm, call, options->dims, options->lattice, options->ndim));
    return COMM_OK;
}

static int check_blocks(const comm_t *comm, const char *call, const comm_placement_options_t *options)
{
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        int multiple = options->multiple[d], ranks = options->dims[d] ? options->dims[d] : 1;
        if (multiple < 0)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "multiple[%d] is %d, not 0 or more", d, multiple);
        if (d >= options->ndim && multiple > 1)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "multiple[%d] is set, but ndim is only %d", d, options->ndim);
        if ((options->even || multiple > 1) && !options->lattice[0])
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is set, which needs the lattice",
                           options->even ? "even" : "multiple");
        if (d >= options->ndim || cuts_as_asked(options, d, ranks))
            continue;
        if (options->lattice[d] % ranks)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call,
                           "%d ranks can't cut the %d sites of dimension %d into equal blocks", ranks,
                           options->lattice[d], d);
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s has %d sites in dimension %d, which is not a multiple of %d",
                       ranks > 1 ? "a block" : "the lattice", options->lattice[d] / ranks, d, multiple);
    }
    return COMM_OK;
}

static int prepare_job(const comm_t *comm, const char *call, const comm_placement_options_t *given,
                       placement_problem_t *job)
{
    comm_placement_options_t *options = &job->options;
    *options = *given;
    COMM_TRY(lc_check_ndim(comm, call, options->ndim));
    if (!options->site_bytes)
        options->site_bytes = 1;
    bool has_lattice = false;
    for (int d = 0; d < options->ndim; d++)
        has_lattice = has_lattice || options->lattice[d];
    if (has_lattice)
        COMM_TRY(lc_check_lattice(comm, call, options->lattice, options->ndim, options->site_bytes, 2 * options->ndim));
    COMM_TRY(check_dims(comm, call, options));
    COMM_TRY(check_blocks(comm, call, options));

    for (int d = 0; d < options->ndim; d++) {
        job->cut_bytes[d] = 2 * options->site_bytes;
        for (int other = 0; has_lattice && other < options->ndim; other++)
            job->cut_bytes[d] *= other == d ? 1 : (uint64_t)options->lattice[other];
    }
    if (!options->ranks_per_host)
        options->ranks_per_host = 1;
    if (options->ranks_per_host > options->ranks)
        options->ranks_per_host = options->ranks;
    job->equal_hosts = options->ranks % options->ranks_per_host == 0;
    list_divisors(options->ranks, &job->of_ranks);
    list_divisors(options->ranks_per_host, &job->of_host);
    return COMM_OK;
}

typedef struct {
    candidate_t *items;
    int count;
} candidate_list_t;

static int refuse_job(const comm_t *comm, const char *call, const comm_placement_options_t *options)
{
    int multiple[COMM_MAX_DIMS];
    bool has_multiple = false;
    for (int d = 0; d < options->ndim; d++) {
        multiple[d] = options->multiple[d] ? options->multiple[d] : 1;
        has_multiple = has_multiple || multiple[d] > 1;
    }
    lc_tuple_t lattice = lc_tuple(options->lattice, options->ndim);
    if (!options->even && !has_multiple)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "no grid of %d ranks leaves every rank a site of the lattice %s",
                       options->ranks, lattice.text);
    return lc_fail(comm, COMM_ERR_ARGUMENT, call, "no grid of %d ranks cuts the lattice %s into %sblocks%s%s",
                   options->ranks, lattice.text, options->even ? "equal " : "",
                   has_multiple ? " whose extents are multiples of " : "",
                   has_multiple ? lc_tuple(multiple, options->ndim).text : "");
}

static int walk_grids(const comm_t *comm, const char *call, const placement_problem_t *job,
                      void (*visit)(const factoring_t *), candidate_list_t *found)
{
    const comm_placement_options_t *options = &job->options;
    factoring_t walk = {job, &job->of_ranks, NULL, visit, found, {0}};
    found->count = 0;
    factorise(&walk, 0, options->ranks);
    return found->count ? COMM_OK : refuse_job(comm, call, options);
}

static void keep_fewest_bytes(const factoring_t *walk)
{
    uint64_t *fewest = walk->result, bytes = assess_without_hosts(walk->job, walk->factors).grid.off_host_bytes;
    *fewest = bytes < *fewest ? bytes : *fewest;
}

/* Returns a lower bound on the bytes that any grid sends between hosts. The hosts' blocks of ranks form a coarser grid,
 * and that grid alone decides the traffic between hosts. So the bound is the traffic of the best grid of hosts. */
static uint64_t fewest_bytes_off_host(const placement_problem_t *job)
{
    placement_problem_t hosts = *job;
    memset(hosts.options.dims, 0, sizeof hosts.options.dims);
    uint64_t fewest = UINT64_MAX;
    factoring_t walk = {&hosts, &job->of_ranks, NULL, keep_fewest_bytes, &fewest, {0}};
    factorise(&walk, 0, job->options.ranks / job->options.ranks_per_host);
    return fewest;
}

/* Called for each possible grid, and keeps the best so far in the walk's result. Every rank runs this search, so it
 * must be quick. It therefore skips place_hosts for a grid that couldn't win even if its bytes between hosts were at
 * the lower bound. */
static void keep_best_grid(const factoring_t *walk)
{
    const placement_problem_t *job = walk->job;
    candidate_list_t *found = walk->result;
    candidate_t candidate = assess_without_hosts(job, walk->factors), at_best = candidate;
    at_best.grid.off_host_bytes = job->fewest_off_host;
    at_best.grid.on_host_bytes = candidate.grid.off_host_bytes - job->fewest_off_host;
    if (found->count && compare_candidates(&at_best, found->items) >= 0)
        return;
    place_hosts(job, &candidate.grid);
    if (found->count++ == 0 || compare_candidates(&candidate, found->items) < 0)
        *found->items = candidate;
}

int lc_place_best(const comm_t *comm, const char *call, const comm_placement_options_t *options, comm_placement_t *best)
{
    placement_problem_t job;
    COMM_TRY(prepare_job(comm, call, options, &job));
    job.fewest_off_host = job.equal_hosts ? fewest_bytes_off_host(&job) : 0;
    candidate_t candidate = {0};
    COMM_TRY(walk_grids(comm, call, &job, keep_best_grid, &(candidate_list_t){&candidate, 0}));
    *best = candidate.grid;
    return COMM_OK;
}

/* Returns the bytes that the rank at `coords` exchanges, in both directions, with the next `later` ranks, if ranks are
 * numbered with x fastest. The caller sets `later` to the number of higher ranks on that rank's host. */
static uint64_t bytes_to_later_ranks(const placement_problem_t *job, const comm_placement_t *grid, const int *coords,
                                     int later)
{
    uint64_t bytes = 0;
    for (int d = 0, stride = 1; d < grid->ndim && stride <= later; stride *= grid->dims[d++]) {
        int last = grid->dims[d] - 1;
        bool wraps_here = last > 0 && coords[d] == 0 && !job->options.open[d] && last * stride <= later;
        uint64_t face = 2 * job->options.site_bytes * (uint64_t)((coords[d] < last) + wraps_here);
        for (int other = 0; face && other < grid->ndim; other++)
            if (other != d)
                face *= (uint64_t)lc_share_extent(job->options.lattice[other], grid->dims[other], coords[other]);
        bytes += face;
    }
    return bytes;
}

/* Sets the grid's `plain_off_host_bytes`: the traffic between hosts if ranks are numbered with x fastest. A host's
 * ranks need not form a block then, so this visits every rank. A grid that can't be numbered by host takes its other
 * byte counts from this numbering too. */
static void add_plain_numbering(const placement_problem_t *job, comm_placement_t *grid)
{
    int per_host = job->options.ranks_per_host, coords[COMM_MAX_DIMS] = {0};
    uint64_t on_host = 0;
    for (int rank = 0; rank < job->options.ranks; rank++) {
        on_host += bytes_to_later_ranks(job, grid, coords, per_host - 1 - rank % per_host);
        for (int d = 0; d < grid->ndim && ++coords[d] == grid->dims[d]; d++)
            coords[d] = 0;
    }
    grid->plain_off_host_bytes = grid->on_host_bytes + grid->off_host_bytes - on_host;
    if (!grid->by_host) {
        grid->on_host_bytes = on_host;
        grid->off_host_bytes = grid->plain_off_host_bytes;
    }
}

/* Called for each possible grid. It counts the grid, and also stores it if the list has memory. comm_placement_list
 * runs one search to count the grids, and a second to store them. */
static void keep_every_grid(const factoring_t *walk)
{
    candidate_list_t *found = walk->result;
    if (found->items) {
        found->items[found->count] = assess_without_hosts(walk->job, walk->factors);
        place_hosts(walk->job, &found->items[found->count].grid);
    }
    found->count++;
}

static int read_job(const char *call, const comm_placement_options_t *given, placement_problem_t *job)
{
    comm_placement_options_t options;
    COMM_TRY(lc_read_options(NULL, call, given, &options, sizeof options));
    COMM_TRY(lc_check_ndim(NULL, call, options.ndim));
    COMM_TRY(lc_check_positive(NULL, call, "lattice", options.lattice, options.ndim));
    if (options.ranks < 1 || options.ranks > COMM_MAX_PLACED_RANKS)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "ranks is %d, not from 1 to %d", options.ranks,
                       COMM_MAX_PLACED_RANKS);
    if (options.ranks_per_host < 0)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, call, "ranks_per_host is %d, not 0 or more", options.ranks_per_host);
    return prepare_job(NULL, call, &options, job);
}

int comm_placement_list(const comm_placement_options_t *options, comm_placement_t *best, int capacity, int *count)
{
    LC_REQUIRE(NULL, __func__, options);
    LC_REQUIRE(NULL, __func__, count);
    if (capacity < 0)
        return lc_fail(NULL, COMM_ERR_ARGUMENT, __func__, "capacity is %d, not 0 or more", capacity);
    if (capacity > 0)
        LC_REQUIRE(NULL, __func__, best);
    placement_problem_t job;
    COMM_TRY(read_job(__func__, options, &job));
    candidate_list_t found = {NULL, 0};
    COMM_TRY(walk_grids(NULL, __func__, &job, keep_every_grid, &found));
    *count = found.count;
    if (capacity == 0)
        return COMM_OK;

    found.items = malloc((size_t)found.count * sizeof *found.items);
    if (!found.items)
        return lc_out_of_memory(NULL, __func__);
    int status = walk_grids(NULL, __func__, &job, keep_every_grid, &found);
    qsort(found.items, (size_t)found.count, sizeof *found.items, compare_candidates);
    for (int i = 0; i < found.count && i < capacity; i++) {
        best[i] = found.items[i].grid;
        add_plain_numbering(&job, &best[i]);
    }
    free(found.items);
    return status;
}
