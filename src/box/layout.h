/* How boxes of a field lie in memory, and the jobs that move one between two layouts. Every field passed here
 * must have its component_bytes and batch filled in. */
#ifndef LC_BOX_LAYOUT_H
#define LC_BOX_LAYOUT_H

#include "box/field.h"
#include "box/job.h"

/* Arrays are refused from this size on, which keeps every sum and product of a plan's sizes within 64 bits. */
#define LC_MAX_ARRAY_BYTES 0x1p48

static inline size_t lc_align_line(size_t bytes)
{
    return (bytes + 63) & ~(size_t)63;
}

/* The layout of the user's array, with `base` left NULL. Its `bytes` is SIZE_MAX if it is too large. It takes any box
 * of vectors (box/field.h). A field without vectors has one for each site. */
comm_view_t lc_array_view(const comm_field_t *field, const lc_box_t *vectors, int ndim);

/* Returns the box of vectors that holds a block of sites. It has the same origin as the block. */
lc_box_t lc_block_vectors(const comm_field_t *field, const lc_box_t *block, int ndim);

/* Returns how many bytes of a field's array lie below its base, because of negative strides. */
size_t lc_reach_below(const comm_view_t *view, const comm_field_t *field);

/* The layout of a ghost or a send buffer: a dense array of the field's vectors. */
comm_view_t lc_vector_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *vectors, int ndim);

/* A dense array of single sites, even if the field holds vectors. */
comm_view_t lc_dense_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim);

/* The layout of a box within a message. It travels in the field's vectors, which must divide it. In 16 bits, sites
 * travel singly. */
comm_view_t lc_vector_wire_view(const comm_field_t *field, comm_parity_t parity, const lc_box_t *box, int ndim);

/* The index of the site at `at` in the whole of the view's array, with x fastest. */
int64_t lc_index_in_array(const comm_view_t *view, const int *at);

/* Narrows a view to the sites that start at `at` and have the extents of `box`, and renumbers them with the coordinates
 * of `box`. Returns the bytes by which the caller must move the view's base. */
ptrdiff_t lc_narrow_view(comm_view_t *view, const int *at, const lc_box_t *box);

/* The source or the destination of a move (lc_move_t). */
typedef struct {
    comm_view_t view;
    int buffer;
    size_t offset;  /* of the view's base in the buffer */
    const int *at;  /* the first site of the box that moves, in coordinates that share the view's origin */
    bool in_flight; /* this end is in a message, so it has the field's wire format */
    /* The rest may be NULL. */
    /* This end's vectors and components, if they aren't those of the move's field. The two ends' component_bytes must
     * be equal, unless one is the whole site. */
    const comm_field_t *layout;
    /* The extents of the rank's block, if the view holds other vectors than those of one whole block. */
    const int *local;
    const int *node; /* by dimension: the virtual node whose ghosts the sites are, or -1 */
} lc_box_place_t;

/* A box of one field's sites, to be multiplied by a phase and then copied or added from one layout to another. */
typedef struct {
    const comm_field_t *field;
    comm_parity_t parity; /* at the source */
    const int *extent;
    lc_box_place_t from, to;
    double phase[2];
    bool adds;
} lc_move_t;

typedef struct {
    lc_job_t *jobs;
    int count, capacity;
} lc_job_list_t;

/* These append the jobs of a move to a list. Their only failure is COMM_ERR_MEMORY, which leaves comm_error() alone. */
int lc_add_move(lc_job_list_t *list, const lc_move_t *move);
int lc_add_box_copy(lc_job_list_t *list, int to, size_t to_offset, int from, size_t from_offset, size_t bytes);

/* As lc_add_move, but for `count` single sites, each given by its lc_site_offset in the source and in the destination.
 * It ignores the move's parity, extent and `at`, and sorts `sites`. No destination may come twice. */
int lc_add_listed_move(lc_job_list_t *list, const lc_move_t *move, lc_offsets_t *sites, int64_t count);

/* Returns the bytes from the base of a move's source or destination to the site at `x`, given in the same coordinates
 * as its `at`. */
int64_t lc_site_offset(const lc_box_place_t *place, const comm_field_t *field, const int *x);

/* Frees the jobs and their lists of offsets, and leaves the list empty. */
void lc_free_jobs(lc_job_list_t *list);

/* Grows an array so that it has room for item number `count`, and returns it. If memory runs out, it returns NULL and
 * leaves the array as it was. */
void *lc_make_room(void *items, size_t item_bytes, int count, int *capacity);

#endif
