#!/usr/bin/env bash
# Usage: mpi_awareness.sh COMPILER
# Builds the backend's question against headers that answer as various MPIs do, and checks what it concludes.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
touch "$work/mpi-ext.h"
cat >"$work/mpi.h" <<'END'
typedef int MPI_Comm, MPI_Count, MPI_Datatype, MPI_Request, MPI_Status;
enum { MPI_SUCCESS, MPI_BYTE, MPI_MAX_ERROR_STRING };
int MPI_Get_elements_x(const MPI_Status *status, MPI_Datatype type, MPI_Count *count);
int MPI_Error_string(int code, char *text, int *length);
#define MPIX_Query_cuda_support() SAYS
#define MPIX_GPU_query_support(kind, answer) (*(answer) = SAYS, MPI_SUCCESS)
END
printf '#include "backend_mpi_gpu.c"\nint main(void) { return !lc_mpi_is_gpu_aware(); }\n' >"$work/main.c"
compiler=$1

# expect yes|no FLAG...
expect() {
    local answer=no
    "$compiler" -I"$work" -I"$root/include" -I"$root/src" "${@:2}" -o "$work/ask" "$work/main.c"
    if "$work/ask"; then answer=yes; fi
    [[ $answer == "$1" ]] || { echo "FAILED: ${*:2} gave $answer" && exit 1; }
}

open_mpi=(-DOPEN_MPI -DMPIX_CUDA_AWARE_SUPPORT)
expect no "${open_mpi[@]}" -DOMPI_MAJOR_VERSION=4 -DSAYS=1
expect yes "${open_mpi[@]}" -DOMPI_MAJOR_VERSION=5 -DSAYS=1
expect no "${open_mpi[@]}" -DOMPI_MAJOR_VERSION=5 -DSAYS=0
expect yes -DMPIX_GPU_SUPPORT_CUDA=0 -DSAYS=1
expect no -DMPIX_GPU_SUPPORT_CUDA=0 -DSAYS=0
MPICH_GPU_SUPPORT_ENABLED='' expect no -DCRAY_MPICH_VERSION -DMPIX_GPU_SUPPORT_CUDA=0 -DSAYS=1
MPICH_GPU_SUPPORT_ENABLED=1 expect yes -DCRAY_MPICH_VERSION -DMPIX_GPU_SUPPORT_CUDA=0 -DSAYS=1
expect no
