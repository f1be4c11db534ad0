/* Links inside a border of ghosts, one site deep, so that a neighbour is always a fixed stride away. */
#ifndef LATTICE_PADDED_H
#define LATTICE_PADDED_H

#include "gauge.h"

typedef struct {
    const geometry_t *geometry;
    su3_t *links[NDIM]; /* an array per direction */
    int extent[NDIM];
    ptrdiff_t stride[NDIM];
} padded_t;

/* Collective. Allocates the arrays, and sets all links to the unit matrix, ghosts too. */
int padded_create(job_t *job, const geometry_t *geometry, padded_t *padded);

/* Returns the index of a local site in the padded arrays. */
ptrdiff_t padded_place(const padded_t *padded, int32_t site);

/* Collective. Measures the plaquette and the link trace. The ghosts on the upper sides must be up to date. */
int padded_measure(const padded_t *padded, observables_t *observables);

/* Collective. Measures the plaquette and the link trace of a field without a border, by making a padded copy. */
int gauge_measure(job_t *job, const gauge_t *gauge, observables_t *observables);

#endif
