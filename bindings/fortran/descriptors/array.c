/* From a descriptor to a buffer and a type, and the checks of those. */
#include "binding.h"

#include <string.h>

static const struct {
    CFI_type_t fortran; /* Fortran has no unsigned types, but an argument `type` may name them */
    size_t bytes;
} types[] = {
    [COMM_BYTE] = {CFI_type_other, 1},
    [COMM_INT8] = {CFI_type_int8_t, 1},
    [COMM_INT16] = {CFI_type_int16_t, 2},
    [COMM_INT32] = {CFI_type_int32_t, 4},
    [COMM_INT64] = {CFI_type_int64_t, 8},
    [COMM_UINT8] = {CFI_type_other, 1},
    [COMM_UINT16] = {CFI_type_other, 2},
    [COMM_UINT32] = {CFI_type_other, 4},
    [COMM_UINT64] = {CFI_type_other, 8},
    [COMM_FLOAT] = {CFI_type_float, 4},
    [COMM_DOUBLE] = {CFI_type_double, 8},
    [COMM_COMPLEX_FLOAT] = {CFI_type_float_Complex, 8},
    [COMM_COMPLEX_DOUBLE] = {CFI_type_double_Complex, 16},
};

enum { TYPE_COUNT = sizeof types / sizeof *types };

size_t lc_fortran_type_bytes(comm_type_t type)
{
    return (unsigned)type < TYPE_COUNT ? types[type].bytes : 0;
}

static comm_type_t type_of(const CFI_cdesc_t *array)
{
    for (int type = TYPE_COUNT - 1; type > COMM_BYTE; type--) /* the commonest come last */
        if (types[type].fortran == array->type && array->type != CFI_type_other)
            return (comm_type_t)type;
    return COMM_BYTE;
}

static lc_form_t find_blocks(const CFI_cdesc_t *array, comm_buffer_t *buffer)
{
    for (int d = 0; d < array->rank; d++) {
        if (d == array->rank - 1 && array->dim[d].extent == -1)
            return LC_ASSUMED_SIZE;
        if (array->dim[d].extent <= 0) {
            buffer->block = 0;
            return LC_CONTIGUOUS;
        }
    }
    for (int d = 0; d < array->rank; d++) {
        size_t extent = (size_t)array->dim[d].extent;
        ptrdiff_t stride = array->dim[d].sm;
        if (extent == 1)
            continue;
        if (buffer->count == 1 && stride == (ptrdiff_t)buffer->block) {
            buffer->block *= extent;
        } else if (buffer->count == 1) {
            buffer->count = extent;
            buffer->stride = stride;
        } else if (stride == buffer->stride * (ptrdiff_t)buffer->count) {
            buffer->count *= extent;
        } else {
            return LC_IRREGULAR;
        }
    }
    return array->rank == 0 ? LC_SCALAR : buffer->count == 1 ? LC_CONTIGUOUS : LC_STRIDED;
}

lc_array_t lc_fortran_array(const CFI_cdesc_t *array)
{
    if (!array)
        return (lc_array_t){.buffer = comm_contiguous(NULL, 0), .form = LC_CONTIGUOUS};
    lc_array_t described = {.buffer = comm_contiguous(array->base_addr, array->base_addr ? array->elem_len : 0),
                            .element_bytes = array->elem_len,
                            .type = type_of(array),
                            .form = LC_CONTIGUOUS};
    if (array->base_addr) /* an array that isn't allocated has no valid bounds */
        described.form = find_blocks(array, &described.buffer);
    return described;
}

int lc_fortran_check_blocks(const comm_t *comm, const char *call, const char *name, const lc_array_t *array)
{
    if (array->form == LC_ASSUMED_SIZE) /* gfortran gives that empty section the same descriptor */
        return lc_fortran_refuse(comm, call, "%s is an assumed-size array, or a section a(i:i-2); pass a(1:n)", name);
    if (array->form == LC_IRREGULAR)
        return lc_fortran_refuse(comm, call, "%s is a section whose blocks aren't equally spaced", name);
    return COMM_OK;
}

static int check_no_gaps(const comm_t *comm, const char *call, const char *name, const lc_array_t *array)
{
    if (array->form == LC_STRIDED || array->form == LC_IRREGULAR)
        return lc_fortran_refuse(comm, call, "%s is a section that isn't contiguous", name);
    return COMM_OK;
}

int lc_fortran_check_contiguous(const comm_t *comm, const char *call, const char *name, const lc_array_t *array)
{
    COMM_TRY(check_no_gaps(comm, call, name, array));
    return lc_fortran_check_blocks(comm, call, name, array);
}

int lc_fortran_check_field(const comm_t *comm, const char *call, const char *name, const lc_array_t *array,
                           size_t bytes)
{
    COMM_TRY(check_no_gaps(comm, call, name, array));
    if (array->form == LC_CONTIGUOUS && array->buffer.block < bytes)
        return lc_fortran_refuse(comm, call, "%s has %zu bytes, but needs %zu", name, array->buffer.block, bytes);
    return COMM_OK;
}

static const char *precision_of(comm_type_t type)
{
    if (type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT)
        return "single";
    return type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE ? "double" : NULL;
}

int lc_fortran_check_precision(const comm_t *comm, const char *call, const char *name, comm_type_t array,
                               comm_type_t field)
{
    const char *given = precision_of(array), *stated = precision_of(field);
    if (given && stated && strcmp(given, stated) != 0)
        return lc_fortran_refuse(comm, call, "%s has %s precision, but the stated type has %s", name, given, stated);
    return COMM_OK;
}

int lc_fortran_take_list(const comm_t *comm, const char *call, const char *name, const CFI_cdesc_t *list, int length,
                         void *to)
{
    if (!list || length < 0) /* the C call refuses the null handle that such a length comes from */
        return COMM_OK;
    if (lc_fortran_length(list) != length)
        return lc_fortran_refuse(comm, call, "%s has length %td; expected %d", name, lc_fortran_length(list), length);
    for (int i = 0; i < length; i++)
        memcpy((char *)to + (size_t)i * list->elem_len, lc_fortran_entry(list, i), list->elem_len);
    return COMM_OK;
}

void lc_fortran_copy_characters(char *to, const char *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

void lc_fortran_copy_integers(int *to, const int *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}
