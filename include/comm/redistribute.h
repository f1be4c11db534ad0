/* Moving whole fields: shifts, gathers by a list of sites, and redistributions from one decomposition to another.
 *
 * Each call declares up to two requests, which are used as in message.h: `forward` copies what ranks hold into what
 * they want, and `back` goes the other way. Pass NULL, on all ranks alike, for one that isn't needed. All ranks start a
 * request equally often. Its source is read only during the start, and its destination must not be touched from the
 * start until the wait. Destinations must not overlap each other or a source. Either may be in device memory.
 *
 * Layouts are described as in halo.h. They may differ between source and destination, and between ranks. Only
 * `site_bytes`, `type`, `batch` and `ignores_phases` must agree, and a `to_layout` that leaves those 0 takes the
 * source's. Sites arrive exactly, so `wire` is refused. Where `back` adds several copies into one site, it adds them in
 * the order of the ranks that hold them, and for one rank in the order of its list.
 *
 * A request has its own buffers: twice the bytes that it receives through shared memory, plus the bytes that it sends
 * and receives through the backend. Other ranks and the backend use only those, so a source and a destination are safe
 * to free after comm_request_abandon. */
#ifndef COMM_REDISTRIBUTE_H
#define COMM_REDISTRIBUTE_H

#include "halo.h"

/* The options of a shift. All ranks must give the same ones, except for `local` and the layouts. */
typedef struct {
    size_t size;
    int displacement[COMM_MAX_DIMS]; /* to(x) = from(x + displacement); of any size and sign */
    int local[COMM_MAX_DIMS];        /* this rank's extents; the default is its comm_grid_block */
    /* For a field of whole sites with x fastest, give `site_bytes` and `type`. */
    size_t site_bytes;
    comm_type_t type;
    comm_parity_t parity;          /* only the sites of `to` with this parity are written */
    const comm_field_t *layout;    /* the layout of `from`, instead of `site_bytes` and `type` */
    const comm_field_t *to_layout; /* the layout of `to`; default: that of `from` */
    comm_boundary_t boundary[COMM_MAX_DIMS];
} comm_shift_options_t;

#define COMM_SHIFT(...) ((comm_shift_options_t){.size = sizeof(comm_shift_options_t), __VA_ARGS__})

/* Collective. Declares up to two requests. `forward` sets to(x) = from(x + displacement), and applies a boundary's
 * phase and shift each time that the displacement crosses that boundary. A site whose source lies beyond an open edge
 * is left alone. `back` undoes the shift: it reads `to` and writes `from`. */
COMM_API int comm_declare_shift(comm_grid_t *grid, const comm_shift_options_t *options, void *from, void *to,
                                comm_request_t **forward, comm_request_t **back);

/* The options of a gather by a list. All ranks must give the same ones, except for `sites`, `count`, `local` and the
 * layouts. */
typedef struct {
    size_t size;
    /* The sites that this rank wants. Each is given by its global coordinates, one for each dimension of the grid. The
     * list is read only during the declaration. */
    const int *sites;
    int count;                /* the number of sites in the list; may be 0 */
    int local[COMM_MAX_DIMS]; /* this rank's extents; the default is its comm_grid_block */
    comm_type_t type;
    /* For a field of whole sites with x fastest, give `site_bytes` and `type`. */
    size_t site_bytes;
    const comm_field_t *layout; /* the layout of `from`, instead of `site_bytes` and `type` */
    /* The layout of `to`, taken as a one-dimensional lattice of `count` sites. The default is a dense array of whole
     * sites. */
    const comm_field_t *to_layout;
    /* If set, all listed sites must have this parity. `from` may then be stored as COMM_ONE_PARITY. */
    comm_parity_t parity;
    int unused; /* leave it 0 */
    comm_boundary_t boundary[COMM_MAX_DIMS];
} comm_gather_sites_options_t;

#define COMM_GATHER_SITES(...) ((comm_gather_sites_options_t){.size = sizeof(comm_gather_sites_options_t), __VA_ARGS__})

/* Collective. Declares up to two requests. `forward` sets site i of `to` to the site of `from` that the list names at
 * i. Sites may come in any order, repeat, and lie outside the lattice, where the boundaries apply as in a shift. `back`
 * adds each site of `to`, times the conjugate of its boundary phase, to the site that it is a copy of, and needs floats
 * or doubles. A rank learns only of the sites that it lists or is asked for, and declaring takes time n log n in their
 * number. */
COMM_API int comm_declare_gather_sites(comm_grid_t *grid, const comm_gather_sites_options_t *options, void *from,
                                       void *to, comm_request_t **forward, comm_request_t **back);

/* A box of one field's sites, and where they lie in this rank's memory. With no strides they are dense, with x fastest.
 * A box with an extent of 0 is ignored. */
typedef struct {
    size_t size;
    int field;                 /* the number of the field that these sites belong to, from 0 */
    int origin[COMM_MAX_DIMS]; /* global coordinates */
    int extent[COMM_MAX_DIMS];
    void *base;                      /* the address of the site at `origin` */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* bytes from a site to the next; 0 means stride[d - 1] * extent[d - 1] */
    /* The layout of the box, instead of `stride`. `base` is then the start of an array that holds just this box. */
    const comm_field_t *layout;
} comm_piece_t;

#define COMM_PIECE(...) ((comm_piece_t){.size = sizeof(comm_piece_t), __VA_ARGS__})

typedef struct {
    size_t size;
    int ndim;
    int lattice[COMM_MAX_DIMS]; /* global sites per dimension */
    size_t site_bytes;
    int field_count; /* default: 1 */
    int held_count, wanted_count;
    /* The boxes that this rank has before the redistribution, and those that it has afterwards. */
    const comm_piece_t *held, *wanted;
    comm_type_t type;     /* the type of the numbers; needed only to add them up: see `repeats` */
    comm_parity_t parity; /* only sites of this parity move */
    /* If set, a site may be wanted any number of times, or never. The `back` request of comm_declare_redistribution
     * then adds each copy to the site that it came from. */
    bool repeats;
    bool unused[7]; /* leave them 0 */
} comm_redistribution_options_t;

#define COMM_REDISTRIBUTION(...)                                                                                       \
    ((comm_redistribution_options_t){.size = sizeof(comm_redistribution_options_t), __VA_ARGS__})

/* Collective. Declares up to two requests. `forward` copies sites from the `held` pieces of all ranks into the `wanted`
 * ones, and `back` goes the other way. Over all ranks, each site of each field must be held exactly once and, without
 * `repeats`, wanted exactly once. An overlap or a hole is refused, and the error names the field and a site. A rank may
 * list any number of pieces, or none. During the call each rank holds a list of the pieces of all ranks, and the time
 * grows as n log n in their number. */
COMM_API int comm_declare_redistribution(comm_t *comm, const comm_redistribution_options_t *options,
                                         comm_request_t **forward, comm_request_t **back);

/* In the two calls below, a field is a rank's comm_grid_block of `lattice`, dense and with x fastest. A NULL
 * `lattice` is that of `grid`. */

/* Collective over `grid`. `sub_grid` is from comm_grid_split of `grid`, and `fields` has one entry per sub-grid. The
 * request `forward` spreads the whole of fields[i] over the ranks of sub-grid i, into their `sub_field`, and `back`
 * goes the other way. Without `back`, entries may be equal, which gives every sub-grid a copy of one field. */
COMM_API int comm_declare_split_fields(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                                       void *const *fields, void *sub_field, comm_request_t **forward,
                                       comm_request_t **back);

/* Collective. The request `forward` gathers the whole lattice into `whole` on `root`, and `back` scatters it from
 * there. Other ranks may leave `whole` NULL. */
COMM_API int comm_declare_gather_field(comm_grid_t *grid, const int *lattice, size_t site_bytes, void *field, int root,
                                       void *whole, comm_request_t **forward, comm_request_t **back);

/* Points a shift, gather or redistribution that isn't started at other fields of the same layouts. The call is local.
 * `from` lists what the request reads and `to` what it writes, so for a request that was declared as `back` they change
 * places. A list has one pointer for each array or piece that was declared on its side; a count of 0 leaves that side
 * as it is. Host memory can replace only host memory, and device memory only device memory. */
COMM_API int comm_request_rebind_fields(comm_request_t *request, void *const *from, int from_count, void *const *to,
                                        int to_count);

#endif
