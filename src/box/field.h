/* Checks a user's comm_field_t, and says how its sites are grouped into vectors. */
#ifndef LC_BOX_FIELD_H
#define LC_BOX_FIELD_H

#include "box/box.h"

/* Says where a field is being used. Error messages about the field name `call`, and refer to the field by `index`. */
typedef struct {
    const comm_t *comm;
    const char *call;
    int index, ndim;
    comm_parity_t parity; /* the parity of the sites that are transferred */
} lc_field_use_t;

/* Checks the members of a field that don't depend on its extents, and fills in their defaults. `type` becomes
 * COMM_FLOAT, COMM_DOUBLE or COMM_BYTE. */
int lc_check_field(const lc_field_use_t *use, comm_field_t *field);

/* Refuses a field whose type doesn't allow the arithmetic that would be done on it: boundary phases, a wire format, or
 * the additions of a reverse exchange (if `reverses`). `boundary` is the array of an lc_geometry_t, or NULL if no
 * phases apply. */
int lc_check_numbers(const lc_field_use_t *use, const comm_field_t *field, const comm_boundary_t *boundary,
                     bool reverses);

/* Refuses a rank's extents, `local`, if they can't be divided into the field's SIMD vectors. */
int lc_check_vectors(const lc_field_use_t *use, const comm_field_t *field, const int *local);

/* Checks the strides and the `places` table of a field whose array holds the box `vectors` (see lc_vector_box), and
 * fills in `place_count`. In a table, every vector of the parity `use->parity` must have a place. If `needs` is given,
 * vectors for whose coordinates it returns false are exempt. */
int lc_check_array(const lc_field_use_t *use, comm_field_t *field, const lc_box_t *vectors,
                   bool (*needs)(const int *vector, const void *arg), const void *arg);

static inline int lc_virtual_nodes(const comm_field_t *field, int d)
{
    return field->simd[d] ? field->simd[d] : 1;
}

/* Returns how many different coordinates the SIMD lanes of one vector have along dimension `d`. */
static inline int lc_simd_extent(const comm_field_t *field, int d)
{
    return d == 0 && field->simd_run ? field->simd_run : lc_virtual_nodes(field, d);
}

/* Returns the number of SIMD lanes in one of the field's vectors, or 0 if the field holds single sites. */
int lc_simd_lanes(const comm_field_t *field);

/* Finds where a site is stored along dimension `d`, in a block whose coordinates run from 0 to `local` - 1. Returns the
 * coordinate of the vector that holds site `x`, and sets *simd_lane to the coordinate of the site's SIMD lane. A site
 * outside the block counts as a ghost of the nearest virtual node. */
int lc_vector_at(const comm_field_t *field, int d, int local, int x, int *simd_lane);

/* Returns the box of vectors that hold the sites of `box`. `local` gives the extents of the rank's block, and `box` may
 * reach outside that block. */
lc_box_t lc_vector_box(const comm_field_t *field, const int *local, const lc_box_t *box, int ndim);

#endif
