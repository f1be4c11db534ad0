/* The record of the memory that comm_memory_allocate has given out. */
#ifndef LC_HALO_ALLOCATION_H
#define LC_HALO_ALLOCATION_H

#include "core/communicator.h"

typedef struct lc_allocation {
    char *memory;
    size_t bytes;
    bool shared;
    /* The address that the allocator returned. `memory` is the first aligned address in this block. */
    char *block;
    lc_handle_t handle;
} lc_allocation_t;

/* Enters an allocation in the family's record. Returns false if out of memory. */
bool lc_allocation_add(const comm_t *comm, lc_allocation_t *allocation);
void lc_allocation_remove(const comm_t *comm, lc_allocation_t *allocation);

/* Returns the family's allocation that holds this address, or NULL. It takes time logarithmic in the number of
 * allocations. */
lc_allocation_t *lc_allocation_at(const comm_t *comm, const void *address);

#endif
