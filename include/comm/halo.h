/* Halo plans: describe a field once, and the plan works out every face.
 *
 *     comm_halo_create(grid, &COMM_HALO(.local = {8, 8, 8, 8}, .site_bytes = 96), &halo);
 *     comm_halo_start(halo, field);
 *     ... the interior ...
 *     comm_halo_wait(halo);
 *     const double *above = comm_halo_ghost(halo, 0, COMM_FACE(3, +1));
 *
 * Coordinates. They are local: a rank's own sites run from 0 to local - 1, and ghosts lie below 0 and from `local` on.
 *              A site's parity is that of the sum of its global coordinates.
 * Regions.     COMM_FACE(d, +1) names the ghosts beyond the top of dimension d, and COMM_FACE(d, -1) those below 0.
 *              An edge or a corner is the OR of the faces that meet there.
 * Order.       All ranks make the same sequence of starts on a plan, forward or reverse, with the same faces selected.
 *              Different plans may be started in any order, and may be under way at once.
 * Buffers.     From a start until comm_halo_wait, fields may be read but not written. A ghost is valid from its wait
 *              until the plan's next start. With COMM_GHOSTS_IN_PLACE, fields must not be written until
 *              comm_halo_release returns, and a ghost is valid until that or comm_halo_start_release is called.
 * Progress.    Once its neighbours have started, a rank's wait finishes even while they are outside latcomm, with the
 *              backend's exceptions in message.h. In three cases other ranks must also make progress, by being in any
 *              latcomm wait or test, or through comm_progress or COMM_PROGRESS=1:
 *              - COMM_STAGED: the ranks that forward its edges and corners.
 *              - COMM_HOST_MERGED: all ranks of its own host and of the neighbouring hosts. A host sends nothing until
 *                all its ranks with a share in the message have started, and the ranks that gather and spread wait
 *                for their own neighbours and neighbouring hosts too. So every rank should go from its start to a
 *                latcomm wait with no blocking call of another library, such as MPI_Barrier, in between.
 *              - Device memory on the staged and GPU-aware routes: its neighbours, whose CPUs send each face once the
 *                GPU has packed it. */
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
    COMM_MAX_SIMD_LANES = 4096,
    COMM_MAX_BOXES = 1 << 20 /* on a rank; each field's ghosts are cut into boxes that have one owner each */
};

#define COMM_FACE(dim, side) (1U << (2 * (dim) + ((side) > 0)))

/* COMM_FACE, for languages that can't use a macro. */
COMM_API unsigned comm_face(int dim, int side);

typedef struct comm_halo comm_halo_t;
typedef struct comm_kept_ghosts comm_kept_ghosts_t;

/* The format in which a field's numbers travel. Every ghost is rounded once, after its phase is applied, and to the
 * same bits on every route and schedule, even where a rank is its own neighbour. The caller's rounding mode and
 * flushing to zero have no effect. A rank's own sites aren't rounded, so a stencil's results then depend on the grid.
 */
typedef enum {
    COMM_WIRE_EXACT,
    COMM_WIRE_FLOAT,  /* the nearest float: within 2^-24 of the value, if that is in float's normal range */
    COMM_WIRE_FIXED16 /* 16 bits and a scale per site: within 1/65000 of the site's largest magnitude, if that is at
                         least 1e-300 (floats: 1e-37). A site with an infinity or a NaN arrives as all NaN. */
} comm_wire_t;

typedef enum {
    COMM_LEXICAL,   /* a site lies at the sum of its coordinates times `stride` */
    COMM_EVEN_ODD,  /* the even sites, then the odd; site i, counted with x fastest, has place i / 2 in its half */
    COMM_ONE_PARITY /* only the half that the plan's `parity` names */
} comm_storage_t;

/* How one field lies in memory. Strides are in bytes, may be negative, and may differ between ranks. An array's axes
 * are, from the innermost: x, y, z, ..., components, parity halves, batch. A stride that is left 0 is the size of all
 * the axes before it, which makes the array dense.
 *
 * With `simd` or `simd_run`, the array holds vectors of sites, one site in each SIMD lane. Its axes are then: lanes,
 * components, x, y, z, ..., parity halves, batch. `storage`, `stride` and `places` count vectors, and so do the
 * coordinates of its views. A lane holds `component_bytes`, by default one number of `type`: so a complex type keeps
 * real and imaginary parts together, and a real type keeps them apart. docs/layouts.md has examples. */
typedef struct {
    size_t size;
    size_t site_bytes;               /* of all components of one site, for one member of the batch */
    comm_type_t type;                /* phases, wire formats and reversing need floats or doubles, real or complex */
    comm_wire_t wire;                /* the format in which its numbers travel */
    comm_storage_t storage;          /* the order of sites */
    bool ignores_phases;             /* boundaries' phases skip it, as for a gauge field beside fermions */
    size_t component_bytes;          /* component-major, as on GPUs: a site is stored in pieces of this size */
    int batch;                       /* extent of a fifth dimension, or of right-hand sides, that isn't split */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* if stored by parity, only stride[0] is used, within a half */
    ptrdiff_t component_stride;      /* set it to leave padding */
    ptrdiff_t parity_stride;         /* from the even half to the odd */
    ptrdiff_t batch_stride;
    /* Cuts a rank's sites into simd[d] blocks, called virtual nodes, along each dimension d. Each SIMD lane holds one
     * of them, counted with x fastest. Each virtual node has ghosts of its own, so a ghost vector also holds those of
     * this rank's sites that it needs. */
    int simd[COMM_MAX_DIMS];
    /* Instead of simd[0]: this many consecutive sites along x share a vector. In a field that is stored by parity, they
     * are consecutive sites of one parity. */
    int simd_run;
    int place_count; /* the array's length in places; default: the highest in `places`, plus 1 */
    /* A table that gives any order of sites. Site i of the array, counted with x fastest and with any border, lies at
     * places[i] * stride[0]. An entry that the plan doesn't need may be negative. With a table, `storage` applies only
     * to ghosts that lie outside the array. The table is copied. */
    const int *places;
} comm_field_t;

#define COMM_FIELD(...) ((comm_field_t){.size = sizeof(comm_field_t), __VA_ARGS__})

/* With G the global extent along this dimension, field(x + G) = phase * field(x + shift). A complex phase takes each
 * two adjacent numbers of a site as a real and an imaginary part, even if the field's type is real. A shift of more
 * than the global extent along its direction is refused. */
typedef struct {
    bool open;                /* nothing crosses, and ghosts beyond the edge are left alone; implied by an open grid */
    double phase[2];          /* real and imaginary part, of modulus 1; {-1} is antiperiodic */
    int shift[COMM_MAX_DIMS]; /* in sites, along dimensions that are neither open nor shifted themselves (C*) */
} comm_boundary_t;

typedef enum {
    COMM_GHOSTS_ALTERNATING, /* in the buffer that receives them, whose address may change: ask after each wait */
    COMM_GHOSTS_FIXED,       /* in the plan's memory, at addresses that never change, and zero at first */
    COMM_GHOSTS_USER,        /* buffers given to comm_halo_set_ghost */
    COMM_GHOSTS_BORDER,      /* in the field's array, which is wider by the depths on each side */
    COMM_GHOSTS_IN_PLACE     /* read-only views of the owner's field, where possible: see comm_halo_release */
} comm_ghosts_t;

typedef enum { COMM_BOTH_PARITIES, COMM_EVEN, COMM_ODD } comm_parity_t;

/* How ghosts are grouped into messages. A message always holds all fields, and results don't depend on the schedule. */
typedef enum {
    COMM_ANY_SCHEDULE, /* the plan chooses COMM_DIRECT or COMM_MERGED */
    COMM_DIRECT,       /* one message for each region and peer */
    COMM_MERGED,       /* one message for each peer */
    COMM_STAGED,       /* one dimension after another, to the nearest ranks along it, which forward edges and corners */
    COMM_HOST_MERGED   /* one message for each pair of hosts, which one rank on either host gathers and spreads */
} comm_schedule_t;

/* How ghosts pass between two ranks of one host. To lend a face is to let the neighbour read it in the owner's field.
 * Results don't depend on the way. */
typedef enum {
    COMM_WAY_ANY,   /* as COMM_WAY_ADAPT, but a plan in place lends all but small faces in its first 8 exchanges */
    COMM_WAY_LEND,  /* lend faces of any size; needs COMM_GHOSTS_IN_PLACE */
    COMM_WAY_ADAPT, /* time COMM_WAY_STORE against COMM_WAY_STREAM now and then, and use the faster; where that is
                       COMM_WAY_STORE, a plan in place lends all but small faces instead */
    COMM_WAY_STORE, /* copy through the caches, which suits cores that share one */
    COMM_WAY_STREAM /* copy past the caches, unless the face is small; on x86 only, and elsewhere as COMM_WAY_STORE */
} comm_way_t;

/* All ranks give the same options, but for `local`, strides, places and `name`. */
typedef struct {
    size_t size;
    /* This rank's extents. Ranks with the same grid coordinate in a dimension must have the same extent there. The
     * default is the rank's comm_grid_block. */
    int local[COMM_MAX_DIMS];
    size_t site_bytes; /* this and `type` describe a single field in site order */
    comm_type_t type;
    const comm_field_t *fields;   /* or give these instead */
    int field_count;              /* default 1 */
    int depth;                    /* on every side; default 1. It may exceed a neighbour's extent. */
    int depths[COMM_MAX_DIMS][2]; /* or give one below and one above each dimension; 0 then means no ghosts */
    int corners;                  /* 2 adds edges; n adds sites outside in up to n dimensions; default: faces only */
    comm_parity_t parity;         /* the sites that move; to move each parity in turn, make two plans */
    comm_boundary_t boundary[COMM_MAX_DIMS];
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    comm_way_t ways[COMM_MAX_DIMS]; /* for each dimension's faces; an edge or corner follows its lowest dimension */
    /* Time the choices at creation, and take the fastest: the ways of each dimension that is left at COMM_WAY_ANY and,
     * if messages take the backend, the schedule. COMM_ANY_SCHEDULE then becomes COMM_DIRECT or COMM_MERGED, and
     * COMM_HOST_MERGED stays only if it beats both. comm_halo_ways and comm_halo_schedule tell the outcome. */
    bool tune;
    bool send_buffers; /* there is no field: the user fills the plan's send buffers, with a spin projection say */
    bool reversible;   /* allows comm_halo_start_reverse; the plan's own ghosts are then fixed */
    /* Set it if fields, ghosts and send buffers are on the GPU. Without it, a plan still becomes a GPU plan, for good,
     * when it is first given a device pointer. The ghosts that it owns are then allocated anew on the GPU, and all its
     * messages pass through pinned host memory (COMM_ROUTE_STAGED). */
    bool device;
    const char *name;   /* for reports */
    comm_switch_t nccl; /* with `device`: takes the place of the family's COMM_NCCL for this plan */
    int unused;         /* leave it 0 */
} comm_halo_options_t;

#define COMM_HALO(...) ((comm_halo_options_t){.size = sizeof(comm_halo_options_t), __VA_ARGS__})

/* A box of sites in memory. A ghost or send buffer is a dense array of its box, with the axes in the order given for
 * comm_field_t: for a plain field, whole sites with x fastest. The array is halved, which means stored as even and odd
 * sites apart, if the field is or if only one parity moves. It then holds only the halves that move. Arrays that the
 * plan owns are aligned to 64 bytes. Ghosts in a border or in place are part of a field's array instead, and have its
 * layout. */
typedef struct {
    /* The address of the site at `origin`. If the array is halved, it is the address that this site would have in the
     * first half. If the field has a table of `places`, it is the start of the field's array. */
    void *base;
    size_t bytes; /* of the whole array; 0 if the view is only a part of a field's array */
    int ndim;
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int array_extent[COMM_MAX_DIMS]; /* of the array that the box lies in */
    int origin_parity;               /* the parity of the site at `origin`: 0 or 1 */
    int origin_in_pair;              /* if halved: the origin's index in that array, with x fastest, modulo 2 */
    bool halved;                     /* stored by parity */
    bool in_place;                   /* the ghost isn't a copy, but lies in its owner's field */
    ptrdiff_t stride[COMM_MAX_DIMS]; /* in bytes to the next site; if halved, to the site two steps on */
    ptrdiff_t component_stride, parity_stride, batch_stride;
    const int *places;     /* NULL, or the field's table from `origin` on, in units of stride[0] */
    ptrdiff_t simd_stride; /* from one SIMD lane to the next; 0 unless the field holds vectors */
    int simd_lanes;        /* in a vector; 0 unless the field holds vectors */
    int unused;
    uint64_t reserved[1];
} comm_view_t;

/* The bytes from `base` to the first component of the site at local coordinates `x`, which the view must hold. If the
 * field holds vectors, `x` names a vector: see comm_halo_locate. */
COMM_API inline ptrdiff_t comm_view_offset(const comm_view_t *view, const int *x)
{
    ptrdiff_t offset = 0, index = 0, parity = view->origin_parity;
    for (int d = view->ndim - 1; d >= 0; d--) {
        ptrdiff_t step = x[d] - view->origin[d];
        offset += step * view->stride[d];
        index = index * view->array_extent[d] + step;
        parity += step;
    }
    if (view->places)
        return view->places[index] * view->stride[0];
    index += view->origin_in_pair;
    return view->halved ? index / 2 * view->stride[0] + parity % 2 * view->parity_stride : offset;
}

/* Allocates zeroed host memory, aligned to 64 bytes, that the other ranks of this host can read. A plan of the same
 * family with COMM_GHOSTS_IN_PLACE can then let neighbours read a field that lies anywhere in it. The call is local, so
 * sizes may differ between ranks. Without shared memory, or room in it, this is ordinary memory, and plans copy from
 * it. Like a handle, it must be freed before `comm`.
 *
 * Where ranks are processes, fork doesn't copy shared memory: the child and the parent see each other's later writes,
 * and the child's contents are undefined once the parent frees it. Among thread ranks, and in ordinary memory, the
 * child gets a copy. A child that needs a snapshot, as for a checkpoint, must be given one made before the fork.
 *
 * The memory may be passed to MPI. docs/memory.md says how it is placed on NUMA nodes, and when it gets huge pages. */
COMM_API int comm_memory_allocate(comm_t *comm, size_t bytes, void **memory);

/* Refused while a plan is exchanging or lending a field in it, and for an address that isn't from
 * comm_memory_allocate. */
COMM_API int comm_memory_free(comm_t *comm, void *memory);

/* As comm_memory_free, but the memory and its contents stay until the process ends. Call it just before comm_finalize,
 * for memory that static objects use later. Ranks no longer share it, and the host's whole file in /dev/shm is kept
 * until then. */
COMM_API int comm_memory_keep(comm_t *comm, void *memory);

/* Collective. Refused on all ranks if their options differ, if sizes overflow, or if parity is used while a dimension
 * that isn't open has an odd sum of its global extent and its shifts.
 *
 * Each message that a plan receives through the backend holds one of the backend's tags until the plan is freed. Where
 * MPI has only 15 bits of tag, a rank can hold 2,048 of them. Further plans still work, but their messages are wrapped
 * in envelopes that latcomm matches, which is slower and needs the sender to make progress (see message.h). */
COMM_API int comm_halo_create(comm_grid_t *grid, const comm_halo_options_t *options, comm_halo_t **halo);

/* Refused during an exchange, which lasts from a start until comm_halo_wait, or in place until comm_halo_release. */
COMM_API int comm_halo_free(comm_halo_t *halo);

/* Frees a plan in any state, for a program that must leave between a start and its wait or release. It is local.
 * COMM_OK means that the fields and the user's ghost buffers are safe to free, though the ghosts may be partly filled.
 * COMM_ERR_IN_USE means that the plan is freed all the same, but that they may yet be read, and must stay allocated:
 * the backend couldn't withdraw a send (see comm_request_abandon), or a neighbour hasn't given back what this rank
 * lent. The neighbours aren't told. Their exchanges on this plan may never end, so they should abandon it too. */
COMM_API int comm_halo_abandon(comm_halo_t *halo);

/* As comm_halo_abandon, for a language such as Python, in which arrays may still refer to the ghosts. The plan's own
 * ghosts and send buffers in host memory stay where they are until *kept is freed, which any thread may do, even after
 * the family has ended. That doesn't hold for ghosts in place. After COMM_ERR_MEMORY the plan is unchanged. */
COMM_API int comm_halo_abandon_keeping_ghosts(comm_halo_t *halo, comm_kept_ghosts_t **kept);
COMM_API void comm_kept_ghosts_free(comm_kept_ghosts_t *kept);

/* Starts filling the ghosts of a plan's only field. Pass NULL if the plan has `send_buffers`. A field with a border is
 * written, despite the `const`. */
COMM_API int comm_halo_start(comm_halo_t *halo, const void *field);

/* The same with one pointer for each of the plan's fields. The list is copied. */
COMM_API int comm_halo_start_fields(comm_halo_t *halo, void *const *fields);

/* Starts the adjoint of the exchange, which adds each ghost, times its conjugate phase, to the site that it is a copy
 * of. The order of additions depends only on the geometry. Ghosts must not be written until the wait, and keep their
 * values. The fields change during the wait. */
COMM_API int comm_halo_start_reverse(comm_halo_t *halo, void *const *fields);

/* Ends the exchange, and returns at once if there is none. After COMM_ERR_TIMEOUT or COMM_ERR_DEADLOCK it is still
 * under way, and may be waited for again.
 *
 * If a rank that forwards (COMM_STAGED, COMM_HOST_MERGED) loses a peer, only its own wait fails. The ranks beyond it
 * get COMM_OK. Their missing ghosts are NaN in host memory, and undefined in device memory. */
COMM_API int comm_halo_wait(comm_halo_t *halo);

/* As comm_halo_wait if the exchange is complete; else sets *done to false. */
COMM_API int comm_halo_test(comm_halo_t *halo, bool *done);

/* Waits only for these faces, and the edges and corners among them. comm_halo_wait must still follow. */
COMM_API int comm_halo_wait_faces(comm_halo_t *halo, unsigned faces);

/* Sets *arrived to those of `faces` whose ghosts have arrived, and never waits. They may then be read, as after their
 * wait; edges and corners need comm_halo_wait_faces. A face stays arrived until the next start. A face that the
 * exchange doesn't fill counts as arrived, and so does every face between exchanges. On a GPU and in a reverse
 * exchange, all faces arrive at once, when the exchange is complete. comm_halo_wait must still follow. */
COMM_API int comm_halo_test_faces(comm_halo_t *halo, unsigned faces, unsigned *arrived);

/* As comm_halo_test_faces, but waits until at least one of `faces` has arrived. It returns at once if `faces` is 0.
 * Clear the bits of *arrived in `faces` before the next call. */
COMM_API int comm_halo_wait_any(comm_halo_t *halo, unsigned faces, unsigned *arrived);

/* Ends an exchange in place, after its wait. It gives this rank's ghosts back, and returns once the neighbours have
 * given back the sites that this rank lent them. Only then may the fields be written.
 *
 * It waits for the neighbours' own releases. So all ranks must call it in the same order relative to collectives, other
 * releases and any other call that waits for a neighbour, unless they call comm_halo_start_release before those.
 *
 * The next start is refused without it, even if nothing was lent, and checking mode reports a write that came before
 * it. It does nothing between exchanges, or if the plan isn't in place. After a timeout it may be called again. */
COMM_API int comm_halo_release(comm_halo_t *halo);

/* Gives the ghosts back, as comm_halo_release does first, but never waits. It is optional: call it as soon as the
 * ghosts have been read, and comm_halo_release just before the fields are written. */
COMM_API int comm_halo_start_release(comm_halo_t *halo);

/* Limits later exchanges to these faces, and the edges and corners among them. A new plan has COMM_ALL_FACES. The other
 * ghosts keep their contents, unless they are in place, but alternating ones may change their address. The call is
 * local, but all ranks must select the same faces. Refused during an exchange. */
COMM_API int comm_halo_select(comm_halo_t *halo, unsigned faces);

/* The `base` of comm_halo_view, or NULL if that fails. Fields are counted from 0. It always fails for ghosts in place,
 * which can't be read without their strides. */
COMM_API void *comm_halo_ghost(const comm_halo_t *halo, int field, unsigned region);

/* Describes a region's ghosts. `base` is NULL if all of them lie beyond an open edge, unless they are in a border.
 * COMM_WHOLE_FIELD describes the array that was last passed to a start, and its `bytes` is what to allocate for one.
 * In place, a ghost's address and strides may differ in each exchange, and the call is refused except between the
 * ghost's wait and the release. */
COMM_API int comm_halo_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* The address of the site at local coordinates `x`, in a ghost or in the field that was last passed to a start. It is
 * NULL if the plan has no such site, and comm_error() then says why. For inner loops, take views or keep offsets
 * instead. */
COMM_API void *comm_halo_site(const comm_halo_t *halo, int field, const int *x);

/* Finds the site at local coordinates `x` in a field of SIMD vectors. It gives the coordinates of the site's vector, as
 * views count them, and its lane in that vector. A site beyond the rank's own is found among the ghosts of the nearest
 * virtual node. In a field without vectors, the result is `x` and lane 0. */
COMM_API int comm_halo_locate(const comm_halo_t *halo, int field, const int *x, int *vector, int *simd_lane);

/* With COMM_GHOSTS_USER: gives the buffer for a region's ghosts, which needs the `bytes` of their view. The plan uses
 * it until it is replaced or the plan is freed. Refused during an exchange. */
COMM_API int comm_halo_set_ghost(comm_halo_t *halo, int field, unsigned region, void *buffer);

/* With `send_buffers`: where to write the sites that travel towards `region`, such as the top slices for
 * COMM_FACE(d, +1). Within a host this is normally the neighbour's ghost itself, and the address changes. So ask for it
 * and fill it before every start, after the last wait and any comm_halo_select, and don't read it back. It is NULL if
 * nothing goes that way. The plan applies the phases. */
COMM_API void *comm_halo_send_buffer(const comm_halo_t *halo, int field, unsigned region);
COMM_API int comm_halo_send_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* The route by which a region's ghosts arrive, or the slowest if they have several owners. For ghosts that other ranks
 * forward, it is the route from the last of those. For a plan in place, `reason` also tells why the ghosts were copied
 * in the latest exchange. */
COMM_API int comm_halo_route(const comm_halo_t *halo, unsigned region, comm_route_t *route);

/* Returns each dimension's comm_way_t, which is the same on all ranks: as given in the options, or as `tune` found it.
 * To skip the timing next time, copy it to a later plan's `ways`. Tuning leaves COMM_WAY_ANY where it has nothing to
 * choose. */
COMM_API const comm_way_t *comm_halo_ways(const comm_halo_t *halo);

/* The schedule in use, which is the same on all ranks, and never COMM_ANY_SCHEDULE. */
COMM_API comm_schedule_t comm_halo_schedule(const comm_halo_t *halo);

/* The messages that this rank sends in a forward exchange of the selected faces, and their bytes. Lent bytes count, and
 * so do those that it forwards for other ranks. */
COMM_API int comm_halo_traffic(const comm_halo_t *halo, int *messages, size_t *bytes);

/* The global coordinates of this rank's site 0; this rank's extents; and the extents of the whole lattice. */
COMM_API const int *comm_halo_origin(const comm_halo_t *halo);
COMM_API const int *comm_halo_local(const comm_halo_t *halo);
COMM_API const int *comm_halo_lattice(const comm_halo_t *halo);

#endif
