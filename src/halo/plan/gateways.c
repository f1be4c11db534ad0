/* Finds the hops of the pieces that travel between hosts under COMM_HOST_MERGED.
 *
 * For each pair of hosts that exchange pieces, one rank on each host is the gateway. A piece first goes to its own
 * host's gateway. That gateway sends all pieces for the other host in one message, and the other host's gateway passes
 * each on to its destination. Every rank works out from the geometry all pieces that leave or enter its host, so
 * choosing gateways needs no communication. */
#include "base/hash.h"
#include "halo/plan/hops.h"

#include <stdlib.h>

/* A piece that crosses between hosts. Of its owner and its receiver, the one on this rank's host is its near end, and
 * the one on the other host is its far end. */
typedef struct {
    lc_piece_t piece;
    int region;
    bool owner_is_near;
    int far_host;
    /* A hash of the piece's owner and receiver, which both hosts compute alike. Among the pieces between two hosts, the
     * one with the lowest hash has the gateways as its ends. */
    uint64_t lot;
} crossing_t;

typedef struct {
    const lc_halo_spec_t *spec;
    int host;
    /* The next entry for `crossings`. Its `region` and `owner_is_near` are set before the pieces are visited. */
    crossing_t next;
    crossing_t *crossings;
    int count, capacity, visited;
} crossings_t;

static const int *near_end(const crossing_t *crossing)
{
    return crossing->owner_is_near ? crossing->piece.owner : crossing->piece.receiver;
}

static const int *far_end(const crossing_t *crossing)
{
    return crossing->owner_is_near ? crossing->piece.receiver : crossing->piece.owner;
}

static uint64_t hash_coords(const int *coords)
{
    uint64_t hash = 0;
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        hash = lc_hash_value(hash, (uint64_t)coords[d]);
    return hash;
}

static int add_crossing(const lc_piece_t *piece, void *arg)
{
    crossings_t *survey = arg;
    /* The limit is doubled because this visits both the pieces that the host's ranks own and those that they
     * receive. */
    if (++survey->visited > 2 * COMM_MAX_BOXES)
        return COMM_ERR_ARGUMENT;
    crossing_t *next = &survey->next;
    next->piece = *piece;
    next->far_host = survey->spec->hosts.host_at(survey->spec->hosts.job, far_end(next));
    if (next->far_host == survey->host)
        return COMM_OK;
    next->lot = hash_coords(piece->owner) + hash_coords(piece->receiver);
    crossing_t *grown = lc_make_room(survey->crossings, sizeof *next, survey->count, &survey->capacity);
    if (!grown)
        return COMM_ERR_MEMORY;
    survey->crossings = grown;
    grown[survey->count++] = *next;
    return COMM_OK;
}

static int survey_host(crossings_t *survey, const lc_program_t *program)
{
    const lc_host_map_t *map = &survey->spec->hosts;
    lc_geometry_t member = survey->spec->geometry;
    for (int cursor = 0; map->next_member(map->job, &cursor, member.coords);)
        for (int r = 0; r < program->region_count; r++)
            for (int owns = 0; owns < 2; owns++) {
                survey->next = (crossing_t){.region = r, .owner_is_near = owns};
                COMM_TRY(lc_visit_field_pieces(survey->spec, member.coords, program->regions[r].faces,
                                               owns ? 0 : member.ndim, add_crossing, survey));
            }
    return COMM_OK;
}

static int by_host_and_lot(const void *left, const void *right)
{
    const crossing_t *a = left, *b = right;
    return a->far_host != b->far_host ? a->far_host - b->far_host : (a->lot > b->lot) - (a->lot < b->lot);
}

static int add_hop(lc_hops_t *hops, const crossing_t *crossing, bool is_send, int stage, const int *peer, bool terminal)
{
    lc_hop_t hop = {.piece = crossing->piece,
                    .kind = is_send ? LC_HOP_SEND : LC_HOP_RECEIVE,
                    .region = crossing->region,
                    .stage = stage,
                    /* The messages of pieces that stay on the host have the ids 0 and 1. */
                    .id = (uint32_t)(stage + 1) << 1,
                    .terminal = terminal};
    memcpy(hop.peer, peer, sizeof hop.peer);
    return lc_hops_add(hops, &hop);
}

/* Adds this rank's hops for `crossing`, a piece that crosses between hosts. `link` is the piece whose two ends were
 * chosen as those hosts' gateways. */
static int add_hops(const int *coords, const crossing_t *crossing, const crossing_t *link, bool reverse,
                    lc_hops_t *hops)
{
    bool is_end = memcmp(coords, near_end(crossing), sizeof crossing->piece.owner) == 0;
    bool is_gateway = memcmp(coords, near_end(link), sizeof crossing->piece.owner) == 0;
    bool leaves = crossing->owner_is_near != reverse;
    int stage_on_host = leaves ? LC_STAGE_GATHER : LC_STAGE_SPREAD;
    if (is_gateway)
        COMM_TRY(add_hop(hops, crossing, leaves, LC_STAGE_BETWEEN_HOSTS, far_end(link), is_end));
    if (is_gateway == is_end)
        return COMM_OK;
    return add_hop(hops, crossing, leaves == is_end, stage_on_host, near_end(is_end ? link : crossing), is_end);
}

/* The gateways of two hosts are the pair of neighbouring ranks with the lowest hash. That spreads the work over a
 * host's ranks, and the gateways' own pieces need no hop within a host. */
int lc_hops_through_gateways(const lc_halo_spec_t *spec, const lc_program_t *program, bool reverse, lc_hops_t *hops)
{
    crossings_t survey = {spec, .host = spec->hosts.host_at(spec->hosts.job, spec->geometry.coords)};
    int status = survey_host(&survey, program);
    if (status == COMM_OK && survey.count)
        qsort(survey.crossings, (size_t)survey.count, sizeof *survey.crossings, by_host_and_lot);
    const crossing_t *link = survey.crossings;
    for (int i = 0; i < survey.count && status == COMM_OK; i++) {
        if (survey.crossings[i].far_host != link->far_host)
            link = &survey.crossings[i];
        status = add_hops(spec->geometry.coords, &survey.crossings[i], link, reverse, hops);
    }
    free(survey.crossings);
    return status;
}
