/* A table of functions through which the layers that know nothing of CUDA handle device pointers. src/device_attach
 * fills it in. */
#ifndef LC_GPU_MEMORY_H
#define LC_GPU_MEMORY_H

#include "comm_cuda.h"
#include "core/communicator.h"

/* Describes a strided copy as `loops` nested loops, of which loop 0 is the innermost. Each step copies `run` contiguous
 * bytes. */
typedef struct {
    size_t run;
    int loops;
    int64_t extent[COMM_MAX_DIMS], to_stride[COMM_MAX_DIMS], from_stride[COMM_MAX_DIMS];
    bool from_peer; /* the source is another rank's memory, which this rank's kernels are known to reach */
} lc_device_copy_t;

struct lc_user_message;

typedef struct lc_gpu_memory {
    /* Returns whether `pointer` points to device or managed memory. */
    bool (*holds)(const void *pointer);
    /* These two take pinned host memory, which kernels can reach, from a pool, and give it back. */
    int (*take_pinned)(comm_t *comm, const char *call, size_t bytes, void **memory);
    void (*give_pinned)(comm_t *comm, void *memory, size_t bytes);
    /* Runs the copy that `nest` describes, with each end in device or pinned memory. The copy is ordered after the work
     * on the legacy default stream, and is done when the call returns. */
    int (*copy)(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest);

    /* These handle a user's message that involves device memory or a CUDA stream: see src/device_message/message.c. */
    int (*start_message)(struct lc_user_message *message);
    int (*finish_message)(struct lc_user_message *message, const char *call);
    void (*release_message)(struct lc_user_message *message, bool was_active);
    comm_route_t (*message_route)(const struct lc_user_message *message);
    int (*set_message_stream)(struct lc_user_message *message, comm_stream_t stream, bool dry_run, const char *call);
} lc_gpu_memory_t;

/* Whether a pointer is device memory. It costs one branch where the rank has no GPU. */
static inline bool lc_on_device(const comm_t *comm, const void *pointer)
{
    return comm->gpu_memory && pointer && comm->gpu_memory->holds(pointer);
}

#endif
