#include <qmp.h>

// Lattice codes declare this for themselves.
extern "C" QMP_status_t QMP_get_mpi_comm(QMP_comm_t, void **);

// The library's own latcomm must not clash with this.
extern "C" int comm_barrier()
{
    return -1;
}

int main(int argc, char **argv)
{
    QMP_thread_level_t level;
    int nodes = 1;
    QMP_init_msg_passing(&argc, &argv, QMP_THREAD_FUNNELED, &level);
    QMP_sum_int(&nodes);
    QMP_barrier();
    QMP_printf("%d nodes", nodes);
    QMP_finalize_msg_passing();
}
