/* Steps for an operation among a group of ranks that are treated alike. */
#ifndef LC_GROUP_H
#define LC_GROUP_H

#include "collective/schedule/schedule.h"

enum {
    LC_FEW_MEMBERS = 8,      /* up to so many send straight to one another */
    LC_SMALL_BLOCK = 8 << 10 /* larger blocks gain nothing from being relayed in bundles */
};

typedef struct {
    int count;
    int me;                  /* -1 if this rank is no member */
    int *ranks;              /* by member; NULL if they are the same */
    int *firsts;             /* by member, and one more: the first place that it stands for; see levels.h */
    lc_board_t *board;       /* on all members or none, */
    comm_channel_t *channel; /* and likewise */
} lc_group_t;

static inline int lc_member_rank(const lc_group_t *group, int member)
{
    return group->ranks ? group->ranks[member] : member;
}

/* Chooses the board, the backend's collective or messages. Adds nothing on a rank that is no member. A side whose
 * sizes all know has its blocks in a row, except in a reduce-scatter. Sides don't overlap, unless a block is to stay
 * where it is. */
void lc_plan_group(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

bool lc_board_takes(const lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* The rest serves lc_plan_group, for two members or more. */

/* False, on all members, if the backend's collective may not be used. */
bool lc_plan_native(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_plan_moving(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);
void lc_plan_reducing(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

/* A member's links in the balanced tree over members. Each subtree is held by the root if it is in it, else by its
 * first member. */
typedef struct {
    int member;     /* the holder of */
    int first, end; /* these members */
} lc_subtree_t;

typedef struct {
    int parent; /* -1 at the root */
    lc_subtree_t own;
    int child_count;
    lc_subtree_t children[31]; /* the smallest first */
} lc_tree_t;

void lc_find_tree(const lc_group_t *group, int root, lc_tree_t *tree);

/* A receive, a send and their wait. */
void lc_add_exchange(lc_schedule_t *schedule, int to, lc_blocks_t send, int from, lc_blocks_t recv);

/* Every block to its member in one hop; this member's own is copied, unless the operation is a reduction. */
void lc_plan_direct(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation);

#endif
