/* The few collectives that creating things needs. All are collective over `comm` and logarithmic, and none is tuned. */
#ifndef LC_AGREE_H
#define LC_AGREE_H

#include "core/communicator.h"

/* COMM_OK if every rank passes COMM_OK. Otherwise all get the status and the comm_error() of the lowest that failed.
 * Allocates nothing on shared memory. */
int lc_agree(comm_t *comm, const char *call, int status);

enum { LC_MAX_TERMS = 128 };

typedef struct {
    const char *name; /* "depth" */
    int index;        /* printed as name[index], unless negative */
    int64_t value;
} lc_term_t;

/* As lc_agree; then COMM_ERR_MISMATCH on all ranks, naming the first term whose values differ and two ranks that hold
 * them. `count` is the same on all ranks that pass COMM_OK. */
int lc_agree_on(comm_t *comm, const char *call, int status, const lc_term_t *terms, int count);

/* `all` has room for comm->size items of `bytes`. */
int lc_gather_all(comm_t *comm, const char *call, const void *mine, void *all, size_t bytes);

#endif
