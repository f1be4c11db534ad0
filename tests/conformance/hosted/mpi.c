#include "native.h"

#include "comm_mpi.h"
#include "traffic.h"

void native_init(int *argc, char ***argv)
{
    MPI_Init(argc, argv);
}

void native_finalize(void)
{
    MPI_Finalize();
}

bool native_is_running(void)
{
    int started;
    int ended;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

int native_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int native_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

void native_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

const struct native_traits native_traits = {.has_tags = true};

int native_adopt_all(const comm_options_t *options, comm_t **comm)
{
    return comm_mpi_adopt(MPI_COMM_WORLD, options, comm);
}

int native_adopt_from(int first, comm_t **comm)
{
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, native_rank() >= first, 0, &part);
    *comm = NULL;
    int status = native_rank() >= first ? comm_mpi_adopt(part, NULL, comm) : COMM_OK;
    MPI_Comm_free(&part);
    return status;
}

int native_sum_on_export(comm_t *comm, int value, int *rank)
{
    MPI_Comm exported;
    OK(comm_mpi_export(comm, &exported));
    MPI_Comm_rank(exported, rank);
    int sum;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, exported);
    MPI_Comm_free(&exported);
    return sum;
}

void native_exchange(native_traffic_t traffic, void (*meanwhile)(comm_t *comm, int tag), comm_t *comm)
{
    MPI_Request recv;
    MPI_Request send;
    MPI_Irecv(traffic.recv.base, (int)traffic.recv.block, MPI_BYTE, traffic.from < 0 ? MPI_PROC_NULL : MPI_ANY_SOURCE,
              MPI_ANY_TAG, MPI_COMM_WORLD, &recv);
    if (meanwhile)
        meanwhile(comm, traffic.tag);
    MPI_Isend(traffic.send.base, (int)traffic.send.block, MPI_BYTE, traffic.to < 0 ? MPI_PROC_NULL : traffic.to,
              traffic.tag, MPI_COMM_WORLD, &send);
    MPI_Wait(&recv, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void check_fortran_handles(void)
{
    comm_t *comm = NULL;
    int exported = 0, relation = MPI_UNEQUAL;
    FAILS(comm_adopt_fint(MPI_Comm_c2f(MPI_COMM_NULL), NULL, &comm), COMM_ERR_ARGUMENT, "MPI_COMM_NULL");
    OK(comm_adopt_fint(MPI_Comm_c2f(MPI_COMM_WORLD), NULL, &comm));
    OK(comm_export_fint(comm, &exported));
    MPI_Comm native = MPI_Comm_f2c(exported);
    MPI_Comm_compare(native, MPI_COMM_WORLD, &relation);
    CHECK(relation == MPI_CONGRUENT, "the exported communicator has other ranks");
    MPI_Comm_free(&native);
    OK(comm_finalize(comm));
}

void native_check_extras(void)
{
    check_fortran_handles();
    comm_t *comm = NULL;
    FAILS(comm_mpi_adopt(MPI_COMM_NULL, NULL, &comm), COMM_ERR_ARGUMENT, "MPI_COMM_NULL");
    OK(native_adopt_all(NULL, &comm));
    CHECK(strcmp(comm_backend_name(comm), "mpi") == 0, "the backend is %s", comm_backend_name(comm));

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL, "the host's error handler was changed");
    MPI_Errhandler_free(&handler);

    if (comm_rank(comm) < 2) {
        comm_t *team;
        int rank;
        OK(comm_team(comm, (int[]){1, 0}, 2, &team));
        CHECK(native_sum_on_export(team, 3, &rank) == 6 && rank == comm_rank(team), "a team's export is wrong");
        OK(comm_free(team));
    }
    OK(comm_finalize(comm));
}
