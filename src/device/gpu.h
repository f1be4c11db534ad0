/* A rank's GPU: its state, the calls into the CUDA runtime, and the routes to other ranks' GPUs. */
#ifndef LC_GPU_H
#define LC_GPU_H

#include "comm_cuda.h"
#include "message/gpu_memory.h"

#include <cuda_runtime_api.h>

/* What each rank tells all others about its GPU. */
typedef struct {
    cudaUUID_t uuid;
    uint64_t process;                 /* equal for the threads of one process */
    int ordinal;                      /* -1 if it has no GPU */
    bool device_copy, ipc, gpu_aware; /* the routes that the rank allows */
} lc_gpu_owner_t;

enum { LC_PINNED_CLASSES = 28 };

typedef struct lc_gpu {
    lc_gpu_owner_t *owners; /* by global rank, as gathered at the start or by comm_cuda_use_device */
    /* This rank's entry, which is newer than the one in `owners` if it took its GPU on demand. */
    lc_gpu_owner_t self;
    int processors;        /* streaming multiprocessors */
    int highest_priority;  /* of a stream */
    bool reaches_pageable; /* kernels can use memory from malloc */
    bool is_ready;         /* `stream` and `event` exist, and the copy kernels are loaded */
    cudaStream_t stream;   /* for copies that have no stream of the user's, and for setting up */
    cudaEvent_t event;     /* for any call that records it and waits for it before returning */
    /* NCCL may deadlock if two of its communicators run at once on a GPU, so all their operations share this stream.
     * It is NULL until the first is made. */
    cudaStream_t nccl_stream;
    /* In checking mode these count the plans and sums that ask for NCCL and span all ranks, and their starts, so that
     * ranks can compare their order. */
    uint32_t order_checks_made, order_checks_started;
    void *pinned[LC_PINNED_CLASSES]; /* lists of free pinned memory, by the logarithm of its size */
    lc_list_t retired;               /* peer buffers that were destroyed, but that peers still have mapped */
    struct lc_device_messages *messages;
    struct lc_monitor *monitor;
} lc_gpu_t;

/* gpu.c */

/* Returns the number of visible devices, or 0 if COMM_GPU is off or CUDA fails. */
int lc_gpu_count(const comm_t *comm);

/* Returns the version of CUDA that the driver supports, or 0 if there is no driver. */
int lc_gpu_driver_version(void);

/* Returns the reason why lc_gpu_count is 0. It may be written to `text`, which must start empty. */
const char *lc_why_no_gpu(const comm_t *comm, char *text, size_t capacity);

/* Makes the current device, which has this ordinal, the rank's GPU. */
int lc_gpu_open(const comm_t *comm, const char *call, int ordinal);

/* Returns NULL if this rank has no GPU. */
lc_gpu_t *lc_gpu(const comm_t *comm);

/* Fails, saying why, unless the rank has a GPU and that is the thread's current device. The first call loads
 * kernels. */
int lc_gpu_require(const comm_t *comm, const char *call);

typedef struct {
    bool is_entered;     /* false if the rank has yet to use a GPU */
    int previous_device; /* -1 if there is none to go back to */
    enum cudaStreamCaptureMode previous_mode;
} lc_gpu_scope_t;

lc_gpu_scope_t lc_gpu_enter(const comm_t *comm);
void lc_gpu_leave(lc_gpu_scope_t *scope);

/* Until the end of the enclosing block, the rank's GPU is the current device, and calls such as cudaFree don't spoil a
 * stream capture. It is for code that can't refuse to run as lc_gpu_require does: tasks, which run within any wait or
 * on the progress thread, and destructors. */
#define LC_ON_RANKS_GPU(comm)                                                                                          \
    __attribute__((cleanup(lc_gpu_leave), unused)) lc_gpu_scope_t gpu_scope = lc_gpu_enter(comm)

/* runtime.c */

/* Turns a CUDA error into COMM_ERR_MEMORY or COMM_ERR_DEVICE. The message names the CUDA function, which is `what` up
 * to its first parenthesis. */
int lc_cuda_status(const comm_t *comm, const char *call, cudaError_t error, const char *what);

#define LC_CUDA(comm, call, expression) COMM_TRY(lc_cuda_status(comm, call, expression, #expression))

/* For a call that is allowed to fail: returns whether it succeeded, and clears an error so that the user's
 * cudaGetLastError doesn't find it. */
bool lc_cuda_worked(cudaError_t error);

/* Makes a call that CUDA normally forbids while any stream is being captured, such as cudaFree or cudaEventQuery. That
 * is safe as long as the call touches only latcomm's own memory and events, which no capture depends on. */
#define LC_BESIDE_CAPTURE(expression)                                                                                  \
    __extension__({                                                                                                    \
        enum cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeRelaxed;                                        \
        cudaThreadExchangeStreamCaptureMode(&capture_mode);                                                            \
        cudaError_t relaxed_error = (expression);                                                                      \
        cudaThreadExchangeStreamCaptureMode(&capture_mode);                                                            \
        relaxed_error;                                                                                                 \
    })

/* Returns zeroed device memory that is aligned to 256 bytes. The rank has a GPU. *memory is set even if the zeroing
 * fails, and must then be freed too. */
int lc_gpu_allocate(comm_t *comm, const char *call, size_t bytes, void **memory);

/* NULL does nothing. */
void lc_gpu_free(void *memory);

/* latcomm's streams have the highest priority, since other ranks wait for what runs on them. */
int lc_gpu_open_stream(const comm_t *comm, const char *call, cudaStream_t *stream);
int lc_gpu_open_event(const comm_t *comm, const char *call, cudaEvent_t *event);

/* NULL does nothing. */
void lc_gpu_close_stream(cudaStream_t stream);
void lc_gpu_close_event(cudaEvent_t event);

/* Makes later work on `stream` wait for what is now queued on `leader`, by recording `event` there. */
int lc_gpu_follow(const comm_t *comm, const char *call, cudaStream_t stream, cudaStream_t leader, cudaEvent_t event);

int lc_gpu_is_capturing(const comm_t *comm, const char *call, cudaStream_t stream, bool *capturing);

enum { LC_NOT_YET = 1 };

/* Returns COMM_OK if the event has happened, LC_NOT_YET if it hasn't, or a failure. */
int lc_gpu_poll(const comm_t *comm, const char *call, cudaEvent_t event);

/* Keeps a waiting rank from going to sleep while it depends on its GPU, since nothing would wake it. */
void lc_gpu_stay_awake(const comm_t *comm);

/* Loads a kernel now. CUDA would load it at its first launch, and may then wait for all running kernels, although one
 * of those may be waiting for this launch. */
int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel);

int lc_gpu_launch(const comm_t *comm, const char *call, const void *kernel, unsigned blocks, unsigned threads,
                  const void *args, cudaStream_t stream);

/* Waits for the event. It keeps the rank's messages moving, and yields and then naps if the wait is long. */
int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event);

/* The same for all that is queued on a stream. A stream that is being captured is refused. */
int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream);

/* Copies between any kinds of memory, and waits for the copy. It doesn't wait for the user's streams. */
int lc_gpu_copy_now(comm_t *comm, const char *call, void *to, const void *from, size_t bytes);

/* Returns how long a kernel may wait for a peer: COMM_TIMEOUT, or ten minutes if that is not set. */
uint64_t lc_gpu_timeout_nanoseconds(const comm_t *comm);

/* route.c, whose functions all need this rank to have a GPU */

/* Whether `rank` is a thread of this process. */
bool lc_gpu_is_in_process(const comm_t *comm, int rank);

/* Returns how many ranks of the family use the GPU of `rank`, that rank included. */
int lc_gpu_sharers(const comm_t *comm, int rank);

/* Returns the lowest global rank that uses this GPU, or COMM_NO_RANK. */
int lc_gpu_first_user(const comm_t *comm, const cudaUUID_t *uuid);

/* Returns this process's ordinal for the GPU, or -1 if CUDA_VISIBLE_DEVICES hides it. */
int lc_gpu_ordinal_of(const cudaUUID_t *uuid);

/* Whether any two ranks of this process use one GPU. */
bool lc_gpu_threads_share(const comm_t *comm);

/* For two ranks that share host memory: returns COMM_ROUTE_DEVICE or COMM_ROUTE_IPC, or COMM_ROUTE_STAGED if one of
 * them has switched that route off. */
comm_route_t lc_gpu_route_on_host(const lc_gpu_owner_t *me, const lc_gpu_owner_t *peer);

/* Returns COMM_ROUTE_DEVICE or COMM_ROUTE_IPC if it is worth trying to map the device memory of `rank`. Otherwise it
 * returns COMM_ROUTE_GPU_AWARE or COMM_ROUTE_STAGED, with the reason. Both ends get the same kind. */
comm_route_t lc_gpu_route(const comm_t *comm, int rank);

/* memory.c */

/* Refuses memory of another device, since a kernel that faults on it would end the process's use of the GPU. Stores the
 * kind of memory in *type, unless that is NULL. */
int lc_gpu_admit(const comm_t *comm, const char *call, const void *pointer, enum cudaMemoryType *type);

/* Also refuses host memory that kernels can't reach. `user` names the plan or the request. */
int lc_gpu_admit_to_kernels(const comm_t *comm, const char *call, const char *user, const void *pointer);

/* Whether the backend may go on using the buffer of a message that was destroyed in flight. Memory of latcomm's that
 * such a message used is then never freed or reused. */
bool lc_backend_may_keep_buffers(const comm_t *comm);

/* Pinned host memory that kernels can reach, from a pool of the rank's. Giving back NULL does nothing. */
int lc_gpu_take_pinned(comm_t *comm, const char *call, size_t bytes, void **memory);
void lc_gpu_give_pinned(comm_t *comm, void *memory, size_t bytes);

/* Frees the memory in that pool. */
void lc_gpu_free_pinned(lc_gpu_t *gpu);

/* Queues a strided copy between device or pinned memory. A contiguous one is a cudaMemcpyAsync, and any other a
 * kernel. */
int lc_gpu_queue_copy(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest,
                      cudaStream_t stream);

#endif
