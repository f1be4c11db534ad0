/* Exact sums of arrays with the 16-byte vectors that the compiler has for any CPU. */
#define LANES 2
#define TARGET
#if defined(__x86_64__)
#define IN_REGISTER "+x"
#elif defined(__aarch64__)
#define IN_REGISTER "+w"
#else
#define IN_REGISTER "+m"
#endif
#include "exact/vector_body.h"

static bool usable(void)
{
    return true;
}

const lc_exact_isa_t lc_exact_portable = {"portable", usable, add_terms};
