#include "solver.h"

int device_require(job_t *job)
{
    problem_set(&job->problem, "--device needs a GPU, and this lattice was built with COMM_CUDA=OFF");
    return job_agree(job);
}

int device_attach(job_t *job, solver_t *solver)
{
    (void)solver;
    return device_require(job);
}
