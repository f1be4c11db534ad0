/* GPUs: which one each rank has, and exchanges, messages and sums in the order of a stream. docs/cuda.md is the guide.
 *
 * The calls in comm.h take device and managed pointers as they are, without this header. Such a call follows the work
 * that was queued on the legacy default stream, as cudaMemcpy does, and when its wait returns, the data has arrived.
 *
 * Failures on the GPU. A kernel that waits for another rank gives up after the timeout, or after ten minutes if none is
 * set, and within a second if that rank has ended. CUDA knows nothing of this, so cudaStreamSynchronize succeeds. Every
 * later start, wait or test of that plan or sum fails, and it can only be freed. Until it is freed, the rank's results
 * may come from stale data, so these fail too: comm_cuda_synchronize, comm_cuda_exact_collect, the start of any sum on
 * the GPU, and any call that waits for a copy of device memory. Freeing the plan or sum returns the failure if no other
 * call has.
 *
 * NCCL. With COMM_NCCL=1, plans and the sums declared here use NCCL wherever kernels can't write to the peer. All ranks
 * must then make and start those plans and sums in one order, and capture and replay them alike. Checking mode reports
 * a breach of the order. NCCL needs a GPU for each rank. Where ranks share one, the other routes are used, and the
 * route's `reason` says so.
 *
 * These functions exist in every build. Without CUDA no rank has a GPU. */
#ifndef COMM_CUDA_H
#define COMM_CUDA_H

#include "comm.h"

/* The same type as cudaStream_t and CUstream. */
typedef struct CUstream_st *comm_stream_t;

typedef enum {
    COMM_PEER_ACCESS_NO,
    COMM_PEER_ACCESS_YES,    /* also if both ranks use the same GPU */
    COMM_PEER_ACCESS_UNKNOWN /* the GPU is on this host, but not visible to this process */
} comm_peer_access_t;

typedef struct {
    /* The device's number in the CUDA runtime of the rank that uses it, or -1 if that rank has no GPU. */
    int ordinal;
    char uuid[41];                  /* "GPU-" and the digits, as nvidia-smi prints them; "" if there is none */
    int sharers;                    /* how many ranks of the family use this GPU */
    comm_peer_access_t peer_access; /* from the calling rank's GPU to this one */
    uint64_t reserved[4];
} comm_cuda_device_t;

/* Whether `pointer` is device or managed memory. It never starts CUDA, and is false in a build without it. */
COMM_API bool comm_cuda_is_device_memory(const void *pointer);

/* Describes the GPU of any rank. When a family starts, a rank keeps the device that its thread has already used or
 * chosen. Otherwise a host's ranks are spread evenly over the visible devices. A rank that is bound to cores gets a
 * device near those cores, as far as an even spread allows, provided that the host's ranks all see the same devices and
 * none has chosen one. Failing that, or if no rank is bound, a rank gets the device numbered comm_host_rank modulo the
 * number of devices. That device becomes the current one. */
COMM_API int comm_cuda_device(const comm_t *comm, int rank, comm_cuda_device_t *device);

/* Collective. Moves this rank to another device, and makes that current. It is refused on a split or a team, while any
 * handle or split of the family is alive, and while a message from device memory has yet to be received. */
COMM_API int comm_cuda_use_device(comm_t *comm, int ordinal);

/* Tells which route a plan made with `.device` would try towards `peer`, leaving NCCL aside, and why no faster one is
 * possible. comm_halo_route tells the route that a plan really got, and comm_request_route that of a message. */
COMM_API int comm_cuda_route(const comm_t *comm, int peer, comm_route_t *route);

/* From now on the plan's exchanges are ordered by `stream`, which may be NULL for the legacy default stream. A start
 * follows the work that is queued there. Work that is queued after a wait, or after a test that reports completion,
 * sees the ghosts. A wait blocks the host in only three cases. On the staged and GPU-aware routes, it blocks until the
 * faces arrive. With COMM_STAGED or COMM_HOST_MERGED, it blocks until the neighbours have queued the kernels that send
 * and forward their faces, unless the plan uses NCCL. Among thread ranks that share a GPU, it blocks until the
 * neighbours have started. Setting the stream is refused during an exchange. Ordering a new stream after the old one is
 * up to the caller. */
COMM_API int comm_cuda_halo_set_stream(comm_halo_t *halo, comm_stream_t stream);

/* Waits on the host for the plan's stream, and returns the plan's failure if it has had one. */
COMM_API int comm_cuda_halo_synchronize(comm_halo_t *halo);

/* Whether a start with its wait can be captured in a CUDA graph, on this rank and with the faces now selected. If not,
 * *reason says why; `reason` may be NULL. A graph may be replayed any number of times while the plan lives, also
 * between ordinary exchanges on the same stream. All ranks must capture the same exchanges, and must start captured
 * COMM_STAGED and COMM_HOST_MERGED plans in one order. */
COMM_API bool comm_cuda_halo_can_capture(const comm_halo_t *halo, const char **reason);

/* From now on the request is ordered by `stream`, and not by the legacy default stream. It may be a message, a sum from
 * comm_cuda_declare_allreduce, or a group from comm_declare_group, whose members all get the stream. A start follows
 * the work that is queued on the stream, and never waits for the GPU. Work that is queued after the wait sees what was
 * received, and may overwrite what was sent. A message's buffer may also be pinned host memory that kernels use.
 *
 * The CPU passes a message on once the stream has finished the work queued before its start, and does so only within
 * latcomm's waits and tests. So the wait for a message blocks until both ends' streams have got that far. Setting the
 * stream is refused while the request is started. */
COMM_API int comm_cuda_request_set_stream(comm_request_t *request, comm_stream_t stream);

/* Returns whether the request's start and wait can be captured in a CUDA graph, as comm_cuda_halo_can_capture does for
 * a plan. A sum can be captured unless its route is COMM_ROUTE_STAGED. A message never can. */
COMM_API bool comm_cuda_request_can_capture(const comm_request_t *request, const char **reason);

/* Collective. Declares an allreduce from device memory into device memory, ordered by `stream`, with the bits that
 * comm_allreduce gives. `send` and `recv` are equal or don't overlap. The start queues the sending and the wait queues
 * the combining, and the host waits for neither on the device, IPC and NCCL routes, except that among thread ranks that
 * share a GPU the wait blocks until all have started. comm_request_route names the route. The data is staged through
 * host memory for 8-bit and 16-bit integers, the location operators, products of complex numbers, and where all ranks'
 * arrays together exceed 64 MiB. It is also staged in checking mode and, without NCCL, on several hosts, on over 128
 * ranks, or if some rank's kernels can't reach another rank. */
COMM_API int comm_cuda_declare_allreduce(comm_t *comm, const void *send, void *recv, size_t count, comm_type_t type,
                                         comm_op_t op, comm_stream_t stream, comm_request_t **request);

/* As cudaStreamSynchronize, but keeps the family's messages moving meanwhile, and reports a failure on the GPU. */
COMM_API int comm_cuda_synchronize(comm_t *comm, comm_stream_t stream);

#endif
