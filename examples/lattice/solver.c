/* CG on M M† y = b with x = M† y (Craig's method), whose residual is that of M x = b itself.
 *
 * An iteration has two sums and two operator applications, arranged so that neither application needs the sum before
 * it, as in Gropp's pipelined CG. Pipelining therefore only changes when a sum is waited for: it adds no recurrence
 * that could drift, and the iterates are the same bits. */
#include "solver.h"

int solver_create(job_t *job, const options_t *options, const geometry_t *geometry, const site_links_t *links,
                  solver_t *solver)
{
    solver->options = options;
    if (options->device)
        COMM_TRY(device_require(job));
    COMM_TRY(wilson_create(job, geometry, links, options, &solver->wilson));
    COMM_TRY(options->device ? device_attach(job, solver) : host_attach(job, solver));
    if (!options->pipelined)
        return COMM_OK;
    comm_t *comm = comm_grid_comm(geometry->grid);
    return job_check(job, comm_declare_exact_allreduce(comm, &solver->sum, 1, &solver->declared_sum));
}

void solver_free(solver_t *solver)
{
    comm_request_free(solver->declared_sum);
    /* A CUDA graph must be freed before the plan that it uses, and a plan before fields that neighbours read in place.
     */
    if (solver->device)
        solver->processor->release(solver);
    wilson_free(&solver->wilson);
    if (!solver->device && solver->processor)
        solver->processor->release(solver);
}

/* Begins the global sum for the squared norm of the field that `combine` last wrote. */
static int start_norm(solver_t *solver)
{
    const geometry_t *geometry = solver->wilson.geometry;
    double start = seconds_now();
    COMM_TRY(comm_exact_clear(&solver->sum));
    COMM_TRY(solver->processor->add_norms(solver, &solver->sum));
    double added = seconds_now();
    COMM_TRY(solver->declared_sum ? comm_start(solver->declared_sum)
                                  : comm_exact_allreduce(comm_grid_comm(geometry->grid), &solver->sum, 1));
    solver->adding_seconds += added - start;
    solver->reducing_seconds += seconds_now() - added;
    return COMM_OK;
}

static int finish_norm(solver_t *solver, double *norm2)
{
    double start = seconds_now();
    if (solver->declared_sum)
        COMM_TRY(comm_wait(solver->declared_sum));
    *norm2 = comm_exact_double(&solver->sum);
    solver->reducing_seconds += seconds_now() - start;
    return COMM_OK;
}

/* Sets product = M field or M† field, and *norm2 = |field|². With --pipelined the sum is in flight during the halo
 * exchange. On a GPU the operator is queued first, so that it runs while the host does the sum. */
static int apply_and_measure(solver_t *solver, int sign, const spinor_t *field, double *norm2)
{
    const processor_t *processor = solver->processor;
    if (!processor->queues_work)
        COMM_TRY(start_norm(solver));
    COMM_TRY(processor->apply(solver, sign, solver->product, field));
    if (processor->queues_work)
        COMM_TRY(start_norm(solver));
    return finish_norm(solver, norm2);
}

/* Sets residual = b − M x, free of the rounding that the recurrence has gathered. */
static int true_residual(solver_t *solver, const spinor_t *x, const spinor_t *b, double *norm2)
{
    COMM_TRY(solver->processor->apply(solver, WILSON_M, solver->product, x));
    COMM_TRY(solver->processor->combine(solver, solver->residual, b, -1, solver->product));
    COMM_TRY(start_norm(solver));
    return finish_norm(solver, norm2);
}

/* Runs CG iterations on x until the squared residual of the recurrence is within `goal`. On entry, solver->residual
 * must be the true residual of x. */
static int iterate(solver_t *solver, spinor_t *x, double goal, int *iterations)
{
    spinor_t *r = solver->residual, *p = solver->direction, *product = solver->product;
    const processor_t *processor = solver->processor;
    COMM_TRY(processor->clear(solver, p));
    if (processor->iterate)
        return processor->iterate(solver, x, goal, iterations);
    for (double previous_r2 = INFINITY; *iterations < solver->options->max_iterations; ++*iterations) {
        double r2 = 0, p2 = 0;
        COMM_TRY(apply_and_measure(solver, WILSON_M_DAGGER, r, &r2));
        if (r2 <= goal || !isfinite(r2))
            break;
        COMM_TRY(processor->combine(solver, p, product, r2 / previous_r2, p));
        COMM_TRY(apply_and_measure(solver, WILSON_M, p, &p2));
        double alpha = isfinite(p2) ? r2 / p2 : NAN; /* a step of 0 would hide the overflow */
        COMM_TRY(processor->advance(solver, x, alpha));
        COMM_TRY(processor->combine(solver, r, r, -alpha, product));
        previous_r2 = r2;
    }
    return COMM_OK;
}

int solver_solve(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report)
{
    return solver->processor->solve(solver, x, b, report);
}

int solver_iterate(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report)
{
    const options_t *options = solver->options;
    *report = (solve_report_t){.end = SOLVE_CONVERGED};
    COMM_TRY(solver->processor->clear(solver, x));
    double b2 = 0;
    COMM_TRY(true_residual(solver, x, b, &b2));
    double goal = options->tolerance * options->tolerance * b2;

    /* The recurrence's residual may reach the goal before the true one does. CG then restarts, while that helps. */
    for (double r2 = b2; r2 > goal && report->end == SOLVE_CONVERGED;) {
        double before = r2;
        COMM_TRY(iterate(solver, x, fmax(goal, 1e-32 * before), &report->iterations));
        COMM_TRY(true_residual(solver, x, b, &r2));
        report->residual = sqrt(r2 / b2);
        if (!isfinite(r2))
            report->end = SOLVE_DIVERGED;
        else if (r2 > goal && report->iterations == options->max_iterations)
            report->end = SOLVE_OUT_OF_ITERATIONS;
        else if (r2 >= before)
            report->end = SOLVE_STALLED;
    }
    return COMM_OK;
}
