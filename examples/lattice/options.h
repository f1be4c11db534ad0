/* The command line. */
#ifndef LATTICE_OPTIONS_H
#define LATTICE_OPTIONS_H

#include "problem.h"
#include "su3.h"

#include <stdint.h>

typedef enum { PLAQUETTE_COMMAND, PION_COMMAND, GENERATE_COMMAND } command_t;

typedef enum { HALO_FASTER, HALO_COPY, HALO_IN_PLACE } halo_choice_t;

typedef struct {
    command_t command;
    bool help;
    const char *file; /* NULL with --random */
    const char *out;
    uint64_t seed;
    int dims[NDIM]; /* 0 unless given */
    int grid[NDIM]; /* 0 unless given */
    int ranks;      /* from --ranks or --grid, else 0 */
    int threads;    /* the number of threads on each rank */
    int split[NDIM];
    int sub_grids;
    double kappa, tolerance;
    bool periodic_time, pipelined, device, graph;
    halo_choice_t halo;
    int max_iterations;
    double beta;
    int sweeps;
} options_t;

extern const char options_usage[];

/* Parses the command line. On failure it returns false and sets `problem`. It prints nothing, since every process
 * parses and only one should report. */
bool options_parse(int argc, char **argv, options_t *options, problem_t *problem);

#endif
