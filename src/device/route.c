/* Which GPUs the other ranks have, and how device memory gets to them. */
#include "core/family.h"
#include "core/progress_thread.h"
#include "core/shared.h"
#include "device/gpu.h"
#include "device/query.h"

#include <string.h>

static const lc_gpu_owner_t *owner_of(const comm_t *comm, int rank)
{
    return &comm->family->gpu->owners[lc_global_rank(comm, rank)];
}

static bool same_gpu(const lc_gpu_owner_t *a, const lc_gpu_owner_t *b)
{
    return a->ordinal >= 0 && b->ordinal >= 0 && memcmp(&a->uuid, &b->uuid, sizeof a->uuid) == 0;
}

bool lc_gpu_is_in_process(const comm_t *comm, int rank)
{
    return owner_of(comm, rank)->process == lc_gpu(comm)->self.process;
}

int lc_gpu_sharers(const comm_t *comm, int rank)
{
    int sharers = 0;
    for (int other = 0; other < lc_root(comm)->size; other++)
        sharers += same_gpu(owner_of(comm, rank), &comm->family->gpu->owners[other]);
    return sharers;
}

int lc_gpu_first_user(const comm_t *comm, const cudaUUID_t *uuid)
{
    for (int rank = 0; rank < lc_root(comm)->size; rank++)
        if (same_gpu(&(lc_gpu_owner_t){.uuid = *uuid}, &comm->family->gpu->owners[rank]))
            return rank;
    return COMM_NO_RANK;
}

int lc_gpu_ordinal_of(const cudaUUID_t *uuid)
{
    int count = 0;
    struct cudaDeviceProp properties;
    lc_cuda_worked(cudaGetDeviceCount(&count));
    for (int ordinal = 0; ordinal < count; ordinal++)
        if (lc_cuda_worked(cudaGetDeviceProperties(&properties, ordinal)) &&
            memcmp(&properties.uuid, uuid, sizeof *uuid) == 0)
            return ordinal;
    return -1;
}

bool lc_gpu_threads_share(const comm_t *comm)
{
    const lc_gpu_owner_t *first = comm->family->gpu->owners, *end = first + lc_root(comm)->size;
    uint64_t process = owner_of(comm, comm->rank)->process;
    for (const lc_gpu_owner_t *a = first; a < end; a++)
        for (const lc_gpu_owner_t *b = a + 1; a->process == process && b < end; b++)
            if (b->process == process && same_gpu(a, b))
                return true;
    return false;
}

comm_route_t lc_gpu_route_on_host(const lc_gpu_owner_t *me, const lc_gpu_owner_t *peer)
{
    if (me->process == peer->process)
        return me->device_copy && peer->device_copy
                   ? (comm_route_t){COMM_ROUTE_DEVICE, ""}
                   : (comm_route_t){COMM_ROUTE_STAGED, "COMM_DEVICE_COPY is off at one end"};
    return me->ipc && peer->ipc ? (comm_route_t){COMM_ROUTE_IPC, ""}
                                : (comm_route_t){COMM_ROUTE_STAGED, "COMM_CUDA_IPC is off at one end"};
}

comm_route_t lc_gpu_route(const comm_t *comm, int rank)
{
    const lc_gpu_owner_t *me = owner_of(comm, comm->rank), *peer = owner_of(comm, rank);
    if (me->ordinal < 0)
        return (comm_route_t){COMM_ROUTE_STAGED, "this rank took its GPU on demand; call comm_cuda_use_device"};
    if (peer->ordinal < 0)
        return (comm_route_t){COMM_ROUTE_STAGED, "the peer has no GPU"};
    if (lc_verifying(comm))
        return (comm_route_t){COMM_ROUTE_STAGED, "checking mode reads every message on the host"};
    if (lc_shares_memory(comm, rank))
        return lc_gpu_route_on_host(me, peer);
    bool away = comm->hosts[rank] != comm->hosts[comm->rank];
    if (me->gpu_aware && peer->gpu_aware)
        return (comm_route_t){COMM_ROUTE_GPU_AWARE, away ? "the peer is on another host" : lc_no_shm_reason(comm)};
    return (comm_route_t){COMM_ROUTE_STAGED,
                          lc_backend_limits(comm)->device_pointers || me->gpu_aware
                              ? "no memory is shared, and COMM_GPU_AWARE is off at one end"
                              : "no memory is shared, and the backend isn't GPU-aware, or can't say"};
}

int comm_cuda_route(const comm_t *comm, int peer, comm_route_t *route)
{
    COMM_TRY(lc_check_device_query(comm, __func__, peer, route));
    LC_ENTER(comm);
    COMM_TRY(lc_gpu_require(comm, __func__));
    *route = lc_gpu_route(comm, peer);
    return COMM_OK;
}

/* Finds out whether this rank's GPU has peer access to the GPU of `rank`. That GPU is looked up by its UUID, since a
 * device number means nothing outside its own process. */
static int find_peer_access(const comm_t *comm, const char *call, int rank, comm_peer_access_t *access)
{
    const lc_gpu_owner_t *me = owner_of(comm, comm->rank), *peer = owner_of(comm, rank);
    *access = same_gpu(me, peer) ? COMM_PEER_ACCESS_YES : COMM_PEER_ACCESS_NO;
    if (same_gpu(me, peer) || me->ordinal < 0 || comm->hosts[rank] != comm->hosts[comm->rank])
        return COMM_OK;
    int ordinal = lc_gpu_ordinal_of(&peer->uuid), can = 0;
    if (ordinal >= 0)
        LC_CUDA(comm, call, cudaDeviceCanAccessPeer(&can, me->ordinal, ordinal));
    *access = ordinal < 0 ? COMM_PEER_ACCESS_UNKNOWN : can ? COMM_PEER_ACCESS_YES : COMM_PEER_ACCESS_NO;
    return COMM_OK;
}

int comm_cuda_device(const comm_t *comm, int rank, comm_cuda_device_t *device)
{
    COMM_TRY(lc_check_device_query(comm, __func__, rank, device));
    *device = (comm_cuda_device_t){.ordinal = -1};
    if (!comm->family->gpu || owner_of(comm, rank)->ordinal < 0)
        return COMM_OK;
    const lc_gpu_owner_t *owner = owner_of(comm, rank);
    device->ordinal = owner->ordinal;
    lc_append(device->uuid, sizeof device->uuid, "GPU");
    for (int i = 0; i < 16; i++)
        lc_append(device->uuid, sizeof device->uuid, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                  (unsigned char)owner->uuid.bytes[i]);
    device->sharers = lc_gpu_sharers(comm, rank);
    return find_peer_access(comm, __func__, rank, &device->peer_access);
}
