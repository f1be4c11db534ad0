#include "threads.h"

#include <comm_openmp.h>

#ifdef _OPENMP
void threads_start(job_t *job, int count)
{
    omp_set_num_threads(count);
    if (comm_use_openmp(job->comm) != COMM_OK)
        problem_set(&job->problem, "%s", comm_error());
}

void threads_share(range_loop_t *loop, void *arg, int32_t count)
{
    if (count < 2 || omp_get_max_threads() == 1) { /* even a region of one thread costs a system call */
        loop(arg, 0, count);
        return;
    }
#pragma omp parallel
    {
        int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        loop(arg, (int32_t)(count * thread / threads), (int32_t)(count * (thread + 1) / threads));
    }
}
#else
void threads_start(job_t *job, int count)
{
    if (count > 1)
        problem_set(&job->problem, "--threads %d needs OpenMP, and this program was built without it", count);
}

void threads_share(range_loop_t *loop, void *arg, int32_t count)
{
    loop(arg, 0, count);
}
#endif
