/* The record of the memory that comm_memory_allocate has given out. */
#ifndef LC_HALO_ALLOCATION_H
#define LC_HALO_ALLOCATION_H

#include "core/communicator.h"

typedef struct lc_allocation {
    char *memory;
    size_t bytes;
    bool shared;
    char *block; /* as allocated; `memory` is its first aligned address */
    lc_handle_t handle;
} lc_allocation_t;

/* Returns false if out of memory. */
bool lc_allocation_add(const comm_t *comm, lc_allocation_t *allocation);
void lc_allocation_remove(const comm_t *comm, lc_allocation_t *allocation);

/* The family's allocation that holds this address, or NULL. The time is logarithmic in their number. */
lc_allocation_t *lc_allocation_at(const comm_t *comm, const void *address);

#endif
