#include "cases.h"

#include <float.h>
#include <math.h>

/* Checks a reduction on the default communicator, and then on a split that has every second node. `value` is the term
 * of node n in either. */
#define REDUCES(name, type, value, expected)                                                                           \
    for (int half = 0; half < 2; half++) {                                                                             \
        int n = half ? node / 2 : node, size = half ? QMP_comm_get_number_of_nodes(part) : nodes;                      \
        int sum = size * (size + 1) / 2;                                                                               \
        type data = (type)(value);                                                                                     \
        OK(half ? QMP_comm_##name(part, &data) : QMP_##name(&data));                                                   \
        CHECK(sum > 0 && data == (type)(expected));                                                                    \
    }

static QMP_comm_t every_second_node(void)
{
    QMP_comm_t part = NULL;
    OK(QMP_comm_split(QMP_comm_get_default(), node % 2, 0, &part));
    return part;
}

CASE(scalar_reductions, ANY_QMP)
{
    QMP_comm_t part = every_second_node();
    REDUCES(sum_int, int, -(n + 1), -sum)
    REDUCES(sum_uint64_t, uint64_t, (UINT64_C(1) << 58) + n + 1, ((uint64_t)size << 58) + sum)
    REDUCES(sum_float, float, n + 1, sum)
    REDUCES(sum_float, float, n ? 1 : 1 << 24, (1 << 24) + size - 1)
    REDUCES(sum_double, double, (n + 1) * 0.25, sum * 0.25)
    REDUCES(sum_double_extended, double, n + 1, sum)
    REDUCES(sum_long_double, long double, n ? 64 * LDBL_EPSILON : 1, 1 + (size - 1) * 64 * LDBL_EPSILON)
    REDUCES(min_float, float, 5 - n, 6 - size)
    REDUCES(min_double, double, 5 - n, 6 - size)
    REDUCES(max_float, float, n - 9, size - 10)
    REDUCES(max_double, double, n - 9, size - 10)
    REDUCES(xor_ulong, unsigned long, 3UL << (n + 40), (1UL << 40) + (1UL << (size + 40)))
    OK(QMP_comm_free(part));
}

#define SUMS_ARRAY(name, type)                                                                                         \
    for (int half = 0; half < 2; half++) {                                                                             \
        static type data[1001];                                                                                        \
        int size = half ? QMP_comm_get_number_of_nodes(part) : nodes, sum = size * (size + 1) / 2;                     \
        for (int i = 0; i <= 1000; i++)                                                                                \
            data[i] = (type)(i * (1 + (half ? node / 2 : node)));                                                      \
        data[1000] = -1;                                                                                               \
        OK(half ? QMP_comm_##name(part, data, 1000) : QMP_##name(data, 1000));                                         \
        for (int i = 0; i <= 1000; i++)                                                                                \
            CHECK(data[i] == (type)(i < 1000 ? i * sum : -1));                                                         \
    }

CASE(array_sums, ANY_QMP)
{
    QMP_comm_t part = every_second_node();
    SUMS_ARRAY(sum_float_array, float)
    SUMS_ARRAY(sum_double_array, double)
    OK(QMP_comm_free(part));
}

CASE(long_double_arrays, DIFFERENCE)
{
    QMP_comm_t part = every_second_node();
    SUMS_ARRAY(sum_long_double_array, long double)
    OK(QMP_comm_free(part));
}

CASE(extended_sums_and_nan, DIFFERENCE)
{
    QMP_comm_t part = every_second_node();
    REDUCES(sum_double_extended, double, n ? 1 : 0x1p53, 0x1p53L + (size - 1))
    for (int holder = 0; holder < nodes; holder++) {
        double most = node == holder ? NAN : 1.0;
        float least = (float)most;
        OK(QMP_max_double(&most));
        OK(QMP_min_float(&least));
        CHECK(isnan(most) && isnan(least));
    }
    OK(QMP_comm_free(part));
}

static size_t digit_count;

static void add_digits(void *result, void *other)
{
    for (size_t i = 0; i < digit_count; i++)
        ((int *)result)[i] += ((int *)other)[i];
}

static void reduce_digits(size_t count)
{
    QMP_comm_t part = every_second_node();
    int *data = (int *)patterned(count * sizeof(int), 0);
    digit_count = count;
    for (int half = 0; half < 2; half++) {
        for (size_t i = 0; i < count; i++)
            data[i] = (int)i + 1;
        OK(half ? QMP_comm_binary_reduction(part, data, count * sizeof(int), add_digits)
                : QMP_binary_reduction(data, count * sizeof(int), add_digits));
        for (size_t i = 0; i < count; i++)
            CHECK(data[i] == ((int)i + 1) * (half ? QMP_comm_get_number_of_nodes(part) : nodes));
    }
    free(data);
    OK(QMP_comm_free(part));
}

CASE(binary_reduction, ANY_QMP)
{
    reduce_digits(3);
}

static void append_digits(void *result, void *other)
{
    long *left = result, *right = other;
    left[0] = left[0] * right[1] + right[0];
    left[1] *= right[1];
}

CASE(binary_reduction_is_whole_and_ordered, DIFFERENCE)
{
    reduce_digits(300000);
    long number[] = {node + 1, 10}, expected = 0;
    OK(QMP_binary_reduction(number, sizeof number, append_digits));
    for (int i = 0; i < nodes; i++)
        expected = 10 * expected + i + 1;
    CHECK(number[0] == expected);
}

CASE(broadcast_and_alltoall, ANY_QMP)
{
    QMP_comm_t part = every_second_node();
    unsigned char *all = patterned(70000, node), *half = patterned(9, node);
    OK(QMP_broadcast(all, 70000));
    OK(QMP_comm_broadcast(part, half, 9));
    CHECK(has_pattern(all, 70000, 0) && has_pattern(half, 9, node % 2));
    unsigned char *out = patterned((size_t)nodes * 5, node);
    OK(QMP_comm_alltoall(QMP_comm_get_default(), (char *)all, (char *)out, 5));
    for (int i = 0; i < nodes * 5; i++)
        CHECK(all[i] == pattern_at((size_t)node * 5 + (size_t)i % 5, i / 5));
    OK(QMP_comm_barrier(part));
    free(all);
    free(half);
    free(out);
    OK(QMP_comm_free(part));
}
