#include "collective/algorithms/group.h"

enum {
    MOST_PARTNERS = 32,   /* lc_build_direct has messages in flight to and from this many members at a time */
    EAGER_BYTES = 1 << 10 /* any transport sends this much without waiting for the receive */
};

bool lc_suits_shm(const lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    return schedule->may_block && group->shm && lc_shm_collective_suits(group->shm, operation);
}

static void add_own_copy(lc_schedule_t *schedule, const lc_operation_t *operation, int me)
{
    lc_blocks_t from = lc_block_for(operation, me);
    lc_add_copy(schedule, lc_block_from(operation, me).base, from.base, from.unit);
}

void lc_build_group(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    if (group->me < 0 || schedule->out_of_memory)
        return;
    if (group->count == 1)
        add_own_copy(schedule, operation, 0);
    else if (lc_suits_shm(schedule, group, operation))
        lc_add_shm(schedule, group->shm, operation);
    else if (schedule->may_block && !schedule->packed && group->channel && lc_build_native(schedule, group, operation))
        return;
    else if (operation->reducer)
        lc_build_reducing(schedule, group, operation);
    else
        lc_build_moving(schedule, group, operation);
}

static lc_branch_t branch(const lc_group_t *group, int root, int first, int64_t span)
{
    int end = first + span < group->count ? (int)(first + span) : group->count;
    return (lc_branch_t){root >= first && root < end ? root : first, first, end};
}

void lc_find_tree(const lc_group_t *group, int root, lc_tree_t *tree)
{
    tree->parent = -1;
    tree->child_count = 0;
    tree->own = branch(group, root, group->me, 1);
    for (int64_t span = 1; span < group->count && tree->parent < 0; span *= 2) {
        int sibling = tree->own.first ^ (int)span;
        lc_branch_t joined = branch(group, root, tree->own.first & ~(int)span, 2 * span);
        if (joined.member != group->me) {
            tree->parent = joined.member;
        } else if (sibling < group->count) {
            tree->children[tree->child_count++] = branch(group, root, sibling, span);
            tree->own = joined;
        }
    }
}

/* A short send is started before the receive, so that the receive is posted while the message travels. */
void lc_add_exchange(lc_schedule_t *schedule, int to, lc_blocks_t send, int from, lc_blocks_t recv)
{
    bool sends_first = send.unit <= EAGER_BYTES;
    if (sends_first)
        lc_add_send(schedule, to, send.base, send.unit);
    lc_add_recv(schedule, from, recv.base, recv.unit);
    if (!sends_first)
        lc_add_send(schedule, to, send.base, send.unit);
    lc_add_wait(schedule);
}

/* Adds one batch of lc_build_direct's messages. For each distance d from `first` to `end` - 1, this member receives
 * from member me - d and sends to member me + d, modulo the group's size. All the receives come first. Empty blocks are
 * sent too, so that a sender and a receiver that disagree about a size find out. */
static void add_partners(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation, int first,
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

void lc_build_direct(lc_schedule_t *schedule, const lc_group_t *group, const lc_operation_t *operation)
{
    for (int first = 1; first < group->count; first += MOST_PARTNERS) {
        add_partners(schedule, group, operation, first,
                     group->count - first < MOST_PARTNERS ? group->count : first + MOST_PARTNERS);
        if (first == 1 && !operation->reducer && lc_sends(operation, group->me) && lc_receives(operation, group->me))
            add_own_copy(schedule, operation, group->me);
        lc_add_wait(schedule);
    }
}
