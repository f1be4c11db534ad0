/* The solver on a GPU. All of an iteration is queued on one stream, and the host waits only for its two sums. */
#include "device.h"

static size_t field_bytes(const solver_t *solver)
{
    return (size_t)solver->wilson.geometry->sites * sizeof(spinor_t);
}

static int copy(const device_t *device, void *to, const void *from, size_t bytes)
{
    return cuda_status("copying a field", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device->stream));
}

static int clear(solver_t *solver, spinor_t *field)
{
    return cuda_status("clearing a field", cudaMemsetAsync(field, 0, field_bytes(solver), solver->device->stream));
}

static int queue_combine(const solver_t *solver, combine_args_t args)
{
    args.sites = solver->wilson.geometry->sites;
    return launch(solver->device, combine_kernel(), blocks_for(args.sites), &args);
}

static int collect_norm(device_t *device)
{
    if (!device->norm_queued)
        return COMM_OK;
    device->norm_queued = false;
    COMM_TRY(comm_exact_clear(&device->norm));
    return comm_cuda_exact_collect(device->adder, &device->norm);
}

static int add_norms(solver_t *solver, comm_exact_t *sum)
{
    COMM_TRY(collect_norm(solver->device));
    return comm_exact_merge(sum, &solver->device->norm);
}

/* Queues out = x + a y. The exact sum of its sites' norms is queued right behind it, so that the host can collect that
 * sum while the next operator still runs. */
static int combine(solver_t *solver, spinor_t *out, const spinor_t *x, double a, const spinor_t *y)
{
    device_t *device = solver->device;
    /* Empties the adder, in case a solve hit its iteration limit and left a sum unread. */
    COMM_TRY(collect_norm(device));
    COMM_TRY(queue_combine(solver, (combine_args_t){.out = out, .x = x, .y = y, .a = a, .norms = solver->site_norms}));
    device->norm_queued = true;
    return comm_cuda_exact_add(device->adder, COMM_TERMS_ARRAY, COMM_DOUBLE, solver->site_norms, NULL,
                               (size_t)solver->wilson.geometry->sites);
}

static int advance(solver_t *solver, spinor_t *x, double alpha)
{
    return queue_combine(solver, (combine_args_t){.out = x, .x = x, .y = solver->direction, .a = alpha});
}

static int send_faces(const device_t *device, comm_halo_t *halo, int sign)
{
    project_args_t args = {.stencil = device->stencil, .sign = sign};
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES; side++) {
            args.face[mu][side] = device->face[mu][side];
            if (device->face[mu][side].count > 0)
                args.buffer[mu][side] = comm_halo_send_buffer(halo, 0, face_region(mu, side));
        }
    COMM_TRY(launch(device, project_kernel(), FACES * blocks_for(device->largest_face), &args));
    return comm_halo_start(halo, NULL);
}

static int apply_on(const device_t *device, int sign, site_list_t list, spinor_t *out)
{
    apply_args_t args = {.stencil = device->stencil, .sign = sign, .list = list, .out = out};
    return launch(device, apply_kernel(), blocks_for(list.count), &args);
}

/* As wilson_apply. The plan's start and wait are ordered on the stream, so the interior's kernel runs between them. */
static int apply(solver_t *solver, int sign, spinor_t *out, const spinor_t *in)
{
    device_t *device = solver->device;
    device->stencil.in = in;
    COMM_TRY(send_faces(device, solver->wilson.halo, sign));
    COMM_TRY(apply_on(device, sign, device->interior, out));
    COMM_TRY(wilson_await_ghosts(&solver->wilson, &device->stencil));
    return apply_on(device, sign, device->boundary, out);
}

static int solve(solver_t *solver, spinor_t *x, const spinor_t *b, solve_report_t *report)
{
    const device_t *device = solver->device;
    COMM_TRY(copy(device, device->b, b, field_bytes(solver)));
    COMM_TRY(solver_iterate(solver, device->x, device->b, report));
    COMM_TRY(comm_cuda_halo_synchronize(solver->wilson.halo));
    COMM_TRY(copy(device, x, device->x, field_bytes(solver)));
    return cuda_status("solving", cudaStreamSynchronize(device->stream));
}

static void release(solver_t *solver)
{
    device_t *device = solver->device;
    graph_free(device);
    comm_cuda_exact_free(device->adder);
    for (int i = 0; i < device->array_count; i++)
        cudaFree(device->arrays[i]);
    if (device->stream)
        cudaStreamDestroy(device->stream);
}

/* Allocates an array on the GPU, and copies `host` into it unless that is NULL. A failure is noted in job->problem, and
 * a failed allocation returns NULL. */
static void *device_array(job_t *job, device_t *device, const void *host, size_t bytes)
{
    void *array = NULL;
    cudaError_t error = bytes > 0 ? cudaMalloc(&array, bytes) : cudaSuccess;
    if (array)
        device->arrays[device->array_count++] = array;
    if (array && host)
        error = cudaMemcpyAsync(array, host, bytes, cudaMemcpyDefault, device->stream);
    if (error != cudaSuccess)
        problem_set(&job->problem, "cannot put another %.3g GB on the GPU of rank %d: %s", (double)bytes / 1e9,
                    comm_rank(job->comm), cudaGetErrorString(error));
    return array;
}

static site_list_t device_list(job_t *job, device_t *device, site_list_t list)
{
    return (site_list_t){device_array(job, device, list.sites, (size_t)list.count * sizeof *list.sites), list.count};
}

static void upload(job_t *job, solver_t *solver)
{
    device_t *device = solver->device;
    const wilson_t *wilson = &solver->wilson;
    size_t sites = (size_t)wilson->geometry->sites;
    device->stencil.kappa = wilson->stencil.kappa;
    device->stencil.links = device_array(job, device, wilson->stencil.links, sites * sizeof(site_links_t));
    device->stencil.neighbors = device_array(job, device, wilson->stencil.neighbors, sites * sizeof(neighbors_t));
    device->interior = device_list(job, device, wilson->interior);
    device->boundary = device_list(job, device, wilson->boundary);
    for (int mu = 0; mu < NDIM; mu++)
        for (int side = BEHIND; side < SIDES; side++) {
            device->face[mu][side] = device_list(job, device, wilson->face[mu][side]);
            if (wilson->face[mu][side].count > device->largest_face)
                device->largest_face = wilson->face[mu][side].count;
        }
    spinor_t **fields[] = {&solver->residual, &solver->direction, &solver->product, &device->x, &device->b};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        *fields[i] = device_array(job, device, NULL, field_bytes(solver));
    solver->site_norms = device_array(job, device, NULL, sites * sizeof(double));
    device->scalars = device_array(job, device, NULL, sizeof *device->scalars);
}

/* Loads the kernels, and creates the stream and the adder. Loading a kernel at its first launch could deadlock: it
 * waits for the whole GPU, where a kernel of another rank may already be waiting for this rank. */
static int open_stream(solver_t *solver)
{
    device_t *device = solver->device;
    const void *kernels[] = {project_kernel(), apply_kernel(),   combine_kernel(),
                             turn_kernel(),    descend_kernel(), count_kernel()};
    struct cudaFuncAttributes attributes;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        COMM_TRY(cuda_status("loading a kernel", cudaFuncGetAttributes(&attributes, kernels[i])));
    COMM_TRY(cuda_status("creating a stream", cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking)));
    COMM_TRY(comm_cuda_halo_set_stream(solver->wilson.halo, device->stream));
    return comm_cuda_exact_create(comm_grid_comm(solver->wilson.geometry->grid), device->stream, &device->adder);
}

int device_require(job_t *job)
{
    comm_cuda_device_t gpu;
    COMM_TRY(comm_cuda_device(job->comm, comm_rank(job->comm), &gpu));
    if (gpu.ordinal < 0)
        problem_set(&job->problem,
                    "--device needs a GPU, and rank %d has none: check the driver, CUDA_VISIBLE_DEVICES and COMM_GPU",
                    comm_rank(job->comm));
    COMM_TRY(job_agree(job));
    job_log(job, "rank 0 solves on device %d, %s, which %d rank(s) use", gpu.ordinal, gpu.uuid, gpu.sharers);
    return COMM_OK;
}

int device_attach(job_t *job, solver_t *solver)
{
    static const processor_t gpu = {.clear = clear,
                                    .combine = combine,
                                    .advance = advance,
                                    .add_norms = add_norms,
                                    .apply = apply,
                                    .solve = solve,
                                    .release = release,
                                    .queues_work = true};
    device_t *device = job_allocate(job, 1, sizeof *device);
    COMM_TRY(job_agree(job));
    *device = (device_t){0};
    solver->device = device;
    device->processor = gpu;
    device->processor.iterate = solver->options->graph ? graph_iterate : NULL;
    solver->processor = &device->processor;
    COMM_TRY(job_check(job, open_stream(solver)));
    upload(job, solver);
    COMM_TRY(job_agree(job));
    return solver->options->graph ? graph_create(job, solver) : COMM_OK;
}
