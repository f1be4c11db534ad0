/* Declaring a reduction on the GPU: its arguments, its route and its memory. */
#include "bootstrap/agree.h"
#include "collective/collective.h"
#include "collective/describe.h"
#include "core/progress_thread.h"
#include "device_reduce/reduce.h"

#include <stdlib.h>
#include <string.h>

#define MOST_GATHERED_BYTES ((size_t)64 << 20)

enum { MOST_DIRECT_RANKS = 128, MOST_UNGROUPED = 16, ALIGNMENT = 256 };

static size_t aligned(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Returns why the kernels can't combine these arrays, or NULL if they can. */
static const char *why_only_the_host_combines(const comm_t *comm, const lc_reduction_t *self,
                                              const comm_collective_t *what)
{
    bool is_complex = what->type >= COMM_COMPLEX_FLOAT;
    if (what->op == COMM_MIN_LOCATION || what->op == COMM_MAX_LOCATION || (is_complex && what->op != COMM_SUM) ||
        lc_type_bytes(what->type) < sizeof(uint32_t))
        return "only the host has this operator for this type";
    return self->bytes > MOST_GATHERED_BYTES / (self->adder_count ? 1 : (size_t)comm->size)
               ? "all ranks' arrays together exceed 64 MiB"
               : NULL;
}

static int open_links(comm_t *comm, const char *call, lc_reduction_t *self, int ranks, bool checks_order)
{
    lc_lane_spec_t *specs = calloc(2 * (size_t)ranks + 1, sizeof *specs);
    for (int i = 0; specs && i < 2 * ranks; i++)
        specs[i] = (lc_lane_spec_t){.is_send = i >= ranks,
                                    .loopback = comm->size == 1 && lc_loopback_everywhere(comm),
                                    .rank = i % ranks,
                                    .capacity = self->bytes,
                                    .name = "its part"};
    lc_links_options_t options = {.label = self->request.class->kind, .wants_nccl = checks_order};
    int status = lc_links_create(comm, call, &options, specs, specs ? 2 * ranks : 0,
                                 specs ? COMM_OK : lc_out_of_memory(comm, call), &self->links);
    free(specs);
    return status;
}

/* Collective. Makes direct links to all ranks, or leaves `links` NULL if any rank's kernels can't reach some other
 * rank. */
static int try_direct(comm_t *comm, const char *call, lc_reduction_t *self)
{
    if (comm->host_count > 1 || comm->size > MOST_DIRECT_RANKS) {
        self->route.reason =
            comm->host_count > 1 ? "the ranks are on several hosts, and COMM_NCCL is off" : "there are over 128 ranks";
        return COMM_OK;
    }
    COMM_TRY(open_links(comm, call, self, comm->size, false));
    comm_route_t slowest = {COMM_ROUTE_SELF, ""};
    for (int i = 0; i < self->links->count; i++)
        if (self->links->links[i].route.kind > slowest.kind)
            slowest = self->links->links[i].route;
    uint32_t kind = slowest.kind;
    COMM_TRY(lc_agree_among(comm, call, NULL, comm->size, comm->rank, COMM_OK, &kind));
    if (kind <= COMM_ROUTE_IPC) {
        self->route = (comm_route_t){kind, ""};
        return COMM_OK;
    }
    self->route.reason = *slowest.reason ? slowest.reason : "some other rank's kernels can't reach a peer";
    lc_links_destroy(self->links);
    self->links = NULL;
    return COMM_OK;
}

static int choose_route(comm_t *comm, const char *call, lc_reduction_t *self, const comm_collective_t *what)
{
    const char *obstacle = lc_verifying(comm) ? "checking mode reads every message on the host"
                                              : why_only_the_host_combines(comm, self, what);
    self->route = (comm_route_t){COMM_ROUTE_STAGED, obstacle};
    if (!obstacle)
        COMM_TRY(try_direct(comm, call, self));
    if (self->links)
        return COMM_OK;
    bool wants_nccl = lc_wants_nccl(comm) && !why_only_the_host_combines(comm, self, what);
    COMM_TRY(open_links(comm, call, self, 0, wants_nccl && obstacle));
    if (!wants_nccl || obstacle)
        return COMM_OK;
    const char *reason = "";
    COMM_TRY(lc_links_open_nccl(self->links, call, &reason));
    self->route = !self->links->nccl
                      ? (comm_route_t){COMM_ROUTE_STAGED, reason}
                      : (comm_route_t){COMM_ROUTE_NCCL,
                                       comm->host_count > 1 ? "the ranks are on several hosts" : self->route.reason};
    return COMM_OK;
}

/* Copies the tables that the kernels read to the start of the reduction's device memory, and points the kernels'
 * arguments at them. The tables list the links' slots, the links' counters and the adders. */
static int upload_tables(comm_t *comm, const char *call, lc_reduction_t *self, size_t table_bytes)
{
    const lc_links_t *links = self->links;
    char *image = calloc(table_bytes + 1, 1), *base = self->memory;
    if (!image)
        return lc_out_of_memory(comm, call);
    lc_reduce_slot_t *slots = (void *)image;
    lc_flag_t *flags = (void *)(slots + links->count);
    lc_adder_state_t **states = (void *)(flags + links->count);
    for (int i = 0; i < links->count; i++) {
        const lc_device_link_t *link = &links->links[i];
        slots[i] = (lc_reduce_slot_t){{link->slots[0], link->slots[1]}, link->flag.count};
        flags[i] = link->flag;
    }
    for (int i = 0; i < self->adder_count; i++)
        states[i] = self->adders[i]->state;
    lc_reduce_args_t *both[] = {&self->combine, &self->post};
    for (int i = 0; i < 2; i++) {
        both[i]->slots = links->count ? (const lc_reduce_slot_t *)(void *)base + i * comm->size : NULL;
        both[i]->flags = (void *)(base + ((char *)flags - image));
        both[i]->flag_count = (uint32_t)links->count;
        both[i]->adders = self->adder_count ? (void *)(base + ((char *)states - image)) : NULL;
        both[i]->signals = links->signals;
    }
    int status = lc_gpu_copy_now(comm, call, base, image, table_bytes);
    free(image);
    return status;
}

static int equip(comm_t *comm, const char *call, lc_reduction_t *self)
{
    bool is_nccl = self->route.kind == COMM_ROUTE_NCCL, gathers = is_nccl && !self->adder_count;
    size_t table_bytes = aligned((size_t)self->links->count * (sizeof(lc_reduce_slot_t) + sizeof(lc_flag_t)) +
                                 (size_t)self->adder_count * sizeof(void *));
    size_t buffer_bytes = !is_nccl ? 0 : gathers ? (size_t)comm->size * self->bytes : self->bytes;
    COMM_TRY(lc_gpu_preload(comm, call, lc_post_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_combine_kernel()));
    COMM_TRY(lc_gpu_allocate(comm, call, table_bytes + buffer_bytes, &self->memory));
    COMM_TRY(upload_tables(comm, call, self, table_bytes));
    self->post.arrays = self->links->count ? (uint32_t)comm->size : 1;
    self->combine.arrays = self->links->count || gathers ? (uint32_t)comm->size : 1;
    self->combine.group = 1;
    while (self->combine.arrays > MOST_UNGROUPED &&
           (uint64_t)self->combine.group * self->combine.group < self->combine.arrays)
        self->combine.group *= 2;
    if (is_nccl) { /* the allgather and the allreduce both work in place */
        self->combine.base = (char *)self->memory + table_bytes;
        self->post.base = self->combine.base + (gathers ? (size_t)comm->rank * self->bytes : 0);
        self->nccl_op = (lc_nccl_op_t){gathers ? LC_NCCL_ALLGATHER : LC_NCCL_SUM_INT64, self->post.base,
                                       self->combine.base, self->bytes, 0};
    } else if (self->route.kind == COMM_ROUTE_STAGED) {
        void *pinned = NULL;
        COMM_TRY(lc_gpu_take_pinned(comm, call, self->bytes, &pinned));
        self->post.base = self->combine.base = self->pinned = pinned;
        COMM_TRY(lc_gpu_open_event(comm, call, &self->posted));
    }
    return COMM_OK;
}

static int connect_ranks(comm_t *comm, const char *call, lc_reduction_t *self, comm_collective_t what)
{
    COMM_TRY(choose_route(comm, call, self, &what));
    COMM_TRY(lc_agree(comm, call, equip(comm, call, self)));
    if (self->route.kind == COMM_ROUTE_NCCL)
        return lc_agree(comm, call, lc_links_run_nccl(self->links, call, &self->nccl_op, 1, true));
    what.send = what.recv = self->pinned;
    return self->pinned ? lc_declare_collective(comm, call, COMM_OK, &what, &self->on_host) : COMM_OK;
}

/* Collective. Completes the declaration of the reduction `self`: checks that the ranks' arguments agree, sets up the
 * route, and stores the request in *request. `what` describes the arrays that the ranks exchange. `status` is this
 * rank's outcome so far, and `self` may be NULL if that is a failure. On any failure `self` is freed. */
static int declare(comm_t *comm, const char *call, int status, lc_reduction_t *self, const comm_collective_t *what,
                   comm_request_t **request)
{
    status = lc_agree_on_collective(comm, call, status, what, true);
    if (status == COMM_OK)
        status = lc_agree_on(comm, call, COMM_OK,
                             &(lc_agreed_value_t){"the number of exact sums", -1, self ? self->adder_count : 0}, 1);
    if (status == COMM_OK && self)
        status = connect_ranks(comm, call, self, *what);
    if (status == COMM_OK && self && request) {
        lc_request_init(&self->request, self->request.class, comm);
        *request = &self->request;
    } else if (self) {
        self->request.class->destroy(&self->request);
    }
    return status;
}

static int make(comm_t *comm, const char *call, const lc_request_class_t *class, comm_request_t **request,
                lc_reduction_t **made)
{
    LC_REQUIRE(comm, call, request);
    *request = NULL;
    COMM_TRY(lc_gpu_require(comm, call));
    lc_reduction_t *self = *made = calloc(1, sizeof *self);
    if (!self)
        return lc_out_of_memory(comm, call);
    self->request.class = class;
    self->request.handle.comm = comm;
    lc_list_init(&self->task.link);
    return COMM_OK;
}

static int admit(const comm_t *comm, const char *call, const lc_reduction_t *self, const char *name, const void *array,
                 size_t alignment)
{
    if (!array || (uintptr_t)array % alignment)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, array ? "%s isn't aligned for its type" : "%s is NULL", name);
    return lc_gpu_admit_to_kernels(comm, call, self->request.class->kind, array);
}

static int read_arrays(comm_t *comm, const char *call, const comm_collective_t *what, lc_reduction_t *self)
{
    lc_schedule_t scratch = {.comm = comm};
    lc_described_t described;
    int status = lc_describe(&scratch, call, what, &described);
    lc_schedule_release(&scratch);
    COMM_TRY(status);
    if (what->count == 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is 0");
    self->bytes = described.recv_extent;
    if (what->send != what->recv && (size_t)llabs((const char *)what->send - (char *)what->recv) < self->bytes)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "send and recv overlap, but aren't equal");
    comm_type_t type = what->type == COMM_COMPLEX_DOUBLE  ? COMM_DOUBLE
                       : what->type == COMM_COMPLEX_FLOAT ? COMM_FLOAT
                                                          : what->type;
    size_t word_bytes = lc_type_bytes(type) < sizeof(uint32_t) ? 1 : lc_type_bytes(type);
    COMM_TRY(admit(comm, call, self, "send", what->send, word_bytes));
    COMM_TRY(admit(comm, call, self, "recv", what->recv, word_bytes));
    self->post = (lc_reduce_args_t){
        .words = self->bytes / word_bytes, .word_bytes = (uint32_t)word_bytes, .type = type, .op = what->op};
    self->combine = self->post;
    self->post.user = (void *)what->send;
    self->combine.user = what->recv;
    return COMM_OK;
}

int comm_cuda_declare_allreduce(comm_t *comm, const void *send, void *recv, size_t count, comm_type_t type,
                                comm_op_t op, comm_stream_t stream, comm_request_t **request)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    comm_collective_t what =
        COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = send, .recv = recv, .count = count, .type = type, .op = op);
    lc_reduction_t *self = NULL;
    int status = make(comm, __func__, &lc_device_allreduce_class, request, &self);
    if (status == COMM_OK) {
        self->stream = stream ? stream : cudaStreamLegacy;
        status = read_arrays(comm, __func__, &what, self);
    }
    return declare(comm, __func__, status, self, &what, request);
}

static int read_adders(comm_t *comm, const char *call, comm_cuda_exact_t *const *adders, int count,
                       lc_reduction_t *self)
{
    LC_REQUIRE(comm, call, adders);
    if (count < 1 || count > COMM_MAX_DEVICE_SUMS)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %d, and must be from 1 to %d", count,
                       COMM_MAX_DEVICE_SUMS);
    self->adders = malloc((size_t)count * sizeof(comm_cuda_exact_t *));
    if (!self->adders)
        return lc_out_of_memory(comm, call);
    for (int i = 0; i < count; i++) {
        const char *fault = !adders[i]                                       ? "is NULL"
                            : adders[i]->handle.comm->family != comm->family ? "is of another family"
                            : adders[i]->stream != adders[0]->stream         ? "has another stream than adders[0]"
                                                                             : NULL;
        for (int before = 0; before < i && !fault; before++)
            fault = adders[before] == adders[i] ? "is listed twice" : NULL;
        if (fault)
            return lc_fail(comm, COMM_ERR_ARGUMENT, call, "adders[%d] %s", i, fault);
        self->adders[self->adder_count++] = adders[i];
        adders[i]->requests++;
    }
    self->stream = adders[0]->stream;
    self->bytes = (size_t)count * LC_WORDS_PER_SUM * sizeof(int64_t);
    self->post = self->combine = (lc_reduce_args_t){
        .words = self->bytes / sizeof(int64_t), .word_bytes = sizeof(int64_t), .type = COMM_INT64, .op = COMM_SUM};
    return COMM_OK;
}

static int read_results(const comm_t *comm, const char *call, comm_type_t type, void *results, lc_reduction_t *self)
{
    if (type != COMM_DOUBLE && type != COMM_FLOAT)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "the type must be COMM_DOUBLE or COMM_FLOAT, and not %s",
                       lc_type_name(type));
    self->combine.user = results;
    self->combine.rounds_to_float = type == COMM_FLOAT;
    return admit(comm, call, self, "results", results, lc_type_bytes(type));
}

int comm_cuda_declare_exact_allreduce(comm_t *comm, comm_cuda_exact_t *const *adders, int count, comm_type_t type,
                                      void *results, comm_request_t **request)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    lc_reduction_t *self = NULL;
    int status = make(comm, __func__, &lc_device_exact_allreduce_class, request, &self);
    if (status == COMM_OK)
        status = read_adders(comm, __func__, adders, count, self);
    if (status == COMM_OK)
        status = read_results(comm, __func__, type, results, self);
    comm_collective_t what = COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .count = self ? self->post.words : 0,
                                             .type = COMM_INT64, .op = COMM_SUM);
    return declare(comm, __func__, status, self, &what, request);
}
