/* The solver's operations on the host.
 *
 * With ghosts in place, neighbours read the operator's input field directly, so every operation that writes a field
 * first waits until they have finished (wilson_reclaim). That seldom takes time, since they have always finished once a
 * global sum is done. */
#include "solver.h"
#include "threads.h"

#include <string.h>

static int clear(solver_t *solver, spinor_t *field)
{
    COMM_TRY(wilson_reclaim(&solver->wilson));
    memset(field, 0, solver->wilson.geometry->sites * sizeof *field);
    return COMM_OK;
}

/* out = x + a y */
typedef struct {
    spinor_t *out;
    const spinor_t *x;
    double a;
    const spinor_t *y;
    double *norms;
} combination_t;

/* Sets out = x + a y on a range of sites, and stores the squared norm of each site. A site is never split between ranks
 * or threads, so rounding its norm gives the same bits on every grid. The exact sum then has one term a site instead of
 * 24. */
VECTORIZED static void combine_with_norms(void *arg, int32_t first, int32_t end)
{
    const combination_t sum = *(const combination_t *)arg;
    for (int32_t site = first; site < end; site++) {
        spinor_add_scaled(&sum.out[site], &sum.x[site], sum.a, &sum.y[site]);
        sum.norms[site] = spinor_norm2(&sum.out[site]);
    }
}

VECTORIZED static void combine_without_norms(void *arg, int32_t first, int32_t end)
{
    const combination_t sum = *(const combination_t *)arg;
    for (int32_t site = first; site < end; site++)
        spinor_add_scaled(&sum.out[site], &sum.x[site], sum.a, &sum.y[site]);
}

static int combine(solver_t *solver, spinor_t *out, const spinor_t *x, double a, const spinor_t *y)
{
    COMM_TRY(wilson_reclaim(&solver->wilson));
    threads_share(combine_with_norms, &(combination_t){out, x, a, y, solver->site_norms},
                  solver->wilson.geometry->sites);
    return COMM_OK;
}

static int advance(solver_t *solver, spinor_t *x, double alpha)
{
    COMM_TRY(wilson_reclaim(&solver->wilson));
    threads_share(combine_without_norms, &(combination_t){x, x, alpha, solver->direction, NULL},
                  solver->wilson.geometry->sites);
    return COMM_OK;
}

static int add_norms(solver_t *solver, comm_exact_t *sum)
{
    return comm_exact_add_array(sum, solver->site_norms, solver->wilson.geometry->sites);
}

static int apply(solver_t *solver, int sign, spinor_t *out, const spinor_t *in)
{
    return (solver->in_place ? wilson_apply_in_place : wilson_apply)(&solver->wilson, sign, out, in);
}

static void release(solver_t *solver)
{
    comm_memory_free(comm_grid_comm(solver->wilson.geometry->grid), solver->residual);
}

int host_attach(job_t *job, solver_t *solver)
{
    static const processor_t host = {.clear = clear,
                                     .combine = combine,
                                     .advance = advance,
                                     .add_norms = add_norms,
                                     .apply = apply,
                                     .solve = solver_iterate,
                                     .release = release};
    const geometry_t *geometry = solver->wilson.geometry;
    solver->processor = &host;
    void *lendable = NULL;
    size_t bytes = 2 * sizeof(spinor_t) * (size_t)geometry->sites;
    if (job_count_memory(job, (double)bytes) &&
        comm_memory_allocate(comm_grid_comm(geometry->grid), bytes, &lendable) != COMM_OK)
        problem_set(&job->problem, "%s", comm_error());
    solver->product = job_allocate(job, geometry->sites, sizeof(spinor_t));
    solver->site_norms = job_allocate(job, geometry->sites, sizeof(double));
    solver->residual = lendable;
    COMM_TRY(job_agree(job));
    solver->direction = solver->residual + geometry->sites;
    return host_choose_halo(job, solver);
}
