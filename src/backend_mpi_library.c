/* Finding out which MPI implementation is running, and which of its known faults it has. */
#include "backend_mpi.h"

#include <dlfcn.h>
#include <string.h>

/* MPICH and Open MPI represent handles differently. If latcomm was built with one and runs with the other, the first
 * MPI call that takes a handle would crash. */
int lc_mpi_check_library(void)
{
    char version[16384] = ""; /* longer than MPI_MAX_LIBRARY_VERSION_STRING in both MPICH and Open MPI */
    int length = 0;
    MPI_Get_library_version(version, &length);
#ifdef OPEN_MPI
    const char *built = "Open MPI";
    bool is_other = strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI");
#else
    const char *built = "MPICH or an MPI derived from it";
    bool is_other = strncmp(version, "Open MPI", strlen("Open MPI")) == 0;
#endif
    if (!is_other)
        return COMM_OK;
    return comm_fail(COMM_ERR_BACKEND,
                     "latcomm was built with %s, but this process has loaded %.*s; build it with the MPI that the rest "
                     "of the program uses",
                     built, (int)strcspn(version, ",\n"), version);
}

#ifdef OPEN_MPI
/* Mirrors the first members of Open MPI's internal mca_base_component_t, which are the same in versions 2 to 5. */
typedef struct {
    int mca_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
} component_t;

/* Open MPI's point-to-point layer ob1 writes past a receive that is too short, over shared memory and over TCP. Its UCX
 * layer doesn't, and guarding the receives there (see lc_mpi_guard_t) would stop UCX from receiving without a copy. No
 * public call tells which layer was selected. So this reads an internal symbol, and assumes that any layer that it
 * doesn't recognise as UCX may overrun. */
bool lc_mpi_may_overrun(void)
{
    const component_t *selected = dlsym(RTLD_DEFAULT, "mca_pml_base_selected_component");
    return !selected || strcmp(selected->framework, "pml") != 0 || strcmp(selected->name, "ucx") != 0;
}
#else
bool lc_mpi_may_overrun(void)
{
    return false;
}
#endif
