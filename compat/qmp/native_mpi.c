/* libqmp's own calls to MPI: starting and ending it, and the communicators of QMP_get_mpi_comm. */
#include "comm_mpi.h"
#include "layer.h"

#include <stdlib.h>
#include <time.h>

static bool is_running(void)
{
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

QMP_thread_level_t lc_qmp_native_start(int *argc, char ***argv, QMP_thread_level_t required)
{
    static const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE};
    int level = 0, ended = 0;
    MPI_Finalized(&ended);
    if (ended)
        lc_qmp_die("QMP_init_msg_passing", "MPI has been finalized, and can't start again");
    if (!is_running() && MPI_Init_thread(argc, argv, levels[required], &level) != MPI_SUCCESS)
        lc_qmp_die("QMP_init_msg_passing", "MPI_Init_thread failed");
    MPI_Comm_rank(MPI_COMM_WORLD, &lc_qmp.node);
    MPI_Comm_size(MPI_COMM_WORLD, &lc_qmp.nodes);
    MPI_Query_thread(&level);
    int given = QMP_THREAD_MULTIPLE;
    while (given > QMP_THREAD_SINGLE && levels[given] > level)
        given--;
    return (QMP_thread_level_t)given;
}

comm_t *lc_qmp_native_open(comm_options_t options, int limit)
{
    MPI_Comm ranks = MPI_COMM_WORLD;
    if (limit)
        MPI_Comm_split(MPI_COMM_WORLD, lc_qmp.node < limit ? 0 : MPI_UNDEFINED, 0, &ranks);
    if (ranks == MPI_COMM_NULL)
        return NULL;
    comm_t *comm = NULL;
    lc_qmp_check("QMP_init_msg_passing", comm_mpi_adopt(ranks, &options, &comm));
    if (limit)
        MPI_Comm_free(&ranks);
    return comm;
}

void lc_qmp_native_end(void)
{
    if (is_running())
        MPI_Finalize();
}

void *lc_qmp_native_export(const char *call, comm_t *comm)
{
    MPI_Comm *native = malloc(sizeof(MPI_Comm));
    if (!native)
        lc_qmp_die(call, "out of memory");
    lc_qmp_check(call, comm_mpi_export(comm, native));
    /* Programs count on a failed MPI call ending the job, as it does on any duplicate of MPI_COMM_WORLD. */
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    MPI_Comm_set_errhandler(*native, handler);
    MPI_Errhandler_free(&handler);
    return native;
}

void lc_qmp_native_free(void *native)
{
    if (is_running())
        MPI_Comm_free(native);
    free(native);
}

void lc_qmp_native_abort(int exit_code)
{
    if (is_running()) {
        /* Pause first, since MPICH's launcher drops any output that it hasn't printed when the abort reaches it. */
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        MPI_Abort(MPI_COMM_WORLD, exit_code);
    }
    _Exit(exit_code);
}
