/* How a communicator's ranks form hosts and racks.
 *
 * Sorting the ranks by rack, then host, then rank gives each a position, so that every host and rack is a range of
 * positions. There are up to three levels of groups: the ranks of a host, the leaders of a rack's hosts, and the
 * leaders of the racks. A group's leader is its member 0. With one host, or with one rank a host and no racks, there is
 * a single level that holds all ranks. */
#ifndef LC_COLLECTIVE_LEVELS_H
#define LC_COLLECTIVE_LEVELS_H

#include "collective/algorithms/group.h"

enum { LC_MAX_LEVELS = 3 };

typedef struct {
    int depth;
    lc_group_t groups[LC_MAX_LEVELS]; /* this rank's, from the host up */
    lc_group_t everyone;              /* ignores hosts; with a depth of 1, use groups[0] instead */
    lc_group_t host_leaders;          /* those of all racks; its count is 0 unless there are racks */
    int *rank_at, *position_of;       /* NULL if every rank's position is its number, as is usual */
    bool are_subtrees;                /* every host and rack is one subtree of the reduction tree; see subtrees.h */
    int most_runs;                    /* about how many runs of consecutive ranks a range of hosts can hold */
    int widest_host;
} lc_levels_t;

/* Local. It reads the communicator's rank, size and hosts, and returns false if memory ran out. The caller gives the
 * groups their shared memory and channels. `rack_of` is lc_rack_of, except in tests. */
bool lc_levels_find(const comm_t *comm, int (*rack_of)(const comm_t *, int rank), lc_levels_t *levels);
void lc_levels_free(lc_levels_t *levels);

/* Adds the steps of an operation among all ranks. Its sides may overlap only as lc_build_group allows. */
void lc_build_collective(lc_schedule_t *schedule, const lc_levels_t *levels, const lc_operation_t *operation);

#endif
