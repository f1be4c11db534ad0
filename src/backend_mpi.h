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

/* True only where the running MPI is known to take device pointers. Any other would read them as host memory. */
bool lc_mpi_is_gpu_aware(void);

/* Counts are ints, so a longer message is one element of this type. The caller frees it. */
int lc_mpi_long_type(size_t bytes, MPI_Datatype *type);

/* The datatype of a strided buffer, kept for as long as its shape stays. Starts as zeros. */
typedef struct {
    MPI_Datatype type; /* exists unless shape.count is 0 */
    comm_buffer_t shape;
} lc_mpi_vector_t;

int lc_mpi_vector_fit(lc_mpi_vector_t *vector, const comm_buffer_t *buffer);
void lc_mpi_vector_free(lc_mpi_vector_t *vector);

int lc_mpi_start_collective(const comm_backend_collective_t *what, MPI_Comm comm, MPI_Request *request);

#endif
