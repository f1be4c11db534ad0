#include "box/layout.h"

#include <math.h>
#include <string.h>

/* The size of an array while its axes are added from the innermost outwards. It is kept in doubles, which can't
 * overflow and are exact up to LC_MAX_ARRAY_BYTES. */
typedef struct {
    double next;  /* the default stride of the next axis, which steps over all the axes so far */
    double reach; /* the bytes that the axes so far span, from the lowest to the highest */
} growth_t;

static ptrdiff_t add_axis(growth_t *growth, ptrdiff_t given, double extent)
{
    double stride = given ? (double)given : growth->next;
    growth->reach += fabs(stride) * (extent - 1);
    growth->next = fmax(fmax(growth->next, growth->reach), fabs(stride) * extent);
    return growth->next < LC_MAX_ARRAY_BYTES ? (ptrdiff_t)stride : 0;
}

static void add_site_axes(growth_t *growth, const comm_field_t *field, comm_view_t *view)
{
    double sites = 1;
    for (int d = 0; d < view->ndim; d++)
        sites *= view->extent[d];
    if (view->places || view->halved)
        view->stride[0] = add_axis(growth, field->stride[0], view->places ? field->place_count : ceil(sites / 2));
    for (int d = view->halved; d < view->ndim && !view->places; d++)
        view->stride[d] = view->halved ? view->stride[d - 1] * view->extent[d - 1]
                                       : add_axis(growth, field->stride[d], view->extent[d]);
}

comm_view_t lc_array_view(const comm_field_t *field, const lc_box_t *vectors, int ndim)
{
    comm_view_t view = {.ndim = ndim,
                        .origin_parity = vectors->parity,
                        .halved = field->storage != COMM_LEXICAL && !field->places,
                        .places = field->places,
                        .simd_lanes = lc_simd_lanes(field)};
    memcpy(view.origin, vectors->origin, sizeof view.origin);
    memcpy(view.extent, vectors->extent, sizeof view.extent);
    memcpy(view.array_extent, vectors->extent, sizeof view.array_extent);
    growth_t growth = {(double)field->component_bytes, (double)field->component_bytes};
    size_t components = field->site_bytes / field->component_bytes;
    if (view.simd_lanes)
        view.simd_stride = add_axis(&growth, 0, view.simd_lanes);
    else
        add_site_axes(&growth, field, &view);
    view.component_stride = add_axis(&growth, field->component_stride, (double)components);
    if (view.simd_lanes)
        add_site_axes(&growth, field, &view);
    if (view.halved && field->storage == COMM_EVEN_ODD)
        view.parity_stride = add_axis(&growth, field->parity_stride, 2);
    view.batch_stride = add_axis(&growth, field->batch_stride, field->batch);
    view.bytes = growth.next < LC_MAX_ARRAY_BYTES ? (size_t)growth.reach : SIZE_MAX;
    return view;
}

lc_box_t lc_block_vectors(const comm_field_t *field, const lc_box_t *block, int ndim)
{
    lc_box_t vectors = *block;
    for (int d = 0; d < ndim; d++)
        vectors.extent[d] /= lc_simd_extent(field, d);
    return vectors;
}

size_t lc_reach_below(const comm_view_t *view, const comm_field_t *field)
{
    int64_t sites = 1, below = 0;
    for (int d = 0; d < view->ndim; sites *= view->extent[d++])
        below += !view->halved && view->stride[d] < 0 ? view->stride[d] * (view->extent[d] - 1) : 0;
    below += view->halved && view->stride[0] < 0 ? view->stride[0] * ((sites - 1) / 2) : 0;
    if (view->places)
        below = view->stride[0] < 0 ? view->stride[0] * (field->place_count - 1) : 0;
    if (view->component_stride < 0)
        below += view->component_stride * (int64_t)(field->site_bytes / field->component_bytes - 1);
    below += view->parity_stride < 0 ? view->parity_stride : 0;
    below += view->batch_stride < 0 ? view->batch_stride * (field->batch - 1) : 0;
    return (size_t)-below;
}

comm_view_t lc_vector_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *vectors, int ndim)
{
    comm_field_t dense = {.site_bytes = field->site_bytes,
                          .component_bytes = field->component_bytes,
                          .batch = field->batch,
                          .storage = parity == COMM_BOTH_PARITIES ? field->storage : COMM_ONE_PARITY,
                          .simd = {lc_simd_lanes(field)}};
    return lc_array_view(&dense, vectors, ndim);
}

/* Returns a copy of the field that stores single sites. If the field had SIMD lanes, the copy has vectors of one lane,
 * so that each site's components still lie together. */
static comm_field_t without_lanes(const comm_field_t *field)
{
    comm_field_t single = *field;
    memset(single.simd, 0, sizeof single.simd);
    single.simd_run = lc_simd_lanes(field) > 0;
    return single;
}

comm_view_t lc_dense_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim)
{
    comm_field_t single = without_lanes(field);
    return lc_vector_view(&single, parity, box, ndim);
}

int64_t lc_index_in_array(const comm_view_t *view, const int *at)
{
    int64_t index = 0;
    for (int d = view->ndim - 1; d >= 0; d--)
        index = index * view->array_extent[d] + at[d] - view->origin[d];
    return index + view->origin_in_pair;
}

ptrdiff_t lc_narrow_view(comm_view_t *view, const int *at, const lc_box_t *box)
{
    int64_t index = lc_index_in_array(view, at);
    ptrdiff_t offset = view->places ? 0 : view->halved ? index / 2 * view->stride[0] : comm_view_offset(view, at);
    if (view->places)
        view->places += index;
    view->origin_in_pair = view->halved ? (int)(index % 2) : 0;
    view->origin_parity = box->parity;
    view->bytes = 0;
    memcpy(view->origin, box->origin, sizeof view->origin);
    memcpy(view->extent, box->extent, sizeof view->extent);
    return offset;
}

comm_view_t lc_vector_wire_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim)
{
    comm_field_t wire = *field;
    size_t shrink = field->wire == COMM_WIRE_EXACT ? 1 : 2;
    if (field->wire == COMM_WIRE_FIXED16 && field->type == COMM_DOUBLE)
        shrink = 4;
    wire.site_bytes /= shrink;
    wire.component_bytes /= shrink;
    if (field->wire != COMM_WIRE_FIXED16) {
        lc_box_t vectors = lc_block_vectors(field, box, ndim);
        return lc_vector_view(&wire, parity, &vectors, ndim);
    }

    /* In the 16-bit format, a site travels as its scale and then all its numbers, padded so that the next site's scale
     * is aligned. */
    wire.component_bytes = wire.site_bytes = LC_SCALE_BYTES + ((wire.site_bytes + 3) & ~(size_t)3);
    comm_view_t view = lc_dense_view(&wire, parity, box, ndim);
    view.component_stride = (ptrdiff_t)(field->component_bytes / shrink);
    return view;
}
