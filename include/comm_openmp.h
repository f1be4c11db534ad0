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

/* Runs the shares of some copying in an OpenMP parallel loop. It serves as the `run` of a comm_threads_t. */
static inline void comm_openmp_for(comm_share_t share, void *work, int count, void *arg)
{
    (void)arg;
#ifdef _OPENMP
#pragma omp parallel for schedule(static) num_threads(count)
#endif
    for (int i = 0; i < count; i++)
        share(work, i);
}

/* Lets the family's calls that are made outside parallel regions share their copying among OpenMP threads. Such a call
 * opens a parallel region of its own, with as many threads as omp_get_max_threads gives when comm_use_openmp is
 * called. */
static inline int comm_use_openmp(comm_t *comm)
{
    comm_threads_t threads = {sizeof threads, comm_openmp_for, NULL, LC_OPENMP(omp_get_max_threads(), 1), 0, 0};
    return comm_set_threads(comm, &threads);
}

/* Makes a latcomm call from inside a parallel region. Every thread of the region must reach the macro, as with a
 * barrier, and gets the call's status. The master makes the call, and the others share its copying. */
#define COMM_OPENMP_TOGETHER(comm, call)                                                                               \
    COMM_TOGETHER(comm, LC_OPENMP(omp_get_thread_num(), 0), LC_OPENMP(omp_get_num_threads(), 1), call)

#endif
