#include "collective/schedule/combine.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Tells gcc that no iteration of the next loop depends on another. That holds because the output array either is one of
 * the two inputs or overlaps neither. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* The number of elements in LOOP's inner loop. It is fixed because at -O2 gcc vectorises only loops of a known
 * length. */
enum { RUN = 32 };

typedef struct {
    void *out;
    const void *left, *right;
    size_t count;
} operands_t;

/* Defines the function `name`, which combines two arrays element by element. `result` is the expression for one output
 * element, in terms of the left element x and the right element y. */
#define LOOP(name, type, result)                                                                                       \
    INLINE type name##_one(type x, type y)                                                                             \
    {                                                                                                                  \
        return (type)(result);                                                                                         \
    }                                                                                                                  \
    INLINE void name(operands_t arrays)                                                                                \
    {                                                                                                                  \
        type *out = arrays.out;                                                                                        \
        const type *left = arrays.left;                                                                                \
        const type *right = arrays.right;                                                                              \
        size_t done = 0;                                                                                               \
        for (; done + RUN <= arrays.count; done += RUN) {                                                              \
            INDEPENDENT for (size_t i = 0; i < RUN; i++) out[done + i] = name##_one(left[done + i], right[done + i]);  \
        }                                                                                                              \
        for (; done < arrays.count; done++)                                                                            \
            out[done] = name##_one(left[done], right[done]);                                                           \
    }

/* Defines the operators on integers of one width. Signed sums and products are computed as unsigned, which gives the
 * same bits without undefined overflow. */
#define INTEGERS(bits)                                                                                                 \
    LOOP(sum##bits, uint##bits##_t, x + y)                                                                             \
    LOOP(product##bits, uint##bits##_t, 1U * x * y)                                                                    \
    LOOP(min##bits, uint##bits##_t, x < y ? x : y)                                                                     \
    LOOP(max##bits, uint##bits##_t, x > y ? x : y)                                                                     \
    LOOP(signed_min##bits, int##bits##_t, x < y ? x : y)                                                               \
    LOOP(signed_max##bits, int##bits##_t, x > y ? x : y)                                                               \
    INLINE void combine_int##bits(comm_op_t op, bool is_signed, operands_t arrays)                                     \
    {                                                                                                                  \
        if (op == COMM_SUM)                                                                                            \
            sum##bits(arrays);                                                                                         \
        else if (op == COMM_PRODUCT)                                                                                   \
            product##bits(arrays);                                                                                     \
        else if (op == COMM_MIN)                                                                                       \
            is_signed ? signed_min##bits(arrays) : min##bits(arrays);                                                  \
        else                                                                                                           \
            is_signed ? signed_max##bits(arrays) : max##bits(arrays);                                                  \
    }

/* Defines the operators on the floating-point type `real`; `word` is the unsigned integer of the same size.
 *
 * A minimum or maximum compares its operands in both orders, and merges the bits of the two results. Apart from NaNs,
 * those results differ only for -0 and +0, where the OR of their bits gives the lesser and the AND the greater.
 *
 * The four products in a complex product are volatile, so that no compiler fuses them with the additions. */
#define REALS(real, word)                                                                                              \
    INLINE real same_nan_##real(real value)                                                                            \
    {                                                                                                                  \
        return LC_SAME_NAN(value);                                                                                     \
    }                                                                                                                  \
    INLINE real merge_##real(real one, real other, bool lesser, bool has_nan)                                          \
    {                                                                                                                  \
        union {                                                                                                        \
            real value;                                                                                                \
            word bits;                                                                                                 \
        } merged = {one}, second = {other}, quiet = {NAN};                                                             \
        word keep = (word)has_nan - 1;                                                                                 \
        merged.bits = lesser ? merged.bits | second.bits : merged.bits & second.bits;                                  \
        merged.bits = (merged.bits & keep) | (quiet.bits & ~keep);                                                     \
        return merged.value;                                                                                           \
    }                                                                                                                  \
    LOOP(sum_##real, real, same_nan_##real(x + y))                                                                     \
    LOOP(product_##real, real, same_nan_##real((x) * (y)))                                                             \
    LOOP(min_##real, real, merge_##real(x < y ? x : y, y < x ? y : x, true, isunordered(x, y)))                        \
    LOOP(max_##real, real, merge_##real(x > y ? x : y, y > x ? y : x, false, isunordered(x, y)))                       \
    INLINE void combine_##real(comm_op_t op, operands_t arrays)                                                        \
    {                                                                                                                  \
        if (op == COMM_SUM)                                                                                            \
            sum_##real(arrays);                                                                                        \
        else if (op == COMM_PRODUCT)                                                                                   \
            product_##real(arrays);                                                                                    \
        else if (op == COMM_MIN)                                                                                       \
            min_##real(arrays);                                                                                        \
        else                                                                                                           \
            max_##real(arrays);                                                                                        \
    }                                                                                                                  \
    static void complex_product_##real(real *out, const real *x, const real *y, size_t count)                          \
    {                                                                                                                  \
        for (size_t i = 0; i < 2 * count; i += 2) {                                                                    \
            volatile real products[] = {x[i] * y[i], x[i + 1] * y[i + 1], x[i] * y[i + 1], x[i + 1] * y[i]};           \
            out[i] = same_nan_##real(products[0] - products[1]);                                                       \
            out[i + 1] = same_nan_##real(products[2] + products[3]);                                                   \
        }                                                                                                              \
    }

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
REALS(float, uint32_t)
REALS(double, uint64_t)
LOOP(and_bytes, uint8_t, (x) & (y))
LOOP(or_bytes, uint8_t, x | y)
LOOP(xor_bytes, uint8_t, x ^ y)

/* Combines two arrays with one of the operators that the compiler can vectorise. A complex sum is done as a sum of
 * twice as many reals. */
INLINE void combine_plain(comm_type_t type, comm_op_t op, void *out, const void *left, const void *right, size_t bytes)
{
    bool is_signed = type >= COMM_INT8 && type <= COMM_INT64;
    if (type == COMM_DOUBLE || type == COMM_COMPLEX_DOUBLE)
        combine_double(op, (operands_t){out, left, right, bytes / sizeof(double)});
    else if (type == COMM_FLOAT || type == COMM_COMPLEX_FLOAT)
        combine_float(op, (operands_t){out, left, right, bytes / sizeof(float)});
    else if (op == COMM_AND)
        and_bytes((operands_t){out, left, right, bytes});
    else if (op == COMM_OR)
        or_bytes((operands_t){out, left, right, bytes});
    else if (op == COMM_XOR)
        xor_bytes((operands_t){out, left, right, bytes});
    else if (type == COMM_INT64 || type == COMM_UINT64)
        combine_int64(op, is_signed, (operands_t){out, left, right, bytes / sizeof(int64_t)});
    else if (type == COMM_INT32 || type == COMM_UINT32)
        combine_int32(op, is_signed, (operands_t){out, left, right, bytes / sizeof(int32_t)});
    else if (type == COMM_INT16 || type == COMM_UINT16)
        combine_int16(op, is_signed, (operands_t){out, left, right, bytes / sizeof(int16_t)});
    else
        combine_int8(op, is_signed, (operands_t){out, left, right, bytes});
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2")))
#define HAS_WIDE_VECTORS __builtin_cpu_supports("avx2")
#else
#define WIDE
#define HAS_WIDE_VECTORS false
#endif

WIDE static void combine_wide(comm_type_t type, comm_op_t op, void *out, const void *left, const void *right,
                              size_t bytes)
{
    combine_plain(type, op, out, left, right, bytes);
}

__attribute__((noinline)) static void combine_portable(comm_type_t type, comm_op_t op, void *out, const void *left,
                                                       const void *right, size_t bytes)
{
    combine_plain(type, op, out, left, right, bytes);
}

static const uint64_t SIGN = UINT64_C(1) << 63;

static uint64_t real_sort_key(double value, bool least_first)
{
    if (isnan(value))
        return 0;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    uint64_t ascending = bits & SIGN ? ~bits : bits | SIGN;
    return least_first ? ascending : ~ascending;
}

static uint64_t integer_sort_key(comm_type_t type, const comm_located_t *element)
{
    switch (type) {
    case COMM_INT8:
        return (uint64_t)(int64_t)element->value.i8 ^ SIGN;
    case COMM_INT16:
        return (uint64_t)(int64_t)element->value.i16 ^ SIGN;
    case COMM_INT32:
        return (uint64_t)(int64_t)element->value.i32 ^ SIGN;
    case COMM_INT64:
        return element->value.u64 ^ SIGN;
    case COMM_UINT16:
        return element->value.u16;
    case COMM_UINT32:
        return element->value.u32;
    case COMM_UINT64:
        return element->value.u64;
    default:
        return element->value.u8;
    }
}

/* Returns an integer by which elements are compared in a minimum or maximum with location. The lower key wins. */
static uint64_t sort_key(const lc_reducer_t *reducer, const comm_located_t *element)
{
    bool least_first = reducer->op == COMM_MIN_LOCATION;
    if (!lc_is_integer(reducer->type))
        return real_sort_key(reducer->type == COMM_FLOAT ? element->value.f32 : element->value.f64, least_first);
    uint64_t ascending = integer_sort_key(reducer->type, element);
    return least_first ? ascending : ~ascending;
}

static void combine_located(const lc_reducer_t *reducer, comm_located_t *out, const comm_located_t *left,
                            const comm_located_t *right, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t of_left = sort_key(reducer, &left[i]);
        uint64_t of_right = sort_key(reducer, &right[i]);
        bool right_wins = of_right < of_left || (of_right == of_left && right[i].location < left[i].location);
        out[i] = right_wins ? right[i] : left[i];
    }
}

static void copy_array(const lc_reducer_t *reducer, void *to, const void *from, size_t bytes)
{
    if (to != from)
        memcpy(to, from, reducer->packed ? lc_packed_bytes(from) : bytes);
}

/* Sets `out` to `left` op `right`, element by element. `out` may be the same array as `left`. With a built-in operator
 * it may also be the same as `right`. */
static void combine(const lc_reducer_t *reducer, void *out, const void *left, const void *right, size_t bytes)
{
    if (reducer->op == COMM_USER_OP) {
        copy_array(reducer, out, left, bytes);
        reducer->user.combine(out, right, bytes / reducer->element_bytes, reducer->user.arg);
    } else if (reducer->op == COMM_MIN_LOCATION || reducer->op == COMM_MAX_LOCATION) {
        combine_located(reducer, out, left, right, bytes / sizeof(comm_located_t));
    } else if (reducer->op == COMM_PRODUCT && reducer->type == COMM_COMPLEX_FLOAT) {
        complex_product_float(out, left, right, bytes / (2 * sizeof(float)));
    } else if (reducer->op == COMM_PRODUCT && reducer->type == COMM_COMPLEX_DOUBLE) {
        complex_product_double(out, left, right, bytes / (2 * sizeof(double)));
    } else if (HAS_WIDE_VECTORS) {
        combine_wide(reducer->type, reducer->op, out, left, right, bytes);
    } else {
        combine_portable(reducer->type, reducer->op, out, left, right, bytes);
    }
}

int lc_combine_scratch(const lc_reducer_t *reducer, int count)
{
    if (count <= 2)
        return reducer->op == COMM_USER_OP;
    return 32 - __builtin_clz((unsigned)count - 1);
}

/* Combines `count` arrays in the order of lc_combine_tree, and returns the address of the result. That is `out`, except
 * that a single array is returned where it lies. */
static const char *combine_subtree(const lc_reducer_t *reducer, char *out, const char *const *parts, int count,
                                   size_t bytes, char *scratch)
{
    if (count == 1)
        return parts[0];
    int half = 1 << (31 - __builtin_clz((unsigned)count - 1));
    const char *left = half == 1 ? parts[0] : combine_subtree(reducer, scratch, parts, half, bytes, scratch);
    const char *right = parts[half];
    if (count - half > 1)
        right = combine_subtree(reducer, scratch + bytes, parts + half, count - half, bytes, scratch + bytes);
    if (reducer->op == COMM_USER_OP && out == right) {
        combine(reducer, scratch, left, right, bytes);
        copy_array(reducer, out, scratch, bytes);
    } else {
        combine(reducer, out, left, right, bytes);
    }
    return out;
}

void lc_combine_tree(const lc_reducer_t *reducer, char *out, const char *const *parts, int count, size_t bytes,
                     char *scratch)
{
    if (bytes)
        copy_array(reducer, out, combine_subtree(reducer, out, parts, count, bytes, scratch), bytes);
}
