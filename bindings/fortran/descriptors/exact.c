/* Exact sums. A section is added one contiguous run at a time, so any section works without a copy. */
#include "binding.h"

typedef enum { TERMS, NORM2, DOT, DOT_IMAG } operation_t;

static int add_run(comm_exact_t *sum, operation_t operation, bool is_float, const void *x, const void *y, size_t bytes)
{
    size_t count = bytes / (is_float ? sizeof(float) : sizeof(double));
    switch (operation) {
    case TERMS:
        return is_float ? comm_exact_add_array_float(sum, x, count) : comm_exact_add_array(sum, x, count);
    case NORM2:
        return is_float ? comm_exact_add_norm2_float(sum, x, count) : comm_exact_add_norm2(sum, x, count);
    case DOT:
        return is_float ? comm_exact_add_dot_float(sum, x, y, count) : comm_exact_add_dot(sum, x, y, count);
    default:
        return is_float ? comm_exact_add_dot_imag_float(sum, x, y, count) : comm_exact_add_dot_imag(sum, x, y, count);
    }
}

/* x and y have one shape, and aren't empty. */
static int add_section(comm_exact_t *sum, operation_t operation, bool is_float, const CFI_cdesc_t *x,
                       const CFI_cdesc_t *y)
{
    ptrdiff_t run = (ptrdiff_t)x->elem_len, at[CFI_MAX_RANK] = {0};
    int outer = 0;
    while (outer < x->rank && (x->dim[outer].extent == 1 || (x->dim[outer].sm == run && y->dim[outer].sm == run)))
        run *= x->dim[outer++].extent;
    for (int d = 0; d < x->rank;) {
        const char *x_run = x->base_addr, *y_run = y->base_addr;
        for (d = outer; d < x->rank; d++) {
            x_run += at[d] * x->dim[d].sm;
            y_run += at[d] * y->dim[d].sm;
        }
        COMM_TRY(add_run(sum, operation, is_float, x_run, y_run, (size_t)run));
        for (d = outer; d < x->rank && ++at[d] == x->dim[d].extent; d++)
            at[d] = 0;
    }
    return COMM_OK;
}

static bool have_one_shape(const CFI_cdesc_t *x, const CFI_cdesc_t *y)
{
    for (int d = 0; d < x->rank && x->rank == y->rank; d++)
        if (x->dim[d].extent != y->dim[d].extent)
            return false;
    return x->rank == y->rank;
}

static int add(const char *call, operation_t operation, comm_exact_t *sum, const CFI_cdesc_t *x, const CFI_cdesc_t *y)
{
    lc_array_t left = lc_fortran_array(x), right = x == y ? left : lc_fortran_array(y);
    bool is_real = left.type == COMM_FLOAT || left.type == COMM_DOUBLE;
    bool is_complex = left.type == COMM_COMPLEX_FLOAT || left.type == COMM_COMPLEX_DOUBLE;
    bool is_float = left.type == COMM_FLOAT || left.type == COMM_COMPLEX_FLOAT;
    if (!(is_real && operation != DOT_IMAG) && !(is_complex && operation != TERMS))
        return lc_fortran_refuse(NULL, call, "x must be %s, in single or double precision",
                                 operation == TERMS      ? "real"
                                 : operation == DOT_IMAG ? "complex"
                                                         : "real or complex");
    if (right.type != left.type)
        return lc_fortran_refuse(NULL, call, "x and y differ in type or kind");
    if (left.form == LC_ASSUMED_SIZE)
        return lc_fortran_check_blocks(NULL, call, "x", &left);
    if (right.form == LC_ASSUMED_SIZE)
        return lc_fortran_check_blocks(NULL, call, "y", &right);
    if (!left.buffer.block && !right.buffer.block)
        return COMM_OK;
    if (!left.buffer.block || !right.buffer.block || !have_one_shape(x, y))
        return lc_fortran_refuse(NULL, call, "x and y differ in shape");
    if (left.form != LC_SCALAR)
        return add_section(sum, operation, is_float, x, y);
    if (operation == TERMS)
        return is_float ? comm_exact_add_float(sum, *(float *)x->base_addr)
                        : comm_exact_add(sum, *(double *)x->base_addr);
    return add_run(sum, operation, is_float, x->base_addr, y->base_addr, x->elem_len);
}

void lc_fortran_exact_add(comm_exact_t *sum, CFI_cdesc_t *x, int *ierr)
{
    lc_fortran_finish(add("comm_exact_add", TERMS, sum, x, x), ierr);
}

void lc_fortran_exact_add_norm2(comm_exact_t *sum, CFI_cdesc_t *x, int *ierr)
{
    lc_fortran_finish(add("comm_exact_add_norm2", NORM2, sum, x, x), ierr);
}

void lc_fortran_exact_add_dot(comm_exact_t *sum, CFI_cdesc_t *x, CFI_cdesc_t *y, int *ierr)
{
    lc_fortran_finish(add("comm_exact_add_dot", DOT, sum, x, y), ierr);
}

void lc_fortran_exact_add_dot_imag(comm_exact_t *sum, CFI_cdesc_t *x, CFI_cdesc_t *y, int *ierr)
{
    lc_fortran_finish(add("comm_exact_add_dot_imag", DOT_IMAG, sum, x, y), ierr);
}

void lc_fortran_exact_allreduce(comm_t **comm, CFI_cdesc_t *sums, int *ierr)
{
    lc_array_t array = lc_fortran_array(sums);
    int status = lc_fortran_check_contiguous(*comm, "comm_exact_allreduce", "sums", &array);
    if (status == COMM_OK)
        status = comm_exact_allreduce(*comm, array.buffer.base, array.buffer.block / sizeof(comm_exact_t));
    lc_fortran_finish(status, ierr);
}

void lc_fortran_declare_exact_allreduce(comm_t **comm, CFI_cdesc_t *sums, lc_request_handle_t *request, int *ierr)
{
    lc_array_t array = lc_fortran_array(sums);
    lc_refusal_t refusal =
        lc_fortran_keep(lc_fortran_check_contiguous(*comm, "comm_declare_exact_allreduce", "sums", &array));
    *request = (lc_request_handle_t){0};
    int status = comm_declare_exact_allreduce(*comm, array.buffer.base, array.buffer.block / sizeof(comm_exact_t),
                                              refusal.status == COMM_OK ? &request->ptr : NULL);
    lc_fortran_finish_kept(&refusal, status, ierr);
}
