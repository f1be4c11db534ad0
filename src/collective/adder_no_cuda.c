/* Without CUDA every array is the host's, and no adder can be made. */
#include "collective/adder.h"
#include "comm_cuda_exact.h"
#include "device/attach.h"

bool lc_exact_on_device(const lc_exact_source_t *source)
{
    (void)source;
    return false;
}

int lc_exact_add_on_device(const char *call, comm_exact_t *sum, const lc_exact_source_t *source)
{
    (void)sum;
    (void)source;
    return lc_without_cuda(NULL, call);
}

int comm_cuda_exact_create(comm_t *comm, comm_stream_t stream, comm_cuda_exact_t **adder)
{
    (void)stream;
    if (adder)
        *adder = NULL;
    return lc_without_cuda(comm, __func__);
}

int comm_cuda_exact_free(comm_cuda_exact_t *adder)
{
    (void)adder;
    return COMM_OK;
}

int comm_cuda_exact_add(comm_cuda_exact_t *adder, comm_terms_t terms, comm_type_t type, const void *x, const void *y,
                        size_t count)
{
    (void)adder, (void)terms, (void)type, (void)x, (void)y, (void)count;
    return lc_without_cuda(NULL, __func__);
}

int comm_cuda_exact_collect(comm_cuda_exact_t *adder, comm_exact_t *sum)
{
    (void)adder;
    (void)sum;
    return lc_without_cuda(NULL, __func__);
}
