/* Aligns the ranks' clocks for the timeline. Each rank measures its clock against its parent's in a tree, and adds the
 * parent's own offset from rank 0. */
#include "trace/observer.h"

enum { ROUND_TRIPS = 8 };

typedef struct {
    int64_t clock;  /* the parent's reading of CLOCK_MONOTONIC */
    int64_t offset; /* adding this to `clock` gives the time since the `origin` of rank 0's observer */
} reading_t;

/* Sets *offset to what must be added to this rank's clock to get the time since rank 0's `origin`. It makes several
 * round trips to `parent`, which reads its own clock during each. That gives a lower and an upper bound on the
 * difference between the two clocks, and the midpoint is used. If the bounds allow a difference of 0, the two are taken
 * to be the same clock, as they are on one host. */
static int ask_parent(comm_t *root, const char *call, int parent, int64_t *offset)
{
    int64_t least = INT64_MIN, most = INT64_MAX;
    reading_t reply = {0};
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        int64_t before = (int64_t)lc_now();
        COMM_TRY(lc_observer_transfer(root, call, LC_SEND, parent, &reply, sizeof reply));
        COMM_TRY(lc_observer_transfer(root, call, LC_RECV, parent, &reply, sizeof reply));
        int64_t after = (int64_t)lc_now();
        least = reply.clock - after > least ? reply.clock - after : least;
        most = reply.clock - before < most ? reply.clock - before : most;
    }
    bool is_one_clock = least <= 0 && most >= 0;
    *offset = reply.offset + (is_one_clock ? 0 : least + (most - least) / 2);
    return COMM_OK;
}

static int answer_child(comm_t *root, const char *call, int child, int64_t offset)
{
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        reading_t reading;
        COMM_TRY(lc_observer_transfer(root, call, LC_RECV, child, &reading, sizeof reading));
        reading = (reading_t){(int64_t)lc_now(), offset};
        COMM_TRY(lc_observer_transfer(root, call, LC_SEND, child, &reading, sizeof reading));
    }
    return COMM_OK;
}

int lc_align_clocks(lc_observer_t *observer, const char *call)
{
    comm_t *root = observer->root;
    lc_tree_t tree = lc_rank_tree(root, 0);
    int64_t origin = (int64_t)observer->origin, offset = -origin;
    if (tree.parent >= 0)
        COMM_TRY(ask_parent(root, call, tree.parent, &offset));
    LC_RECORD(observer, "c", NULL, (int64_t)lc_observer_now(observer), offset + origin);
    for (int i = tree.child_count - 1; i >= 0; i--)
        COMM_TRY(answer_child(root, call, tree.children[i].member, offset));
    return COMM_OK;
}
