/* Random halo plans, and a model of them that goes site by site and shares nothing with the planner. */
#ifndef HALO_SCENARIO_H
#define HALO_SCENARIO_H

#include "conformance.h"

#include <complex.h>

enum { MOST_FIELDS = 3, MOST_NUMBERS = 6 };

/* The same on all ranks. */
typedef struct {
    uint64_t seed;
    int ndim;
    comm_grid_options_t grid;
    comm_halo_options_t plan; /* without `local` and `fields` */
    comm_field_t fields[MOST_FIELDS];
    int lattice[COMM_MAX_DIMS];
    bool open[COMM_MAX_DIMS];
    bool rounds_phases;       /* some phase isn't a power of i */
    int scale[COMM_MAX_DIMS]; /* every rank's extent is a multiple of this */
    bool has_table[MOST_FIELDS];
} scenario_t;

typedef struct {
    int low[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
} box_t;

/* An array of one field's vectors. A field without SIMD lanes has one for each site. */
typedef struct {
    box_t box;
    comm_field_t layout; /* with every stride that applies */
    char *base;
    size_t below, bytes; /* how much of it lies below `base`, and in all */
} array_t;

scenario_t draw_scenario(uint64_t seed, int ranks);

/* Gives the fields vectors and tables, and widens the lattice to fit them. */
void draw_layouts(scenario_t *scenario);

/* The sites of the rank at these grid coordinates, in global coordinates. */
box_t block_of(const scenario_t *scenario, const int *coords);

/* In local coordinates: a region's ghosts, and a block with all that is around it. */
box_t region_box(const scenario_t *scenario, const box_t *block, unsigned region);
box_t padded_box(const scenario_t *scenario, const box_t *block);

/* The vectors of a field that hold one of those two boxes, or region 0. */
box_t vectors_of(const scenario_t *scenario, const comm_field_t *field, const box_t *block, box_t sites);

/* A slot of a vector is one member of the batch in one SIMD lane. The batch counts fastest. */
int count_slots(const comm_field_t *field);

/* The local coordinates of the site in a slot; false if it lies beyond the depths, as in a run that is partly filled.
 */
bool site_in_slot(const scenario_t *scenario, const comm_field_t *field, const box_t *block, const int *vector,
                  int slot, int *x);

/* Steps through a box, x fastest. Start with a copy of `low`. */
bool next_site(const scenario_t *scenario, const box_t *box, int *x);

unsigned region_of(const scenario_t *scenario, const box_t *block, const int *x);
bool has_region(const scenario_t *scenario, unsigned region);
int parity_of(const scenario_t *scenario, const box_t *block, const int *x);
bool parity_moves(const scenario_t *scenario, const box_t *block, const int *x);

/* The site within the lattice that `x` is a copy of, and the phase between them; false beyond an open edge. */
bool trace(const scenario_t *scenario, const box_t *block, const int *x, int *global, double complex *phase);

/* An array as the header describes ghosts. */
array_t dense_array(const scenario_t *scenario, const comm_field_t *field, box_t box);

/* A field's own array, and what to tell the plan of it. Half of them have strides in any order, of any sign and with
 * gaps. The caller frees `layout.places`. */
array_t draw_array(comm_t *comm, const scenario_t *scenario, int f, const box_t *block, uint64_t *random,
                   comm_field_t *described);

/* Whether ranks share memory with themselves, and no setting makes plans copy. */
bool plans_can_lend(const comm_t *comm);

size_t number_bytes(const comm_field_t *field);
char *number_at(const scenario_t *scenario, const array_t *array, const box_t *block, const int *vector, int slot,
                int number);

#endif
