#include "geometry.h"

#include <string.h>

static int find_block(job_t *job, geometry_t *geometry)
{
    int rank = comm_rank(comm_grid_comm(geometry->grid));
    COMM_TRY(
        job_check(job, comm_grid_block(geometry->grid, geometry->lattice, rank, geometry->origin, geometry->local)));
    if (box_volume(geometry->local) > INT32_MAX)
        problem_set(&job->problem, "a block of " FOUR_FORMAT " sites is too large for one rank, which holds at most %d",
                    FOUR(geometry->local), INT32_MAX);
    else
        geometry->sites = (int32_t)box_volume(geometry->local);
    return job_agree(job);
}

/* With --split, each extent of the grid must be a multiple of the split's, which comm_grid_create can't promise. So
 * this cuts the lattice as the split does, finds the best grid for one piece, and repeats it for every piece. */
static bool choose_divisible_grid(const options_t *options, const int *lattice, int ranks, int *dims,
                                  problem_t *problem)
{
    if (ranks % options->sub_grids != 0)
        return REFUSE(problem, "--split " FOUR_FORMAT " makes %d sub-grids, which does not divide the job's %d ranks",
                      FOUR(options->split), options->sub_grids, ranks);
    comm_placement_options_t piece = COMM_PLACEMENT(.ndim = NDIM, .ranks = ranks / options->sub_grids);
    for (int mu = 0; mu < NDIM; mu++)
        piece.lattice[mu] = lattice[mu] / options->split[mu];
    comm_placement_t best;
    int count = 0;
    if (comm_placement_list(&piece, &best, 1, &count) != COMM_OK)
        return REFUSE(problem, "no grid of %d ranks fits both --split " FOUR_FORMAT " and the lattice " FOUR_FORMAT,
                      ranks, FOUR(options->split), FOUR(lattice));
    for (int mu = 0; mu < NDIM; mu++)
        dims[mu] = best.dims[mu] * options->split[mu];
    return true;
}

int geometry_create(job_t *job, const options_t *options, const int *lattice, geometry_t *geometry)
{
    comm_grid_options_t grid = COMM_GRID(.ndim = NDIM, .dims = {FOUR(options->grid)}, .lattice = {FOUR(lattice)});
    memcpy(geometry->lattice, lattice, sizeof geometry->lattice);
    if (options->grid[0] == 0 && options->sub_grids > 1)
        choose_divisible_grid(options, lattice, comm_size(job->comm), grid.dims, &job->problem);
    for (int mu = 0; mu < NDIM; mu++)
        if (grid.dims[mu] > lattice[mu])
            problem_set(&job->problem,
                        "the grid " FOUR_FORMAT " leaves ranks without a site of the lattice " FOUR_FORMAT,
                        FOUR(grid.dims), FOUR(lattice));
    COMM_TRY(job_agree(job));
    COMM_TRY(job_check(job, comm_grid_create(job->comm, &grid, &geometry->grid)));
    return find_block(job, geometry);
}

int geometry_split(job_t *job, const geometry_t *whole, const int *parts, geometry_t *part, int *index)
{
    memcpy(part->lattice, whole->lattice, sizeof part->lattice);
    COMM_TRY(job_check(job, comm_grid_split(whole->grid, parts, &part->grid, index)));
    return find_block(job, part);
}

void geometry_log(const job_t *job, const geometry_t *geometry)
{
    job_log(job, "grid " FOUR_FORMAT " on %d host(s), backend %s: " FOUR_FORMAT " sites, up to " FOUR_FORMAT " a rank",
            FOUR(comm_grid_dims(geometry->grid)), comm_host_count(job->comm), comm_backend_name(job->comm),
            FOUR(geometry->lattice), FOUR(geometry->local));
}
