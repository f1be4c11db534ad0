/* An allreduce, or exact sums, from device memory into device memory in the order of a stream.
 *
 * The start queues a kernel that posts this rank's array, and the wait queues one that combines arrays. The same two
 * kernels serve three routes. On direct links, every rank posts to every other, and each combines all arrays. With
 * NCCL, a rank posts to a buffer of its own, which NCCL gathers from all ranks, or for exact sums adds up. On the
 * staged route it posts to pinned memory, an allreduce on the host combines that, and the second kernel only copies or
 * rounds. */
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
    lc_links_t *links; /* empty unless the route is direct */
    void *memory;
    size_t bytes; /* of one rank's array */
    lc_reduce_args_t post, combine;
    comm_cuda_exact_t **adders;
    int adder_count;
    lc_nccl_op_t nccl_op;

    /* The staged route: */
    char *pinned;
    comm_request_t *on_host;
    cudaEvent_t posted;
    enum { LC_HOST_IDLE, LC_HOST_AWAITS_GPU, LC_HOST_COMBINES } host_state;

    lc_task_t task; /* registered while the host has a part to do */
} lc_reduction_t;

extern const lc_request_class_t lc_device_allreduce_class, lc_device_exact_allreduce_class;

#endif
