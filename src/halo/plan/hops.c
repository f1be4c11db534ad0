#include "halo/plan/hops.h"

#include <stdlib.h>

/* The state of the search for one stage's hops. The stage moves pieces along the dimensions from `low` to `high` -
 * 1. */
typedef struct {
    const lc_halo_spec_t *spec;
    lc_hops_t *hops;
    bool reverse;
    bool owner_side; /* this rank is the hop's end that is nearer to the piece's owner */
    int region, low, high;
    int boxes;
} finder_t;

static bool crosses(const lc_geometry_t *geometry, const lc_piece_t *piece, int low, int high)
{
    for (int d = low; d < high; d++)
        if (piece->owner[d] != piece->receiver[d] || (geometry->loopback[d] && lc_region_side(piece->outside, d)))
            return true;
    return false;
}

/* Returns whether a piece that stays on its rank can go from the field to the ghost in one step, at the start. */
static bool needs_no_message(const finder_t *finder, const lc_piece_t *piece)
{
    const lc_halo_spec_t *spec = finder->spec;
    for (int f = 0; f < spec->field_count && piece->outside; f++)
        if (spec->fields[f].wire != COMM_WIRE_EXACT)
            return false;
    return !finder->reverse && !spec->send_buffers && !spec->defers_ghosts;
}

static void address(const finder_t *finder, lc_hop_t *hop, bool stays)
{
    const lc_geometry_t *geometry = &finder->spec->geometry;
    const lc_piece_t *piece = &hop->piece;
    memcpy(hop->peer, geometry->coords, sizeof hop->peer);
    for (int d = finder->low; d < finder->high; d++)
        hop->peer[d] = finder->owner_side ? piece->receiver[d] : piece->owner[d];
    hop->loopback = !stays && memcmp(hop->peer, geometry->coords, sizeof hop->peer) == 0;
    if (finder->spec->schedule == COMM_DIRECT)
        hop->id = finder->reverse ? lc_region_opposite(piece->region) : piece->region;
    else
        hop->id = (uint32_t)finder->low;
    hop->id = hop->id << 1 | hop->loopback;
    hop->stage = stays ? 0 : finder->reverse ? geometry->ndim - finder->high : finder->low;
}

int lc_hops_add(lc_hops_t *hops, const lc_hop_t *hop)
{
    lc_hop_t *grown = lc_make_room(hops->hops, sizeof *hop, hops->count, &hops->capacity);
    if (!grown)
        return COMM_ERR_MEMORY;
    hops->hops = grown;
    grown[hops->count++] = *hop;
    return COMM_OK;
}

static int add_hop(const lc_piece_t *piece, void *arg)
{
    finder_t *finder = arg;
    const lc_geometry_t *geometry = &finder->spec->geometry;
    if ((finder->boxes += finder->spec->field_count) > COMM_MAX_BOXES)
        return COMM_ERR_ARGUMENT;
    const lc_host_map_t *map = &finder->spec->hosts;
    if ((finder->spec->schedule == COMM_HOST_MERGED || finder->spec->within_hosts) &&
        map->host_at(map->job, piece->owner) != map->host_at(map->job, piece->receiver))
        return COMM_OK;
    bool stays = !crosses(geometry, piece, 0, geometry->ndim);
    if (stays ? finder->low > 0 : !crosses(geometry, piece, finder->low, finder->high))
        return COMM_OK;

    lc_hop_t hop = {.piece = *piece, .region = finder->region};
    hop.kind = finder->owner_side == finder->reverse ? LC_HOP_RECEIVE : LC_HOP_SEND;
    if (stays && needs_no_message(finder, piece)) {
        if (!finder->owner_side)
            return COMM_OK;
        hop.kind = LC_HOP_LOCAL;
    }
    hop.terminal = !crosses(geometry, piece, finder->owner_side ? 0 : finder->high,
                            finder->owner_side ? finder->low : geometry->ndim);
    hop.one_hop = !crosses(geometry, piece, 0, finder->low) && !crosses(geometry, piece, finder->high, geometry->ndim);
    address(finder, &hop, stays);
    return lc_hops_add(finder->hops, &hop);
}

static int compare_ints(const int *a, const int *b, int count)
{
    for (int i = count - 1; i >= 0; i--)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static int compare_pieces(const lc_hop_t *a, const lc_hop_t *b)
{
    int order = a->region - b->region;
    if (!order)
        order = compare_ints(a->piece.receiver, b->piece.receiver, COMM_MAX_DIMS);
    if (!order)
        order = compare_ints(a->piece.nodes, b->piece.nodes, COMM_MAX_DIMS);
    if (!order)
        order = compare_ints(a->piece.node, b->piece.node, COMM_MAX_DIMS);
    return order ? order : compare_ints(a->piece.ghosts.origin, b->piece.ghosts.origin, COMM_MAX_DIMS);
}

int lc_compare_messages(const lc_hop_t *a, const lc_hop_t *b)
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

/* Orders hops by piece, and a piece's hops in the order of travel. Within a stage a send comes before a receive,
 * because a piece that a rank sends to itself leaves before it arrives. */
static int by_piece(const void *left, const void *right)
{
    const lc_hop_t *a = *(lc_hop_t *const *)left, *b = *(lc_hop_t *const *)right;
    int order = compare_pieces(a, b);
    return order ? order : a->stage != b->stage ? a->stage - b->stage : (int)b->kind - (int)a->kind;
}

static int sort_hops(lc_hops_t *hops)
{
    if (hops->count == 0)
        return COMM_OK;
    hops->by_piece = malloc((size_t)hops->count * sizeof(lc_hop_t *));
    if (!hops->by_piece)
        return COMM_ERR_MEMORY;
    qsort(hops->hops, (size_t)hops->count, sizeof *hops->hops, by_message);
    for (int i = 0; i < hops->count; i++)
        hops->by_piece[i] = &hops->hops[i];
    qsort(hops->by_piece, (size_t)hops->count, sizeof(lc_hop_t *), by_piece);
    for (int i = 1; i < hops->count; i++)
        if (hops->by_piece[i]->kind == LC_HOP_SEND && !hops->by_piece[i]->terminal)
            hops->by_piece[i]->arrival = hops->by_piece[i - 1];
    return COMM_OK;
}

int lc_hops_find(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops)
{
    int ndim = spec->geometry.ndim, step = spec->schedule == COMM_STAGED ? 1 : ndim;
    for (int low = 0; low < ndim; low += step) {
        for (int end = 0; end < 2; end++) {
            finder_t finder = {spec, hops, reverse, .owner_side = end == 0, .low = low, .high = low + step};
            for (; finder.region < program->region_count; finder.region++)
                COMM_TRY(lc_visit_field_pieces(spec, spec->geometry.coords, program->regions[finder.region].faces,
                                               finder.owner_side ? finder.low : finder.high, add_hop, &finder));
        }
    }
    if (spec->schedule == COMM_HOST_MERGED && !spec->within_hosts)
        COMM_TRY(lc_hops_through_gateways(spec, program, reverse, hops));
    return sort_hops(hops);
}

void lc_hops_free(lc_hops_t *hops)
{
    free(hops->hops);
    free(hops->by_piece);
}
