#include "redistribute/grid_field.h"

#include "bootstrap/agree.h"
#include "box/geometry.h"

#include <stdlib.h>

#define refuse(self, ...) lc_fail((self)->movement.comm, COMM_ERR_ARGUMENT, (self)->movement.call, __VA_ARGS__)

static lc_field_use_t use_of(const lc_grid_field_t *self, int side, comm_parity_t parity)
{
    return (lc_field_use_t){self->movement.comm, self->movement.call, side, self->geometry.ndim, parity};
}

static int read_layouts(lc_grid_field_t *self, const lc_grid_field_options_t *options, bool is_shift)
{
    if (options->layout && (options->site_bytes || options->type))
        return refuse(self, "both %s and layout are set", options->site_bytes ? "site_bytes" : "type");
    comm_field_t *from = &self->arrays[LC_HELD].field, *to = &self->arrays[LC_WANTED].field;
    lc_field_use_t use = use_of(self, LC_HELD, options->parity);
    *from = (comm_field_t){.site_bytes = options->site_bytes, .type = options->type};
    if (options->layout)
        COMM_TRY(lc_read_options(use.comm, use.call, options->layout, from, sizeof *from));
    *to = is_shift ? *from : (comm_field_t){0};
    if (options->to_layout)
        COMM_TRY(lc_read_options(use.comm, use.call, options->to_layout, to, sizeof *to));
    lc_inherit_contents(to, from);
    COMM_TRY(lc_check_moving_field(&use, from));
    COMM_TRY(lc_check_numbers(&use, from, self->geometry.boundary, self->movement.back && self->movement.back_adds));

    use.index = LC_WANTED;
    use.ndim = is_shift ? use.ndim : 1;
    use.parity = is_shift ? use.parity : COMM_BOTH_PARITIES;
    COMM_TRY(lc_check_moving_field(&use, to));
    const char *differs = lc_differing_contents(to, from);
    if (differs)
        return refuse(self, "the two layouts differ in %s", differs);
    return lc_check_numbers(&use, to, self->geometry.boundary, false);
}

int lc_grid_field_read(lc_grid_field_t *self, const lc_grid_field_options_t *options, bool is_shift)
{
    lc_movement_t *movement = &self->movement;
    COMM_TRY(lc_check_parity(movement->comm, movement->call, options->parity));
    self->parity = options->parity;
    COMM_TRY(
        lc_read_geometry(self->grid, movement->call, options->local, options->boundary, &self->geometry, self->local));
    COMM_TRY(read_layouts(self, options, is_shift));
    movement->arrays = self->arrays;
    movement->array_counts[LC_HELD] = movement->array_counts[LC_WANTED] = 1;
    self->arrays[LC_HELD].base = options->from;
    self->arrays[LC_WANTED].base = options->to;
    if (!options->from || (is_shift && !options->to))
        return refuse(self, "%s is NULL", options->from ? "to" : "from");
    if (movement->needs_two_arrays && options->from == options->to)
        return refuse(self, "from and to are one array, and a %s can't be made in place", movement->kind);
    return COMM_OK;
}

int lc_grid_field_agree(lc_grid_field_t *self, int status)
{
    const lc_movement_t *movement = &self->movement;
    const comm_field_t *field = &self->arrays[LC_HELD].field;
    enum { COMMON = 7 };
    lc_agreed_value_t terms[COMMON + COMM_MAX_DIMS] = {{"site_bytes", -1, (int64_t)field->site_bytes},
                                                       {"type", -1, field->type},
                                                       {"batch", -1, field->batch},
                                                       {"ignores_phases", -1, field->ignores_phases},
                                                       {"parity", -1, self->parity},
                                                       {"whether forward is given", -1, movement->forward != NULL},
                                                       {"whether back is given", -1, movement->back != NULL}};
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        terms[COMMON + d] = (lc_agreed_value_t){"displacement", d, self->geometry.displacement[d]};
    int agreed = lc_agree_on(movement->comm, movement->call, status, terms, COMMON + COMM_MAX_DIMS);
    if (status != COMM_OK || agreed != COMM_OK)
        return agreed;
    COMM_TRY(lc_agree_on_geometry(movement->comm, movement->call, self->local, &self->geometry, &self->cuts));
    if (self->parity != COMM_BOTH_PARITIES)
        COMM_TRY(lc_check_parity_is_periodic(movement->comm, movement->call, &self->geometry));
    for (int d = 0; field->ignores_phases && d < self->geometry.ndim; d++)
        memcpy(self->geometry.boundary[d].phase, (double[]){1, 0}, sizeof self->geometry.boundary[d].phase);
    return COMM_OK;
}

int lc_grid_field_place(lc_grid_field_t *self, int side, comm_parity_t parity)
{
    lc_field_use_t use = use_of(self, side, parity);
    lc_box_t block = lc_region_box(&self->geometry, 0);
    return lc_array_place(&self->arrays[side], &use, &block);
}

int lc_grid_field_rank(const lc_grid_field_t *self, const int *coords)
{
    int rank = COMM_NO_RANK;
    comm_grid_rank_of(self->grid, coords, &rank);
    return rank;
}

void lc_grid_field_free(lc_grid_field_t *self)
{
    free(self->movement.parts);
    free(self->cuts);
}
