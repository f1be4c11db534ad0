/* Exact sums of device arrays, in the order of a stream, with the bits that comm/exact.h gives on the host.
 *
 *     COMM_TRY(comm_cuda_exact_add(adder, COMM_TERMS_DOT, COMM_DOUBLE, r, r, count));
 *     ... queue other work ...
 *     COMM_TRY(comm_cuda_exact_collect(adder, &norm));
 *     COMM_TRY(comm_exact_allreduce(comm, &norm, 1));
 *
 * To keep the result on the GPU, start and wait for a request from comm_cuda_declare_exact_allreduce in place of the
 * last two lines. That request and comm_cuda_exact_add can be captured in a CUDA graph.
 *
 * The array calls of comm/exact.h take device pointers too, but allocate and wait at each call. A comm_exact_t itself
 * is always in host memory. Without CUDA, comm_cuda_exact_create fails. */
#ifndef COMM_CUDA_EXACT_H
#define COMM_CUDA_EXACT_H

#include "comm_cuda.h"

typedef struct comm_cuda_exact comm_cuda_exact_t;

/* Which terms comm_cuda_exact_add adds: those of comm_exact_add_array, comm_exact_add_dot or comm_exact_add_dot_imag.
 * For a squared norm, take the dot of x with itself. */
typedef enum { COMM_TERMS_ARRAY, COMM_TERMS_DOT, COMM_TERMS_DOT_IMAG } comm_terms_t;

/* Makes an adder, which is an exact accumulator on this rank's GPU. It works on `stream`; NULL is the legacy default
 * stream. */
COMM_API int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder);

/* Frees an adder. Refused while a request uses it. */
COMM_API int comm_cuda_exact_free(comm_cuda_exact_t *adder);

/* Queues work on the adder's stream that adds the terms from `x` and `y`, and never waits. Each array has `count` reals
 * of COMM_FLOAT or COMM_DOUBLE, in device or managed memory. `y` is ignored for COMM_TERMS_ARRAY. Later work on the
 * stream may change the arrays. */
COMM_API int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x,
                                 const void *y, size_t count);

/* Waits for the terms queued since the last collection, adds them to `sum`, and empties the adder. It waits for no
 * later work on the stream, unless the adder has been captured in a graph. */
COMM_API int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum);

enum { COMM_MAX_DEVICE_SUMS = 4096 };

/* Collective. Declares a request that sums `count` adders over all ranks. Each start takes the terms out of adders[i]
 * on all ranks, and the wait stores their correctly rounded sum in results[i]. `results` is device memory of
 * COMM_DOUBLE or COMM_FLOAT. The adders are distinct and have one stream, which orders the request. The rest is as for
 * comm_cuda_declare_allreduce. */
COMM_API int comm_cuda_declare_exact_allreduce(comm_t *comm, comm_cuda_exact_t *const *adders, int count,
                                               comm_type_t type, void *results, comm_request_t **request);

#endif
