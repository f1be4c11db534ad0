/* The algorithms for a collective within one group: ranks that are all equally near one another. Each function adds
 * this rank's steps to a schedule. */
#ifndef LC_COLLECTIVE_GROUP_H
#define LC_COLLECTIVE_GROUP_H

#include "collective/schedule/schedule.h"

enum {
    LC_FEW_MEMBERS = 8,       /* up to this many members send straight to one another */
    LC_SMALL_BLOCK = 8 << 10, /* larger blocks gain nothing from being relayed together */
    LC_LONG_ARRAY = 32 << 10  /* from this size on, the members of a reduction share the combining */
};

typedef struct {
    int count;
    int me;      /* -1 if this rank is not a member, and then nothing else is filled in */
    int *ranks;  /* by member; NULL if member i is rank i */
    int *firsts; /* member i leads the ranks at positions firsts[i] to firsts[i + 1] - 1 (see levels.h); or NULL */
    lc_shm_collective_t *shm; /* all members have one, or none has */
    comm_channel_t *channel;  /* for the backend's collectives; all members have one, or none has */
} lc_group_t;

static inline int lc_member_rank(const lc_group_t *group, int member)
{
    return group->ranks ? group->ranks[member] : member;
}

/* Chooses between shared memory, the backend's collective and messages. It adds nothing on a rank that is not a member.
 * Unless sizes are private or the kind is a reduce-scatter, a side's blocks must follow one another. The two sides must
 * not overlap, except where a member's own block already lies at its destination. */
void lc_build_group(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* Whether lc_build_group would run this operation through shared memory. */
bool lc_suits_shm(const lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* These are lc_build_group's other choices, for two members or more. lc_build_native returns false, on all members, if
 * the backend's collective may not be used. */
bool lc_build_native(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_build_moving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_build_reducing(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* A branch of the binomial tree over a group's members. */
typedef struct {
    int member;     /* at its top: the tree's root if that is in the branch, else `first` */
    int first, end; /* it consists of members `first` to `end` - 1 */
} lc_branch_t;

/* One member's neighbours in that tree. */
typedef struct {
    int parent; /* -1 at the root */
    lc_branch_t own;
    int child_count;
    lc_branch_t children[31]; /* the smallest first */
} lc_tree_t;

void lc_find_tree(const lc_group_t *group, int root, lc_tree_t *tree);

/* Adds a send, a receive and a wait for both. */
void lc_add_exchange(lc_schedule_t *schedule, int to, lc_blocks_t send, int from, lc_blocks_t recv);

/* Sends every block straight to its member. This member's own is copied, unless the operation is a reduction. */
void lc_build_direct(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

#endif
