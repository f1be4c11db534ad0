/* Moving whole fields from one decomposition of a lattice to another: to sub-grids, to one rank, or any other.
 *
 * Each call declares up to two requests, which are used as in message.h: `forward` copies what ranks hold into what
 * they want, and `back` copies the other way. Pass NULL, on all ranks alike, for one that isn't needed. All ranks start
 * a request equally often. Its source is read during the start alone, and its destination must not be touched from the
 * start until the wait. Destinations overlap neither each other nor a source. A request keeps buffers of twice the
 * bytes that it receives through shared memory, and once those that it sends or receives through the backend. */
#ifndef COMM_REDISTRIBUTE_H
#define COMM_REDISTRIBUTE_H

#include "grid.h"

/* A box of one field's sites, and where they lie in this rank's memory: with no strides, densely and with x fastest.
 * A box with an extent of 0 is ignored. */
typedef struct {
    size_t size;
    int field;                 /* from 0 */
    int origin[COMM_MAX_DIMS]; /* global coordinates */
    int extent[COMM_MAX_DIMS];
    void *base;                      /* the site at `origin` */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* bytes from a site to the next; 0: just past the dimension before */
} comm_piece_t;

#define COMM_PIECE(...) ((comm_piece_t){.size = sizeof(comm_piece_t), __VA_ARGS__})

typedef struct {
    size_t size;
    int ndim;
    int lattice[COMM_MAX_DIMS]; /* global sites per dimension */
    size_t site_bytes;
    int field_count; /* default: 1 */
    int held_count, wanted_count;
    const comm_piece_t *held, *wanted;
} comm_redistribution_options_t;

#define COMM_REDISTRIBUTION(...)                                                                                       \
    ((comm_redistribution_options_t){.size = sizeof(comm_redistribution_options_t), __VA_ARGS__})

/* Collective. Over all ranks, each site of each field is held exactly once and wanted exactly once; an overlap or a
 * hole is refused, naming the field and a site. A rank may list any number of pieces, or none. */
COMM_API int comm_declare_redistribution(comm_t *comm, const comm_redistribution_options_t *options,
                                         comm_request_t **forward, comm_request_t **back);

/* In the two calls below, a field is a rank's comm_grid_block of `lattice`, dense and with x fastest. A NULL
 * `lattice` is that of `grid`. */

/* Collective over `grid`. `sub_grid` is from comm_grid_split of `grid`, and `fields` has one entry per sub-grid.
 * Forward, sub-grid i gets the whole of fields[i] in its ranks' `sub_field`. Without `back`, entries may be equal,
 * which gives every sub-grid a copy of one field. */
COMM_API int comm_declare_split_fields(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                                       void *const *fields, void *sub_field, comm_request_t **forward,
                                       comm_request_t **back);

/* Collective. Forward, `root` gets the whole lattice in `whole`, which other ranks may leave NULL. Back, it scatters.
 */
COMM_API int comm_declare_gather_field(comm_grid_t *grid, const int *lattice, size_t site_bytes, void *field, int root,
                                       void *whole, comm_request_t **forward, comm_request_t **back);

#endif
