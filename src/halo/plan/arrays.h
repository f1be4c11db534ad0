/* The shapes and layouts of a plan's arrays: the user's fields, their ghosts, and the pieces within messages. Boxes
 * here are measured in vectors. In a field without SIMD lanes, a vector is a single site. */
#ifndef LC_HALO_ARRAYS_H
#define LC_HALO_ARRAYS_H

#include "halo/plan/program.h"

/* lc_array_box returns the box of vectors that a field's array holds, with its border if it has one. lc_halo_field_view
 * returns that array's layout. */
lc_box_t lc_array_box(const lc_halo_spec_t *spec, int field);
comm_view_t lc_halo_field_view(const lc_halo_spec_t *spec, int field);

/* lc_ghost_box returns the box of a field's ghosts in a region. lc_halo_ghost_view returns the layout that those ghosts
 * have as an array of their own, rather than in a border. */
lc_box_t lc_ghost_box(const lc_halo_spec_t *spec, int field, unsigned region);
comm_view_t lc_halo_ghost_view(const lc_halo_spec_t *spec, int field, unsigned region);

/* Returns whether a region's ghosts are whole vectors of their owner's. They are if no field spreads its SIMD lanes
 * along a dimension in which the region lies outside the rank's block. */
bool lc_region_keeps_vectors(const lc_halo_spec_t *spec, unsigned region);

/* Calls lc_visit_pieces (box/box.h) for the rank at grid coordinates `coords`. Fields that are divided into virtual
 * nodes differently have different pieces, so the call is repeated for each division that the plan's fields have. */
int lc_visit_field_pieces(const lc_halo_spec_t *spec, const int *coords, unsigned region, int split,
                          int (*visit)(const lc_piece_t *piece, void *arg), void *arg);

/* Returns whether a piece from lc_visit_field_pieces applies to this field, which it does if it was made for the
 * field's division into virtual nodes. */
bool lc_piece_has_field(const lc_piece_t *piece, const comm_field_t *field);

/* Returns a copy of a field's description, changed to say how `piece` is laid out in a message. The sites stay in
 * vectors only along the dimensions in which the piece spans the receiver's block, and so fills every SIMD lane. */
comm_field_t lc_field_in_message(const lc_halo_spec_t *spec, int field, const lc_piece_t *piece);

#endif
