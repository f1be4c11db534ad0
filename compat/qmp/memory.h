/* Where a message's bytes lie. */
#ifndef LC_QMP_MEMORY_H
#define LC_QMP_MEMORY_H

#include "layer.h"

/* Equal blocks at equal distances, from `offset` bytes after the base. */
typedef struct {
    ptrdiff_t offset, stride;
    size_t block, count;
} lc_qmp_run_t;

struct QMP_msgmem_struct {
    char *base;
    size_t bytes;
    atomic_int users; /* the program, and each message that has to pack it */
    size_t run_count; /* from 1 */
    lc_qmp_run_t runs[];
};

void lc_qmp_gather(char *dense, const char *base, const lc_qmp_run_t *runs, size_t run_count);

/* Only the first `bytes`. */
void lc_qmp_scatter(char *base, const lc_qmp_run_t *runs, const char *dense, size_t bytes);

#endif
