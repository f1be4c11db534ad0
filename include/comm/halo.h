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
 *              until the plan's next start. With COMM_GHOSTS_IN_PLACE (a plan "in place"), fields must not be written
 *              until comm_halo_release returns, and a ghost is valid until comm_halo_release or comm_halo_start_release
 *              is called.
 * Progress.    Once its neighbours have started, a rank's wait finishes even while they are outside latcomm, apart from
 *              the exceptions that message.h lists for the backend. In three cases other ranks must also make progress,
 *              by being in any latcomm wait or test, or through comm_progress or COMM_PROGRESS=1:
 *              - With COMM_STAGED, the ranks that forward this rank's edges and corners must make progress.
 *              - With COMM_HOST_MERGED, all ranks of this host and of the neighbouring hosts must make progress. A host
 *                sends its message only once all the ranks that contribute to it have started. The ranks that collect
 *                and hand out such messages also wait for their own neighbours and neighbouring hosts. So every rank
 *                should go from its start to a latcomm wait with no blocking call of another library, such as
 *                MPI_Barrier, in between.
 *              - With device memory on the staged and GPU-aware routes, this rank's neighbours must make progress,
 *                because their CPUs send each face once the GPU has packed it. */
#ifndef COMM_HALO_H
#define COMM_HALO_H

#include "collective.h"
#include "grid.h"

enum {
    COMM_ALL_FACES = (1 << 2 * COMM_MAX_DIMS) - 1,
    COMM_WHOLE_FIELD = 0, /* as a `region`, names the field's own array rather than any ghosts */
    COMM_ALL_CORNERS = COMM_MAX_DIMS,
    COMM_MAX_FIELDS = 4096,
    COMM_MAX_DEPTH = 4096,
    COMM_MAX_SIMD_LANES = 4096,
    /* Each field's ghosts are cut into boxes of sites that have one owner each. In one plan a rank may send this many,
     * and receive as many. Under COMM_HOST_MERGED, all the ranks of a host may together send and receive twice this
     * many. */
    COMM_MAX_BOXES = 1 << 20
};

#define COMM_FACE(dim, side) (1U << (2 * (dim) + ((side) > 0)))

/* COMM_FACE, for languages that can't use a macro. */
COMM_API unsigned comm_face(int dim, int side);

typedef struct comm_halo comm_halo_t;
typedef struct comm_kept_ghosts comm_kept_ghosts_t;

/* The format in which a field's numbers travel. Every ghost is rounded once, after its boundary's phase is applied, and
 * to the same bits on every route and schedule, even where a rank is its own neighbour. The caller's rounding mode and
 * flushing to zero have no effect. A rank's own sites aren't rounded, so a stencil's results then depend on the
 * grid. */
typedef enum {
    COMM_WIRE_EXACT,
    /* Each number travels as the nearest float. The relative error is at most 2^-24, if the number is in float's normal
     * range. */
    COMM_WIRE_FLOAT,
    /* Each number travels as 16 bits, and each site has one scale factor. The error is at most 1/65000 of the site's
     * largest magnitude, if that magnitude is at least 1e-300 (for floats, 1e-37). A site with an infinity or a NaN
     * arrives as all NaN. */
    COMM_WIRE_FIXED16
} comm_wire_t;

typedef enum {
    COMM_LEXICAL, /* a site lies at the sum of its coordinates times `stride` */
    /* The even sites come first, then the odd. Site i, counted with x fastest, has index i / 2 in its half. */
    COMM_EVEN_ODD,
    COMM_ONE_PARITY /* as COMM_EVEN_ODD, but the array has only the half that the plan's `parity` names */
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
    /* The bytes of one site with all its components. With `batch`, it counts one member of the batch. */
    size_t site_bytes;
    /* The type of the field's numbers. Boundary phases, wire formats and comm_halo_start_reverse need floats or
     * doubles, real or complex. */
    comm_type_t type;
    comm_wire_t wire;       /* the format in which its numbers travel */
    comm_storage_t storage; /* the order of sites */
    /* If set, the boundaries' phases aren't applied to this field. That suits a gauge field in one plan with
     * fermions. */
    bool ignores_phases;
    /* Set it for a component-major layout, as on GPUs. Each site is then cut into components of this many bytes, and
     * the array holds the first component of all sites, then the second, and so on. */
    size_t component_bytes;
    /* The extent of one more axis, which isn't divided among the ranks: a fifth dimension, or a number of right-hand
     * sides. */
    int batch;
    /* The bytes from one site to the next, along each dimension. A field that is stored by parity uses only stride[0],
     * which is the step from one site to the next within a half. */
    ptrdiff_t stride[COMM_MAX_DIMS];
    ptrdiff_t component_stride; /* from one component of a site to the next; set it to leave padding */
    ptrdiff_t parity_stride;    /* from the even half to the odd */
    ptrdiff_t batch_stride;
    /* Cuts a rank's sites into simd[d] blocks, called virtual nodes, along each dimension d. SIMD lane i holds virtual
     * node i, counted with x fastest. Each virtual node has ghosts of its own. So some lanes of a ghost vector may hold
     * copies of this rank's own sites, from the adjacent virtual node. */
    int simd[COMM_MAX_DIMS];
    /* Instead of simd[0]: this many consecutive sites along x share a vector. In a field that is stored by parity, they
     * are consecutive sites of one parity. */
    int simd_run;
    /* With a table of `places`: the array's length, in units of stride[0]. The default is the table's highest entry
     * plus 1. */
    int place_count;
    /* A table that gives any order of sites. Site i of the array, counted with x fastest and with any border, lies at
     * places[i] * stride[0]. An entry that the plan doesn't need may be negative. With a table, `storage` applies only
     * to ghosts that lie outside the array. The table is copied. */
    const int *places;
} comm_field_t;

#define COMM_FIELD(...) ((comm_field_t){.size = sizeof(comm_field_t), __VA_ARGS__})

/* The boundary condition along one dimension: field(x + G) = phase * field(x + shift), where G is the global extent
 * along that dimension. A complex phase takes each two adjacent numbers of a site as a real and an imaginary part, even
 * if the field's type is real. Refused if shift[d] is more than the global extent along d. */
typedef struct {
    /* If set, nothing crosses this boundary, and the ghosts beyond it are left alone. A dimension that is open in the
     * grid is always open here. */
    bool open;
    double phase[2]; /* real and imaginary part, of modulus 1; {-1} is antiperiodic */
    /* The shift in sites that comes with crossing this boundary, as for C* boundary conditions. shift[d] may be nonzero
     * only if dimension d isn't open, and its own boundary has no shift. */
    int shift[COMM_MAX_DIMS];
} comm_boundary_t;

typedef enum {
    /* Ghosts stay in the plan's receive buffers. Their addresses may change with each exchange, so ask for them after
     * each wait. */
    COMM_GHOSTS_ALTERNATING,
    /* Ghosts are in the plan's memory, at addresses that never change. They are zero at first. */
    COMM_GHOSTS_FIXED,
    /* Ghosts are in your own buffers, which you give to comm_halo_set_ghost. */
    COMM_GHOSTS_USER,
    /* Ghosts are in the field's own array, which is wider by the ghosts' depth on each side. */
    COMM_GHOSTS_BORDER,
    /* Where possible, ghosts aren't copied, but are read-only views of the field on the rank that owns the sites. Each
     * exchange must end with comm_halo_release. Fields must be in host memory. */
    COMM_GHOSTS_IN_PLACE
} comm_ghosts_t;

typedef enum { COMM_BOTH_PARITIES, COMM_EVEN, COMM_ODD } comm_parity_t;

/* How ghosts are grouped into messages. A message always holds all fields, and results don't depend on the schedule. */
typedef enum {
    COMM_ANY_SCHEDULE, /* the plan chooses COMM_DIRECT or COMM_MERGED */
    COMM_DIRECT,       /* one message for each region and peer */
    COMM_MERGED,       /* one message for each peer */
    /* Exchanges one dimension after another, with the nearest ranks along it, which forward the edges and corners. */
    COMM_STAGED,
    /* One message for each pair of hosts. One rank collects it on the sending host, and one hands it out on the
     * receiving host. */
    COMM_HOST_MERGED
} comm_schedule_t;

/* How ghosts pass between two ranks of one host. To lend a face is to let the neighbour read it in the owner's field.
 * Results don't depend on the way. */
typedef enum {
    /* As COMM_WAY_ADAPT, except that a plan with COMM_GHOSTS_IN_PLACE starts by lending: in its first 8 exchanges it
     * lends each face of at least 1/8 of the L1 cache. */
    COMM_WAY_ANY,
    /* Lends faces of any size. It needs COMM_GHOSTS_IN_PLACE. */
    COMM_WAY_LEND,
    /* Times COMM_WAY_STORE against COMM_WAY_STREAM now and then, and uses the faster. Where COMM_WAY_STORE wins, a plan
     * with COMM_GHOSTS_IN_PLACE lends each face of at least 1/8 of the L1 cache instead of copying it. */
    COMM_WAY_ADAPT,
    /* Copies with ordinary stores, through the caches. That suits cores that share a cache. */
    COMM_WAY_STORE,
    /* Copies with streaming stores, which bypass the caches, unless a message is under 1/16 of the L1 cache. Except on
     * x86, it acts as COMM_WAY_STORE. */
    COMM_WAY_STREAM
} comm_way_t;

/* The options of a plan. All ranks must give the same ones, except for `local`, `name`, and the fields' strides,
 * `places` and `place_count`. */
typedef struct {
    size_t size;
    /* This rank's extents. Ranks with the same grid coordinate in a dimension must have the same extent there. The
     * default is the rank's comm_grid_block. */
    int local[COMM_MAX_DIMS];
    /* For a single field of whole sites with x fastest, give `site_bytes` and `type`. */
    size_t site_bytes;
    comm_type_t type;
    /* For any other layout, or for several fields, give an array of `field_count` layouts instead. */
    const comm_field_t *fields;
    int field_count; /* default 1 */
    /* The depth of the ghosts on every side, in sites. The default is 1. It may exceed a neighbour's extent. */
    int depth;
    /* Instead of `depth`: depths[d][0] is the depth below dimension d, and depths[d][1] the depth above it. If any is
     * set, a 0 means no ghosts on that side. */
    int depths[COMM_MAX_DIMS][2];
    /* Exchanges the ghosts that lie outside the rank's block in up to this many dimensions at once. The default is
     * faces only, 2 adds edges, and COMM_ALL_CORNERS adds all corners. 1 is refused unless the grid has one
     * dimension. */
    int corners;
    comm_parity_t parity; /* only sites of this parity move; to move each parity in turn, make two plans */
    comm_boundary_t boundary[COMM_MAX_DIMS];
    comm_ghosts_t ghosts;
    comm_schedule_t schedule;
    /* The way of each dimension's faces. An edge or a corner takes the way of its lowest dimension. */
    comm_way_t ways[COMM_MAX_DIMS];
    /* If set, comm_halo_create times the alternatives and takes the fastest. It chooses the way of each dimension that
     * is left at COMM_WAY_ANY. If messages go through the backend, it also chooses the schedule. COMM_ANY_SCHEDULE then
     * becomes COMM_DIRECT or COMM_MERGED, and COMM_HOST_MERGED stays only if it beats both. comm_halo_ways and
     * comm_halo_schedule tell the outcome. No ways are chosen with `send_buffers`, and nothing with `device`. */
    bool tune;
    /* If set, the plan packs no field. You write the outgoing sites, such as spin projections, into the buffers from
     * comm_halo_send_buffer. */
    bool send_buffers;
    /* Allows comm_halo_start_reverse. Ghosts that the plan owns then have fixed addresses, as with
     * COMM_GHOSTS_FIXED. */
    bool reversible;
    /* Set it if fields, ghosts and send buffers are on the GPU. Without it, a plan still becomes a GPU plan, for good,
     * when it is first given a device pointer. The ghosts that it owns are then allocated anew on the GPU, and all its
     * messages pass through pinned host memory (COMM_ROUTE_STAGED). A plan with COMM_GHOSTS_IN_PLACE refuses device
     * memory. */
    bool device;
    const char *name; /* names the plan in statistics and other reports */
    /* With `device`: whether this plan may use NCCL. It overrides the family's COMM_NCCL. */
    comm_switch_t nccl;
    int unused; /* leave it 0 */
} comm_halo_options_t;

#define COMM_HALO(...) ((comm_halo_options_t){.size = sizeof(comm_halo_options_t), __VA_ARGS__})

/* A box of sites in memory. A ghost or send buffer is a dense array of its box, with the axes in the order given for
 * comm_field_t: for a plain field, whole sites with x fastest. An array is called halved if its even and odd sites are
 * stored apart. A ghost or send buffer is halved if the field is, or if only one parity moves. It then holds only the
 * halves that move. Arrays that the plan owns are aligned to 64 bytes. Ghosts in a border or in place are part of a
 * field's array instead, and have its layout. */
typedef struct {
    /* The address of the site at `origin`. If `halved` is set, it is the address that this site would have in the first
     * parity's half of the array. If the view's `places` is set, it is the start of the field's array. */
    void *base;
    size_t bytes; /* the size of the whole array; 0 if the view is only a part of a field's array */
    int ndim;
    /* The local coordinates of the box's first site, and the box's extents. */
    int origin[COMM_MAX_DIMS], extent[COMM_MAX_DIMS];
    int array_extent[COMM_MAX_DIMS]; /* the extents of the array that the box lies in */
    int origin_parity;               /* the parity of the site at `origin`: 0 or 1 */
    /* If `halved` is set: the index that the site at `origin` would have in the array with x fastest, modulo 2. Two
     * consecutive sites of that order share one index, each in its own parity's half of the array. */
    int origin_in_pair;
    bool halved;   /* even and odd sites are stored apart */
    bool in_place; /* the ghost isn't a copy, but lies in its owner's field */
    /* The bytes from one site to the next along each dimension. If `halved` is set, they lead to the site two steps
     * on. */
    ptrdiff_t stride[COMM_MAX_DIMS];
    ptrdiff_t component_stride, parity_stride, batch_stride;
    /* NULL unless the sites are ordered by the field's `places`. It then points at that table's entry for the site at
     * `origin`. Entries count in units of stride[0]. */
    const int *places;
    ptrdiff_t simd_stride; /* from one SIMD lane to the next; 0 unless the field holds vectors */
    int simd_lanes;        /* the number of lanes in a vector; 0 unless the field holds vectors */
    int unused;
    uint64_t reserved[1];
} comm_view_t;

/* Returns the offset in bytes from the view's `base` to the first component of the site at local coordinates `x`, which
 * the view must hold. If the field holds vectors, `x` names a vector: see comm_halo_locate. */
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
 * child gets a copy. If a child needs a snapshot, as for a checkpoint, copy the field before the fork.
 *
 * The memory may be passed to MPI. docs/memory.md says how it is placed on NUMA nodes, and when it gets huge pages. */
COMM_API int comm_memory_allocate(comm_t *comm, size_t bytes, void **memory);

/* Frees memory from comm_memory_allocate. Refused for any other address, and while a plan is exchanging or lending a
 * field in that memory. */
COMM_API int comm_memory_free(comm_t *comm, void *memory);

/* As comm_memory_free, but the memory and its contents stay until the process ends. Call it just before comm_finalize,
 * for memory that static objects use later. Ranks no longer share it, and the host's whole file in /dev/shm is kept
 * until the process ends. */
COMM_API int comm_memory_keep(comm_t *comm, void *memory);

/* Collective. Makes a plan. Refused on all ranks if their options differ, or if sizes overflow. A plan that uses parity
 * is also refused if crossing a boundary would change a site's parity. That happens where a dimension isn't open, and
 * its global extent plus its boundary's shifts is odd.
 *
 * Each message that a plan receives through the backend holds one of the backend's tags until the plan is freed. Where
 * MPI has only 15 bits of tag, a rank can hold 2,048 of them. Further plans still work, but their messages are wrapped
 * in envelopes that latcomm matches, which is slower and needs the sender to make progress (see message.h). */
COMM_API int comm_halo_create(comm_grid_t *grid, const comm_halo_options_t *options, comm_halo_t **halo);

/* Frees a plan. Refused during an exchange, which lasts from a start until comm_halo_wait, or with COMM_GHOSTS_IN_PLACE
 * until comm_halo_release. */
COMM_API int comm_halo_free(comm_halo_t *halo);

/* Frees a plan in any state, for a program that must leave between a start and its wait or comm_halo_release. It is
 * local. COMM_OK means that the fields and the user's ghost buffers are safe to free, though the ghosts may be partly
 * filled. COMM_ERR_IN_USE means that the plan is freed all the same, but that this memory may yet be read, and must
 * stay allocated. Either the backend couldn't withdraw a send (see comm_request_abandon), or a neighbour hasn't
 * released the faces that it reads in this rank's field. The neighbours aren't told. Their exchanges on this plan may
 * never end, so they should abandon it too. */
COMM_API int comm_halo_abandon(comm_halo_t *halo);

/* As comm_halo_abandon, for a language such as Python, in which arrays may still refer to the ghosts. The plan's own
 * ghosts and send buffers in host memory stay where they are until *kept is passed to comm_kept_ghosts_free, which any
 * thread may do, even after the family has ended. Ghosts in place are not kept. After COMM_ERR_MEMORY the plan is
 * unchanged. */
COMM_API int comm_halo_abandon_keeping_ghosts(comm_halo_t *halo, comm_kept_ghosts_t **kept);
COMM_API void comm_kept_ghosts_free(comm_kept_ghosts_t *kept);

/* Starts filling the ghosts of a plan's only field. Pass NULL if the plan has `send_buffers`. A field with a border is
 * written, despite the `const`. */
COMM_API int comm_halo_start(comm_halo_t *halo, const void *field);

/* As comm_halo_start, with one pointer for each of the plan's fields. The list is copied. */
COMM_API int comm_halo_start_fields(comm_halo_t *halo, void *const *fields);

/* Starts a reverse exchange, the adjoint of the usual one. It adds each ghost, times the conjugate of its boundary's
 * phase, to the site that it is a copy of. The order of additions depends only on the geometry. Ghosts must not be
 * written until the wait, and keep their values. The fields change during the wait. */
COMM_API int comm_halo_start_reverse(comm_halo_t *halo, void *const *fields);

/* Waits until the exchange is complete, and returns at once if none was started. After COMM_ERR_TIMEOUT or
 * COMM_ERR_DEADLOCK the exchange is still under way, and may be waited for again.
 *
 * Under COMM_STAGED and COMM_HOST_MERGED, some ranks forward ghosts for others. If such a rank loses a peer, only its
 * own wait fails. The ranks that it forwards to get COMM_OK. Their missing ghosts are NaN in host memory, and undefined
 * in device memory. */
COMM_API int comm_halo_wait(comm_halo_t *halo);

/* Never waits. If the exchange is complete, it sets *done to true and ends the exchange as comm_halo_wait does.
 * Otherwise it sets *done to false. */
COMM_API int comm_halo_test(comm_halo_t *halo, bool *done);

/* Waits only for the ghosts of `faces`, which is an OR of COMM_FACE values, and of the edges and corners where those
 * faces meet. After comm_halo_start_reverse it waits for all faces. comm_halo_wait must still follow. */
COMM_API int comm_halo_wait_faces(comm_halo_t *halo, unsigned faces);

/* Sets *arrived to those of `faces` whose ghosts have arrived, and never waits. They may then be read, as after their
 * wait; edges and corners need comm_halo_wait_faces. A face stays arrived until the next start. A face that the
 * exchange doesn't fill counts as arrived, and so does every face between exchanges. On a GPU and after
 * comm_halo_start_reverse, all faces arrive at once, when the exchange is complete. comm_halo_wait must still
 * follow. */
COMM_API int comm_halo_test_faces(comm_halo_t *halo, unsigned faces, unsigned *arrived);

/* As comm_halo_test_faces, but waits until at least one of `faces` has arrived. It returns at once if `faces` is 0.
 * Clear the bits of *arrived in `faces` before the next call. */
COMM_API int comm_halo_wait_any(comm_halo_t *halo, unsigned faces, unsigned *arrived);

/* Ends an exchange with COMM_GHOSTS_IN_PLACE, after its wait. It tells the neighbours that this rank has finished
 * reading their fields, and returns once they have finished reading this rank's. Only then may the fields be written.
 *
 * It waits for the neighbours' own releases. So all ranks must call it in the same order relative to collectives, other
 * releases and any other call that waits for a neighbour, unless they call comm_halo_start_release before such calls.
 *
 * The next start is refused until the release is done, even if nothing was lent. Checking mode reports a field that was
 * written before the release. The call does nothing between exchanges, or without COMM_GHOSTS_IN_PLACE. After a timeout
 * it may be called again. */
COMM_API int comm_halo_release(comm_halo_t *halo);

/* Does the first half of comm_halo_release, and never waits: it tells the neighbours that this rank has finished
 * reading their fields. It is optional: call it as soon as the ghosts have been read, and comm_halo_release just before
 * the fields are written. */
COMM_API int comm_halo_start_release(comm_halo_t *halo);

/* Limits later exchanges to these faces, and the edges and corners among them. A new plan has COMM_ALL_FACES. The
 * ghosts that aren't selected keep their contents, unless they are in place. With COMM_GHOSTS_ALTERNATING their
 * addresses may still change. The call is local, but all ranks must select the same faces. Refused during an
 * exchange. */
COMM_API int comm_halo_select(comm_halo_t *halo, unsigned faces);

/* Returns the address of a region's ghosts, which is the `base` that comm_halo_view gives, or NULL on failure. Fields
 * are counted from 0. It always fails with COMM_GHOSTS_IN_PLACE, since such ghosts can't be read without the strides in
 * their view. */
COMM_API void *comm_halo_ghost(const comm_halo_t *halo, int field, unsigned region);

/* Describes a region's ghosts. `base` is NULL if all of them lie beyond an open edge, unless they are in a border.
 * COMM_WHOLE_FIELD describes the array that was last passed to a start, and its `bytes` is what to allocate for one.
 * With COMM_GHOSTS_IN_PLACE, a ghost's address and strides may differ in each exchange, and the call is refused except
 * between the ghost's wait and comm_halo_release or comm_halo_start_release. */
COMM_API int comm_halo_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* Returns the address of the site at local coordinates `x`, in a ghost or in the field that was last passed to a start.
 * It is NULL if the plan has no such site, and comm_error() then says why. For inner loops, take views or keep offsets
 * instead. */
COMM_API void *comm_halo_site(const comm_halo_t *halo, int field, const int *x);

/* Finds the site at local coordinates `x` in a field of SIMD vectors. It gives the coordinates of the site's vector, as
 * views count them, and its lane in that vector. A site outside the rank's block is found among the ghosts of the
 * nearest virtual node. In a field without vectors, the result is `x` and lane 0. */
COMM_API int comm_halo_locate(const comm_halo_t *halo, int field, const int *x, int *vector, int *simd_lane);

/* With COMM_GHOSTS_USER: gives the buffer for a region's ghosts, which needs the `bytes` of their view. The plan uses
 * it until it is replaced or the plan is freed. Refused during an exchange. */
COMM_API int comm_halo_set_ghost(comm_halo_t *halo, int field, unsigned region, void *buffer);

/* For a plan with `send_buffers`, these give the address or the view of the buffer for the sites that travel towards
 * `region`, such as the top slices for COMM_FACE(d, +1). Within a host this is normally the neighbour's ghost itself,
 * and the address changes. So ask for it and fill it before every start, after the last wait and any comm_halo_select,
 * and don't read it back. It is NULL if nothing goes that way. The plan applies the boundaries' phases. */
COMM_API void *comm_halo_send_buffer(const comm_halo_t *halo, int field, unsigned region);
COMM_API int comm_halo_send_view(const comm_halo_t *halo, int field, unsigned region, comm_view_t *view);

/* Tells the route by which a region's ghosts arrive, or the slowest route if they come from several ranks. For ghosts
 * that other ranks forward, it is the route of the last step. With COMM_GHOSTS_IN_PLACE, if the latest exchange copied
 * the ghosts instead of lending them, `reason` also tells why. */
COMM_API int comm_halo_route(const comm_halo_t *halo, unsigned region, comm_route_t *route);

/* Returns each dimension's comm_way_t, which is the same on all ranks: as given in the options, or as `tune` found it.
 * To skip the timing next time, copy it to a later plan's `ways`. Tuning leaves COMM_WAY_ANY where it has nothing to
 * choose. */
COMM_API const comm_way_t *comm_halo_ways(const comm_halo_t *halo);

/* Returns the schedule in use, which is the same on all ranks, and is COMM_ANY_SCHEDULE only if `halo` is NULL. */
COMM_API comm_schedule_t comm_halo_schedule(const comm_halo_t *halo);

/* Counts the messages that this rank sends for one comm_halo_start, with the faces of comm_halo_select, and their
 * bytes. Local copies don't count. The bytes include those that the rank lends, and those that it forwards for other
 * ranks. */
COMM_API int comm_halo_traffic(const comm_halo_t *halo, int *messages, size_t *bytes);

/* These return the global coordinates of this rank's site 0, this rank's extents, and the extents of the whole
 * lattice. */
COMM_API const int *comm_halo_origin(const comm_halo_t *halo);
COMM_API const int *comm_halo_local(const comm_halo_t *halo);
COMM_API const int *comm_halo_lattice(const comm_halo_t *halo);

#endif
