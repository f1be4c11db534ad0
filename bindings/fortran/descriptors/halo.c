/* The arrays that a plan is given, each of which is checked against the plan's view of it. */
#include "binding.h"

static int check(const lc_halo_handle_t *halo, const char *call, const char *name, const lc_array_t *array, int field,
                 size_t bytes)
{
    COMM_TRY(lc_fortran_check_field(halo->comm, call, name, array, bytes));
    return lc_fortran_check_precision(halo->comm, call, name, array->type, halo->fields[field].layout.type);
}

static int start_list(const char *call, int (*start)(comm_halo_t *, void *const *), const lc_halo_handle_t *halo,
                      const CFI_cdesc_t *fields)
{
    void *bases[COMM_MAX_FIELDS];
    if (halo->ptr && lc_fortran_length(fields) != halo->field_count)
        return lc_fortran_refuse(halo->comm, call, "fields has length %td; expected %d", lc_fortran_length(fields),
                                 halo->field_count);
    for (int i = 0; i < halo->field_count; i++) {
        const lc_array_t *array = lc_fortran_entry(fields, i);
        COMM_TRY(check(halo, call, "an entry of fields", array, i, halo->fields[i].bytes));
        bases[i] = array->buffer.base;
    }
    return start(halo->ptr, halo->ptr ? bases : NULL);
}

void lc_fortran_halo_start(lc_halo_handle_t *halo, CFI_cdesc_t *field, int *ierr)
{
    lc_array_t array = lc_fortran_array(field);
    int status = field && halo->ptr ? check(halo, "comm_halo_start", "field", &array, 0, halo->fields->bytes) : COMM_OK;
    lc_fortran_finish(status == COMM_OK ? comm_halo_start(halo->ptr, array.buffer.base) : status, ierr);
}

void lc_fortran_halo_start_fields(lc_halo_handle_t *halo, CFI_cdesc_t *fields, int *ierr)
{
    lc_fortran_finish(start_list("comm_halo_start_fields", comm_halo_start_fields, halo, fields), ierr);
}

void lc_fortran_halo_start_reverse(lc_halo_handle_t *halo, CFI_cdesc_t *fields, int *ierr)
{
    lc_fortran_finish(start_list("comm_halo_start_reverse", comm_halo_start_reverse, halo, fields), ierr);
}

void lc_fortran_halo_set_ghost(lc_halo_handle_t *halo, unsigned region, CFI_cdesc_t *buffer, int *ierr,
                               const int *field)
{
    lc_array_t array = lc_fortran_array(buffer);
    comm_view_t view;
    int status = COMM_OK, index = lc_fortran_or_zero(field);
    if (comm_halo_view(halo->ptr, index, region, &view) == COMM_OK) /* else the call fails too, under its own name */
        status = check(halo, "comm_halo_set_ghost", "buffer", &array, index, view.bytes);
    if (status == COMM_OK)
        status = comm_halo_set_ghost(halo->ptr, index, region, array.buffer.base);
    lc_fortran_finish(status, ierr);
}
