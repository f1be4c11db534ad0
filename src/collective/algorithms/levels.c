/* Works out the groups that levels.h describes. Every rank does this for every communicator, so it must be cheap. It
 * therefore sorts hosts rather than ranks. A rank that leads no group keeps only the list of its own host's ranks,
 * unless positions differ from rank numbers, which takes tables over all ranks. */
#include "collective/algorithms/levels.h"

#include <stdlib.h>

typedef struct {
    int rack;   /* at first the value from rack_of; list_hosts replaces it by the rack's lowest rank */
    int leader; /* the host's lowest rank */
    int size;
    int first; /* the position of its first rank */
} host_ranks_t;

typedef struct {
    const comm_t *comm;
    /* The hosts, which list_hosts sorts by position. One more entry follows, whose `first` is the number of ranks. */
    host_ranks_t *hosts;
    int *index_of; /* for each host number in comm->hosts, that host's index in `hosts` */
    int count;
} host_table_t;

static int by_rack_and_leader(const void *one, const void *other)
{
    const host_ranks_t *a = one, *b = other;
    return a->rack != b->rack ? (a->rack > b->rack) - (a->rack < b->rack) : a->leader - b->leader;
}

static void sort_hosts(const host_table_t *machine)
{
    int sorted = 1;
    while (sorted < machine->count && by_rack_and_leader(&machine->hosts[sorted - 1], &machine->hosts[sorted]) < 0)
        sorted++;
    if (sorted < machine->count)
        qsort(machine->hosts, (size_t)machine->count, sizeof *machine->hosts, by_rack_and_leader);
}

/* Fills in machine->hosts and machine->index_of, and returns the number of racks. Racks are ordered by their lowest
 * ranks, and so are the hosts within each, so that rank 0 leads a group at every level. */
static int list_hosts(const host_table_t *machine, int (*rack_of)(const comm_t *, int))
{
    const comm_t *comm = machine->comm;
    host_ranks_t *hosts = machine->hosts;
    for (int rank = 0; rank < comm->size; rank++) {
        host_ranks_t *host = &hosts[comm->hosts[rank]];
        if (host->size++ == 0) {
            host->rack = rack_of(comm, rank);
            host->leader = rank;
        }
    }
    sort_hosts(machine);
    int racks = 0;
    for (int i = 0, label = 0, lowest = 0; i < machine->count; i++) {
        if (i == 0 || hosts[i].rack != label) {
            label = hosts[i].rack;
            lowest = hosts[i].leader;
            racks++;
        }
        hosts[i].rack = lowest;
    }
    sort_hosts(machine);
    for (int i = 0; i < machine->count; i++) {
        hosts[i + 1].first = hosts[i].first + hosts[i].size;
        machine->index_of[comm->hosts[hosts[i].leader]] = i;
    }
    return racks;
}

static int index_of_rank(const host_table_t *machine, int rank)
{
    return machine->index_of[machine->comm->hosts[rank]];
}

static bool begins_rack(const host_table_t *machine, int index)
{
    return index == machine->count || machine->hosts[index].rack == machine->hosts[index].leader;
}

/* Returns whether all hosts have the same number of ranks and that is a power of two. The last host may have fewer. If
 * `racks` is set, it checks the racks instead. */
static bool have_subtree_sizes(const host_table_t *machine, bool racks)
{
    int size = 0;
    for (int i = 1, first = 0; i <= machine->count; i++) {
        if (racks && !begins_rack(machine, i))
            continue;
        int this_size = machine->hosts[i].first - first;
        size = size ? size : this_size;
        if (this_size > size || (this_size < size && i < machine->count))
            return false;
        first = machine->hosts[i].first;
    }
    return (size & (size - 1)) == 0;
}

/* Fills in `rank_at`, `position_of` and `most_runs`, unless every rank's position is its number. Returns false if
 * memory ran out.
 *
 * The estimate of `most_runs` counts jumps, where two consecutive ranks lie on hosts that are not adjacent in the
 * sorted order. Each jump can begin a new run of ranks within a range of hosts. A step between adjacent hosts can begin
 * one only at the ends of the range, and `widest_host` is added to allow for those. */
static bool find_positions(const host_table_t *machine, lc_levels_t *levels)
{
    int size = machine->comm->size, jumps = 0;
    bool in_rank_order = true;
    for (int rank = 1; rank < size; rank++) {
        int step = index_of_rank(machine, rank) - index_of_rank(machine, rank - 1);
        in_rank_order &= step >= 0;
        jumps += abs(step) > 1;
    }
    if (in_rank_order)
        return true;
    levels->most_runs = jumps + levels->widest_host;
    levels->rank_at = malloc(2 * (size_t)size * sizeof(int));
    if (!levels->rank_at)
        return false;
    levels->position_of = levels->rank_at + size;
    for (int rank = size - 1; rank >= 0; rank--) {
        host_ranks_t *host = &machine->hosts[index_of_rank(machine, rank)];
        levels->position_of[rank] = host->first + --host->size;
        levels->rank_at[levels->position_of[rank]] = rank;
    }
    return true;
}

static bool allocate_group(lc_group_t *group, int count)
{
    *group = (lc_group_t){.ranks = calloc(2 * (size_t)count + 1, sizeof(int))};
    group->firsts = group->ranks ? group->ranks + count : NULL;
    return group->ranks != NULL;
}

static void add_member(const host_table_t *machine, lc_group_t *group, int rank, int first, int end)
{
    group->me = rank == machine->comm->rank ? group->count : group->me;
    group->ranks[group->count] = rank;
    group->firsts[group->count++] = first;
    group->firsts[group->count] = end;
}

static bool find_host_group(const host_table_t *machine, const host_ranks_t *host, lc_levels_t *levels)
{
    if (!allocate_group(&levels->groups[0], host[1].first - host->first))
        return false;
    for (int position = host->first; position < host[1].first; position++)
        add_member(machine, &levels->groups[0], levels->rank_at ? levels->rank_at[position] : position, position,
                   position + 1);
    return true;
}

/* Makes `group` the leaders of hosts `first` to `end` - 1 or, if `of_racks`, only those of them that lead a rack.
 * Returns false if memory ran out. */
static bool find_leaders(const host_table_t *machine, int first, int end, bool of_racks, lc_group_t *group)
{
    if (!allocate_group(group, end - first))
        return false;
    for (int i = first; i < end; i++)
        if (!of_racks || begins_rack(machine, i))
            add_member(machine, group, machine->hosts[i].leader, machine->hosts[i].first, machine->hosts[end].first);
    return true;
}

static bool find_levels(const host_table_t *machine, bool has_racks, lc_levels_t *levels)
{
    for (int i = 0; i < machine->count; i++)
        if (machine->hosts[i].size > levels->widest_host)
            levels->widest_host = machine->hosts[i].size;
    int own = index_of_rank(machine, machine->comm->rank);
    if (!find_positions(machine, levels) || !find_host_group(machine, &machine->hosts[own], levels))
        return false;
    levels->depth = has_racks ? 3 : 2;
    levels->are_subtrees =
        !levels->rank_at && have_subtree_sizes(machine, false) && (!has_racks || have_subtree_sizes(machine, true));
    if (levels->groups[0].me != 0)
        return true;
    if (!has_racks)
        return find_leaders(machine, 0, machine->count, false, &levels->groups[1]);

    int first = own, end = own + 1;
    while (!begins_rack(machine, first))
        first--;
    while (!begins_rack(machine, end))
        end++;
    return find_leaders(machine, first, end, false, &levels->groups[1]) &&
           find_leaders(machine, 0, machine->count, false, &levels->host_leaders) &&
           (first != own || find_leaders(machine, 0, machine->count, true, &levels->groups[2]));
}

bool lc_levels_find(const comm_t *comm, int (*rack_of)(const comm_t *, int), lc_levels_t *levels)
{
    lc_group_t everyone = {.count = comm->size, .me = comm->rank}, none = {.me = -1};
    *levels = (lc_levels_t){.depth = 1,
                            .groups = {everyone, none, none},
                            .everyone = everyone,
                            .host_leaders = none,
                            .are_subtrees = true,
                            .most_runs = 1};
    if (comm->host_count == 1)
        return true;
    size_t count = (size_t)comm->host_count;
    host_table_t machine = {comm, calloc(count + 1, sizeof(host_ranks_t)), calloc(count, sizeof(int)),
                            comm->host_count};
    bool found = machine.hosts && machine.index_of;
    if (found) {
        int racks = list_hosts(&machine, rack_of);
        bool has_racks = racks > 1 && racks < comm->host_count;
        found = (comm->host_count == comm->size && !has_racks) || find_levels(&machine, has_racks, levels);
    }
    free(machine.hosts);
    free(machine.index_of);
    return found;
}

void lc_levels_free(lc_levels_t *levels)
{
    for (int i = 0; i < LC_MAX_LEVELS; i++)
        free(levels->groups[i].ranks);
    free(levels->host_leaders.ranks);
    free(levels->rank_at);
}
