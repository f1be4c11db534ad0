#include "collective/algorithms/levels.h"

#include <stdlib.h>

typedef struct {
    int rack, host, rank;
} address_t;

typedef enum { BY_RANK, BY_HOST, BY_RACK, BY_JOB } unit_t;

static int compare(int a, int b)
{
    return (a > b) - (a < b);
}

static int by_address(const void *one, const void *other)
{
    const address_t *a = one;
    const address_t *b = other;
    if (a->rack != b->rack)
        return compare(a->rack, b->rack);
    return a->host != b->host ? compare(a->host, b->host) : compare(a->rank, b->rank);
}

/* Sorts the ranks. Racks are renumbered by their lowest ranks first, so that rank 0 leads every level above it. */
static void sort_addresses(const comm_t *comm, address_t *addresses)
{
    size_t count = (size_t)comm->size;
    for (int rank = 0; rank < comm->size; rank++)
        addresses[rank] = (address_t){lc_rack_of(comm, rank), comm->hosts[rank], rank};
    qsort(addresses, count, sizeof *addresses, by_address);
    address_t leader = addresses[0];
    for (size_t i = 0; i < count; i++) {
        if (addresses[i].rack != leader.rack)
            leader = addresses[i];
        addresses[i].rack = leader.rank;
    }
    qsort(addresses, count, sizeof *addresses, by_address);
}

static bool begins(const address_t *addresses, int place, unit_t unit)
{
    if (place == 0 || unit == BY_RANK)
        return true;
    const address_t *here = &addresses[place];
    return unit != BY_JOB && (unit == BY_HOST ? here[0].host != here[-1].host : here[0].rack != here[-1].rack);
}

static int count_units(const address_t *addresses, int first, int end, unit_t unit)
{
    int count = 1;
    for (int place = first + 1; place < end; place++)
        count += begins(addresses, place, unit);
    return count;
}

/* The leaders of each `unit` within the `scope` around this rank's place. */
static bool find_group(const comm_t *comm, const address_t *addresses, int own_place, unit_t unit, unit_t scope,
                       lc_group_t *group)
{
    int first = own_place;
    int end = own_place + 1;
    while (!begins(addresses, first, scope))
        first--;
    while (end < comm->size && !begins(addresses, end, scope))
        end++;
    size_t count = (size_t)count_units(addresses, first, end, unit);
    *group = (lc_group_t){.me = -1, .ranks = calloc(2 * count + 1, sizeof(int))};
    if (!group->ranks)
        return false;
    group->firsts = group->ranks + count;
    for (int place = first; place < end; place++) {
        if (!begins(addresses, place, unit))
            continue;
        group->me = place == own_place ? group->count : group->me;
        group->ranks[group->count] = addresses[place].rank;
        group->firsts[group->count++] = place;
    }
    group->firsts[group->count] = end;
    return true;
}

/* Whether all units have one size, a power of two, but for a smaller last one. */
static bool are_subtrees(const address_t *addresses, int count, unit_t unit)
{
    int size = 1;
    while (size < count && !begins(addresses, size, unit))
        size++;
    for (int place = size; place < count; place++)
        if (begins(addresses, place, unit) != (place % size == 0))
            return false;
    return (size & (size - 1)) == 0;
}

static bool find_levels(const comm_t *comm, const address_t *addresses, bool has_racks, lc_levels_t *levels)
{
    levels->rank_at = calloc(2 * (size_t)comm->size, sizeof(int));
    if (!levels->rank_at)
        return false;
    levels->place_of = levels->rank_at + comm->size;
    for (int place = 0, on_host = 0; place < comm->size; place++) {
        levels->rank_at[place] = addresses[place].rank;
        levels->place_of[addresses[place].rank] = place;
        levels->in_rank_order &= addresses[place].rank == place;
        on_host = begins(addresses, place, BY_HOST) ? 1 : on_host + 1;
        levels->widest_host = on_host > levels->widest_host ? on_host : levels->widest_host;
    }
    levels->follow_tree = levels->in_rank_order && are_subtrees(addresses, comm->size, BY_HOST) &&
                          (!has_racks || are_subtrees(addresses, comm->size, BY_RACK));

    int place = levels->place_of[comm->rank];
    levels->depth = has_racks ? 3 : 2;
    return find_group(comm, addresses, place, BY_RANK, BY_HOST, &levels->groups[0]) &&
           find_group(comm, addresses, place, BY_HOST, has_racks ? BY_RACK : BY_JOB, &levels->groups[1]) &&
           (!has_racks || find_group(comm, addresses, place, BY_RACK, BY_JOB, &levels->groups[2])) &&
           (!has_racks || find_group(comm, addresses, place, BY_HOST, BY_JOB, &levels->host_leaders));
}

bool lc_levels_find(const comm_t *comm, lc_levels_t *levels)
{
    lc_group_t everyone = {.count = comm->size, .me = comm->rank};
    *levels = (lc_levels_t){
        .depth = 1, .groups = {everyone}, .everyone = everyone, .in_rank_order = true, .follow_tree = true};
    if (comm->host_count == 1)
        return true;
    address_t *addresses = calloc((size_t)comm->size, sizeof *addresses);
    if (!addresses)
        return false;
    sort_addresses(comm, addresses);
    int racks = count_units(addresses, 0, comm->size, BY_RACK);
    bool has_racks = racks > 1 && racks < comm->host_count;
    bool found = (comm->host_count == comm->size && !has_racks) || find_levels(comm, addresses, has_racks, levels);
    free(addresses);
    return found;
}

void lc_levels_free(lc_levels_t *levels)
{
    for (int i = 0; i < LC_MAX_LEVELS; i++)
        free(levels->groups[i].ranks);
    free(levels->host_leaders.ranks);
    free(levels->rank_at);
}
