/* Whole iterations as a CUDA graph. Their sums and scalars stay on the GPU, and the host looks at them only between
 * replays. Once the goal is reached the rest of a replay changes nothing, so the result has the same bits as a solve on
 * the host. */
#include "device.h"

enum { ITERATIONS_PER_REPLAY = 8 };

static comm_t *comm_of(const solver_t *solver)
{
    return comm_grid_comm(solver->wilson.geometry->grid);
}

/* product = M field or M† field, while the norms of the field's sites are summed over all ranks. */
static int apply_and_measure(solver_t *solver, int sign, const spinor_t *field, comm_request_t *sum)
{
    COMM_TRY(comm_cuda_exact_add(solver->device->graph_adder, COMM_TERMS_ARRAY, COMM_DOUBLE, solver->site_norms, NULL,
                                 (size_t)solver->wilson.geometry->sites));
    COMM_TRY(comm_start(sum));
    COMM_TRY(solver->processor->apply(solver, sign, solver->product, field));
    return comm_wait(sum);
}

static int queue_iterations(solver_t *solver)
{
    device_t *device = solver->device;
    iteration_args_t args = {device->scalars,
                             device->x,
                             solver->residual,
                             solver->direction,
                             solver->product,
                             solver->site_norms,
                             solver->wilson.geometry->sites};
    for (int i = 0; i < ITERATIONS_PER_REPLAY; i++) {
        COMM_TRY(apply_and_measure(solver, WILSON_M_DAGGER, solver->residual, device->sum_r2));
        COMM_TRY(launch(device, turn_kernel(), blocks_for(args.sites), &args));
        COMM_TRY(apply_and_measure(solver, WILSON_M, solver->direction, device->sum_p2));
        COMM_TRY(launch(device, descend_kernel(), blocks_for(args.sites), &args));
        COMM_TRY(launch(device, count_kernel(), 1, &args));
    }
    return cuda_status("copying the scalars", cudaMemcpyAsync(device->seen, device->scalars, sizeof *device->seen,
                                                              cudaMemcpyDefault, device->stream));
}

static int capture(solver_t *solver)
{
    device_t *device = solver->device;
    cudaGraph_t graph = NULL;
    /* Other ranks may be threads of this process, and a global capture would make their CUDA calls fail. */
    COMM_TRY(
        cuda_status("starting a capture", cudaStreamBeginCapture(device->stream, cudaStreamCaptureModeThreadLocal)));
    int status = queue_iterations(solver);
    cudaError_t error = cudaStreamEndCapture(device->stream, &graph);
    if (status == COMM_OK && error == cudaSuccess)
        error = cudaGraphInstantiate(&device->iterations, graph, cudaGraphInstantiateFlagUseNodePriority);
    if (graph)
        cudaGraphDestroy(graph);
    return status == COMM_OK ? cuda_status("capturing the iterations", error) : status;
}

static int make_adder(solver_t *solver)
{
    device_t *device = solver->device;
    void *pinned = NULL;
    COMM_TRY(cuda_status("allocating pinned memory", cudaMallocHost(&pinned, sizeof *device->seen)));
    device->seen = pinned;
    return comm_cuda_exact_create(comm_of(solver), device->stream, &device->graph_adder);
}

static int declare_sum(job_t *job, solver_t *solver, double *result, comm_request_t **sum)
{
    return job_check(job, comm_cuda_declare_exact_allreduce(comm_of(solver), &solver->device->graph_adder, 1,
                                                            COMM_DOUBLE, result, sum));
}

int graph_create(job_t *job, solver_t *solver)
{
    device_t *device = solver->device;
    COMM_TRY(job_check(job, make_adder(solver)));
    COMM_TRY(declare_sum(job, solver, &device->scalars->r2, &device->sum_r2));
    COMM_TRY(declare_sum(job, solver, &device->scalars->p2, &device->sum_p2));
    const char *reason = "";
    if (!comm_cuda_request_can_capture(device->sum_r2, &reason) ||
        !comm_cuda_halo_can_capture(solver->wilson.halo, &reason))
        problem_set(&job->problem, "--graph needs routes on which the host has no part, but %s", reason);
    COMM_TRY(job_agree(job));
    return job_check(job, capture(solver));
}

void graph_free(device_t *device)
{
    if (device->iterations)
        cudaGraphExecDestroy(device->iterations);
    comm_request_free(device->sum_r2);
    comm_request_free(device->sum_p2);
    comm_cuda_exact_free(device->graph_adder);
    if (device->seen)
        cudaFreeHost(device->seen);
}

int graph_iterate(solver_t *solver, spinor_t *x, double goal, int *iterations)
{
    device_t *device = solver->device;
    scalars_t *seen = device->seen;
    (void)x; /* its address is in the graph */
    *seen = (scalars_t){.previous_r2 = INFINITY,
                        .goal = goal,
                        .iterations = *iterations,
                        .most_iterations = solver->options->max_iterations};
    COMM_TRY(cuda_status("setting the scalars",
                         cudaMemcpyAsync(device->scalars, seen, sizeof *seen, cudaMemcpyDefault, device->stream)));
    do {
        COMM_TRY(cuda_status("replaying the iterations", cudaGraphLaunch(device->iterations, device->stream)));
        COMM_TRY(comm_cuda_synchronize(comm_of(solver), device->stream));
    } while (!seen->is_over);
    *iterations = seen->iterations;
    return COMM_OK;
}
