/* Periodic boundaries are handled by repeating the ranks' blocks without end along each dimension, so that block k
 * belongs to grid coordinate k mod ranks. A piece is the overlap of one block's ghosts with another block. The number
 * of whole lattices between the two blocks is the number of times that the piece wraps, each time gaining a phase. */
#include "box/box.h"

#include <stdlib.h>

typedef struct {
    int64_t low, high; /* `high` is one past the end */
} interval_t;

typedef struct {
    const lc_geometry_t *geometry;
    int split;
    /* The order in which the dimensions are searched. Those whose boundary has a shift come first, since wrapping
     * around such a boundary moves the other coordinates. */
    int order[COMM_MAX_DIMS];
    int64_t wraps[COMM_MAX_DIMS];
    lc_piece_t piece;
    int (*visit)(const lc_piece_t *piece, void *arg);
    void *arg;
} piece_search_t;

bool lc_region_exists(const lc_geometry_t *geometry, unsigned region)
{
    int outside = 0;
    for (int d = 0; d < geometry->ndim; d++) {
        unsigned faces = region >> 2 * d & 3;
        if (faces == 3 || (faces && geometry->depths[d][faces - 1] == 0))
            return false;
        outside += faces != 0;
    }
    return region >> 2 * geometry->ndim == 0 && outside >= 1 && outside <= geometry->corners;
}

int lc_parity_at(const lc_geometry_t *geometry, const int *x)
{
    unsigned sum = 0;
    for (int d = 0; d < geometry->ndim; d++)
        sum += (unsigned)(geometry->cuts[d][geometry->coords[d]] + x[d]);
    return (int)(sum & 1);
}

bool lc_boundary_shifts(const comm_boundary_t *boundary)
{
    for (int d = 0; d < COMM_MAX_DIMS; d++)
        if (boundary->shift[d])
            return true;
    return false;
}

static int64_t floor_divide(int64_t value, int64_t by)
{
    return value / by - (value % by < 0);
}

static int coordinate_of(const lc_geometry_t *geometry, int d, int64_t block)
{
    return (int)(block - floor_divide(block, geometry->ranks[d]) * geometry->ranks[d]);
}

static int64_t block_start(const lc_geometry_t *geometry, int d, int64_t block)
{
    const int *cuts = geometry->cuts[d];
    return floor_divide(block, geometry->ranks[d]) * cuts[geometry->ranks[d]] + cuts[coordinate_of(geometry, d, block)];
}

static int64_t block_at(const lc_geometry_t *geometry, int d, int64_t x)
{
    const int *cuts = geometry->cuts[d];
    int low = 0, high = geometry->ranks[d];
    int64_t wraps = floor_divide(x, cuts[high]);
    x -= wraps * cuts[high];
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(cuts[middle] <= x ? &low : &high) = middle;
    }
    return wraps * geometry->ranks[d] + low;
}

/* Along one dimension, returns the range of a block's ghosts below it (side -1) or above it (+1), or of its own sites
 * (0). */
static interval_t sites_at(const lc_geometry_t *geometry, int d, int64_t block, int side)
{
    int64_t low = block_start(geometry, d, block), high = block_start(geometry, d, block + 1);
    if (side < 0)
        return (interval_t){low - geometry->depths[d][0], low};
    return side > 0 ? (interval_t){high, high + geometry->depths[d][1]} : (interval_t){low, high};
}

lc_box_t lc_region_box(const lc_geometry_t *geometry, unsigned region)
{
    lc_box_t box = {0};
    for (int d = 0; d < geometry->ndim; d++) {
        const int *cut = &geometry->cuts[d][geometry->coords[d]];
        int side = lc_region_side(region, d), local = cut[1] - cut[0];
        box.extent[d] = side ? geometry->depths[d][side > 0] : local;
        box.origin[d] = side < 0 ? -box.extent[d] : side * local;
    }
    box.parity = lc_parity_at(geometry, box.origin);
    return box;
}

lc_box_t lc_padded_box(const lc_geometry_t *geometry)
{
    lc_box_t box = lc_region_box(geometry, 0);
    for (int d = 0; d < geometry->ndim; d++) {
        box.origin[d] = -geometry->depths[d][0];
        box.extent[d] += geometry->depths[d][0] + geometry->depths[d][1];
    }
    box.parity = lc_parity_at(geometry, box.origin);
    return box;
}

/* Along one dimension, returns the range of blocks whose ghosts on `side`, moved by `shift`, reach into this rank's
 * block. */
static interval_t receiving_blocks(const lc_geometry_t *geometry, int d, int side, int64_t shift)
{
    interval_t mine = sites_at(geometry, d, geometry->coords[d], 0);
    int64_t first = block_at(geometry, d, mine.low - shift - (side > 0 ? geometry->depths[d][1] : 0));
    int64_t last = block_at(geometry, d, mine.high - 1 - shift + (side < 0 ? geometry->depths[d][0] : 0));
    if (geometry->nodes[d] > 1) /* a block's virtual nodes have ghosts within that block too */
        return (interval_t){first, last + 1};
    return (interval_t){first + (side < 0), last + (side <= 0)};
}

/* Along dimension `d`, returns the range of the ghosts on `side` of virtual node `node` of a block. If `node` is -1, it
 * returns the range of the whole block's ghosts. */
static interval_t sites_of_node(const lc_geometry_t *geometry, int d, int64_t block, int side, int node)
{
    interval_t ghosts = sites_at(geometry, d, block, side);
    if (node < 0)
        return ghosts;
    int64_t extent = (block_start(geometry, d, block + 1) - block_start(geometry, d, block)) / geometry->nodes[d];
    int64_t inwards = extent * (side < 0 ? node : node + 1 - geometry->nodes[d]);
    return (interval_t){ghosts.low + inwards, ghosts.high + inwards};
}

static interval_t owning_blocks(const lc_geometry_t *geometry, int d, int side, int node, int64_t shift)
{
    interval_t ghosts = sites_of_node(geometry, d, geometry->coords[d], side, node);
    return (interval_t){block_at(geometry, d, ghosts.low + shift), block_at(geometry, d, ghosts.high - 1 + shift) + 1};
}

static void multiply(double *product, double re, double im)
{
    double next = product[0] * re - product[1] * im;
    product[1] = product[0] * im + product[1] * re;
    product[0] = next;
}

/* Sets `product` to the phase that a site gains from its wraps around the boundaries. A displacement may wrap a billion
 * times, so high powers are computed by repeated squaring. */
static void phase_of_wraps(const lc_geometry_t *geometry, const int64_t *wraps, double *product)
{
    enum { LONG_PRODUCT = 64 };
    product[0] = 1;
    product[1] = 0;
    for (int d = 0; d < geometry->ndim; d++) {
        const double *phase = geometry->boundary[d].phase;
        double factor[2] = {phase[0], wraps[d] < 0 ? -phase[1] : phase[1]};
        for (int64_t left = phase[0] == 1 && phase[1] == 0 ? 0 : llabs(wraps[d]); left > 0;) {
            bool squares = left > LONG_PRODUCT && left % 2 == 0;
            multiply(squares ? factor : product, factor[0], factor[1]);
            left = squares ? left / 2 : left - 1;
        }
    }
}

bool lc_find_owner(const lc_geometry_t *geometry, const int *x, int *owner, int *source, double *phase)
{
    int64_t wraps[COMM_MAX_DIMS] = {0}, shift[COMM_MAX_DIMS] = {0};
    for (int d = 0; d < geometry->ndim; d++) {
        bool is_outside = x[d] < 0 || x[d] >= lc_global_extent(geometry, d);
        for (int along = 0; is_outside && along < geometry->ndim; along++)
            shift[along] += floor_divide(x[d], lc_global_extent(geometry, d)) * geometry->boundary[d].shift[along];
    }
    for (int d = 0; d < geometry->ndim; d++) {
        int64_t block = block_at(geometry, d, x[d] + shift[d]);
        wraps[d] = floor_divide(block, geometry->ranks[d]);
        if (wraps[d] && geometry->boundary[d].open)
            return false;
        owner[d] = coordinate_of(geometry, d, block);
        source[d] = (int)(x[d] + shift[d] - block_start(geometry, d, block));
    }
    phase_of_wraps(geometry, wraps, phase);
    return true;
}

static int finish_piece(piece_search_t *search)
{
    const lc_geometry_t *geometry = search->geometry;
    lc_piece_t *piece = &search->piece;
    piece->ghosts.parity = 0;
    for (int d = 0; d < geometry->ndim; d++)
        piece->ghosts.parity ^= (geometry->cuts[d][piece->owner[d]] + piece->source[d]) & 1;
    phase_of_wraps(geometry, search->wraps, piece->phase);
    return search->visit(piece, search->arg);
}

static int search_from(piece_search_t *search, int level);

static int search_blocks(piece_search_t *search, int level)
{
    const lc_geometry_t *geometry = search->geometry;
    lc_piece_t *piece = &search->piece;
    int d = search->order[level], side = lc_region_side(piece->region, d);
    int64_t shift = geometry->displacement[d];
    for (int i = 0; i < level; i++)
        shift += search->wraps[search->order[i]] * geometry->boundary[search->order[i]].shift[d];
    bool receives = d < search->split;
    interval_t others =
        receives ? owning_blocks(geometry, d, side, piece->node[d], shift) : receiving_blocks(geometry, d, side, shift);
    for (int64_t other = others.low; other < others.high; other++) {
        int64_t receiver = receives ? geometry->coords[d] : other, owner = receives ? other : geometry->coords[d];
        search->wraps[d] = floor_divide(owner, geometry->ranks[d]) - floor_divide(receiver, geometry->ranks[d]);
        if (search->wraps[d] && geometry->boundary[d].open)
            continue;
        interval_t ghosts = sites_of_node(geometry, d, receiver, side, piece->node[d]),
                   sites = sites_at(geometry, d, owner, 0);
        int64_t low = ghosts.low + shift > sites.low ? ghosts.low + shift : sites.low;
        int64_t high = ghosts.high + shift < sites.high ? ghosts.high + shift : sites.high;
        if (low >= high)
            continue;
        piece->outside &= ~(3U << 2 * d);
        if (piece->node[d] < 0 || owner != receiver)
            piece->outside |= piece->region & 3U << 2 * d;
        piece->receiver[d] = coordinate_of(geometry, d, receiver);
        piece->owner[d] = coordinate_of(geometry, d, owner);
        piece->ghosts.origin[d] = (int)(low - shift - block_start(geometry, d, receiver));
        piece->ghosts.extent[d] = (int)(high - low);
        piece->source[d] = (int)(low - sites.low);
        COMM_TRY(search_from(search, level + 1));
    }
    return COMM_OK;
}

static int search_from(piece_search_t *search, int level)
{
    const lc_geometry_t *geometry = search->geometry;
    if (level == geometry->ndim || level == COMM_MAX_DIMS)
        return finish_piece(search);
    lc_piece_t *piece = &search->piece;
    int d = search->order[level];
    piece->nodes[d] = lc_region_side(piece->region, d) && geometry->nodes[d] > 1 ? geometry->nodes[d] : 0;
    for (piece->node[d] = piece->nodes[d] ? 0 : -1; piece->node[d] < piece->nodes[d]; piece->node[d]++)
        COMM_TRY(search_blocks(search, level));
    return COMM_OK;
}

int lc_visit_pieces(const lc_geometry_t *geometry, unsigned region, int split,
                    int (*visit)(const lc_piece_t *piece, void *arg), void *arg)
{
    piece_search_t search = {.geometry = geometry, .split = split, .piece.region = region, .visit = visit, .arg = arg};
    int front = 0, back = geometry->ndim;
    for (int d = 0; d < geometry->ndim; d++)
        search.order[lc_boundary_shifts(&geometry->boundary[d]) ? front++ : --back] = d;
    return search_from(&search, 0);
}
