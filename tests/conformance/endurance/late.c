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

typedef struct {
    comm_t *comm;
    comm_grid_t *grid;
} maker_t;

enum { GRID, PLAN, SPLIT, TEAM, CLONE, COLLECTIVE, CREATIONS };

/* What it makes is left to comm_finalize. */
static int create(const maker_t *maker, int creation)
{
    comm_grid_t *grid;
    comm_halo_t *halo;
    comm_t *other;
    comm_request_t *request;
    switch (creation) {
    case GRID:
        return comm_grid_create(maker->comm, &COMM_GRID(.ndim = 1), &grid);
    case PLAN:
        return comm_halo_create(maker->grid, &COMM_HALO(.local = {4}, .site_bytes = 8), &halo);
    case SPLIT:
        return comm_split(maker->comm, 0, 0, &other);
    case TEAM:
        return comm_team(maker->comm, (int[]){0, 1}, 2, &other);
    case CLONE:
        return comm_clone(maker->comm, NULL, &other);
    default:
        return comm_declare_collective(maker->comm, &COMM_COLLECTIVE(.kind = COMM_BARRIER), &request);
    }
}

static void say_nothing(const char *line, void *arg)
{
    (void)line;
    (void)arg;
}

/* The late rank may succeed on what the other had sent, but nothing may ever be made from messages out of step. */
static void create_too_late(comm_t *comm, int creation, int late)
{
    maker_t maker;
    OK(comm_clone(comm, &COMM_OPTIONS(.shm = COMM_ON, .log = say_nothing), &maker.comm));
    OK(comm_grid_create(maker.comm, &COMM_GRID(.ndim = 1), &maker.grid));
    lc_settings(maker.comm)->timeout = 0.03;
    if (comm_rank(comm) != late) {
        FAILS(create(&maker, creation), COMM_ERR_TIMEOUT, "timed out");
        FAILS(create(&maker, creation), COMM_ERR_STATE, "timed out");
    }
    OK(comm_barrier(comm));
    if (comm_rank(comm) == late) {
        int status = create(&maker, creation);
        if (status == COMM_OK)
            status = create(&maker, creation);
        CHECK(status == COMM_ERR_TIMEOUT, "creation %d: status %d: %s", creation, status, comm_error());
    }
    OK(comm_barrier(comm));
    OK(comm_finalize(maker.comm));
}

CONFORMANCE(late, a_creation_that_timed_out_is_not_tried_again, .ranks = 2)
{
    for (int creation = 0; creation < CREATIONS; creation++)
        for (int late = 0; late < 2; late++)
            create_too_late(comm, creation, late);
}
