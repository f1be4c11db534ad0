/* Memory for messages, which other nodes of the host can read and write. */
#ifndef LC_QMP_ALLOCATOR_H
#define LC_QMP_ALLOCATOR_H

#include "layer.h"

/* Describes one allocated block. This record is in the process's private memory, so that it outlives latcomm, and so
 * that writing past the end of the block can't damage it. */
struct QMP_mem_struct {
    char *data;
    /* The slab (see allocator.c) that holds the block. It is NULL for a block from malloc, whose data follows this
     * record in the same allocation. */
    struct lc_qmp_slab *slab;
    QMP_mem_t *next_free;
};

/* These allocate and free the contiguous copy through which a message travels if it can't use the program's buffer
 * directly. The caller holds QMP's lock. Allocating aborts the job if there is no room. */
QMP_mem_t *lc_qmp_staging_take(const char *call, size_t bytes);
void lc_qmp_staging_give(QMP_mem_t *block);

/* Raises by `bytes` the limit on the freed memory that the allocator keeps, or lowers it again if `is_expected` is
 * false. The limit is raised for as long as a message that travels through a copy exists, so that each start of the
 * message can reuse the memory of the previous copy. */
void lc_qmp_staging_expect(size_t bytes, bool is_expected);

/* Between these two calls blocks come from shared memory. Before and after, they come from malloc. */
void lc_qmp_allocator_start(void);
void lc_qmp_allocator_end(void);

#endif
