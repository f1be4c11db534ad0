/* Memory for messages, which other nodes of the host can read and write. */
#ifndef LC_QMP_ALLOCATOR_H
#define LC_QMP_ALLOCATOR_H

#include "layer.h"

/* This record is in private memory, so it outlives latcomm, and an overrun of the block doesn't reach it. */
struct QMP_mem_struct {
    char *data;
    struct lc_qmp_slab *slab; /* NULL if the block is from malloc, where it follows this record */
    QMP_mem_t *next_free;
};

/* These take and give back the contiguous copy through which a staged message travels. The caller holds the lock.
 * Taking aborts the job if there is no room. */
QMP_mem_t *lc_qmp_staging_take(const char *call, size_t bytes);
void lc_qmp_staging_give(QMP_mem_t *block);

/* Raises the limit on idle memory while a message that travels through a copy exists, so that each of its starts can
 * reuse the last one's copy. */
void lc_qmp_staging_expect(size_t bytes, bool is_expected);

/* Between these two calls blocks come from shared memory. Before and after, they come from malloc. */
void lc_qmp_allocator_start(void);
void lc_qmp_allocator_end(void);

#endif
