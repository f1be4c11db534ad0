#include "collective/algorithms/group.h"

enum { WINDOW = 32 }; /* partners at a time in a direct exchange */

bool lc_board_takes(const lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    return schedule->may_block && group->board && lc_board_suits(group->board, operation);
}

static void add_own_copy(lc_schedule_t *schedule, const lc_operation_t *operation, int me)
{
    lc_blocks_t from = lc_block_for(operation, me);
    lc_add_copy(schedule, lc_block_from(operation, me).base, from.base, from.unit);
}

void lc_plan_group(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    if (group->me < 0 || schedule->out_of_memory)
        return;
    if (group->count == 1)
        add_own_copy(schedule, operation, 0);
    else if (lc_board_takes(schedule, group, operation))
        lc_add_board(schedule, group->board, operation);
    else if (schedule->may_block && group->channel && lc_plan_native(schedule, group, operation))
        return;
    else if (operation->reducer)
        lc_plan_reducing(schedule, group, operation);
    else
        lc_plan_moving(schedule, group, operation);
}

static lc_subtree_t subtree(const lc_group_t *group, int root, int first, int64_t span)
{
    int end = first + span < group->count ? (int)(first + span) : group->count;
    return (lc_subtree_t){root >= first && root < end ? root : first, first, end};
}

void lc_find_tree(const lc_group_t *group, int root, lc_tree_t *tree)
{
    tree->parent = -1;
    tree->child_count = 0;
    tree->own = subtree(group, root, group->me, 1);
    for (int64_t span = 1; span < group->count && tree->parent < 0; span *= 2) {
        int sibling = tree->own.first ^ (int)span;
        lc_subtree_t joined = subtree(group, root, tree->own.first & ~(int)span, 2 * span);
        if (joined.member != group->me) {
            tree->parent = joined.member;
        } else if (sibling < group->count) {
            tree->children[tree->child_count++] = subtree(group, root, sibling, span);
            tree->own = joined;
        }
    }
}

void lc_add_exchange(lc_schedule_t *schedule, int to, lc_blocks_t send, int from, lc_blocks_t recv)
{
    lc_add_recv(schedule, from, recv.base, recv.unit);
    lc_add_send(schedule, to, send.base, send.unit);
    lc_add_wait(schedule);
}

/* The receives, then the sends, at distances `first` to `end` - 1. Empty blocks travel too, so that ends which
 * disagree about a size are told. */
static void add_window(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation, int first,
                       int end)
{
    int me = group->me;
    for (int distance = first; distance < end && lc_receives(operation, me); distance++) {
        int from = me - distance < 0 ? me - distance + group->count : me - distance;
        if (lc_sends(operation, from)) {
            lc_blocks_t block = lc_block_from(operation, from);
            lc_add_recv(schedule, lc_member_rank(group, from), block.base, block.unit);
        }
    }
    for (int distance = first; distance < end && lc_sends(operation, me); distance++) {
        int to = me + distance < group->count ? me + distance : me + distance - group->count;
        if (lc_receives(operation, to)) {
            lc_blocks_t block = lc_block_for(operation, to);
            lc_add_send(schedule, lc_member_rank(group, to), block.base, block.unit);
        }
    }
}

void lc_plan_direct(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    for (int first = 1; first < group->count; first += WINDOW) {
        add_window(schedule, group, operation, first, group->count - first < WINDOW ? group->count : first + WINDOW);
        if (first == 1 && !operation->reducer && lc_sends(operation, group->me) && lc_receives(operation, group->me))
            add_own_copy(schedule, operation, group->me);
        lc_add_wait(schedule);
    }
}
