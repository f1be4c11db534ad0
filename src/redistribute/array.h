/* One of the user's arrays that a shift, a gather or a redistribution reads or writes. */
#ifndef LC_ARRAY_H
#define LC_ARRAY_H

#include "box/layout.h"

typedef struct {
    void *base; /* NULL if the array has no sites */
    /* The array's layout, already checked. Its table of places is the user's own, not a copy, and is needed only while
     * the requests are declared. */
    comm_field_t field;
    int extent[COMM_MAX_DIMS];
    comm_view_t view; /* the array's strides, in coordinates that start at 0 */
} lc_array_t;

int lc_check_parity(const comm_t *comm, const char *call, comm_parity_t parity);

/* Gives `field` the site_bytes, type, batch and ignores_phases of `from`, wherever `field` leaves them 0. Call it
 * before either field is checked. */
void lc_inherit_contents(comm_field_t *field, const comm_field_t *from);

/* Compares the members in which a source and a destination must agree. Returns the name of the first that differs, or
 * NULL if none does. Both fields must have been checked. */
const char *lc_differing_contents(const comm_field_t *a, const comm_field_t *b);

/* Checks a field as lc_check_field does, and also refuses a wire format. */
int lc_check_moving_field(const lc_field_use_t *use, comm_field_t *field);

/* Sets the array's view and extents so that it holds the sites of `box`, whose origin is 0. array->field must have been
 * checked. Refuses a layout that doesn't fit the box. */
int lc_array_place(lc_array_t *array, const lc_field_use_t *use, const lc_box_t *box);

/* Sets the view and extents of an array that holds whole sites of `box` at the given strides. It doesn't check the
 * strides. */
void lc_array_place_strided(lc_array_t *array, int ndim, const lc_box_t *box, const ptrdiff_t *stride);

#endif
