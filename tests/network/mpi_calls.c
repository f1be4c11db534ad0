/* Counts the MPI calls behind an exchange, through MPI's profiling interface, and checks the rules on threads. */
#include "comm_mpi.h"
#include "traffic.h"

#include <pthread.h>

static int tests, swaps;
static char warning[512];

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    tests++;
    return PMPI_Test(request, flag, status);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the MPIs differ in them */
int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[])
{
    tests++;
    return PMPI_Testsome(count, requests, done, indices, statuses);
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    swaps += comm == MPI_COMM_WORLD && errhandler == MPI_ERRORS_RETURN;
    return PMPI_Comm_set_errhandler(comm, errhandler);
}

/* Rank 1 stays out until rank 0 has tested, so that all of rank 0's receives are pending. */
static void a_round_is_one_test(comm_t *comm)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    double field[16] = {0};
    bool done = false;
    OK(comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 2}), &grid));
    OK(comm_halo_create(grid, &COMM_HALO(.local = {2, 2, 2, 2}, .site_bytes = sizeof *field), &halo));
    if (comm_rank(comm) == 1)
        MPI_Barrier(MPI_COMM_WORLD);
    OK(comm_halo_start(halo, field));
    if (comm_rank(comm) == 0) {
        tests = swaps = 0;
        OK(comm_halo_test(halo, &done));
        CHECK(!done && tests == 1 && swaps == 0, "%d tests and %d changes of the error handler", tests, swaps);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    OK(comm_halo_wait(halo));
    OK(comm_halo_free(halo));
    OK(comm_grid_free(grid));
}

static void the_error_handler_is_left_alone_where_mpi_allows(comm_t *comm)
{
#ifdef MPICH_NUMVERSION
    int most_swaps = MPICH_NUMVERSION < 40100000;
#else
    int most_swaps = 0;
#endif
    comm_request_t *recvs[8];
    for (int i = 0; i < COUNT_OF(recvs); i++)
        recvs[i] = started_recv(comm, comm_contiguous(NULL, 0), 1 - comm_rank(comm), 9);
    bool done = false;
    swaps = 0;
    OK(comm_test(recvs[0], &done));
    CHECK(swaps <= most_swaps, "%d changes of the error handler in one round", swaps);
    for (int i = 0; i < COUNT_OF(recvs); i++)
        OK(comm_request_abandon(recvs[i]));
}

static void keep_warning(const char *line, void *arg)
{
    (void)arg;
    strncpy(warning, line, sizeof warning - 1);
}

static void *pass_one(void *comm)
{
    pass_round(comm, 1, 0);
    return NULL;
}

/* The main thread waits meanwhile, which every MPI in fact allows. */
static void a_second_thread_is_warned_of(comm_t *comm)
{
    CHECK(!*warning, "%s", warning);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, pass_one, comm) == 0, "no thread");
    pthread_join(thread, NULL);
    CHECK(strstr(warning, "MPI_THREAD_SERIALIZED"), "the warning is '%s'", warning);
}

static void the_progress_thread_is_refused(comm_t *comm)
{
    comm_t *other;
    FAILS(comm_clone(comm, &COMM_OPTIONS(.progress = COMM_ON), &other), COMM_ERR_UNSUPPORTED,
          "COMM_PROGRESS needs MPI_THREAD_MULTIPLE");
    FAILS(comm_mpi_adopt(MPI_COMM_WORLD, &COMM_OPTIONS(.progress = COMM_ON), &other), COMM_ERR_UNSUPPORTED,
          "COMM_PROGRESS");
}

/* The buffer is never freed, as the error demands. */
static void a_long_send_that_nobody_receives_stays_in_use(comm_t *comm)
{
    static char buffer[8 * MIB];
    FAILS(comm_request_abandon(started_send(comm, VALUE(buffer), 1 - comm_rank(comm), 11)), COMM_ERR_IN_USE,
          "keep that memory");
    MPI_Barrier(MPI_COMM_WORLD);
    void *received = conformance_allocate(comm, sizeof buffer);
    finish_request(comm, started_recv(comm, comm_contiguous(received, sizeof buffer), 1 - comm_rank(comm), 11));
    MPI_Barrier(MPI_COMM_WORLD);
    free(received);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    comm_t *comm = NULL;
    OK(comm_mpi_adopt(MPI_COMM_WORLD, &COMM_OPTIONS(.ranks_per_host = 1, .log = keep_warning), &comm));
    a_round_is_one_test(comm);
    the_error_handler_is_left_alone_where_mpi_allows(comm);
    a_long_send_that_nobody_receives_stays_in_use(comm);
    CHECK(level == MPI_THREAD_FUNNELED, "MPI gives level %d", level);
    the_progress_thread_is_refused(comm);
    a_second_thread_is_warned_of(comm);
    OK(comm_finalize(comm));
    return MPI_Finalize();
}
