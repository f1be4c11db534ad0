/* The rows on a GPU: one rank, looped back. Writing and reading a field from the host would take far longer than an
 * exchange, so each way is checked word by word before and after it is timed, not within. */
#include "device.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { DIMS = 4, EVERY_DIM = -1 };

typedef struct {
    bench_t *bench;
    int extent, first_dim, end_dim;
    size_t site_bytes, face_bytes, field_bytes;
    size_t moved_bytes; /* the bytes of all faces together */
    char *field, *copies, *pinned;
    comm_grid_t *grid;
    comm_halo_t *plan, *captured_plan, *rounding_plan;
    cudaStream_t stream;
    cudaGraphExec_t graph;
} device_exchange_t;

/* The part of the field that fills the ghosts on one side: `rows` runs of `width` bytes, `pitch` apart, from offset
 * `start`. */
typedef struct {
    size_t start, width, pitch, rows;
    char *copy; /* where the ways that use plain CUDA copy the face to */
    unsigned region;
} face_t;

static int face_count(const device_exchange_t *exchange)
{
    return 2 * (exchange->end_dim - exchange->first_dim);
}

static face_t face_of(const device_exchange_t *exchange, int index)
{
    int dim = exchange->first_dim + index / 2, side = index % 2 ? +1 : -1;
    size_t width = exchange->site_bytes, extent = (size_t)exchange->extent;
    for (int d = 0; d < dim; d++)
        width *= extent;
    return (face_t){.start = side > 0 ? 0 : (extent - 1) * width,
                    .width = width,
                    .pitch = width * extent,
                    .rows = exchange->face_bytes / width,
                    .copy = exchange->copies + (size_t)index * exchange->face_bytes,
                    .region = COMM_FACE(dim, side)};
}

static void run_plan(const device_exchange_t *exchange, comm_halo_t *plan)
{
    must(exchange->bench, comm_halo_start(plan, exchange->field));
    must(exchange->bench, comm_halo_wait(plan));
    CUDA(exchange->bench, cudaStreamSynchronize(exchange->stream));
}

static void plan_step(void *state, uint64_t stamp)
{
    (void)stamp;
    run_plan(state, ((const device_exchange_t *)state)->plan);
}

static void rounding_step(void *state, uint64_t stamp)
{
    (void)stamp;
    run_plan(state, ((const device_exchange_t *)state)->rounding_plan);
}

static void graph_step(void *state, uint64_t stamp)
{
    const device_exchange_t *exchange = state;
    (void)stamp;
    CUDA(exchange->bench, cudaGraphLaunch(exchange->graph, exchange->stream));
    CUDA(exchange->bench, cudaStreamSynchronize(exchange->stream));
}

static void memcpy_2d_step(void *state, uint64_t stamp)
{
    const device_exchange_t *exchange = state;
    (void)stamp;
    for (int i = 0; i < face_count(exchange); i++) {
        face_t face = face_of(exchange, i);
        CUDA(exchange->bench, cudaMemcpy2DAsync(face.copy, face.width, exchange->field + face.start, face.pitch,
                                                face.width, face.rows, cudaMemcpyDeviceToDevice, exchange->stream));
    }
    CUDA(exchange->bench, cudaStreamSynchronize(exchange->stream));
}

static void memcpy_step(void *state, uint64_t stamp)
{
    const device_exchange_t *exchange = state;
    (void)stamp;
    CUDA(exchange->bench,
         cudaMemcpy(exchange->copies, exchange->field, exchange->moved_bytes, cudaMemcpyDeviceToDevice));
    CUDA(exchange->bench, cudaStreamSynchronize(NULL)); /* between device buffers, cudaMemcpy doesn't wait */
}

static void pinned_step(void *state, uint64_t stamp)
{
    const device_exchange_t *exchange = state;
    (void)stamp;
    size_t bytes = exchange->moved_bytes;
    CUDA(exchange->bench,
         cudaMemcpyAsync(exchange->pinned, exchange->field, bytes, cudaMemcpyDeviceToHost, exchange->stream));
    CUDA(exchange->bench,
         cudaMemcpyAsync(exchange->copies, exchange->pinned, bytes, cudaMemcpyHostToDevice, exchange->stream));
    CUDA(exchange->bench, cudaStreamSynchronize(exchange->stream));
}

/* Returns the test value for the double at `offset` in the field. It lies between 1 and 2, and differs enough from
 * adjacent values and from those of earlier stamps to be told apart after rounding to 16 bits. */
static double word_at(uint64_t stamp, size_t offset)
{
    return 1 + (double)(((stamp << 32 ^ offset) * 0x9e3779b97f4a7c15U) >> 12) * 0x1p-52;
}

static void check_face(const device_exchange_t *exchange, const way_t *way, int index, uint64_t stamp, double *words)
{
    face_t face = face_of(exchange, index);
    const comm_halo_t *plan = way->step == plan_step       ? exchange->plan
                              : way->step == graph_step    ? exchange->captured_plan
                              : way->step == rounding_step ? exchange->rounding_plan
                                                           : NULL;
    const void *arrived = plan ? comm_halo_ghost(plan, 0, face.region) : face.copy;
    if (!plan && way->step != memcpy_2d_step)
        face = (face_t){.start = (size_t)index * exchange->face_bytes, .width = exchange->face_bytes, .rows = 1};
    double tolerance = way->step == rounding_step ? 2.0 / 65000 : 0;
    CUDA(exchange->bench, cudaMemcpy(words, arrived, exchange->face_bytes, cudaMemcpyDeviceToHost));
    for (size_t row = 0; row < face.rows; row++)
        for (size_t at = 0; at < face.width; at += sizeof *words)
            if (!(fabs(*words++ - word_at(stamp, face.start + row * face.pitch + at)) <= tolerance))
                bench_fail(exchange->bench, "%s: face %d arrived stale or wrong", way->name, index);
}

static void check_ways(device_exchange_t *exchange, const way_t *ways)
{
    double *words = bench_allocate(exchange->bench, exchange->field_bytes);
    for (const way_t *way = ways; way->name; way++) {
        uint64_t stamp = ++exchange->bench->stamp;
        for (size_t i = 0; i < exchange->field_bytes / sizeof *words; i++)
            words[i] = word_at(stamp, i * sizeof *words);
        CUDA(exchange->bench, cudaMemcpy(exchange->field, words, exchange->field_bytes, cudaMemcpyHostToDevice));
        CUDA(exchange->bench, cudaDeviceSynchronize());
        way->step(exchange, stamp);
        for (int i = 0; i < face_count(exchange); i++)
            check_face(exchange, way, i, stamp, words);
    }
    free(words);
}

static comm_halo_t *make_plan(const device_exchange_t *exchange, comm_ghosts_t ghosts, comm_wire_t wire,
                              comm_route_kind_t expected)
{
    comm_field_t field = COMM_FIELD(.site_bytes = exchange->site_bytes, .type = COMM_DOUBLE, .wire = wire);
    comm_halo_options_t options = COMM_HALO(.fields = &field, .ghosts = ghosts, .device = true);
    for (int d = 0; d < DIMS; d++) {
        options.local[d] = exchange->extent;
        options.depths[d][0] = options.depths[d][1] = d >= exchange->first_dim && d < exchange->end_dim;
    }
    comm_halo_t *plan;
    comm_route_t route;
    must(exchange->bench, comm_halo_create(exchange->grid, &options, &plan));
    must(exchange->bench, comm_cuda_halo_set_stream(plan, exchange->stream));
    must(exchange->bench, comm_halo_route(plan, face_of(exchange, 0).region, &route));
    if (route.kind != expected)
        bench_fail(exchange->bench, "this row times the route '%s', but the plan takes '%s': %s",
                   comm_route_name(expected), comm_route_name(route.kind), route.reason);
    return plan;
}

static char *device_memory(const device_exchange_t *exchange, size_t bytes)
{
    void *memory = NULL;
    CUDA(exchange->bench, cudaMalloc(&memory, bytes));
    return memory;
}

static device_exchange_t open_exchange(bench_t *bench, comm_t *comm, int extent, size_t site_bytes, int dim,
                                       comm_ghosts_t ghosts, comm_route_kind_t route)
{
    device_exchange_t exchange = {.bench = bench,
                                  .extent = bench->quick ? 4 : extent,
                                  .first_dim = dim == EVERY_DIM ? 0 : dim,
                                  .end_dim = dim == EVERY_DIM ? DIMS : dim + 1,
                                  .site_bytes = site_bytes};
    size_t sites = (size_t)exchange.extent;
    exchange.face_bytes = site_bytes * sites * sites * sites;
    exchange.field_bytes = exchange.face_bytes * sites;
    exchange.moved_bytes = exchange.face_bytes * (size_t)face_count(&exchange);
    exchange.field = device_memory(&exchange, exchange.field_bytes);
    exchange.copies = device_memory(&exchange, exchange.moved_bytes);
    CUDA(exchange.bench, cudaStreamCreateWithFlags(&exchange.stream, cudaStreamNonBlocking));
    must(bench, comm_grid_create(comm, &COMM_GRID(.ndim = DIMS, .loopback = {true, true, true, true}), &exchange.grid));
    exchange.plan = make_plan(&exchange, ghosts, COMM_WIRE_EXACT, route);
    return exchange;
}

static void time_and_close(device_exchange_t *exchange, const way_t *ways)
{
    char title[32];
    snprintf(title, sizeof title, "%d^4 %.*s %zu B", exchange->extent, exchange->end_dim - exchange->first_dim,
             &"xyzt"[exchange->first_dim], exchange -> site_bytes);
    check_ways(exchange, ways);
    compare_ways(exchange->bench, title, exchange->face_bytes, ways, exchange);
    check_ways(exchange, ways);
    if (exchange->graph)
        CUDA(exchange->bench, cudaGraphExecDestroy(exchange->graph));
    must(exchange->bench, comm_halo_free(exchange->captured_plan));
    must(exchange->bench, comm_halo_free(exchange->rounding_plan));
    must(exchange->bench, comm_halo_free(exchange->plan));
    must(exchange->bench, comm_grid_free(exchange->grid));
    CUDA(exchange->bench, cudaStreamDestroy(exchange->stream));
    CUDA(exchange->bench, cudaFree(exchange->field));
    CUDA(exchange->bench, cudaFree(exchange->copies));
    if (exchange->pinned)
        CUDA(exchange->bench, cudaFreeHost(exchange->pinned));
}

/* Bytes per site. On a lattice of 32^4 sites they give faces of 4, 6 and 12 MiB. */
static const size_t large_sites[] = {128, 192, 384};
enum { LARGE_EXTENT = 32, LARGE_CASES = sizeof large_sites / sizeof *large_sites };

void bench_device_pack(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, plan_step}, {"memcpy", BASELINE, memcpy_step}, {0}};
    for (int i = 0; i < LARGE_CASES * DIMS; i++) {
        device_exchange_t exchange = open_exchange(bench, bench->comm, LARGE_EXTENT, large_sites[i / DIMS], i % DIMS,
                                                   COMM_GHOSTS_ALTERNATING, COMM_ROUTE_DEVICE);
        time_and_close(&exchange, ways);
    }
}

static void capture(device_exchange_t *exchange)
{
    comm_halo_t *plan = exchange->captured_plan =
        make_plan(exchange, COMM_GHOSTS_FIXED, COMM_WIRE_EXACT, COMM_ROUTE_DEVICE);
    const char *reason = "";
    if (!comm_cuda_halo_can_capture(plan, &reason))
        bench_fail(exchange->bench, "the plan can't be captured: %s", reason);
    cudaGraph_t graph;
    CUDA(exchange->bench, cudaStreamBeginCapture(exchange->stream, cudaStreamCaptureModeThreadLocal));
    must(exchange->bench, comm_halo_start(plan, exchange->field));
    must(exchange->bench, comm_halo_wait(plan));
    CUDA(exchange->bench, cudaStreamEndCapture(exchange->stream, &graph));
    CUDA(exchange->bench, cudaGraphInstantiate(&exchange->graph, graph, 0));
    CUDA(exchange->bench, cudaGraphDestroy(graph));
}

void bench_device_halo(bench_t *bench)
{
    static const way_t ways[] = {
        {"latcomm", OURS, plan_step}, {"graph", PEER, graph_step}, {"memcpy_2d", BASELINE, memcpy_2d_step}, {0}};
    device_exchange_t exchange =
        open_exchange(bench, bench->comm, 8, 96, EVERY_DIM, COMM_GHOSTS_ALTERNATING, COMM_ROUTE_DEVICE);
    capture(&exchange);
    time_and_close(&exchange, ways);
    bench->score.graph_microseconds = bench->microseconds[1];
}

void bench_device_staged(bench_t *bench)
{
    static const way_t ways[] = {{"latcomm", OURS, plan_step}, {"pinned_copy", BASELINE, pinned_step}, {0}};
    comm_t *staging;
    must(bench,
         comm_clone(bench->comm, &COMM_OPTIONS(.device_copy = COMM_OFF, .cuda_ipc = COMM_OFF, .gpu_aware = COMM_OFF),
                    &staging));
    for (int i = 0; i < LARGE_CASES; i++) {
        device_exchange_t exchange = open_exchange(bench, staging, LARGE_EXTENT, large_sites[i], DIMS - 1,
                                                   COMM_GHOSTS_ALTERNATING, COMM_ROUTE_STAGED);
        void *pinned = NULL;
        CUDA(exchange.bench, cudaMallocHost(&pinned, exchange.moved_bytes));
        exchange.pinned = pinned;
        time_and_close(&exchange, ways);
    }
    must(bench, comm_finalize(staging));
}

/* Times an exchange in 16 bits against an exact one. Both plans use COMM_GHOSTS_FIXED, so that both pack and unpack.
 * With alternating ghosts the exact plan would skip the unpacking. */
void bench_device_wire(bench_t *bench)
{
    static const way_t ways[] = {{"fixed16", OURS, rounding_step}, {"exact", BASELINE, plan_step}, {0}};
    for (int i = 0; i < 2 * LARGE_CASES; i++) {
        device_exchange_t exchange = open_exchange(bench, bench->comm, LARGE_EXTENT, large_sites[i / 2],
                                                   i % 2 * (DIMS - 1), COMM_GHOSTS_FIXED, COMM_ROUTE_DEVICE);
        exchange.rounding_plan = make_plan(&exchange, COMM_GHOSTS_FIXED, COMM_WIRE_FIXED16, COMM_ROUTE_DEVICE);
        time_and_close(&exchange, ways);
    }
}

void bench_describe_device(const bench_t *bench, int ordinal)
{
    struct cudaDeviceProp properties;
    if (cudaGetDeviceProperties(&properties, ordinal) != cudaSuccess)
        bench_fail(bench, "cudaGetDeviceProperties failed");
    int driver = 0;
    CUDA(bench, cudaDriverGetVersion(&driver));
    fprintf(stderr, "device %d: %s, with a driver for CUDA %d.%d and the runtime of %d.%d\n", ordinal, properties.name,
            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}
