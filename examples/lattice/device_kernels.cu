/* The arithmetic is all in wilson_site.h, which the host's loops call too. */
#define LATTICE_SCALAR /* plain loops in vec4.h, also when a C compiler builds this for the tests' stand-in for CUDA   \
                        */
#include "device_kernels.h"

#include <math.h>

COMM_BODY void project_sites(const project_args_t *args, comm_thread_t self)
{
    int mu = (int)(self.block % FACES) / SIDES, side = (int)(self.block % SIDES);
    int64_t i = (int64_t)(self.block / FACES) * self.threads + self.thread;
    if (i < args->face[mu][side].count)
        args->buffer[mu][side][i] = wilson_offer(&args->stencil, args->sign, mu, side, args->face[mu][side].sites[i]);
}

COMM_BODY void apply_to_sites(const apply_args_t *args, comm_thread_t self)
{
    int64_t i = (int64_t)self.block * self.threads + self.thread;
    if (i < args->list.count)
        wilson_site(&args->stencil, false, args->sign, args->list.sites[i], args->out);
}

COMM_BODY void combine_site(int64_t site, spinor_t *out, const spinor_t *x, double a, const spinor_t *y, double *norms)
{
    spinor_t sum;
    spinor_add_scaled(&sum, &x[site], a, &y[site]);
    out[site] = sum;
    if (norms)
        norms[site] = spinor_norm2(&sum);
}

COMM_BODY void combine_sites(const combine_args_t *args, comm_thread_t self)
{
    int64_t site = (int64_t)self.block * self.threads + self.thread;
    if (site < args->sites)
        combine_site(site, args->out, args->x, args->a, args->y, args->norms);
}

/* Returns whether the iterations are over, by the same conditions that end the loop in solver.c. */
COMM_BODY bool stops(const scalars_t *scalars)
{
    return scalars->is_over || scalars->iterations >= scalars->most_iterations || scalars->r2 <= scalars->goal ||
           !isfinite(scalars->r2);
}

COMM_BODY void turn(const iteration_args_t *args, comm_thread_t self)
{
    int64_t site = (int64_t)self.block * self.threads + self.thread;
    const scalars_t *scalars = args->scalars;
    if (site < args->sites && !stops(scalars))
        combine_site(site, args->direction, args->product, scalars->r2 / scalars->previous_r2, args->direction,
                     args->norms);
}

COMM_BODY void descend(const iteration_args_t *args, comm_thread_t self)
{
    int64_t site = (int64_t)self.block * self.threads + self.thread;
    const scalars_t *scalars = args->scalars;
    if (site >= args->sites || stops(scalars))
        return;
    double alpha = isfinite(scalars->p2) ? scalars->r2 / scalars->p2 : NAN;
    combine_site(site, args->x, args->x, alpha, args->direction, NULL);
    combine_site(site, args->residual, args->residual, -alpha, args->product, args->norms);
}

COMM_BODY void count(const iteration_args_t *args, comm_thread_t self)
{
    scalars_t *scalars = args->scalars;
    if (self.thread > 0)
        return;
    scalars->is_over = stops(scalars);
    scalars->iterations += !scalars->is_over;
    scalars->previous_r2 = scalars->r2;
}

COMM_KERNEL(turn_kernel, turn, iteration_args_t, 0, 1)
COMM_KERNEL(descend_kernel, descend, iteration_args_t, 0, 1)
COMM_KERNEL(count_kernel, count, iteration_args_t, 0, 1)
COMM_KERNEL(project_kernel, project_sites, project_args_t, 0, 1)
COMM_KERNEL(apply_kernel, apply_to_sites, apply_args_t, 0, 1)
COMM_KERNEL(combine_kernel, combine_sites, combine_args_t, 0, 1)
