/* The record of the memory that comm_memory_allocate has given out. */
#ifndef LC_HALO_ALLOCATION_H
#define LC_HALO_ALLOCATION_H

#include "core/communicator.h"

typedef struct {
    char *memory;
    size_t bytes;
    bool shared;
    char *block; /* as allocated; `memory` is its first aligned address */
    lc_list_t link;
    lc_handle_t handle;
} lc_allocation_t;

/* The family's allocation that holds this address, or NULL. Quick for those that were asked for lately. */
lc_allocation_t *lc_allocation_at(const comm_t *comm, const void *address);

#endif
