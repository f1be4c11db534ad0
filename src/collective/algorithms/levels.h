/* Describes how a communicator's ranks are grouped into hosts and racks.
 *
 * A rank's position is its index when all ranks are sorted by rack, then host, then rank number. So every host and
 * every rack is a range of positions. There are up to three levels of groups: the ranks of a host, the leaders of a
 * rack's hosts, and the leaders of the racks. A group's leader is its member 0. With one host, or with one rank a host
 * and no racks, there is a single level that holds all ranks. */
#ifndef LC_COLLECTIVE_LEVELS_H
#define LC_COLLECTIVE_LEVELS_H

#include "collective/algorithms/group.h"

enum { LC_MAX_LEVELS = 3 };

typedef struct {
    int depth; /* the number of levels */
    /* This rank's group at each level, from the host up. Above the host, the rank is a member only if it leads the
     * group below. */
    lc_group_t groups[LC_MAX_LEVELS];
    /* All ranks as one group, whatever their hosts. If `depth` is 1, use groups[0] instead, which may have shared
     * memory or a channel. */
    lc_group_t everyone;
    /* The leaders of all hosts, across racks. It is filled in only on those leaders, and only if there are racks. */
    lc_group_t host_leaders;
    /* The rank at each position, and the position of each rank. Both are NULL in the usual case that every rank's
     * position is its number. */
    int *rank_at, *position_of;
    /* Set if the ranks of every host and rack form one subtree of the reduction tree; see subtrees.h. */
    bool are_subtrees;
    /* An estimate of the most runs of consecutive rank numbers that the ranks of any range of hosts fall into. */
    int most_runs;
    int widest_host; /* the most ranks on any host, or 0 if `depth` is 1 */
} lc_levels_t;

/* Fills in `levels` from the communicator's rank, size and hosts, without involving other ranks. Returns false if
 * memory ran out. The groups' `shm` and `channel` are left for the caller to set. `rack_of` returns a rank's rack, and
 * is lc_rack_of except in tests. */
bool lc_levels_find(const comm_t *comm, int (*rack_of)(const comm_t *, int rank), lc_levels_t *levels);
void lc_levels_free(lc_levels_t *levels);

/* Adds the steps of an operation among all ranks. Its send and receive buffers may overlap only as lc_build_group
 * allows. */
void lc_build_collective(lc_schedule_t *schedule, const lc_levels_t *levels, const lc_operation_t *operation);

#endif
