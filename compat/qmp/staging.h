/* A pool of buffers for messages that are sent or received through a copy. The caller holds the lock. */
#ifndef LC_QMP_STAGING_H
#define LC_QMP_STAGING_H

#include "layer.h"

/* Aborts the job if there is no room. `bytes` is at most PTRDIFF_MAX / 2. */
void *lc_qmp_staging_take(const char *call, size_t bytes);
void lc_qmp_staging_give(void *buffer, size_t bytes);

/* Frees one spare buffer of this size, if there is any. Each staged message calls this when it is freed, so the pool
 * is empty once all have gone. */
void lc_qmp_staging_trim(size_t bytes);

#endif
