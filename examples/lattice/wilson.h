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
    /* The sites on each face, in the order of its send buffer. A dimension that isn't partitioned has empty lists. */
    site_list_t face[NDIM][SIDES];
    site_list_t interior, boundary;
    comm_halo_t *lender; /* the plan for ghosts in place; NULL unless wilson_prepare_in_place has made it */
    site_list_t places[NDIM][SIDES];
    bool was_in_place[NDIM][SIDES];
} wilson_t;

/* Collective over the job. Sets up the operator and its halo plan. The links must carry the boundary condition, and
 * outlive the operator. Start from a zeroed struct, and call wilson_free also after a failure. */
int wilson_create(job_t *job, const geometry_t *geometry, const site_links_t *links, const options_t *options,
                  wilson_t *wilson);
void wilson_free(wilson_t *wilson);

/* Collective over the geometry's grid. Sets out = M in if `sign` is WILSON_M, and out = M† in if it is
 * WILSON_M_DAGGER. */
int wilson_apply(wilson_t *wilson, int sign, spinor_t *out, const spinor_t *in);

/* Waits for the exchange, and points the stencil at its ghosts. */
int wilson_await_ghosts(const wilson_t *wilson, stencil_t *stencil);

/* Applies the operator on the listed sites alone. */
void wilson_apply_on(const stencil_t *stencil, bool whole_ghosts, int sign, site_list_t list, spinor_t *out);

/* Collective over the job. Makes the plan for wilson_apply_in_place. Some dimension must be partitioned. */
int wilson_prepare_in_place(job_t *job, wilson_t *wilson);
void wilson_free_in_place(wilson_t *wilson);

/* As wilson_apply, with the same bits, but neighbours read `in` directly. They may still be reading when it returns, so
 * `in` must not be written before wilson_reclaim, which waits for them. */
int wilson_apply_in_place(wilson_t *wilson, int sign, spinor_t *out, const spinor_t *in);
int wilson_reclaim(wilson_t *wilson);

#endif
