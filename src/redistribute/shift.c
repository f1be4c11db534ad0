/* Plans a shift. A rank's block is displaced, and cut into pieces (box/box.h) that each have one owner. Those pieces
 * are the movement's parts. They follow from the cuts alone, so ranks needn't tell each other their parts. */
#include "core/progress_thread.h"
#include "redistribute/grid_field.h"

typedef struct {
    lc_grid_field_t *field;
    comm_parity_t source_parity;
    bool lists_sends;
} planner_t;

static bool is_odd(const int *displacement)
{
    unsigned sum = 0;
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        sum += (unsigned)displacement[d];
    return sum % 2;
}

static int add_piece(const lc_piece_t *piece, void *arg)
{
    const planner_t *planner = arg;
    lc_grid_field_t *field = planner->field;
    const lc_geometry_t *geometry = &field->geometry;
    lc_end_t held = {lc_grid_field_rank(field, piece->owner), LC_HELD, .parity = planner->source_parity};
    lc_end_t wanted = {lc_grid_field_rank(field, piece->receiver), LC_WANTED, .parity = field->parity};
    if (planner->lists_sends && held.rank == wanted.rank)
        return COMM_OK; /* this piece is already listed among the receives */
    lc_part_t part = {.ends = {held, wanted}, .phase = {piece->phase[0], piece->phase[1]}};
    uint64_t first_site = 0;
    for (int d = geometry->ndim - 1; d >= 0; d--) {
        const int *cut = &geometry->cuts[d][piece->receiver[d]];
        part.ends[LC_HELD].at[d] = piece->source[d];
        part.ends[LC_WANTED].at[d] = piece->ghosts.origin[d];
        part.extent[d] = piece->ghosts.extent[d];
        first_site = first_site * (uint64_t)(cut[1] - cut[0]) + (uint64_t)piece->ghosts.origin[d];
        bool wraps = piece->source[d] - piece->ghosts.origin[d] != geometry->displacement[d];
        part.loopback = part.loopback || (wraps && geometry->loopback[d] && held.rank == wanted.rank);
    }
    part.order = (int64_t)first_site;
    return lc_movement_add(&field->movement, &part);
}

static int list_parts(lc_grid_field_t *field)
{
    planner_t planner = {field, .source_parity = field->parity};
    if (field->parity != COMM_BOTH_PARITIES && is_odd(field->geometry.displacement))
        planner.source_parity = field->parity == COMM_EVEN ? COMM_ODD : COMM_EVEN;
    COMM_TRY(lc_grid_field_place(field, LC_HELD, planner.source_parity));
    COMM_TRY(lc_grid_field_place(field, LC_WANTED, field->parity));
    COMM_TRY(lc_visit_pieces(&field->geometry, 0, field->geometry.ndim, add_piece, &planner));
    planner.lists_sends = true;
    return lc_visit_pieces(&field->geometry, 0, 0, add_piece, &planner);
}

static int read_shift(lc_grid_field_t *field, const comm_shift_options_t *given, void *from, void *to)
{
    lc_movement_t *movement = &field->movement;
    COMM_TRY(lc_movement_begin(movement));
    if (!given)
        return lc_fail(movement->comm, COMM_ERR_ARGUMENT, movement->call, "options is NULL");
    comm_shift_options_t options;
    COMM_TRY(lc_read_options(movement->comm, movement->call, given, &options, sizeof options));
    for (int d = comm_grid_ndim(field->grid); d < COMM_MAX_DIMS; d++)
        if (options.displacement[d])
            return lc_fail(movement->comm, COMM_ERR_ARGUMENT, movement->call,
                           "displacement[%d] is set, but the grid has %d dimensions", d, comm_grid_ndim(field->grid));
    memcpy(field->geometry.displacement, options.displacement, sizeof options.displacement);
    lc_grid_field_options_t common = {options.local,
                                      options.site_bytes,
                                      options.type,
                                      options.layout,
                                      options.to_layout,
                                      options.parity,
                                      options.boundary,
                                      from,
                                      to};
    /* Source and destination may be one array only if the sites of one parity are filled from those of the other. */
    bool holds_both = !options.layout || options.layout->storage != COMM_ONE_PARITY;
    movement->needs_two_arrays =
        options.parity == COMM_BOTH_PARITIES || !is_odd(options.displacement) || !holds_both || options.to_layout;
    return lc_grid_field_read(field, &common, true);
}

int comm_declare_shift(comm_grid_t *grid, const comm_shift_options_t *options, void *from, void *to,
                       comm_request_t **forward, comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_t *comm = comm_grid_comm(grid);
    LC_ENTER(comm);
    lc_grid_field_t field = {.movement = {comm, __func__, "shift", forward, .back = back}, .grid = grid};
    int status = lc_grid_field_agree(&field, read_shift(&field, options, from, to));
    if (status == COMM_OK)
        status = lc_movement_declare(&field.movement, list_parts(&field));
    lc_grid_field_free(&field);
    return status;
}
