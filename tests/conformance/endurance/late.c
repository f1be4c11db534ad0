/* A blocking collective that times out. It leaves messages behind in MPI, so it has a job to itself. */
#include "conformance.h"
#include "core/family.h"

/* Rank 1 comes only after rank 0 has given up. The timeout is set from inside, so that it can hit nothing else. */
static void come_too_late(comm_t *comm, comm_t *hasty)
{
    int64_t value = 1;
    lc_settings(hasty)->timeout = 0.05;
    if (comm_rank(comm) == 0) {
        FAILS(comm_allreduce(hasty, &value, 1, COMM_INT64, COMM_SUM), COMM_ERR_TIMEOUT, "comm_allreduce");
        FAILS(comm_barrier(hasty), COMM_ERR_STATE, "timed out");
        value = -7;
    }
    OK(comm_barrier(comm));
    if (comm_rank(comm) == 1) {
        int status = comm_allreduce(hasty, &value, 1, COMM_INT64, COMM_SUM);
        CHECK(status == COMM_OK ? value == 2 : status == COMM_ERR_TIMEOUT, "status %d, sum %d", status, (int)value);
    }
    for (int round = 0; round < 3; round++)
        OK(comm_barrier(comm));
    CHECK(comm_rank(comm) == 1 || value == -7, "%d was written after the call had returned", (int)value);
    lc_settings(hasty)->timeout = 0;
}

CONFORMANCE(late, a_collective_that_timed_out_lets_go_of_its_buffer, .ranks = 2)
{
    comm_t *two_hosts = NULL;
    comm_t *one_host = NULL;
    OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = 1), &two_hosts));
    OK(comm_clone(comm, &COMM_OPTIONS(.shm = COMM_ON), &one_host));
    come_too_late(comm, two_hosts);
    come_too_late(comm, one_host);
    OK(comm_finalize(one_host));
    OK(comm_finalize(two_hosts));
}
