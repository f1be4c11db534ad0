/* Process grids. Dimension 0 is x; arrays have one entry per dimension of the grid. */
#ifndef COMM_GRID_H
#define COMM_GRID_H

#include "base.h"

enum { COMM_MAX_DISPLACEMENT = 511 };

typedef struct comm_grid comm_grid_t;

/* How the ranks are numbered on a grid. */
typedef enum {
    COMM_X_FASTEST, /* x varies fastest, as in QMP */
    COMM_T_FASTEST, /* the last dimension varies fastest, as in QUDA and MPI_Cart_create */
    COMM_BY_HOST    /* the ranks of each host form a box of the grid, shaped to send the least to other hosts */
} comm_order_t;

typedef struct {
    size_t size;
    int ndim; /* 1 to COMM_MAX_DIMS */
    /* Ranks per dimension. Entries left 0 are chosen for the least halo traffic: see comm_grid_create. */
    int dims[COMM_MAX_DIMS];
    int lattice[COMM_MAX_DIMS]; /* global sites per dimension; optional, and guides the choice of dims */
    bool open[COMM_MAX_DIMS];   /* true where a dimension has open edges, and so isn't periodic */
    /* If set for a dimension with one rank, that rank sends to itself as it would to a neighbour on its host. */
    bool loopback[COMM_MAX_DIMS];
    comm_order_t order;
    /* The user's own numbering, instead of `order`. It returns the rank at grid coordinates `coords`, and is called
     * only during comm_grid_create. */
    int (*rank_of)(const int *coords, void *arg);
    void *rank_of_arg;
    /* `multiple` and `even` limit the choice of `dims`. Both need `lattice`. */
    /* Each rank's number of sites along dimension d must be a multiple of multiple[d]. If that is over 1, the number
     * must also be the same on all ranks. */
    int multiple[COMM_MAX_DIMS];
    bool even;      /* all ranks' blocks of sites must have the same extents */
    bool unused[7]; /* leave them 0 */
} comm_grid_options_t;

#define COMM_GRID(...) ((comm_grid_options_t){.size = sizeof(comm_grid_options_t), __VA_ARGS__})

/* Collective. Arranges the ranks of `comm` in a grid. The options, and the results of `rank_of`, must be the same on
 * all ranks. Entries of `dims` that are 0 are taken from the best grid that comm_placement_list gives. Hosts affect
 * that choice only under COMM_BY_HOST. Without `lattice`, the choice is made as for a large lattice with equal
 * extents. */
COMM_API int comm_grid_create(comm_t *comm, const comm_grid_options_t *options, comm_grid_t **grid);

/* Collective. Cuts the grid into parts[d] equal sub-grids along each dimension d, and gives each rank the one that it
 * is in. If a sub-grid has e ranks along a dimension, the rank at coordinate c is in the sub-grid at position c / e,
 * where it has coordinate c % e. Unless `index` is NULL, it gets the sub-grid's number, counted with x fastest.
 *
 * A sub-grid has a communicator of its own, which is freed with it. It inherits `lattice`, `open` and `loopback`. Its
 * ranks are numbered with t fastest if the grid's are, and otherwise with x fastest. */
COMM_API int comm_grid_split(comm_grid_t *grid, const int *parts, comm_grid_t **sub_grid, int *index);

/* Frees a grid. Refused while plans made from the grid, or any handles on a sub-grid's communicator, are alive. */
COMM_API int comm_grid_free(comm_grid_t *grid);

COMM_API comm_t *comm_grid_comm(const comm_grid_t *grid);
COMM_API int comm_grid_ndim(const comm_grid_t *grid);
COMM_API const int *comm_grid_dims(const comm_grid_t *grid);
COMM_API const int *comm_grid_coords(const comm_grid_t *grid);  /* this rank's coordinates in the grid */
COMM_API const int *comm_grid_lattice(const comm_grid_t *grid); /* NULL if the options gave none */
COMM_API bool comm_grid_is_periodic(const comm_grid_t *grid, int dim);

/* If the grid asked for COMM_BY_HOST but is numbered with x fastest instead, returns the reason. Otherwise returns "".
 * The text lives as long as the grid. */
COMM_API const char *comm_grid_fallback_reason(const comm_grid_t *grid);

/* Returns whether dimension `dim` has more than one rank, or has `loopback` set. If so, a solver should take that
 * dimension's neighbours from ghosts. */
COMM_API bool comm_grid_is_partitioned(const comm_grid_t *grid, int dim);

/* These convert between a rank and its grid coordinates. Coordinates wrap around in periodic dimensions. Beyond an open
 * edge, *rank is COMM_NO_RANK. */
COMM_API int comm_grid_rank_of(const comm_grid_t *grid, const int *coords, int *rank);
COMM_API int comm_grid_coords_of(const comm_grid_t *grid, int rank, int *coords);

/* Finds the rank that is `steps` away from this one along `dim`. `steps` may be negative. Beyond an open edge, *rank is
 * COMM_NO_RANK. */
COMM_API int comm_grid_neighbor(const comm_grid_t *grid, int dim, int steps, int *rank);

/* Finds the block of a global lattice that `rank` holds. `origin` gets the global coordinates of its first site, and
 * `local` its extents; either may be NULL. Where sites don't divide evenly, the ranks at lower coordinates get one
 * more. A NULL `lattice` means the grid's own. Refused if some rank would have no site. */
COMM_API int comm_grid_block(const comm_grid_t *grid, const int *lattice, int rank, int *origin, int *local);

/* These declare a message to or from the rank at this rank's coordinates plus `displacement`. A send displaced by d
 * meets the receive displaced by -d, and no other, even where several displacements reach one rank. Beyond an open edge
 * nothing moves. Tags, buffers and requests are as in message.h. */
COMM_API int comm_declare_send_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                         comm_request_t **request);
COMM_API int comm_declare_recv_displaced(comm_grid_t *grid, comm_buffer_t buffer, const int *displacement, int tag,
                                         comm_request_t **request);

#endif
