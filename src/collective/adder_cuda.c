/* Exact sums of device arrays. A kernel adds up the limbs, and the host takes the carries and rounds. */
#include "collective/adder.h"
#include "collective/adder_kernel.h"
#include "collective/exact_limbs.h"
#include "comm_cuda_exact.h"
#include "device/gpu.h"
#include "device/pointer.h"

#include <stdlib.h>

enum {
    MOST_PENDING = LC_EXACT_MAX_LOAD / 2,
    TERMS_PER_BLOCK = 16 * LC_ADDER_THREADS,
    MOST_BLOCKS = 1024,
    TOTALS_BYTES = LC_ADDER_COPIES * sizeof(lc_adder_total_t)
};

struct comm_cuda_exact {
    lc_handle_t handle; /* its `comm` is NULL in an adder that serves one call */
    cudaStream_t stream;
    cudaEvent_t copied;
    lc_adder_total_t *totals, *host_totals;
    size_t pending; /* terms in `totals` */
    bool spoiled;   /* a failure lost terms */
    comm_exact_t taken;
};

static int launch(comm_cuda_exact_t *adder, const char *call, const lc_exact_source_t *source, size_t first,
                  size_t count)
{
    const comm_t *comm = adder->handle.comm;
    lc_adder_args_t args = {.source = *source, .first = first, .end = first + count, .totals = adder->totals};
    size_t blocks = (count - 1) / TERMS_PER_BLOCK + 1;
    if (adder->pending == 0)
        LC_CUDA(comm, call, cudaMemsetAsync(adder->totals, 0, TOTALS_BYTES, adder->stream));
    adder->pending += count;
    LC_CUDA(comm, call,
            comm_kernel_launch(lc_adder_kernel(), blocks < MOST_BLOCKS ? (unsigned)blocks : MOST_BLOCKS,
                               LC_ADDER_THREADS, &args, adder->stream));
    LC_CUDA(comm, call,
            cudaMemcpyAsync(adder->host_totals, adder->totals, TOTALS_BYTES, cudaMemcpyDeviceToHost, adder->stream));
    LC_CUDA(comm, call, cudaEventRecord(adder->copied, adder->stream));
    return COMM_OK;
}

/* Moves the pending terms to `taken`. */
static int take(comm_cuda_exact_t *adder, const char *call)
{
    if (adder->pending == 0)
        return COMM_OK;
    if (adder->handle.comm)
        COMM_TRY(lc_gpu_await(adder->handle.comm, call, adder->copied, NULL, NULL));
    else
        LC_CUDA(NULL, call, cudaEventSynchronize(adder->copied));
    comm_exact_t *taken = &adder->taken;
    for (const lc_adder_total_t *total = adder->host_totals; total < adder->host_totals + LC_ADDER_COPIES; total++) {
        taken->flags |= (int64_t)total->flags;
        for (int limb = 0; limb < COMM_EXACT_LIMBS; limb++)
            taken->limbs[limb] += (int64_t)total->limbs[limb];
    }
    lc_exact_widen(taken, 0, COMM_EXACT_LIMBS);
    lc_exact_carry(taken);
    adder->pending = 0;
    return COMM_OK;
}

static int add_source(comm_cuda_exact_t *adder, const char *call, const lc_exact_source_t *source)
{
    for (size_t first = 0, count; first < source->count; first += count) {
        count = source->count - first < MOST_PENDING ? source->count - first : MOST_PENDING;
        if (adder->pending + count > MOST_PENDING)
            COMM_TRY(take(adder, call));
        COMM_TRY(launch(adder, call, source, first, count));
    }
    return COMM_OK;
}

static int open_adder(comm_cuda_exact_t *adder, const char *call)
{
    const comm_t *comm = adder->handle.comm;
    void *totals = NULL;
    LC_CUDA(comm, call, cudaMalloc(&totals, TOTALS_BYTES));
    adder->totals = totals;
    LC_CUDA(comm, call, cudaEventCreateWithFlags(&adder->copied, cudaEventDisableTiming));
    return lc_gpu_preload(comm, call, lc_adder_kernel());
}

static void close_adder(comm_cuda_exact_t *adder)
{
    if (adder->pending > 0) /* a copy to `host_totals` may be on its way */
        lc_cuda_worked(cudaStreamSynchronize(adder->stream));
    if (adder->copied)
        lc_cuda_worked(cudaEventDestroy(adder->copied));
    if (adder->totals)
        lc_cuda_worked(cudaFree(adder->totals));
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
    return lc_is_device_pointer(source->x) || (source->y != source->x && lc_is_device_pointer(source->y));
}

/* In a dot of a device array with one of the host's, the latter is copied over. */
static int upload(const char *call, lc_exact_source_t *source, void **copy)
{
    const void **array = lc_is_device_pointer(source->x) ? &source->y : &source->x;
    if (lc_is_device_pointer(*array))
        return COMM_OK;
    size_t bytes = source->count * (source->is_float ? sizeof(float) : sizeof(double));
    LC_CUDA(NULL, call, cudaMalloc(copy, bytes));
    LC_CUDA(NULL, call, cudaMemcpy(*copy, *array, bytes, cudaMemcpyDefault));
    *array = *copy;
    return COMM_OK;
}

static int add_once(comm_cuda_exact_t *adder, const char *call, lc_exact_source_t source, void **copy)
{
    COMM_TRY(upload(call, &source, copy));
    COMM_TRY(check_devices(NULL, call, &source));
    COMM_TRY(open_adder(adder, call));
    COMM_TRY(add_source(adder, call, &source));
    return take(adder, call);
}

int lc_exact_add_on_device(const char *call, comm_exact_t *sum, const lc_exact_source_t *source)
{
    lc_adder_total_t host_totals[LC_ADDER_COPIES];
    comm_cuda_exact_t adder = {.stream = cudaStreamLegacy, .host_totals = host_totals};
    void *copy = NULL;
    int status = add_once(&adder, call, *source, &copy);
    close_adder(&adder);
    if (copy)
        lc_cuda_worked(cudaFree(copy));
    return status == COMM_OK ? comm_exact_merge(sum, &adder.taken) : status;
}

static void destroy(lc_handle_t *handle)
{
    comm_cuda_exact_t *adder = LC_CONTAINER(handle, comm_cuda_exact_t, handle);
    close_adder(adder);
    handle->comm->gpu_memory->give_pinned(handle->comm, adder->host_totals, TOTALS_BYTES);
    lc_handle_remove(handle);
    free(adder);
}

int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, adder);
    *adder = NULL;
    COMM_TRY(lc_gpu_require(comm, __func__));
    comm_cuda_exact_t *made = calloc(1, sizeof *made);
    if (!made)
        return lc_out_of_memory(comm, __func__);
    lc_handle_add(comm, &made->handle, "exact adder", destroy);
    made->stream = stream ? stream : cudaStreamLegacy;
    void *pinned = NULL;
    int status = comm->gpu_memory->take_pinned(comm, __func__, TOTALS_BYTES, &pinned);
    made->host_totals = pinned;
    if (status == COMM_OK)
        status = open_adder(made, __func__);
    if (status == COMM_OK)
        *adder = made;
    else
        destroy(&made->handle);
    return status;
}

int comm_cuda_exact_free(comm_cuda_exact_t *adder)
{
    if (adder)
        destroy(&adder->handle);
    return COMM_OK;
}

static int check_usable(const comm_cuda_exact_t *adder, const char *call)
{
    LC_REQUIRE(NULL, call, adder);
    if (adder->spoiled)
        return lc_fail(adder->handle.comm, COMM_ERR_STATE, call, "this adder lost terms in an earlier failure");
    return COMM_OK;
}

/* The host counts the terms, so it must see every launch. */
static int refuse_capture(const comm_cuda_exact_t *adder, const char *call)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    LC_CUDA(adder->handle.comm, call, cudaStreamIsCapturing(adder->stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return lc_fail(adder->handle.comm, COMM_ERR_STATE, call, "an exact sum can't be captured in a CUDA graph");
    return COMM_OK;
}

int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x, const void *y,
                        size_t count)
{
    static const lc_exact_form_t forms[] = {LC_EXACT_ARRAY, LC_EXACT_DOT, LC_EXACT_DOT_IMAG};
    COMM_TRY(check_usable(adder, __func__));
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
    COMM_TRY(refuse_capture(adder, __func__));
    int status = add_source(adder, __func__, &source);
    adder->spoiled = status != COMM_OK;
    return status;
}

int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum)
{
    COMM_TRY(check_usable(adder, __func__));
    LC_REQUIRE(adder->handle.comm, __func__, sum);
    COMM_TRY(take(adder, __func__));
    COMM_TRY(comm_exact_merge(sum, &adder->taken));
    return comm_exact_clear(&adder->taken);
}
