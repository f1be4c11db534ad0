/* Describes how a box of a field's sites lies in memory, and makes the jobs that copy such a box from one layout to
 * another. Every field passed here must have its component_bytes and batch filled in. */
#ifndef LC_BOX_LAYOUT_H
#define LC_BOX_LAYOUT_H

#include "box/field.h"
#include "box/job.h"

/* Arrays of this many bytes or more are refused. That keeps every sum and product of a plan's sizes within 64 bits. */
#define LC_MAX_ARRAY_BYTES 0x1p48

static inline size_t lc_align_line(size_t bytes)
{
    return (bytes + 63) & ~(size_t)63;
}

/* Returns the layout of a user's array that holds the box `vectors`, with `base` left NULL. The view's `bytes` is
 * SIZE_MAX if the array is too large. The box may be any box of vectors (box/field.h); in a field without SIMD lanes,
 * each site counts as one vector. */
comm_view_t lc_array_view(const comm_field_t *field, const lc_box_t *vectors, int ndim);

/* Returns the box of vectors that holds a block of sites. The result has the same origin as the block. */
lc_box_t lc_block_vectors(const comm_field_t *field, const lc_box_t *block, int ndim);

/* Returns how many bytes of a field's array lie below its base, because of negative strides. */
size_t lc_reach_below(const comm_view_t *view, const comm_field_t *field);

/* Returns the layout of a ghost buffer or a send buffer, which is a dense array of the field's vectors. */
comm_view_t lc_vector_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *vectors, int ndim);

/* Returns the layout of a dense array of single sites, even if the field holds vectors. */
comm_view_t lc_dense_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim);

/* Returns the layout of a box of sites within a message, in the field's wire format. The sites travel grouped in the
 * field's vectors, so the box must consist of whole vectors. In the 16-bit format, they travel as single sites
 * instead. */
comm_view_t lc_vector_wire_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim);

/* Returns the index of the site at `at`, counted with x fastest through the extents of the whole array that the view
 * lies in. The view's origin has the index `origin_in_pair`, which is 0 unless the view was narrowed. */
int64_t lc_index_in_array(const comm_view_t *view, const int *at);

/* Narrows a view to the sites that start at `at` and have the extents of `box`, and renumbers them with the coordinates
 * of `box`. Returns the number of bytes that the caller must add to the view's base. */
ptrdiff_t lc_narrow_view(comm_view_t *view, const int *at, const lc_box_t *box);

/* The source or the destination of a move (lc_move_t). */
typedef struct {
    comm_view_t view;
    int buffer;
    size_t offset; /* the bytes from the start of the buffer to the view's base */
    /* The first site of the box that moves. The coordinates count sites, in the same frame as the view's origin. */
    const int *at;
    bool in_flight; /* the sites lie in a message, and so have the field's wire format */
    /* Each of the three pointers below may be NULL. */
    /* Describes the vectors and components of this array, if they differ from those of the move's field. The source and
     * the destination must have equal component_bytes, unless one of them keeps each site whole. */
    const comm_field_t *layout;
    /* The extents of the rank's block. They are needed unless the view holds exactly the vectors of one whole block. */
    const int *local;
    /* For each dimension, the coordinate of the virtual node whose ghosts these sites are, or -1 for none. */
    const int *node;
} lc_box_place_t;

/* A move: a box of one field's sites, to be multiplied by a phase and then copied or added from one layout to
 * another. */
typedef struct {
    const comm_field_t *field;
    comm_parity_t parity; /* the parity of the sites that move, as they lie in the source */
    const int *extent;
    lc_box_place_t from, to;
    double phase[2];
    bool adds;
} lc_move_t;

typedef struct {
    lc_job_t *jobs;
    int count, capacity;
} lc_job_list_t;

/* lc_add_move appends the jobs of a move to a list. lc_add_box_copy appends a job that copies contiguous bytes from
 * buffer number `from` to buffer number `to`. Both can fail only with COMM_ERR_MEMORY, and don't set comm_error(). */
int lc_add_move(lc_job_list_t *list, const lc_move_t *move);
int lc_add_box_copy(lc_job_list_t *list, int to, size_t to_offset, int from, size_t from_offset, size_t bytes);

/* As lc_add_move, but for `count` single sites, each given by its lc_site_offset in the source and in the destination.
 * It ignores the move's parity, extent and `at`. It sorts and overwrites `sites`, in which no destination may appear
 * twice. */
int lc_add_listed_move(lc_job_list_t *list, const lc_move_t *move, lc_offsets_t *sites, int64_t count);

/* Returns the offset in bytes of the site at `x` from the base of the view in `place`. `x` is in the same coordinates
 * as `place->at`. */
int64_t lc_site_offset(const lc_box_place_t *place, const comm_field_t *field, const int *x);

/* Frees the jobs and their lists of offsets, and leaves the list empty. */
void lc_free_jobs(lc_job_list_t *list);

/* Grows an array so that it has room for item number `count`, and returns it. If memory runs out, it returns NULL and
 * leaves the array as it was. */
void *lc_make_room(void *items, size_t item_bytes, int count, int *capacity);

#endif
