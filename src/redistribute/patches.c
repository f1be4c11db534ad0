#include "redistribute/patches.h"

#include <assert.h>
#include <stdlib.h>

enum { LEAF_PATCHES = 4 };

typedef struct {
    lc_patch_t bounds;
    lc_patch_list_t below;
    /* The index of the first node after this node's descendants. For a leaf, that is its own index plus 1. */
    size_t next;
} node_t;

struct lc_patch_tree {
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

static int end_of(const lc_patch_t *patch, int axis)
{
    return patch->origin[axis] + patch->extent[axis];
}

static int64_t sites_of(const lc_patch_t *patch)
{
    int64_t sites = 1;
    for (int axis = 0; axis < LC_PATCH_AXES; axis++)
        sites *= patch->extent[axis];
    return sites;
}

/* Returns whether two patches overlap. If so, `common` is set to `a`, cut down to the overlap. */
static bool intersect(const lc_patch_t *a, const lc_patch_t *b, lc_patch_t *common)
{
    *common = *a;
    for (int axis = 0; axis < LC_PATCH_AXES; axis++) {
        common->origin[axis] = larger(a->origin[axis], b->origin[axis]);
        common->extent[axis] = smaller(end_of(a, axis), end_of(b, axis)) - common->origin[axis];
        if (common->extent[axis] < 1)
            return false;
    }
    return true;
}

typedef struct {
    int axis; /* the axis along which a node is split, or -1 if all its patches have the same origin */
    int last; /* patches whose origin on that axis is at most this go to the node's first child */
} division_t;

/* Sets a node's bounding box, and returns where to split the node. It picks the axis on which the patches' origins are
 * spread widest, relative to the patches' extents, and splits in the middle of that spread. */
static division_t measure(node_t *node)
{
    division_t cut = {.axis = -1};
    double most = 0;
    for (int axis = 0; axis < LC_PATCH_AXES; axis++) {
        int lowest = node->below.patches->origin[axis], highest = lowest, end = 0;
        double extents = 0;
        for (const lc_patch_t *patch = node->below.patches; patch < node->below.patches + node->below.count; patch++) {
            lowest = smaller(lowest, patch->origin[axis]);
            highest = larger(highest, patch->origin[axis]);
            end = larger(end, end_of(patch, axis));
            extents += patch->extent[axis];
        }
        node->bounds.origin[axis] = lowest;
        node->bounds.extent[axis] = end - lowest;
        if ((highest - lowest) / extents > most) {
            most = (highest - lowest) / extents;
            cut = (division_t){axis, lowest + (highest - lowest) / 2};
        }
    }
    return cut;
}

/* Appends a node for the patches of `list` to the tree, followed by its descendants. Each level halves a range of
 * coordinates, so the recursion is at most about as deep as the logarithm of the number of sites. */
static void add_node(lc_patch_tree_t *tree, lc_patch_list_t list)
{
    node_t *node = &tree->nodes[tree->count++];
    *node = (node_t){.below = list};
    division_t cut = measure(node);
    if (list.count > LEAF_PATCHES && cut.axis >= 0) {
        size_t lower = 0;
        for (size_t i = 0; i < list.count; i++)
            if (list.patches[i].origin[cut.axis] <= cut.last) {
                lc_patch_t patch = list.patches[i];
                list.patches[i] = list.patches[lower];
                list.patches[lower++] = patch;
            }
        assert(lower > 0 && lower < list.count);
        add_node(tree, (lc_patch_list_t){list.patches, lower});
        add_node(tree, (lc_patch_list_t){list.patches + lower, list.count - lower});
    }
    node->next = tree->count;
}

lc_patch_tree_t *lc_patch_tree_create(lc_patch_list_t list)
{
    lc_patch_tree_t *tree = malloc(sizeof *tree + 2 * list.count * sizeof(node_t));
    if (tree)
        tree->count = 0;
    if (tree && list.count)
        add_node(tree, list);
    return tree;
}

int lc_patch_tree_search(const lc_patch_tree_t *tree, lc_patch_list_t queries, lc_patch_visitor_t visit, void *arg)
{
    lc_patch_t common;
    for (const lc_patch_t *query = queries.patches; query < queries.patches + queries.count; query++)
        for (size_t at = 0; at < tree->count;) {
            const node_t *node = &tree->nodes[at];
            bool is_near = intersect(query, &node->bounds, &common), is_leaf = node->next == at + 1;
            for (size_t i = 0; is_near && is_leaf && i < node->below.count; i++)
                if (intersect(query, &node->below.patches[i], &common))
                    COMM_TRY(visit(&node->below.patches[i], &common, arg));
            at = is_near ? at + 1 : node->next;
        }
    return COMM_OK;
}

/* Returns whether the patches' overlaps with `region` add up to fewer sites than `region` has. That proves that some
 * site of it is uncovered, even if patches overlap each other. */
static bool falls_short(lc_patch_list_t list, const lc_patch_t *region)
{
    int64_t missing = sites_of(region);
    lc_patch_t common;
    for (size_t i = 0; i < list.count && missing > 0; i++)
        if (intersect(&list.patches[i], region, &common))
            missing -= sites_of(&common);
    return missing > 0;
}

/* This finds the hole by bisection. If the patches hold too few sites to cover a box, the same is true of one of its
 * halves. */
bool lc_patches_find_hole(lc_patch_list_t list, const lc_patch_t *whole, lc_patch_t *hole)
{
    if (!falls_short(list, whole))
        return false;
    *hole = *whole;
    for (int axis = LC_PATCH_AXES - 1; axis >= 0; axis--)
        while (hole->extent[axis] > 1) {
            int both = hole->extent[axis];
            hole->extent[axis] = both / 2;
            if (!falls_short(list, hole)) {
                hole->origin[axis] += both / 2;
                hole->extent[axis] = both - both / 2;
            }
        }
    return true;
}
