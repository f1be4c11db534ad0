/* Plans a redistribution. Ranks tell each other their pieces, check that those cover the lattice, and give a transfer
 * the boxes in which their own pieces intersect those of the other side. */
#include "bootstrap/agree.h"
#include "core/progress_thread.h"
#include "grid/grid.h"
#include "grid/placement.h"
#include "redistribute/tiling.h"
#include "redistribute/transfer.h"

#include <stdlib.h>
#include <string.h>

/* Where one of this rank's pieces intersects a tile of the other side. */
typedef struct {
    lc_tile_t common; /* with the other tile's rank and piece */
    int piece;
} intersection_t;

/* What ranks hold, or what they want. */
typedef struct {
    const char *verb;     /* "held" or "wanted" */
    comm_piece_t *pieces; /* a copy of this rank's, with the strides filled in */
    int piece_count;
    int first_array;      /* the transfer's index for the first piece's memory */
    lc_tiling_t all, own; /* `own` is this rank's part of `all` */
    lc_tile_tree_t *tree; /* of `own` */
    intersection_t *intersections;
    int intersection_count, intersection_capacity;
} side_t;

typedef struct {
    comm_t *comm;
    const char *call;
    comm_redistribution_options_t options;
    side_t held, wanted;
    void **arrays;          /* the bases of the held pieces, then of the wanted ones */
    size_t *gathered_bytes; /* by rank */
} plan_t;

static lc_tile_t tile_of(const plan_t *plan, const comm_piece_t *piece, int index)
{
    lc_tile_t tile = {
        .rank = plan->comm->rank, .piece = index, .origin[LC_FIELD_AXIS] = piece->field, .extent[LC_FIELD_AXIS] = 1};
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        tile.origin[d] = d < plan->options.ndim ? piece->origin[d] : 0;
        tile.extent[d] = d < plan->options.ndim ? piece->extent[d] : 1;
    }
    return tile;
}

/* Fills in the strides that were left 0. False if the piece's span overflows. */
static bool resolve_strides(const plan_t *plan, comm_piece_t *piece)
{
    ptrdiff_t dense = (ptrdiff_t)plan->options.site_bytes;
    size_t span = 0;
    for (int d = 0; d < plan->options.ndim; d++) {
        piece->stride[d] = piece->stride[d] ? piece->stride[d] : dense;
        if (__builtin_mul_overflow(piece->stride[d], piece->extent[d], &dense))
            return false;
        span += dense < 0 ? -(size_t)dense : (size_t)dense;
        if (span > PTRDIFF_MAX)
            return false;
    }
    return true;
}

static bool is_empty(const plan_t *plan, const comm_piece_t *piece)
{
    for (int d = 0; d < plan->options.ndim; d++)
        if (piece->extent[d] == 0)
            return true;
    return false;
}

static int check_piece(const plan_t *plan, const char *verb, comm_piece_t *piece, int index)
{
    const int *lattice = plan->options.lattice, ndim = plan->options.ndim;
    if (piece->field < 0 || piece->field >= plan->options.field_count)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "%s[%d].field is %d, not from 0 to %d", verb, index,
                       piece->field, plan->options.field_count - 1);
    for (int d = 0; d < ndim; d++)
        if (piece->origin[d] < 0 || piece->extent[d] < 0 || piece->extent[d] > lattice[d] - piece->origin[d])
            return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call,
                           "%s[%d], of extent %s at (%s), is not within the lattice %s", verb, index,
                           lc_tuple(piece->extent, ndim).text, lc_tuple(piece->origin, ndim).text,
                           lc_tuple(lattice, ndim).text);
    if (!piece->base)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "the base of %s[%d], for field %d, is NULL", verb,
                       index, piece->field);
    if (!resolve_strides(plan, piece))
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "the strides of %s[%d] overflow", verb, index);
    return COMM_OK;
}

static int read_side(const plan_t *plan, const char *verb, const comm_piece_t *given, int count, side_t *side)
{
    if (count < 0 || (count > 0 && !given))
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "%s_count is %d%s", verb, count,
                       count < 0 ? "" : ", but the list is NULL");
    *side = (side_t){.verb = verb, .pieces = calloc((size_t)count + 1, sizeof *side->pieces), .piece_count = count};
    if (!side->pieces)
        return lc_out_of_memory(plan->comm, plan->call);
    for (int i = 0; i < count; i++) {
        COMM_TRY(lc_read_element(plan->comm, plan->call, verb, given, i, &side->pieces[i], sizeof *side->pieces));
        if (!is_empty(plan, &side->pieces[i]))
            COMM_TRY(check_piece(plan, verb, &side->pieces[i], i));
    }
    return COMM_OK;
}

static void list_arrays(const plan_t *plan, side_t *side, int first)
{
    side->first_array = first;
    for (int i = 0; i < side->piece_count; i++)
        plan->arrays[first + i] = is_empty(plan, &side->pieces[i]) ? NULL : side->pieces[i].base;
}

static int check_plan(plan_t *plan, bool has_request)
{
    comm_redistribution_options_t *options = &plan->options;
    if (!has_request)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "forward and back are both NULL");
    COMM_TRY(lc_check_ndim(plan->comm, plan->call, options->ndim));
    if (options->site_bytes == 0)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "site_bytes is 0");
    if (options->field_count < 0)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "field_count is %d", options->field_count);
    options->field_count += options->field_count == 0;
    COMM_TRY(lc_check_lattice(plan->comm, plan->call, options->lattice, options->ndim, options->site_bytes,
                              options->field_count));
    COMM_TRY(read_side(plan, "held", options->held, options->held_count, &plan->held));
    COMM_TRY(read_side(plan, "wanted", options->wanted, options->wanted_count, &plan->wanted));
    plan->gathered_bytes = calloc((size_t)plan->comm->size, sizeof *plan->gathered_bytes);
    plan->arrays = calloc((size_t)options->held_count + (size_t)options->wanted_count + 1, sizeof *plan->arrays);
    if (!plan->gathered_bytes || !plan->arrays)
        return lc_out_of_memory(plan->comm, plan->call);
    list_arrays(plan, &plan->held, 0);
    list_arrays(plan, &plan->wanted, options->held_count);
    return COMM_OK;
}

static int agree_on_plan(const plan_t *plan, int status, bool forward, bool back)
{
    const comm_redistribution_options_t *options = &plan->options;
    lc_agreed_value_t terms[5 + COMM_MAX_DIMS] = {{"ndim", -1, options->ndim},
                                                  {"site_bytes", -1, (int64_t)options->site_bytes},
                                                  {"field_count", -1, options->field_count},
                                                  {"whether forward is given", -1, forward},
                                                  {"whether back is given", -1, back}};
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        terms[5 + d] = (lc_agreed_value_t){"lattice", d, d < options->ndim ? options->lattice[d] : 0};
    return lc_agree_on(plan->comm, plan->call, status, terms, 5 + COMM_MAX_DIMS);
}

static int gather_tiles(const plan_t *plan, side_t *side)
{
    comm_t *comm = plan->comm;
    size_t own_bytes = 0, first = 0;
    for (int i = 0; i < side->piece_count; i++)
        own_bytes += is_empty(plan, &side->pieces[i]) ? 0 : sizeof(lc_tile_t);
    COMM_TRY(lc_gather_all(comm, plan->call, &own_bytes, plan->gathered_bytes, sizeof own_bytes));
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            first = side->all.count;
        side->all.count += plan->gathered_bytes[rank] / sizeof(lc_tile_t);
    }
    lc_tile_t *tiles = side->all.tiles = calloc(side->all.count + 1, sizeof *tiles);
    if (!tiles)
        return lc_agree(comm, plan->call, lc_out_of_memory(comm, plan->call));
    COMM_TRY(lc_agree(comm, plan->call, COMM_OK));
    side->own.tiles = tiles + first;
    for (int i = 0; i < side->piece_count; i++)
        if (!is_empty(plan, &side->pieces[i]))
            side->own.tiles[side->own.count++] = tile_of(plan, &side->pieces[i], i);
    return lc_gather_varied(comm, plan->call, tiles, plan->gathered_bytes);
}

typedef struct {
    const plan_t *plan;
    side_t *side;
} search_t;

static int refuse_overlap(const lc_tile_t *own, const lc_tile_t *other, void *arg)
{
    const search_t *search = arg;
    if (other->rank < own->rank || (other->rank == own->rank && other->piece <= own->piece))
        return COMM_OK; /* it is the tile itself, or the pair is reported from its other tile */
    return lc_fail(search->plan->comm, COMM_ERR_ARGUMENT, search->plan->call,
                   "overlap: site (%s) of field %d is %s by piece %d of rank %d and by piece %d of rank %d",
                   lc_tuple(other->origin, search->plan->options.ndim).text, other->origin[LC_FIELD_AXIS],
                   search->side->verb, own->piece, own->rank, other->piece, other->rank);
}

static int refuse_holes(const plan_t *plan, const side_t *side)
{
    comm_piece_t lattice = {0};
    memcpy(lattice.extent, plan->options.lattice, sizeof lattice.extent);
    lc_tile_t whole = tile_of(plan, &lattice, 0), hole;
    whole.extent[LC_FIELD_AXIS] = plan->options.field_count;
    if (!lc_tiling_find_hole(side->all, &whole, &hole))
        return COMM_OK;
    return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "hole: site (%s) of field %d is %s by no rank",
                   lc_tuple(hole.origin, plan->options.ndim).text, hole.origin[LC_FIELD_AXIS], side->verb);
}

static int keep_intersection(const lc_tile_t *own, const lc_tile_t *common, void *arg)
{
    const search_t *search = arg;
    side_t *side = search->side;
    intersection_t *all =
        lc_make_room(side->intersections, sizeof *all, side->intersection_count, &side->intersection_capacity);
    if (!all)
        return lc_out_of_memory(search->plan->comm, search->plan->call);
    side->intersections = all;
    all[side->intersection_count++] = (intersection_t){*common, own->piece};
    return COMM_OK;
}

/* By peer, and then by origin, which gives both ends of a message the same order. */
static int compare_intersections(const void *left, const void *right)
{
    const lc_tile_t *a = &((const intersection_t *)left)->common, *b = &((const intersection_t *)right)->common;
    int axis = LC_TILE_AXES - 1;
    while (axis > 0 && a->origin[axis] == b->origin[axis])
        axis--;
    return a->rank != b->rank ? a->rank - b->rank : a->origin[axis] - b->origin[axis];
}

/* Collective. Each rank looks only for the overlaps of its own tiles. */
static int check_side(const plan_t *plan, side_t *side)
{
    side->tree = lc_tile_tree_create(side->own);
    int status = side->tree ? lc_tile_tree_search(side->tree, side->all, refuse_overlap, &(search_t){plan, side})
                            : lc_out_of_memory(plan->comm, plan->call);
    return lc_agree(plan->comm, plan->call, status == COMM_OK ? refuse_holes(plan, side) : status);
}

static int intersect_sides(const plan_t *plan, side_t *side, const side_t *other)
{
    COMM_TRY(lc_tile_tree_search(side->tree, other->all, keep_intersection, &(search_t){plan, side}));
    if (side->intersections)
        qsort(side->intersections, (size_t)side->intersection_count, sizeof(intersection_t), compare_intersections);
    return COMM_OK;
}

/* Where the site at global coordinates `at` lies in one of this rank's pieces. */
static lc_box_place_t place_in(const plan_t *plan, const side_t *side, int index, const int *at)
{
    const comm_piece_t *piece = &side->pieces[index];
    lc_box_place_t place = {.view.ndim = plan->options.ndim, .buffer = side->first_array + index, .at = at};
    memcpy(place.view.origin, piece->origin, sizeof place.view.origin);
    memcpy(place.view.stride, piece->stride, sizeof place.view.stride);
    return place;
}

/* Adds the boxes that this rank sends or keeps if `is_send`, and else those that it receives. */
static int add_boxes(const plan_t *plan, lc_transfer_t *transfer, const side_t *side, const side_t *other, bool is_send)
{
    int rank = plan->comm->rank;
    size_t site_bytes = plan->options.site_bytes;
    comm_field_t field = {.site_bytes = site_bytes, .component_bytes = site_bytes, .batch = 1};
    for (int i = 0; i < side->intersection_count; i++) {
        const lc_tile_t *box = &side->intersections[i].common;
        if (box->rank == rank && !is_send)
            continue;
        lc_move_t move = {.field = &field, .parity = COMM_BOTH_PARITIES, .extent = box->extent, .phase = {1, 0}};
        *(is_send ? &move.from : &move.to) = place_in(plan, side, side->intersections[i].piece, box->origin);
        if (box->rank == rank)
            move.to = place_in(plan, other, box->piece, box->origin);
        COMM_TRY(lc_transfer_add(transfer, is_send ? rank : box->rank, is_send ? box->rank : rank, &move));
    }
    return COMM_OK;
}

/* Collective. `status` is this rank's outcome so far. */
static int make_request(const plan_t *plan, int status, const side_t *from, const side_t *to, comm_request_t **request)
{
    lc_transfer_t *transfer = lc_transfer_create(plan->comm, plan->arrays, from->piece_count + to->piece_count);
    if (status == COMM_OK && (!transfer || add_boxes(plan, transfer, to, from, false) != COMM_OK ||
                              add_boxes(plan, transfer, from, to, true) != COMM_OK))
        status = lc_out_of_memory(plan->comm, plan->call);
    return lc_transfer_commit(plan->comm, plan->call, status, transfer, request);
}

static int make_requests(plan_t *plan, comm_request_t **forward, comm_request_t **back)
{
    side_t *held = &plan->held, *wanted = &plan->wanted;
    COMM_TRY(gather_tiles(plan, held));
    COMM_TRY(gather_tiles(plan, wanted));
    COMM_TRY(check_side(plan, held));
    COMM_TRY(check_side(plan, wanted));
    int status = intersect_sides(plan, held, wanted);
    if (status == COMM_OK)
        status = intersect_sides(plan, wanted, held);
    if (forward)
        COMM_TRY(make_request(plan, status, held, wanted, forward));
    if (!back)
        return COMM_OK;
    status = make_request(plan, status, wanted, held, back);
    if (status != COMM_OK && forward) {
        comm_request_free(*forward);
        *forward = NULL;
    }
    return status;
}

static void free_side(side_t *side)
{
    free(side->pieces);
    free(side->all.tiles);
    free(side->tree);
    free(side->intersections);
}

/* Collective. `status` is the outcome of the caller's own checks, and a failure on one rank is returned on all. */
static int declare(plan_t *plan, int status, comm_request_t **forward, comm_request_t **back)
{
    LC_ENTER(plan->comm);
    if (forward)
        *forward = NULL;
    if (back)
        *back = NULL;
    if (status == COMM_OK)
        status = check_plan(plan, forward || back);
    int agreed = agree_on_plan(plan, status, forward, back);
    if (status == COMM_OK && agreed == COMM_OK)
        agreed = make_requests(plan, forward, back);
    free(plan->gathered_bytes);
    free(plan->arrays);
    free_side(&plan->held);
    free_side(&plan->wanted);
    return agreed;
}

int comm_declare_redistribution(comm_t *comm, const comm_redistribution_options_t *options, comm_request_t **forward,
                                comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, comm);
    plan_t plan = {.comm = comm, .call = __func__};
    int status = options ? lc_read_options(comm, __func__, options, &plan.options, sizeof plan.options)
                         : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "options is NULL");
    return declare(&plan, status, forward, back);
}

static int block_piece(const plan_t *plan, const comm_grid_t *grid, const int *lattice, comm_piece_t *piece)
{
    return lc_grid_block(grid, plan->call, lattice, comm_rank(comm_grid_comm(grid)), piece->origin, piece->extent);
}

/* Sets a plan's lattice, and makes its held pieces this rank's block of each field. */
static int hold_blocks(plan_t *plan, const comm_grid_t *grid, const int *lattice, void *const *fields, int count,
                       comm_piece_t *pieces)
{
    LC_REQUIRE(plan->comm, plan->call, fields);
    for (int field = 0; field < count; field++) {
        pieces[field] = COMM_PIECE(.field = field, .base = fields[field]);
        COMM_TRY(block_piece(plan, grid, lattice, &pieces[field]));
    }
    plan->options.ndim = comm_grid_ndim(grid);
    memcpy(plan->options.lattice, lattice ? lattice : comm_grid_lattice(grid),
           (size_t)plan->options.ndim * sizeof *lattice);
    plan->options.field_count = plan->options.held_count = count;
    plan->options.held = pieces;
    return COMM_OK;
}

static int want_sub_block(plan_t *plan, const comm_grid_t *grid, const comm_grid_t *sub_grid, const int *lattice,
                          comm_piece_t *wanted, int *sub_grids)
{
    LC_REQUIRE(plan->comm, plan->call, sub_grid);
    if (!wanted->base)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "sub_field is NULL");
    *sub_grids = lc_grid_siblings(sub_grid, &wanted->field);
    if (comm_grid_ndim(sub_grid) != comm_grid_ndim(grid) ||
        *sub_grids * comm_size(comm_grid_comm(sub_grid)) != plan->comm->size)
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "sub_grid is not from comm_grid_split of grid");
    return block_piece(plan, sub_grid, lattice ? lattice : comm_grid_lattice(grid), wanted);
}

int comm_declare_split_fields(comm_grid_t *grid, comm_grid_t *sub_grid, const int *lattice, size_t site_bytes,
                              void *const *fields, void *sub_field, comm_request_t **forward, comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_piece_t wanted = COMM_PIECE(.base = sub_field), *held = NULL;
    plan_t plan = {comm_grid_comm(grid), __func__,
                   .options = {.site_bytes = site_bytes, .wanted = &wanted, .wanted_count = 1}};
    int count = 0;
    int status = want_sub_block(&plan, grid, sub_grid, lattice, &wanted, &count);
    if (status == COMM_OK) {
        held = calloc((size_t)count, sizeof *held);
        status = held ? hold_blocks(&plan, grid, lattice, fields, count, held) : lc_out_of_memory(plan.comm, __func__);
    }
    status = declare(&plan, status, forward, back);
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
    plan_t plan = {comm, __func__,
                   .options = {.site_bytes = site_bytes, .wanted = &wanted, .wanted_count = root == comm->rank}};
    int status = root >= 0 && root < comm->size
                     ? hold_blocks(&plan, grid, lattice, &field, 1, &held)
                     : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "root is %d, not from 0 to %d", root, comm->size - 1);
    if (status == COMM_OK && root == comm->rank && !whole)
        status = lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "whole is NULL on the root");
    memcpy(wanted.extent, plan.options.lattice, sizeof wanted.extent);
    status = lc_agree_on(comm, __func__, status, &(lc_agreed_value_t){"root", -1, root}, 1);
    return declare(&plan, status, forward, back);
}
