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
    /* MPI's datatypes are subarrays, instead of vectors. */
    bool subarrays;
    bool handles; /* latcomm uses message handles, instead of a plan */
    bool tuned;   /* latcomm's plan is created with `tune` */
    /* The field that latcomm sends is from comm_memory_allocate. A plan then reads its ghosts in place, and handles
     * receive into such memory too. */
    bool in_place;
    bool with_sum; /* an allreduce follows each exchange */
    comm_schedule_t schedule;
    long slices,
        slice_steps; /* the computing between a start and its wait; a way that polls does so after each slice */
    /* If set, a plan with the default schedule is timed too, on this communicator. It calls comm_progress after each
     * slice of computing. */
    comm_t *plain_comm;
} scene_t;

/* A region of ghosts, and the sites that fill it on the rank that sends them. */
typedef struct {
    int direction[NDIM];
    unsigned name; /* the region as latcomm names it: an OR of COMM_FACE values */
    /* Numbers the direction in the process grid that the region comes from, which ignores dimensions with one rank.
     * Regions with the same link can share a message. It is 0 if the rank fills the region from its own sites. */
    int link;
    int from, to;
    int start[NDIM], extent[NDIM];
    /* The sites that are sent, as `runs` contiguous runs of `run_bytes` each, at `offsets` in the field. The runs are
     * as long as they can be while all have one length. */
    size_t *offsets, runs, run_bytes;
    size_t bytes; /* the region's size in one field */
    size_t place; /* the region's offset in the send buffer, and in the buffer of ghosts */
    /* Checking a ghost reads one word per cache line. This many of those words are ones that write_faces wrote, and the
     * rest are 0. */
    uint64_t written_lines;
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

/* Returns the bytes from the start of one run to the next. The region must be a face, whose runs are evenly spaced. */
static inline size_t region_stride(const region_t *region)
{
    return region->runs > 1 ? region->offsets[1] - region->offsets[0] : region->run_bytes;
}

/* Returns an MPI datatype that picks a region's sites out of the field, starting *offset bytes into the field. The
 * caller frees it. */
MPI_Datatype region_datatype(const bench_t *bench, const scene_t *scene, const region_t *region, size_t *offset);

/* Collective. Times one case, with latcomm's way running on `comm`. */
void time_exchange(bench_t *bench, comm_t *comm, const char *title, const scene_t *scene);

/* As sum_by_latcomm, but with MPI_Allreduce. */
void sum_by_mpi(void *bench, uint64_t stamp);

#endif
