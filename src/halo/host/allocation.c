#include "halo/host/allocation.h"

#include "core/family.h"

lc_allocation_t *lc_allocation_at(const comm_t *comm, const void *address)
{
    lc_list_t *all = &comm->family->allocations;
    for (lc_list_t *node = all->previous; node != all; node = node->previous) {
        lc_allocation_t *allocation = LC_CONTAINER(node, lc_allocation_t, link);
        if (address != allocation->memory && (uintptr_t)address - (uintptr_t)allocation->memory >= allocation->bytes)
            continue;
        if (node != all->previous) {
            lc_list_remove(node);
            lc_list_append(all, node);
        }
        return allocation;
    }
    return NULL;
}
