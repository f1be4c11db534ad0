/* SU(3) matrices. Each formula fixes its order of operations, so a result depends on the operands alone. */
#ifndef LATTICE_SU3_H
#define LATTICE_SU3_H

#include <math.h>

enum { NDIM = 4, TIME = 3, COLORS = 3 };

#ifdef __CUDACC__
#define SITE_FUNCTION static __host__ __device__ __forceinline__
#elif defined(LATTICE_SANITIZED) /* forced inlining makes sanitized builds several times slower to compile */
#define SITE_FUNCTION static inline
#else
#define SITE_FUNCTION static inline __attribute__((always_inline))
#endif

typedef struct {
    double re, im;
} complex_t;

typedef struct {
    complex_t e[COLORS][COLORS];
} su3_t;

/* The links that leave a site, in the order x, y, z, t. */
typedef struct {
    su3_t link[NDIM];
} site_links_t;

SITE_FUNCTION complex_t complex_of(double re, double im)
{
    complex_t z = {re, im};
    return z;
}

SITE_FUNCTION complex_t complex_conj(complex_t a)
{
    return complex_of(a.re, -a.im);
}

SITE_FUNCTION complex_t complex_add(complex_t a, complex_t b)
{
    return complex_of(a.re + b.re, a.im + b.im);
}

SITE_FUNCTION complex_t complex_sub(complex_t a, complex_t b)
{
    return complex_of(a.re - b.re, a.im - b.im);
}

SITE_FUNCTION complex_t complex_mul(complex_t a, complex_t b)
{
    return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

SITE_FUNCTION complex_t complex_scale(double factor, complex_t a)
{
    return complex_of(factor * a.re, factor * a.im);
}

/* Re(a conj(b)) */
SITE_FUNCTION double complex_dot(complex_t a, complex_t b)
{
    return a.re * b.re + a.im * b.im;
}

SITE_FUNCTION su3_t su3_unit(void)
{
    su3_t unit = {{{{1, 0}, {0, 0}, {0, 0}}, {{0, 0}, {1, 0}, {0, 0}}, {{0, 0}, {0, 0}, {1, 0}}}};
    return unit;
}

SITE_FUNCTION su3_t su3_adjoint(const su3_t *a)
{
    su3_t adjoint;
    for (int i = 0; i < COLORS; i++)
        for (int j = 0; j < COLORS; j++)
            adjoint.e[i][j] = complex_conj(a->e[j][i]);
    return adjoint;
}

SITE_FUNCTION complex_t su3_mul_entry(const su3_t *a, const su3_t *b, int i, int j)
{
    complex_t sum = complex_add(complex_mul(a->e[i][0], b->e[0][j]), complex_mul(a->e[i][1], b->e[1][j]));
    return complex_add(sum, complex_mul(a->e[i][2], b->e[2][j]));
}

SITE_FUNCTION su3_t su3_mul(const su3_t *a, const su3_t *b)
{
    su3_t product;
    for (int i = 0; i < COLORS; i++)
        for (int j = 0; j < COLORS; j++)
            product.e[i][j] = su3_mul_entry(a, b, i, j);
    return product;
}

SITE_FUNCTION void su3_accumulate(su3_t *sum, const su3_t *term)
{
    for (int i = 0; i < COLORS; i++)
        for (int j = 0; j < COLORS; j++)
            sum->e[i][j] = complex_add(sum->e[i][j], term->e[i][j]);
}

SITE_FUNCTION void su3_negate(su3_t *a)
{
    for (int i = 0; i < COLORS; i++)
        for (int j = 0; j < COLORS; j++)
            a->e[i][j] = complex_scale(-1, a->e[i][j]);
}

SITE_FUNCTION double su3_real_trace(const su3_t *a)
{
    return a->e[0][0].re + a->e[1][1].re + a->e[2][2].re;
}

/* Re tr(a b†) */
SITE_FUNCTION double su3_dot(const su3_t *a, const su3_t *b)
{
    double sum = 0;
    for (int i = 0; i < COLORS; i++)
        for (int j = 0; j < COLORS; j++)
            sum += complex_dot(a->e[i][j], b->e[i][j]);
    return sum;
}

/* The third row is the conjugate of the cross product of the first two. */
SITE_FUNCTION void su3_complete_third_row(su3_t *u)
{
    for (int j = 0; j < COLORS; j++) {
        int k = (j + 1) % COLORS, l = (j + 2) % COLORS;
        u->e[2][j] =
            complex_conj(complex_sub(complex_mul(u->e[0][k], u->e[1][l]), complex_mul(u->e[0][l], u->e[1][k])));
    }
}

SITE_FUNCTION void su3_normalize_row(complex_t *row)
{
    double length = sqrt(complex_dot(row[0], row[0]) + complex_dot(row[1], row[1]) + complex_dot(row[2], row[2]));
    for (int j = 0; j < COLORS; j++)
        row[j] = complex_scale(1 / length, row[j]);
}

/* Makes an SU(3) matrix out of the first two rows, by Gram-Schmidt. */
SITE_FUNCTION void su3_unitarize(su3_t *u)
{
    su3_normalize_row(u->e[0]);
    complex_t overlap = {0, 0};
    for (int j = 0; j < COLORS; j++)
        overlap = complex_add(overlap, complex_mul(complex_conj(u->e[0][j]), u->e[1][j]));
    for (int j = 0; j < COLORS; j++)
        u->e[1][j] = complex_sub(u->e[1][j], complex_mul(overlap, u->e[0][j]));
    su3_normalize_row(u->e[1]);
    su3_complete_third_row(u);
}

#endif
