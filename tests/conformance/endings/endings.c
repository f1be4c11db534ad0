/* Jobs that end badly in the way that the argument names. check.sh looks at what is left of them. */
#include "comm.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int wait_for_last_rank(comm_t *comm)
{
    comm_request_t *recv;
    COMM_TRY(comm_declare_recv(comm, comm_contiguous(NULL, 0), comm_size(comm) - 1, 0, &recv));
    COMM_TRY(comm_start(recv));
    return comm_wait(recv);
}

static int leave_a_clone(comm_t *comm)
{
    comm_t *clone;
    COMM_TRY(comm_clone(comm, NULL, &clone));
    return comm_rank(comm) == 1 && comm_barrier(clone) != COMM_ERR_PEER;
}

/* Every process is stopped for longer than the timeout, while rank 1 waits for rank 0. */
static int suspend(comm_t *comm)
{
    comm_t *hasty;
    COMM_TRY(comm_clone(comm, &COMM_OPTIONS(.timeout = 2), &hasty));
    pid_t self = getpid();
    if (fork() == 0) {
        usleep(100000);
        kill(self, SIGSTOP);
        usleep(2500000);
        kill(self, SIGCONT);
        _exit(0);
    }
    for (int nap = 0; comm_rank(comm) == 0 && nap < 30; nap++)
        usleep(10000);
    COMM_TRY(comm_barrier(hasty));
    return comm_finalize(hasty);
}

/* The sentence must come long before the abort, and so before this rank's line. */
static int stay_busy(void)
{
    sleep(2);
    fputs("still busy\n", stderr);
    return 0;
}

/* Rank 0 fails only because rank 1 has, but it must abort the job, since the backend has a buffer of its own. */
static int fail_in_turn(comm_t *comm)
{
    static char buffer[1 << 20];
    comm_t *apart;
    comm_request_t *send;
    COMM_TRY(comm_clone(comm, &COMM_OPTIONS(.shm = COMM_OFF), &apart));
    if (comm_rank(comm) == 1)
        return comm_fail(COMM_ERR_STATE, "no convergence");
    COMM_TRY(comm_declare_send(apart, comm_contiguous(buffer, sizeof buffer), 1, 0, &send));
    COMM_TRY(comm_start(send));
    return comm_barrier(comm);
}

static int end_badly(comm_t *comm, void *way)
{
    comm_grid_t *grid;
    if (strcmp(way, "clone-left") == 0)
        return leave_a_clone(comm);
    if (strcmp(way, "in-turn") == 0)
        return fail_in_turn(comm);
    if (strcmp(way, "suspend") == 0)
        return suspend(comm);
    if (strcmp(way, "other-busy") == 0)
        return comm_rank(comm) == 0 ? stay_busy() : comm_fail(COMM_ERR_STATE, "no convergence");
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
