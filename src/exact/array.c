/* The calls that add arrays: they check arguments, choose the instruction set, and set the floating-point mode. */
#include "exact/adder.h"
#include "exact/limbs.h"

#include <fenv.h>

const lc_exact_isa_t *const lc_exact_isas[] = {
#ifdef __x86_64__
    &lc_exact_avx512, &lc_exact_avx2,
#endif
    &lc_exact_portable, NULL};

/* Adding arrays needs the default floating-point mode. But a program linked with -ffast-math flushes subnormals, and
 * any program may change the rounding or unmask traps. Writing the control register is slow, so it is written only if
 * it differs from the default. */
#if defined(__x86_64__) || defined(__aarch64__)
#ifdef __x86_64__
typedef uint32_t control_t;
enum { DEFAULT_CONTROL = 0x1f80, STATUS_BITS = 0x3f };
#define READ_CONTROL(control) __asm__ volatile("stmxcsr %0" : "=m"(control))
#define WRITE_CONTROL(control) __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory")
#else
typedef uint64_t control_t;
enum { DEFAULT_CONTROL = 0, STATUS_BITS = 0 };
#define READ_CONTROL(control) __asm__ volatile("mrs %0, fpcr" : "=r"(control))
#define WRITE_CONTROL(control) __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory")
#endif

void lc_exact_add_source(const lc_exact_isa_t *isa, comm_exact_t *sum, const lc_exact_source_t *source)
{
    control_t callers = 0;
    READ_CONTROL(callers);
    control_t ours = DEFAULT_CONTROL | (callers & STATUS_BITS);
    if (callers != ours)
        WRITE_CONTROL(ours);
    isa->add(sum, source);
    if (callers != ours)
        WRITE_CONTROL(callers);
}
#else
void lc_exact_add_source(const lc_exact_isa_t *isa, comm_exact_t *sum, const lc_exact_source_t *source)
{
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    isa->add(sum, source);
    fesetenv(&callers);
}
#endif

static const lc_exact_isa_t *fastest_isa(void)
{
    const lc_exact_isa_t *const *isa = lc_exact_isas;
    while (isa[1] && !(*isa)->usable())
        isa++;
    return *isa;
}

const char *comm_exact_path(void)
{
    return fastest_isa()->name;
}

int lc_exact_check_source(const comm_t *comm, const char *call, const lc_exact_source_t *source)
{
    if (!source->x || !source->y)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%s is NULL, but count is %zu", source->x ? "y" : "x",
                       source->count);
    if (source->form == LC_EXACT_DOT_IMAG && source->count % 2 != 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "count is %zu, but complex numbers make an even number of reals",
                       source->count);
    ptrdiff_t reach = 0;
    if (source->count > PTRDIFF_MAX || __builtin_mul_overflow(source->count - 1, source->stride, &reach) ||
        __builtin_mul_overflow(reach, source->is_float ? sizeof(float) : sizeof(double), &reach))
        return lc_fail(comm, COMM_ERR_ARGUMENT, call, "%zu elements at stride %td don't fit in memory", source->count,
                       source->stride);
    return COMM_OK;
}

static int add(const char *call, comm_exact_t *sum, lc_exact_source_t source)
{
    COMM_TRY(lc_exact_check(NULL, call, "sum", sum));
    if (source.count == 0)
        return COMM_OK;
    COMM_TRY(lc_exact_check_source(NULL, call, &source));
    if (source.form == LC_EXACT_STRIDED && source.stride == 1)
        source.form = LC_EXACT_ARRAY;
    if (lc_exact_on_device(&source))
        return lc_exact_add_on_device(call, sum, &source);
    lc_exact_add_source(fastest_isa(), sum, &source);
    return COMM_OK;
}

int comm_exact_add_array(comm_exact_t *sum, const double *x, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_ARRAY, false, x, x, count, 1});
}

int comm_exact_add_array_float(comm_exact_t *sum, const float *x, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_ARRAY, true, x, x, count, 1});
}

int comm_exact_add_strided(comm_exact_t *sum, const double *x, size_t count, ptrdiff_t stride)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_STRIDED, false, x, x, count, stride});
}

int comm_exact_add_strided_float(comm_exact_t *sum, const float *x, size_t count, ptrdiff_t stride)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_STRIDED, true, x, x, count, stride});
}

int comm_exact_add_dot(comm_exact_t *sum, const double *x, const double *y, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT, false, x, y, count, 1});
}

int comm_exact_add_dot_float(comm_exact_t *sum, const float *x, const float *y, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT, true, x, y, count, 1});
}

int comm_exact_add_dot_imag(comm_exact_t *sum, const double *x, const double *y, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT_IMAG, false, x, y, count, 1});
}

int comm_exact_add_dot_imag_float(comm_exact_t *sum, const float *x, const float *y, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT_IMAG, true, x, y, count, 1});
}

int comm_exact_add_norm2(comm_exact_t *sum, const double *x, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT, false, x, x, count, 1});
}

int comm_exact_add_norm2_float(comm_exact_t *sum, const float *x, size_t count)
{
    return add(__func__, sum, (lc_exact_source_t){LC_EXACT_DOT, true, x, x, count, 1});
}
