/* Exact sums of device arrays. A kernel adds the terms to limbs in device memory. Collecting merges those limbs into an
 * accumulator on the host. */
#include "exact/adder_cuda.h"

#include "core/progress_thread.h"
#include "device/driver.h"
#include "device_link/monitor.h"
#include "exact/adder.h"
#include "exact/limbs.h"

#include <stdlib.h>

/* A launch has about as many thread blocks as can run at once, which is this many for each multiprocessor. More blocks
 * would only add to the work of merging their sums. */
enum { BLOCKS_PER_PROCESSOR = 4 };

static int launch(const comm_t *comm, const char *call, const lc_adder_args_t *args, int processors,
                  cudaStream_t stream)
{
    size_t count = args->source.count, most = (size_t)processors * BLOCKS_PER_PROCESSOR;
    size_t blocks = count ? (count - 1) / (LC_ADDER_THREADS * LC_ADDER_BATCH) + 1 : 1;
    blocks = blocks < most ? blocks : most + count / LC_ADDER_MOST_BLOCK_TERMS;
    return lc_gpu_launch(comm, call, lc_adder_kernel(), (unsigned)blocks, LC_ADDER_THREADS, args, stream);
}

static int merge_total(comm_exact_t *sum, const lc_adder_total_t *total)
{
    comm_exact_t taken = {.flags = (int64_t)total->flags};
    memcpy(taken.limbs, total->limbs, sizeof taken.limbs);
    lc_exact_widen(&taken, 0, COMM_EXACT_LIMBS);
    lc_exact_carry(&taken);
    return comm_exact_merge(sum, &taken);
}

static int check_device(const comm_t *comm, const char *call, const char *name, const void *array)
{
    struct cudaPointerAttributes attributes;
    int current = 0;
    LC_CUDA(comm, call, cudaPointerGetAttributes(&attributes, array));
    LC_CUDA(comm, call, cudaGetDevice(&current));
    if (attributes.type != cudaMemoryTypeDevice && attributes.type != cudaMemoryTypeManaged)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is in host memory; use the calls of comm/exact.h", name);
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != current)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is on device %d, but this thread's current device is %d",
                       name, attributes.device, current);
    return COMM_OK;
}

static int check_devices(const comm_t *comm, const char *call, const lc_exact_source_t *source)
{
    COMM_TRY(check_device(comm, call, "x", source->x));
    return source->y == source->x ? COMM_OK : check_device(comm, call, "y", source->y);
}

bool lc_exact_on_device(const lc_exact_source_t *source)
{
    return comm_cuda_is_device_memory(source->x) || (source->y != source->x && comm_cuda_is_device_memory(source->y));
}

/* If only one of a dot product's two arrays is on the GPU, this copies the host array there too, and points `source` at
 * the copy. The caller frees *copy. */
static int upload(const char *call, lc_exact_source_t *source, void **copy)
{
    const void **array = comm_cuda_is_device_memory(source->x) ? &source->y : &source->x;
    if (comm_cuda_is_device_memory(*array))
        return COMM_OK;
    size_t bytes = source->count * (source->is_float ? sizeof(float) : sizeof(double));
    LC_CUDA(NULL, call, cudaMalloc(copy, bytes));
    LC_CUDA(NULL, call, cudaMemcpy(*copy, *array, bytes, cudaMemcpyDefault));
    *array = *copy;
    return COMM_OK;
}

/* Adds the terms of `source` to `sum` through a temporary adder, on the legacy default stream. It may allocate device
 * memory in memory[0] and memory[1], which the caller frees. */
static int add_once(const char *call, comm_exact_t *sum, lc_exact_source_t source, void **memory)
{
    int device = 0, processors = 0;
    lc_adder_total_t total;
    COMM_TRY(upload(call, &source, &memory[0]));
    COMM_TRY(check_devices(NULL, call, &source));
    LC_CUDA(NULL, call, cudaGetDevice(&device));
    LC_CUDA(NULL, call, cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    LC_CUDA(NULL, call, cudaMalloc(&memory[1], sizeof(lc_adder_state_t)));
    lc_adder_args_t args = {source, memory[1], NULL};
    LC_CUDA(NULL, call, cudaMemsetAsync(args.state, 0, sizeof *args.state, cudaStreamLegacy));
    COMM_TRY(launch(NULL, call, &args, processors, cudaStreamLegacy));
    LC_CUDA(NULL, call, cudaMemcpy(&total, &args.state->total, sizeof total, cudaMemcpyDeviceToHost));
    return merge_total(sum, &total);
}

int lc_exact_add_on_device(const char *call, comm_exact_t *sum, const lc_exact_source_t *source)
{
    void *memory[2] = {NULL, NULL};
    int status = add_once(call, sum, *source, memory);
    lc_gpu_free(memory[0]);
    lc_gpu_free(memory[1]);
    return status;
}

static void destroy(lc_handle_t *handle)
{
    comm_cuda_exact_t *adder = LC_CONTAINER(handle, comm_cuda_exact_t, handle);
    LC_ON_RANKS_GPU(handle->comm);
    if (adder->last_use)
        lc_cuda_worked(cudaEventSynchronize(adder->last_use));
    lc_gpu_close_event(adder->last_use);
    lc_gpu_free(adder->state); /* cudaFree also waits for launches in graphs, after which no event was recorded */
    lc_gpu_give_pinned(handle->comm, adder->copy, sizeof *adder->copy);
    lc_handle_remove(handle);
    free(adder);
}

static int open_adder(comm_t *comm, const char *call, comm_cuda_exact_t *adder)
{
    void *pinned = NULL, *state = NULL;
    COMM_TRY(lc_gpu_take_pinned(comm, call, sizeof *adder->copy, &pinned));
    adder->copy = pinned;
    COMM_TRY(lc_gpu_open_event(comm, call, &adder->last_use));
    COMM_TRY(lc_gpu_preload(comm, call, lc_adder_kernel()));
    int status = lc_gpu_allocate(comm, call, sizeof *adder->state, &state);
    adder->state = state;
    return status;
}

int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    LC_REQUIRE(comm, __func__, adder);
    *adder = NULL;
    COMM_TRY(lc_gpu_require(comm, __func__));
    comm_cuda_exact_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_out_of_memory(comm, __func__);
    lc_handle_add(comm, &made->handle, "exact adder", destroy);
    made->stream = stream ? stream : cudaStreamLegacy;
    int status = open_adder(comm, __func__, made);
    if (status == COMM_OK)
        *adder = made;
    else
        destroy(&made->handle);
    return status;
}

int comm_cuda_exact_free(comm_cuda_exact_t *adder)
{
    LC_ENTER(adder ? adder->handle.comm : NULL);
    if (adder && adder->requests)
        return lc_fail(adder->handle.comm, COMM_ERR_STATE, __func__, "a request uses this adder; free that first");
    if (adder)
        destroy(&adder->handle);
    return COMM_OK;
}

int lc_adder_check(const comm_cuda_exact_t *adder, const char *call)
{
    LC_REQUIRE(NULL, call, adder);
    if (adder->spoiled)
        return lc_fail(adder->handle.comm, COMM_ERR_STATE, call, "this adder lost terms in an earlier failure");
    return COMM_OK;
}

static int queue_terms(comm_cuda_exact_t *adder, const char *call, const lc_exact_source_t *source)
{
    const comm_t *comm = adder->handle.comm;
    bool captured = false;
    COMM_TRY(lc_gpu_is_capturing(comm, call, adder->stream, &captured));
    lc_adder_args_t args = {*source, adder->state, captured ? NULL : adder->copy};
    COMM_TRY(launch(comm, call, &args, lc_gpu(comm)->processors, adder->stream));
    adder->holds_terms |= !captured;
    adder->in_graph |= captured;
    if (!captured)
        LC_CUDA(comm, call, cudaEventRecord(adder->last_use, adder->stream));
    return COMM_OK;
}

int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x, const void *y,
                        size_t count)
{
    static const lc_exact_form_t forms[] = {LC_EXACT_ARRAY, LC_EXACT_DOT, LC_EXACT_DOT_IMAG};
    COMM_TRY(lc_adder_check(adder, __func__));
    const comm_t *comm = adder->handle.comm;
    if ((unsigned)terms > COMM_TERMS_DOT_IMAG)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "%d is not a comm_terms_t", (int)terms);
    if (type != COMM_FLOAT && type != COMM_DOUBLE)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                       "the type must be COMM_FLOAT or COMM_DOUBLE, with a complex number as two reals, and not %d",
                       (int)type);
    lc_exact_source_t source = {forms[terms], type == COMM_FLOAT, x, terms == COMM_TERMS_ARRAY ? x : y, count, 1};
    if (count == 0)
        return COMM_OK;
    COMM_TRY(lc_exact_check_source(comm, __func__, &source));
    COMM_TRY(lc_gpu_require(comm, __func__));
    COMM_TRY(check_devices(comm, __func__, &source));
    int status = queue_terms(adder, __func__, &source);
    adder->spoiled = status != COMM_OK;
    return status;
}

int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum)
{
    COMM_TRY(lc_adder_check(adder, __func__));
    comm_t *comm = adder->handle.comm;
    LC_ENTER(comm);
    LC_REQUIRE(comm, __func__, sum);
    COMM_TRY(lc_exact_check(comm, __func__, "sum", sum));
    if (!adder->holds_terms && !adder->in_graph)
        return lc_monitor_check(comm, __func__);
    bool captured = false;
    COMM_TRY(lc_gpu_is_capturing(comm, __func__, adder->stream, &captured));
    if (captured)
        return lc_fail(comm, COMM_ERR_STATE, __func__,
                       "collecting waits on the host, so it can't be captured; comm_cuda_declare_exact_allreduce can");
    if (adder->in_graph) /* a launch with no terms brings the pinned copy up to date */
        COMM_TRY(queue_terms(adder, __func__, &(lc_exact_source_t){0}));
    COMM_TRY(lc_gpu_await(comm, __func__, adder->last_use));
    /* Fail if a kernel's wait for a peer has failed, since the terms may then have been computed from stale ghosts. */
    COMM_TRY(lc_monitor_check(comm, __func__));
    LC_CUDA(comm, __func__, cudaMemsetAsync(&adder->state->total, 0, sizeof adder->state->total, adder->stream));
    adder->holds_terms = false;
    return merge_total(sum, adder->copy);
}
