/* Sharing communicators with an MPI program. For builds with COMM_BACKEND=mpi. */
#ifndef COMM_MPI_H
#define COMM_MPI_H

#include "comm.h"

#include <mpi.h>

/* Collective over `native`, and over no other ranks. latcomm works on a duplicate, so its traffic never meets the
 * host's. End it with comm_finalize, which leaves MPI running. */
COMM_API int comm_mpi_adopt(MPI_Comm native, const comm_options_t *options, comm_t **comm);

/* Collective. A new MPI communicator with the ranks of `comm` in their order. The caller frees it. */
COMM_API int comm_mpi_export(comm_t *comm, MPI_Comm *native);

/* The vtable, for wrapping in a backend of one's own. */
COMM_API const comm_backend_t *comm_backend_mpi(void);

#endif
