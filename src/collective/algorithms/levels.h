/* How a communicator's ranks form hosts and racks.
 *
 * Ranks are given places, by rack, then host, then rank. A level is the group that this rank belongs to, or that its
 * leader does: the ranks of its host, the host leaders of its rack, the rack leaders. A group's leader is member 0, and
 * each member stands for a run of places. With one host, or one rank a host and no racks, the only level is everyone.
 */
#ifndef LC_LEVELS_H
#define LC_LEVELS_H

#include "collective/algorithms/group.h"

enum { LC_MAX_LEVELS = 3 };

typedef struct {
    int depth;
    lc_group_t groups[LC_MAX_LEVELS]; /* from the host up */
    lc_group_t everyone;              /* with a depth of 1, use groups[0] */
    lc_group_t host_leaders;          /* of all racks, if there are racks */
    int *rank_at, *place_of;          /* NULL with a depth of 1 */
    bool in_rank_order;               /* places are ranks */
    bool follow_tree;                 /* every host and rack is a subtree of the tree over ranks */
    int widest_host;
} lc_levels_t;

/* Local. False if memory ran out. Leaves boards and channels to the caller. */
bool lc_levels_find(const comm_t *comm, lc_levels_t *levels);
void lc_levels_free(lc_levels_t *levels);

/* The steps of an operation among all ranks, whose sides overlap only as lc_plan_group allows. */
void lc_plan(lc_schedule_t *schedule, const lc_levels_t *levels, const lc_operation_t *operation);

#endif
