/* The program's own MPI calls, among QMP's. */
#include "cases.h"

#include <mpi.h>

#ifndef QMP_LATCOMM
QMP_status_t QMP_get_mpi_comm(QMP_comm_t comm, void **native);
#endif

static MPI_Comm native_of(QMP_comm_t comm)
{
    void *native = NULL, *hidden = NULL;
    OK(QMP_get_mpi_comm(comm, &native));
    OK(QMP_get_hidden_comm(comm, &hidden));
    CHECK(native && native == hidden);
    return *(MPI_Comm *)native;
}

CASE(mpi_communicators, ANY_QMP)
{
    QMP_comm_t part = NULL;
    OK(QMP_comm_split(first_default, node % 2, -node, &part));
    int rank = -1, size = 1;
    MPI_Comm_rank(native_of(part), &rank);
    MPI_Allreduce(MPI_IN_PLACE, &size, 1, MPI_INT, MPI_SUM, native_of(part));
    CHECK(rank == QMP_comm_get_node_number(part) && size == QMP_comm_get_number_of_nodes(part));
    OK(QMP_comm_free(part));
}

/* One end waits for two messages while the other sits in a barrier of MPI's. */
static void wait_across_a_barrier(size_t bytes, int waiter, bool from_qmp)
{
    QMP_mem_t *blocks[2];
    unsigned char *own[2], *data[2];
    QMP_msgmem_t memory[2];
    QMP_msghandle_t handles[2];
    for (int i = 0; i < 2; i++) {
        blocks[i] = from_qmp ? QMP_allocate_memory(bytes) : NULL;
        own[i] = patterned(bytes, node ? 99 : i);
        data[i] = from_qmp ? memcpy(QMP_get_memory_pointer(blocks[i]), own[i], bytes) : own[i];
        memory[i] = QMP_declare_msgmem(data[i], bytes);
        handles[i] = node ? QMP_declare_receive_from(memory[i], 0, 0) : QMP_declare_send_to(memory[i], 1, 0);
    }
    for (int round = 0; round < 2; round++) {
        if (node == 1 && waiter == 0) { /* before the sends, so that no start finds its message there */
            OK(QMP_start(handles[0]));
            OK(QMP_start(handles[1]));
        }
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < 2 && (node == 0 || (node == 1 && waiter == 1)); i++)
            OK(QMP_start(handles[i]));
        if (node == waiter)
            OK(QMP_wait_all(handles, 2));
        MPI_Barrier(MPI_COMM_WORLD);
        OK(QMP_wait_all(handles, 2));
        for (int i = 0; i < 2 && node == 1; i++) {
            CHECK(has_pattern(data[i], bytes, i));
            memset(data[i], 0, bytes);
        }
    }
    for (int i = 0; i < 2; i++) {
        QMP_free_msghandle(handles[i]);
        QMP_free_msgmem(memory[i]);
        if (from_qmp)
            QMP_free_memory(blocks[i]);
        free(own[i]);
    }
}

CASE(progress_during_mpi_calls, ANY_QMP)
{
    for (int waiter = 0; waiter < 2 && nodes > 1; waiter++)
        for (int from_qmp = 0; from_qmp < 2; from_qmp++) {
            wait_across_a_barrier(200000, waiter, from_qmp);
            wait_across_a_barrier(5 << 20, waiter, from_qmp);
        }
}

/* Together the sends are more than shared memory may hold, though the first alone stays there. The sender overwrites
 * each as soon as its wait returns. */
CASE(shared_sends_outrun_a_receiver_in_mpi, ANY_QMP)
{
    enum { COUNT = 5 };
    const size_t sizes[COUNT] = {5 << 20, 24 << 20, 24 << 20, 24 << 20, 100000};
    QMP_mem_t *blocks[COUNT];
    unsigned char *data[COUNT];
    QMP_msgmem_t memory[COUNT];
    QMP_msghandle_t handles[COUNT];
    int count = nodes > 1 && node < 2 ? COUNT : 0;
    for (int i = 0; i < count; i++) {
        size_t bytes = sizes[i];
        data[i] = patterned(bytes, node ? 99 : i);
        if (node == 0) {
            blocks[i] = QMP_allocate_memory(bytes);
            memcpy(QMP_get_memory_pointer(blocks[i]), data[i], bytes);
        }
        memory[i] = QMP_declare_msgmem(node ? data[i] : QMP_get_memory_pointer(blocks[i]), bytes);
        handles[i] = node ? QMP_declare_receive_from(memory[i], 0, 0) : QMP_declare_send_to(memory[i], 1, 0);
        if (node == 1)
            OK(QMP_start(handles[i]));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count && node == 0; i++) {
        OK(QMP_start(handles[i]));
        OK(QMP_wait(handles[i]));
        memset(QMP_get_memory_pointer(blocks[i]), 0, sizes[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count && node == 1; i++) {
        OK(QMP_wait(handles[i]));
        CHECK(has_pattern(data[i], sizes[i], i));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        QMP_free_msghandle(handles[i]);
        QMP_free_msgmem(memory[i]);
        if (node == 0)
            QMP_free_memory(blocks[i]);
        free(data[i]);
    }
}

/* Node 1 reaches QMP's barrier only once node 0's own MPI receive has moved, so that barrier must poll MPI. */
CASE(mpi_moves_during_qmp_waits, ANY_QMP)
{
    enum { BYTES = 1 << 20 };
    unsigned char *data = patterned(BYTES, node);
    MPI_Request request = MPI_REQUEST_NULL;
    if (node == 0 && nodes > 1)
        MPI_Irecv(data, BYTES, MPI_BYTE, 1, 0, native_of(first_default), &request);
    if (node == 1)
        MPI_Send(data, BYTES, MPI_BYTE, 0, 0, native_of(first_default));
    OK(QMP_comm_barrier(first_default));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(node || has_pattern(data, BYTES, nodes > 1));
    free(data);
}
