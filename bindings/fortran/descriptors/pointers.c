/* Pointer arrays to ghosts, send buffers and shared memory. The dimensions are written into the descriptor directly,
 * since CFI_establish makes only contiguous arrays, and ghosts in a border or in place aren't. */
#include "binding.h"

static void set_dimension(CFI_cdesc_t *array, int d, ptrdiff_t lower, ptrdiff_t extent, ptrdiff_t stride)
{
    array->dim[d] = (CFI_dim_t){.lower_bound = lower, .extent = extent, .sm = stride};
}

/* Sets the first `count` dimensions, which span the `bytes` of a site that lie together. */
static int shape_site(const comm_t *comm, const char *call, CFI_cdesc_t *array, int count, size_t bytes,
                      const CFI_cdesc_t *site_shape)
{
    int extents[CFI_MAX_RANK] = {(int)(bytes / array->elem_len)};
    if (count > 1 && !site_shape)
        return lc_fortran_refuse(comm, call, "the pointer has %d dimensions within a site, so give site_shape", count);
    COMM_TRY(lc_fortran_take_list(comm, call, "site_shape", site_shape, count, extents));
    double spanned = (double)array->elem_len;
    for (int d = 0; d < count && spanned <= (double)bytes; d++) {
        set_dimension(array, d, 1, extents[d], (ptrdiff_t)spanned);
        spanned *= extents[d] > 0 ? extents[d] : 0;
    }
    if (spanned != (double)bytes)
        return lc_fortran_refuse(comm, call,
                                 "a site has %zu bytes, which %d dimensions of the pointer's elements of %zu bytes "
                                 "don't span",
                                 bytes, count, array->elem_len);
    return COMM_OK;
}

static int shape(const comm_t *comm, const char *call, const comm_field_t *field, const comm_view_t *view,
                 const CFI_cdesc_t *site_shape, int first, CFI_cdesc_t *array)
{
    size_t together = field->component_bytes ? field->component_bytes : field->site_bytes;
    if (view->simd_lanes)
        together = (size_t)view->simd_stride;
    ptrdiff_t components = (ptrdiff_t)(field->site_bytes / together), element = (ptrdiff_t)array->elem_len;
    int inner = array->rank - view->ndim - (view->simd_lanes > 0) - (components > 1) - (field->batch > 1);
    bool is_box = !view->halved && !view->places;
    if (array->rank == 1 && !(is_box && inner == 0 && together == array->elem_len)) {
        if (!view->bytes || view->bytes % array->elem_len)
            return lc_fortran_refuse(comm, call, "these sites aren't a dense array of elements of %td bytes", element);
        set_dimension(array, 0, 1, (ptrdiff_t)view->bytes / element, element);
        return COMM_OK;
    }
    if (!is_box)
        return lc_fortran_refuse(comm, call, "these sites have no stride for each dimension: use a pointer of rank 1");
    if (inner < 0)
        return lc_fortran_refuse(comm, call, "the pointer has rank %d; expected 1, or %d or more", array->rank,
                                 array->rank - inner);
    COMM_TRY(shape_site(comm, call, array, inner, together, site_shape));
    int d = inner;
    if (view->simd_lanes)
        set_dimension(array, d++, first, view->simd_lanes, view->simd_stride);
    if (view->simd_lanes && components > 1)
        set_dimension(array, d++, 1, components, view->component_stride);
    for (int axis = 0; axis < view->ndim; axis++)
        set_dimension(array, d++, (ptrdiff_t)view->origin[axis] + first, view->extent[axis], view->stride[axis]);
    if (!view->simd_lanes && components > 1)
        set_dimension(array, d++, 1, components, view->component_stride);
    if (field->batch > 1)
        set_dimension(array, d++, 1, field->batch, view->batch_stride);
    while (d-- > 0)
        if (array->dim[d].sm % element)
            return lc_fortran_refuse(comm, call, "a stride of %td bytes isn't a multiple of the elements' %td",
                                     array->dim[d].sm, element);
    return COMM_OK;
}

static int point(const lc_halo_handle_t *halo, unsigned region, bool is_send, int field, const CFI_cdesc_t *site_shape,
                 int first, CFI_cdesc_t *array, comm_type_t type)
{
    const char *call = is_send ? "comm_halo_send_buffer" : "comm_halo_ghost";
    comm_view_t view;
    array->base_addr = NULL;
    COMM_TRY((is_send ? comm_halo_send_view : comm_halo_view)(halo->ptr, field, region, &view));
    COMM_TRY(lc_fortran_check_precision(halo->comm, call, "the pointer", type, halo->fields[field].layout.type));
    if (!view.base)
        return COMM_OK;
    COMM_TRY(shape(halo->comm, call, &halo->fields[field].layout, &view, site_shape, first, array));
    array->base_addr = view.base;
    return COMM_OK;
}

static int allocate(comm_t *comm, const CFI_cdesc_t *shape_list, const CFI_cdesc_t *lower_list, CFI_cdesc_t *array)
{
    const char *call = "comm_memory_allocate";
    int extents[CFI_MAX_RANK] = {0}, lower[CFI_MAX_RANK] = {0};
    array->base_addr = NULL;
    COMM_TRY(lc_fortran_take_list(comm, call, "shape", shape_list, array->rank, extents));
    COMM_TRY(lc_fortran_take_list(comm, call, "lower", lower_list, array->rank, lower));
    ptrdiff_t bytes = (ptrdiff_t)array->elem_len;
    for (int d = 0; d < array->rank; d++) {
        set_dimension(array, d, lower_list ? lower[d] : 1, extents[d], bytes);
        if (extents[d] < 0 || __builtin_mul_overflow(bytes, extents[d], &bytes))
            return lc_fortran_refuse(comm, call, "shape(%d) is %d, which is negative or too much", d + 1, extents[d]);
    }
    return comm_memory_allocate(comm, (size_t)bytes, &array->base_addr);
}

static int release(comm_t *comm, CFI_cdesc_t *array)
{
    COMM_TRY(comm_memory_free(comm, array->base_addr));
    array->base_addr = NULL;
    return COMM_OK;
}

/* Fortran allows a C function only one interface, so each type of pointer needs names of its own. */
#define FOR_TYPE(suffix, type)                                                                                         \
    int lc_fortran_point_##suffix(lc_halo_handle_t *halo, unsigned region, bool is_send, int field,                    \
                                  CFI_cdesc_t *site_shape, int first, CFI_cdesc_t *array)                              \
    {                                                                                                                  \
        return point(halo, region, is_send, field, site_shape, first, array, type);                                    \
    }                                                                                                                  \
    int lc_fortran_allocate_##suffix(comm_t *comm, CFI_cdesc_t *extents, CFI_cdesc_t *lower, CFI_cdesc_t *array)       \
    {                                                                                                                  \
        return allocate(comm, extents, lower, array);                                                                  \
    }                                                                                                                  \
    int lc_fortran_free_##suffix(comm_t *comm, CFI_cdesc_t *array)                                                     \
    {                                                                                                                  \
        return release(comm, array);                                                                                   \
    }

FOR_TYPE(int8, COMM_INT8)
FOR_TYPE(int32, COMM_INT32)
FOR_TYPE(int64, COMM_INT64)
FOR_TYPE(float, COMM_FLOAT)
FOR_TYPE(double, COMM_DOUBLE)
FOR_TYPE(complex_float, COMM_COMPLEX_FLOAT)
FOR_TYPE(complex_double, COMM_COMPLEX_DOUBLE)
