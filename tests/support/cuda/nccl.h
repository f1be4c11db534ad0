/* A stand-in for the part of NCCL that latcomm uses, with NCCL's names and values. It enforces what NCCL documents:
 *  - Two ranks of a communicator can't have the same GPU, and buffers are memory that the GPU reaches.
 *  - One thread at a time uses a communicator, and none after it has ended. Any thread may abort it.
 *  - A send waits for its receive. Between two ranks, operations match in their order, and must agree in kind, in size
 *    and in whether they were captured. A breach is an asynchronous error here, where NCCL would hang or corrupt data.
 *  - The first operation with a peer blocks the host until that peer has called it too, since it makes the connection.
 *  - Operations of two communicators must not run on one GPU at the same time. That is an asynchronous error here,
 * where NCCL may deadlock.
 *  - A rank's send to itself has its receive in the same group.
 *  - After an asynchronous error, such as the end of a peer, the operation runs until the communicator is aborted.
 * Ranks talk over Unix sockets of their own, so they may be threads or processes. */
#ifndef STANDIN_NCCL_H
#define STANDIN_NCCL_H

#include "cuda_runtime_api.h"

typedef struct ncclComm *ncclComm_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7
} ncclResult_t;

typedef enum { ncclInt8 = 0, ncclInt64 = 4 } ncclDataType_t;
typedef enum { ncclSum = 0 } ncclRedOp_t;

const char *ncclGetErrorString(ncclResult_t result);
ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream);
ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream);
ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream);

#endif
