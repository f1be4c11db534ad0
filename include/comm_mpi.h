/* Sharing communicators with an MPI program. For builds with COMM_BACKEND=mpi. comm/communicator.h has the rule for
 * MPI's thread levels.
 *
 * latcomm leaves the program's error handlers alone, with one exception. MPICH before 4.1, and an MPI derived from it,
 * reports a message that is too long for its receive to the handler of MPI_COMM_WORLD, which is normally fatal. So
 * while such a receive or a collective of MPI's is pending, latcomm sets that handler to MPI_ERRORS_RETURN just around
 * each of its calls that test MPI requests, and then restores it. Another thread's MPI error in that moment is returned
 * instead of handled, and a handler that another thread sets in that moment is lost. Halo plans never cause this. */
#ifndef COMM_MPI_H
#define COMM_MPI_H

#include "comm.h"

#include <mpi.h>

/* Makes a latcomm communicator of the ranks of `native`. The call is collective over those ranks, and no others.
 * latcomm works on a duplicate of `native`, so its messages never meet the program's own. End the result with
 * comm_finalize, which leaves MPI running. */
COMM_API int comm_mpi_adopt(MPI_Comm native, const comm_options_t *options, comm_t **comm);

/* Collective. Makes a new MPI communicator with the ranks of `comm` in their order. The caller frees it. */
COMM_API int comm_mpi_export(comm_t *comm, MPI_Comm *native);

/* Returns the MPI backend's vtable (see comm_backend.h), for wrapping in a backend of one's own. */
COMM_API const comm_backend_t *comm_backend_mpi(void);

#endif
