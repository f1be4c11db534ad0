/* Cuts a move (lc_move_t) into nests of loops with constant strides.
 *
 * A tract is a range of sites along one dimension within which an array's addresses have a constant stride. It is one
 * virtual node, or the range that one vector of `simd_run` sites covers, or else the whole extent. The stride from one
 * tract to the next is constant too. So each dimension can be cut into a few stretches, each made of two loops: one
 * within a tract, and one over tracts. A nest combines one stretch from every dimension. Loops that step through a
 * `places` table have no constant stride, and become a list of offsets. */
#include "box/nest.h"

#include <stdlib.h>

/* A stretch of sites along one dimension. It has `sites` sites from `first` on, which are cutter_t's `step` apart. That
 * pattern occurs `repeats` times, `period` sites apart. */
typedef struct {
    int first, sites, repeats, period;
} stretch_t;

typedef struct {
    lc_job_list_t *list;
    const lc_move_t *move;
    int ndim;
    /* The distance between the sites of a stretch. It is 2 where parity matters, since every second site has the same
     * parity and lies at a constant stride. Otherwise it is 1. */
    int step;
    stretch_t stretches[COMM_MAX_DIMS];
} cutter_t;

/* One loop over a move's sites: it takes `extent` steps of `step` sites along dimension `d`. */
typedef struct {
    int d, extent, step;
} walk_t;

static const comm_field_t *layout_of(const lc_box_place_t *place, const comm_field_t *field)
{
    return place->layout ? place->layout : field;
}

static bool has_vectors(const lc_box_place_t *place)
{
    return place->view.simd_lanes > 1;
}

static int block_origin(const lc_box_place_t *place, int d)
{
    return place->local ? 0 : place->view.origin[d];
}

static int block_extent(const lc_box_place_t *place, const comm_field_t *layout, int d)
{
    return place->local ? place->local[d] : place->view.extent[d] * lc_simd_extent(layout, d);
}

static bool is_in_given_node(const lc_box_place_t *place, const comm_field_t *layout, int d)
{
    return place->node && place->node[d] >= 0 && layout->simd[d] > 1;
}

static int vector_at(const lc_box_place_t *place, const comm_field_t *layout, int d, int x, int *simd_lane)
{
    *simd_lane = 0;
    if (!has_vectors(place))
        return x;
    int origin = block_origin(place, d), extent = block_extent(place, layout, d);
    if (!is_in_given_node(place, layout, d))
        return origin + lc_vector_at(layout, d, extent, x - origin, simd_lane);
    *simd_lane = place->node[d];
    return x - *simd_lane * (extent / layout->simd[d]);
}

int64_t lc_site_offset(const lc_box_place_t *place, const comm_field_t *field, const int *x)
{
    const comm_field_t *layout = layout_of(place, field);
    int vector[COMM_MAX_DIMS], lane = 0;
    for (int d = place->view.ndim - 1, along; d >= 0; d--) {
        vector[d] = vector_at(place, layout, d, x[d], &along);
        lane = lane * lc_simd_extent(layout, d) + along;
    }
    return comm_view_offset(&place->view, vector) + lane * place->view.simd_stride;
}

/* Returns the offsets of the site at `x` in the destination and in the source. Here and in the functions below, `x` is
 * relative to the first site of the move's box. */
static lc_offsets_t offsets_at(const lc_move_t *move, const int *x)
{
    int to[COMM_MAX_DIMS] = {0}, from[COMM_MAX_DIMS] = {0};
    for (int d = 0; d < move->to.view.ndim; d++) {
        to[d] = move->to.at[d] + x[d];
        from[d] = move->from.at[d] + x[d];
    }
    return (lc_offsets_t){lc_site_offset(&move->to, move->field, to), lc_site_offset(&move->from, move->field, from)};
}

static int parity_at(const lc_box_place_t *place, const int *x)
{
    int parity = place->view.origin_parity;
    for (int d = 0; d < place->view.ndim; d++)
        parity ^= (place->at[d] + x[d] - place->view.origin[d]) & 1;
    return parity;
}

static bool parity_moves(const lc_move_t *move, int parity)
{
    return move->parity == COMM_BOTH_PARITIES || parity == (move->parity == COMM_ODD);
}

static bool steps_through_table(const lc_move_t *move, const lc_box_place_t *place, const int *x, walk_t walk)
{
    const comm_field_t *layout = layout_of(place, move->field);
    int site = place->at[walk.d] + x[walk.d], lane;
    return place->view.places &&
           vector_at(place, layout, walk.d, site, &lane) != vector_at(place, layout, walk.d, site + walk.step, &lane);
}

static int add_listed(const cutter_t *cutter, lc_nest_t *nest, int *x, const walk_t *walks, int walk_count)
{
    int64_t total = 1, count = 0;
    for (int w = 0; w < walk_count; w++)
        total *= walks[w].extent;
    lc_offsets_t *sites = malloc((size_t)total * sizeof *sites);
    if (!sites)
        return COMM_ERR_MEMORY;
    int turns[2 * COMM_MAX_DIMS] = {0};
    for (int64_t i = 0; i < total; i++) {
        if (parity_moves(cutter->move, parity_at(&cutter->move->from, x)))
            sites[count++] = offsets_at(cutter->move, x);
        for (int w = 0; w < walk_count; w++) {
            bool wraps = ++turns[w] == walks[w].extent;
            x[walks[w].d] += walks[w].step * (wraps ? 1 - walks[w].extent : 1);
            if (!wraps)
                break;
            turns[w] = 0;
        }
    }
    if (count)
        lc_nest_add_list(nest, cutter->move, sites, count);
    int status = count ? lc_nest_finish(nest, cutter->move, cutter->list) : COMM_OK;
    free(sites);
    return status;
}

static int add_stretches(const cutter_t *cutter)
{
    const lc_move_t *move = cutter->move;
    int x[COMM_MAX_DIMS] = {0}, listed_count = 0;
    for (int d = 0; d < cutter->ndim; d++)
        x[d] = cutter->stretches[d].first;
    bool moves = parity_moves(move, parity_at(&move->from, x));
    if (!moves && cutter->step == 2)
        return COMM_OK;
    lc_nest_t nest = {.first = offsets_at(move, x)};
    walk_t listed[2 * COMM_MAX_DIMS];
    for (int i = 0; i < 2 * cutter->ndim; i++) {
        const stretch_t *stretch = &cutter->stretches[i / 2];
        walk_t walk = {i / 2, i % 2 ? stretch->repeats : stretch->sites, i % 2 ? stretch->period : cutter->step};
        if (walk.extent == 1)
            continue;
        if (steps_through_table(move, &move->to, x, walk) || steps_through_table(move, &move->from, x, walk)) {
            listed[listed_count++] = walk;
            continue;
        }
        x[walk.d] += walk.step;
        lc_offsets_t next = offsets_at(move, x);
        x[walk.d] -= walk.step;
        lc_nest_add_loop(&nest, walk.extent, next.to - nest.first.to, next.from - nest.first.from);
    }
    if (listed_count)
        return add_listed(cutter, &nest, x, listed, listed_count);
    return moves ? lc_nest_finish(&nest, move, cutter->list) : COMM_OK;
}

static bool has_interleaved_runs(const lc_move_t *move, const lc_box_place_t *place)
{
    const comm_field_t *layout = layout_of(place, move->field);
    return has_vectors(place) && layout->simd_run > 1 && layout->storage != COMM_LEXICAL;
}

/* Returns the width of an array's tracts along one dimension, or 0 if one tract holds all the sites. */
static int tract_width(const lc_move_t *move, const lc_box_place_t *place, int d)
{
    const comm_field_t *layout = layout_of(place, move->field);
    if (!has_vectors(place) || lc_simd_extent(layout, d) == 1 || is_in_given_node(place, layout, d))
        return 0;
    if (layout->simd[d] > 1)
        return block_extent(place, layout, d) / layout->simd[d];
    return layout->simd_run * (has_interleaved_runs(move, place) ? 2 : 1);
}

/* Returns the coordinate just past the tract that holds `x`, or `limit` if that is smaller. */
static int tract_end(const lc_move_t *move, const lc_box_place_t *place, int d, int x, int limit)
{
    int width = tract_width(move, place, d);
    if (!width)
        return limit;
    int end = x + width - ((place->at[d] + x - block_origin(place, d)) % width + width) % width;
    return end < limit ? end : limit;
}

static int cut(cutter_t *cutter, int d);

/* Cuts the sites from `first` to `limit` - 1 into stretches, wherever a tract ends in the source or in the
 * destination. */
static int cut_range(cutter_t *cutter, int d, int first, int limit, int repeats, int period)
{
    const lc_move_t *move = cutter->move;
    for (int end, step = cutter->step; first < limit; first = end) {
        end = tract_end(move, &move->to, d, first, tract_end(move, &move->from, d, first, limit));
        for (int x = first; x < first + step && x < end; x++) {
            cutter->stretches[d] = (stretch_t){x, (end - x + step - 1) / step, repeats, period};
            COMM_TRY(cut(cutter, d - 1));
        }
    }
    return COMM_OK;
}

static int cut(cutter_t *cutter, int d)
{
    if (d < 0)
        return add_stretches(cutter);
    const lc_move_t *move = cutter->move;
    int to = tract_width(move, &move->to, d), from = tract_width(move, &move->from, d), period = to ? to : from;
    bool is_periodic = period && (!from || from == period) && period % cutter->step == 0;
    int repeats = is_periodic ? move->extent[d] / period : 0;
    if (repeats)
        COMM_TRY(cut_range(cutter, d, 0, period, repeats, period));
    return cut_range(cutter, d, repeats * period, move->extent[d], 1, 0);
}

/* In an array stored by parity, sites 2k and 2k + 1 (counting with x fastest) form a pair: each is element k of its
 * parity's half. A row is the part of the box that spans dimensions 0 to `last`. If every row starts with the first
 * site of a pair, this returns k for the box's origin. Otherwise it returns -1. */
static int64_t first_pair(const lc_box_place_t *place, const int *extent, int last)
{
    int64_t index = lc_index_in_array(&place->view, place->at), step = 1;
    for (int d = 0; d < place->view.ndim; step *= place->view.array_extent[d++])
        if (d > last && extent[d] > 1 && step % 2)
            return -1;
    return index % 2 ? -1 : index / 2;
}

/* Adds the jobs for a fast case of a move between two arrays that are stored by parity. If each row (see first_pair) is
 * made of whole pairs, its sites are consecutive within each parity's half. Sets *done to whether the box is such a
 * case; if it isn't, nothing is added. */
static int add_pairs(lc_job_list_t *list, const lc_move_t *move, bool *done)
{
    static const int first[COMM_MAX_DIMS];
    const comm_view_t *to = &move->to.view, *from = &move->from.view;
    int last = 0, flips = parity_at(&move->to, first) ^ parity_at(&move->from, first);
    int64_t row = move->extent[0];
    while (last + 1 < to->ndim && move->extent[last] == to->array_extent[last] &&
           move->extent[last] == from->array_extent[last])
        row *= move->extent[++last];
    int64_t to_pair = first_pair(&move->to, move->extent, last),
            from_pair = first_pair(&move->from, move->extent, last);
    *done = row % 2 == 0 && to_pair >= 0 && from_pair >= 0;
    for (int parity = 0; *done && parity < 2; parity++) {
        if (!parity_moves(move, parity))
            continue;
        lc_nest_t nest = {.first = {to_pair * to->stride[0] + (parity ^ flips) * to->parity_stride,
                                    from_pair * from->stride[0] + parity * from->parity_stride}};
        lc_nest_add_loop(&nest, row / 2, to->stride[0], from->stride[0]);
        for (int d = last + 1; d < to->ndim; d++)
            lc_nest_add_loop(&nest, move->extent[d], to->stride[d] / 2, from->stride[d] / 2);
        COMM_TRY(lc_nest_finish(&nest, move, list));
    }
    return COMM_OK;
}

int lc_add_move(lc_job_list_t *list, const lc_move_t *move)
{
    const lc_box_place_t *to = &move->to, *from = &move->from;
    bool done = false, vectors = has_vectors(to) || has_vectors(from);
    if (to->view.halved && from->view.halved && !vectors)
        COMM_TRY(add_pairs(list, move, &done));
    bool by_parity = move->parity != COMM_BOTH_PARITIES || to->view.halved || from->view.halved ||
                     has_interleaved_runs(move, to) || has_interleaved_runs(move, from);
    bool lists_every_site = (to->view.places || from->view.places) && !vectors;
    cutter_t cutter = {list, move, to->view.ndim, .step = by_parity && !lists_every_site ? 2 : 1};
    return done ? COMM_OK : cut(&cutter, cutter.ndim - 1);
}
