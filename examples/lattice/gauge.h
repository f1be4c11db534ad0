/* A gauge field, and where it comes from. */
#ifndef LATTICE_GAUGE_H
#define LATTICE_GAUGE_H

#include "gauge_header.h"
#include "geometry.h"

typedef struct {
    geometry_t geometry;
    site_links_t *links;
    gauge_header_t header; /* the header of the file that the field was read from, if any */
} gauge_t;

typedef struct {
    double plaquette, link_trace;
} observables_t;

/* All calls here are collective. The first three make a gauge field: with its links not yet set, with random links, or
 * from a file. After any of them the caller frees gauge->geometry.grid, even if the call failed. */
int gauge_create(job_t *job, const options_t *options, const int *lattice, gauge_t *gauge);
int gauge_randomize(job_t *job, const options_t *options, gauge_t *gauge);
int gauge_read(job_t *job, const options_t *options, gauge_t *gauge);

/* Writes a NERSC file, which takes the place of `path` only once it is complete. */
int gauge_write(job_t *job, const char *path, const gauge_t *gauge, const observables_t *observables);

/* Finds out before a long run whether gauge_write could create its file, and has room for it. The links need not be
 * set. */
int gauge_check_writable(job_t *job, const char *path, const gauge_t *gauge);

#endif
