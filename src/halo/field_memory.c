/* comm_memory_allocate, comm_memory_free and comm_memory_keep: memory for fields that neighbours can read. */
#include "core/family.h"
#include "core/progress_thread.h"
#include "core/shared.h"
#include "halo/halo.h"
#include "halo/host/allocation.h"
#include "path/paths.h"

#include <stdlib.h>

/* Frees an allocation's record. comm_finalize calls this in any state, when a neighbour may still be reading a block of
 * shared memory. So such a block is left alone here, and is freed with the host's whole segment. */
static void destroy(lc_handle_t *handle)
{
    lc_allocation_t *allocation = LC_CONTAINER(handle, lc_allocation_t, handle);
    if (!allocation->shared)
        free(allocation->block);
    lc_allocation_remove(handle->comm, allocation);
    lc_handle_remove(handle);
    free(allocation);
}

static void release(lc_allocation_t *allocation)
{
    if (allocation->shared)
        lc_shared_release_field(allocation->handle.comm, allocation->block);
    destroy(&allocation->handle);
}

int comm_memory_allocate(comm_t *comm, size_t bytes, void **memory)
{
    if (memory)
        *memory = NULL;
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, memory);
    LC_ENTER(comm);
    if ((double)bytes >= LC_MAX_ARRAY_BYTES)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "%zu bytes are over the limit of 2^48", bytes);
    lc_allocation_t *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return lc_out_of_memory(comm, __func__);
    char *block = lc_shared_allocate_field(comm, bytes);
    allocation->shared = block;
    block = block ? block : calloc(bytes + LC_LINE_BYTES, 1);
    if (!block) {
        free(allocation);
        return lc_fail(comm, COMM_ERR_MEMORY, __func__, "out of memory for %zu bytes", bytes);
    }
    allocation->block = block;
    allocation->bytes = bytes;
    allocation->memory = block + -(uintptr_t)block % LC_LINE_BYTES;
    lc_handle_add(comm, &allocation->handle, "field memory", destroy);
    if (!lc_allocation_add(comm, allocation)) {
        release(allocation);
        return lc_out_of_memory(comm, __func__);
    }
    *memory = allocation->memory;
    return COMM_OK;
}

static int find_unused(comm_t *comm, const char *call, const void *memory, lc_allocation_t **allocation)
{
    *allocation = lc_allocation_at(comm, memory);
    if (!*allocation || (*allocation)->memory != memory)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call,
                       "%p isn't from comm_memory_allocate on this family, or was freed already", memory);
    const comm_halo_t *user = lc_halo_using(comm, memory, (*allocation)->bytes);
    return user ? lc_halo_require_idle(user, call) : COMM_OK;
}

int comm_memory_free(comm_t *comm, void *memory)
{
    if (!memory)
        return COMM_OK;
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    lc_allocation_t *allocation = NULL;
    COMM_TRY(find_unused(comm, __func__, memory, &allocation));
    /* A peer could still be reading this memory for a send that was never waited for, so retract such sends' offers. */
    lc_shm_retract_offers(comm->family);
    release(allocation);
    return COMM_OK;
}

int comm_memory_keep(comm_t *comm, void *memory)
{
    if (!memory)
        return COMM_OK;
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    lc_allocation_t *allocation = NULL;
    COMM_TRY(find_unused(comm, __func__, memory, &allocation));
    comm->family->shared.segment.stays_mapped |= allocation->shared;
    allocation->block = NULL;
    destroy(&allocation->handle);
    return COMM_OK;
}
