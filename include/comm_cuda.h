/* GPUs: which one each rank has, and halo exchanges in the order of a stream. docs/cuda.md is the guide.
 *
 * Device and managed pointers need none of this: calls in comm.h take them as they are. Such a call follows the work
 * that was queued on the legacy default stream, as cudaMemcpy does, and its wait returns with the data in place.
 *
 * These functions exist in every build. Without CUDA no rank has a GPU. */
#ifndef COMM_CUDA_H
#define COMM_CUDA_H

#include "comm.h"

/* The same type as cudaStream_t and CUstream. */
typedef struct CUstream_st *comm_stream_t;

typedef enum {
    COMM_PEER_ACCESS_NO,
    COMM_PEER_ACCESS_YES,    /* also where it is the same GPU */
    COMM_PEER_ACCESS_UNKNOWN /* it is on this host, but hidden from this process */
} comm_peer_access_t;

typedef struct {
    int ordinal;                    /* as its own rank's CUDA runtime counts; -1 if the rank has no GPU */
    char uuid[41];                  /* "GPU-" and the digits, as nvidia-smi prints them; "" if there is none */
    int sharers;                    /* ranks of the family that use it, its own included */
    comm_peer_access_t peer_access; /* from the calling rank's GPU to this one */
    uint64_t reserved[4];
} comm_cuda_device_t;

/* The GPU of any rank. When a family starts, a rank keeps the device that its thread has already used or chosen.
 * Otherwise it gets, and makes current, visible device number comm_host_rank modulo their count. */
COMM_API int comm_cuda_device(const comm_t *comm, int rank, comm_cuda_device_t *device);

/* Collective over the family's first communicator. Moves this rank to another device, and makes that current. Refused
 * while any handle or split of the family is alive. */
COMM_API int comm_cuda_use_device(comm_t *comm, int ordinal);

/* The route that a plan made with `.device` tries towards `peer`, and why none is faster. comm_halo_route tells what a
 * plan got, and comm_request_route what a message takes. */
COMM_API int comm_cuda_route(const comm_t *comm, int peer, comm_route_t *route);

/* From now on the plan's exchanges are ordered by `stream`, which may be NULL for the legacy default stream. A start
 * follows the work that is queued there. Work that is queued after a wait, or after a test that reports completion,
 * sees the ghosts; the host waits only for messages on the staged and GPU-aware routes. Refused during an exchange.
 * Ordering a new stream after the old one is up to the caller. */
COMM_API int comm_cuda_halo_set_stream(comm_halo_t *halo, comm_stream_t stream);

/* Waits on the host for the plan's stream. A wait on the device gives up after the timeout, or after ten minutes if
 * none is set: this call, or else a later start or wait, then returns COMM_ERR_TIMEOUT, and the plan can only be freed.
 */
COMM_API int comm_cuda_halo_synchronize(comm_halo_t *halo);

/* Whether a start with its wait can be captured in a CUDA graph, on this rank and with the faces now selected. If not,
 * *reason says why; `reason` may be NULL. A graph may be replayed any number of times while the plan lives, also
 * between ordinary exchanges on the same stream. Thread ranks that share a GPU must capture the same exchanges. */
COMM_API bool comm_cuda_halo_can_capture(const comm_halo_t *halo, const char **reason);

#endif
