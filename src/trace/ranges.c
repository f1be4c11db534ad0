#include "trace/ranges.h"

#ifdef LC_NVTX
#include "comm.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>

/* A profiler sets this environment variable, which tells NVTX what library to load. */
bool lc_profiler_is_attached(void)
{
    return getenv("NVTX_INJECTION64_PATH") != NULL;
}

void lc_range_push(const char *verb, const char *name)
{
    char text[2 * COMM_MAX_NAME_BYTES];
    *stpncpy(stpcpy(text, verb), name, COMM_MAX_NAME_BYTES) = '\0';
    nvtxRangePushA(text);
}

void lc_range_pop(void)
{
    nvtxRangePop();
}
#else
bool lc_profiler_is_attached(void)
{
    return false;
}

void lc_range_push(const char *verb, const char *name)
{
    (void)verb;
    (void)name;
}

void lc_range_pop(void)
{
}
#endif
