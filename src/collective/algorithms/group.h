/* The algorithms for a collective within one group. A group is a set of ranks that are treated as equally near one
 * another, such as those of a host; they are its members. The lc_build and lc_add functions add this rank's steps to a
 * schedule. */
#ifndef LC_COLLECTIVE_GROUP_H
#define LC_COLLECTIVE_GROUP_H

#include "collective/schedule/schedule.h"

enum {
    LC_FEW_MEMBERS = 8,       /* in a group up to this size, blocks go straight to their members, with no relaying */
    LC_SMALL_BLOCK = 8 << 10, /* blocks above this size gain nothing from being bundled and relayed */
    LC_LONG_ARRAY = 32 << 10  /* from this many bytes on, each member of a reduction combines a part of the array */
};

typedef struct {
    int count;
    /* This rank's index among the members. If it is not a member, this is -1 and the other fields are not filled in. */
    int me;
    /* Each member's rank in the communicator, or NULL if member i is rank i. */
    int *ranks;
    /* Member i acts for, or leads, the ranks at positions firsts[i] to firsts[i + 1] - 1; levels.h defines positions.
     * If this is NULL, each member acts only for itself. */
    int *firsts;
    /* The state for collectives in shared memory. It is NULL on all members or on none. */
    lc_shm_collective_t *shm;
    /* The channel for the backend's collectives. It is NULL on all members or on none. */
    comm_channel_t *channel;
} lc_group_t;

static inline int lc_member_rank(const lc_group_t *group, int member)
{
    return group->ranks ? group->ranks[member] : member;
}

/* Adds the steps of an operation within the group, choosing between shared memory, the backend's collective and
 * messages. It adds nothing on a rank that is not a member.
 *
 * The blocks of each buffer must follow one another without gaps, except in a gatherv, scatterv, alltoallv or
 * reduce-scatter. The send and receive buffers must not overlap, except that a member's own block may already lie at
 * its destination. */
void lc_build_group(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* Returns whether lc_build_group would run this operation through shared memory. */
bool lc_suits_shm(const lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* lc_build_group calls these for a group of two or more, where shared memory doesn't suit. lc_build_native adds the
 * backend's collective, or returns false on all members if that may not be used. The other two use messages:
 * lc_build_reducing for reductions, and lc_build_moving for all other kinds. */
bool lc_build_native(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_build_moving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_build_reducing(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* A branch of the binomial tree over a group's members. */
typedef struct {
    int member;     /* the member at the top of the branch: the tree's root if that is in the branch, else `first` */
    int first, end; /* the branch consists of members `first` to `end` - 1 */
} lc_branch_t;

/* One member's parent and children in the binomial tree over a group's members. */
typedef struct {
    int parent;      /* -1 at the root */
    lc_branch_t own; /* the branch that has this member at its top */
    int child_count;
    lc_branch_t children[31]; /* the children's branches, the smallest first */
} lc_tree_t;

void lc_find_tree(const lc_group_t *group, int root, lc_tree_t *tree);

/* Adds a send, a receive and a wait for both. */
void lc_add_exchange(lc_schedule_t *schedule, int to, lc_blocks_t send, int from, lc_blocks_t recv);

/* Adds steps that send every block straight to the member that it is for. This member's block for itself is copied
 * locally, except in a reduction, where it is left in the send buffer. */
void lc_build_direct(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

#endif
