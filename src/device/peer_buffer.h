/* A peer buffer is device memory that other ranks of the host map, so that their kernels can write to it.
 *
 * Only latcomm's own allocations are shared, each as a whole, and ranks name places in them by offsets. So an IPC
 * handle always refers to the start of an allocation, which lives until the last peer has unmapped it. */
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
    atomic_int *users;  /* the owner's count of mappings, in shared host memory */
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

/* The memory is zeroed, and aligned to 256 bytes. */
int lc_peer_buffer_create(comm_t *comm, const char *call, size_t bytes, lc_peer_buffer_t **buffer);
char *lc_peer_buffer_base(const lc_peer_buffer_t *buffer);

/* Local. The memory is freed once all peers have closed their mappings of it. NULL does nothing. */
void lc_peer_buffer_destroy(comm_t *comm, lc_peer_buffer_t *buffer);

/* Makes lc_peer_buffer_destroy leave the device memory allocated until the process ends. */
void lc_peer_buffer_leak(lc_peer_buffer_t *buffer);

/* Offers `buffer` to the ranks in `mappings`, and maps theirs. Each of those ranks makes the same call and lists this
 * rank, and no rank is listed twice. A buffer that can't be mapped is no error: its `base` stays NULL, and its route
 * says why. The caller closes the mappings even if this call fails. */
int lc_mappings_open(comm_t *comm, const char *call, lc_peer_buffer_t *buffer, lc_mapping_t *mappings, int count);

/* No kernel may still be using the mappings. */
void lc_mappings_close(lc_mapping_t *mappings, int count);

/* Sends item i of `mine` to ranks[i], and receives item i of `theirs` from it. If a rank is listed several times, its
 * items pair up in order. */
int lc_swap_with_peers(comm_t *comm, const char *call, const int *ranks, int count, const void *mine, void *theirs,
                       size_t item_bytes);

/* Frees the destroyed buffers that no peer has mapped any more. With `is_last_chance`, at the end of a family, it waits
 * up to two seconds for the peers. */
void lc_peer_buffers_reap(comm_t *comm, bool is_last_chance);

#endif
