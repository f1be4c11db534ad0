/* The solver's kernels. Each thread works on one site. */
#ifndef LATTICE_DEVICE_KERNELS_H
#define LATTICE_DEVICE_KERNELS_H

#include "wilson_site.h"

#include <comm_kernel.h>

enum { FACES = NDIM * SIDES };

/* The arguments of project_kernel, which writes each face's half spinors into its send buffer. Thread block b works on
 * face b % FACES. */
typedef struct {
    stencil_t stencil;
    int sign;
    site_list_t face[NDIM][SIDES];
    half_spinor_t *buffer[NDIM][SIDES];
} project_args_t;

typedef struct {
    stencil_t stencil;
    int sign;
    site_list_t list;
    spinor_t *out;
} apply_args_t;

/* The scalars of an iteration that stays on the GPU. */
typedef struct {
    double r2, p2; /* the squared norms of the residual and of the direction */
    double previous_r2, goal;
    int iterations, most_iterations;
    bool is_over; /* further iterations then change nothing */
} scalars_t;

/* The arguments of combine_kernel, which sets out = x + a y. Unless `norms` is NULL, it gets the squared norm of each
 * site of `out`. */
typedef struct {
    spinor_t *out;
    const spinor_t *x, *y;
    double a;
    double *norms;
    int32_t sites;
} combine_args_t;

typedef struct {
    scalars_t *scalars;
    spinor_t *x, *residual, *direction;
    const spinor_t *product;
    double *norms;
    int32_t sites;
} iteration_args_t;

/* With --graph, these do an iteration's work between its operators and sums: `turn` updates the direction, `descend`
 * updates x and the residual, and `count`, on one thread, updates the scalars. */
COMM_DECLARE_KERNEL(turn_kernel);
COMM_DECLARE_KERNEL(descend_kernel);
COMM_DECLARE_KERNEL(count_kernel);

COMM_DECLARE_KERNEL(project_kernel);
COMM_DECLARE_KERNEL(apply_kernel);
COMM_DECLARE_KERNEL(combine_kernel);

#endif
