#include "redistribute/tiling.h"

#include <assert.h>
#include <stdlib.h>

enum { LEAF_TILES = 4 };

typedef struct {
    lc_tile_t bounds;
    lc_tiling_t below;
    size_t next; /* the node after all its descendants; for a leaf, that is the very next one */
} node_t;

struct lc_tile_tree {
    size_t count;
    node_t nodes[]; /* each node comes before its descendants */
};

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static int end_of(const lc_tile_t *tile, int axis)
{
    return tile->origin[axis] + tile->extent[axis];
}

static int64_t sites_of(const lc_tile_t *tile)
{
    int64_t sites = 1;
    for (int axis = 0; axis < LC_TILE_AXES; axis++)
        sites *= tile->extent[axis];
    return sites;
}

/* Whether two tiles share sites. `common` is then `a`, cut down to them. */
static bool intersect(const lc_tile_t *a, const lc_tile_t *b, lc_tile_t *common)
{
    *common = *a;
    for (int axis = 0; axis < LC_TILE_AXES; axis++) {
        common->origin[axis] = larger(a->origin[axis], b->origin[axis]);
        common->extent[axis] = smaller(end_of(a, axis), end_of(b, axis)) - common->origin[axis];
        if (common->extent[axis] < 1)
            return false;
    }
    return true;
}

typedef struct {
    int axis; /* -1 if all the tiles have one origin */
    int last; /* the highest origin in the lower half */
} cut_t;

/* Sets a node's bounding box, and chooses where to split it: in the middle of the origins' range, on the axis where
 * that range spans the most tiles. */
static cut_t measure(node_t *node)
{
    cut_t cut = {.axis = -1};
    double most = 0;
    for (int axis = 0; axis < LC_TILE_AXES; axis++) {
        int lowest = node->below.tiles->origin[axis], highest = lowest, end = 0;
        double extents = 0;
        for (const lc_tile_t *tile = node->below.tiles; tile < node->below.tiles + node->below.count; tile++) {
            lowest = smaller(lowest, tile->origin[axis]);
            highest = larger(highest, tile->origin[axis]);
            end = larger(end, end_of(tile, axis));
            extents += tile->extent[axis];
        }
        node->bounds.origin[axis] = lowest;
        node->bounds.extent[axis] = end - lowest;
        if ((highest - lowest) / extents > most) {
            most = (highest - lowest) / extents;
            cut = (cut_t){axis, lowest + (highest - lowest) / 2};
        }
    }
    return cut;
}

/* Each level halves a range of coordinates, so the depth is at most about the logarithm of the number of sites. */
static void add_node(lc_tile_tree_t *tree, lc_tiling_t tiling)
{
    node_t *node = &tree->nodes[tree->count++];
    *node = (node_t){.below = tiling};
    cut_t cut = measure(node);
    if (tiling.count > LEAF_TILES && cut.axis >= 0) {
        size_t lower = 0;
        for (size_t i = 0; i < tiling.count; i++)
            if (tiling.tiles[i].origin[cut.axis] <= cut.last) {
                lc_tile_t tile = tiling.tiles[i];
                tiling.tiles[i] = tiling.tiles[lower];
                tiling.tiles[lower++] = tile;
            }
        assert(lower > 0 && lower < tiling.count);
        add_node(tree, (lc_tiling_t){tiling.tiles, lower});
        add_node(tree, (lc_tiling_t){tiling.tiles + lower, tiling.count - lower});
    }
    node->next = tree->count;
}

lc_tile_tree_t *lc_tile_tree_create(lc_tiling_t tiling)
{
    lc_tile_tree_t *tree = malloc(sizeof *tree + 2 * tiling.count * sizeof(node_t));
    if (tree)
        tree->count = 0;
    if (tree && tiling.count)
        add_node(tree, tiling);
    return tree;
}

int lc_tile_tree_search(const lc_tile_tree_t *tree, lc_tiling_t queries, lc_tile_visitor_t visit, void *arg)
{
    lc_tile_t common;
    for (const lc_tile_t *query = queries.tiles; query < queries.tiles + queries.count; query++)
        for (size_t at = 0; at < tree->count;) {
            const node_t *node = &tree->nodes[at];
            bool is_near = intersect(query, &node->bounds, &common), is_leaf = node->next == at + 1;
            for (size_t i = 0; is_near && is_leaf && i < node->below.count; i++)
                if (intersect(query, &node->below.tiles[i], &common))
                    COMM_TRY(visit(&node->below.tiles[i], &common, arg));
            at = is_near ? at + 1 : node->next;
        }
    return COMM_OK;
}

/* Whether the tiles together have fewer sites within `region` than it has, which proves a hole even if some overlap. */
static bool falls_short(lc_tiling_t tiling, const lc_tile_t *region)
{
    int64_t missing = sites_of(region);
    lc_tile_t common;
    for (size_t i = 0; i < tiling.count && missing > 0; i++)
        if (intersect(&tiling.tiles[i], region, &common))
            missing -= sites_of(&common);
    return missing > 0;
}

/* This bisects the lattice. If a box has fewer covered sites than sites, so has one of its halves. */
bool lc_tiling_find_hole(lc_tiling_t tiling, const lc_tile_t *whole, lc_tile_t *hole)
{
    if (!falls_short(tiling, whole))
        return false;
    *hole = *whole;
    for (int axis = LC_TILE_AXES - 1; axis >= 0; axis--)
        while (hole->extent[axis] > 1) {
            int both = hole->extent[axis];
            hole->extent[axis] = both / 2;
            if (!falls_short(tiling, hole)) {
                hole->origin[axis] += both / 2;
                hole->extent[axis] = both - both / 2;
            }
        }
    return true;
}
