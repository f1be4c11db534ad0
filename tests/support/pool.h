/* A pool of POSIX threads, as a program without OpenMP would have one. */
#ifndef POOL_H
#define POOL_H

#include "conformance.h"

typedef struct pool pool_t;

/* The calling thread is the first of `count`. */
pool_t *pool_create(comm_t *comm, int count);
void pool_free(pool_t *pool);

/* A comm_parallel_for_t, whose `arg` is the pool. Thread i runs share i. It fails the case if it is called from another
 * thread than the first, or from within itself. */
void pool_for(comm_share_t share, void *work, int count, void *arg);

/* Lends `count` threads to the family until pool_take_back, and has even the smallest job cut up among them. They are
 * behind a parallel loop or, with `helps`, in comm_threads_help all that time. */
pool_t *pool_lend(comm_t *comm, int count, bool helps);
void pool_take_back(pool_t *pool);

#endif
