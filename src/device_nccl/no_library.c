/* A build that found no nccl.h. Loading fails, so nothing else here is ever called. */
#include "device_nccl/library.h"

static const char absent[] = "latcomm was built without nccl.h";

const char *lc_nccl_load(lc_nccl_library_t **library)
{
    *library = NULL;
    return absent;
}

const char *lc_nccl_draw_id(const lc_nccl_library_t *library, lc_nccl_id_t *id)
{
    (void)library, (void)id;
    return absent;
}

const char *lc_nccl_init(lc_nccl_library_t *library, const lc_nccl_id_t *id, int rank, int size)
{
    (void)library, (void)id, (void)rank, (void)size;
    return absent;
}

const char *lc_nccl_group(const lc_nccl_library_t *library, const lc_nccl_op_t *ops, int count, cudaStream_t stream)
{
    (void)library, (void)ops, (void)count, (void)stream;
    return absent;
}

const char *lc_nccl_asynchronous_error(const lc_nccl_library_t *library)
{
    (void)library;
    return absent;
}

void lc_nccl_end(const lc_nccl_library_t *library, bool aborts)
{
    (void)library, (void)aborts;
}
