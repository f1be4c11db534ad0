/* Starts the MPI backend's collectives. They are nonblocking, so that latcomm's other traffic advances during the wait.
 */
#include "backend_mpi.h"

static MPI_Datatype integer_type(const comm_backend_collective_t *what)
{
    MPI_Datatype types[2][4] = {{MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T},
                                {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T}};
    /* Only comparisons depend on the sign. Other operators get unsigned types, whose overflow is defined. */
    bool compares = what->op == COMM_BACKEND_MIN || what->op == COMM_BACKEND_MAX;
    return types[what->integer_signed && compares][__builtin_ctz((unsigned)what->integer_bytes)];
}

int lc_mpi_start_collective(const comm_backend_collective_t *what, MPI_Comm comm, MPI_Request *request)
{
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR};
    const void *send_or_in_place = what->send ? what->send : MPI_IN_PLACE;
    switch (what->kind) {
    case COMM_BACKEND_BARRIER:
        return CHECKED(MPI_Ibarrier, comm, request);
    case COMM_BACKEND_BROADCAST:
        return CHECKED(MPI_Ibcast, what->recv, what->bytes, MPI_BYTE, what->root, comm, request);
    case COMM_BACKEND_GATHER:
        return CHECKED(MPI_Igatherv, what->send, what->bytes, MPI_BYTE, what->recv, what->recv_bytes,
                       what->recv_offsets, MPI_BYTE, what->root, comm, request);
    case COMM_BACKEND_SCATTER:
        return CHECKED(MPI_Iscatterv, what->send, what->send_bytes, what->send_offsets, MPI_BYTE, what->recv,
                       what->bytes, MPI_BYTE, what->root, comm, request);
    case COMM_BACKEND_ALLGATHER:
        return CHECKED(MPI_Iallgatherv, send_or_in_place, what->bytes, MPI_BYTE, what->recv, what->recv_bytes,
                       what->recv_offsets, MPI_BYTE, comm, request);
    case COMM_BACKEND_ALLTOALL:
        return CHECKED(MPI_Ialltoallv, what->send, what->send_bytes, what->send_offsets, MPI_BYTE, what->recv,
                       what->recv_bytes, what->recv_offsets, MPI_BYTE, comm, request);
    case COMM_BACKEND_REDUCE:
        return CHECKED(MPI_Ireduce, what->send, what->recv, what->bytes / what->integer_bytes, integer_type(what),
                       ops[what->op], what->root, comm, request);
    default:
        return CHECKED(MPI_Iallreduce, send_or_in_place, what->recv, what->bytes / what->integer_bytes,
                       integer_type(what), ops[what->op], comm, request);
    }
}
