/* The solver's kernels, a thread to a site. */
#ifndef LATTICE_DEVICE_KERNELS_H
#define LATTICE_DEVICE_KERNELS_H

#include "wilson_site.h"

#include <comm_kernel.h>

enum { FACES = NDIM * SIDES };

/* Block b works on face b % FACES. */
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

/* out = x + a y, with the norms of its sites unless `norms` is NULL. */
typedef struct {
    spinor_t *out;
    const spinor_t *x, *y;
    double a;
    double *norms;
    int32_t sites;
} combine_args_t;

COMM_DECLARE_KERNEL(project_kernel);
COMM_DECLARE_KERNEL(apply_kernel);
COMM_DECLARE_KERNEL(combine_kernel);

#endif
