/* A rank's GPU, and what the other ranks have. */
#ifndef LC_GPU_H
#define LC_GPU_H

#include "comm_cuda.h"
#include "core/gpu_memory.h"

#include <cuda_runtime_api.h>

/* What each rank tells all others. */
typedef struct {
    cudaUUID_t uuid;
    uint64_t process;
    int ordinal; /* -1 if it has no GPU */
    bool device_copy, ipc, gpu_aware;
} lc_gpu_owner_t;

enum { LC_PINNED_CLASSES = 28 };

typedef struct lc_gpu {
    lc_gpu_owner_t *owners; /* by global rank */
    int ordinal, processors;
    cudaStream_t stream; /* for the copies of lc_gpu_memory_t, and for setting things up */
    cudaEvent_t event;
    void *pinned[LC_PINNED_CLASSES]; /* free blocks, by the logarithm of their size */
    lc_list_t retired;               /* blocks that peers still have open */
} lc_gpu_t;

/* NULL if this rank has no GPU. */
lc_gpu_t *lc_gpu(const comm_t *comm);

/* Fails, saying why, unless the rank has a GPU and it is the thread's current device. */
int lc_gpu_require(const comm_t *comm, const char *call);

/* COMM_OK, or COMM_ERR_MEMORY or COMM_ERR_DEVICE with a sentence that names the function which `what` starts with. */
int lc_cuda_status(const comm_t *comm, const char *call, cudaError_t error, const char *what);

#define LC_CUDA(comm, call, expression) COMM_TRY(lc_cuda_status(comm, call, expression, #expression))

/* Whether a call that is allowed to fail went well. A failure is hidden from the user's cudaGetLastError. */
bool lc_cuda_worked(cudaError_t error);

/* NULL does nothing. */
void lc_gpu_close_stream(cudaStream_t stream);

/* Loading a kernel at its first launch waits for running kernels, which may be waiting for that launch. */
int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel);

/* Waits politely, and keeps the family's messages moving. `idle` may be NULL, and is called between polls. */
int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event, void (*idle)(void *arg), void *arg);

/* The same for all that is queued on a stream. */
int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream);

/* How long a kernel may wait for a peer. */
uint64_t lc_gpu_patience_nanoseconds(const comm_t *comm);

/* The following need this rank to have a GPU. */
bool lc_gpu_is_shared_with(const comm_t *comm, int rank);

/* Ranks of the family that use that rank's GPU, itself included. */
int lc_gpu_sharers(const comm_t *comm, int rank);

/* Whether any two ranks of this process use one GPU. */
bool lc_gpu_threads_share(const comm_t *comm);

/* Refuses another device's memory: a kernel that faults on it would end all the process's use of the GPU. */
int lc_gpu_admit(const comm_t *comm, const char *call, const void *pointer, enum cudaMemoryType *type);

/* COMM_ROUTE_DEVICE or COMM_ROUTE_IPC if kernels may try to write to that rank's memory; else COMM_ROUTE_GPU_AWARE or
 * COMM_ROUTE_STAGED, with the reason. Both ends get the same kind. */
comm_route_t lc_gpu_route(const comm_t *comm, int rank);

extern const lc_gpu_memory_t lc_gpu_memory;
void lc_gpu_free_pinned(lc_gpu_t *gpu);

#endif
