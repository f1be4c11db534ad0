/* The arrays of a plan's fields: the user's, the ghosts, and the pieces in messages. Boxes here count vectors, which
 * are single sites in a field without SIMD lanes. */
#ifndef LC_HALO_ARRAYS_H
#define LC_HALO_ARRAYS_H

#include "halo/plan/program.h"

/* Returns the box of vectors that a field's array holds, with its border if it has one, and the array's layout. */
lc_box_t lc_array_box(const lc_halo_spec_t *spec, int field);
comm_view_t lc_halo_field_view(const lc_halo_spec_t *spec, int field);

/* Returns the box of a region's ghosts, and their layout where they lie outside the field's array. */
lc_box_t lc_ghost_box(const lc_halo_spec_t *spec, int field, unsigned region);
comm_view_t lc_halo_ghost_view(const lc_halo_spec_t *spec, int field, unsigned region);

/* Whether no field has SIMD lanes across the region's faces, so that its ghosts are whole vectors of their owner's. */
bool lc_region_keeps_vectors(const lc_halo_spec_t *spec, unsigned region);

/* As lc_visit_pieces, but repeated for each different division into virtual nodes that the plan's fields have. */
int lc_visit_field_pieces(const lc_halo_spec_t *spec, const int *coords, unsigned region, int split,
                          int (*visit)(const lc_piece_t *piece, void *arg), void *arg);

/* Whether a piece from lc_visit_field_pieces belongs to this field. */
bool lc_piece_has_field(const lc_piece_t *piece, const comm_field_t *field);

/* How a field's piece lies in a message. It keeps its SIMD lanes along the dimensions in which it fills them all. */
comm_field_t lc_field_in_message(const lc_halo_spec_t *spec, int field, const lc_piece_t *piece);

#endif
