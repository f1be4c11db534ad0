/* Counts and records blocking collectives.
 *
 * A collective on the family's first communicator is recorded as SimGrid's action of the same name. SimGrid's format
 * has no other communicator, so a collective on a split or a team is recorded as messages, and so is any send-receive.
 * A reduce, allreduce, barrier or broadcast becomes the messages of a binomial tree, and the other kinds become one
 * message for each block. These patterns don't depend on the algorithm that really ran, since shared memory and MPI's
 * own collectives have no messages that could be recorded. */
#include "core/shared.h"
#include "trace/observer.h"
#include "trace/ranges.h"

typedef struct {
    comm_t *comm;
    const comm_collective_t *what;
    size_t element_bytes;
} collective_t;

static size_t block_bytes(const collective_t *self)
{
    return self->what->kind == COMM_BARRIER ? 0 : self->what->count * self->element_bytes;
}

static bool is_root(const collective_t *self)
{
    return self->comm->rank == self->what->root;
}

static bool scatters(comm_collective_kind_t kind)
{
    return kind == COMM_SCATTER || kind == COMM_SCATTERV;
}

static bool gathers(comm_collective_kind_t kind)
{
    return kind == COMM_GATHER || kind == COMM_GATHERV;
}

static size_t bytes_to(const collective_t *self, int rank)
{
    const comm_collective_t *what = self->what;
    if (what->kind == COMM_SCATTERV || what->kind == COMM_ALLTOALLV ||
        (what->kind == COMM_REDUCE_SCATTER && what->send_counts))
        return what->send_counts[rank] * self->element_bytes;
    return block_bytes(self);
}

static size_t bytes_from(const collective_t *self, int rank)
{
    const comm_collective_t *what = self->what;
    if (what->kind == COMM_GATHERV || what->kind == COMM_ALLGATHERV || what->kind == COMM_ALLTOALLV)
        return what->recv_counts[rank] * self->element_bytes;
    if (what->kind == COMM_SENDRECV)
        return what->recv_count * self->element_bytes;
    return what->kind == COMM_REDUCE_SCATTER ? bytes_to(self, self->comm->rank) : block_bytes(self);
}

static size_t sum_of(const collective_t *self, size_t (*bytes)(const collective_t *, int))
{
    size_t sum = 0;
    for (int rank = 0; rank < self->comm->size; rank++)
        sum += bytes(self, rank);
    return sum;
}

static void put_each(lc_lines_t *lines, const collective_t *self, size_t (*bytes)(const collective_t *, int))
{
    for (int rank = 0; rank < self->comm->size; rank++)
        lc_lines_put_number(lines, bytes ? (int64_t)bytes(self, rank) : 0);
}

/* SimGrid's action for each kind of collective. Each letter of `arguments` stands for something to write: b is the
 * bytes of a block, 0 is a flop count of zero, and r is the root. t and f are lists of the bytes sent to and received
 * from each rank, and T and F are the sums of those lists. */
static const struct {
    const char *name, *arguments;
} actions[] = {[COMM_BARRIER] = {"barrier", ""},
               [COMM_BROADCAST] = {"bcast", "br"},
               [COMM_GATHER] = {"gather", "bbr"},
               [COMM_SCATTER] = {"scatter", "bbr"},
               [COMM_ALLGATHER] = {"allgather", "bb"},
               [COMM_ALLTOALL] = {"alltoall", "bb"},
               [COMM_GATHERV] = {"gatherv", "bfr"},
               [COMM_SCATTERV] = {"scatterv", "tbr"},
               [COMM_ALLGATHERV] = {"allgatherv", "bf"},
               [COMM_ALLTOALLV] = {"alltoallv", "TtFf"},
               [COMM_REDUCE] = {"reduce", "b0r"},
               [COMM_ALLREDUCE] = {"allreduce", "b0"},
               [COMM_REDUCE_SCATTER] = {"reducescatter", "t0"}};

static void record_action(const collective_t *self)
{
    comm_collective_kind_t kind = self->what->kind;
    bool has_counts = is_root(self) || !(gathers(kind) || scatters(kind));
    lc_lines_t *lines = lc_record_action(self->comm->observer, actions[kind].name);
    for (const char *letter = actions[kind].arguments; *letter; letter++) {
        if (*letter == 't' || *letter == 'f')
            put_each(lines, self, !has_counts ? NULL : *letter == 't' ? bytes_to : bytes_from);
        else if (*letter == 'T' || *letter == 'F')
            lc_lines_put_number(lines, (int64_t)sum_of(self, *letter == 'T' ? bytes_to : bytes_from));
        else
            lc_lines_put_number(lines, *letter == 'b'   ? (int64_t)block_bytes(self)
                                       : *letter == 'r' ? self->what->root
                                                        : 0);
    }
    lc_lines_end_line(lines);
}

enum { POST = 1, AWAIT = 2 };

static void record_message(const collective_t *self, int steps, bool is_send, int rank, size_t bytes)
{
    lc_observer_t *observer = self->comm->observer;
    int tag = lc_derived_tag(self->comm, UINT64_MAX, self->what->kind == COMM_SENDRECV);
    lc_record_end_t end = {is_send, lc_global_rank(self->comm, rank), tag, bytes};
    if (steps & POST)
        lc_record_post(observer, &end, observer->entered + 1);
    if (steps & AWAIT)
        lc_record_wait(observer, &end);
    if (steps & AWAIT && !is_send)
        lc_record_arrival(observer, &end, observer->latest + 1);
}

static void record_tree(const collective_t *self, int root, bool upwards)
{
    lc_tree_t tree = lc_rank_tree(self->comm, root);
    if (tree.parent >= 0 && !upwards)
        record_message(self, POST | AWAIT, false, tree.parent, block_bytes(self));
    for (int i = 0; i < tree.child_count; i++)
        record_message(self, POST | AWAIT, !upwards, tree.children[upwards ? i : tree.child_count - 1 - i].member,
                       block_bytes(self));
    if (tree.parent >= 0 && upwards)
        record_message(self, POST | AWAIT, true, tree.parent, block_bytes(self));
}

static void record_blocks(const collective_t *self, int step)
{
    const comm_collective_t *what = self->what;
    if (what->kind == COMM_SENDRECV) {
        if (what->from != COMM_NO_RANK)
            record_message(self, step, false, what->from, bytes_from(self, 0));
        if (what->to != COMM_NO_RANK)
            record_message(self, step, true, what->to, block_bytes(self));
    } else if ((gathers(what->kind) || scatters(what->kind)) && !is_root(self)) {
        record_message(self, step, gathers(what->kind), what->root, block_bytes(self));
    } else {
        for (int rank = 0; rank < self->comm->size; rank++) {
            if (rank != self->comm->rank && !scatters(what->kind))
                record_message(self, step, false, rank, bytes_from(self, rank));
            if (rank != self->comm->rank && !gathers(what->kind))
                record_message(self, step, true, rank, bytes_to(self, rank));
        }
    }
}

static void record(const collective_t *self)
{
    comm_collective_kind_t kind = self->what->kind;
    if (self->comm == self->comm->observer->root && kind != COMM_SENDRECV) {
        record_action(self);
    } else if (kind == COMM_BROADCAST || kind == COMM_REDUCE) {
        record_tree(self, self->what->root, kind == COMM_REDUCE);
    } else if (kind == COMM_BARRIER || kind == COMM_ALLREDUCE) {
        record_tree(self, 0, true);
        record_tree(self, 0, false);
    } else {
        record_blocks(self, POST);
        record_blocks(self, AWAIT);
    }
}

static size_t own_bytes(const collective_t *self)
{
    comm_collective_kind_t kind = self->what->kind;
    bool has_blocks = kind == COMM_ALLTOALL || kind == COMM_ALLTOALLV || kind == COMM_REDUCE_SCATTER ||
                      (scatters(kind) && is_root(self));
    return has_blocks ? sum_of(self, bytes_to) : block_bytes(self);
}

static comm_route_kind_t slowest_route(const comm_t *comm)
{
    if (comm->size == 1)
        return COMM_ROUTE_SELF;
    bool shares = comm->host_count == 1 && lc_shares_memory(comm, comm->rank);
    return shares ? COMM_ROUTE_SHM : COMM_ROUTE_BACKEND;
}

void lc_observe_collective_begin(lc_observer_t *observer, const char *name)
{
    if (observer->depth++ == 0) {
        lc_range_push("", name);
        lc_call_begins(observer, LC_BLOCK);
    }
}

int lc_observe_collective_end(comm_t *comm, const char *name, const comm_collective_t *what, size_t element_bytes,
                              int status)
{
    lc_observer_t *observer = comm->observer;
    collective_t self = {comm, what, element_bytes};
    uint64_t waiting = lc_call_time(observer) - observer->entered;
    lc_counter_t *counter = lc_counter_of(observer, COMM_COUNTER_COLLECTIVE, name);
    if (status == COMM_OK) {
        lc_count(counter, own_bytes(&self), 0, 0); /* lc_call_ends adds the time */
        lc_count(lc_route_counter(observer, slowest_route(comm), LC_ROUTE_COLLECTIVE), own_bytes(&self), waiting, 0);
        if (observer->recording)
            record(&self);
    }
    if (--observer->depth == 0) {
        lc_call_ends(observer, counter, true);
        lc_range_pop();
    }
    return status;
}
