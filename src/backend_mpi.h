/* Shared by the files of the MPI backend. */
#ifndef LC_BACKEND_MPI_H
#define LC_BACKEND_MPI_H

#include "comm_backend.h"
#include "comm_mpi.h"

static inline int checked(int code, const char *function)
{
    if (code == MPI_SUCCESS)
        return COMM_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    return comm_fail(COMM_ERR_BACKEND, "%s failed: %s", function, text);
}

#define CHECKED(function, ...) checked(function(__VA_ARGS__), #function)

int lc_mpi_start_collective(const comm_backend_collective_t *what, MPI_Comm comm, MPI_Request *request);

#endif
