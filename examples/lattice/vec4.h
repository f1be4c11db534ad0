/* Four doubles that are worked on together: a vector register on the host, plain numbers in a CUDA kernel. Every
 * operation rounds each of the four once, so all forms give the same bits. */
#ifndef LATTICE_VEC4_H
#define LATTICE_VEC4_H

#include "su3.h"

#if defined(__CUDACC__) || defined(LATTICE_SCALAR)

typedef struct {
    double v[4];
} vec4_t;

#ifdef __CUDA_ARCH__ /* with plain + and *, nvcc would emit fused multiply-adds, which round differently */
#define VEC4_SUM(a, b) __dadd_rn(a, b)
#define VEC4_PRODUCT(a, b) __dmul_rn(a, b)
#else
#define VEC4_SUM(a, b) ((a) + (b))
#define VEC4_PRODUCT(a, b) ((a) * (b))
#endif

SITE_FUNCTION vec4_t vec4_add(vec4_t a, vec4_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = VEC4_SUM(a.v[i], b.v[i]);
    return a;
}

SITE_FUNCTION vec4_t vec4_sub(vec4_t a, vec4_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = VEC4_SUM(a.v[i], -b.v[i]);
    return a;
}

SITE_FUNCTION vec4_t vec4_mul(vec4_t a, vec4_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = VEC4_PRODUCT(a.v[i], b.v[i]);
    return a;
}

#else

typedef struct {
    double v __attribute__((vector_size(32), aligned(8))); /* a ghost need not be aligned like a vector */
} __attribute__((packed, aligned(8))) vec4_t;

SITE_FUNCTION vec4_t vec4_add(vec4_t a, vec4_t b)
{
    return (vec4_t){a.v + b.v};
}

SITE_FUNCTION vec4_t vec4_sub(vec4_t a, vec4_t b)
{
    return (vec4_t){a.v - b.v};
}

SITE_FUNCTION vec4_t vec4_mul(vec4_t a, vec4_t b)
{
    return (vec4_t){a.v * b.v};
}

#endif

SITE_FUNCTION vec4_t vec4_of(double a, double b, double c, double d)
{
    vec4_t vector = {{a, b, c, d}};
    return vector;
}

SITE_FUNCTION vec4_t vec4_scale(double factor, vec4_t a)
{
    return vec4_mul(vec4_of(factor, factor, factor, factor), a);
}

/* Marks a static function to be compiled both with and without AVX2. The version is chosen when the program loads. AVX2
 * alone has no fused multiply-add, so both give the same bits. The macro is empty under the sanitizers, whose run time
 * isn't ready when that choice is made. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(LATTICE_SCALAR) && !defined(LATTICE_SANITIZED)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

#endif
