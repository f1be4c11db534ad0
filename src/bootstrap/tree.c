#include "bootstrap/tree.h"

#include "bootstrap/setup.h"

#include <string.h>

/* Finds this rank's parent and children in the tree of broadcasts. Before the hosts are known, each rank counts as a
 * host. */
static lc_tree_node_t find_node(const comm_t *comm)
{
    lc_tree_node_t node = {COMM_NO_RANK, {COMM_NO_RANK, COMM_NO_RANK, COMM_NO_RANK, COMM_NO_RANK}};
    int own_host = comm->hosts ? comm->hosts[comm->rank] : comm->rank, own_member = comm->host_rank;
    for (int rank = 0, hosts_met = 0, members_met = 0; rank < comm->size; rank++) {
        int host = comm->hosts ? comm->hosts[rank] : rank;
        bool both_lead = host == hosts_met && own_member == 0;
        hosts_met += host == hosts_met;
        if (host != own_host && !both_lead)
            continue;
        int own = host == own_host ? own_member : own_host, other = host == own_host ? members_met++ : host;
        if (own && other == (own - 1) / 2)
            node.parent = rank;
        else if (other && own == (other - 1) / 2)
            node.children[2 * (host == own_host) + other % 2] = rank;
    }
    return node;
}

int lc_tree_pass_down(comm_t *comm, const char *call, const lc_tree_node_t *node, void *data, size_t bytes)
{
    if (node->parent != COMM_NO_RANK)
        COMM_TRY(lc_setup_move(comm, call, LC_RECV, node->parent, data, bytes));
    lc_setup_message_t sends[LC_MOST_SETUP_MESSAGES];
    int count = 0;
    for (int i = 0; i < LC_MOST_SETUP_MESSAGES; i++)
        if (node->children[i] != COMM_NO_RANK)
            sends[count++] = (lc_setup_message_t){LC_SEND, node->children[i], comm_contiguous(data, bytes)};
    return lc_setup_run(comm, call, LC_SPACE_SETUP, sends, count);
}

static int broadcast_from_rank_0(comm_t *comm, const char *call, void *data, size_t bytes)
{
    lc_tree_node_t node = find_node(comm);
    return lc_tree_pass_down(comm, call, &node, data, bytes);
}

static int subtree_size_of(const comm_t *comm, int rank)
{
    int lowest_bit = rank & -rank;
    return rank && lowest_bit < comm->size - rank ? lowest_bit : comm->size - rank;
}

int lc_subtree_size(const comm_t *comm)
{
    return subtree_size_of(comm, comm->rank);
}

static int binomial_parent(const comm_t *comm)
{
    return comm->rank & (comm->rank - 1);
}

/* Describes an array of records, one for each rank. `own` points to this rank's record, and those of higher ranks
 * follow it with no gaps. A record has sizes[rank] bytes or, if `sizes` is NULL, `bytes` bytes. */
typedef struct {
    char *own;
    const size_t *sizes;
    size_t bytes;
} records_t;

static size_t bytes_between(const records_t *row, int first_rank, int end_rank)
{
    size_t bytes = (size_t)(end_rank - first_rank) * row->bytes;
    for (int rank = first_rank; row->sizes && rank < end_rank; rank++)
        bytes += row->sizes[rank];
    return bytes;
}

/* Sends or receives the records of the subtree whose root is rank `top`. If `top` is this rank, the other end is its
 * parent. Otherwise `top` is one of its children, and is the other end. */
static int move_subtree(comm_t *comm, const char *call, const records_t *row, unsigned direction, int top)
{
    return lc_setup_move(comm, call, direction, top == comm->rank ? binomial_parent(comm) : top,
                         row->own + bytes_between(row, comm->rank, top),
                         bytes_between(row, top, top + subtree_size_of(comm, top)));
}

static int gather(comm_t *comm, const char *call, const records_t *row)
{
    for (int64_t step = 1; step < lc_subtree_size(comm); step *= 2)
        COMM_TRY(move_subtree(comm, call, row, LC_RECV, comm->rank + (int)step));
    return comm->rank ? move_subtree(comm, call, row, LC_SEND, comm->rank) : COMM_OK;
}

int lc_tree_gather(comm_t *comm, const char *call, void *records, size_t bytes)
{
    return gather(comm, call, &(records_t){records, NULL, bytes});
}

int lc_tree_scatter(comm_t *comm, const char *call, void *records, size_t bytes)
{
    records_t row = {records, NULL, bytes};
    if (comm->rank)
        COMM_TRY(move_subtree(comm, call, &row, LC_RECV, comm->rank));
    for (int step = 1 << 30; step; step /= 2)
        if (step < lc_subtree_size(comm))
            COMM_TRY(move_subtree(comm, call, &row, LC_SEND, comm->rank + step));
    return COMM_OK;
}

static int gather_everywhere(comm_t *comm, const char *call, char *all, records_t row)
{
    row.own = all + bytes_between(&row, 0, comm->rank);
    COMM_TRY(gather(comm, call, &row));
    return broadcast_from_rank_0(comm, call, all, bytes_between(&row, 0, comm->size));
}

int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes)
{
    memmove((char *)all + (size_t)comm->rank * bytes, mine, bytes);
    return gather_everywhere(comm, call, all, (records_t){.bytes = bytes});
}

int lc_gather_varied(comm_t *comm, const char *call, void *all, const size_t *sizes)
{
    return gather_everywhere(comm, call, all, (records_t){.sizes = sizes});
}

int lc_fold_all(comm_t *comm, const char *call, void *record, void *scratch, size_t bytes,
                void (*merge)(void *into, const void *from))
{
    for (int64_t step = 1; step < lc_subtree_size(comm); step *= 2) {
        COMM_TRY(lc_setup_move(comm, call, LC_RECV, comm->rank + (int)step, scratch, bytes));
        merge(record, scratch);
    }
    if (comm->rank)
        COMM_TRY(lc_setup_move(comm, call, LC_SEND, binomial_parent(comm), record, bytes));
    return broadcast_from_rank_0(comm, call, record, bytes);
}
