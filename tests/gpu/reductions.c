/* Sums that stay on the GPU must have the host's bits, on every route. */
#include "comm_cuda_exact.h"
#include "device_memory.h"
#include "stamps.h"

#include <math.h>

static size_t element_bytes(comm_type_t type, comm_op_t op)
{
    static const size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16};
    return op == COMM_MIN_LOCATION ? sizeof(comm_located_t) : sizes[type];
}

/* Reals have widely different sizes, so that another tree would round otherwise, and begin with special values. */
static void *random_array(const comm_t *comm, comm_type_t type, size_t bytes, uint64_t seed)
{
    static const double specials[] = {0.0, -0.0, NAN, INFINITY, -INFINITY, 0x1p-140, 1};
    void *array = seeded_bytes(comm, bytes, seed);
    bool is_float = type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT;
    for (size_t i = 0; type >= COMM_FLOAT && i < bytes / (is_float ? sizeof(float) : sizeof(double)); i++) {
        double value = i < 12 ? specials[random_below(&seed, i < 4 ? 2 : COUNT_OF(specials))]
                              : ldexp((double)(int64_t)next_random(&seed), random_below(&seed, 20) - 70);
        if (is_float)
            ((float *)array)[i] = (float)value;
        else
            ((double *)array)[i] = value;
    }
    return array;
}

static comm_route_kind_t compare_allreduce(comm_t *comm, cudaStream_t stream, comm_type_t type, comm_op_t op,
                                           size_t count)
{
    size_t bytes = count * element_bytes(type, op);
    char *expected = random_array(comm, type, bytes, 1 + (uint64_t)comm_rank(comm));
    char *source = copied_to_device(comm, expected, bytes), *send = copied_to_device(comm, expected, bytes);
    char *recv = count % 2 ? send : copied_to_device(comm, expected, bytes);
    comm_request_t *request;
    comm_route_t route;
    OK(comm_allreduce(comm, expected, count, type, op));
    OK(comm_cuda_declare_allreduce(comm, send, recv, count, type, op, stream, &request));
    OK(comm_request_route(request, &route));
    CHECK(comm_cuda_request_can_capture(request, NULL) == (route.kind != COMM_ROUTE_STAGED), "%s", route.reason);
    for (int run = 0; run < 3; run++) {
        CUDA(cudaMemcpyAsync(send, source, bytes, cudaMemcpyDefault, stream));
        OK(comm_start(request));
        OK(comm_wait(request));
    }
    OK(comm_cuda_synchronize(comm, stream));
    char *got = copied_to_host(comm, recv, bytes);
    CHECK(memcmp(got, expected, bytes) == 0, "type %d, operator %d, route %s", type, op, comm_route_name(route.kind));
    await_all_ranks(comm);
    OK(comm_request_free(request));
    CUDA(cudaFree(source));
    CUDA(cudaFree(send));
    CUDA(cudaFree(recv == send ? NULL : recv));
    free(expected);
    free(got);
    return route.kind;
}

/* Returns the route of a sum of doubles. */
static comm_route_kind_t compare_allreduces(comm_t *comm, bool all_operators)
{
    static const comm_type_t types[] = {COMM_INT32, COMM_INT64, COMM_UINT32, COMM_UINT64, COMM_FLOAT, COMM_DOUBLE};
    static const comm_op_t ops[] = {COMM_SUM, COMM_PRODUCT, COMM_MIN, COMM_MAX, COMM_AND, COMM_OR, COMM_XOR};
    cudaStream_t stream = new_stream(comm);
    comm_route_kind_t route = compare_allreduce(comm, stream, COMM_DOUBLE, COMM_SUM, 6001);
    for (int t = 0; t < COUNT_OF(types) && all_operators; t++)
        for (int o = 0; o < (t == 0 ? COUNT_OF(ops) : 4); o++)
            CHECK(compare_allreduce(comm, stream, types[t], ops[o], 40 + (size_t)o) == route, "another route");
    CHECK(compare_allreduce(comm, stream, COMM_COMPLEX_FLOAT, COMM_SUM, 30) == route, "another route");
    CHECK(compare_allreduce(comm, stream, COMM_INT8, COMM_MAX, 31) == COMM_ROUTE_STAGED, "not staged");
    CHECK(compare_allreduce(comm, stream, COMM_COMPLEX_DOUBLE, COMM_PRODUCT, 9) == COMM_ROUTE_STAGED, "not staged");
    CUDA(cudaStreamDestroy(stream));
    return route;
}

enum { SUMS = 17, TERMS = 500 };

static double *terms_of(const comm_t *comm, int rank, int sum)
{
    double *terms = random_array(comm, COMM_DOUBLE, (TERMS + 12) * sizeof *terms, 100 * (uint64_t)rank + (uint64_t)sum);
    for (int i = 0; i < TERMS; i++) /* special values in sum 1, only zeros in 2, and a tie or an overflow in 3 and 4 */
        terms[i] = sum == 1   ? terms[i]
                   : sum == 2 ? -0.0
                   : sum == 3 ? (i + rank == 0) + (i == 1 && rank == 0) * 0x1p-53
                   : sum == 4 ? 1e307
                              : ldexp(terms[i + 12], 60 * sum - 1050);
    return terms;
}

static void check_exact_sums(const comm_t *comm, const void *device_results, comm_type_t type, int count)
{
    char *results = copied_to_host(comm, device_results, (size_t)count * element_bytes(type, COMM_SUM));
    for (int sum = 0; sum < count; sum++) {
        comm_exact_t expected = {0};
        for (int rank = 0; rank < comm_size(comm); rank++) {
            double *terms = terms_of(comm, rank, sum);
            OK(comm_exact_add_array(&expected, terms, TERMS));
            free(terms);
        }
        double wide = comm_exact_double(&expected);
        float narrow = comm_exact_float(&expected);
        size_t bytes = element_bytes(type, COMM_SUM);
        CHECK(memcmp(results + (size_t)sum * bytes, type == COMM_FLOAT ? (void *)&narrow : &wide, bytes) == 0,
              "sum %d isn't %a", sum, wide);
    }
    free(results);
}

static void queue_exact_sums(comm_t *comm, comm_cuda_exact_t **adders, double **terms, int count,
                             comm_request_t *request)
{
    for (int sum = 0; sum < count; sum++) {
        OK(comm_cuda_exact_add(adders[sum], COMM_TERMS_ARRAY, COMM_DOUBLE, terms[sum], NULL, 100));
        OK(comm_cuda_exact_add(adders[sum], COMM_TERMS_ARRAY, COMM_DOUBLE, terms[sum] + 100, NULL, TERMS - 100));
    }
    OK(comm_start(request));
    OK(comm_wait(request));
}

static void compare_exact_sums(comm_t *comm, int count, comm_type_t type, bool in_graph)
{
    cudaStream_t stream = new_stream(comm);
    comm_cuda_exact_t *adders[SUMS];
    double *terms[SUMS], *results = copied_to_device(comm, (double[SUMS]){0}, sizeof(double[SUMS]));
    for (int sum = 0; sum < count; sum++) {
        double *mine = terms_of(comm, comm_rank(comm), sum);
        terms[sum] = copied_to_device(comm, mine, TERMS * sizeof *mine);
        free(mine);
        OK(comm_cuda_exact_create(comm, stream, &adders[sum]));
    }
    comm_request_t *request;
    OK(comm_cuda_declare_exact_allreduce(comm, adders, count, type, results, &request));
    FAILS(comm_cuda_exact_free(adders[0]), COMM_ERR_STATE, "a request uses");
    if (in_graph)
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    queue_exact_sums(comm, adders, terms, count, request);
    cudaGraphExec_t graph = in_graph ? end_capture(comm, stream) : NULL;
    for (int run = 0; run < 3; run++) {
        CUDA(cudaMemsetAsync(results, 0xff, sizeof(double[SUMS]), stream));
        if (in_graph && run != 1)
            CUDA(cudaGraphLaunch(graph, stream));
        else
            queue_exact_sums(comm, adders, terms, count, request);
        OK(comm_cuda_synchronize(comm, stream));
        check_exact_sums(comm, results, type, count);
    }
    comm_exact_t left = {0};
    OK(comm_cuda_exact_collect(adders[0], &left));
    CHECK(comm_exact_double(&left) == 0, "the adder wasn't emptied");
    await_all_ranks(comm);
    if (graph)
        CUDA(cudaGraphExecDestroy(graph));
    OK(comm_request_free(request));
    for (int sum = 0; sum < count; sum++) {
        OK(comm_cuda_exact_free(adders[sum]));
        CUDA(cudaFree(terms[sum]));
    }
    CUDA(cudaFree(results));
    CUDA(cudaStreamDestroy(stream));
}

static comm_t *direct_family(comm_t *comm)
{
    return family_with(comm, comm_size(comm), COMM_OPTIONS(.device_copy = COMM_ON, .cuda_ipc = COMM_ON));
}

CONFORMANCE(device_reduction, direct_sums_have_the_bits_of_the_host)
{
    comm_t *family = direct_family(comm);
    comm_route_kind_t direct = strcmp(comm_backend_name(comm), "single") == 0 ? COMM_ROUTE_DEVICE : COMM_ROUTE_IPC;
    comm_route_kind_t route = compare_allreduces(family, comm_size(comm) <= 4);
    CHECK(route == direct || comm_size(comm) == 1, "%s", comm_route_name(route));
    compare_exact_sums(family, comm_size(comm) <= 4 ? SUMS : 2, COMM_DOUBLE, false);
    OK(comm_finalize(family));
}

CONFORMANCE(device_reduction, staged_sums_have_them_too, .min_ranks = 2)
{
    for (int checks = 0; checks < 2; checks++) {
        comm_t *family = family_with(
            comm, 1, COMM_OPTIONS(.verify = checks ? COMM_ON : COMM_OFF, .nccl = checks ? COMM_ON : COMM_OFF));
        CHECK(compare_allreduces(family, false) == COMM_ROUTE_STAGED, "not staged");
        compare_exact_sums(family, 5, COMM_FLOAT, false);
        OK(comm_finalize(family));
    }
}

static void replay_direct_sums(comm_t *comm)
{
    comm_t *family = direct_family(comm);
    compare_exact_sums(family, 5, COMM_DOUBLE, true);
    OK(comm_finalize(family));
}

CONFORMANCE(device_reduction, exact_sums_replay_in_a_graph)
{
    run_with_few_sharers(comm, replay_direct_sums);
}

static void sum_on_nccl(comm_t *comm)
{
    CHECK(compare_allreduces(comm, false) == COMM_ROUTE_NCCL, "another route");
    compare_exact_sums(comm, SUMS, COMM_DOUBLE, false);
    compare_exact_sums(comm, 2, COMM_FLOAT, true);
}

CONFORMANCE(gpu_nccl, sums_have_the_bits_of_the_host)
{
    run_on_nccl(comm, COMM_OPTIONS(.shm = COMM_ON), sum_on_nccl);
}

CONFORMANCE(device_reduction, an_adder_in_a_graph_can_be_collected, .ranks = 1)
{
    cudaStream_t stream = new_stream(comm);
    double *terms = copied_to_device(comm, (double[]){1, 2, 4}, 3 * sizeof *terms);
    comm_cuda_exact_t *adder;
    comm_exact_t sum = {0};
    OK(comm_cuda_exact_create(comm, stream, &adder));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, terms, NULL, 3));
    FAILS(comm_cuda_exact_collect(adder, &sum), COMM_ERR_STATE, "can't be captured");
    cudaGraphExec_t graph = end_capture(comm, stream);
    for (int replays = 0, total = 0; replays < 3; replays++) {
        for (int i = 0; i < replays; i++, total += 7)
            CUDA(cudaGraphLaunch(graph, stream));
        OK(comm_cuda_exact_collect(adder, &sum));
        CHECK(comm_exact_double(&sum) == total, "%g, not %d", comm_exact_double(&sum), total);
    }
    CUDA(cudaGraphExecDestroy(graph));
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(terms));
}

CONFORMANCE(device_reduction, bad_arguments_fail_on_all_ranks)
{
    double *x = copied_to_device(comm, (double[4]){0}, sizeof(double[4]));
    bool is_last = comm_rank(comm) == comm_size(comm) - 1;
    comm_cuda_exact_t *adder;
    comm_request_t *request;
    OK(comm_cuda_exact_create(comm, NULL, &adder));
    FAILS(comm_cuda_declare_allreduce(comm, x, x + is_last, 2, COMM_DOUBLE, COMM_SUM, NULL, &request),
          COMM_ERR_ARGUMENT, "overlap");
    FAILS(comm_cuda_declare_allreduce(comm, x, x, 2, COMM_DOUBLE, is_last ? COMM_XOR : COMM_SUM, NULL, &request),
          COMM_ERR_ARGUMENT, "not defined");
    FAILS(comm_cuda_declare_allreduce(comm, x, (char *)(x + 2) + is_last, 1, COMM_DOUBLE, COMM_SUM, NULL, &request),
          COMM_ERR_ARGUMENT, "aligned");
    FAILS(comm_cuda_declare_exact_allreduce(comm, (comm_cuda_exact_t *[]){adder, adder}, 1 + is_last, COMM_DOUBLE, x,
                                            &request),
          COMM_ERR_ARGUMENT, "twice");
    FAILS(comm_cuda_declare_exact_allreduce(comm, &adder, 1, is_last ? COMM_INT64 : COMM_DOUBLE, x, &request),
          COMM_ERR_ARGUMENT, "COMM_FLOAT");
    if (comm_size(comm) > 1)
        FAILS(comm_cuda_declare_allreduce(comm, x, x, 1 + is_last, COMM_DOUBLE, COMM_SUM, NULL, &request),
              COMM_ERR_MISMATCH, "");
    CHECK(!request, "a request was made");
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaFree(x));
}
