/* Reductions that always combine in the order of the balanced binary tree over rank numbers, so that the result has the
 * same bits however the ranks are grouped into hosts.
 *
 * A subtree of that tree is 2^k consecutive ranks from a multiple of 2^k, or fewer if it reaches the last rank. A host
 * reduces each of the largest subtrees among its ranks, and passes on the list of these partial results. For example,
 * ranks 48 to 95 give one result for 48 to 63 and one for 64 to 95. A rank that receives a list merges it with its own,
 * and combines subtrees that are siblings. A run of n consecutive ranks has at most 2 log2(n) such subtrees, so the
 * lists stay short. */
#ifndef LC_COLLECTIVE_SUBTREES_H
#define LC_COLLECTIVE_SUBTREES_H

#include "collective/algorithms/group.h"

typedef struct {
    int first, end; /* its leaves are `first` to `end` - 1 */
} lc_subtree_t;

/* The state of a reduction while its schedule is being built. It lists the partial results that this rank will hold
 * once the steps added so far have run. */
typedef struct {
    lc_schedule_t *schedule;
    const lc_reducer_t *reducer;
    size_t bytes; /* the size of one rank's array, and so of each partial result */
    /* The number of the tree's leaves. They are the communicator's ranks or, in a reduction within a group that has no
     * `firsts`, that group's members. */
    int leaves;
    const int *position_of; /* each leaf's position (see levels.h), or NULL if leaf i is at position i */
    char *result;           /* the array that gets the final result; it may hold partial results before that */

    int count;                    /* the number of partial results */
    const lc_subtree_t *subtrees; /* the subtree that each partial result covers, in ascending order */
    const char *arrays;           /* the partial results themselves, one after another */
} lc_partials_t;

/* Returns the starting state of a reduction in which this rank is leaf number `leaf` of `leaves`. Its only partial
 * result is the operation's send buffer. The receive buffer must be writable on every rank that will combine
 * results. */
lc_partials_t lc_partials_of(lc_schedule_t *schedule, const lc_operation_t *operation, int leaf, int leaves,
                             const int *position_of);

/* The three functions below add steps to the schedule. They add nothing on a rank that is not a member of the group. */

/* Reduces within a host, whose members must each hold one leaf, in ascending order. Afterwards member 0 holds the
 * partial results of the whole host. */
void lc_partials_reduce_host(lc_partials_t *partials, const lc_group_t *host);

/* Reduces within a group whose members each hold the partial results of the ranks that they lead. Afterwards member 0
 * holds the partial results of all those ranks. */
void lc_partials_reduce(lc_partials_t *partials, const lc_group_t *group);

/* Finishes the reduction in a group whose members together hold partial results for all the leaves. Afterwards every
 * member holds the final result. */
void lc_partials_allreduce(lc_partials_t *partials, const lc_group_t *group);

#endif
