/* What the layers that know nothing of CUDA need in order to take device pointers. src/device fills it in. */
#ifndef LC_GPU_MEMORY_H
#define LC_GPU_MEMORY_H

#include "comm_cuda.h"
#include "core/communicator.h"

/* Runs of `run` bytes within nested loops, of which 0 is the innermost. */
typedef struct {
    size_t run;
    int loops;
    int64_t extent[COMM_MAX_DIMS], to_stride[COMM_MAX_DIMS], from_stride[COMM_MAX_DIMS];
    bool from_peer; /* the source is another rank's memory, which this rank's kernels are known to reach */
} lc_device_copy_t;

struct lc_user_message;

typedef struct lc_gpu_memory {
    /* Whether it is device or managed memory. */
    bool (*holds)(const void *pointer);
    /* Pinned memory that kernels can reach, from a pool. */
    int (*take_pinned)(comm_t *comm, const char *call, size_t bytes, void **memory);
    void (*give_pinned)(comm_t *comm, void *memory, size_t bytes);
    /* Between device or pinned memory. It follows the legacy default stream, and returns when the copy is done. */
    int (*copy)(comm_t *comm, const char *call, void *to, const void *from, const lc_device_copy_t *nest);

    /* These do the GPU's part for a user's message: see src/device_message/message.c. */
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
