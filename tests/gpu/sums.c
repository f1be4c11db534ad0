/* Collectives and exact sums on device memory must give what they give on the host, to the bit. */
#include "comm_cuda_exact.h"
#include "device_memory.h"

#include <math.h>

enum { BLOCK = 5, GAP = 2, MOST_RANKS = 64 };

static double *random_doubles(const comm_t *comm, size_t count, int exponents, uint64_t seed)
{
    double *values = conformance_allocate(comm, (count + 1) * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = ldexp((double)(int64_t)next_random(&seed), random_below(&seed, exponents) - exponents / 2 - 63);
    return values;
}

typedef struct {
    size_t counts[MOST_RANKS], offsets[MOST_RANKS];
    comm_collective_t what;
} example_t;

/* Blocks that have offsets lie in reverse order, with gaps between them. */
static void describe(const comm_t *comm, comm_collective_kind_t kind, example_t *example)
{
    int size = comm_size(comm);
    CHECK(size <= MOST_RANKS, "%d ranks", size);
    for (int rank = 0; rank < size; rank++) {
        example->counts[rank] = BLOCK;
        example->offsets[rank] = (size_t)(size - 1 - rank) * (BLOCK + GAP) + GAP;
    }
    example->what = COMM_COLLECTIVE(.kind = kind, .count = BLOCK, .type = COMM_DOUBLE, .root = size - 1,
                                    .to = next_rank(comm), .from = previous_rank(comm), .recv_count = BLOCK);
    if (kind == COMM_SCATTERV || kind == COMM_ALLTOALLV) {
        example->what.send_counts = example->counts;
        example->what.send_offsets = example->offsets;
    }
    if (kind == COMM_GATHERV || kind == COMM_ALLGATHERV || kind == COMM_ALLTOALLV) {
        example->what.recv_counts = example->counts;
        example->what.recv_offsets = example->offsets;
    }
}

/* `placement` has a bit each for a send and a receive on the device, and one for their being the same buffer. */
static void compare_collective(comm_t *comm, comm_collective_kind_t kind, int placement, bool declared)
{
    size_t count = (size_t)comm_size(comm) * (BLOCK + GAP) + GAP, bytes = count * sizeof(double);
    example_t host, device;
    describe(comm, kind, &host);
    describe(comm, kind, &device);
    double *send = random_doubles(comm, count, 40, 1 + (uint64_t)comm_rank(comm));
    double *recv = random_doubles(comm, count, 40, 100 + (uint64_t)comm_rank(comm));
    double *plain_recv = random_doubles(comm, count, 40, 100 + (uint64_t)comm_rank(comm));
    double *device_send = copied_to_device(comm, send, bytes), *device_recv = copied_to_device(comm, recv, bytes);
    host.what.recv = recv;
    host.what.send = placement & 4 ? recv : send;
    device.what.recv = placement & 2 ? device_recv : plain_recv;
    device.what.send = placement & 4 ? device.what.recv : placement & 1 ? device_send : send;

    comm_request_t *request = NULL;
    if (declared)
        OK(comm_declare_collective(comm, &device.what, &request));
    for (int run = 0; run < 2; run++) {
        OK(comm_collective(comm, &host.what));
        OK(declared ? comm_start(request) : comm_collective(comm, &device.what));
        OK(declared ? comm_wait(request) : COMM_OK);
        double *got = copied_to_host(comm, device.what.recv, bytes);
        CHECK(memcmp((char *)got, (char *)recv, bytes) == 0, "kind %d, placement %d, run %d", kind, placement, run);
        free(got);
        send[0] = send[GAP] = 3;
        CUDA(cudaMemcpy(device_send, send, bytes, cudaMemcpyDefault));
    }
    OK(comm_request_free(request));
    CUDA(cudaFree(device_send));
    CUDA(cudaFree(device_recv));
    free(send);
    free(recv);
    free(plain_recv);
}

CONFORMANCE(device_sums, every_collective_matches_the_host)
{
    for (int kind = COMM_BROADCAST; kind <= COMM_SENDRECV; kind++)
        for (int declared = 0; declared < 2; declared++) {
            compare_collective(comm, kind, 3, declared);
            compare_collective(comm, kind, 7, declared);
            compare_collective(comm, kind, (comm_rank(comm) + kind + declared) % 3, declared);
        }
}

/* One double takes a path of its own. Odd ranks stay on the host. */
CONFORMANCE(device_sums, allreduce_follows_queued_work)
{
    static const size_t counts[] = {1, 50000};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        size_t bytes = counts[i] * sizeof(double);
        double *expected = random_doubles(comm, counts[i], 40, (uint64_t)comm_rank(comm));
        double *later = copied_to_device(comm, expected, bytes), *host = conformance_allocate(comm, bytes);
        double *device = copied_to_device(comm, host, bytes), *data = comm_rank(comm) % 2 ? host : device;
        memcpy(host, expected, bytes);
        OK(comm_allreduce(comm, expected, counts[i], COMM_DOUBLE, COMM_SUM));
        CUDA(cudaMemcpyAsync(device, later, bytes, cudaMemcpyDefault, NULL));
        OK(comm_allreduce(comm, data, counts[i], COMM_DOUBLE, COMM_SUM));
        double *got = copied_to_host(comm, data, bytes);
        CHECK(memcmp((char *)got, (char *)expected, bytes) == 0, "%zu doubles", counts[i]);
        CUDA(cudaFree(device));
        CUDA(cudaFree(later));
        free(got);
        free(host);
        free(expected);
    }
}

static uint64_t bits_of(const comm_exact_t *sum)
{
    double value = comm_exact_double(sum);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Not just when rounded: the leading part is taken away until nothing is left. */
static void check_same_sum(const comm_t *comm, comm_exact_t got, comm_exact_t expected, const char *what)
{
    for (double part = 1; isfinite(part) && part != 0;) {
        part = comm_exact_double(&expected);
        CHECK(bits_of(&got) == bits_of(&expected), "%s: %a, not %a", what, comm_exact_double(&got), part);
        OK(comm_exact_add(&got, -part));
        OK(comm_exact_add(&expected, -part));
    }
}

enum { FORMS = 10 };

static comm_exact_t sum_in_form(const comm_t *comm, int form, const void *x, const void *y, size_t count)
{
    comm_exact_t sum = {0};
    const double *last = (const double *)x + count - 1;
    OK(form == 0   ? comm_exact_add_array(&sum, x, count)
       : form == 1 ? comm_exact_add_strided(&sum, last, (count + 2) / 3, -3)
       : form == 2 ? comm_exact_add_dot(&sum, x, y, count)
       : form == 3 ? comm_exact_add_dot_imag(&sum, x, y, count / 2 * 2)
       : form == 4 ? comm_exact_add_norm2(&sum, x, count)
       : form == 5 ? comm_exact_add_array_float(&sum, x, count)
       : form == 6 ? comm_exact_add_strided_float(&sum, x, (count + 1) / 2, 2)
       : form == 7 ? comm_exact_add_dot_float(&sum, x, y, count)
       : form == 8 ? comm_exact_add_dot_imag_float(&sum, x, y, count / 2 * 2)
                   : comm_exact_add_norm2_float(&sum, x, count));
    return sum;
}

/* The float forms read the same arrays after they have been narrowed in place. */
static void compare_sums(const comm_t *comm, double *x, double *y, size_t count, const char *what)
{
    for (int first = 0; first < FORMS; first += FORMS / 2) {
        for (size_t i = 0; first > 0 && i < count; i++) {
            float narrowed[] = {(float)x[i], (float)y[i]};
            memcpy((char *)x + i * sizeof(float), &narrowed[0], sizeof(float));
            memcpy((char *)y + i * sizeof(float), &narrowed[1], sizeof(float));
        }
        double *device_x = copied_to_device(comm, x, count * sizeof *x);
        double *device_y = copied_to_device(comm, y, count * sizeof *y);
        for (int form = first; form < first + FORMS / 2; form++)
            check_same_sum(comm, sum_in_form(comm, form, device_x, device_y, count),
                           sum_in_form(comm, form, x, y, count), what);
        comm_exact_t dot = sum_in_form(comm, first + 2, x, y, count);
        check_same_sum(comm, sum_in_form(comm, first + 2, x, device_y, count), dot, "x on the host");
        check_same_sum(comm, sum_in_form(comm, first + 2, device_x, y, count), dot, "y on the host");
        CUDA(cudaFree(device_x));
        CUDA(cudaFree(device_y));
    }
}

CONFORMANCE(device_sums, exact_sums_have_the_bits_of_the_host, .ranks = 1)
{
    static const struct {
        size_t count;
        int exponents;
    } cases[] = {{1, 4}, {257, 4}, {3001, 250}, {3001, 1000}, {3001, 2040}, {40001, 100}, {40001, 10}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double *x = random_doubles(comm, cases[i].count, cases[i].exponents, 7 + (uint64_t)i);
        double *y = random_doubles(comm, cases[i].count, cases[i].exponents, 70 + (uint64_t)i);
        compare_sums(comm, x, y, cases[i].count, "random terms");
        free(x);
        free(y);
    }
}

/* Equal terms of the largest size fill a thread's bins fastest, and rising ones make it move them again and again. */
CONFORMANCE(device_sums, exact_sums_of_long_arrays, .ranks = 1)
{
    int device, processors;
    CUDA(cudaGetDevice(&device));
    CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    size_t count = (size_t)processors * 4 * 256 * 600;
    double *x = conformance_allocate(comm, count * sizeof *x);
    for (int rises = 0; rises < 2; rises++) {
        for (size_t i = 0; i < count; i++)
            x[i] = rises            ? ldexp(-0x1.fffffffffffffp0, (int)(i * 2040 / count) - 1040)
                   : i < count / 16 ? 0x1p-15
                                    : 0x1.fffffffffffffp-10;
        double *on_device = copied_to_device(comm, x, count * sizeof *x);
        check_same_sum(comm, sum_in_form(comm, 0, on_device, NULL, count), sum_in_form(comm, 0, x, NULL, count),
                       "a long array");
        CUDA(cudaFree(on_device));
    }
    free(x);
}

CONFORMANCE(device_sums, exact_sums_of_special_values, .ranks = 1)
{
    static const double cases[][4] = {{1e16, 1, -1e16, 1},
                                      {-0.0, -0.0, -0.0, -0.0},
                                      {-0.0, 0, -0.0, -0.0},
                                      {1, INFINITY, 2, 3},
                                      {-INFINITY, 1, INFINITY, 2},
                                      {1, 2, NAN, 3},
                                      {0x1p-1074, 0x1p-149, 0x1p-1074, -0x1p-1060},
                                      {0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, -0x1.fffffffffffffp1023, -1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        double x[4], y[] = {1, 0.5, 1, 0.75};
        memcpy(x, cases[i], sizeof x);
        compare_sums(comm, x, y, 4, "special values");
    }
}

CONFORMANCE(device_sums, adder_works_in_stream_order)
{
    enum { COUNT = 6000 };
    size_t bytes = COUNT * sizeof(double), share = COUNT / (size_t)comm_size(comm) / 2 * 2;
    size_t first = share * (size_t)comm_rank(comm), all = share * (size_t)comm_size(comm);
    double *terms = random_doubles(comm, COUNT, 200, 3), *zeros = conformance_allocate(comm, bytes);
    double *source = copied_to_device(comm, terms, bytes), *x = copied_to_device(comm, zeros, bytes);
    cudaStream_t stream;
    comm_cuda_exact_t *adder;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(comm_cuda_exact_create(comm, stream, &adder));
    for (int round = 0; round < 3; round++) {
        comm_exact_t got = {0}, expected = {0};
        CUDA(cudaMemcpyAsync(x, source, bytes, cudaMemcpyDefault, stream));
        OK(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_DOUBLE, x + first, NULL, share));
        OK(comm_cuda_exact_add(adder, COMM_TERMS_DOT, COMM_DOUBLE, x + first, source + first, share));
        OK(comm_cuda_exact_add(adder, COMM_TERMS_DOT_IMAG, COMM_DOUBLE, x + first, x + first, share));
        CUDA(cudaMemsetAsync(x, 0, bytes, stream));
        OK(comm_cuda_exact_collect(adder, &got));
        OK(comm_cuda_exact_collect(adder, &got));
        OK(comm_exact_allreduce(comm, &got, 1));
        OK(comm_exact_add_array(&expected, terms, all));
        OK(comm_exact_add_norm2(&expected, terms, all));
        check_same_sum(comm, got, expected, "on a stream");
    }
    FAILS(comm_cuda_exact_add(adder, COMM_TERMS_DOT, COMM_DOUBLE, x, terms, 2), COMM_ERR_ARGUMENT, "y is in host");
    FAILS(comm_cuda_exact_add(adder, COMM_TERMS_DOT_IMAG, COMM_DOUBLE, x, x, 3), COMM_ERR_ARGUMENT, "even number");
    FAILS(comm_cuda_exact_add(adder, COMM_TERMS_ARRAY, COMM_INT32, x, x, 2), COMM_ERR_ARGUMENT, "COMM_FLOAT");
    CUDA(cudaStreamSynchronize(stream));
    OK(comm_cuda_exact_free(adder));
    CUDA(cudaStreamDestroy(stream));
    CUDA(cudaFree(source));
    CUDA(cudaFree(x));
    free(terms);
    free(zeros);
}
