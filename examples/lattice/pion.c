/* The 12 sources are solved in rounds, one source per sub-grid. Without --split, the grid is the only sub-grid. */
#include "pion.h"

#include "solver.h"

#include <string.h>

enum { SOURCES = 4 * COLORS };

typedef struct {
    job_t *job;
    const options_t *options;
    const geometry_t *geometry;
    spinor_t **fields; /* one per sub-grid, on the full grid: sources before a round, solutions after it */
    int sub_index;
    geometry_t sub_geometry;
    spinor_t *sub_field;                    /* the whole of fields[sub_index], on this rank's sub-grid */
    comm_request_t *to_sub_grids, *to_grid; /* NULL without --split */
    spinor_t *source;
    solver_t solver;
} work_t;

static void make_time_antiperiodic(gauge_t *gauge)
{
    for (int32_t site = 0; site < gauge->geometry.sites; site++) {
        int x[NDIM];
        geometry_global_coordinates(&gauge->geometry, site, x);
        if (x[TIME] == gauge->geometry.lattice[TIME] - 1)
            su3_negate(&gauge->links[site].link[TIME]);
    }
}

static int run_request(comm_request_t *request)
{
    COMM_TRY(comm_start(request));
    return comm_wait(request);
}

/* Gives each sub-grid its own copy of the links, and declares the moves of sources and solutions. */
static int split_grid(work_t *work, site_links_t **links)
{
    job_t *job = work->job;
    const geometry_t *whole = work->geometry, *part = &work->sub_geometry;
    COMM_TRY(geometry_split(job, whole, work->options->split, &work->sub_geometry, &work->sub_index));
    site_links_t *sub_links = job_allocate(job, part->sites, sizeof *sub_links);
    void **fields = job_allocate(job, work->options->sub_grids, sizeof *fields);
    work->sub_field = job_allocate(job, part->sites, sizeof(spinor_t));
    COMM_TRY(job_agree(job));

    for (int i = 0; i < work->options->sub_grids; i++)
        fields[i] = *links;
    comm_request_t *copy_links = NULL;
    COMM_TRY(job_check(job, comm_declare_split_fields(whole->grid, part->grid, whole->lattice, sizeof *sub_links,
                                                      fields, sub_links, &copy_links, NULL)));
    COMM_TRY(run_request(copy_links));
    COMM_TRY(comm_request_free(copy_links));
    *links = sub_links;

    for (int i = 0; i < work->options->sub_grids; i++)
        fields[i] = work->fields[i];
    job_log(job, "split into %d sub-grids of " FOUR_FORMAT " ranks", work->options->sub_grids,
            FOUR(comm_grid_dims(part->grid)));
    return job_check(job, comm_declare_split_fields(whole->grid, part->grid, whole->lattice, sizeof(spinor_t), fields,
                                                    work->sub_field, &work->to_sub_grids, &work->to_grid));
}

static int prepare(work_t *work, site_links_t *links)
{
    job_t *job = work->job;
    const geometry_t *solved_on = work->geometry;
    work->fields = job_allocate(job, work->options->sub_grids, sizeof(spinor_t *));
    for (int i = 0; work->fields && i < work->options->sub_grids; i++)
        work->sub_field = work->fields[i] = job_allocate(job, solved_on->sites, sizeof(spinor_t));
    COMM_TRY(job_agree(job));
    if (work->options->sub_grids > 1) {
        COMM_TRY(split_grid(work, &links));
        solved_on = &work->sub_geometry;
    }
    work->source = job_allocate(job, solved_on->sites, sizeof(spinor_t));
    return solver_create(job, work->options, solved_on, links, &work->solver);
}

/* A sub-grid with no source left in the last round gets a zero field, which it solves at once. */
static void set_point_source(const geometry_t *geometry, int source, spinor_t *field)
{
    memset(field, 0, geometry->sites * sizeof *field);
    if (source >= SOURCES || geometry_global_site(geometry, 0) != 0)
        return;
    int spin = source / COLORS;
    half_spinor_t *half = spin < 2 ? &field->upper : &field->lower;
    half->color[source % COLORS] = spin % 2 == 0 ? vec4_of(1, 0, 0, 0) : vec4_of(0, 0, 1, 0);
}

static int add_to_slices(const geometry_t *geometry, const spinor_t *solution, comm_exact_t *slices)
{
    int32_t slice_sites = geometry->sites / geometry->local[TIME];
    size_t slice_reals = slice_sites * (sizeof *solution / sizeof(double));
    for (int t = 0; t < geometry->local[TIME]; t++)
        COMM_TRY(comm_exact_add_norm2(&slices[geometry->origin[TIME] + t],
                                      (const double *)&solution[(size_t)t * slice_sites], slice_reals));
    return COMM_OK;
}

static void explain_failure(const options_t *options, int source, const solve_report_t *report, problem_t *problem)
{
    switch (report->end) {
    case SOLVE_CONVERGED:
        break;
    case SOLVE_OUT_OF_ITERATIONS:
        problem_set(problem,
                    "source %d did not converge in %d iterations: its residual is %.3g, not %.3g; raise "
                    "--max-iterations or --tolerance, or move --kappa from its critical value",
                    source, report->iterations, report->residual, options->tolerance);
        break;
    case SOLVE_STALLED:
        problem_set(problem, "source %d did not converge: rounding holds its residual at %.3g, above --tolerance %.3g",
                    source, report->residual, options->tolerance);
        break;
    case SOLVE_DIVERGED:
        problem_set(problem, "source %d did not converge: M is singular or overflows at --kappa %g", source,
                    options->kappa);
        break;
    }
}

static int solve_round(work_t *work, int first_source, pion_t *pion)
{
    int sub_grids = work->options->sub_grids, source = first_source + work->sub_index;
    const geometry_t *solved_on = work->solver.wilson.geometry;
    for (int i = 0; i < sub_grids; i++)
        set_point_source(work->geometry, first_source + i, work->fields[i]);
    if (work->to_sub_grids)
        COMM_TRY(run_request(work->to_sub_grids));

    solve_report_t report;
    memcpy(work->source, work->sub_field, solved_on->sites * sizeof(spinor_t));
    COMM_TRY(solver_solve(&work->solver, work->sub_field, work->source, &report));
    explain_failure(work->options, source, &report, &work->job->problem);
    COMM_TRY(job_agree(work->job));
    if (source < SOURCES && comm_rank(comm_grid_comm(solved_on->grid)) == 0) {
        fprintf(stderr, "source %d: %d iterations, true residual %.3e\n", source, report.iterations, report.residual);
        pion->iterations += report.iterations;
    }

    if (work->to_grid)
        COMM_TRY(run_request(work->to_grid));
    for (int i = 0; i < sub_grids; i++)
        COMM_TRY(add_to_slices(work->geometry, work->fields[i], pion->slices));
    return COMM_OK;
}

static int solve_all(work_t *work, site_links_t *links, pion_t *pion)
{
    job_t *job = work->job;
    size_t slice_count = work->geometry->lattice[TIME];
    *pion = (pion_t){.slices = job_allocate(job, slice_count, sizeof *pion->slices)};
    COMM_TRY(prepare(work, links));
    for (size_t t = 0; t < slice_count; t++)
        COMM_TRY(comm_exact_clear(&pion->slices[t]));

    double start = seconds_now();
    for (int source = 0; source < SOURCES; source += work->options->sub_grids)
        COMM_TRY(solve_round(work, source, pion));
    COMM_TRY(comm_exact_allreduce(job->comm, pion->slices, slice_count));
    COMM_TRY(comm_allreduce(job->comm, &pion->iterations, 1, COMM_INT64, COMM_SUM));

    double seconds = seconds_now() - start;
    double adding = 100 * work->solver.adding_seconds / seconds;
    double reducing = 100 * work->solver.reducing_seconds / seconds;
    job_log(job, "solved in %.3f s", seconds);
    job_log(job, "exact sums took %.2f%% on rank 0: %.2f%% adding, %.2f%% reducing and waiting for slower ranks",
            adding + reducing, adding, reducing);
    return COMM_OK;
}

int pion_compute(job_t *job, const options_t *options, gauge_t *gauge, pion_t *pion)
{
    if (!options->periodic_time)
        make_time_antiperiodic(gauge);
    work_t work = {.job = job, .options = options, .geometry = &gauge->geometry};
    int status = solve_all(&work, gauge->links, pion);
    solver_free(&work.solver);
    comm_request_free(work.to_sub_grids);
    comm_request_free(work.to_grid);
    comm_grid_free(work.sub_geometry.grid);
    return status;
}
