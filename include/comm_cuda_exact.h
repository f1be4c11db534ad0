/* Exact sums of device arrays, in the order of a stream, with the bits that comm/exact.h gives on the host.
 *
 *     COMM_TRY(comm_cuda_exact_add(adder, COMM_TERMS_DOT, COMM_DOUBLE, r, r, count));
 *     ... queue other work ...
 *     COMM_TRY(comm_cuda_exact_collect(adder, &norm));
 *     COMM_TRY(comm_exact_allreduce(comm, &norm, 1));
 *
 * To keep the result on the GPU, start and wait for a request from comm_cuda_declare_exact_allreduce in place of the
 * last two lines. That and the adding can be captured in a CUDA graph.
 *
 * The array calls of comm/exact.h take device pointers too, but allocate and wait at each call. A comm_exact_t itself
 * is always in host memory. Without CUDA, creating an adder fails. */
#ifndef COMM_CUDA_EXACT_H
#define COMM_CUDA_EXACT_H

#include "comm_cuda.h"

typedef struct comm_cuda_exact comm_cuda_exact_t;

/* As comm_exact_add_array, comm_exact_add_dot and comm_exact_add_dot_imag. A norm is the dot of x with itself. */
typedef enum { COMM_TERMS_ARRAY, COMM_TERMS_DOT, COMM_TERMS_DOT_IMAG } comm_terms_t;

/* Makes an adder, which is an exact accumulator on this rank's GPU. It works on `stream`; NULL is the legacy default
 * stream. */
COMM_API int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder);

/* Refused while a request uses the adder. */
COMM_API int comm_cuda_exact_free(comm_cuda_exact_t *adder);

/* Queues the adding of `count` reals of COMM_FLOAT or COMM_DOUBLE, in device or managed memory. `y` is ignored for
 * COMM_TERMS_ARRAY. Later work on the stream may change the arrays. It never waits. */
COMM_API int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x,
                                 const void *y, size_t count);

/* Waits for the terms queued since the last collection, adds them to `sum`, and empties the adder. It waits for no
 * later work on the stream, unless the adder has been captured in a graph. */
COMM_API int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum);

enum { COMM_MAX_DEVICE_SUMS = 4096 };

/* Collective. Each start takes the terms that adders[i] holds on all ranks, which empties it, and the wait stores their
 * correctly rounded sum in results[i]. `results` is device memory of COMM_DOUBLE or COMM_FLOAT. The adders are distinct
 * and have one stream, which orders the request. The rest is as for comm_cuda_declare_allreduce. */
COMM_API int comm_cuda_declare_exact_allreduce(comm_t *comm, comm_cuda_exact_t *const *adders, int count,
                                               comm_type_t type, void *results, comm_request_t **request);

#endif
