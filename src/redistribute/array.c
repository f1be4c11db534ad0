#include "redistribute/array.h"

#include "core/error.h"

#include <string.h>

int lc_check_parity(const comm_t *comm, const char *call, comm_parity_t parity)
{
    if ((unsigned)parity > COMM_ODD)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "parity is %d, and must be from 0 to %d", (int)parity, COMM_ODD);
    return COMM_OK;
}

void lc_inherit_contents(comm_field_t *field, const comm_field_t *from)
{
    field->site_bytes = field->site_bytes ? field->site_bytes : from->site_bytes;
    field->type = field->type ? field->type : from->type;
    field->batch = field->batch ? field->batch : from->batch;
    field->ignores_phases = field->ignores_phases || from->ignores_phases;
}

const char *lc_differing_contents(const comm_field_t *a, const comm_field_t *b)
{
    return a->site_bytes != b->site_bytes           ? "site_bytes"
           : a->type != b->type                     ? "type"
           : a->batch != b->batch                   ? "batch"
           : a->ignores_phases != b->ignores_phases ? "ignores_phases"
                                                    : NULL;
}

int lc_check_moving_field(const lc_field_use_t *use, comm_field_t *field)
{
    if (field->wire != COMM_WIRE_EXACT)
        return lc_fail(use->comm, COMM_ERR_ARGUMENT, use->call,
                       "field %d has a wire format, which only halo plans take: whole fields move exactly", use->index);
    return lc_check_field(use, field);
}

int lc_array_place(lc_array_t *array, const lc_field_use_t *use, const lc_box_t *box)
{
    COMM_TRY(lc_check_vectors(use, &array->field, box->extent));
    lc_box_t vectors = lc_block_vectors(&array->field, box, use->ndim);
    COMM_TRY(lc_check_array(use, &array->field, &vectors, NULL, NULL));
    array->view = lc_array_view(&array->field, &vectors, use->ndim);
    memcpy(array->extent, box->extent, sizeof array->extent);
    return COMM_OK;
}

void lc_array_place_strided(lc_array_t *array, int ndim, const lc_box_t *box, const ptrdiff_t *stride)
{
    array->view = (comm_view_t){.ndim = ndim, .origin_parity = box->parity};
    memcpy(array->view.stride, stride, sizeof array->view.stride);
    memcpy(array->extent, box->extent, sizeof array->extent);
}
