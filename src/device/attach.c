/* Choosing a GPU for each rank, and what follows from the choices. */
#include "device/attach.h"

#include "core/agree.h"
#include "core/engine.h"
#include "core/hash.h"
#include "device/block.h"
#include "device/copy_kernel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

lc_gpu_t *lc_gpu(const comm_t *comm)
{
    return comm->gpu_memory ? comm->engine->gpu : NULL;
}

static int visible_devices(const comm_t *comm)
{
    int count = 0;
    return comm->engine->settings.gpu && lc_cuda_worked(cudaGetDeviceCount(&count)) ? count : 0;
}

/* cudaGetDevice says 0 both for that choice and for none. Only the driver can tell them apart. */
static bool thread_has_context(void)
{
    void *address = NULL, *context = NULL;
#if CUDART_VERSION >= 12050
    cudaError_t error = cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &address, 12000, cudaEnableDefault, NULL);
#else
    cudaError_t error = cudaGetDriverEntryPoint("cuCtxGetCurrent", &address, cudaEnableDefault, NULL);
#endif
    int (*get_current)(void **) = NULL;
    memcpy(&get_current, &address, sizeof address);
    return lc_cuda_worked(error) && get_current && get_current(&context) == 0 && context;
}

/* Processes in different containers may have one id, but not the same random bytes from the kernel. */
static uint64_t this_process(void)
{
    return lc_hash_text((uint64_t)getpid(), (const char *)getauxval(AT_RANDOM), 16);
}

static void close_device(comm_t *root)
{
    lc_gpu_t *gpu = root->engine->gpu;
    lc_blocks_reap(root, true);
    lc_gpu_free_pinned(gpu);
    lc_gpu_close_stream(gpu->stream);
    if (gpu->event)
        lc_cuda_worked(cudaEventDestroy(gpu->event));
    gpu->stream = NULL;
    gpu->event = NULL;
    root->gpu_memory = NULL;
}

static int open_device(comm_t *root, const char *call, int ordinal, bool is_current, lc_gpu_owner_t *me)
{
    lc_gpu_t *gpu = root->engine->gpu;
    struct cudaDeviceProp properties;
    if (!is_current)
        LC_CUDA(root, call, cudaSetDevice(ordinal));
    LC_CUDA(root, call, cudaGetDeviceProperties(&properties, ordinal));
    LC_CUDA(root, call, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking));
    LC_CUDA(root, call, cudaEventCreateWithFlags(&gpu->event, cudaEventDisableTiming));
    COMM_TRY(lc_gpu_preload(root, call, lc_copy_kernel()));
    gpu->processors = properties.multiProcessorCount;
    gpu->ordinal = me->ordinal = ordinal;
    me->uuid = properties.uuid;
    root->gpu_memory = &lc_gpu_memory;
    return COMM_OK;
}

/* Collective. `ordinal` is -1 for no GPU. */
static int take_device(comm_t *root, const char *call, int ordinal, bool is_current)
{
    const lc_engine_t *engine = root->engine;
    lc_gpu_owner_t me;
    memset(&me, 0, sizeof me);
    me.process = this_process();
    me.ordinal = -1;
    me.device_copy = engine->settings.device_copy;
    me.ipc = engine->settings.cuda_ipc;
    me.gpu_aware = engine->settings.gpu_aware && engine->limits.device_pointers;
    int status = ordinal < 0 ? COMM_OK : open_device(root, call, ordinal, is_current, &me);
    if (status != COMM_OK) {
        char text[LC_ERROR_BYTES] = "";
        lc_append(text, sizeof text, "%s. COMM_GPU=0 runs without GPUs", comm_error());
        comm_fail(status, "%s", text);
    }
    status = lc_agree(root, call, status);
    if (status == COMM_OK)
        status = lc_gather_all(root, call, &me, engine->gpu->owners, sizeof me);
    if (status != COMM_OK)
        close_device(root);
    return status;
}

int lc_gpu_attach(comm_t *root, const char *call)
{
    int count = visible_devices(root);
    uint32_t most = (uint32_t)count;
    COMM_TRY(lc_agree_among(root, call, NULL, root->size, root->rank, COMM_OK, &most));
    if (most == 0)
        return COMM_OK;
    lc_gpu_t *gpu = root->engine->gpu = calloc(1, sizeof *gpu);
    if (gpu) {
        lc_list_init(&gpu->retired);
        gpu->owners = calloc((size_t)root->size, sizeof *gpu->owners);
    }
    if (!gpu || !gpu->owners)
        return lc_agree(root, call, lc_out_of_memory(root, call));
    int ordinal = -1;
    bool chosen = count && thread_has_context() && lc_cuda_worked(cudaGetDevice(&ordinal));
    return take_device(root, call, chosen || !count ? ordinal : root->host_rank % count, chosen);
}

void lc_gpu_detach(comm_t *root)
{
    lc_gpu_t *gpu = root->engine->gpu;
    if (!gpu)
        return;
    close_device(root);
    free(gpu->owners);
    free(gpu);
    root->engine->gpu = NULL;
}

static int check_move(const comm_t *comm, const char *call, int ordinal)
{
    int count = visible_devices(comm);
    if (comm != comm->engine->root)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "this is a split or a team, not the family's first communicator");
    if (ordinal < 0 || ordinal >= count)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "there is no device %d: this rank sees %d", ordinal, count);
    if (!lc_list_empty(&comm->engine->handles))
        return lc_fail(comm, COMM_ERR_STATE, call, "a %s is alive; choose the device before making handles",
                       LC_CONTAINER(comm->engine->handles.next, lc_handle_t, link)->kind);
    return COMM_OK;
}

int comm_cuda_use_device(comm_t *comm, int ordinal)
{
    LC_REQUIRE(NULL, __func__, comm);
    COMM_TRY(lc_agree(comm, __func__, check_move(comm, __func__, ordinal)));
    close_device(comm);
    return take_device(comm, __func__, ordinal, false);
}

int lc_gpu_require(const comm_t *comm, const char *call)
{
    const lc_gpu_t *gpu = lc_gpu(comm);
    int current = 0;
    if (!gpu)
        return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "this rank has no GPU: %s",
                       comm->engine->settings.gpu ? cudaGetErrorString(cudaGetDeviceCount(&current))
                                                  : "COMM_GPU is off");
    LC_CUDA(comm, call, cudaGetDevice(&current));
    if (current != gpu->ordinal)
        return lc_fail(comm, COMM_ERR_STATE, call,
                       "the current device is %d, but this rank's is %d; comm_cuda_use_device changes both", current,
                       gpu->ordinal);
    return COMM_OK;
}
