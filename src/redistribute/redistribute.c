/* Plans a redistribution: ranks share their boxes, check them, and keep only where their own meet the other side's. */
#include "bootstrap/agree.h"
#include "grid/grid.h"
#include "grid/placement.h"
#include "message/gpu_memory.h"
#include "redistribute/transfer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    comm_piece_t *pieces; /* a copy */
    int piece_count;
    lc_tiling_t all;
    lc_parcels_t parcels;
} side_t;

typedef struct {
    comm_t *comm;
    const char *call;
    comm_redistribution_options_t options;
    side_t held, wanted;
    size_t *gathered_bytes; /* by rank */
} plan_t;

static lc_tile_t tile_of(const plan_t *plan, const comm_piece_t *piece, int index)
{
    lc_tile_t tile = {.field = piece->field, .rank = plan->comm->rank, .piece = index};
    for (int d = 0; d < COMM_MAX_DIMS; d++) {
        tile.origin[d] = d < plan->options.ndim ? piece->origin[d] : 0;
        tile.extent[d] = d < plan->options.ndim ? piece->extent[d] : 1;
    }
    return tile;
}

/* Fills in the strides that were left 0. False if the piece's span overflows. */
static bool resolve_strides(const plan_t *plan, const comm_piece_t *piece, ptrdiff_t *strides)
{
    ptrdiff_t dense = (ptrdiff_t)plan->options.site_bytes;
    size_t span = 0;
    for (int d = 0; d < plan->options.ndim; d++) {
        strides[d] = piece->stride[d] ? piece->stride[d] : dense;
        if (__builtin_mul_overflow(strides[d], piece->extent[d], &dense))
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

static int check_piece(const plan_t *plan, const char *verb, const comm_piece_t *piece, int index)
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
    if (!resolve_strides(plan, piece, (ptrdiff_t[COMM_MAX_DIMS]){0}))
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "the strides of %s[%d] overflow", verb, index);
    return COMM_OK;
}

static int read_side(const plan_t *plan, const char *verb, const comm_piece_t *given, int count, side_t *side)
{
    if (count < 0 || (count > 0 && !given))
        return lc_fail(plan->comm, COMM_ERR_ARGUMENT, plan->call, "%s_count is %d%s", verb, count,
                       count < 0 ? "" : ", but the list is NULL");
    *side = (side_t){calloc((size_t)count + 1, sizeof *side->pieces), count, .all.verb = verb};
    if (!side->pieces)
        return lc_out_of_memory(plan->comm, plan->call);
    for (int i = 0; i < count; i++) {
        COMM_TRY(lc_read_element(plan->comm, plan->call, verb, given, i, &side->pieces[i], sizeof *side->pieces));
        if (!is_empty(plan, &side->pieces[i]))
            COMM_TRY(check_piece(plan, verb, &side->pieces[i], i));
    }
    return COMM_OK;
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
    return plan->gathered_bytes ? COMM_OK : lc_out_of_memory(plan->comm, plan->call);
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
    for (int i = 0, kept = 0; i < side->piece_count; i++)
        if (!is_empty(plan, &side->pieces[i]))
            tiles[first + (size_t)kept++] = tile_of(plan, &side->pieces[i], i);
    COMM_TRY(lc_gather_varied(comm, plan->call, tiles, plan->gathered_bytes));
    lc_tiling_sort(&side->all);
    return COMM_OK;
}

/* Counts where this rank's pieces meet the other side's tiles, and stores them too if there is room. */
static void find_parcels(const plan_t *plan, side_t *side, const lc_tiling_t *other)
{
    side->parcels.count = 0;
    for (const lc_tile_t *own = side->all.tiles; own < side->all.tiles + side->all.count; own++) {
        if (own->rank != plan->comm->rank)
            continue;
        const comm_piece_t *piece = &side->pieces[own->piece];
        lc_parcel_t parcel = {0};
        resolve_strides(plan, piece, parcel.strides);
        parcel.on_device = lc_on_device(plan->comm, piece->base);
        lc_tiling_t theirs = lc_tiling_of_field(other, own->field);
        for (size_t i = 0; i < theirs.count; i++) {
            if (!lc_tile_intersect(&theirs.tiles[i], own, &parcel.tile))
                continue;
            parcel.data = piece->base;
            for (int d = 0; d < COMM_MAX_DIMS; d++)
                parcel.data += (parcel.tile.origin[d] - own->origin[d]) * parcel.strides[d];
            if (side->parcels.items)
                side->parcels.items[side->parcels.count] = parcel;
            side->parcels.count++;
        }
    }
}

static int plan_side(const plan_t *plan, side_t *side, const side_t *other)
{
    comm_piece_t whole = {0};
    memcpy(whole.extent, plan->options.lattice, sizeof whole.extent);
    lc_tile_t lattice = tile_of(plan, &whole, 0);
    COMM_TRY(
        lc_tiling_check(plan->comm, plan->call, &side->all, &lattice, plan->options.ndim, plan->options.field_count));
    find_parcels(plan, side, &other->all);
    side->parcels.items = calloc(side->parcels.count + 1, sizeof *side->parcels.items);
    if (!side->parcels.items)
        return lc_out_of_memory(plan->comm, plan->call);
    find_parcels(plan, side, &other->all);
    lc_parcels_sort(&side->parcels);
    return COMM_OK;
}

static int make_requests(plan_t *plan, comm_request_t **forward, comm_request_t **back)
{
    comm_t *comm = plan->comm;
    COMM_TRY(gather_tiles(plan, &plan->held));
    COMM_TRY(gather_tiles(plan, &plan->wanted));
    COMM_TRY(lc_agree(comm, plan->call, plan_side(plan, &plan->held, &plan->wanted)));
    COMM_TRY(lc_agree(comm, plan->call, plan_side(plan, &plan->wanted, &plan->held)));
    const lc_parcels_t *held = &plan->held.parcels, *wanted = &plan->wanted.parcels;
    if (forward)
        COMM_TRY(lc_declare_transfer(comm, plan->call, plan->options.site_bytes, held, wanted, forward));
    int status = back ? lc_declare_transfer(comm, plan->call, plan->options.site_bytes, wanted, held, back) : COMM_OK;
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
    free(side->parcels.items);
}

/* `status` is the caller's verdict on its own arguments, which all ranks must hear. */
static int declare(plan_t *plan, int status, comm_request_t **forward, comm_request_t **back)
{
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

/* Starts a plan whose held fields are the blocks of a grid. */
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
