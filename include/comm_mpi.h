/* Sharing communicators with an MPI program. For builds with COMM_BACKEND=mpi. comm/communicator.h has the rule for
 * MPI's thread levels.
 *
 * latcomm leaves the program's error handlers alone, with one exception. MPICH before 4.1, and an MPI derived from it,
 * reports a message that is too long for its receive to the handler of MPI_COMM_WORLD, which is normally fatal. So
 * while such a receive or a collective of MPI's is pending, latcomm sets that handler to MPI_ERRORS_RETURN just around
 * each of its calls that test MPI requests, and then restores it. Another thread's MPI error in that moment is returned
 * instead of handled, and a handler that it sets in that moment is lost. Halo plans never cause this. */
#ifndef COMM_MPI_H
#define COMM_MPI_H

#include "comm.h"

#include <mpi.h>

/* Collective over `native`, and over no other ranks. latcomm works on a duplicate, so its messages never meet the
 * program's own. End it with comm_finalize, which leaves MPI running. */
COMM_API int comm_mpi_adopt(MPI_Comm native, const comm_options_t *options, comm_t **comm);

/* Collective. A new MPI communicator with the ranks of `comm` in their order. The caller frees it. */
COMM_API int comm_mpi_export(comm_t *comm, MPI_Comm *native);

/* The vtable, for wrapping in a backend of one's own. */
COMM_API const comm_backend_t *comm_backend_mpi(void);

#endif
