/* Barriers, broadcasts and reductions. */
#include "layer.h"

#include <limits.h>

#define UNSIGNED_LONG (ULONG_MAX == UINT64_MAX ? COMM_UINT64 : COMM_UINT32)

/* The body of a function that runs a collective. */
#define RUN(call, collective)                                                                                          \
    int64_t began = lc_qmp_enter();                                                                                    \
    LC_QMP_WAIT(call, collective);                                                                                     \
    return lc_qmp_leave(began)

static inline comm_t *inner(const char *call, QMP_comm_t comm)
{
    return lc_qmp_given(call, comm)->inner;
}

static inline size_t counted(const char *call, int count)
{
    if (count < 0)
        lc_qmp_die(call, "the count is %d", count);
    return (size_t)count;
}

static inline QMP_status_t reduce(const char *call, QMP_comm_t comm, void *data, int count, comm_type_t type,
                                  comm_op_t op)
{
    RUN(call, comm_allreduce(inner(call, comm), data, counted(call, count), type, op));
}

static QMP_status_t reduce_with(const char *call, QMP_comm_t comm, void *data, size_t count, comm_user_op_t op)
{
    comm_collective_t what = COMM_COLLECTIVE(.kind = COMM_ALLREDUCE, .send = data, .recv = data, .count = count,
                                             .op = COMM_USER_OP, .user = op);
    RUN(call, comm_collective(inner(call, comm), &what));
}

static QMP_status_t sum_float(const char *call, QMP_comm_t comm, float *value)
{
    double wide = *value;
    QMP_status_t status = reduce(call, comm, &wide, 1, COMM_DOUBLE, COMM_SUM);
    *value = (float)wide;
    return status;
}

static void add_long_doubles(void *left, const void *right, size_t count, void *arg)
{
    (void)arg;
    for (size_t i = 0; i < count; i++)
        ((long double *)left)[i] += ((const long double *)right)[i];
}

static QMP_status_t sum_long_doubles(const char *call, QMP_comm_t comm, long double *values, int count)
{
    return reduce_with(call, comm, values, counted(call, count),
                       (comm_user_op_t){add_long_doubles, NULL, sizeof(long double)});
}

static QMP_status_t sum_extended(const char *call, QMP_comm_t comm, double *value)
{
    long double wide = *value;
    QMP_status_t status = sum_long_doubles(call, comm, &wide, 1);
    *value = (double)wide;
    return status;
}

/* Calls the program's function for QMP_binary_reduction. latcomm is told that the whole buffer is one element, so that
 * function never gets a part of it. */
static void apply_binary(void *left, const void *right, size_t count, void *arg)
{
    if (count)
        (*(QMP_binary_func *)arg)(left, (void *)right);
}

static QMP_status_t reduce_binary(const char *call, QMP_comm_t comm, void *data, size_t bytes, QMP_binary_func combine)
{
    if (!combine)
        lc_qmp_die(call, "the function is NULL");
    return bytes ? reduce_with(call, comm, data, 1, (comm_user_op_t){apply_binary, &combine, bytes}) : QMP_SUCCESS;
}

static QMP_status_t broadcast(const char *call, QMP_comm_t comm, void *data, size_t bytes)
{
    RUN(call, comm_broadcast(inner(call, comm), data, bytes, 0));
}

/* Defines QMP_name(parameters) and QMP_comm_name(comm, parameters). Both call `function` with the remaining arguments.
 */
#define UNWRAPPED(...) __VA_ARGS__
#define COLLECTIVE(name, parameters, function, ...)                                                                    \
    QMP_status_t QMP_##name(UNWRAPPED parameters)                                                                      \
    {                                                                                                                  \
        return function(__func__, lc_qmp.by_default, __VA_ARGS__);                                                     \
    }                                                                                                                  \
    QMP_status_t QMP_comm_##name(QMP_comm_t comm, UNWRAPPED parameters)                                                \
    {                                                                                                                  \
        return function(__func__, comm, __VA_ARGS__);                                                                  \
    }

COLLECTIVE(broadcast, (void *data, size_t bytes), broadcast, data, bytes)
COLLECTIVE(binary_reduction, (void *data, size_t bytes, QMP_binary_func combine), reduce_binary, data, bytes, combine)
COLLECTIVE(sum_int, (int *value), reduce, value, 1, COMM_INT32, COMM_SUM)
COLLECTIVE(sum_uint64_t, (uint64_t * value), reduce, value, 1, COMM_UINT64, COMM_SUM)
COLLECTIVE(sum_float, (float *value), sum_float, value)
COLLECTIVE(sum_double, (double *value), reduce, value, 1, COMM_DOUBLE, COMM_SUM)
COLLECTIVE(sum_double_extended, (double *value), sum_extended, value)
COLLECTIVE(sum_long_double, (long double *value), sum_long_doubles, value, 1)
COLLECTIVE(sum_float_array, (float values[], int count), reduce, values, count, COMM_FLOAT, COMM_SUM)
COLLECTIVE(sum_double_array, (double values[], int count), reduce, values, count, COMM_DOUBLE, COMM_SUM)
COLLECTIVE(sum_long_double_array, (long double values[], int count), sum_long_doubles, values, count)
COLLECTIVE(min_float, (float *value), reduce, value, 1, COMM_FLOAT, COMM_MIN)
COLLECTIVE(min_double, (double *value), reduce, value, 1, COMM_DOUBLE, COMM_MIN)
COLLECTIVE(max_float, (float *value), reduce, value, 1, COMM_FLOAT, COMM_MAX)
COLLECTIVE(max_double, (double *value), reduce, value, 1, COMM_DOUBLE, COMM_MAX)
COLLECTIVE(xor_ulong, (unsigned long *value), reduce, value, 1, UNSIGNED_LONG, COMM_XOR)

QMP_status_t QMP_comm_barrier(QMP_comm_t comm)
{
    RUN(__func__, comm_barrier(inner(__func__, comm)));
}

QMP_status_t QMP_barrier(void)
{
    return QMP_comm_barrier(lc_qmp.by_default);
}

QMP_status_t QMP_comm_alltoall(QMP_comm_t comm, char *recv, char *send, int bytes)
{
    RUN(__func__, comm_alltoall(inner(__func__, comm), send, recv, counted(__func__, bytes)));
}
