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

/* For the copy of a message in flight. The caller holds the lock. The first aborts the job if there is no room. */
QMP_mem_t *lc_qmp_staging_take(const char *call, size_t bytes);
void lc_qmp_staging_give(QMP_mem_t *block);

/* Raises the limit on idle memory for as long as a staged message exists, so that its starts reuse their copies. */
void lc_qmp_staging_expect(size_t bytes, bool is_expected);

/* Until the first call and after the second, new blocks come from malloc. */
void lc_qmp_allocator_start(void);
void lc_qmp_allocator_end(void);

#endif
