/* A cache of freed records of one size, which saves the main thread a malloc when it next declares a handle or a
 * message's memory. Other threads use malloc and free. */
#ifndef LC_QMP_SPARES_H
#define LC_QMP_SPARES_H

#include "layer.h"

#include <stdlib.h>

typedef struct {
    int count;
    void *records[256];
} lc_qmp_spares_t;

/* Returns a record from the cache if it can, and otherwise allocates one with lc_qmp_allocate. */
static inline void *lc_qmp_spare_take(const char *call, lc_qmp_spares_t *spares, size_t bytes)
{
    return lc_qmp_is_main_thread() && spares->count ? spares->records[--spares->count] : lc_qmp_allocate(call, bytes);
}

static inline void lc_qmp_spare_give(lc_qmp_spares_t *spares, void *record)
{
    if (lc_qmp_is_main_thread() && spares->count < (int)(sizeof spares->records / sizeof *spares->records))
        spares->records[spares->count++] = record;
    else
        free(record);
}

#endif
