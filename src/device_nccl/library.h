/* The calls that latcomm makes into NCCL, which it loads at run time. Those that return text return NULL on success,
 * and otherwise NCCL's description of the error. */
#ifndef LC_DEVICE_NCCL_LIBRARY_H
#define LC_DEVICE_NCCL_LIBRARY_H

#include "device/gpu.h"

typedef struct {
    enum { LC_NCCL_SEND, LC_NCCL_RECEIVE, LC_NCCL_ALLGATHER, LC_NCCL_SUM_INT64 } kind;
    const void *send;
    void *receive;
    size_t bytes; /* the size of a message, or of one rank's contribution to a collective */
    int peer;
} lc_nccl_op_t;

typedef struct {
    char bytes[128];
} lc_nccl_id_t;

typedef struct lc_nccl_library lc_nccl_library_t;

/* Loads NCCL, and sets *library to a table of its functions. The caller frees *library with free(), even after an
 * error. The text of an error is valid only until the next dlopen or dlsym. */
const char *lc_nccl_load(lc_nccl_library_t **library);

const char *lc_nccl_draw_id(const lc_nccl_library_t *library, lc_nccl_id_t *id);

/* Creates an NCCL communicator, and blocks until all ranks have made this call. The communicator is stored in
 * `library`, where the functions below find it. */
const char *lc_nccl_init(lc_nccl_library_t *library, const lc_nccl_id_t *id, int rank, int size);

const char *lc_nccl_group(const lc_nccl_library_t *library, const lc_nccl_op_t *ops, int count, cudaStream_t stream);
const char *lc_nccl_asynchronous_error(const lc_nccl_library_t *library);

/* Aborts or destroys the communicator. It blocks for as long as a CUDA graph holds any of its operations. */
void lc_nccl_end(const lc_nccl_library_t *library, bool aborts);

#endif
