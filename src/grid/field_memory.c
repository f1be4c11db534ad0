/* Memory for fields that can be lent. */
#include "core/engine.h"
#include "core/shared.h"
#include "grid/halo.h"

#include <stdlib.h>

typedef struct {
    lc_handle_t handle;
    char *block, *memory;
    size_t bytes;
    bool shared;
} allocation_t;

static void destroy(lc_handle_t *handle)
{
    allocation_t *allocation = LC_CONTAINER(handle, allocation_t, handle);
    if (allocation->shared)
        lc_shared_release(handle->comm, allocation->block);
    else
        free(allocation->block);
    lc_handle_remove(handle);
    free(allocation);
}

int comm_memory_allocate(comm_t *comm, size_t bytes, void **memory)
{
    if (memory)
        *memory = NULL;
    LC_REQUIRE(NULL, __func__, comm);
    LC_REQUIRE(comm, __func__, memory);
    if ((double)bytes >= LC_MAX_ARRAY_BYTES)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "%zu bytes are over the limit of 2^48", bytes);
    allocation_t *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return lc_out_of_memory(comm, __func__);
    char *block = lc_shared_can_spare(comm, bytes) ? lc_shared_allocate(comm, bytes + 1, 1) : NULL;
    allocation->shared = block;
    block = block ? block : calloc(bytes + LC_LINE_BYTES, 1);
    if (!block) {
        free(allocation);
        return lc_fail(comm, COMM_ERR_MEMORY, __func__, "out of memory for %zu bytes", bytes);
    }
    allocation->block = block;
    allocation->bytes = bytes;
    *memory = allocation->memory = block + -(uintptr_t)block % LC_LINE_BYTES;
    lc_handle_add(comm, &allocation->handle, "field memory", destroy);
    return COMM_OK;
}

int comm_memory_free(comm_t *comm, void *memory)
{
    if (!memory)
        return COMM_OK;
    LC_REQUIRE(NULL, __func__, comm);
    const lc_list_t *handles = &comm->engine->handles;
    for (lc_list_t *node = handles->previous; node != handles; node = node->previous) {
        lc_handle_t *handle = LC_CONTAINER(node, lc_handle_t, link);
        if (handle->destroy != destroy || LC_CONTAINER(handle, allocation_t, handle)->memory != memory)
            continue;
        const comm_halo_t *user = lc_halo_using(comm, memory, LC_CONTAINER(handle, allocation_t, handle)->bytes);
        if (user)
            return lc_halo_require_idle(user, __func__);
        destroy(handle);
        return COMM_OK;
    }
    return lc_fail(comm, COMM_ERR_ARGUMENT, __func__,
                   "%p isn't from comm_memory_allocate on this family, or was freed already", memory);
}
