/* The Wilson operator with ghosts in place. Nothing is projected for sending: a rank reads its neighbours' whole
 * spinors from their fields, and projects them as it does its own. */
#include "wilson.h"

/* The term from x − μ needs the link U_μ(x − μ), which at a face belongs to the rank behind. Links don't change during
 * a solve, so they are fetched once. */
static int fetch_links(job_t *job, wilson_t *wilson, int mu)
{
    su3_t *links = job_allocate(job, wilson->face[mu][BEHIND].count, sizeof *links);
    COMM_TRY(job_agree(job));
    wilson->stencil.links_behind[mu] = links;
    comm_halo_options_t options =
        COMM_HALO(.fields = &COMM_FIELD(.site_bytes = sizeof *links, .stride = {sizeof(site_links_t)}),
                  .ghosts = COMM_GHOSTS_USER, .name = "links behind");
    options.depths[mu][0] = 1;
    comm_halo_t *plan;
    COMM_TRY(job_check(job, comm_halo_create(wilson->geometry->grid, &options, &plan)));
    COMM_TRY(comm_halo_set_ghost(plan, 0, face_region(mu, BEHIND), links));
    COMM_TRY(comm_halo_start(plan, &wilson->stencil.links->link[mu]));
    COMM_TRY(comm_halo_wait(plan));
    return comm_halo_free(plan);
}

int wilson_prepare_in_place(job_t *job, wilson_t *wilson)
{
    comm_halo_options_t options =
        COMM_HALO(.site_bytes = sizeof(spinor_t), .ghosts = COMM_GHOSTS_IN_PLACE, .name = "spinors");
    for (int mu = 0; mu < NDIM; mu++) {
        if (wilson->face[mu][BEHIND].count == 0)
            continue;
        for (int side = BEHIND; side < SIDES; side++) {
            options.depths[mu][side] = 1;
            wilson->places[mu][side].sites = job_allocate(job, wilson->face[mu][side].count, sizeof(int32_t));
        }
        COMM_TRY(fetch_links(job, wilson, mu));
    }
    return job_check(job, comm_halo_create(wilson->geometry->grid, &options, &wilson->lender));
}

void wilson_free_in_place(wilson_t *wilson)
{
    comm_halo_free(wilson->lender);
    wilson->lender = NULL;
}

/* Points the stencil at the ghosts of one face. In any exchange they may be a dense copy or a part of the neighbour's
 * field. The table of their offsets is rebuilt only when they change from one form to the other. */
static int look_at_ghost(wilson_t *wilson, int mu, int side)
{
    comm_view_t view;
    COMM_TRY(comm_halo_view(wilson->lender, 0, face_region(mu, side), &view));
    site_list_t *places = &wilson->places[mu][side];
    if (places->count == 0 || view.in_place != wilson->was_in_place[mu][side]) {
        for (places->count = 0; places->count < wilson->face[mu][side].count; places->count++) {
            int x[COMM_MAX_DIMS] = {0};
            geometry_coordinates(wilson->geometry, wilson->face[mu][side].sites[places->count], x);
            x[mu] = view.origin[mu];
            places->sites[places->count] = (int32_t)(comm_view_offset(&view, x) / (ptrdiff_t)sizeof(spinor_t));
        }
    }
    wilson->was_in_place[mu][side] = view.in_place;
    wilson->stencil.whole_ghost[mu][side] = view.base;
    wilson->stencil.places[mu][side] = places->sites;
    return COMM_OK;
}

int wilson_apply_in_place(wilson_t *wilson, int sign, spinor_t *out, const spinor_t *in)
{
    wilson->stencil.in = in;
    COMM_TRY(wilson_reclaim(wilson));
    COMM_TRY(comm_halo_start(wilson->lender, in));
    wilson_apply_on(&wilson->stencil, false, sign, wilson->interior, out);
    COMM_TRY(comm_halo_wait(wilson->lender));
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES; side++)
            if (wilson->face[mu][side].count > 0)
                COMM_TRY(look_at_ghost(wilson, mu, side));
    wilson_apply_on(&wilson->stencil, true, sign, wilson->boundary, out);
    return comm_halo_start_release(wilson->lender);
}

int wilson_reclaim(wilson_t *wilson)
{
    return wilson->lender ? comm_halo_release(wilson->lender) : COMM_OK;
}
