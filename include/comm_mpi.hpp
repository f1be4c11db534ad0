/* Sharing communicators with an MPI program, in C++. For builds with COMM_BACKEND=mpi. */
#ifndef COMM_MPI_HPP
#define COMM_MPI_HPP

/* MPI-2's C++ bindings would need a library that latcomm's targets don't link. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif

#include "comm.hpp"
#include "comm_mpi.h"

namespace latcomm
{

/* Collective over `native`. Returns a communicator of the same ranks, as comm_mpi_adopt does. It works on a duplicate
 * of `native`, and leaves MPI running when it ends. */
inline communicator mpi_adopt(MPI_Comm native, comm_options_t given = {})
{
    comm_t *made = nullptr;
    check(comm_mpi_adopt(native, detail::stamp(given), &made));
    return communicator::own(made);
}

/* Collective. Returns a new MPI communicator with the ranks of `comm`. The caller frees it. */
inline MPI_Comm mpi_export(const communicator &comm)
{
    MPI_Comm native = MPI_COMM_NULL;
    check(comm_mpi_export(comm.get(), &native));
    return native;
}

} // namespace latcomm

#endif
