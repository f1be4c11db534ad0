/* An allreduce, or a set of exact sums, whose input and result are in device memory, and which is ordered by a stream.
 *
 * comm_start queues the "post" kernel, which copies this rank's array to where it is needed. comm_wait queues the
 * "combine" kernel, which computes the result. The same two kernels serve three routes. On direct links, each rank
 * writes its array to every rank's GPU, and then combines all the arrays. With NCCL, a rank writes to a buffer of its
 * own, and NCCL gathers those buffers from all ranks, or for exact sums adds them up. On the staged route, a rank
 * writes to pinned memory, an allreduce on the CPU combines the arrays, and the second kernel only copies the result or
 * rounds exact sums. */
#ifndef LC_DEVICE_REDUCE_H
#define LC_DEVICE_REDUCE_H

#include "device_link/links.h"
#include "device_reduce/reduce_kernel.h"
#include "exact/adder_cuda.h"
#include "message/request.h"

typedef struct {
    comm_request_t request;
    comm_route_t route;
    cudaStream_t stream;
    /* Links to and from every rank, if the kernels reach all ranks directly. On other routes the set has no links, but
     * still holds the state of NCCL and any failure. */
    lc_links_t *links;
    void *memory;
    size_t bytes; /* the size of one rank's array */
    lc_reduce_args_t post, combine;
    comm_cuda_exact_t **adders;
    int adder_count;
    lc_nccl_op_t nccl_op;

    /* These serve only the staged route. `on_host` is the CPU's allreduce of the array in `pinned`, and starts once the
     * event `posted` shows that the GPU has written that array. */
    char *pinned;
    comm_request_t *on_host;
    cudaEvent_t posted;
    enum { LC_HOST_IDLE, LC_HOST_AWAITS_GPU, LC_HOST_COMBINES } host_state;

    lc_task_t task; /* registered while the host has a part to do */
} lc_reduction_t;

extern const lc_request_class_t lc_device_allreduce_class, lc_device_exact_allreduce_class;

#endif
