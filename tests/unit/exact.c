/* The exact accumulator against MPFR, through every path that this CPU can run. The same cases run a second time with
 * the accumulator's sources compiled with -ffast-math. */
#include "conformance.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <math.h>
#include <mpfr.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The AVX-512 path's eight lanes, in whatever instructions any CPU has. */
#define LANES 8
#define TARGET
#define IN_REGISTER "+m"
#include "exact/round.h"
#include "exact/vector_body.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static const lc_exact_isa_t eight_lanes = {"eight lanes", NULL, add_terms};

enum { ORACLE_BITS = 2300, MOST = 3 * BLOCK + 29, FORMS = 4, THREADS = 4 };

typedef struct {
    uint64_t as_double;
    uint32_t as_float;
} rounded_t;

static const rounded_t not_a_number = {0x7ff8000000000000U, 0x7fc00000U};

static rounded_t bits_of(double as_double, float as_float)
{
    rounded_t bits = {lc_double_bits(as_double), 0};
    memcpy(&bits.as_float, &as_float, sizeof as_float);
    return bits;
}

static rounded_t rounded(const comm_exact_t *sum)
{
    return bits_of(comm_exact_double(sum), comm_exact_float(sum));
}

/* MPFR rounds the products too, so that the oracle owes nothing to this CPU's arithmetic. */
static double oracle_term(const lc_exact_source_t *source, ptrdiff_t i)
{
    double x = element(source->x, i * source->stride, source->is_float);
    if (source->form == LC_EXACT_ARRAY || source->form == LC_EXACT_STRIDED)
        return x;
    bool imag = source->form == LC_EXACT_DOT_IMAG;
    MPFR_DECL_INIT(product, 106);
    mpfr_set_d(product, imag && i % 2 ? -x : x, MPFR_RNDN);
    mpfr_mul_d(product, product, element(source->y, imag ? i ^ 1 : i, source->is_float), MPFR_RNDN);
    return mpfr_get_d(product, MPFR_RNDN);
}

/* The sum of the source's terms, times 2^doublings. */
static rounded_t oracle(const lc_exact_source_t *source, int doublings)
{
    MPFR_DECL_INIT(total, ORACLE_BITS);
    int inexact = mpfr_set_d(total, source->count > 0 ? -0.0 : 0.0, MPFR_RNDN);
    for (size_t i = 0; i < source->count; i++)
        inexact |= mpfr_add_d(total, total, oracle_term(source, (ptrdiff_t)i), MPFR_RNDN);
    cr_assert_eq(inexact, 0, "the oracle has too few bits");
    mpfr_mul_2si(total, total, doublings, MPFR_RNDN);
    return mpfr_nan_p(total) ? not_a_number : bits_of(mpfr_get_d(total, MPFR_RNDN), mpfr_get_flt(total, MPFR_RNDN));
}

static void expect(rounded_t got, rounded_t want, const char *way)
{
    cr_assert(got.as_double == want.as_double && got.as_float == want.as_float,
              "%s: got %016llx and %08x, not %016llx and %08x", way, (unsigned long long)got.as_double, got.as_float,
              (unsigned long long)want.as_double, want.as_float);
}

static int add_publicly(comm_exact_t *sum, const lc_exact_source_t *s)
{
    if (s->form == LC_EXACT_ARRAY)
        return s->is_float ? comm_exact_add_array_float(sum, s->x, s->count)
                           : comm_exact_add_array(sum, s->x, s->count);
    if (s->form == LC_EXACT_STRIDED)
        return s->is_float ? comm_exact_add_strided_float(sum, s->x, s->count, s->stride)
                           : comm_exact_add_strided(sum, s->x, s->count, s->stride);
    if (s->form == LC_EXACT_DOT_IMAG)
        return s->is_float ? comm_exact_add_dot_imag_float(sum, s->x, s->y, s->count)
                           : comm_exact_add_dot_imag(sum, s->x, s->y, s->count);
    if (s->x == s->y)
        return s->is_float ? comm_exact_add_norm2_float(sum, s->x, s->count)
                           : comm_exact_add_norm2(sum, s->x, s->count);
    return s->is_float ? comm_exact_add_dot_float(sum, s->x, s->y, s->count)
                       : comm_exact_add_dot(sum, s->x, s->y, s->count);
}

/* Bits that rounding would hide must agree too. */
static void expect_same(comm_exact_t *sum, const comm_exact_t *carried, const char *way)
{
    expect(rounded(sum), rounded(carried), way);
    lc_exact_carry(sum);
    cr_assert(memcmp(sum->limbs, carried->limbs, sizeof sum->limbs) == 0, "%s: the digits differ", way);
}

static void expect_isa(const lc_exact_isa_t *isa, const lc_exact_source_t *source, const comm_exact_t *carried)
{
    comm_exact_t sum = {0};
    lc_exact_add_source(isa, &sum, source);
    expect_same(&sum, carried, isa->name);
}

static void expect_every_way(const lc_exact_source_t *source, rounded_t want)
{
    comm_exact_t sum = {0}, singly = {0};
    cr_assert_eq(add_publicly(&sum, source), COMM_OK, "%s", comm_error());
    expect(rounded(&sum), want, "the public call");
    lc_exact_carry(&sum);
    expect_isa(&eight_lanes, source, &sum);
    for (const lc_exact_isa_t *const *isa = lc_exact_isas; *isa; isa++)
        if ((*isa)->usable())
            expect_isa(*isa, source, &sum);
    for (ptrdiff_t i = (ptrdiff_t)source->count - 1; i >= 0; i--) {
        if (source->is_float && source->form == LC_EXACT_ARRAY)
            comm_exact_add_float(&singly, ((const float *)source->x)[i]);
        else
            comm_exact_add(&singly, oracle_term(source, i));
    }
    expect_same(&singly, &sum, "term by term");
}

static lc_exact_source_t array_of(const double *terms, size_t count)
{
    return (lc_exact_source_t){LC_EXACT_ARRAY, false, terms, terms, count, 1};
}

/* Checks the terms alone, and spread among -0s so that vectors take them, against both MPFR and a stated result. */
static void expect_sum(double stated, const double *terms, size_t count)
{
    double spread[BLOCK + 45];
    lc_exact_source_t source = array_of(terms, count);
    rounded_t want = oracle(&source, 0);
    cr_assert_eq(want.as_double, lc_double_bits(stated), "MPFR disagrees with %a", stated);
    expect_every_way(&source, want);
    source = array_of(spread, sizeof spread / sizeof *spread);
    for (size_t gap = 1; gap < source.count; gap += 137) {
        for (size_t i = 0; i < source.count; i++)
            spread[i] = -0.0;
        for (size_t i = 0; i < count; i++)
            spread[(i + 1) * gap % source.count] = terms[i];
        expect_every_way(&source, want);
    }
}

#define SUM_IS(stated, ...)                                                                                            \
    expect_sum(stated, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

Test(exact, cancellation_and_ties)
{
    SUM_IS(2, 1e16, 1, -1e16, 1);
    SUM_IS(1, 1, 0x1p-53);
    SUM_IS(1 + 0x1p-51, 1 + 0x1p-52, 0x1p-53);
    SUM_IS(1 + 0x1p-52, 1, 0x1p-53, DBL_TRUE_MIN);
    SUM_IS(1 + 0x1p-52, 1 + 0x1p-52, 0x1p-53, -DBL_TRUE_MIN);
    SUM_IS(-1 - 0x1p-52, -1, -0x1p-53, -0x1p-300);
    SUM_IS(1 - 0x1p-53, 1, -0x1p-54, -0x1p-300);
    SUM_IS(2, 2 - 0x1p-52, 0x1p-53);
}

Test(exact, the_float_is_rounded_once)
{
    comm_exact_t sum = {0};
    comm_exact_add_array(&sum, (const double[]){1, 0x1p-24, 0x1p-100}, 3);
    cr_assert_eq(comm_exact_float(&sum), 1 + 0x1p-23F);
    cr_assert_eq((float)comm_exact_double(&sum), 1.0F);
    SUM_IS(0x1p-150, 0x1p-150);
    SUM_IS(0x1p-150, 0x1p-150, DBL_TRUE_MIN);
    SUM_IS(-0x1p-151, -0x1p-151);
    SUM_IS(0x1.ffffffp127, FLT_MAX, 0x1p103);
    SUM_IS(0x1.ffffffp127, FLT_MAX, 0x1p103, -DBL_TRUE_MIN);
}

Test(exact, nan_and_infinities)
{
    SUM_IS(NAN, 1, NAN);
    SUM_IS(NAN, -nan("0x1234"), INFINITY);
    SUM_IS(NAN, INFINITY, 1, -INFINITY);
    SUM_IS(INFINITY, INFINITY, -DBL_MAX, -DBL_MAX, INFINITY);
    SUM_IS(-INFINITY, DBL_MAX, DBL_MAX, -INFINITY);
    const float floats[32] = {1, -INFINITY, [31] = NAN};
    lc_exact_source_t source = {LC_EXACT_ARRAY, true, floats, floats, 31, 1};
    expect_every_way(&source, bits_of(-INFINITY, -INFINITY));
    source.count = 32;
    expect_every_way(&source, not_a_number);
}

Test(exact, zeros)
{
    expect(rounded(&(comm_exact_t){0}), bits_of(0, 0), "no terms");
    SUM_IS(-0.0, -0.0, -0.0);
    SUM_IS(0.0, -0.0, 0.0, -0.0);
    SUM_IS(0.0, -1, 1, -0.0);
    SUM_IS(0.0, -DBL_TRUE_MIN, DBL_TRUE_MIN);
}

Test(exact, subnormals)
{
    SUM_IS(3 * DBL_TRUE_MIN, DBL_TRUE_MIN, DBL_TRUE_MIN, DBL_TRUE_MIN);
    SUM_IS(DBL_MIN - DBL_TRUE_MIN, DBL_MIN, -DBL_TRUE_MIN);
    SUM_IS(DBL_MIN, DBL_MIN / 2, DBL_MIN / 2);
    SUM_IS(-DBL_TRUE_MIN, DBL_MAX, -DBL_TRUE_MIN, -DBL_MAX);
}

Test(exact, only_the_result_overflows)
{
    SUM_IS(INFINITY, DBL_MAX, DBL_MAX);
    SUM_IS(-INFINITY, -DBL_MAX, -0x1p970);
    SUM_IS(DBL_MAX, DBL_MAX, 0x1p970, -DBL_TRUE_MIN);
    SUM_IS(DBL_MAX, DBL_MAX, DBL_MAX, -DBL_MAX);
    SUM_IS(1, DBL_MAX, DBL_MAX, 1, -DBL_MAX, -DBL_MAX);
}

Test(exact, products_are_rounded_and_never_fused)
{
    double x[66], y[66];
    for (int i = 0; i < 66; i++) {
        x[i] = i % 2 ? 1 + 0x1p-29 : 1 + 0x1p-30; /* the even products lose 2^-60 */
        y[i] = i % 2 ? -1 : 1 + 0x1p-30;
    }
    lc_exact_source_t source = {LC_EXACT_DOT, false, x, y, 66, 1};
    expect_every_way(&source, bits_of(0, 0));
    x[9] = 0;
    y[9] = INFINITY;
    expect_every_way(&source, not_a_number);
}

/* Spans at each edge between numbers of bins, at every height, in blocks of the values that strain a bin most. */
Test(exact, every_exponent_and_span)
{
    static const int spans[] = {0, 1, 49, 50, 51, 52, 101, 102, 103, 104, 153, 154, 155, 156, 206, 207, 400};
    double terms[BLOCK];
    for (int round = 0; round < 2 * 2098; round++) {
        int top = round / 2 - 1074;
        double sign = round % 2 ? -1 : 1;
        size_t count = top % 15 == 0 || top > 1015 ? BLOCK : 24;
        for (size_t i = 0; i < count; i++)
            terms[i] = sign * ldexp(2 - 0x1p-52, top);
        terms[round % 24] = ldexp(1 + 0x1p-52, top - spans[round % 17]);
        lc_exact_source_t source = array_of(terms, count);
        expect_every_way(&source, oracle(&source, 0));
    }
}

typedef struct {
    double doubles[2][MOST];
    float floats[2][MOST];
    lc_exact_source_t source;
} sample_t;

static void fill_randomly(sample_t *sample, uint64_t *seed, bool is_float)
{
    static const int spans[] = {1, 10, 40, 70, 120, 200, 400, 900, 2100};
    int lowest = is_float ? -155 : -1080, range = is_float ? 283 : 2104, span = spans[random_below(seed, 9)];
    span = span < range ? span : range;
    int shrink = 1 + random_below(seed, 2); /* half of the samples have products that stay in range */
    int low = lowest + (random_below(seed, 4) ? random_below(seed, range - span + 1) : 0);
    int zeros = random_below(seed, 4) * 33, cut = random_below(seed, 2) ? random_below(seed, 53) : 0;
    for (int i = 0; i < 2 * MOST; i++) {
        double whole = (double)(next_random(seed) >> 11 >> cut << cut);
        double value = ldexp(whole, (low + random_below(seed, span)) / shrink - 53);
        value = random_below(seed, 100) < zeros ? 0 : value;
        value = random_below(seed, 2) ? value : -value;
        sample->doubles[i % 2][i / 2] = value;
        sample->floats[i % 2][i / 2] = is_float ? (float)value : 0;
    }
}

/* The seed's low three bits choose the form and the type. */
static void draw_sample(sample_t *sample, uint64_t seed)
{
    lc_exact_source_t *source = &sample->source;
    *source = (lc_exact_source_t){.form = (lc_exact_form_t)(seed % FORMS), .is_float = seed / FORMS % 2, .stride = 1};
    fill_randomly(sample, &seed, source->is_float);
    int start = random_below(&seed, 8), other = 0;
    source->count = (size_t)random_below(&seed, random_below(&seed, 3) ? MOST - 8 : 40);
    if (source->form == LC_EXACT_STRIDED) {
        source->stride = random_below(&seed, 7) - 3;
        source->count /= source->stride ? (size_t)labs(source->stride) : 1;
        start = source->stride < 0 ? MOST - 1 - start : start;
    } else if (source->form == LC_EXACT_DOT_IMAG) {
        source->count -= source->count % 2;
        other = 1;
    } else if (source->form == LC_EXACT_DOT) {
        other = random_below(&seed, 2);
    }
    source->x = source->is_float ? (void *)&sample->floats[0][start] : (void *)&sample->doubles[0][start];
    source->y = source->is_float ? (void *)&sample->floats[other][start] : (void *)&sample->doubles[other][start];
}

Test(exact, random_arrays_of_every_form)
{
    sample_t sample;
    for (uint64_t seed = 0; seed < 1200; seed++) {
        draw_sample(&sample, seed);
        expect_every_way(&sample.source, oracle(&sample.source, 0));
    }
}

/* Taking away the rounded sum again and again shows MPFR every bit of the accumulator. */
Test(exact, every_bit_agrees_with_mpfr)
{
    enum { PEELS = 42 };
    sample_t sample;
    for (uint64_t seed = 0; seed < 200; seed += 8) {
        draw_sample(&sample, seed);
        double *terms = sample.doubles[0];
        for (size_t count = MOST - PEELS; count < MOST; count++) {
            lc_exact_source_t source = array_of(terms, count);
            comm_exact_t sum = {0};
            comm_exact_add_array(&sum, terms, count);
            expect(rounded(&sum), oracle(&source, 0), "peeled");
            terms[count] = -comm_exact_double(&sum);
            if (terms[count] == 0)
                break;
        }
    }
}

Test(exact, the_fastest_path_is_chosen)
{
    const char *fastest = "portable";
#ifdef __x86_64__
    fastest = __builtin_cpu_supports("avx512f") ? "avx512" : lc_exact_avx2.usable() ? "avx2" : fastest;
#endif
    cr_assert_str_eq(comm_exact_path(), fastest);
}

Test(exact, native_avx512)
{
    const lc_exact_isa_t *isa = lc_exact_isas[0];
    if (strcmp(isa->name, "avx512") != 0 || !isa->usable()) {
        fputs("skipped native_avx512: this CPU has no AVX-512; its eight-lane logic ran in other instructions\n",
              stderr);
        cr_skip_test("no AVX-512"); /* which Criterion shows only with --verbose */
    }
    sample_t sample;
    for (uint64_t seed = 2000; seed < 2400; seed++) {
        comm_exact_t sum = {0};
        draw_sample(&sample, seed);
        lc_exact_add_source(isa, &sum, &sample.source);
        expect(rounded(&sum), oracle(&sample.source, 0), isa->name);
    }
}

/* What linking with -ffast-math does at start-up; on x86, with every trap armed besides. */
static void flush_subnormals(void)
{
#if defined(__x86_64__)
    _mm_setcsr((_mm_getcsr() & _MM_ROUND_MASK) | 0x8040);
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static int current_mode(void)
{
#ifdef __x86_64__
    return (int)(_mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK);
#else
    return fegetround();
#endif
}

Test(exact, floating_point_modes_change_nothing)
{
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    sample_t sample;
    for (uint64_t seed = 0; seed < 480; seed++) {
        draw_sample(&sample, seed);
        rounded_t want = oracle(&sample.source, 0);
        fesetround(roundings[seed / 8 % 4]);
        if (seed / 32 % 3 != 0)
            flush_subnormals();
        int before = current_mode();
        comm_exact_t sum = {0};
        add_publicly(&sum, &sample.source);
        rounded_t got = rounded(&sum);
        int after = current_mode();
        fesetenv(FE_DFL_ENV);
        cr_assert_eq(after, before, "mode %x became %x", before, after);
        expect(got, want, "in another mode");
    }
}

Test(exact, two_to_the_40_terms_and_on_to_2_to_the_64)
{
    sample_t sample;
    for (uint64_t seed = 0; seed < 80; seed += FORMS) {
        draw_sample(&sample, seed);
        sample.source.count = 256;
        comm_exact_t sum = {0};
        add_publicly(&sum, &sample.source);
        for (int doublings = 1; doublings <= 56; doublings++) {
            comm_exact_merge(&sum, &sum);
            if (doublings >= 30)
                expect(rounded(&sum), oracle(&sample.source, doublings), "self-merged");
        }
    }
}

Test(exact, huge_partial_sums_cancel)
{
    comm_exact_t up = {0}, down = {0};
    comm_exact_add(&up, DBL_MAX);
    comm_exact_add(&down, -DBL_MAX);
    for (int i = 0; i < 63; i++) {
        comm_exact_merge(&up, &up);
        comm_exact_merge(&down, &down);
    }
    cr_assert_eq(comm_exact_double(&up), INFINITY);
    comm_exact_add(&up, DBL_TRUE_MIN);
    comm_exact_merge(&up, &down);
    cr_assert_eq(comm_exact_double(&up), DBL_TRUE_MIN);
    for (int i = 0; i < 100; i++) /* far past the limit, it saturates rather than wraps */
        comm_exact_merge(&down, &down);
    cr_assert_eq(comm_exact_double(&down), -INFINITY);
}

/* Merging builds the very limbs that 2^30 - 1 adds would leave, so that the next real add must carry. */
Test(exact, adds_carry_before_limbs_overflow)
{
    const double term = 0x1.fffffffffffffp+2; /* fills one digit with ones */
    double terms[64];
    for (int i = 0; i < 64; i++)
        terms[i] = term;
    for (size_t count = 1; count <= 64; count *= 64) {
        comm_exact_t sum = {0};
        for (int i = 0; i < 30; i++) {
            comm_exact_merge(&sum, &sum);
            comm_exact_add(&sum, term);
        }
        cr_assert_eq(sum.load, LC_EXACT_MAX_LOAD - 1);
        comm_exact_t both = sum;
        comm_exact_merge(&both, &sum);
        cr_assert_eq(comm_exact_double(&both), term * (0x1p31 - 2));
        cr_assert_eq(count == 1 ? comm_exact_add(&sum, term) : comm_exact_add_array(&sum, terms, count), COMM_OK);
        for (int limb = 0; limb < COMM_EXACT_LIMBS; limb++)
            cr_assert_lt(llabs(sum.limbs[limb]), 1LL << 34, "limb %d wasn't carried", limb);
        cr_assert_eq(comm_exact_double(&sum), term * (0x1p30 - 1 + (double)count));
    }
}

typedef struct {
    comm_exact_t *sum;
    const double *first;
} share_t;

static void *add_share(void *arg)
{
    share_t *share = arg;
    comm_exact_clear(share->sum);
    comm_exact_add_strided(share->sum, share->first, MOST / THREADS, THREADS);
    return NULL;
}

Test(exact, threads_fill_an_array_and_merge)
{
    sample_t sample;
    comm_exact_t sums[THREADS], total;
    share_t shares[THREADS];
    pthread_t threads[THREADS];
    for (uint64_t seed = 0; seed < 160; seed += 8) {
        draw_sample(&sample, seed);
        memset(sums, 0xa5, sizeof sums);
        comm_exact_clear(&total);
        for (int i = 0; i < THREADS; i++) {
            shares[i] = (share_t){&sums[i], &sample.doubles[0][i]};
            cr_assert_eq(pthread_create(&threads[i], NULL, add_share, &shares[i]), 0);
        }
        for (int i = THREADS - 1; i >= 0; i--) {
            pthread_join(threads[i], NULL);
            cr_assert_eq(comm_exact_merge(&total, &sums[i]), COMM_OK);
        }
        lc_exact_source_t whole = array_of(sample.doubles[0], MOST - MOST % THREADS);
        expect(rounded(&total), oracle(&whole, 0), "merged");
    }
}

#define REFUSED(call, text) cr_assert((call) == COMM_ERR_ARGUMENT && strstr(comm_error(), text), "%s", comm_error())

Test(exact, bad_arguments_leave_the_sum_alone)
{
    const double x[4] = {1, 2, 3, 4};
    comm_exact_t sum = {0};
    comm_exact_add(&sum, 5);
    REFUSED(comm_exact_clear(NULL), "sum is NULL");
    REFUSED(comm_exact_add(NULL, 1), "comm_exact_add");
    REFUSED(comm_exact_add_float(NULL, 1), "sum is NULL");
    REFUSED(comm_exact_merge(&sum, NULL), "other is NULL");
    REFUSED(comm_exact_add_array(NULL, x, 4), "sum is NULL");
    REFUSED(comm_exact_add_norm2(&sum, NULL, 4), "x is NULL, but count is 4");
    REFUSED(comm_exact_add_dot(&sum, x, NULL, 4), "y is NULL");
    REFUSED(comm_exact_add_dot_imag(&sum, x, x, 3), "count is 3");
    REFUSED(comm_exact_add_array(&sum, x, (size_t)-1), "don't fit");
    REFUSED(comm_exact_add_strided(&sum, x, 4, PTRDIFF_MIN / 4), "don't fit");
    cr_assert_eq(comm_exact_add_dot(&sum, NULL, NULL, 0), COMM_OK);
    cr_assert_eq(comm_exact_double(&sum), 5);
    expect(rounded(NULL), not_a_number, "NULL");
}

/* comm_exact_double has a short cut for usual sums. Limbs at the edges of their range make ties and cancellations. */
Test(exact, the_short_cut_rounds_as_the_general_code_does)
{
    static const int64_t edges[] = {0, 0, 0, 1, -1, INT32_MIN, UINT32_MAX, -(int64_t)UINT32_MAX, INT64_C(1) << 61};
    uint64_t random = 5;
    for (int trial = 0; trial < 300000; trial++) {
        comm_exact_t sum = {.flags = LC_EXACT_ORDINARY};
        int width = 1 + random_below(&random, 6), begin = random_below(&random, COMM_EXACT_LIMBS - width);
        lc_exact_widen(&sum, begin, begin + width);
        for (int limb = begin; limb < begin + width; limb++) {
            int64_t few_bits = (int64_t)(random_below(&random, 15) - 7) * (INT64_C(1) << random_below(&random, 40));
            int64_t any = (int64_t)next_random(&random) >> (2 + random_below(&random, 62));
            int choice = random_below(&random, 3);
            sum.limbs[limb] = choice == 0 ? edges[random_below(&random, 9)] : choice == 1 ? few_bits : any;
        }
        int64_t digits[COMM_EXACT_LIMBS];
        uint64_t want = lc_exact_round_to_double(sum.limbs, begin, begin + width, sum.flags, digits);
        if (lc_double_bits(comm_exact_double(&sum)) != want)
            cr_assert_fail("trial %d: %a", trial, comm_exact_double(&sum));
    }
}
