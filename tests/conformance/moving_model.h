/* A random lattice, and arrays on it in random layouts. Each array has an image on the host, into which a trial writes
 * what it expects. The phases are powers of i, and images are added to in the promised order, so checks are exact. */
#ifndef MOVING_MODEL_H
#define MOVING_MODEL_H

#include "moving_scenario.h"

enum { NDIM = 4 };

/* What all ranks know of a trial. */
typedef struct {
    comm_t *comm;
    uint64_t seed, shared, own; /* the last two are streams of random numbers; all ranks draw alike from the first */
    const other_memory_t *memory;
    comm_grid_t *grid;
    int ndim, lattice[NDIM], origin[NDIM], local[NDIM];
    bool gives_local;
    comm_boundary_t boundary[COMM_MAX_DIMS];
    int turns[NDIM]; /* each phase is i to this power */
    comm_parity_t parity;
    bool is_float, ignores_phases;
    int numbers, batch;
} trial_t;

typedef struct {
    comm_field_t layout;
    int ndim, origin[NDIM], extent[NDIM], sites;
    comm_parity_t parity; /* of the sites that move */
    int piece;            /* numbers in a component */
    int lanes, slots;     /* in a vector; and vectors in the array, or in a half of it */
    int *places;
    size_t count; /* of numbers */
    char *image;  /* what the memory should hold */
    void *memory;
    bool is_other;
} array_t;

/* The sites of a field, each a function of its coordinates and of `salt`. */
typedef struct {
    int salt, ndim;
    const int *x;
    int turns; /* the site is multiplied by i so often */
} source_t;

/* Collective. The caller frees the grid. */
trial_t draw_trial(comm_t *comm, uint64_t seed, const other_memory_t *memory);

/* A random number below `count`, which all ranks draw alike, or each for itself. */
int choose(trial_t *trial, int count);
int choose_alone(trial_t *trial, int count);

bool has_parity(comm_parity_t parity, const int *x, int ndim);

/* Steps `x` into the lattice one boundary at a time, and counts its phase. Returns false beyond an open edge. */
bool wrap_site(const trial_t *trial, int *x, int *turns);

/* Each rank chooses its own layouts. */
array_t make_array(trial_t *trial, int ndim, const int *origin, const int *extent, comm_parity_t parity);
void free_array(const trial_t *trial, array_t *array);

/* The first gives an array fresh memory of its kind, and leaves the old memory for the second to free. */
void allocate_memory(const trial_t *trial, array_t *array);
void release_memory(const trial_t *trial, const array_t *array, void *memory);

/* Sets `x` to the global coordinates of the array's site `index`. Returns whether that site moves. */
bool site_at(const array_t *array, int index, int *x);
bool holds_site(const array_t *array, const int *x);

/* Sets or adds to a site of the image. */
void put_site(const trial_t *trial, array_t *array, const int *x, source_t source, bool adds);

/* Fills the image and the memory alike. With a salt of 0, no site is written. */
void fill_array(const trial_t *trial, array_t *array, int salt);

/* Checks that the memory equals the image. */
void check_array(const trial_t *trial, const array_t *array, const char *what);

#endif
