/* Exact sums of device arrays, in the order of a stream, with the bits that comm/exact.h gives on the host.
 *
 *     COMM_TRY(comm_cuda_exact_add(adder, COMM_TERMS_DOT, COMM_DOUBLE, r, r, count));
 *     ... queue other work ...
 *     COMM_TRY(comm_cuda_exact_collect(adder, &norm));
 *     COMM_TRY(comm_exact_allreduce(comm, &norm, 1));
 *
 * The array calls of comm/exact.h take device pointers too, but allocate and wait at each call. A comm_exact_t itself
 * is always in host memory. Without CUDA, creating an adder fails. */
#ifndef COMM_CUDA_EXACT_H
#define COMM_CUDA_EXACT_H

#include "comm_cuda.h"

typedef struct comm_cuda_exact comm_cuda_exact_t;

/* As comm_exact_add_array, comm_exact_add_dot and comm_exact_add_dot_imag. A norm is the dot of x with itself. */
typedef enum { COMM_TERMS_ARRAY, COMM_TERMS_DOT, COMM_TERMS_DOT_IMAG } comm_terms_t;

/* An adder on this rank's GPU, which works on `stream`; NULL is the legacy default stream. */
COMM_API int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder);
COMM_API int comm_cuda_exact_free(comm_cuda_exact_t *adder);

/* Queues the adding of `count` reals of COMM_FLOAT or COMM_DOUBLE, in device or managed memory. `y` is ignored for
 * COMM_TERMS_ARRAY. Later work on the stream may change the arrays. It waits only once 2^29 terms are uncollected. */
COMM_API int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x,
                                 const void *y, size_t count);

/* Waits for the terms queued since the last collection, but for no later work on the stream, and adds them to `sum`. */
COMM_API int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum);

#endif
