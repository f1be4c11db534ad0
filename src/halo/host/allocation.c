#include "halo/host/allocation.h"

#include "core/family.h"

#include <search.h>

/* Orders allocations for tsearch. They never overlap, so a range that overlaps one counts as equal to it. An empty
 * allocation still has an address of its own. */
static int compare_ranges(const void *left, const void *right)
{
    const lc_allocation_t *a = left, *b = right;
    uintptr_t a_start = (uintptr_t)a->memory, b_start = (uintptr_t)b->memory;
    if (a_start < b_start)
        return b_start - a_start < a->bytes ? 0 : -1;
    return a_start > b_start && a_start - b_start >= b->bytes;
}

bool lc_allocation_add(const comm_t *comm, lc_allocation_t *allocation)
{
    return tsearch(allocation, &comm->family->fields.tree, compare_ranges);
}

void lc_allocation_remove(const comm_t *comm, lc_allocation_t *allocation)
{
    tdelete(allocation, &comm->family->fields.tree, compare_ranges);
    comm->family->fields.last_found = NULL;
}

lc_allocation_t *lc_allocation_at(const comm_t *comm, const void *address)
{
    lc_allocation_t *last = comm->family->fields.last_found;
    if (last && (uintptr_t)address - (uintptr_t)last->memory < last->bytes)
        return last;
    void *node = tfind(&(lc_allocation_t){.memory = (char *)address}, &comm->family->fields.tree, compare_ranges);
    return comm->family->fields.last_found = node ? *(lc_allocation_t **)node : NULL;
}
