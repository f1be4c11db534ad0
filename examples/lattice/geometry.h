/* A rank's block of the lattice. Sites are numbered with x fastest, locally and globally. */
#ifndef LATTICE_GEOMETRY_H
#define LATTICE_GEOMETRY_H

#include "job.h"
#include "options.h"

typedef struct {
    comm_grid_t *grid;
    int lattice[NDIM], origin[NDIM], local[NDIM];
    int32_t sites; /* the number of sites on this rank */
} geometry_t;

/* Collective. geometry_create makes a grid for `lattice`, and geometry_split cuts one into sub-grids. Both find this
 * rank's block. The caller frees the new geometry's grid, even if the call failed. */
int geometry_create(job_t *job, const options_t *options, const int *lattice, geometry_t *geometry);
int geometry_split(job_t *job, const geometry_t *whole, const int *parts, geometry_t *part, int *index);

void geometry_log(const job_t *job, const geometry_t *geometry);

static inline int64_t box_volume(const int *extent)
{
    return (int64_t)extent[0] * extent[1] * extent[2] * extent[3];
}

static inline int64_t box_index(const int *extent, const int *x)
{
    return x[0] + extent[0] * (x[1] + extent[1] * (x[2] + (int64_t)extent[2] * x[3]));
}

static inline void geometry_coordinates(const geometry_t *geometry, int32_t site, int *x)
{
    for (int mu = 0; mu < NDIM; mu++) {
        x[mu] = site % geometry->local[mu];
        site /= geometry->local[mu];
    }
}

static inline void geometry_global_coordinates(const geometry_t *geometry, int32_t site, int *x)
{
    geometry_coordinates(geometry, site, x);
    for (int mu = 0; mu < NDIM; mu++)
        x[mu] += geometry->origin[mu];
}

static inline uint64_t geometry_global_site(const geometry_t *geometry, int32_t site)
{
    int x[NDIM];
    geometry_global_coordinates(geometry, site, x);
    return (uint64_t)box_index(geometry->lattice, x);
}

#define FOUR_FORMAT "%d,%d,%d,%d"
#define FOUR(values) (values)[0], (values)[1], (values)[2], (values)[3]

#endif
