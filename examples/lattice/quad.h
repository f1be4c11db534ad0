/* Four doubles that are worked on together: a vector register on the host, plain numbers in a CUDA kernel. Every
 * operation rounds each of the four once, so all forms give the same bits. */
#ifndef LATTICE_QUAD_H
#define LATTICE_QUAD_H

#include "su3.h"

#if defined(__CUDACC__) || defined(LATTICE_SCALAR)

typedef struct {
    double v[4];
} quad_t;

#ifdef __CUDA_ARCH__ /* nvcc would fuse the operators */
#define QUAD_SUM(a, b) __dadd_rn(a, b)
#define QUAD_PRODUCT(a, b) __dmul_rn(a, b)
#else
#define QUAD_SUM(a, b) ((a) + (b))
#define QUAD_PRODUCT(a, b) ((a) * (b))
#endif

SITE_FUNCTION quad_t quad_add(quad_t a, quad_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = QUAD_SUM(a.v[i], b.v[i]);
    return a;
}

SITE_FUNCTION quad_t quad_sub(quad_t a, quad_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = QUAD_SUM(a.v[i], -b.v[i]);
    return a;
}

SITE_FUNCTION quad_t quad_mul(quad_t a, quad_t b)
{
    for (int i = 0; i < 4; i++)
        a.v[i] = QUAD_PRODUCT(a.v[i], b.v[i]);
    return a;
}

#else

typedef struct {
    double v __attribute__((vector_size(32), aligned(8))); /* a ghost need not be aligned like a vector */
} __attribute__((packed, aligned(8))) quad_t;

SITE_FUNCTION quad_t quad_add(quad_t a, quad_t b)
{
    return (quad_t){a.v + b.v};
}

SITE_FUNCTION quad_t quad_sub(quad_t a, quad_t b)
{
    return (quad_t){a.v - b.v};
}

SITE_FUNCTION quad_t quad_mul(quad_t a, quad_t b)
{
    return (quad_t){a.v * b.v};
}

#endif

SITE_FUNCTION quad_t quad_of(double a, double b, double c, double d)
{
    quad_t quad = {{a, b, c, d}};
    return quad;
}

SITE_FUNCTION quad_t quad_scale(double factor, quad_t a)
{
    return quad_mul(quad_of(factor, factor, factor, factor), a);
}

/* Marks a static function to be compiled for AVX2 as well, and chosen when the program loads. AVX2 alone has no fused
 * multiply-add. The sanitizers' run time is not ready that early. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(LATTICE_SCALAR) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#ifdef __has_feature
#if __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer)
#undef VECTORIZED
#endif
#endif
#endif
#ifndef VECTORIZED
#define VECTORIZED
#endif

#endif
