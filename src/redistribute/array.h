/* One of the user's arrays that a shift, a gather or a redistribution reads or writes. */
#ifndef LC_ARRAY_H
#define LC_ARRAY_H

#include "box/layout.h"

typedef struct {
    void *base;         /* NULL if it has no sites */
    comm_field_t field; /* checked; its table is still the user's, and is needed only while declaring */
    int extent[COMM_MAX_DIMS];
    comm_view_t view; /* its coordinates start at 0 */
} lc_array_t;

int lc_check_parity(const comm_t *comm, const char *call, comm_parity_t parity);

/* Copies site_bytes, type and the like from the other end's field, where `field` leaves them 0. Neither field has been
 * checked. */
void lc_inherit_contents(comm_field_t *field, const comm_field_t *from);

/* Names the first member that must be the same at both ends and isn't, or returns NULL. Both have been checked. */
const char *lc_differing_contents(const comm_field_t *a, const comm_field_t *b);

/* As lc_check_field, and refuses a wire format. */
int lc_check_moving_field(const lc_field_use_t *use, comm_field_t *field);

/* Lays the array's checked field out over a box whose origin is 0, or refuses a layout that doesn't fit it. */
int lc_array_place(lc_array_t *array, const lc_field_use_t *use, const lc_box_t *box);

/* The same for whole sites at any strides, which nothing checks. */
void lc_array_place_strided(lc_array_t *array, int ndim, const lc_box_t *box, const ptrdiff_t *stride);

#endif
