/* Jobs that end badly in the way that the argument names. check.sh looks at what is left of them. */
#include "comm.h"

#include <string.h>
#include <unistd.h>

static int wait_for_last_rank(comm_t *comm)
{
    comm_request_t *recv;
    COMM_TRY(comm_declare_recv(comm, comm_contiguous(NULL, 0), comm_size(comm) - 1, 0, &recv));
    COMM_TRY(comm_start(recv));
    return comm_wait(recv);
}

static int end_badly(comm_t *comm, void *way)
{
    comm_grid_t *grid;
    if (strcmp(way, "bad-grid") == 0)
        return comm_grid_create(comm, &COMM_GRID(.ndim = 4, .dims = {1, 1, 1, 2}), &grid);
    if (strcmp(way, "well") == 0)
        return comm_barrier(comm);
    if (comm_rank(comm) != comm_size(comm) - 1)
        return strcmp(way, "others-hang") == 0 ? pause() : wait_for_last_rank(comm);
    if (strcmp(way, "abort") == 0)
        comm_abort(comm, 42);
    if (strcmp(way, "library-error") == 0)
        return comm_start(NULL);
    return strcmp(way, "early") == 0 ? 0 : 7;
}

int main(int argc, char **argv)
{
    return argc == 2 ? comm_run(&argc, &argv, NULL, end_badly, argv[1]) : 2;
}
