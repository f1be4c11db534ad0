/* Exact sums of arrays with AVX-512. */
#include "exact/vector.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx512f")))
#define IN_REGISTER "+v"
#define MAX_WORDS(a, b) _mm512_max_epi32((__m512i)(a), (__m512i)(b))
#define MIN_WORDS(a, b) _mm512_min_epi32((__m512i)(a), (__m512i)(b))
#include "exact/vector_body.h"

static bool usable(void)
{
    return __builtin_cpu_supports("avx512f");
}

const lc_exact_isa_t lc_exact_avx512 = {"avx512", usable, add_terms};
#endif
