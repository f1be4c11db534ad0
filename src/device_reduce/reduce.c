/* Running a reduction on the GPU. */
#include "device_reduce/reduce.h"

#include "device_link/monitor.h"

#include <stdlib.h>

/* Thread blocks that wait for a peer must leave room on the GPU for the kernels that they wait for. So a launch of more
 * blocks than this is preceded by one block that only waits. */
enum { MOST_WAITING_BLOCKS = 4 };

static lc_reduction_t *reduction_of(const comm_request_t *request)
{
    return LC_CONTAINER(request, lc_reduction_t, request);
}

static unsigned blocks_for(const lc_reduce_args_t *args)
{
    return args->words ? (unsigned)((args->words - 1) / LC_WORDS_PER_BLOCK + 1) : 1;
}

static int launch(const lc_reduction_t *self, const char *call, const void *kernel, const lc_reduce_args_t *args)
{
    return lc_gpu_launch(self->links->comm, call, kernel, blocks_for(args), LC_REDUCE_THREADS, args, self->stream);
}

static int advance_on_host(lc_reduction_t *self, const char *call)
{
    comm_request_t *on_host = self->on_host;
    if (self->host_state == LC_HOST_AWAITS_GPU) {
        int status = lc_gpu_poll(self->links->comm, call, self->posted);
        if (status == LC_NOT_YET)
            lc_gpu_stay_awake(self->links->comm);
        if (status != COMM_OK)
            return status == LC_NOT_YET ? COMM_OK : status;
        COMM_TRY(on_host->class->start(on_host));
        self->host_state = LC_HOST_COMBINES;
    }
    return COMM_OK;
}

/* On the staged route, starts the allreduce on the CPU once the GPU has written this rank's array. That allreduce then
 * advances by a task of its own. */
static void advance(lc_task_t *task)
{
    lc_reduction_t *self = LC_CONTAINER(task, lc_reduction_t, task);
    lc_links_t *links = self->links;
    LC_ON_RANKS_GPU(links->comm);
    int status = links->pending ? lc_links_advance(links, "comm_wait") : COMM_OK;
    if (status == COMM_OK)
        status = advance_on_host(self, "comm_wait");
    if (lc_links_fail(links, status) != COMM_OK || (!links->pending && self->host_state != LC_HOST_AWAITS_GPU))
        lc_task_remove(task);
}

static const char *obstacle_to_capture(const comm_request_t *request)
{
    const lc_reduction_t *self = reduction_of(request);
    return self->on_host ? self->route.reason : NULL;
}

static int queue_post(lc_reduction_t *self, const char *call)
{
    lc_links_t *links = self->links;
    lc_links_start(links);
    COMM_TRY(launch(self, call, lc_post_kernel(), &self->post));
    for (int i = 0; i < self->adder_count; i++) {
        self->adders[i]->holds_terms &= links->captured;
        self->adders[i]->in_graph |= links->captured;
    }
    for (int i = 0; i < links->count; i++)
        COMM_TRY(lc_link_begin(links, call, &links->links[i], self->bytes));
    if (links->nccl) {
        COMM_TRY(lc_links_mark(links, call, self->stream));
        COMM_TRY(lc_links_run_nccl(links, call, &self->nccl_op, 1, false));
    }
    if (self->on_host) {
        LC_CUDA(links->comm, call, cudaEventRecord(self->posted, self->stream));
        self->host_state = LC_HOST_AWAITS_GPU;
    }
    if (links->pending || self->on_host) {
        self->task.advance = advance;
        lc_task_add(links->comm, &self->task);
        advance(&self->task);
    }
    return COMM_OK;
}

static int start(comm_request_t *request)
{
    static const char call[] = "comm_start";
    lc_reduction_t *self = reduction_of(request);
    lc_links_t *links = self->links;
    COMM_TRY(lc_links_check(links, call));
    COMM_TRY(lc_gpu_require(links->comm, call));
    /* Fail if a kernel of any plan or sum has given up waiting for a peer, since this reduction's input may then have
     * been computed from stale ghosts. */
    COMM_TRY(lc_monitor_check(links->comm, call));
    for (int i = 0; i < self->adder_count; i++)
        COMM_TRY(lc_adder_check(self->adders[i], call));
    COMM_TRY(lc_gpu_is_capturing(links->comm, call, self->stream, &links->captured));
    if (links->captured && obstacle_to_capture(request))
        return lc_fail(links->comm, COMM_ERR_STATE, call, "this %s is staged, so it can't be captured: %s",
                       request->class->kind, obstacle_to_capture(request));
    return lc_links_report(links, queue_post(self, call));
}

static bool done(comm_request_t *request)
{
    const lc_reduction_t *self = reduction_of(request);
    if (!lc_list_empty(&self->task.link))
        return false;
    return self->links->status != COMM_OK || self->host_state != LC_HOST_COMBINES ||
           self->on_host->class->done(self->on_host);
}

static int queue_combine(lc_reduction_t *self, const char *call)
{
    lc_links_t *links = self->links;
    if (self->on_host) {
        self->host_state = LC_HOST_IDLE;
        COMM_TRY(self->on_host->class->finish(self->on_host, call));
    }
    COMM_TRY(lc_links_join(links, call, self->stream));
    if (self->combine.flag_count && blocks_for(&self->combine) > (links->shares_gpu ? 1 : MOST_WAITING_BLOCKS)) {
        lc_reduce_args_t only_waits = self->combine;
        only_waits.words = 0;
        COMM_TRY(launch(self, call, lc_combine_kernel(), &only_waits));
    }
    COMM_TRY(launch(self, call, lc_combine_kernel(), &self->combine));
    return lc_links_end(links, call, self->stream);
}

static int finish(comm_request_t *request, const char *call)
{
    lc_reduction_t *self = reduction_of(request);
    COMM_TRY(lc_links_check(self->links, call));
    return lc_links_report(self->links, queue_combine(self, call));
}

static int late_failure(comm_request_t *request, bool frees, const char *call)
{
    lc_links_t *links = reduction_of(request)->links;
    return frees ? lc_links_finish(links, call) : lc_links_check(links, call);
}

static void destroy(comm_request_t *request)
{
    lc_reduction_t *self = reduction_of(request);
    comm_t *comm = request->handle.comm;
    LC_ON_RANKS_GPU(comm);
    lc_task_remove(&self->task);
    lc_links_quiesce(self->links);
    lc_links_destroy(self->links);
    lc_gpu_free(self->memory);
    if (self->on_host)
        self->on_host->class->destroy(self->on_host);
    if (self->pinned && (self->host_state != LC_HOST_COMBINES || !lc_backend_may_keep_buffers(comm)))
        lc_gpu_give_pinned(comm, self->pinned, self->bytes);
    lc_gpu_close_event(self->posted);
    for (int i = 0; i < self->adder_count; i++)
        self->adders[i]->requests--;
    free(self->adders);
    free(self);
}

static comm_route_t route_of(const comm_request_t *request)
{
    return reduction_of(request)->route;
}

static int set_stream(comm_request_t *request, comm_stream_t stream, bool dry_run, const char *call)
{
    lc_reduction_t *self = reduction_of(request);
    stream = stream ? stream : cudaStreamLegacy;
    if (self->adder_count && stream != self->stream)
        return lc_fail(request->handle.comm, COMM_ERR_ARGUMENT, call,
                       "an exact allreduce keeps the stream of its adders");
    if (!dry_run)
        self->stream = stream;
    return COMM_OK;
}

#define REDUCTION_CLASS(name)                                                                                          \
    {                                                                                                                  \
        .kind = (name), .start = start, .done = done, .finish = finish, .destroy = destroy, .route = route_of,         \
        .set_stream = set_stream, .obstacle_to_capture = obstacle_to_capture, .late_failure = late_failure             \
    }

const lc_request_class_t lc_device_allreduce_class = REDUCTION_CLASS("device allreduce");
const lc_request_class_t lc_device_exact_allreduce_class = REDUCTION_CLASS("device exact allreduce");
