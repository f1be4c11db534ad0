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
    int rank; /* the buffer's owner, which may be this rank; the caller sets it */
    /* The address at which the buffer is mapped. It is NULL on both ranks if either can't map the other's buffer. */
    char *base;
    comm_route_t route; /* the route to the owner; both ranks get the same kind */
    atomic_int *users;  /* the owner's count of mappings, in shared host memory */
} lc_mapping_t;

/* What another rank needs in order to map one of this rank's allocations. */
typedef struct {
    cudaIpcMemHandle_t handle; /* used by a rank in another process */
    char *base;                /* used by a rank that is a thread of the owner's process */
} lc_export_t;

/* CUDA IPC shares memory in pages of this size, so the handle of a smaller allocation also exposes any other
 * allocations in its page. */
#define LC_IPC_GRANULE ((size_t)2 << 20)

/* Maps an allocation that the rank `owner` has exported, and returns its address, or NULL on failure. `route` is
 * COMM_ROUTE_DEVICE or COMM_ROUTE_IPC. */
char *lc_map_export(const comm_t *comm, const lc_gpu_owner_t *owner, comm_route_kind_t route,
                    const lc_export_t *export);
void lc_unmap_export(comm_route_kind_t route, char *base);

/* Allocates a peer buffer. Its memory is zeroed, and aligned to 256 bytes. */
int lc_peer_buffer_create(comm_t *comm, const char *call, size_t bytes, lc_peer_buffer_t **buffer);
char *lc_peer_buffer_base(const lc_peer_buffer_t *buffer);

/* Destroys the buffer without waiting for other ranks. Its memory is freed later if some peer has yet to close its
 * mapping. Does nothing for NULL. */
void lc_peer_buffer_destroy(comm_t *comm, lc_peer_buffer_t *buffer);

/* Makes lc_peer_buffer_destroy leave the device memory allocated until the process ends. */
void lc_peer_buffer_leak(lc_peer_buffer_t *buffer);

/* Lets the ranks named in `mappings` map `buffer`, and maps their buffers in return. Each of those ranks must make the
 * same call and name this rank, and no rank may be named twice. It is no error if a peer's buffer can't be mapped: that
 * mapping's `base` stays NULL, and its `route` says why. The caller must close the mappings even if this call fails. */
int lc_mappings_open(comm_t *comm, const char *call, lc_peer_buffer_t *buffer, lc_mapping_t *mappings, int count);

/* Unmaps the peers' buffers. No kernel may still be using them. */
void lc_mappings_close(lc_mapping_t *mappings, int count);

/* Sends item i of `mine` to ranks[i], and receives item i of `theirs` from it. If a rank is listed several times, its
 * items pair up in order. */
int lc_swap_with_peers(comm_t *comm, const char *call, const int *ranks, int count, const void *mine, void *theirs,
                       size_t item_bytes);

/* Frees those of this rank's destroyed buffers that no peer has mapped any more. `is_last_chance` is set when the
 * family ends, and makes the call wait up to two seconds for peers to close their mappings. */
void lc_peer_buffers_reap(comm_t *comm, bool is_last_chance);

#endif
