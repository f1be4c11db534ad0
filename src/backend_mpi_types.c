/* MPI datatypes for messages that an int count of MPI_BYTE can't describe: very long ones, strided ones and guarded
 * receives. */
#include "backend_mpi.h"

enum { PIECE_BYTES = 1 << 30 };

int lc_mpi_long_type(size_t bytes, MPI_Datatype *type)
{
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_BYTE};
    int counts[2] = {(int)(bytes / PIECE_BYTES), (int)(bytes % PIECE_BYTES)};
    MPI_Aint offsets[2] = {0, (MPI_Aint)(bytes - bytes % PIECE_BYTES)};
    COMM_TRY(CHECKED(MPI_Type_contiguous, PIECE_BYTES, MPI_BYTE, &parts[0]));
    int status = CHECKED(MPI_Type_create_struct, 2, counts, offsets, parts, type);
    MPI_Type_free(&parts[0]);
    return status == COMM_OK ? CHECKED(MPI_Type_commit, type) : status;
}

int lc_mpi_vector_fit(lc_mpi_vector_t *vector, const comm_buffer_t *buffer)
{
    const comm_buffer_t *shape = &vector->shape;
    if (shape->count == buffer->count && shape->block == buffer->block && shape->stride == buffer->stride)
        return COMM_OK;
    lc_mpi_vector_free(vector);
    COMM_TRY(CHECKED(MPI_Type_create_hvector, (int)buffer->count, (int)buffer->block, buffer->stride, MPI_BYTE,
                     &vector->type));
    vector->shape = *buffer;
    int status = CHECKED(MPI_Type_commit, &vector->type);
    if (status != COMM_OK)
        lc_mpi_vector_free(vector);
    return status;
}

void lc_mpi_vector_free(lc_mpi_vector_t *vector)
{
    if (vector->shape.count)
        MPI_Type_free(&vector->type);
    vector->shape.count = 0;
}

int lc_mpi_guard_fit(lc_mpi_guard_t *guard, void *data, size_t bytes, MPI_Datatype type, int count)
{
    if (guard->is_made && guard->data == data && guard->bytes == bytes)
        return COMM_OK;
    lc_mpi_guard_free(guard);
    MPI_Aint places[3] = {(MPI_Aint)data, (MPI_Aint)&guard->spill[0], (MPI_Aint)&guard->spill[2]};
    int counts[3] = {count, 1, 1};
    MPI_Datatype types[3] = {type, MPI_BYTE, MPI_BYTE};
    COMM_TRY(CHECKED(MPI_Type_create_struct, 3, counts, places, types, &guard->type));
    guard->is_made = true;
    guard->data = data;
    guard->bytes = bytes;
    int status = CHECKED(MPI_Type_commit, &guard->type);
    if (status != COMM_OK)
        lc_mpi_guard_free(guard);
    return status;
}

void lc_mpi_guard_free(lc_mpi_guard_t *guard)
{
    if (guard->is_made)
        MPI_Type_free(&guard->type);
    guard->is_made = false;
}
