#include "halo/hops.h"

#include <stdlib.h>

/* A hop takes pieces across the dimensions from `low` to `high` - 1. */
typedef struct {
    const lc_halo_spec_t *spec;
    lc_legs_t *legs;
    bool reverse;
    bool owner_side; /* whether this rank is the end of the hop that is nearer to the owner */
    int region, low, high;
    int boxes;
} hop_t;

static bool crosses(const lc_geometry_t *geometry, const lc_piece_t *piece, int low, int high)
{
    for (int d = low; d < high; d++)
        if (piece->owner[d] != piece->receiver[d] || (geometry->loopback[d] && lc_region_side(piece->region, d)))
            return true;
    return false;
}

/* Whether a piece that stays on its rank can go from the field to the ghost in one step, at the start. */
static bool needs_no_message(const hop_t *hop)
{
    const lc_halo_spec_t *spec = hop->spec;
    for (int f = 0; f < spec->field_count; f++)
        if (spec->fields[f].wire != COMM_WIRE_EXACT)
            return false;
    return !hop->reverse && !spec->send_buffers && !spec->late_ghosts;
}

static void address(const hop_t *hop, lc_leg_t *leg, bool stays)
{
    const lc_geometry_t *geometry = &hop->spec->geometry;
    const lc_piece_t *piece = &leg->piece;
    memcpy(leg->peer, geometry->coords, sizeof leg->peer);
    for (int d = hop->low; d < hop->high; d++)
        leg->peer[d] = hop->owner_side ? piece->receiver[d] : piece->owner[d];
    leg->loopback = !stays && memcmp(leg->peer, geometry->coords, sizeof leg->peer) == 0;
    if (hop->spec->schedule == COMM_DIRECT)
        leg->id = hop->reverse ? lc_region_opposite(piece->region) : piece->region;
    else
        leg->id = (uint32_t)hop->low;
    leg->id = leg->id << 1 | leg->loopback;
    leg->stage = stays ? 0 : hop->reverse ? geometry->ndim - hop->high : hop->low;
}

static int add_leg(const lc_piece_t *piece, void *arg)
{
    hop_t *hop = arg;
    const lc_geometry_t *geometry = &hop->spec->geometry;
    if ((hop->boxes += hop->spec->field_count) > COMM_MAX_BOXES)
        return COMM_ERR_ARGUMENT;
    bool stays = !crosses(geometry, piece, 0, geometry->ndim);
    if (stays ? hop->low > 0 : !crosses(geometry, piece, hop->low, hop->high))
        return COMM_OK;

    lc_leg_t leg = {.piece = *piece, .region = hop->region};
    leg.kind = hop->owner_side == hop->reverse ? LC_LEG_RECEIVE : LC_LEG_SEND;
    if (stays && needs_no_message(hop)) {
        if (!hop->owner_side)
            return COMM_OK;
        leg.kind = LC_LEG_LOCAL;
    }
    leg.terminal =
        !crosses(geometry, piece, hop->owner_side ? 0 : hop->high, hop->owner_side ? hop->low : geometry->ndim);
    leg.one_hop = !crosses(geometry, piece, 0, hop->low) && !crosses(geometry, piece, hop->high, geometry->ndim);
    address(hop, &leg, stays);

    lc_legs_t *legs = hop->legs;
    lc_leg_t *grown = lc_make_room(legs->legs, sizeof leg, legs->count, &legs->capacity);
    if (!grown)
        return COMM_ERR_MEMORY;
    legs->legs = grown;
    grown[legs->count++] = leg;
    return COMM_OK;
}

static int compare_ints(const int *a, const int *b, int count)
{
    for (int i = count - 1; i >= 0; i--)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static int compare_pieces(const lc_leg_t *a, const lc_leg_t *b)
{
    int order = a->region - b->region;
    if (!order)
        order = compare_ints(a->piece.receiver, b->piece.receiver, COMM_MAX_DIMS);
    return order ? order : compare_ints(a->piece.ghosts.origin, b->piece.ghosts.origin, COMM_MAX_DIMS);
}

int lc_compare_messages(const lc_leg_t *a, const lc_leg_t *b)
{
    int order = a->kind != b->kind ? (int)a->kind - (int)b->kind : a->stage - b->stage;
    if (!order)
        order = compare_ints(a->peer, b->peer, COMM_MAX_DIMS);
    return order ? order : (int)a->id - (int)b->id;
}

static int by_message(const void *a, const void *b)
{
    int order = lc_compare_messages(a, b);
    return order ? order : compare_pieces(a, b);
}

/* Within a stage a looped-back piece leaves before it arrives. */
static int by_piece(const void *left, const void *right)
{
    const lc_leg_t *a = *(lc_leg_t *const *)left, *b = *(lc_leg_t *const *)right;
    int order = compare_pieces(a, b);
    return order ? order : a->stage != b->stage ? a->stage - b->stage : (int)b->kind - (int)a->kind;
}

static int sort_legs(lc_legs_t *legs)
{
    if (legs->count == 0)
        return COMM_OK;
    legs->by_piece = malloc((size_t)legs->count * sizeof(lc_leg_t *));
    if (!legs->by_piece)
        return COMM_ERR_MEMORY;
    qsort(legs->legs, (size_t)legs->count, sizeof *legs->legs, by_message);
    for (int i = 0; i < legs->count; i++)
        legs->by_piece[i] = &legs->legs[i];
    qsort(legs->by_piece, (size_t)legs->count, sizeof(lc_leg_t *), by_piece);
    for (int i = 1; i < legs->count; i++)
        if (legs->by_piece[i]->kind == LC_LEG_SEND && !legs->by_piece[i]->terminal)
            legs->by_piece[i]->arrival = legs->by_piece[i - 1];
    return COMM_OK;
}

int lc_legs_find(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_legs_t *legs)
{
    int ndim = spec->geometry.ndim, step = spec->schedule == COMM_STAGED ? 1 : ndim;
    for (int low = 0; low < ndim; low += step) {
        for (int end = 0; end < 2; end++) {
            hop_t hop = {spec, legs, reverse, .owner_side = end == 0, .low = low, .high = low + step};
            for (; hop.region < program->region_count; hop.region++)
                COMM_TRY(lc_visit_pieces(&spec->geometry, program->regions[hop.region].faces,
                                         hop.owner_side ? hop.low : hop.high, add_leg, &hop));
        }
    }
    return sort_legs(legs);
}

void lc_legs_free(lc_legs_t *legs)
{
    free(legs->legs);
    free(legs->by_piece);
}
