/* The observer's own messages, which it neither counts nor records, and the alignment of clocks. */
#include "trace/observer.h"

enum { OBSERVER_TAG = 1, ROUND_TRIPS = 8 };

bool lc_has_child(const comm_t *root, int step)
{
    return (root->rank == 0 || step < (root->rank & -root->rank)) && step < root->size - root->rank;
}

int lc_parent_of(const comm_t *root)
{
    return root->rank & (root->rank - 1);
}

int lc_tree_pass(comm_t *root, const char *call, unsigned way, int peer, void *data, size_t bytes)
{
    lc_message_t message;
    lc_message_init(&message, root, way, peer, LC_SPACE_EXIT, OBSERVER_TAG, "statistics and recording");
    lc_message_start(&message, comm_contiguous(data, bytes));
    int status = lc_message_wait(&message, call);
    lc_message_destroy(&message);
    return status;
}

typedef struct {
    int64_t clock;  /* CLOCK_MONOTONIC */
    int64_t offset; /* from that to the common time */
} reading_t;

/* The parent reads its clock within each round trip, which bounds the difference of the two from both sides. */
static int ask_parent(comm_t *root, const char *call, int64_t *offset)
{
    int64_t least = INT64_MIN, most = INT64_MAX;
    reading_t parents = {0};
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        int64_t before = (int64_t)lc_now();
        COMM_TRY(lc_tree_pass(root, call, LC_SEND, lc_parent_of(root), &parents, sizeof parents));
        COMM_TRY(lc_tree_pass(root, call, LC_RECV, lc_parent_of(root), &parents, sizeof parents));
        int64_t after = (int64_t)lc_now();
        least = parents.clock - after > least ? parents.clock - after : least;
        most = parents.clock - before < most ? parents.clock - before : most;
    }
    bool is_one_clock = least <= 0 && most >= 0;
    *offset = parents.offset + (is_one_clock ? 0 : least + (most - least) / 2);
    return COMM_OK;
}

static int answer_child(comm_t *root, const char *call, int child, int64_t offset)
{
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        reading_t reading;
        COMM_TRY(lc_tree_pass(root, call, LC_RECV, child, &reading, sizeof reading));
        reading = (reading_t){(int64_t)lc_now(), offset};
        COMM_TRY(lc_tree_pass(root, call, LC_SEND, child, &reading, sizeof reading));
    }
    return COMM_OK;
}

int lc_align_clocks(lc_observer_t *observer, const char *call)
{
    comm_t *root = observer->root;
    int64_t origin = (int64_t)observer->origin, offset = -origin;
    if (root->rank != 0)
        COMM_TRY(ask_parent(root, call, &offset));
    LC_RECORD(observer, "c", NULL, (int64_t)lc_observer_now(observer), offset + origin);
    for (int step = 1 << 30; step; step /= 2)
        if (lc_has_child(root, step))
            COMM_TRY(answer_child(root, call, root->rank + step, offset));
    return COMM_OK;
}
