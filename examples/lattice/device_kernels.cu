/* The arithmetic is all in wilson_site.h, which the host's loops call too. */
#define LATTICE_SCALAR /* for the stand-in runtime, where a C compiler builds this */
#include "device_kernels.h"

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

COMM_BODY void combine_sites(const combine_args_t *args, comm_thread_t self)
{
    int64_t site = (int64_t)self.block * self.threads + self.thread;
    if (site >= args->sites)
        return;
    spinor_t sum;
    spinor_add_scaled(&sum, &args->x[site], args->a, &args->y[site]);
    args->out[site] = sum;
    if (args->norms)
        args->norms[site] = spinor_norm2(&sum);
}

COMM_KERNEL(project_kernel, project_sites, project_args_t, 0, 1)
COMM_KERNEL(apply_kernel, apply_to_sites, apply_args_t, 0, 1)
COMM_KERNEL(combine_kernel, combine_sites, combine_args_t, 0, 1)
