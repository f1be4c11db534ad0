/* Giving each rank of a family its GPU, and taking it away at the end. */
#include "device_attach/attach.h"

#include "base/hash.h"
#include "bootstrap/agree.h"
#include "core/family.h"
#include "device/copy_kernel.h"
#include "device/driver.h"
#include "device/peer_buffer.h"
#include "device_attach/choose.h"
#include "device_link/monitor.h"
#include "device_message/message.h"
#include "device_nccl/nccl.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

lc_gpu_t *lc_gpu(const comm_t *comm)
{
    lc_gpu_t *gpu = comm->family->gpu;
    return gpu && gpu->self.ordinal >= 0 ? gpu : NULL;
}

static int visible_devices(const comm_t *comm)
{
    int count = 0;
    return lc_settings(comm)->gpu && lc_cuda_worked(cudaGetDeviceCount(&count)) ? count : 0;
}

/* 0 if there is no driver. */
static int driver_version(void)
{
    int version = 0;
    return lc_cuda_worked(cudaDriverGetVersion(&version)) ? version : 0;
}

static const char *why_no_gpu(const comm_t *comm, char *text, size_t capacity)
{
    if (!lc_settings(comm)->gpu)
        return "COMM_GPU is off";
    int count = 0, driver = driver_version();
    cudaError_t error = cudaGetDeviceCount(&count);
    if (lc_cuda_worked(error) || error != cudaErrorInsufficientDriver || driver == 0)
        return cudaGetErrorString(error);
    lc_append(text, capacity, "the driver is for CUDA %d.%d, but latcomm was built with CUDA %d.%d", driver / 1000,
              driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    return text;
}

int lc_gpu_chosen(const lc_settings_t *settings)
{
    int ordinal = -1;
    bool looks = settings->gpu && !settings->gpu_on_demand;
    return looks && lc_thread_has_context() && lc_cuda_worked(cudaGetDevice(&ordinal)) ? ordinal : -1;
}

static lc_gpu_owner_t owner_without_gpu(const comm_t *root)
{
    lc_gpu_owner_t me;
    memset(&me, 0, sizeof me);
    /* Processes in different containers may have one id, but not the same random bytes from the kernel. */
    me.process = lc_hash_text((uint64_t)getpid(), (const char *)getauxval(AT_RANDOM), 16);
    me.ordinal = -1;
    me.device_copy = lc_settings(root)->device_copy;
    me.ipc = lc_settings(root)->cuda_ipc;
    me.gpu_aware = lc_settings(root)->gpu_aware &&
                   (lc_backend_limits(root)->device_pointers || lc_settings(root)->force_gpu_aware);
    return me;
}

static void close_device(comm_t *root)
{
    lc_gpu_t *gpu = root->family->gpu;
    lc_device_messages_close(root);
    lc_nccl_close(root);
    lc_monitor_close(gpu);
    lc_blocks_reap(root, true);
    lc_gpu_free_pinned(gpu);
    lc_gpu_close_stream(gpu->stream);
    lc_gpu_close_stream(gpu->nccl_stream);
    lc_gpu_close_event(gpu->event);
    gpu->stream = gpu->nccl_stream = NULL;
    gpu->event = NULL;
    gpu->is_ready = false;
    gpu->self.ordinal = -1;
}

static int open_device(const comm_t *comm, const char *call, int ordinal)
{
    lc_gpu_t *gpu = comm->family->gpu;
    struct cudaDeviceProp properties;
    int least_priority = 0, pageable = 0;
    LC_CUDA(comm, call, cudaGetDeviceProperties(&properties, ordinal));
    LC_CUDA(comm, call, cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, ordinal));
    LC_CUDA(comm, call, cudaDeviceGetStreamPriorityRange(&least_priority, &gpu->highest_priority));
    gpu->processors = properties.multiProcessorCount;
    gpu->reaches_pageable = pageable;
    gpu->self.ordinal = ordinal;
    gpu->self.uuid = properties.uuid;
    return COMM_OK;
}

/* Collective. `ordinal` is -1 for no GPU. */
static int take_device(comm_t *root, const char *call, int ordinal, bool is_current)
{
    lc_gpu_t *gpu = root->family->gpu;
    int status =
        ordinal < 0 || is_current ? COMM_OK : lc_cuda_status(root, call, cudaSetDevice(ordinal), "cudaSetDevice");
    if (ordinal >= 0 && status == COMM_OK)
        status = open_device(root, call, ordinal);
    if (status != COMM_OK)
        comm_fail(status, "%s. COMM_GPU=0 runs without GPUs", comm_error());
    status = lc_agree(root, call, status);
    if (status == COMM_OK)
        status = lc_gather_all(root, call, &gpu->self, gpu->owners, sizeof gpu->self);
    if (status != COMM_OK)
        close_device(root);
    else if (ordinal >= 0)
        root->gpu_memory = &lc_gpu_memory;
    return status;
}

/* What a rank that has yet to get a device can see. */
typedef struct {
    uint64_t devices; /* a hash of their addresses, in their order; 0 if the rank needs none */
    uint64_t near;    /* as for lc_choose_device */
} outlook_t;

static outlook_t look_at_devices(int count)
{
    outlook_t outlook = {0};
    for (int ordinal = 0; ordinal < count && count <= LC_MOST_DEVICES; ordinal++) {
        char address[32] = "";
        lc_cuda_worked(cudaDeviceGetPCIBusId(address, sizeof address, ordinal));
        outlook.devices = lc_hash_text(outlook.devices, address, strlen(address)) | 1;
        outlook.near |= (uint64_t)lc_runs_near(address) << ordinal;
    }
    return outlook;
}

/* Collective. Nearness decides only if all the host's ranks need a device and see the same ones. */
static int spread_ranks(comm_t *root, const char *call, int count, outlook_t *all, uint64_t *near, int *ordinal)
{
    outlook_t mine = look_at_devices(count);
    COMM_TRY(lc_gather_all(root, call, &mine, all, sizeof mine));
    int alike = 0;
    for (int rank = 0; rank < root->size; rank++)
        if (root->hosts[rank] == root->hosts[root->rank] && mine.devices && all[rank].devices == mine.devices)
            near[alike++] = all[rank].near;
    if (count)
        *ordinal =
            alike == root->host_size ? lc_choose_device(near, alike, root->host_rank, count) : root->host_rank % count;
    return COMM_OK;
}

static void warn_of_idle_device(const comm_t *root, int count)
{
    const lc_gpu_t *gpu = lc_gpu(root);
    int sharers = gpu ? lc_gpu_sharers(root, root->rank) : 0;
    if (sharers < 2 || lc_gpu_first_user(root, &gpu->self.uuid) != root->rank)
        return;
    struct cudaDeviceProp properties;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (lc_cuda_worked(cudaGetDeviceProperties(&properties, ordinal)) &&
            lc_gpu_first_user(root, &properties.uuid) == COMM_NO_RANK) {
            lc_log(root, "%d ranks share device %d while device %d is idle; comm_cuda_use_device moves a rank", sharers,
                   gpu->self.ordinal, ordinal);
            return;
        }
    }
}

static bool make_state(comm_t *root)
{
    lc_gpu_t *gpu = root->family->gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return false;
    lc_list_init(&gpu->retired);
    gpu->self = owner_without_gpu(root);
    gpu->owners = calloc((size_t)root->size, sizeof *gpu->owners);
    for (int rank = 0; gpu->owners && rank < root->size; rank++)
        gpu->owners[rank].ordinal = -1;
    return gpu->owners;
}

/* A driver that the runtime can't use may still serve the application's own, older runtime. Its device pointers must
 * then be refused rather than read as host memory. */
static bool has_unusable_driver(const comm_t *root, bool warns)
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (lc_cuda_worked(error) || error != cudaErrorInsufficientDriver || driver_version() == 0)
        return false;
    char text[LC_ERROR_BYTES] = "";
    if (warns && root->host_rank == 0)
        lc_log(root, "no GPU is used, and device pointers will be refused: %s", why_no_gpu(root, text, sizeof text));
    return true;
}

int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone)
{
    const lc_settings_t *settings = lc_settings(root);
    int count = settings->gpu_on_demand ? 0 : visible_devices(root);
    bool watches_pointers = settings->gpu && count == 0 &&
                            (settings->gpu_on_demand ? driver_version() > 0 : has_unusable_driver(root, !is_clone));
    uint32_t need = count ? 2 : watches_pointers;
    COMM_TRY(lc_agree_among(root, call, NULL, root->size, root->rank, COMM_OK, &need));
    if (need == 0)
        return COMM_OK;
    outlook_t *outlooks = calloc((size_t)root->size, sizeof *outlooks);
    uint64_t *near = calloc((size_t)root->host_size, sizeof *near);
    bool allocated = make_state(root) && outlooks && near;
    int status = lc_agree(root, call, allocated ? COMM_OK : lc_out_of_memory(root, call)), ordinal = chosen;
    if (allocated && status == COMM_OK && need == 2)
        status = spread_ranks(root, call, chosen < 0 ? count : 0, outlooks, near, &ordinal);
    free(outlooks);
    free(near);
    if (status == COMM_OK && need == 2)
        status = take_device(root, call, ordinal, chosen >= 0 && ordinal == lc_gpu_chosen(settings));
    if (watches_pointers)
        root->gpu_memory = &lc_gpu_memory;
    if (status == COMM_OK && !is_clone)
        warn_of_idle_device(root, count);
    return status;
}

void lc_gpu_forget(comm_t *comm)
{
    lc_nccl_close(comm);
}

void lc_gpu_detach(comm_t *root)
{
    lc_gpu_t *gpu = root->family->gpu;
    if (!gpu)
        return;
    close_device(root);
    free(gpu->owners);
    free(gpu);
    root->family->gpu = NULL;
    root->gpu_memory = NULL;
}

static int check_move(const comm_t *comm, const char *call, int ordinal)
{
    int count = visible_devices(comm);
    if (comm != lc_root(comm))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "this is a split or a team, not the family's first communicator");
    if (ordinal < 0 || ordinal >= count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "there is no device %d: this rank sees %d", ordinal, count);
    if (!lc_list_empty(&comm->family->handles))
        return lc_fail(comm, COMM_ERR_STATE, call, "a %s is alive; choose the device before making handles",
                       LC_CONTAINER(comm->family->handles.next, lc_handle_t, link)->kind);
    return COMM_OK;
}

int comm_cuda_use_device(comm_t *comm, int ordinal)
{
    LC_REQUIRE(NULL, __func__, comm);
    COMM_TRY(lc_agree(comm, __func__, check_move(comm, __func__, ordinal)));
    COMM_TRY(lc_device_messages_require_none(comm, __func__));
    close_device(comm);
    return take_device(comm, __func__, ordinal, false);
}

/* This waits for the first device handle, so that a host program starts even on a GPU that the kernels don't suit. */
static int get_ready(const comm_t *comm, const char *call, lc_gpu_t *gpu)
{
    if (!gpu->stream)
        COMM_TRY(lc_gpu_open_stream(comm, call, &gpu->stream));
    if (!gpu->event)
        COMM_TRY(lc_gpu_open_event(comm, call, &gpu->event));
    COMM_TRY(lc_gpu_preload(comm, call, lc_copy_kernel()));
    COMM_TRY(lc_gpu_preload(comm, call, lc_word_kernel()));
    gpu->is_ready = true;
    return COMM_OK;
}

static int refuse_without_gpu(const comm_t *comm, const char *call)
{
    char text[256] = "";
    return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "this rank has no GPU: %s", why_no_gpu(comm, text, sizeof text));
}

int lc_gpu_require(const comm_t *comm, const char *call)
{
    lc_gpu_t *gpu = comm->family->gpu;
    if (!lc_gpu(comm) && !(gpu && lc_settings(comm)->gpu_on_demand && visible_devices(comm)))
        return refuse_without_gpu(comm, call);
    int current = 0;
    LC_CUDA(comm, call, cudaGetDevice(&current));
    if (gpu->self.ordinal < 0)
        COMM_TRY(open_device(comm, call, current));
    if (current != gpu->self.ordinal)
        return lc_fail(comm, COMM_ERR_STATE, call,
                       "the current device is %d, but this rank's is %d; comm_cuda_use_device changes both", current,
                       gpu->self.ordinal);
    return gpu->is_ready ? COMM_OK : get_ready(comm, call, gpu);
}
