/* Quenched SU(3) fields with Wilson's plaquette action. */
#ifndef LATTICE_GENERATE_H
#define LATTICE_GENERATE_H

#include "gauge.h"
#include "statistics.h"

/* Collective. Runs the sweeps from unit links, and leaves the last field in `gauge`, whose links need not be set.
 * `last` gets that field's observables, and `plaquette` the mean over the sweeps, without their first fifth. */
int generate(job_t *job, const options_t *options, gauge_t *gauge, observables_t *last, estimate_t *plaquette);

#endif
