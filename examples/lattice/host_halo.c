/* Chooses between the host solver's two halo exchanges: copying half spinors, or reading the neighbours' whole spinors
 * in place. The second saves a pass over the faces, but moves twice the bytes between cores. */
#include "solver.h"

enum { ROUNDS = 5, STEPS = 3 };

/* Times the operator. As in a solve, its input is rewritten each time, so the neighbours never find it in cache. */
static int time_steps(solver_t *solver, bool in_place, double *seconds)
{
    const processor_t *processor = solver->processor;
    solver->in_place = in_place;
    double start = 0;
    for (int step = 0; step <= STEPS; step++) {
        start = step == 1 ? seconds_now() : start;
        COMM_TRY(processor->combine(solver, solver->direction, solver->product, 1, solver->direction));
        COMM_TRY(processor->apply(solver, WILSON_M, solver->product, solver->direction));
    }
    *seconds = seconds_now() - start;
    return wilson_reclaim(&solver->wilson);
}

static int time_both(solver_t *solver)
{
    double seconds[ROUNDS][2];
    COMM_TRY(solver->processor->clear(solver, solver->direction));
    COMM_TRY(solver->processor->clear(solver, solver->product));
    for (int round = 0; round < ROUNDS; round++)
        for (int in_place = 0; in_place < 2; in_place++)
            COMM_TRY(time_steps(solver, in_place, &seconds[round][in_place]));
    COMM_TRY(comm_allreduce(comm_grid_comm(solver->wilson.geometry->grid), seconds, sizeof seconds / sizeof(double),
                            COMM_DOUBLE, COMM_MAX));
    int wins = 0;
    for (int round = 0; round < ROUNDS; round++)
        wins += seconds[round][true] < seconds[round][false];
    solver->in_place = wins > ROUNDS / 2;
    return COMM_OK;
}

/* Collective. Sets *could to whether any rank of the job has a neighbour that it reaches through shared memory. */
static int could_lend(job_t *job, const wilson_t *wilson, int32_t *could)
{
    *could = false;
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES && wilson->face[mu][side].count > 0; side++) {
            comm_route_t route;
            COMM_TRY(comm_halo_route(wilson->halo, face_region(mu, side), &route));
            *could |= route.kind == COMM_ROUTE_SHM;
        }
    return comm_allreduce(job->comm, could, 1, COMM_INT32, COMM_MAX);
}

int host_choose_halo(job_t *job, solver_t *solver)
{
    halo_choice_t choice = solver->options->halo;
    int32_t could = false;
    if (choice == HALO_FASTER)
        COMM_TRY(could_lend(job, &solver->wilson, &could));
    if (solver->wilson.boundary.count == 0 || choice == HALO_COPY || (choice == HALO_FASTER && !could))
        return COMM_OK;
    COMM_TRY(wilson_prepare_in_place(job, &solver->wilson));
    solver->in_place = true;
    if (choice == HALO_FASTER)
        COMM_TRY(time_both(solver));
    job_log(job, "halo: %s", solver->in_place ? "whole spinors in place" : "half spinors, copied");
    if (!solver->in_place)
        wilson_free_in_place(&solver->wilson);
    return COMM_OK;
}
