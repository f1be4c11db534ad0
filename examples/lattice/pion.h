/* The pion correlator from a point source at the origin. */
#ifndef LATTICE_PION_H
#define LATTICE_PION_H

#include "gauge.h"

typedef struct {
    comm_exact_t *slices; /* the correlator C(t), for every global t; job_end frees it */
    int64_t iterations;   /* the solver's iterations, added up over all sources */
} pion_t;

/* Collective. Solves for the 12 sources, and fills in `pion`. For antiperiodic time it negates the last slice's time
 * links in `gauge`, and leaves them so. */
int pion_compute(job_t *job, const options_t *options, gauge_t *gauge, pion_t *pion);

#endif
