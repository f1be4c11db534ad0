/* The pion correlator from a point source at the origin. */
#ifndef LATTICE_PION_H
#define LATTICE_PION_H

#include "gauge.h"

typedef struct {
    comm_exact_t *slices; /* C(t), for every global t; the job owns it */
    int64_t iterations;   /* over all sources */
} pion_t;

/* Collective. For antiperiodic time it negates the last slice's time links in `gauge`, and leaves them so. */
int pion_compute(job_t *job, const options_t *options, gauge_t *gauge, pion_t *pion);

#endif
