/* Moving whole fields from one decomposition of a lattice to another: to sub-grids, to one rank, or any other.
 *
 * Each call declares up to two requests, which are used as in message.h: `forward` copies what ranks hold into what
 * they want, and `back` copies the other way. Pass NULL, on all ranks alike, for one that isn't needed. All ranks start
 * a request equally often. Its source is read only during the start, and its destination must not be touched from the
 * start until the wait. Destinations must not overlap each other or a source. Either may be in device memory.
 *
 * A request has its own buffers: twice the bytes that it receives through shared memory, plus the bytes that it sends
 * and receives through the backend. So a source and a destination are safe to free after comm_request_abandon. */
#ifndef COMM_REDISTRIBUTE_H
#define COMM_REDISTRIBUTE_H

#include "grid.h"

/* A box of one field's sites, and where they lie in this rank's memory. With no strides they are dense, with x fastest.
 * A box with an extent of 0 is ignored. */
typedef struct {
    size_t size;
    int field;                 /* from 0 */
    int origin[COMM_MAX_DIMS]; /* global coordinates */
    int extent[COMM_MAX_DIMS];
    void *base;                      /* the site at `origin` */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* bytes from a site to the next; 0 means stride[d - 1] * extent[d - 1] */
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
 * hole is refused, naming the field and a site. A rank may list any number of pieces, or none. The time
 * grows as n log n in the pieces of all ranks, which each rank holds meanwhile. */
COMM_API int comm_declare_redistribution(comm_t *comm, const comm_redistribution_options_t *options,
                                         comm_request_t **forward, comm_request_t **back);

/* In the two calls below, a field is a rank's comm_grid_block of `lattice`, dense and with x fastest. A NULL
 * `lattice` is that of `grid`. */

/* Collective over `grid`. `sub_grid` is from comm_grid_split of `grid`, and `fields` has one entry per sub-grid.
 * `forward` spreads the whole of fields[i] over the ranks of sub-grid i, into their `sub_field`. Without `back`,
 * entries may be equal, which gives every sub-grid a copy of one field. */
COMM_API int comm_declare_split_fields(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                                       void *const *fields, void *sub_field, comm_request_t **forward,
                                       comm_request_t **back);

/* Collective. `forward` gathers the whole lattice into `whole` on `root`, and `back` scatters it from there. Other
 * ranks may leave `whole` NULL. */
COMM_API int comm_declare_gather_field(comm_grid_t *grid, const int *lattice, size_t site_bytes, void *field, int root,
                                       void *whole, comm_request_t **forward, comm_request_t **back);

#endif
