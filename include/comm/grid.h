/* Process grids. Dimension 0 is x; arrays have one entry per dimension of the grid. */
#ifndef COMM_GRID_H
#define COMM_GRID_H

#include "base.h"

enum { COMM_MAX_DISPLACEMENT = 511 };

typedef struct comm_grid comm_grid_t;

typedef enum {
    COMM_X_FASTEST, /* as QMP numbers ranks */
    COMM_T_FASTEST, /* as QUDA and MPI_Cart_create do */
    COMM_BY_HOST    /* each host gets the block of the grid with the least surface */
} comm_order_t;

typedef struct {
    size_t size;
    int ndim;                     /* 1 to COMM_MAX_DIMS */
    int dims[COMM_MAX_DIMS];      /* ranks per dimension; those left 0 are chosen for the least surface */
    int lattice[COMM_MAX_DIMS];   /* global sites per dimension; optional, and guides the choice of dims */
    bool open[COMM_MAX_DIMS];     /* not periodic */
    bool loopback[COMM_MAX_DIMS]; /* at extent 1, a rank sends to itself as it would to a neighbour on its host */
    comm_order_t order;
    int (*rank_of)(const int *coords, void *arg); /* the user's map, instead of `order`; called during creation only */
    void *rank_of_arg;
    /* These limit the choice of dims, and need `lattice`. */
    int multiple[COMM_MAX_DIMS]; /* each rank's extent is a multiple of this; if over 1, all those extents are equal */
    bool even;                   /* all ranks have the same extents */
    bool unused[7];              /* leave them 0 */
} comm_grid_options_t;

#define COMM_GRID(...) ((comm_grid_options_t){.size = sizeof(comm_grid_options_t), __VA_ARGS__})

/* Collective. The options, and the user's map, must be the same on all ranks. Extents left 0 are those of the best grid
 * that comm_placement_list gives. Hosts affect the choice only under COMM_BY_HOST. Without `lattice`, they are chosen
 * as for a large hypercube. */
COMM_API int comm_grid_create(comm_t *comm, const comm_grid_options_t *options, comm_grid_t **grid);

/* Collective. Cuts the grid into parts[d] equal pieces along each dimension d. If those have extent e, the rank at
 * coordinate c is in piece c / e, at coordinate c % e. *index, unless NULL, numbers the sub-grids with x fastest.
 * The sub-grid owns its communicator, keeps the lattice and open and looped-back dimensions, and is numbered with t
 * fastest if the grid is, else with x fastest. */
COMM_API int comm_grid_split(comm_grid_t *grid, const int *parts, comm_grid_t **sub_grid, int *index);

/* Refused while plans made from the grid, or any handles on a sub-grid's communicator, are alive. */
COMM_API int comm_grid_free(comm_grid_t *grid);

COMM_API comm_t *comm_grid_comm(const comm_grid_t *grid);
COMM_API int comm_grid_ndim(const comm_grid_t *grid);
COMM_API const int *comm_grid_dims(const comm_grid_t *grid);
COMM_API const int *comm_grid_coords(const comm_grid_t *grid);  /* this rank's */
COMM_API const int *comm_grid_lattice(const comm_grid_t *grid); /* NULL if the options gave none */
COMM_API bool comm_grid_is_periodic(const comm_grid_t *grid, int dim);

/* Why a grid that asked for COMM_BY_HOST is numbered with x fastest instead, or "". The text lives as long as the grid.
 */
COMM_API const char *comm_grid_fallback_reason(const comm_grid_t *grid);

/* Whether a solver should take this dimension's neighbours from ghosts: its extent is over 1, or it is looped back. */
COMM_API bool comm_grid_is_partitioned(const comm_grid_t *grid, int dim);

/* Coordinates wrap in periodic dimensions; beyond an open edge *rank is COMM_NO_RANK. */
COMM_API int comm_grid_rank_of(const comm_grid_t *grid, const int *coords, int *rank);
COMM_API int comm_grid_coords_of(const comm_grid_t *grid, int rank, int *coords);

/* The rank `steps` (of either sign) away along `dim`, or COMM_NO_RANK. */
COMM_API int comm_grid_neighbor(const comm_grid_t *grid, int dim, int steps, int *rank);

/* The block of a global lattice that `rank` holds: its first site in `origin`, and its extents in `local`.
 * Where sites don't divide evenly, lower coordinates get one more.
 * A NULL `lattice` is the grid's own, and `origin` or `local` may be NULL. Refused if some rank would have no site. */
COMM_API int comm_grid_block(const comm_grid_t *grid, const int *lattice, int rank, int *origin, int *local);

/* Messages to and from the rank at this one's coordinates plus `displacement`: a send displaced by d meets the receive
 * displaced by -d, and no other, even where several displacements reach one rank. Beyond an open edge nothing moves.
 * Tags, buffers and requests are as in message.h. */
COMM_API int comm_declare_send_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                         comm_request_t **request);
COMM_API int comm_declare_recv_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                         comm_request_t **request);

#endif
