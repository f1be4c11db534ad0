/* Plans a gather of the sites that each rank lists. A rank splits its list by owner, and tells each owner which sites
 * it wants. The sites wanted from one owner form one part of the movement, and travel in the order in which the user
 * listed them. */
#include "core/progress_thread.h"
#include "grid/placement.h"
#include "redistribute/grid_field.h"
#include "redistribute/site_lists.h"

#include <stdlib.h>

typedef struct {
    int owner, position; /* the site's owner, and its index in the user's list */
    int64_t site;        /* the site's index in its owner's block, counted with x fastest */
    double phase[2];
} entry_t;

typedef struct {
    lc_grid_field_t field;
    const int *sites;
    int count;
    lc_site_lists_t asking, asked;
    /* For each site in asking.sites, its index in the user's list and its boundary phase. */
    int64_t *positions;
    double *phases; /* two numbers for each site, or NULL if every phase is 1 */
} gather_t;

#define refuse(gather, ...)                                                                                            \
    lc_fail((gather)->field.movement.comm, COMM_ERR_ARGUMENT, (gather)->field.movement.call, __VA_ARGS__)

static int read_gather(gather_t *gather, const comm_gather_sites_options_t *given, void *from, void *to)
{
    lc_movement_t *movement = &gather->field.movement;
    COMM_TRY(lc_movement_begin(movement));
    if (!given)
        return refuse(gather, "options is NULL");
    comm_gather_sites_options_t options;
    COMM_TRY(lc_read_options(movement->comm, movement->call, given, &options, sizeof options));
    if (options.count < 0)
        return refuse(gather, "count is %d, not 0 or more", options.count);
    if (options.count > 0 && (!options.sites || !to))
        return refuse(gather, "count is %d, but %s is NULL", options.count, to ? "sites" : "to");
    gather->sites = options.sites;
    gather->count = options.count;
    lc_grid_field_options_t common = {
        options.local,  options.site_bytes, options.type, options.layout,           options.to_layout,
        options.parity, options.boundary,   from,         options.count ? to : NULL};
    return lc_grid_field_read(&gather->field, &common, false);
}

static int place_arrays(gather_t *gather)
{
    lc_grid_field_t *field = &gather->field;
    COMM_TRY(lc_grid_field_place(field, LC_HELD, field->parity));
    lc_field_use_t use = {field->movement.comm, field->movement.call, LC_WANTED, 1, COMM_BOTH_PARITIES};
    return gather->count ? lc_array_place(&field->arrays[LC_WANTED], &use, &(lc_box_t){.extent = {gather->count}})
                         : COMM_OK;
}

/* Finds the owner of each listed site. Sites beyond an open edge are left out. */
static int find_owners(const gather_t *gather, entry_t *entries, int *count)
{
    const lc_grid_field_t *field = &gather->field;
    const lc_geometry_t *geometry = &field->geometry;
    for (int i = 0; i < gather->count; i++) {
        const int *x = gather->sites + (size_t)i * (size_t)geometry->ndim;
        int coords[COMM_MAX_DIMS], source[COMM_MAX_DIMS], parity = 0;
        entry_t entry = {.position = i};
        if (!lc_find_owner(geometry, x, coords, source, entry.phase))
            continue;
        uint64_t site = 0;
        for (int d = geometry->ndim - 1; d >= 0; d--) {
            const int *cut = &geometry->cuts[d][coords[d]];
            site = site * (uint64_t)(cut[1] - cut[0]) + (uint64_t)source[d];
            parity ^= x[d] & 1;
        }
        if (field->parity != COMM_BOTH_PARITIES && parity != (field->parity == COMM_ODD))
            return refuse(gather, "site %d of the list, (%s), is %s, but only the other parity moves", i,
                          lc_tuple(x, geometry->ndim).text, parity ? "odd" : "even");
        entry.site = (int64_t)site;
        entry.owner = lc_grid_field_rank(field, coords);
        entries[(*count)++] = entry;
    }
    return COMM_OK;
}

static int compare_entries(const void *left, const void *right)
{
    const entry_t *a = left, *b = right;
    return a->owner != b->owner ? a->owner - b->owner : a->position - b->position;
}

/* Sorts the entries by owner, and from them fills in the gather's `asking`, `positions` and `phases`. Returns false if
 * out of memory. */
static bool split_by_owner(gather_t *gather, entry_t *entries, int count)
{
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    bool has_phases = false;
    for (int i = 0; i < count; i++)
        has_phases = has_phases || entries[i].phase[0] != 1 || entries[i].phase[1] != 0;
    lc_site_lists_t *asking = &gather->asking;
    asking->sites = malloc(((size_t)count + 1) * sizeof *asking->sites);
    gather->positions = malloc(((size_t)count + 1) * sizeof *gather->positions);
    gather->phases = has_phases ? malloc((size_t)count * sizeof entries->phase) : NULL;
    if (!asking->sites || !gather->positions || (has_phases && !gather->phases))
        return false;
    for (int i = 0; i < count; i++) {
        lc_site_list_t list = {gather->field.movement.comm->rank, entries[i].owner, 0, &asking->sites[i]};
        if ((i == 0 || entries[i - 1].owner != list.owner) && !lc_site_lists_add(asking, list))
            return false;
        asking->lists[asking->count - 1].count++;
        asking->sites[i] = entries[i].site;
        gather->positions[i] = entries[i].position;
        if (has_phases)
            memcpy(gather->phases + 2 * (size_t)i, entries[i].phase, sizeof entries[i].phase);
    }
    return true;
}

static int sort_list(gather_t *gather)
{
    const lc_movement_t *movement = &gather->field.movement;
    COMM_TRY(place_arrays(gather));
    entry_t *entries = malloc(((size_t)gather->count + 1) * sizeof *entries);
    if (!entries)
        return lc_out_of_memory(movement->comm, movement->call);
    int count = 0, status = find_owners(gather, entries, &count);
    if (status == COMM_OK && !split_by_owner(gather, entries, count))
        status = lc_out_of_memory(movement->comm, movement->call);
    free(entries);
    return status;
}

static lc_part_t part_of(const lc_site_list_t *list)
{
    return (lc_part_t){.ends = {{list->owner, LC_HELD, .sites = list->sites}, {list->asker, .array = LC_WANTED}},
                       .extent = {list->count}};
}

static int list_parts(gather_t *gather)
{
    for (int i = 0; i < gather->asking.count; i++) {
        lc_part_t part = part_of(&gather->asking.lists[i]);
        ptrdiff_t first = gather->asking.lists[i].sites - gather->asking.sites;
        part.ends[LC_WANTED].sites = gather->positions + first;
        part.phases = gather->phases ? gather->phases + 2 * first : NULL;
        COMM_TRY(lc_movement_add(&gather->field.movement, &part));
    }
    for (int i = 0; i < gather->asked.count; i++) {
        lc_part_t part = part_of(&gather->asked.lists[i]);
        COMM_TRY(lc_movement_add(&gather->field.movement, &part));
    }
    return COMM_OK;
}

int comm_declare_gather_sites(comm_grid_t *grid, const comm_gather_sites_options_t *options, void *from, void *to,
                              comm_request_t **forward, comm_request_t **back)
{
    LC_REQUIRE(NULL, __func__, grid);
    comm_t *comm = comm_grid_comm(grid);
    LC_ENTER(comm);
    gather_t gather = {.field = {.movement = {comm, __func__, "site gather", forward, back, .back_adds = true,
                                              .needs_two_arrays = true},
                                 .grid = grid}};
    int status = lc_grid_field_agree(&gather.field, read_gather(&gather, options, from, to));
    if (status == COMM_OK)
        status = lc_site_lists_exchange(comm, __func__, sort_list(&gather), &gather.asking, &gather.asked);
    if (status == COMM_OK)
        status = lc_movement_declare(&gather.field.movement, list_parts(&gather));
    lc_site_lists_free(&gather.asking);
    lc_site_lists_free(&gather.asked);
    free(gather.positions);
    free(gather.phases);
    lc_grid_field_free(&gather.field);
    return status;
}
