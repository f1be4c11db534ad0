/* A rank's GPU: its state, the calls into the CUDA runtime, and the routes to other ranks' GPUs. */
#ifndef LC_GPU_H
#define LC_GPU_H

#include "comm_cuda.h"
#include "message/gpu_memory.h"

#include <cuda_runtime_api.h>

/* What each rank tells all others about its GPU. */
typedef struct {
    cudaUUID_t uuid;
    uint64_t process;                 /* identifies the rank's process, so thread ranks all have the same value */
    int ordinal;                      /* the CUDA device number within that process, or -1 if the rank has no GPU */
    bool device_copy, ipc, gpu_aware; /* whether the rank allows each of these three routes */
} lc_gpu_owner_t;

enum { LC_PINNED_CLASSES = 28 };

typedef struct lc_gpu {
    /* Every rank's GPU, indexed by global rank. The table is gathered at start-up, and again by
     * comm_cuda_use_device. */
    lc_gpu_owner_t *owners;
    /* This rank's GPU. Under COMM_GPU_ON_DEMAND a rank takes its GPU after start-up without telling the others, and its
     * entry in `owners` then still says that it has none. */
    lc_gpu_owner_t self;
    int processors;        /* the number of streaming multiprocessors */
    int highest_priority;  /* the highest priority that a stream can have on this GPU */
    bool reaches_pageable; /* kernels can use memory from malloc */
    bool is_ready;         /* `stream` and `event` exist, and the copy kernels are loaded */
    cudaStream_t stream;   /* latcomm's own stream, for set-up and for copies where the user gave none */
    /* A scratch event. A function that records it must wait for it, or make a stream wait for it, before returning. */
    cudaEvent_t event;
    /* The stream for all of the rank's NCCL operations. There is only one, since NCCL may deadlock if two of its
     * communicators run at once on a GPU. It is NULL until the first NCCL communicator is made. */
    cudaStream_t nccl_stream;
    /* In checking mode, ranks verify that they start their plans and sums in the same order, as NCCL requires. These
     * count how many plans and sums have been made, and how many starts there have been. Only those that ask for NCCL
     * and include every rank of the family are counted. */
    uint32_t order_checks_made, order_checks_started;
    /* The pool of pinned host memory. pinned[n] is a linked list of free blocks of 2^n bytes. */
    void *pinned[LC_PINNED_CLASSES];
    /* Peer buffers (device/peer_buffer.h) that this rank has destroyed, but can't free yet because other ranks still
     * have them mapped. */
    lc_list_t retired;
    struct lc_device_messages *messages;
    struct lc_monitor *monitor;
} lc_gpu_t;

/* gpu.c */

/* Returns the number of visible devices, or 0 if COMM_GPU is off or CUDA fails. */
int lc_gpu_count(const comm_t *comm);

/* Returns the version of CUDA that the driver supports, or 0 if there is no driver. */
int lc_gpu_driver_version(void);

/* Returns the reason why lc_gpu_count is 0. The result is either a constant string or `text`, which the caller must
 * pass in as an empty string. */
const char *lc_why_no_gpu(const comm_t *comm, char *text, size_t capacity);

/* Records the device `ordinal` as the rank's GPU, and reads its properties. That device must already be current. */
int lc_gpu_open(const comm_t *comm, const char *call, int ordinal);

/* Returns the state of this rank's GPU, or NULL if the rank has no GPU. */
lc_gpu_t *lc_gpu(const comm_t *comm);

/* Checks that the rank has a GPU and that this GPU is the thread's current device, and fails with the reason if not.
 * Under COMM_GPU_ON_DEMAND, a rank without a GPU takes the current device here. The first call also creates the rank's
 * stream and loads the copy kernels. */
int lc_gpu_require(const comm_t *comm, const char *call);

typedef struct {
    bool is_entered;     /* false if the rank has yet to use a GPU */
    int previous_device; /* -1 if there is none to go back to */
    enum cudaStreamCaptureMode previous_mode;
} lc_gpu_scope_t;

lc_gpu_scope_t lc_gpu_enter(const comm_t *comm);
void lc_gpu_leave(lc_gpu_scope_t *scope);

/* Makes the rank's GPU the current device until the end of the enclosing block, and keeps calls such as cudaFree from
 * invalidating a stream capture meanwhile. Most code calls lc_gpu_require instead, which fails if another device is
 * current. This macro is for code that must run anyway: destructors, and tasks, which run within any wait or on the
 * progress thread. */
#define LC_ON_RANKS_GPU(comm)                                                                                          \
    __attribute__((cleanup(lc_gpu_leave), unused)) lc_gpu_scope_t gpu_scope = lc_gpu_enter(comm)

/* runtime.c */

/* Turns a CUDA result into COMM_OK, COMM_ERR_MEMORY or COMM_ERR_DEVICE. `what` is the text of the CUDA call. The error
 * message quotes it up to the first parenthesis, which gives the function's name. */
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

/* Sets *memory to new, zeroed device memory that is aligned to 256 bytes. The rank must have a GPU. If only the zeroing
 * fails, *memory is still set, and the caller must free it. */
int lc_gpu_allocate(comm_t *comm, const char *call, size_t bytes, void **memory);

/* Frees device memory, even while a stream is being captured. Does nothing for NULL. */
void lc_gpu_free(void *memory);

/* These create a non-blocking stream, and an event without timing. The stream gets the highest priority, since other
 * ranks wait for what runs on latcomm's streams. */
int lc_gpu_open_stream(const comm_t *comm, const char *call, cudaStream_t *stream);
int lc_gpu_open_event(const comm_t *comm, const char *call, cudaEvent_t *event);

/* These destroy a stream and an event. Both do nothing for NULL. */
void lc_gpu_close_stream(cudaStream_t stream);
void lc_gpu_close_event(cudaEvent_t event);

/* Makes later work on `stream` wait for what is now queued on `leader`, by recording `event` there. */
int lc_gpu_follow(const comm_t *comm, const char *call, cudaStream_t stream, cudaStream_t leader, cudaEvent_t event);

int lc_gpu_is_capturing(const comm_t *comm, const char *call, cudaStream_t stream, bool *capturing);

enum { LC_NOT_YET = 1 };

/* Returns COMM_OK if the event has happened, LC_NOT_YET if it hasn't, or a failure. */
int lc_gpu_poll(const comm_t *comm, const char *call, cudaEvent_t event);

/* Keeps latcomm's wait loop from putting this rank to sleep. Call it whenever a poll finds that the GPU hasn't
 * finished, since the GPU can't wake a sleeping rank. */
void lc_gpu_stay_awake(const comm_t *comm);

/* Loads a kernel now rather than at its first launch. Loading may wait for all running kernels, which would deadlock if
 * one of them were itself waiting for the kernel that is being launched. */
int lc_gpu_preload(const comm_t *comm, const char *call, const void *kernel);

int lc_gpu_launch(const comm_t *comm, const char *call, const void *kernel, unsigned blocks, unsigned threads,
                  const void *args, cudaStream_t stream);

/* Waits for the event, and advances the rank's messages meanwhile. In a long wait it first yields the core between
 * polls, and later sleeps between them. */
int lc_gpu_await(comm_t *comm, const char *call, cudaEvent_t event);

/* Waits, as lc_gpu_await does, for all the work that is queued on `stream`. Fails if the stream is being captured. */
int lc_gpu_drain(comm_t *comm, const char *call, cudaStream_t stream);

/* Copies between any kinds of memory, and waits for the copy. It doesn't wait for the user's streams. */
int lc_gpu_copy_now(comm_t *comm, const char *call, void *to, const void *from, size_t bytes);

/* Returns how long a kernel may wait for a peer: COMM_TIMEOUT, or ten minutes if that is not set. */
uint64_t lc_gpu_timeout_nanoseconds(const comm_t *comm);

/* route.c. These functions read the table `owners`, so the family's lc_gpu_t must exist. lc_gpu_is_in_process also
 * needs this rank to have a GPU. */

/* Whether `rank` is a thread of this process. */
bool lc_gpu_is_in_process(const comm_t *comm, int rank);

/* Returns how many ranks of the family use the GPU of `rank`, that rank included. */
int lc_gpu_sharers(const comm_t *comm, int rank);

/* Returns the lowest global rank that uses this GPU, or COMM_NO_RANK. */
int lc_gpu_first_user(const comm_t *comm, const cudaUUID_t *uuid);

/* Returns the device number that the GPU with this UUID has in this process, or -1 if CUDA_VISIBLE_DEVICES hides it. */
int lc_gpu_ordinal_of(const cudaUUID_t *uuid);

/* Whether any two ranks of this process use one GPU. */
bool lc_gpu_threads_share(const comm_t *comm);

/* Returns the route between the GPUs of two ranks that share host memory: COMM_ROUTE_DEVICE within a process, and
 * COMM_ROUTE_IPC between processes. Returns COMM_ROUTE_STAGED if either rank has switched that route off. */
comm_route_t lc_gpu_route_on_host(const lc_gpu_owner_t *me, const lc_gpu_owner_t *peer);

/* Returns the route to try for device memory that goes to or comes from `rank`. COMM_ROUTE_DEVICE and COMM_ROUTE_IPC
 * mean that the caller should try to map that rank's memory, which may still fail. COMM_ROUTE_GPU_AWARE and
 * COMM_ROUTE_STAGED come with the reason why mapping is ruled out. Both ranks get the same kind of route. */
comm_route_t lc_gpu_route(const comm_t *comm, int rank);

/* memory.c */

/* Checks a user's pointer, and fails if it is memory of a GPU other than the rank's. A kernel could fault on such
 * memory, after which the process couldn't use its GPU any more. Stores the kind of memory in *type, unless `type` is
 * NULL. */
int lc_gpu_admit(const comm_t *comm, const char *call, const void *pointer, enum cudaMemoryType *type);

/* Checks a pointer as lc_gpu_admit does, and also fails for host memory that kernels can't reach. `user` names the plan
 * or request in the error message. */
int lc_gpu_admit_to_kernels(const comm_t *comm, const char *call, const char *user, const void *pointer);

/* Returns whether the backend may go on using the buffer of a message that was destroyed in flight. If so, and latcomm
 * allocated that buffer, latcomm must never free or reuse it. */
bool lc_backend_may_keep_buffers(const comm_t *comm);

/* These take a block of pinned host memory, which kernels can reach, from the rank's pool, and give it back. Giving
 * back NULL does nothing. */
int lc_gpu_take_pinned(comm_t *comm, const char *call, size_t bytes, void **memory);
void lc_gpu_give_pinned(comm_t *comm, void *memory, size_t bytes);

/* Frees all the blocks that are in the rank's pool of pinned memory. */
void lc_gpu_free_pinned(lc_gpu_t *gpu);

/* Queues on `stream` the strided copy that `nest` describes. Each side is device memory or pinned host memory. A
 * contiguous copy is done by cudaMemcpyAsync, and any other by a kernel. */
int lc_gpu_queue_copy(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest,
                      cudaStream_t stream);

#endif
