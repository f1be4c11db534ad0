/* Stubs for a build without CUDA, in which every array is in host memory and no adder can be created. */
#include "comm_cuda_exact.h"
#include "device/query.h"
#include "exact/adder.h"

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

int comm_cuda_declare_exact_allreduce(comm_t *comm, comm_cuda_exact_t *const *adders, int count, comm_type_t type,
                                      void *results, comm_request_t **request)
{
    (void)adders, (void)count, (void)type, (void)results;
    if (request)
        *request = NULL;
    return lc_without_cuda(comm, __func__);
}

int comm_cuda_declare_allreduce(comm_t *comm, const void *send, void *recv, size_t count, comm_type_t type,
                                comm_op_t op, comm_stream_t stream, comm_request_t **request)
{
    (void)send, (void)recv, (void)count, (void)type, (void)op, (void)stream;
    if (request)
        *request = NULL;
    return lc_without_cuda(comm, __func__);
}
