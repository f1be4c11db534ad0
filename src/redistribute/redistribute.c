/* Plans a redistribution. Ranks tell each other which pieces they hold and want, and check that those cover the
 * lattice. Each box in which a held piece overlaps a wanted piece becomes a part of the movement, on both pieces'
 * ranks. */
#include "bootstrap/agree.h"
#include "core/progress_thread.h"
#include "grid/grid.h"
#include "grid/placement.h"
#include "redistribute/movement.h"
#include "redistribute/patches.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* One side of a redistribution: the pieces that the ranks hold, or those that they want. */
typedef struct {
    const char *verb;     /* "held" or "wanted" */
    comm_piece_t *pieces; /* a copy of this rank's pieces */
    int piece_count;
    int first_array;          /* the index of the first piece among the movement's arrays */
    lc_patch_list_t all, own; /* the patches of all ranks, and the stretch of that list that is this rank's */
    lc_patch_tree_t *tree;    /* a search tree over the patches in `own` */
} distribution_t;

typedef struct {
    int least, greatest;
} batch_range_t;

typedef struct {
    comm_t *comm;
    const char *call;
    comm_redistribution_options_t options;
    distribution_t held, wanted;
    lc_movement_t movement;
    batch_range_t batches;  /* the least and the greatest `batch` of any piece */
    size_t *gathered_bytes; /* for each rank, the size in bytes of the patches that it contributes to a side */
} planner_t;

static lc_patch_t patch_of(const planner_t *planner, const comm_piece_t *piece, int index)
{
    lc_patch_t patch = {
        .rank = planner->comm->rank, .piece = index, .origin[LC_FIELD_AXIS] = piece->field, .extent[LC_FIELD_AXIS] = 1};
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        patch.origin[d] = d < planner->options.ndim ? piece->origin[d] : 0;
        patch.extent[d] = d < planner->options.ndim ? piece->extent[d] : 1;
    }
    return patch;
}

/* Fills in the strides that the user left 0. Returns false if the number of bytes that the piece spans overflows. */
static bool resolve_strides(const planner_t *planner, comm_piece_t *piece)
{
    ptrdiff_t dense = (ptrdiff_t)planner->options.site_bytes;
    size_t span = 0;
    for (int d = 0; d < planner->options.ndim; d++) {
        piece->stride[d] = piece->stride[d] ? piece->stride[d] : dense;
        if (__builtin_mul_overflow(piece->stride[d], piece->extent[d], &dense))
            return false;
        span += dense < 0 ? -(size_t)dense : (size_t)dense;
        if (span > PTRDIFF_MAX)
            return false;
    }
    return true;
}

static bool is_empty(const planner_t *planner, const comm_piece_t *piece)
{
    for (int d = 0; d < planner->options.ndim; d++)
        if (piece->extent[d] == 0)
            return true;
    return false;
}

static int check_piece(const planner_t *planner, const char *verb, comm_piece_t *piece, int index)
{
    const int *lattice = planner->options.lattice, ndim = planner->options.ndim;
    if (piece->field < 0 || piece->field >= planner->options.field_count)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "%s[%d].field is %d, not from 0 to %d", verb,
                       index, piece->field, planner->options.field_count - 1);
    for (int d = 0; d < ndim; d++)
        if (piece->origin[d] < 0 || piece->extent[d] < 0 || piece->extent[d] > lattice[d] - piece->origin[d])
            return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call,
                           "%s[%d], of extent %s at (%s), is not within the lattice %s", verb, index,
                           lc_tuple(piece->extent, ndim).text, lc_tuple(piece->origin, ndim).text,
                           lc_tuple(lattice, ndim).text);
    if (!piece->base)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "the base of %s[%d], for field %d, is NULL",
                       verb, index, piece->field);
    if (piece->layout && memcmp(piece->stride, (ptrdiff_t[COMM_MAX_DIMS]){0}, sizeof piece->stride) != 0)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "%s[%d] has both strides and a layout", verb,
                       index);
    if (!piece->layout && !resolve_strides(planner, piece))
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "the strides of %s[%d] overflow", verb, index);
    return COMM_OK;
}

static void merge_batches(void *into, const void *from)
{
    batch_range_t *range = into;
    const batch_range_t *other = from;
    range->least = other->least < range->least ? other->least : range->least;
    range->greatest = other->greatest > range->greatest ? other->greatest : range->greatest;
}

static int describe_piece(planner_t *planner, const char *verb, const comm_piece_t *piece, int index, lc_array_t *array)
{
    const comm_redistribution_options_t *options = &planner->options;
    lc_field_use_t use = {planner->comm, planner->call, piece->field, options->ndim, options->parity};
    comm_field_t common = {.site_bytes = options->site_bytes, .type = options->type};
    lc_box_t box = {0};
    for (int d = 0; d < options->ndim; d++) {
        box.extent[d] = piece->extent[d];
        box.parity ^= piece->origin[d] & 1;
    }
    array->base = piece->base;
    if (piece->layout)
        COMM_TRY(lc_read_options(planner->comm, planner->call, piece->layout, &array->field, sizeof array->field));
    lc_inherit_contents(&array->field, &common);
    COMM_TRY(lc_check_moving_field(&use, &array->field));
    COMM_TRY(lc_check_moving_field(&use, &common));
    if (array->field.site_bytes != common.site_bytes || (common.type && array->field.type != common.type))
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call,
                       "the layout of %s[%d] has another %s than the options", verb, index,
                       array->field.site_bytes != common.site_bytes ? "site_bytes" : "type");
    array->field.type = common.type;
    COMM_TRY(lc_check_numbers(&use, &array->field, NULL, planner->movement.back && options->repeats));
    merge_batches(&planner->batches, &(batch_range_t){array->field.batch, array->field.batch});
    if (piece->layout)
        return lc_array_place(array, &use, &box);
    lc_array_place_strided(array, options->ndim, &box, piece->stride);
    return COMM_OK;
}

static int check_count(const planner_t *planner, const char *verb, const comm_piece_t *given, int count)
{
    if (count < 0 || count > INT_MAX / 4 || (count > 0 && !given))
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "%s_count is %d%s", verb, count,
                       count < 0 || given ? "" : ", but the list is NULL");
    return COMM_OK;
}

static int read_side(planner_t *planner, const comm_piece_t *given, distribution_t *side)
{
    side->pieces = calloc((size_t)side->piece_count + 1, sizeof *side->pieces);
    if (!side->pieces)
        return lc_out_of_memory(planner->comm, planner->call);
    for (int i = 0; i < side->piece_count; i++) {
        comm_piece_t *piece = &side->pieces[i];
        COMM_TRY(lc_read_element(planner->comm, planner->call, side->verb, given, i, piece, sizeof *piece));
        if (is_empty(planner, piece))
            continue;
        COMM_TRY(check_piece(planner, side->verb, piece, i));
        COMM_TRY(describe_piece(planner, side->verb, piece, i, &planner->movement.arrays[side->first_array + i]));
    }
    return COMM_OK;
}

static int read_pieces(planner_t *planner)
{
    const comm_redistribution_options_t *options = &planner->options;
    lc_movement_t *movement = &planner->movement;
    COMM_TRY(check_count(planner, "held", options->held, options->held_count));
    COMM_TRY(check_count(planner, "wanted", options->wanted, options->wanted_count));
    planner->held = (distribution_t){.verb = "held", .piece_count = options->held_count};
    planner->wanted =
        (distribution_t){.verb = "wanted", .piece_count = options->wanted_count, .first_array = options->held_count};
    movement->array_counts[LC_HELD] = options->held_count;
    movement->array_counts[LC_WANTED] = options->wanted_count;
    movement->arrays = calloc((size_t)options->held_count + (size_t)options->wanted_count + 1, sizeof(lc_array_t));
    planner->gathered_bytes = calloc((size_t)planner->comm->size, sizeof *planner->gathered_bytes);
    if (!planner->gathered_bytes || !movement->arrays)
        return lc_out_of_memory(planner->comm, planner->call);
    planner->batches.least = INT_MAX;
    COMM_TRY(read_side(planner, options->held, &planner->held));
    return read_side(planner, options->wanted, &planner->wanted);
}

static int check_plan(planner_t *planner)
{
    comm_redistribution_options_t *options = &planner->options;
    COMM_TRY(lc_check_ndim(planner->comm, planner->call, options->ndim));
    if (options->site_bytes == 0)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "site_bytes is 0");
    if (options->field_count < 0)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "field_count is %d", options->field_count);
    options->field_count += options->field_count == 0;
    COMM_TRY(lc_check_lattice(planner->comm, planner->call, options->lattice, options->ndim, options->site_bytes,
                              options->field_count));
    COMM_TRY(lc_check_parity(planner->comm, planner->call, options->parity));
    planner->movement.back_adds = options->repeats;
    return read_pieces(planner);
}

static int agree_on_plan(const planner_t *planner, int status)
{
    const comm_redistribution_options_t *options = &planner->options;
    enum { COMMON = 8 };
    lc_agreed_value_t terms[COMMON + COMM_MAX_DIMS] = {
        {"ndim", -1, options->ndim},
        {"site_bytes", -1, (int64_t)options->site_bytes},
        {"field_count", -1, options->field_count},
        {"type", -1, options->type},
        {"parity", -1, options->parity},
        {"repeats", -1, options->repeats},
        {"whether forward is given", -1, planner->movement.forward != NULL},
        {"whether back is given", -1, planner->movement.back != NULL}};
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        terms[COMMON + d] = (lc_agreed_value_t){"lattice", d, d < options->ndim ? options->lattice[d] : 0};
    return lc_agree_on(planner->comm, planner->call, status, terms, COMMON + COMM_MAX_DIMS);
}

/* Collective. Checks that all pieces have the same `batch`. A rank without pieces has no such value, so `batch` can't
 * be among the options that lc_agree_on compares between ranks. */
static int agree_on_batch(planner_t *planner)
{
    batch_range_t *batches = &planner->batches, scratch;
    COMM_TRY(lc_fold_all(planner->comm, planner->call, batches, &scratch, sizeof scratch, merge_batches));
    if (batches->least < batches->greatest)
        return lc_fail(planner->comm, COMM_ERR_MISMATCH, planner->call,
                       "one piece has a batch of %d, and another of %d", batches->least, batches->greatest);
    return COMM_OK;
}

static int gather_patches(const planner_t *planner, distribution_t *side)
{
    comm_t *comm = planner->comm;
    size_t own_bytes = 0, first = 0;
    for (int i = 0; i < side->piece_count; i++)
        own_bytes += is_empty(planner, &side->pieces[i]) ? 0 : sizeof(lc_patch_t);
    COMM_TRY(lc_gather_all(comm, planner->call, &own_bytes, planner->gathered_bytes, sizeof own_bytes));
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            first = side->all.count;
        side->all.count += planner->gathered_bytes[rank] / sizeof(lc_patch_t);
    }
    lc_patch_t *patches = side->all.patches = calloc(side->all.count + 1, sizeof *patches);
    if (!patches)
        return lc_agree(comm, planner->call, lc_out_of_memory(comm, planner->call));
    COMM_TRY(lc_agree(comm, planner->call, COMM_OK));
    side->own.patches = patches + first;
    for (int i = 0; i < side->piece_count; i++)
        if (!is_empty(planner, &side->pieces[i]))
            side->own.patches[side->own.count++] = patch_of(planner, &side->pieces[i], i);
    return lc_gather_varied(comm, planner->call, patches, planner->gathered_bytes);
}

typedef struct {
    planner_t *planner;
    const distribution_t *side;
} patch_search_t;

static int refuse_overlap(const lc_patch_t *own, const lc_patch_t *other, void *arg)
{
    const patch_search_t *search = arg;
    if (other->rank < own->rank || (other->rank == own->rank && other->piece <= own->piece))
        /* Skip a patch's overlap with itself. Any other overlap is found from both patches, and only one reports it. */
        return COMM_OK;
    return lc_fail(search->planner->comm, COMM_ERR_ARGUMENT, search->planner->call,
                   "overlap: site (%s) of field %d is %s by piece %d of rank %d and by piece %d of rank %d",
                   lc_tuple(other->origin, search->planner->options.ndim).text, other->origin[LC_FIELD_AXIS],
                   search->side->verb, own->piece, own->rank, other->piece, other->rank);
}

static int refuse_holes(const planner_t *planner, const distribution_t *side)
{
    comm_piece_t lattice = {0};
    memcpy(lattice.extent, planner->options.lattice, sizeof lattice.extent);
    lc_patch_t whole = patch_of(planner, &lattice, 0), hole;
    whole.extent[LC_FIELD_AXIS] = planner->options.field_count;
    if (!lc_patches_find_hole(side->all, &whole, &hole))
        return COMM_OK;
    return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "hole: site (%s) of field %d is %s by no rank",
                   lc_tuple(hole.origin, planner->options.ndim).text, hole.origin[LC_FIELD_AXIS], side->verb);
}

/* Collective. Builds the tree of this rank's patches of one side. If `needs_each_site_once` is set, it also refuses
 * overlaps and holes among all ranks' patches. Each rank looks only for the overlaps that involve its own patches. */
static int check_side(planner_t *planner, distribution_t *side, bool needs_each_site_once)
{
    side->tree = lc_patch_tree_create(side->own);
    int status = side->tree ? COMM_OK : lc_out_of_memory(planner->comm, planner->call);
    if (status == COMM_OK && needs_each_site_once)
        status = lc_patch_tree_search(side->tree, side->all, refuse_overlap, &(patch_search_t){planner, side});
    if (status == COMM_OK && needs_each_site_once)
        status = refuse_holes(planner, side);
    return lc_agree(planner->comm, planner->call, status);
}

static lc_end_t end_in(const planner_t *planner, const distribution_t *side, const lc_patch_t *patch, const int *origin)
{
    lc_end_t end = {patch->rank, side->first_array + patch->piece, .parity = planner->options.parity};
    for (int d = 0; patch->rank == planner->comm->rank && d < planner->options.ndim; d++)
        end.at[d] = origin[d] - side->pieces[patch->piece].origin[d];
    return end;
}

/* Adds a part to the movement, for an overlap between this rank's patch `own` and a patch of the other side, held or
 * wanted. `common` is the overlap, and has the rank and the piece number of that other patch. */
static int add_intersection(const lc_patch_t *own, const lc_patch_t *common, void *arg)
{
    const patch_search_t *search = arg;
    planner_t *planner = search->planner;
    bool holds = search->side == &planner->held;
    if (holds && common->rank == own->rank)
        return COMM_OK; /* the search among the wanted pieces finds this overlap too */
    const lc_patch_t *held = holds ? own : common, *wanted = holds ? common : own;
    lc_part_t part = {.ends = {end_in(planner, &planner->held, held, common->origin),
                               end_in(planner, &planner->wanted, wanted, common->origin)},
                      .order = (int64_t)wanted->piece * INT_MAX + held->piece,
                      .phase = {1, 0}};
    memcpy(part.extent, common->extent, sizeof part.extent);
    return lc_movement_add(&planner->movement, &part);
}

static int list_parts(planner_t *planner)
{
    COMM_TRY(lc_patch_tree_search(planner->held.tree, planner->wanted.all, add_intersection,
                                  &(patch_search_t){planner, &planner->held}));
    return lc_patch_tree_search(planner->wanted.tree, planner->held.all, add_intersection,
                                &(patch_search_t){planner, &planner->wanted});
}

static int make_requests(planner_t *planner)
{
    COMM_TRY(agree_on_batch(planner));
    COMM_TRY(gather_patches(planner, &planner->held));
    COMM_TRY(gather_patches(planner, &planner->wanted));
    COMM_TRY(check_side(planner, &planner->held, true));
    COMM_TRY(check_side(planner, &planner->wanted, !planner->options.repeats));
    return lc_movement_declare(&planner->movement, list_parts(planner));
}

static void free_side(distribution_t *side)
{
    free(side->pieces);
    free(side->all.patches);
    free(side->tree);
}

/* Collective. Checks the options in `plan`, makes the requests, and frees the memory used for planning. `status` is the
 * outcome of the caller's own checks, and a failure on one rank is returned on all. */
static int declare(planner_t *planner, int status, comm_request_t **forward, comm_request_t **back)
{
    LC_ENTER(planner->comm);
    planner->movement = (lc_movement_t){planner->comm, planner->call, "redistribution", forward, .back = back};
    if (lc_movement_begin(&planner->movement) != COMM_OK)
        status = COMM_ERR_ARGUMENT;
    if (status == COMM_OK)
        status = check_plan(planner);
    int agreed = agree_on_plan(planner, status);
    if (status == COMM_OK && agreed == COMM_OK)
        agreed = make_requests(planner);
    free(planner->gathered_bytes);
    free(planner->movement.arrays);
    free(planner->movement.parts);
    free_side(&planner->held);
    free_side(&planner->wanted);
    return agreed;
}

int comm_declare_redistribution(comm_t *comm, const comm_redistribution_options_t *options, comm_request_t **forward,
                                comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, comm);
    planner_t planner = {.comm = comm, .call = __func__};
    int status = options ? lc_read_options(comm, __func__, options, &planner.options, sizeof planner.options)
                         : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "options is NULL");
    return declare(&planner, status, forward, back);
}

static int block_piece(const planner_t *planner, const comm_grid_t *grid, const int *lattice, comm_piece_t *piece)
{
    return lc_grid_block(grid, planner->call, lattice, comm_rank(comm_grid_comm(grid)), piece->origin, piece->extent);
}

/* Sets the options for the lattice and for the held pieces. This rank holds its block of each of the `count` fields,
 * and those blocks are described in `pieces`. */
static int hold_blocks(planner_t *planner, const comm_grid_t *grid, const int *lattice, void *const *fields, int count,
                       comm_piece_t *pieces)
{
    LC_REQUIRE(planner->comm, planner->call, fields);
    for (int field = 0; field < count; field++) {
        pieces[field] = COMM_PIECE(.field = field, .base = fields[field]);
        COMM_TRY(block_piece(planner, grid, lattice, &pieces[field]));
    }
    planner->options.ndim = comm_grid_ndim(grid);
    memcpy(planner->options.lattice, lattice ? lattice : comm_grid_lattice(grid),
           (size_t)planner->options.ndim * sizeof *lattice);
    planner->options.field_count = planner->options.held_count = count;
    planner->options.held = pieces;
    return COMM_OK;
}

static int want_sub_block(planner_t *planner, const comm_grid_t *grid, const comm_grid_t *sub_grid, const int *lattice,
                          comm_piece_t *wanted, int *sub_grids)
{
    LC_REQUIRE(planner->comm, planner->call, sub_grid);
    if (!wanted->base)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "sub_field is NULL");
    *sub_grids = lc_grid_siblings(sub_grid, &wanted->field);
    if (comm_grid_ndim(sub_grid) != comm_grid_ndim(grid) ||
        *sub_grids * comm_size(comm_grid_comm(sub_grid)) != planner->comm->size)
        return lc_fail(planner->comm, COMM_ERR_ARGUMENT, planner->call, "sub_grid is not from comm_grid_split of grid");
    return block_piece(planner, sub_grid, lattice ? lattice : comm_grid_lattice(grid), wanted);
}

int comm_declare_split_fields(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                              void *const *fields, void *sub_field, comm_request_t **forward, comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_piece_t wanted = COMM_PIECE(.base = sub_field), *held = NULL;
    planner_t planner = {comm_grid_comm(grid), __func__,
                         .options = {.site_bytes = site_bytes, .wanted = &wanted, .wanted_count = 1}};
    int count = 0;
    int status = want_sub_block(&planner, grid, sub_grid, lattice, &wanted, &count);
    if (status == COMM_OK) {
        held = calloc((size_t)count, sizeof *held);
        status =
            held ? hold_blocks(&planner, grid, lattice, fields, count, held) : lc_out_of_memory(planner.comm, __func__);
    }
    status = declare(&planner, status, forward, back);
    free(held);
    return status;
}

int comm_declare_gather_field(comm_grid_t *grid, const int *lattice, size_t site_bytes, void *field, int root,
                              void *whole, comm_request_t **forward, comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_t *comm = comm_grid_comm(grid);
    LC_ENTER(comm);
    comm_piece_t wanted = COMM_PIECE(.base = whole), held;
    planner_t planner = {comm, __func__, .options = {.site_bytes = site_bytes, .wanted = &wanted, .wanted_count = 1}};
    int status = root >= 0 && root < comm->size
                     ? hold_blocks(&planner, grid, lattice, &field, 1, &held)
                     : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "root is %d, not from 0 to %d", root, comm->size - 1);
    if (status == COMM_OK && root == comm->rank && !whole)
        status = lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "whole is NULL on the root");
    if (root == comm->rank)
        memcpy(wanted.extent, planner.options.lattice, sizeof wanted.extent);
    status = lc_agree_on(comm, __func__, status, &(lc_agreed_value_t){"root", -1, root}, 1);
    return declare(&planner, status, forward, back);
}
