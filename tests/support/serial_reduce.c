#include "serial_reduce.h"

#include "conformance.h"

#include <math.h>

static size_t scalar_bytes(comm_type_t type)
{
    static const size_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 4, 8};
    return bytes[type];
}

static bool is_complex(comm_type_t type)
{
    return type == COMM_COMPLEX_FLOAT || type == COMM_COMPLEX_DOUBLE;
}

static bool is_floating(comm_type_t type)
{
    return type == COMM_FLOAT || type == COMM_DOUBLE || is_complex(type);
}

static bool is_located(comm_op_t op)
{
    return op == COMM_MIN_LOCATION || op == COMM_MAX_LOCATION;
}

size_t serial_element_bytes(const comm_collective_t *what)
{
    if (what->op == COMM_USER_OP)
        return what->user.element_bytes;
    return is_located(what->op) ? sizeof(comm_located_t) : scalar_bytes(what->type) << is_complex(what->type);
}

bool serial_is_defined(comm_type_t type, comm_op_t op)
{
    if (op == COMM_SUM || op == COMM_PRODUCT || op == COMM_USER_OP)
        return true;
    return op == COMM_AND || op == COMM_OR || op == COMM_XOR ? !is_floating(type) : !is_complex(type);
}

static double load_real(comm_type_t type, const char *from)
{
    float narrow = 0;
    double wide = 0;
    memcpy(scalar_bytes(type) == sizeof narrow ? (void *)&narrow : (void *)&wide, from, scalar_bytes(type));
    return scalar_bytes(type) == sizeof narrow ? narrow : wide;
}

/* A sum or product of two floats, rounded to double and then to float, is as if rounded once. */
static double rounded(comm_type_t type, double value)
{
    volatile double stored = scalar_bytes(type) == sizeof(float) ? (float)value : value;
    return stored;
}

static void store_real(comm_type_t type, char *to, double value)
{
    double wide = isnan(value) ? NAN : value;
    float narrow = (float)wide;
    memcpy(to, scalar_bytes(type) == sizeof narrow ? (void *)&narrow : (void *)&wide, scalar_bytes(type));
}

static uint64_t load_integer(comm_type_t type, const char *from)
{
    uint64_t value = 0;
    memcpy(&value, from, scalar_bytes(type));
    return value;
}

static double random_real(uint64_t *seed, bool with_ties)
{
    static const double special[] = {0.0, -0.0, 0.0, -0.0, 1.0, -1.0, INFINITY, -INFINITY, NAN};
    if (random_below(seed, with_ties ? 2 : 64) == 0)
        return special[random_below(seed, with_ties && random_below(seed, 8) ? 6 : 9)];
    return ldexp((double)(next_random(seed) >> 11) - 0x1p52, random_below(seed, 8) - 56);
}

void serial_element(const comm_collective_t *what, uint64_t seed, char *element)
{
    size_t bytes = serial_element_bytes(what);
    for (size_t done = 0; done < bytes; done += sizeof seed) {
        uint64_t word = next_random(&seed);
        memcpy(element + done, &word, bytes - done < sizeof word ? bytes - done : sizeof word);
    }
    if (what->op == COMM_USER_OP)
        return;
    if (is_located(what->op)) {
        comm_located_t located = {.value.u64 = 0, .location = random_below(&seed, 100) - 50};
        memcpy(&located.value, element, scalar_bytes(what->type));
        located.value.u64 &= 0x8000000080008081U;
        memcpy(element, &located, sizeof located);
    } else if (what->op == COMM_PRODUCT) {
        element[0] |= 1; /* or integer products would soon be 0 */
    }
    for (int part = 0; is_floating(what->type) && part <= is_complex(what->type); part++)
        store_real(what->type, element + (size_t)part * scalar_bytes(what->type),
                   random_real(&seed, what->op != COMM_SUM && what->op != COMM_PRODUCT));
}

/* Whether `one` beats `other` in a minimum or a maximum. */
static bool beats(comm_type_t type, bool wants_least, const char *one, const char *other)
{
    const char *low = wants_least ? one : other;
    const char *high = wants_least ? other : one;
    if (is_floating(type)) {
        if (isnan(load_real(type, one)) || isnan(load_real(type, other)))
            return !isnan(load_real(type, other));
        double a = load_real(type, low);
        double b = load_real(type, high);
        return a < b || (a == b && signbit(a) && !signbit(b));
    }
    uint64_t sign = type >= COMM_INT8 && type <= COMM_INT64 ? UINT64_C(1) << (8 * scalar_bytes(type) - 1) : 0;
    return (load_integer(type, low) ^ sign) < (load_integer(type, high) ^ sign);
}

static int64_t location_of(const char *element)
{
    return (int64_t)load_integer(COMM_INT64, element + offsetof(comm_located_t, location));
}

static void combine_floating(comm_type_t type, comm_op_t op, char *left, const char *right)
{
    double a = load_real(type, left);
    double c = load_real(type, right);
    if (!is_complex(type)) {
        store_real(type, left, op == COMM_SUM ? a + c : a * c);
        return;
    }
    double b = load_real(type, left + scalar_bytes(type));
    double d = load_real(type, right + scalar_bytes(type));
    store_real(type, left, op == COMM_SUM ? a + c : rounded(type, a * c) - rounded(type, b * d));
    store_real(type, left + scalar_bytes(type), op == COMM_SUM ? b + d : rounded(type, a * d) + rounded(type, b * c));
}

static void combine(const comm_collective_t *what, char *left, const char *right)
{
    comm_type_t type = what->type;
    comm_op_t op = what->op;
    bool wants_least = op == COMM_MIN || op == COMM_MIN_LOCATION;
    if (op == COMM_USER_OP) {
        what->user.combine(left, right, 1, what->user.arg);
    } else if (wants_least || op == COMM_MAX || op == COMM_MAX_LOCATION) {
        bool comes_first = is_located(op) && location_of(right) < location_of(left);
        if (beats(type, wants_least, right, left) || (comes_first && !beats(type, wants_least, left, right)))
            memcpy(left, right, serial_element_bytes(what));
    } else if (is_floating(type)) {
        combine_floating(type, op, left, right);
    } else {
        uint64_t a = load_integer(type, left);
        uint64_t b = load_integer(type, right);
        uint64_t results[] = {
            [COMM_SUM] = a + b, [COMM_PRODUCT] = a * b, [COMM_AND] = a & b, [COMM_OR] = a | b, [COMM_XOR] = a ^ b};
        memcpy(left, &results[op], scalar_bytes(type));
    }
}

void serial_reduce(const comm_collective_t *what, char *elements, int ranks)
{
    size_t bytes = serial_element_bytes(what);
    for (int span = 1; span < ranks; span *= 2)
        for (int left = 0; left + span < ranks; left += 2 * span)
            combine(what, elements + (size_t)left * bytes, elements + (size_t)(left + span) * bytes);
}

void serial_scramble(void *left, const void *right, size_t count, void *element_bytes)
{
    uint64_t *words = left;
    const uint64_t *others = right;
    for (size_t i = 0; i < count * *(const size_t *)element_bytes / sizeof *words; i++)
        words[i] = 3 * words[i] + 5 * others[i];
}
