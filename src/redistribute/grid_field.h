/* What a shift and a gather have in common: one field that is cut over a grid, and one array that they write. */
#ifndef LC_GRID_FIELD_H
#define LC_GRID_FIELD_H

#include "redistribute/movement.h"

/* The options that a shift and a gather have in common, and their two arrays. */
typedef struct {
    const int *local;
    size_t site_bytes;
    comm_type_t type;
    const comm_field_t *layout, *to_layout;
    comm_parity_t parity;
    const comm_boundary_t *boundary;
    void *from, *to;
} lc_grid_field_options_t;

typedef struct {
    lc_movement_t movement;
    comm_grid_t *grid;
    lc_geometry_t geometry;
    int local[COMM_MAX_DIMS];
    int *cuts;
    comm_parity_t parity;
    lc_array_t arrays[2]; /* the source at index LC_HELD, and the destination at LC_WANTED */
} lc_grid_field_t;

/* Local. Reads the options into `self`, and checks all that don't depend on other ranks' extents. The caller has set
 * self->grid, and the members of self->movement that come before `arrays`. If `is_shift` is set, the destination is a
 * block of sites like the source. Otherwise it is a gather's list of sites. */
int lc_grid_field_read(lc_grid_field_t *self, const lc_grid_field_options_t *options, bool is_shift);

/* Collective. Compares the options between ranks, and finds the cuts. `status` is this rank's outcome so far. */
int lc_grid_field_agree(lc_grid_field_t *self, int status);

/* Local. Lays out the array `side`, LC_HELD or LC_WANTED, so that it holds the rank's block. `parity` says which of its
 * sites move. */
int lc_grid_field_place(lc_grid_field_t *self, int side, comm_parity_t parity);

int lc_grid_field_rank(const lc_grid_field_t *self, const int *coords);

void lc_grid_field_free(lc_grid_field_t *self);

#endif
