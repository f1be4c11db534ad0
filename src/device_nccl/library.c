#include "device_nccl/library.h"

#include "device/driver.h"

#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#define EACH_FUNCTION(X)                                                                                               \
    X(ncclGetErrorString)                                                                                              \
    X(ncclGetUniqueId)                                                                                                 \
    X(ncclCommInitRank)                                                                                                \
    X(ncclCommGetAsyncError)                                                                                           \
    X(ncclCommDestroy)                                                                                                 \
    X(ncclCommAbort)                                                                                                   \
    X(ncclGroupStart)                                                                                                  \
    X(ncclGroupEnd)                                                                                                    \
    X(ncclSend)                                                                                                        \
    X(ncclRecv)                                                                                                        \
    X(ncclAllGather)                                                                                                   \
    X(ncclAllReduce)

/* NCCL's functions are declared weak, so that latcomm uses the program's own copy of NCCL if the program links one. */
#define MAKE_WEAK(name) extern __typeof__(name) name __attribute__((weak));
EACH_FUNCTION(MAKE_WEAK) // NOLINT(readability-redundant-declaration)

_Static_assert(sizeof(ncclUniqueId) == sizeof(lc_nccl_id_t), "an id travels as bytes");

struct lc_nccl_library {
#define POINTER(name) __typeof__(&name) name;
    EACH_FUNCTION(POINTER)
    ncclComm_t comm;
};

const char *lc_nccl_load(lc_nccl_library_t **library)
{
    lc_nccl_library_t *made = *library = calloc(1, sizeof *made);
    if (!made)
        return "out of memory";
#define FIND(name)                                                                                                     \
    if (!(made->name = (__typeof__(&name))lc_find_function((lc_function_t)name, "libnccl.so.2", #name)))               \
        return dlerror();
    EACH_FUNCTION(FIND)
    return NULL;
}

static const char *words_for(const lc_nccl_library_t *library, ncclResult_t result)
{
    return result == ncclSuccess ? NULL : library->ncclGetErrorString(result);
}

const char *lc_nccl_draw_id(const lc_nccl_library_t *library, lc_nccl_id_t *id)
{
    ncclUniqueId drawn = {0};
    ncclResult_t result = library->ncclGetUniqueId(&drawn);
    memcpy(id, &drawn, sizeof drawn);
    return words_for(library, result);
}

const char *lc_nccl_init(lc_nccl_library_t *library, const lc_nccl_id_t *id, int rank, int size)
{
    ncclUniqueId copy;
    memcpy(&copy, id, sizeof copy);
    return words_for(library, library->ncclCommInitRank(&library->comm, size, copy, rank));
}

static ncclResult_t add_to_group(const lc_nccl_library_t *library, const lc_nccl_op_t *op, cudaStream_t stream)
{
    switch (op->kind) {
    case LC_NCCL_SEND:
        return library->ncclSend(op->send, op->bytes, ncclInt8, op->peer, library->comm, stream);
    case LC_NCCL_RECEIVE:
        return library->ncclRecv(op->receive, op->bytes, ncclInt8, op->peer, library->comm, stream);
    case LC_NCCL_ALLGATHER:
        return library->ncclAllGather(op->send, op->receive, op->bytes, ncclInt8, library->comm, stream);
    default:
        return library->ncclAllReduce(op->send, op->receive, op->bytes / sizeof(int64_t), ncclInt64, ncclSum,
                                      library->comm, stream);
    }
}

const char *lc_nccl_group(const lc_nccl_library_t *library, const lc_nccl_op_t *ops, int count, cudaStream_t stream)
{
    ncclResult_t result = library->ncclGroupStart();
    if (result != ncclSuccess)
        return words_for(library, result);
    for (int i = 0; i < count && result == ncclSuccess; i++)
        result = add_to_group(library, &ops[i], stream);
    ncclResult_t ended = library->ncclGroupEnd();
    return words_for(library, result == ncclSuccess ? ended : result);
}

const char *lc_nccl_asynchronous_error(const lc_nccl_library_t *library)
{
    ncclResult_t state = ncclSuccess, result = library->ncclCommGetAsyncError(library->comm, &state);
    return words_for(library, result != ncclSuccess ? result : state == ncclInProgress ? ncclSuccess : state);
}

void lc_nccl_end(const lc_nccl_library_t *library, bool aborts)
{
    (aborts ? library->ncclCommAbort : library->ncclCommDestroy)(library->comm);
}
