/* Giving each rank of a family its GPU, and taking it away at the end. */
#include "device_attach/attach.h"

#include "base/hash.h"
#include "bootstrap/agree.h"
#include "core/family.h"
#include "core/progress_thread.h"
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

/* Makes a strided copy once the work on the legacy default stream has finished, and waits for the copy. It also fails
 * if a kernel has given up waiting for a peer, since the data may then have been computed from ghosts that never
 * arrived. */
static int copy(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest)
{
    COMM_TRY(lc_gpu_require(comm, call));
    const lc_gpu_t *gpu = lc_gpu(comm);
    COMM_TRY(lc_gpu_follow(comm, call, gpu->stream, cudaStreamLegacy, gpu->event));
    COMM_TRY(lc_gpu_queue_copy(comm, call, to, from, nest, gpu->stream));
    COMM_TRY(lc_gpu_drain(comm, call, gpu->stream));
    return lc_monitor_check(comm, call);
}

/* The layers below src/device reach the GPU through this table. */
static const lc_gpu_memory_t gpu_memory = {.holds = comm_cuda_is_device_memory,
                                           .take_pinned = lc_gpu_take_pinned,
                                           .give_pinned = lc_gpu_give_pinned,
                                           .copy = copy,
                                           .start_message = lc_device_message_start,
                                           .finish_message = lc_device_message_finish,
                                           .release_message = lc_device_message_release,
                                           .message_route = lc_device_message_route,
                                           .set_message_stream = lc_device_message_set_stream};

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
    /* A process is identified by a hash that includes random bytes from the kernel, since processes in different
     * containers may have the same pid. */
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
    LC_ON_RANKS_GPU(root);
    lc_device_messages_close(root);
    lc_nccl_close(root);
    lc_monitor_close(gpu);
    lc_peer_buffers_reap(root, true);
    lc_gpu_free_pinned(gpu);
    lc_gpu_close_stream(gpu->stream);
    lc_gpu_close_stream(gpu->nccl_stream);
    lc_gpu_close_event(gpu->event);
    gpu->stream = gpu->nccl_stream = NULL;
    gpu->event = NULL;
    gpu->is_ready = false;
    gpu->self.ordinal = -1;
}

/* Collective. Makes the device `ordinal` this rank's GPU, and gathers every rank's choice on all ranks. `ordinal` is -1
 * for no GPU. `is_current` says that the device is already the thread's current one. */
static int take_device(comm_t *root, const char *call, int ordinal, bool is_current)
{
    lc_gpu_t *gpu = root->family->gpu;
    int status =
        ordinal < 0 || is_current ? COMM_OK : lc_cuda_status(root, call, cudaSetDevice(ordinal), "cudaSetDevice");
    if (ordinal >= 0 && status == COMM_OK)
        status = lc_gpu_open(root, call, ordinal);
    if (status != COMM_OK)
        comm_fail(status, "%s. COMM_GPU=0 runs without GPUs", comm_error());
    status = lc_agree(root, call, status);
    if (status == COMM_OK)
        status = lc_gather_all(root, call, &gpu->self, gpu->owners, sizeof gpu->self);
    if (status != COMM_OK)
        close_device(root);
    else if (ordinal >= 0)
        root->gpu_memory = &gpu_memory;
    return status;
}

/* The devices that a rank can choose from. */
typedef struct {
    /* A hash of the devices' PCI addresses, in the order of their numbers. It is 0 if the rank has no choice to make,
     * for example because the program has chosen its device. */
    uint64_t devices;
    uint64_t near; /* bit d is set if device d is near the rank's cores */
} view_t;

static view_t look_at_devices(int count)
{
    view_t view = {0};
    for (int ordinal = 0; ordinal < count && count <= LC_MOST_DEVICES; ordinal++) {
        char address[32] = "";
        lc_cuda_worked(cudaDeviceGetPCIBusId(address, sizeof address, ordinal));
        view.devices = lc_hash_text(view.devices, address, strlen(address)) | 1;
        view.near |= (uint64_t)lc_runs_near(address) << ordinal;
    }
    return view;
}

/* Collective. Sets *ordinal to this rank's GPU among the `count` visible ones, unless `count` is 0. A GPU near the
 * rank's cores is preferred only if all ranks of the host see the same GPUs, and none has chosen one itself. Otherwise
 * the host's ranks get the GPUs round-robin. */
static int spread_ranks(comm_t *root, const char *call, int count, view_t *all, uint64_t *near, int *ordinal)
{
    view_t mine = look_at_devices(count);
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

/* Returns whether a CUDA driver is installed, but is too old for latcomm's CUDA runtime. Such a driver may still serve
 * the application's own, older runtime. latcomm must then recognise and refuse the application's device pointers,
 * rather than read them as host memory. */
static bool has_unusable_driver(const comm_t *root, bool warns)
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (lc_cuda_worked(error) || error != cudaErrorInsufficientDriver || lc_gpu_driver_version() == 0)
        return false;
    char text[LC_ERROR_BYTES] = "";
    if (warns && root->host_rank == 0)
        lc_log(root, "no GPU is used, and device pointers will be refused: %s", lc_why_no_gpu(root, text, sizeof text));
    return true;
}

int lc_gpu_attach(comm_t *root, const char *call, int chosen, bool is_clone)
{
    const lc_settings_t *settings = lc_settings(root);
    int count = settings->gpu_on_demand ? 0 : lc_gpu_count(root);
    bool watches_pointers =
        settings->gpu && count == 0 &&
        (settings->gpu_on_demand ? lc_gpu_driver_version() > 0 : has_unusable_driver(root, !is_clone));
    enum { NOTHING, POINTER_CHECKS, DEVICES };
    /* This is what this rank needs. lc_agree_among replaces it by the most that any rank needs. */
    uint32_t need = count ? DEVICES : watches_pointers ? POINTER_CHECKS : NOTHING;
    COMM_TRY(lc_agree_among(root, call, NULL, root->size, root->rank, COMM_OK, &need));
    if (need == NOTHING)
        return COMM_OK;
    view_t *views = calloc((size_t)root->size, sizeof *views);
    uint64_t *near = calloc((size_t)root->host_size, sizeof *near);
    bool allocated = make_state(root) && views && near;
    int status = lc_agree(root, call, allocated ? COMM_OK : lc_out_of_memory(root, call)), ordinal = chosen;
    if (allocated && status == COMM_OK && need == DEVICES)
        status = spread_ranks(root, call, chosen < 0 ? count : 0, views, near, &ordinal);
    free(views);
    free(near);
    if (status == COMM_OK && need == DEVICES)
        status = take_device(root, call, ordinal, chosen >= 0 && ordinal == lc_gpu_chosen(settings));
    if (watches_pointers)
        root->gpu_memory = &gpu_memory;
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
    int count = lc_gpu_count(comm);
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
    LC_ENTER(comm);
    COMM_TRY(lc_agree(comm, __func__, check_move(comm, __func__, ordinal)));
    COMM_TRY(lc_device_messages_require_none(comm, __func__));
    close_device(comm);
    return take_device(comm, __func__, ordinal, false);
}
