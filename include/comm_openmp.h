/* comm/threads.h for programs that use OpenMP. All of this is compiled into the program, with its own compiler's
 * OpenMP, and the library links none. In a program built without OpenMP, it all runs on one thread. */
#ifndef COMM_OPENMP_H
#define COMM_OPENMP_H

#include "comm.h"

#ifdef _OPENMP
#include <omp.h>
#define LC_OPENMP(expression, without) (expression)
#else
#define LC_OPENMP(expression, without) (without)
#endif

/* A comm_parallel_for_t. */
static inline void comm_openmp_for(comm_share_t share, void *work, int count, void *arg)
{
    (void)arg;
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(count)
#endif
    for (int i = 0; i < count; i++)
        share(work, i);
}

/* For calls outside parallel regions: they open one of their own, with as many threads as omp_get_max_threads gives
 * at this moment. */
static inline int comm_use_openmp(comm_t *comm)
{
    comm_threads_t threads = {sizeof threads, comm_openmp_for, NULL, LC_OPENMP(omp_get_max_threads(), 1), 0, 0};
    return comm_set_threads(comm, &threads);
}

/* For a call inside a parallel region. Every thread of the region must reach it, as with a barrier, and gets the
 * call's status. The master makes the call, and the others share its copying. */
#define COMM_OPENMP_TOGETHER(comm, call)                                                                               \
    COMM_TOGETHER(comm, LC_OPENMP(omp_get_thread_num(), 0), LC_OPENMP(omp_get_num_threads(), 1), call)

#endif
