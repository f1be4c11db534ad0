/* The traffic of `latcomm check`. Any error that the library returns ends the job. */
#include "check/check.h"
#include "comm_backend.h"
#include "comm_cuda.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef CHECK_DEVICES
#include <cuda_runtime_api.h>
#endif

enum { LONG_BYTES = COMM_SHM_MESSAGE_LIMIT + 8, FACE_BYTES = 96 << 10, ROUNDS = 7, SHORT_TRIPS = 30, LONG_TRIPS = 2 };

typedef struct {
    comm_t *comm;
    const check_options_t *options;
    comm_grid_t *grid;
    uint64_t *out, *in;
    link_t links[CHECK_DIMS];
} link_check_t;

static uint64_t word_of(int sender, int stamp, size_t index)
{
    return (((uint64_t)sender << 40) + ((uint64_t)stamp << 28) + index + 1) * 0x9e3779b97f4a7c15U;
}

static void fill(const link_check_t *job, int stamp, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        job->out[i] = word_of(comm_rank(job->comm), stamp, i);
}

static bool is_damaged(const uint64_t *words, int sender, int stamp, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        if (words[i] != word_of(sender, stamp, i))
            return true;
    return false;
}

static void note_route(taken_route_t *taken, comm_route_t route)
{
    taken->kind = route.kind;
    snprintf(taken->reason, sizeof taken->reason, "%s", route.reason);
}

/* Declares a receive from side `from` and a send to side `to`. A side is -1 or +1. */
static int declare_pair(link_check_t *job, int dim, int from, int to, size_t bytes, comm_request_t *pair[2])
{
    int step[CHECK_DIMS] = {0};
    step[dim] = from;
    COMM_TRY(comm_declare_recv_displaced(job->grid, comm_contiguous(job->in, bytes), step, 0, &pair[0]));
    step[dim] = to;
    return comm_declare_send_displaced(job->grid, comm_contiguous(job->out, bytes), step, 0, &pair[1]);
}

static int free_pair(comm_request_t *pair[2])
{
    COMM_TRY(comm_request_free(pair[0]));
    return comm_request_free(pair[1]);
}

static int shift(link_check_t *job, link_t *link, bool from_above, int stamp, size_t bytes)
{
    comm_request_t *pair[2];
    comm_route_t route;
    use_t use = bytes == LONG_BYTES ? LONG_MESSAGES : MESSAGES;
    fill(job, stamp, bytes);
    COMM_TRY(declare_pair(job, link->dim, from_above ? +1 : -1, from_above ? -1 : +1, bytes, pair));
    for (int i = 0; i < 4; i++)
        COMM_TRY((i < 2 ? comm_start : comm_wait)(pair[i % 2]));
    link->wrong[use][from_above] += is_damaged(job->in, from_above ? link->peer : link->below, stamp, bytes);
    COMM_TRY(comm_request_route(pair[!from_above], &route));
    note_route(&link->routes[use], route);
    return free_pair(pair);
}

static int try_messages(link_check_t *job, link_t *link)
{
    static const size_t sizes[] = {8, 1000, 20000, 300000, LONG_BYTES};
    for (int i = 0; i < 2 * (int)(sizeof sizes / sizeof *sizes); i++)
        COMM_TRY(shift(job, link, i % 2, 16 * link->dim + i, sizes[i / 2]));
    return COMM_OK;
}

static int copy(use_t use, void *to, const void *from)
{
#ifdef CHECK_DEVICES
    cudaError_t error = use == DEVICE_PLANS ? cudaMemcpy(to, from, FACE_BYTES, cudaMemcpyDefault) : cudaSuccess;
    if (error != cudaSuccess)
        return comm_fail(COMM_ERR_DEVICE, "cudaMemcpy failed: %s", cudaGetErrorString(error));
#endif
    if (use == HOST_PLANS)
        memmove(to, from, FACE_BYTES);
    return COMM_OK;
}

/* Tests all links with a halo plan, on a lattice of one large site per rank. The plan exchanges several times, so that
 * each of its buffers is reused. */
static int try_plan(link_check_t *job, use_t use, void *field)
{
    comm_halo_t *halo;
    COMM_TRY(comm_halo_create(
        job->grid,
        &COMM_HALO(.local = {1, 1, 1, 1}, .site_bytes = FACE_BYTES, .device = use == DEVICE_PLANS, .name = "check"),
        &halo));
    for (int stamp = 100; stamp < 104; stamp++) {
        fill(job, stamp, FACE_BYTES);
        COMM_TRY(copy(use, field, job->out));
        COMM_TRY(comm_halo_start(halo, field));
        COMM_TRY(comm_halo_wait(halo));
        for (int face = 0; face < 2 * CHECK_DIMS; face++) {
            link_t *link = &job->links[face / 2];
            COMM_TRY(copy(use, job->in, comm_halo_ghost(halo, 0, COMM_FACE(link->dim, face % 2))));
            link->wrong[use][face % 2] += is_damaged(job->in, face % 2 ? link->peer : link->below, stamp, FACE_BYTES);
        }
    }
    for (int dim = 0; dim < CHECK_DIMS; dim++) {
        comm_route_t route;
        COMM_TRY(comm_halo_route(halo, COMM_FACE(dim, +1), &route));
        note_route(&job->links[dim].routes[use], route);
    }
    return comm_halo_free(halo);
}

static int try_devices(link_check_t *job)
{
    for (int rank = 0; rank < comm_size(job->comm); rank++) {
        comm_cuda_device_t device;
        COMM_TRY(comm_cuda_device(job->comm, rank, &device));
        if (device.ordinal < 0)
            return COMM_OK;
    }
    int status = COMM_OK;
#ifdef CHECK_DEVICES
    void *field = NULL;
    cudaError_t error = cudaMalloc(&field, FACE_BYTES);
    if (error != cudaSuccess)
        return comm_fail(COMM_ERR_DEVICE, "cudaMalloc failed: %s", cudaGetErrorString(error));
    status = try_plan(job, DEVICE_PLANS, field);
    cudaFree(field);
#endif
    return status;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Times half a round trip with the rank on `side`. The fastest round counts, because noise only ever adds time. */
static int time_trips(link_check_t *job, int dim, int side, size_t bytes, int trips, double *best)
{
    comm_request_t *pair[2];
    COMM_TRY(declare_pair(job, dim, side, side, bytes, pair));
    *best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double began = seconds();
        for (int step = side > 0; step < 2 * trips + (side > 0); step++) {
            COMM_TRY(comm_start(pair[step % 2]));
            COMM_TRY(comm_wait(pair[step % 2]));
        }
        double each = (seconds() - began) / (2 * trips);
        *best = each < *best ? each : *best;
    }
    return free_pair(pair);
}

/* The links along a dimension are timed in up to three turns, so that no rank is timed on two links at once. Returns
 * the turn of the link that starts at `coordinate`, or -1 if it isn't timed: at extent 2, both links join the same
 * ranks. */
static int turn_of(int coordinate, int extent)
{
    if (coordinate < extent - 1)
        return coordinate % 2;
    return extent <= 2 ? -1 : 1 + extent % 2;
}

static int time_link(link_check_t *job, link_t *link)
{
    int extent = comm_grid_dims(job->grid)[link->dim], coordinate = comm_grid_coords(job->grid)[link->dim];
    for (int turn = 0; turn < 3 && extent > 1; turn++) {
        COMM_TRY(comm_barrier(job->comm));
        bool leads = turn_of(coordinate, extent) == turn;
        if (!leads && turn_of((coordinate + extent - 1) % extent, extent) != turn)
            continue;
        double short_time, long_time;
        COMM_TRY(time_trips(job, link->dim, leads ? +1 : -1, 8, SHORT_TRIPS, &short_time));
        COMM_TRY(time_trips(job, link->dim, leads ? +1 : -1, (size_t)job->options->bytes, LONG_TRIPS, &long_time));
        if (leads) {
            link->is_timed = true;
            link->latency = short_time;
            link->bandwidth = job->options->bytes / long_time;
        }
    }
    return COMM_OK;
}

static int try_sums(comm_t *comm)
{
    int64_t whole = comm_rank(comm) + 1, expected = (int64_t)comm_size(comm) * (comm_size(comm) + 1) / 2;
    double real = (double)whole;
    COMM_TRY(comm_allreduce(comm, &whole, 1, COMM_INT64, COMM_SUM));
    COMM_TRY(comm_allreduce(comm, &real, 1, COMM_DOUBLE, COMM_SUM));
    if (whole == expected && real == (double)expected)
        return COMM_OK;
    return comm_fail(COMM_ERR_CORRUPT, "rank %d: global sums gave %lld and %.17g, not %lld", comm_rank(comm),
                     (long long)whole, real, (long long)expected);
}

static int run_tests(link_check_t *job)
{
    comm_t *comm = job->comm;
    comm_grid_options_t shape = COMM_GRID(.ndim = CHECK_DIMS);
    memcpy(shape.dims, job->options->dims, sizeof job->options->dims);
    COMM_TRY(comm_grid_create(comm, &shape, &job->grid));
    if (comm_rank(comm) == 0) {
        const int *dims = comm_grid_dims(job->grid);
        printf("backend %s, ranks %d, hosts %d, grid %dx%dx%dx%d\n", comm_backend_name(comm), comm_size(comm),
               comm_host_count(comm), dims[0], dims[1], dims[2], dims[3]);
        report_hosts(comm);
        fflush(stdout);
    }
    for (int dim = 0; dim < CHECK_DIMS; dim++) {
        link_t *link = &job->links[dim];
        link->rank = comm_rank(comm);
        link->dim = dim;
        COMM_TRY(comm_grid_neighbor(job->grid, dim, +1, &link->peer));
        COMM_TRY(comm_grid_neighbor(job->grid, dim, -1, &link->below));
        link->on_host = comm_host_of(comm, link->peer) == comm_host_of(comm, link->rank);
        COMM_TRY(try_messages(job, link));
        COMM_TRY(time_link(job, link));
    }
    COMM_TRY(try_plan(job, HOST_PLANS, job->out));
    COMM_TRY(try_devices(job));
    COMM_TRY(try_sums(comm));
    return comm_grid_free(job->grid);
}

static int conclude(link_check_t *job, link_t *all)
{
    COMM_TRY(comm_gather(job->comm, job->links, all, sizeof job->links, 0));
    int faulty = all && report_links(job->comm, job->options, all, CHECK_DIMS * comm_size(job->comm));
    fflush(stdout);
    COMM_TRY(comm_broadcast(job->comm, &faulty, sizeof faulty, 0));
    return faulty;
}

int check_job(comm_t *comm, void *options)
{
    link_check_t job = {.comm = comm, .options = options};
    size_t bytes = job.options->bytes > LONG_BYTES ? (size_t)job.options->bytes : LONG_BYTES;
    job.out = malloc(bytes);
    job.in = malloc(bytes);
    link_t *all = comm_rank(comm) ? NULL : calloc((size_t)comm_size(comm), sizeof job.links);
    int status = COMM_ERR_MEMORY;
    if (job.out && job.in && (all || comm_rank(comm))) {
        fill(&job, 0, bytes);
        status = run_tests(&job);
    } else {
        comm_fail(status, "rank %d: out of memory", comm_rank(comm));
    }
    if (status == COMM_OK)
        status = conclude(&job, all);
    free(all);
    if (status < 0 && job.grid) { /* a message may still be under way, and use these buffers */
        fprintf(stderr, "latcomm check: %s\n", comm_error());
        comm_abort(comm, EXIT_FAILURE);
    }
    free(job.out);
    free(job.in);
    return status;
}
