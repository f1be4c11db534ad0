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

typedef struct solver solver_t;

/* The operations on the solver's fields. There is one set for the host, and one for a GPU. */
typedef struct {
    int (*clear)(solver_t *solver, spinor_t *field);
    int (*combine)(solver_t *solver, spinor_t *out, const spinor_t *x, double a, const spinor_t *y); /* out = x + a y */
    int (*advance)(solver_t *solver, spinor_t *x, double alpha); /* x += alpha * direction */
    /* Adds to `sum` the squared norm of each site of the field that `combine` last wrote. */
    int (*add_norms)(solver_t *solver, comm_exact_t *sum);
    int (*apply)(solver_t *solver, int sign, spinor_t *out, const spinor_t *in);
    /* Does a whole solve. `x` and `b` are in host memory, even for a GPU. */
    int (*solve)(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report);
    /* If set, it replaces the loop of iterations in solver.c. The direction is zero when it is called. */
    int (*iterate)(solver_t *solver, spinor_t *x, double goal, int *iterations);
    void (*release)(solver_t *solver);
    bool queues_work; /* `apply` only queues its work, and returns at once */
} processor_t;

struct solver {
    const processor_t *processor;
    struct device *device; /* NULL on the host */
    wilson_t wilson;
    const options_t *options;
    spinor_t *residual, *direction, *product;
    bool in_place; /* on the host: ghosts are read in the neighbours' fields */
    double *site_norms;
    comm_exact_t sum;
    comm_request_t *declared_sum;            /* NULL unless pipelined */
    double adding_seconds, reducing_seconds; /* in exact sums: on this rank, and across ranks */
};

/* Collective over the job. Sets up the operator and the solver's fields. Start from a zeroed struct, and call
 * solver_free also after a failure. */
int solver_create(job_t *job, const options_t *options, const geometry_t *geometry, const site_links_t *links,
                  solver_t *solver);
void solver_free(solver_t *solver);

/* Collective over the geometry's grid. Solves M x = b. A solve that doesn't converge still returns COMM_OK, and
 * `report` says why it ended. */
int solver_solve(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report);

/* As solver_solve, but x and b are where the solver keeps its own fields: on the GPU with --device. */
int solver_iterate(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report);

/* Collective over the job. These set a solver's `processor` and allocate its fields, on the host or on the GPU. */
int host_attach(job_t *job, solver_t *solver);
int device_attach(job_t *job, solver_t *solver);

/* Collective over the job. Sets `in_place` as --halo says, or by timing copied ghosts against ghosts in place. The
 * fields must exist. */
int host_choose_halo(job_t *job, solver_t *solver);

/* Collective over the job. Fails unless every rank has a GPU. */
int device_require(job_t *job);

#endif
