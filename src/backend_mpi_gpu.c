/* Finds out whether the running MPI accepts device pointers. Each implementation must be asked in its own way, and not
 * every answer can be trusted. */
#include "backend_mpi.h"

#include <stdlib.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

bool lc_mpi_is_gpu_aware(void)
{
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
    /* Before version 5, Open MPI tells only how it was built, and not what the transports in use can do. */
    return OMPI_MAJOR_VERSION >= 5 && MPIX_Query_cuda_support();
#elif defined(CRAY_MPICH_VERSION)
    const char *enabled = getenv("MPICH_GPU_SUPPORT_ENABLED");
    return enabled && strtol(enabled, NULL, 10) == 1;
#elif defined(MPIX_GPU_SUPPORT_CUDA)
    int supported = 0;
    return MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported) == MPI_SUCCESS && supported;
#else
    return false;
#endif
}
