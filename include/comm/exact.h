/* Exact sums: the same bits whatever the order of the terms, the number of ranks or threads, the backend or the CPU.
 *
 *     comm_exact_t norm = {0};
 *     COMM_TRY(comm_exact_add_norm2(&norm, residual, count));
 *     COMM_TRY(comm_exact_allreduce(comm, &norm, 1));
 *     double global = comm_exact_double(&norm);
 *
 * An accumulator holds the sum of up to 2^64 terms with no error. It is rounded once, to nearest with ties to even,
 * when it is read. Neither -ffast-math nor the rounding mode nor flushing of subnormals changes a result.
 *
 * Special values. A NaN, or infinities of both signs, give the quiet NaN with no sign and no payload; else an infinite
 *                 term gives that infinity. Only the final sum can overflow. A sum of zero is -0 if there are terms and
 *                 all are -0, and +0 otherwise.
 * Products.       Each is rounded once, to double, and is then a term. So products of floats are exact.
 * Complex arrays. Pass n complex numbers as 2n reals: comm_exact_add_norm2 then adds the squared norm, and
 *                 comm_exact_add_dot the real part of conj(x)·y. comm_exact_add_dot_imag adds the imaginary part.
 * Threads.        Only the two allreduces involve a communicator. Threads may fill an accumulator each, and merge them.
 * Arrays.         They need only their elements' alignment, and may be NULL if `count` is 0. They may be in device
 *                 memory, with the same result: see comm_cuda_exact.h. Accumulators are in host memory. */
#ifndef COMM_EXACT_H
#define COMM_EXACT_H

#include "base.h"

enum { COMM_EXACT_LIMBS = 68 };

/* An accumulator, which holds a sum with no rounding error. It is plain data, which may be copied and needs no freeing.
 * All bytes zero is the empty sum. Threads may fill neighbouring elements of an array, which need no padding against
 * false sharing. The members are private. */
typedef struct {
    int64_t flags, load, end, depth;
    int64_t limbs[COMM_EXACT_LIMBS];
} comm_exact_t;

/* Makes the sum empty, whatever its bytes were. */
COMM_API int comm_exact_clear(comm_exact_t *sum);

/* Adds one term. The calls for arrays are several times faster per term. */
COMM_API int comm_exact_add(comm_exact_t *sum, double term);
COMM_API int comm_exact_add_float(comm_exact_t *sum, float term);

/* Adds the terms x[i], for i below `count`. */
COMM_API int comm_exact_add_array(comm_exact_t *sum, const double *x, size_t count);
COMM_API int comm_exact_add_array_float(comm_exact_t *sum, const float *x, size_t count);

/* Adds the `count` terms x[i * stride]. The stride counts elements, and may be zero or negative. */
COMM_API int comm_exact_add_strided(comm_exact_t *sum, const double *x, size_t count, ptrdiff_t stride);
COMM_API int comm_exact_add_strided_float(comm_exact_t *sum, const float *x, size_t count, ptrdiff_t stride);

/* Adds the terms x[i] * y[i], for i below `count`. */
COMM_API int comm_exact_add_dot(comm_exact_t *sum, const double *x, const double *y, size_t count);
COMM_API int comm_exact_add_dot_float(comm_exact_t *sum, const float *x, const float *y, size_t count);

/* Adds the imaginary part of conj(x)·y: the terms x[i] * y[i + 1] and -x[i + 1] * y[i], for even i. `count` is the
 * number of reals, and must be even. */
COMM_API int comm_exact_add_dot_imag(comm_exact_t *sum, const double *x, const double *y, size_t count);
COMM_API int comm_exact_add_dot_imag_float(comm_exact_t *sum, const float *x, const float *y, size_t count);

/* Adds the terms x[i] * x[i], for i below `count`. */
COMM_API int comm_exact_add_norm2(comm_exact_t *sum, const double *x, size_t count);
COMM_API int comm_exact_add_norm2_float(comm_exact_t *sum, const float *x, size_t count);

/* Adds all the terms of `other`, which may be `sum` itself. */
COMM_API int comm_exact_merge(comm_exact_t *sum, const comm_exact_t *other);

/* These return the correctly rounded sum. They return NaN if `sum` is NULL, or if its bytes are not a valid
 * accumulator, as when it was never cleared. More terms may be added afterwards. The float is rounded from the exact
 * sum, not from the double. */
COMM_API double comm_exact_double(const comm_exact_t *sum);
COMM_API float comm_exact_float(const comm_exact_t *sum);

/* Collective. Replaces each sums[i] by the total of sums[i] over all ranks, in one reduction for all `count` of them.
 * `count` is the same on all ranks, and below 2^31. Errors are as in collective.h. After any error other than a bad
 * argument, the sums are undefined. */
COMM_API int comm_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count);

/* Collective. Declares comm_exact_allreduce as a persistent request (see message.h). Each start reads `sums`, which
 * must then be left alone until the wait has put the result there. */
COMM_API int comm_declare_exact_allreduce(comm_t *comm, comm_exact_t *sums, size_t count, comm_request_t **request);

/* Returns the instruction set that arrays are summed with on this CPU: "avx512", "avx2" or "portable". */
COMM_API const char *comm_exact_path(void);

#endif
