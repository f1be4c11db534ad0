/* Shared by the parts of the stand-in. One lock guards all of its state. */
#ifndef STANDIN_PRIVATE_H
#define STANDIN_PRIVATE_H

#include "comm_kernel.h"
#include "standin.h"

#include <pthread.h>

enum { MOST_GPUS = 8, MOST_FORKS = 32, MOST_QUEUES = 32, HIGHEST_PRIORITY = -5 };

typedef enum { PLAIN = 0, UNSAFE_IN_CAPTURE = 1, WAITS = 2 | UNSAFE_IN_CAPTURE } call_kind_t;

/* Takes the lock, and returns the error that the call must fail with, if any. */
cudaError_t standin_enter(const char *function, call_kind_t kind);
cudaError_t standin_leave(cudaError_t error);

/* The body of a call: `expression` is evaluated under the lock, unless the call is to fail. */
#define CALL(kind, expression)                                                                                         \
    cudaError_t refusal = standin_enter(__func__, kind);                                                               \
    return standin_leave(refusal ? refusal : (expression))

#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        cudaError_t failure = (expression);                                                                            \
        if (failure)                                                                                                   \
            return failure;                                                                                            \
    } while (0)

extern pthread_mutex_t standin_lock;
extern _Thread_local standin_counts_t standin_counted;
extern _Thread_local standin_machine_t standin_machine;

__attribute__((noreturn)) void standin_die(const char *why);
__attribute__((returns_nonnull)) void *standin_allocate(size_t bytes);

/* GPUs are numbered physically here. */
int standin_gpu(void);
bool standin_has_context(void);
int standin_ordinal(int gpu); /* -1 if it is hidden from this thread */
int standin_key(int gpu);     /* its protection key, or -1 */
unsigned standin_reach(int gpu);
void standin_permit(unsigned gpus);

typedef struct work {
    enum { KERNEL, COPY, FILL, HOST_FUNCTION, WAIT, STAMP, RECORD } kind;
    struct work *next;
    unsigned reach; /* the GPUs whose memory it may touch */
    const comm_host_kernel_t *kernel;
    unsigned blocks, threads;
    char *to;
    const char *from; /* NULL: `data` */
    size_t to_pitch, from_pitch, width, height;
    int value;
    cudaHostFn_t function;
    void *arg;
    cudaStream_t awaited;
    uint64_t ticket;
    uint64_t turn; /* in its hardware queue */
    size_t data_bytes;
    _Alignas(16) char data[]; /* a kernel's argument, or a copy of pageable memory */
} work_t;

struct CUgraph_st {
    work_t *first, **end;
    /* During capture: */
    cudaStream_t members[MOST_FORKS];
    unsigned seen[MOST_FORKS][MOST_FORKS]; /* how many nodes of each member the others depend on */
    int member_count;
    uint64_t serial;
    pthread_t thread;
    enum cudaStreamCaptureMode mode;
    bool spoiled;
};

typedef struct {
    uint64_t submitted, started;
    int streams;
    pthread_cond_t advanced;
} hardware_queue_t;

struct CUstream_st {
    struct CUstream_st *next;
    hardware_queue_t *hardware;
    int gpu, priority;
    bool alive, blocking, legacy;
    work_t *first, **end;
    uint64_t submitted, completed, random;
    pthread_cond_t has_work, advanced;
    cudaGraph_t capture;
    int member;
};

struct CUevent_st {
    int gpu;
    bool timed;
    cudaStream_t stream; /* NULL until it is recorded */
    uint64_t ticket, nanoseconds;
    uint64_t capture; /* the serial number of the one that it was recorded in, or 0 */
    unsigned seen[MOST_FORKS];
};

extern cudaStream_t standin_streams;

cudaStream_t standin_stream(cudaStream_t given); /* resolves the legacy stream */
work_t *standin_work(const work_t *pattern, const void *data);
void standin_execute(const work_t *work, uint64_t *random);
uint64_t standin_random(uint64_t *state);

/* Queues or captures `work`, and takes it over even on failure. */
cudaError_t standin_submit(cudaStream_t stream, work_t *work);
void standin_await(cudaStream_t stream, uint64_t ticket);
void standin_drain_gpu(int gpu);
cudaError_t standin_record(cudaEvent_t event, cudaStream_t stream);

cudaError_t standin_refuse_in_capture(void);
cudaError_t standin_refuse_device_sync(void);
cudaError_t standin_refuse_legacy(cudaStream_t stream);
cudaError_t standin_wait_in_capture(cudaStream_t stream, cudaEvent_t event);

/* cudaMemoryTypeUnregistered for pageable memory. Fails if the range runs out of an allocation. */
cudaError_t standin_classify(const void *pointer, size_t bytes, enum cudaMemoryType *type);

#endif
