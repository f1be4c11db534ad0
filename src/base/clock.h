/* Nanoseconds on the monotonic clock. */
#ifndef LC_CLOCK_H
#define LC_CLOCK_H

#include <stdint.h>
#include <time.h>

#define LC_MICROSECOND ((uint64_t)1000)
#define LC_MILLISECOND ((uint64_t)1000000)
#define LC_SECOND ((uint64_t)1000000000)

static inline uint64_t lc_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * LC_SECOND + (uint64_t)now.tv_nsec;
}

#endif
