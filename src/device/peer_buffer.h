/* Blocks of device memory that neighbours' kernels write to. Only memory of latcomm's own is ever shared, always as a
 * whole allocation, and places in it are named by offsets: so no handle can go stale or miss its base. */
#ifndef LC_DEVICE_PEER_BUFFER_H
#define LC_DEVICE_PEER_BUFFER_H

#include "device/gpu.h"

#include <stdatomic.h>

typedef struct lc_peer_buffer lc_peer_buffer_t;

/* Another rank's buffer, as this rank's kernels see it. */
typedef struct {
    int rank;           /* set by the caller; may be this rank */
    char *base;         /* NULL on both ends if either can't reach the other */
    comm_route_t route; /* the same kind on both ends */
    atomic_int *users;
} lc_mapping_t;

/* How another rank can map an allocation. */
typedef struct {
    cudaIpcMemHandle_t handle; /* for another process */
    char *base;                /* for a thread of the same one */
} lc_export_t;

/* An IPC handle exposes the whole page of this size around a smaller allocation, other allocations included. */
#define LC_IPC_GRANULE ((size_t)2 << 20)

/* Maps the memory of `owner` by COMM_ROUTE_DEVICE or COMM_ROUTE_IPC. Returns NULL if that fails. */
char *lc_map_export(const comm_t *comm, const lc_gpu_owner_t *owner, comm_route_kind_t route,
                    const lc_export_t *export);
void lc_unmap_export(comm_route_kind_t route, char *base);

/* Zeroed, and aligned to 256 bytes. */
int lc_peer_buffer_create(comm_t *comm, const char *call, size_t bytes, lc_peer_buffer_t **buffer);
char *lc_peer_buffer_base(const lc_peer_buffer_t *buffer);

/* Local. The memory is freed once all mappings on it are closed. NULL does nothing. */
void lc_peer_buffer_destroy(comm_t *comm, lc_peer_buffer_t *buffer);

/* Called by all the ranks listed, each of which lists this one, and none twice. Failing to open is no error. Close the
 * mappings whatever the outcome. */
int lc_mappings_open(comm_t *comm, const char *call, lc_peer_buffer_t *buffer, lc_mapping_t *mappings, int count);

/* Once no kernel uses them. */
void lc_mappings_close(lc_mapping_t *mappings, int count);

/* Swaps item i of `mine` for item i of `theirs` with ranks[i]. Several items for one rank pair up in order. */
int lc_swap_with_peers(comm_t *comm, const char *call, const int *ranks, int count, const void *mine, void *theirs,
                       size_t item_bytes);

/* Frees what was destroyed earlier. At the end of a family it gives peers a moment to close their mappings. */
void lc_peer_buffers_reap(comm_t *comm, bool is_last_chance);

#endif
