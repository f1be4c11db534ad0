/* Conjugate gradients for M x = b. */
#ifndef LATTICE_SOLVER_H
#define LATTICE_SOLVER_H

#include "wilson.h"

typedef enum { SOLVE_CONVERGED, SOLVE_OUT_OF_ITERATIONS, SOLVE_STALLED, SOLVE_DIVERGED } solve_end_t;

typedef struct {
    solve_end_t end;
    int iterations;
    double residual; /* |b − M x| / |b|, computed afresh */
} solve_report_t;

typedef struct {
    wilson_t wilson;
    const options_t *options;
    spinor_t *residual, *direction, *product;
    double *site_norms;
    comm_exact_t sum;
    comm_request_t *declared_sum;            /* NULL unless pipelined */
    double adding_seconds, reducing_seconds; /* in exact sums: on this rank, and across ranks */
} solver_t;

/* Collective over the job. Start from a zeroed struct, and call solver_free also after a failure. */
int solver_create(job_t *job, const options_t *options, const geometry_t *geometry, const site_links_t *links,
                  solver_t *solver);
void solver_free(solver_t *solver);

/* Collective over the geometry's grid. A solve that doesn't converge still returns COMM_OK, and reports why. */
int solver_solve(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report);

#endif
