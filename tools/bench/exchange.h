/* One halo exchange, set up in several ways. In each, ghosts are dense buffers apart from the fields, and the same code
 * writes the faces and reads the ghosts. */
#ifndef LATCOMM_EXCHANGE_H
#define LATCOMM_EXCHANGE_H

#include "bench.h"

#include <mpi.h>

enum { NDIM = 4, MOST_REGIONS = 80, MOST_FIELDS = 12, HALF_SPINOR_BYTES = 96 };

typedef struct {
    int local; /* sites along each dimension */
    int grid[NDIM];
    size_t site_bytes;
    int depth, fields;
    bool all_dims;  /* unsplit dimensions have ghosts too, which a rank copies from itself */
    bool corners;   /* all regions, not only faces */
    bool even_only; /* fields are stored even-odd, and their even sites move */
    bool subarrays; /* MPI's datatypes; else vectors */
    bool handles;   /* latcomm's way; else a plan */
    bool tuned;     /* that plan is */
    bool in_place;  /* the field is the library's, and so are the ghosts of handles */
    bool with_sum;  /* an allreduce follows */
    comm_schedule_t schedule;
    long slices,
        slice_steps;    /* the computing between a start and its wait; a way that polls does so after each slice */
    comm_t *plain_comm; /* if set, a default plan on it is timed too, and polled if there is computing */
} scene_t;

/* A region of ghosts, and the sites that fill it on the rank that sends them. */
typedef struct {
    int direction[NDIM];
    unsigned name; /* as in comm/halo.h */
    int link;      /* equal for regions whose directions agree in the split dimensions; 0 if they are 0 there */
    int from, to;
    int start[NDIM], extent[NDIM];
    size_t *offsets, runs, run_bytes; /* the sites, as the longest possible runs of one length */
    size_t bytes;                     /* for one field */
    size_t place;                     /* of its first field among the packed data, and among the ghosts */
    uint64_t written_lines;           /* how many of the words that are read from a ghost were written */
} region_t;

typedef struct {
    scene_t scene;
    region_t regions[MOST_REGIONS]; /* sorted by link */
    int region_count;
    size_t field_bytes, ghost_bytes;
} geometry_t;

void geometry_create(const bench_t *bench, const comm_grid_t *grid, const scene_t *scene, geometry_t *geometry);
void geometry_free(geometry_t *geometry);

/* Rewrites every site that some ghost is a copy of. */
void write_faces(const geometry_t *geometry, char *field, uint64_t word);

void pack_region(const region_t *region, char *packed, const char *field);

/* From one run to the next, in a face. */
static inline size_t region_stride(const region_t *region)
{
    return region->runs > 1 ? region->offsets[1] - region->offsets[0] : region->run_bytes;
}

/* A region's sites where they lie, from the field's start plus *offset. The caller frees it. */
MPI_Datatype region_datatype(const bench_t *bench, const scene_t *scene, const region_t *region, size_t *offset);

/* Collective. Times one case, with latcomm's way running on `comm`. */
void time_exchange(bench_t *bench, comm_t *comm, const char *title, const scene_t *scene);

/* As sum_by_latcomm. */
void sum_by_mpi(void *bench, uint64_t stamp);

#endif
