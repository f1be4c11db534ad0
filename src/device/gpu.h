/* A rank's GPU, and what the other ranks have. */
#ifndef LC_GPU_H
#define LC_GPU_H

#include "comm_cuda.h"
#include "message/gpu_memory.h"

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
    lc_gpu_owner_t *owners; /* by global rank, as they were when the ranks last told one another */
    lc_gpu_owner_t self;    /* differs from that if the rank took its GPU on demand */
    int processors, highest_priority;
    bool reaches_pageable; /* kernels can use memory from malloc */
    bool is_ready;         /* it has the stream and the event, and the kernels are loaded */
    cudaStream_t stream;   /* for the copies of lc_gpu_memory_t, and for setting things up */
    cudaEvent_t event;
    /* NCCL may deadlock if two of its communicators run at once on a GPU, so all their operations share this stream.
     * It is NULL until the first is made. */
    cudaStream_t nccl_stream;
    /* In checking mode: the plans and sums for NCCL that span all ranks, and how often they have been started. */
    uint32_t order_checks_made, order_checks_started;
    void *pinned[LC_PINNED_CLASSES]; /* free blocks, by the logarithm of their size */
    lc_list_t retired;               /* blocks that peers still have open */
    struct lc_device_messages *messages;
    struct lc_monitor *monitor;
} lc_gpu_t;

/* NULL if this rank has no GPU. */
lc_gpu_t *lc_gpu(const comm_t *comm);

/* Fails, saying why, unless the rank has a GPU and it is the thread's current device. */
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

/* COMM_OK, or COMM_ERR_MEMORY or COMM_ERR_DEVICE with a sentence that names the function which `what` starts with. */
int lc_cuda_status(const comm_t *comm, const char *call, cudaError_t error, const char *what);

#define LC_CUDA(comm, call, expression) COMM_TRY(lc_cuda_status(comm, call, expression, #expression))

/* Whether a call that is allowed to fail went well. A failure is hidden from the user's cudaGetLastError. */
bool lc_cuda_worked(cudaError_t error);

/* Makes a call that CUDA forbids beside a stream capture, such as a free or a query. That is safe where the call
 * touches only latcomm's own memory and events, of which no capture knows. */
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

/* For a round of progress that found the GPU still at work. Nothing would wake the rank if it slept now. */
void lc_gpu_stay_awake(const comm_t *comm);

/* Loading a kernel at its first launch waits for running kernels, which may be waiting for that launch. */
int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel);

int lc_gpu_launch(const comm_t *comm, const char *call, const void *kernel, unsigned blocks, unsigned threads,
                  const void *args, cudaStream_t stream);

/* Waits politely, and keeps the family's messages moving. */
int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event);

/* The same for all that is queued on a stream. A stream that is being captured is refused. */
int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream);

/* Copies between any memory on the library's own stream, which waits for none of the user's, and waits for the copy. */
int lc_gpu_copy_now(comm_t *comm, const char *call, void *to, const void *from, size_t bytes);

/* How long a kernel may wait for a peer. */
uint64_t lc_gpu_timeout_nanoseconds(const comm_t *comm);

/* The following need this rank to have a GPU. */
bool lc_gpu_is_in_process(const comm_t *comm, int rank);

/* Ranks of the family that use that rank's GPU, itself included. */
int lc_gpu_sharers(const comm_t *comm, int rank);

/* The lowest global rank that uses this GPU, or COMM_NO_RANK. */
int lc_gpu_first_user(const comm_t *comm, const cudaUUID_t *uuid);

/* This process's number for that GPU, or -1 if it is hidden. */
int lc_gpu_ordinal_of(const cudaUUID_t *uuid);

/* Whether any two ranks of this process use one GPU. */
bool lc_gpu_threads_share(const comm_t *comm);

/* Refuses another device's memory: a kernel that faults on it would end all the process's use of the GPU. */
int lc_gpu_admit(const comm_t *comm, const char *call, const void *pointer, enum cudaMemoryType *type);

/* Also refuses host memory that kernels can't reach. `user` names the plan or the request. */
int lc_gpu_admit_to_kernels(const comm_t *comm, const char *call, const char *user, const void *pointer);

/* The route between two ranks that share memory: COMM_ROUTE_DEVICE or COMM_ROUTE_IPC, unless one end has switched it
 * off. */
comm_route_t lc_gpu_route_on_host(const lc_gpu_owner_t *me, const lc_gpu_owner_t *peer);

/* COMM_ROUTE_DEVICE or COMM_ROUTE_IPC if kernels may try to write to that rank's memory; else COMM_ROUTE_GPU_AWARE or
 * COMM_ROUTE_STAGED, with the reason. Both ends get the same kind. */
comm_route_t lc_gpu_route(const comm_t *comm, int rank);

int lc_gpu_take_pinned(comm_t *comm, const char *call, size_t bytes, void **memory);
void lc_gpu_give_pinned(comm_t *comm, void *memory, size_t bytes);
int lc_gpu_count(const comm_t *comm);
int lc_gpu_driver_version(void);
const char *lc_why_no_gpu(const comm_t *comm, char *text, size_t capacity);
int lc_gpu_open(const comm_t *comm, const char *call, int ordinal);

/* As lc_gpu_memory.copy, but it only queues the copy on `stream`. */
int lc_gpu_queue_copy(comm_t *comm, const char *call, void *to, const void *from, const lc_nest_t *nest,
                      cudaStream_t stream);

void lc_gpu_free_pinned(lc_gpu_t *gpu);

#endif
