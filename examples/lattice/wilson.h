/* The Wilson operator on a distributed lattice. */
#ifndef LATTICE_WILSON_H
#define LATTICE_WILSON_H

#include "geometry.h"
#include "wilson_site.h"

enum { WILSON_M = 1, WILSON_M_DAGGER = -1 };

static inline unsigned face_region(int mu, int side)
{
    return COMM_FACE(mu, side == AHEAD ? +1 : -1);
}

typedef struct {
    const geometry_t *geometry;
    stencil_t stencil;
    comm_halo_t *halo;
    site_list_t face[NDIM][SIDES]; /* in the order of the send buffers; empty where a dimension isn't partitioned */
    site_list_t interior, boundary;
} wilson_t;

/* Collective over the job. The links must carry the boundary condition, and outlive the operator. Start from a zeroed
 * struct, and call wilson_free also after a failure. */
int wilson_create(job_t *job, const geometry_t *geometry, const site_links_t *links, const options_t *options,
                  wilson_t *wilson);
void wilson_free(wilson_t *wilson);

/* Collective over the geometry's grid. out = M in, or M† in. */
int wilson_apply(wilson_t *wilson, int sign, spinor_t *out, const spinor_t *in);

/* Waits for the exchange, and points the stencil at its ghosts. */
int wilson_await_ghosts(const wilson_t *wilson, stencil_t *stencil);

#endif
