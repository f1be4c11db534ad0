/* Checks a user's comm_field_t, and says how its sites are grouped into vectors. */
#ifndef LC_BOX_FIELD_H
#define LC_BOX_FIELD_H

#include "box/box.h"

/* Where a field is being used, for error messages. They name the call and "field `index`". */
typedef struct {
    const comm_t *comm;
    const char *call;
    int index, ndim;
    comm_parity_t parity; /* the sites that move */
} lc_field_use_t;

/* Checks the members of a field that don't depend on its extents, and fills in their defaults. `type` becomes
 * COMM_FLOAT, COMM_DOUBLE or COMM_BYTE. */
int lc_check_field(const lc_field_use_t *use, comm_field_t *field);

/* Refuses a field whose type doesn't allow the arithmetic that would be done on it. `boundary` is a geometry's, or
 * NULL. */
int lc_check_numbers(const lc_field_use_t *use, const comm_field_t *field, const comm_boundary_t *boundary,
                     bool reverses);

/* Refuses extents that the field's vectors don't divide. */
int lc_check_vectors(const lc_field_use_t *use, const comm_field_t *field, const int *local);

/* Checks the strides and the table of an array that holds `vectors` (see lc_vector_box), and fills in `place_count`. A
 * vector of the moving parity must have a place, unless `needs` is given and returns false for its coordinates. */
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

/* Returns 0 if the field holds sites, not vectors. */
int lc_simd_lanes(const comm_field_t *field);

/* Along one dimension of a block of `local` sites from 0: returns the coordinate of the vector that holds site `x`, and
 * sets the coordinate of its lane. A site outside the block is a ghost of the nearest virtual node. */
int lc_vector_at(const comm_field_t *field, int d, int local, int x, int *simd_lane);

/* The vectors that hold the sites of `box`, which may reach outside that block. */
lc_box_t lc_vector_box(const comm_field_t *field, const int *local, const lc_box_t *box, int ndim);

#endif
