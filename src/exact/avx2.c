/* Exact sums of arrays with AVX2. */
#include "exact/vector.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 4
#define TARGET __attribute__((target("avx2")))
#define IN_REGISTER "+x"
#define MAX_WORDS(a, b) _mm256_max_epi32((__m256i)(a), (__m256i)(b))
#define MIN_WORDS(a, b) _mm256_min_epi32((__m256i)(a), (__m256i)(b))
#include "exact/vector_body.h"

static bool usable(void)
{
    return __builtin_cpu_supports("avx2");
}

const lc_exact_isa_t lc_exact_avx2 = {"avx2", usable, add_terms};
#endif
