/* Halo plans: describe a field once, and the plan works out every face.
 *
 *     comm_halo_create(grid, &COMM_HALO(.local = {8, 8, 8, 8}, .site_bytes = 96), &halo);
 *     comm_halo_start(halo, field);
 *     ... the interior ...
 *     comm_halo_wait(halo);
 *     const double *above = comm_halo_ghost(halo, 0, COMM_FACE(3, +1));
 *
 * Coordinates. They are local: a rank's own sites run from 0 to local - 1, and ghosts lie below 0 and from local on.
 *              Parity is that of the sum of a site's global coordinates.
 * Regions.     COMM_FACE(d, +1) names the ghosts beyond the top of dimension d, and COMM_FACE(d, -1) those below 0.
 *              An edge or a corner is the OR of the faces that meet there.
 * Order.       All ranks start a plan equally often, the same way and with the same faces selected. Different plans
 *              may be started in any order, and may be under way at once.
 * Buffers.     From a start until comm_halo_wait, fields may be read but not written. A ghost is valid from its wait
 *              until the plan's next start. With COMM_GHOSTS_IN_PLACE, fields stay unwritten until comm_halo_release
 *              returns, and a ghost is valid until that or comm_halo_start_release is called.
 * Progress.    Once its neighbours have started, a rank's wait finishes even while they are outside latcomm, with the
 *              backend's exceptions in message.h. They must be in some latcomm wait or test only for
 *              COMM_STAGED, and for device memory on the staged and GPU-aware routes: there the host passes each face
 *              on once the GPU has packed it. */
#ifndef COMM_HALO_H
#define COMM_HALO_H

#include "collective.h"
#include "grid.h"

enum {
    COMM_ALL_FACES = (1 << 2 * COMM_MAX_DIMS) - 1,
    COMM_WHOLE_FIELD = 0, /* the region that is the field's own array */
    COMM_ALL_CORNERS = COMM_MAX_DIMS,
    COMM_MAX_FIELDS = 4096,
    COMM_MAX_DEPTH = 4096,
    COMM_MAX_BOXES = 1 << 20 /* per rank: its fields, times the parts of its ghosts that have one owner each */
};

#define COMM_FACE(dim, side) (1U << (2 * (dim) + ((side) > 0)))

typedef struct comm_halo comm_halo_t;

/* Numbers in flight. Every ghost is rounded once, after its phase, and to the same bits on every route and schedule,
 * also where a rank is its own neighbour. */
typedef enum {
    COMM_WIRE_EXACT,
    COMM_WIRE_FLOAT,  /* the nearest float: within 2^-24 of the value, if that is in float's normal range */
    COMM_WIRE_FIXED16 /* 16 bits and a scale per site: within 1/65000 of the site's largest magnitude, if that is at
                         least 1e-300 (floats: 1e-37). A site with an infinity or a NaN arrives as all NaN. */
} comm_wire_t;

typedef enum {
    COMM_LEXICAL,   /* a site lies at the sum of its coordinates times `stride` */
    COMM_EVEN_ODD,  /* the even sites, then the odd; a site's place in its half is its index, x fastest, over 2 */
    COMM_ONE_PARITY /* only the half that the plan's `parity` names */
} comm_storage_t;

/* Strides are in bytes, may be negative, and may differ between ranks. One that is left 0 steps over all that comes
 * before it in this order: x, y, z, ..., components, parity halves, batch. */
typedef struct {
    size_t size;
    size_t site_bytes;               /* of all components of one site, for one member of the batch */
    comm_type_t type;                /* phases, wire formats and reversing need floats or doubles, real or complex */
    comm_wire_t wire;                /* how they travel */
    comm_storage_t storage;          /* the order of sites */
    bool ignores_phases;             /* a gauge field that travels with fermions, say */
    size_t component_bytes;          /* component-major, as on GPUs: a site is stored in pieces of this size */
    int batch;                       /* extent of a fifth dimension, or of right-hand sides, that isn't split */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* unless COMM_LEXICAL, only stride[0]: from one place in a half to the next */
    ptrdiff_t component_stride;      /* set it to leave padding */
    ptrdiff_t parity_stride;         /* from the even half to the odd */
    ptrdiff_t batch_stride;
} comm_field_t;

#define COMM_FIELD(...) ((comm_field_t){.size = sizeof(comm_field_t), __VA_ARGS__})

/* With G the global extent along this dimension, field(x + G) = phase * field(x + shift). */
typedef struct {
    bool open;                /* nothing crosses, and ghosts beyond the edge are left alone; implied by an open grid */
    double phase[2];          /* real and imaginary part, of modulus 1; {-1} is antiperiodic */
    int shift[COMM_MAX_DIMS]; /* in sites, along dimensions that are neither open nor shifted themselves (C*) */
} comm_boundary_t;

typedef enum {
    COMM_GHOSTS_ALTERNATING, /* the plan's, where they arrive, with no second copy: ask for them after each wait */
    COMM_GHOSTS_FIXED,       /* the plan's, at addresses that never change, and zero at first */
    COMM_GHOSTS_USER,        /* buffers given to comm_halo_set_ghost */
    COMM_GHOSTS_BORDER,      /* the field's own: its array is wider by the depths, and starts with a ghost corner */
    COMM_GHOSTS_IN_PLACE     /* read-only views, into the owner's field where it can lend it: see comm_halo_release */
} comm_ghosts_t;

typedef enum { COMM_BOTH_PARITIES, COMM_EVEN, COMM_ODD } comm_parity_t;

/* How ghosts are grouped into messages. A message always holds all fields, and results don't depend on the schedule. */
typedef enum {
    COMM_ANY_SCHEDULE, /* the plan chooses between the next two */
    COMM_DIRECT,       /* one message for each region and peer */
    COMM_MERGED,       /* one message for each peer */
    COMM_STAGED,       /* one dimension after another, to the nearest ranks along it, which forward edges and corners */
    COMM_HOST_MERGED   /* one message for each pair of hosts, which one rank on either host gathers and spreads */
} comm_schedule_t;

/* How ghosts pass between the ranks of a host. Results don't depend on it. */
typedef enum {
    COMM_WAY_ANY,   /* lend all but small faces, if the plan is in place; else as COMM_WAY_ADAPT */
    COMM_WAY_LEND,  /* lend faces of any size; needs COMM_GHOSTS_IN_PLACE */
    COMM_WAY_ADAPT, /* each link times the next two now and then; in place, it lends where storing is the faster */
    COMM_WAY_STORE, /* copy through the caches, which suits cores that share one */
    COMM_WAY_STREAM /* copy past the caches, unless the face is small; on x86 only, and elsewhere as COMM_WAY_STORE */
} comm_way_t;

/* All ranks give the same options, but for `local`, strides and `name`. */
typedef struct {
    size_t size;
    int local[COMM_MAX_DIMS]; /* this rank's sites, alike at one grid coordinate; default: its comm_grid_block */
    size_t site_bytes;        /* with `type`, short for one field that has only these two set */
    comm_type_t type;
    const comm_field_t *fields;   /* or these */
    int field_count;              /* default 1 */
    int depth;                    /* on every side; default 1. It may exceed a neighbour's extent. */
    int depths[COMM_MAX_DIMS][2]; /* or below and above each dimension, where 0 then means no ghosts */
    int corners;                  /* in how many dimensions a ghost may lie outside: 2 or more; default: faces only */
    comm_parity_t parity;         /* the sites that move; for each parity in turn, make two plans */
    comm_boundary_t boundary[COMM_MAX_DIMS];
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    comm_way_t ways[COMM_MAX_DIMS]; /* for each dimension's faces; an edge or corner follows its lowest dimension */
    bool tune;         /* time the ways at creation, for each dimension left at COMM_WAY_ANY: see comm_halo_ways */
    bool send_buffers; /* there is no field: the user fills the plan's send buffers, with a spin projection say */
    bool reversible;   /* allows comm_halo_start_reverse; the plan's own ghosts are then fixed */
    /* Fields, ghosts and send buffers are on the GPU. A plan without this moves there for good at its first device
     * pointer: its own ghosts are then new ones, and all its messages are staged. */
    bool device;
    const char *name;   /* for reports */
    comm_switch_t nccl; /* with `device`: takes the place of the family's COMM_NCCL for this plan */
    int unused;         /* leave it 0 */
} comm_halo_options_t;

#define COMM_HALO(...) ((comm_halo_options_t){.size = sizeof(comm_halo_options_t), __VA_ARGS__})

/* A box of sites in memory. A ghost or send buffer is a dense array of its box, in the order that comm_field_t gives
 * for strides left 0: for a plain field, whole sites with x fastest. It is halved if the field is, or if one parity
 * moves, and then holds only the halves that move. The plan's own are aligned to 64 bytes.
 * Ghosts in a border or in place are part of a field's array instead, and have its layout. */
typedef struct {
    void *base;   /* the site at `origin`; if halved, its place in the first half */
    size_t bytes; /* of the whole array; 0 for part of a field's */
    int ndim;
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int array_extent[COMM_MAX_DIMS]; /* of the array that the box lies in */
    int origin_parity;               /* 0 or 1 */
    int origin_in_pair;              /* if halved: the lowest bit of the origin's index in that array */
    bool halved;                     /* stored by parity */
    bool in_place;                   /* a ghost that is its owner's sites themselves */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* to the next site; if halved, to the next but one */
    ptrdiff_t component_stride, parity_stride, batch_stride;
    uint64_t reserved[4];
} comm_view_t;

/* From `base` to the first component of the site at local coordinates `x`, which the view must hold. */
static inline ptrdiff_t comm_view_offset(const comm_view_t *view, const int *x)
{
    ptrdiff_t offset = 0, index = 0, parity = view->origin_parity;
    for (int d = view->ndim - 1; d >= 0; d--) {
        ptrdiff_t step = x[d] - view->origin[d];
        offset += step * view->stride[d];
        index = index * view->array_extent[d] + step;
        parity += step;
    }
    index += view->origin_in_pair;
    return view->halved ? index / 2 * view->stride[0] + parity % 2 * view->parity_stride : offset;
}

/* Allocates zeroed host memory, aligned to 64 bytes, that the other ranks of this host can read. Any plan of the same
 * family can then lend a field that lies anywhere in it. The call is local, so sizes may differ between ranks. Without
 * shared memory, or room in it, this is ordinary memory, and plans copy from it. It counts as a handle of `comm`.
 *
 * Where ranks are processes, fork doesn't copy shared memory: the child and the parent see each other's later writes,
 * and the child's contents are undefined once the parent frees it. Among thread ranks, and in ordinary memory, the
 * child gets a copy. A child that needs a snapshot, as for a checkpoint, must be given one made before the fork.
 *
 * The memory may be passed to MPI. docs/memory.md says how it is placed on NUMA nodes, and when it gets huge pages. */
COMM_API int comm_memory_allocate(comm_t *comm, size_t bytes, void **memory);

/* Refused while a plan is exchanging or lending a field in it, and for an address that the call above didn't give. */
COMM_API int comm_memory_free(comm_t *comm, void *memory);

/* Collective. Refused on all ranks if they disagree, if sizes overflow, or if parity is used where a dimension that
 * isn't open has an odd global extent (plus shifts). */
COMM_API int comm_halo_create(comm_grid_t *grid, const comm_halo_options_t *options, comm_halo_t **halo);

/* Refused during an exchange, which lasts from a start until comm_halo_wait, or in place until comm_halo_release. */
COMM_API int comm_halo_free(comm_halo_t *halo);

/* Starts filling the ghosts of a plan's only field, which is NULL with `send_buffers`. A field with a
 * border is written, despite the `const`. */
COMM_API int comm_halo_start(comm_halo_t *halo, const void *field);

/* The same with one pointer for each of the plan's fields. The list is copied. */
COMM_API int comm_halo_start_fields(comm_halo_t *halo, void *const *fields);

/* The adjoint: adds each ghost, times its conjugate phase, to the site that it is a copy of. The order of additions
 * depends on the geometry alone. Ghosts are read until the wait and stay as they were; fields change in the wait. */
COMM_API int comm_halo_start_reverse(comm_halo_t *halo, void *const *fields);

/* Ends the exchange, and returns at once if there is none. After COMM_ERR_TIMEOUT or COMM_ERR_DEADLOCK it is still
 * under way, and may be waited for again. */
COMM_API int comm_halo_wait(comm_halo_t *halo);

/* As comm_halo_wait if the exchange is complete; else sets *done to false. */
COMM_API int comm_halo_test(comm_halo_t *halo, bool *done);

/* Waits only for these faces, and the edges and corners among them. comm_halo_wait must still follow. */
COMM_API int comm_halo_wait_faces(comm_halo_t *halo, unsigned faces);

/* Ends an in-place exchange, after its wait. Gives the ghosts back, and returns once the neighbours have given back
 * this rank's sites: only then may the fields be written. So ranks order it alike among all calls that wait for
 * neighbours, collectives and other releases too, unless comm_halo_start_release came before those. The next start is
 * refused without it, whether or not anything was lent, and checking mode reports a write that came before it. It does
 * nothing on a plan of another kind or between exchanges, and can be repeated as comm_halo_wait can. */
COMM_API int comm_halo_release(comm_halo_t *halo);

/* The half of comm_halo_release that gives the ghosts back, and never waits. Optional: call it when they have been
 * read, and comm_halo_release just before the fields are written. */
COMM_API int comm_halo_start_release(comm_halo_t *halo);

/* From now on, exchanges only these faces of ghosts, and the edges and corners among them; at first, COMM_ALL_FACES.
 * The others keep their contents, unless in place, though alternating ghosts may move at a start. It is local, but all
 * ranks must select alike. Refused during an exchange. */
COMM_API int comm_halo_select(comm_halo_t *halo, unsigned faces);

/* The `base` of comm_halo_view, or NULL if that fails. Fields are counted from 0. It always fails for ghosts in place,
 * which can't be read without their strides. */
COMM_API void *comm_halo_ghost(const comm_halo_t *halo, int field, unsigned region);

/* A region's ghosts. `base` is NULL if all of them lie beyond an open edge, unless they are in a border.
 * COMM_WHOLE_FIELD is the field's array, as last started; `bytes` is what to allocate. In place, a ghost's address and
 * strides may differ in each exchange, and asking is refused except between its wait and its release. */
COMM_API int comm_halo_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* The site at local coordinates `x`, in the field as last started or in a ghost; NULL if the plan has no such site,
 * and comm_error() then says why. For inner loops, take views or keep offsets instead. */
COMM_API void *comm_halo_site(const comm_halo_t *halo, int field, const int *x);

/* With COMM_GHOSTS_USER: where a region's ghosts go, a buffer of its view's `bytes`, which is in use until it is
 * replaced or the plan is freed. Refused during an exchange. */
COMM_API int comm_halo_set_ghost(comm_halo_t *halo, int field, unsigned region, void *buffer);

/* With `send_buffers`: where to write the sites that travel towards `region`, so the top slices for COMM_FACE(d, +1).
 * Within a host this is normally the neighbour's ghost itself. Ask and fill before every start, after the last wait
 * and any comm_halo_select; don't read it back. `base` is NULL if nothing goes that way. The plan applies phases. */
COMM_API void *comm_halo_send_buffer(const comm_halo_t *halo, int field, unsigned region);
COMM_API int comm_halo_send_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* How a region's ghosts arrive; the slowest route, if they have several owners. For a plan in place, `reason` also
 * tells why they were a copy in the last exchange. */
COMM_API int comm_halo_route(const comm_halo_t *halo, unsigned region, comm_route_t *route);

/* Each dimension's way, the same on all ranks: as given, or as `tune` found it. To pin the outcome, copy it to a later
 * plan's `ways`. Tuning leaves COMM_WAY_ANY where it has nothing to choose. */
COMM_API const comm_way_t *comm_halo_ways(const comm_halo_t *halo);

/* The schedule in use, which is the same on all ranks, and never COMM_ANY_SCHEDULE. */
COMM_API comm_schedule_t comm_halo_schedule(const comm_halo_t *halo);

/* The messages that this rank sends in a forward exchange of the selected faces, and their bytes, whether
 * copied or lent. */
COMM_API int comm_halo_traffic(const comm_halo_t *halo, int *messages, size_t *bytes);

/* The global coordinates of this rank's site 0, its extents, and the global ones. */
COMM_API const int *comm_halo_origin(const comm_halo_t *halo);
COMM_API const int *comm_halo_local(const comm_halo_t *halo);
COMM_API const int *comm_halo_lattice(const comm_halo_t *halo);

#endif
