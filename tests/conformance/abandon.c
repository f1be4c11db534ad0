/* Leaving between a start and its wait. */
#include "traffic.h"

enum { TAG = 5 };

static const size_t sizes[] = {8, 20000, MIB, COMM_SHM_MESSAGE_LIMIT + 8};

CONFORMANCE(abandon, a_receive_that_nobody_sends_to_is_safe_at_once)
{
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        void *buffer = conformance_allocate(comm, sizes[i]);
        comm_request_t *recv = started_recv(comm, comm_contiguous(buffer, sizes[i]), previous_rank(comm), TAG);
        FAILS(comm_request_free(recv), COMM_ERR_STATE, "comm_request_abandon");
        OK(comm_request_abandon(recv));
        free(buffer);
        await_all_ranks(comm);
        CHECK(pass_round(comm, i, TAG) == i, "the abandoned receive took a later message");
        await_all_ranks(comm);
    }
    OK(comm_request_abandon(NULL));
}

CONFORMANCE(abandon, a_send_that_has_arrived_needs_no_wait, .ranks = 2)
{
    for (int i = 0; i < COUNT_OF(sizes) - 1; i++) {
        unsigned char *expected = seeded_bytes(comm, sizes[i], 3),
                      *data = seeded_bytes(comm, sizes[i], 3 + (uint64_t)comm_rank(comm));
        comm_buffer_t buffer = comm_contiguous(data, sizes[i]);
        comm_request_t *send = comm_rank(comm) == 0 ? started_send(comm, buffer, 1, TAG) : NULL;
        if (!send)
            finish_request(comm, started_recv(comm, buffer, 0, TAG));
        await_all_ranks(comm);
        OK(comm_request_abandon(send));
        CHECK(memcmp(data, expected, sizes[i]) == 0, "%zu bytes arrived wrong", sizes[i]);
        free(expected);
        free(data);
    }
}

CONFORMANCE(abandon, a_group_goes_before_its_members)
{
    int value = 0;
    comm_request_t *recv = declared_recv(comm, VALUE(value), previous_rank(comm), TAG), *group;
    OK(comm_declare_group(comm, &recv, 1, &group));
    OK(comm_start(group));
    FAILS(comm_request_abandon(recv), COMM_ERR_STATE, "free the group first");
    FAILS(comm_request_abandon(group), COMM_ERR_IN_USE, "abandon them too");
    OK(comm_request_abandon(recv));
}

/* MPICH gives a freed communicator's context to the next one, together with any message that nothing received. */
CONFORMANCE(abandon, a_message_that_was_never_received_does_not_reach_a_later_family, .min_ranks = 2)
{
    for (int value = 1; value <= 2; value++) {
        comm_t *family;
        OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = 1, .verify = COMM_OFF), &family));
        comm_request_t *send = started_send(family, VALUE(value), next_rank(family), 0);
        pass_round(family, 0, 1); /* this follows the message, which has therefore arrived */
        if (value == 2) {
            int got = 0;
            finish_request(family, started_recv(family, VALUE(got), previous_rank(family), 0));
            CHECK(got == 2, "the earlier family's message arrived");
            OK(comm_wait(send));
        }
        int status = comm_request_abandon(send);
        CHECK(status == COMM_OK || status == COMM_ERR_IN_USE, "%s", comm_error());
        await_all_ranks(comm);
        OK(comm_finalize(family));
    }
}

CONFORMANCE(abandon, kept_ghosts_outlive_their_plan_and_its_family)
{
    for (int turn = 0; turn < 3; turn++) {
        comm_t *family;
        comm_grid_t *grid;
        comm_halo_t *halo;
        comm_kept_ghosts_t *kept;
        OK(comm_clone(comm, &COMM_OPTIONS(.ranks_per_host = turn == 1), &family));
        OK(comm_grid_create(family, &COMM_GRID(.ndim = 1), &grid));
        comm_ghosts_t ghosts = turn == 2 ? COMM_GHOSTS_FIXED : COMM_GHOSTS_ALTERNATING;
        OK(comm_halo_create(grid, &COMM_HALO(.local = {1}, .site_bytes = sizeof(int), .ghosts = ghosts), &halo));
        int site = 100 + comm_rank(comm);
        OK(comm_halo_start(halo, &site));
        OK(comm_halo_wait(halo));
        const int *above = comm_halo_ghost(halo, 0, COMM_FACE(0, +1));
        FAILS(comm_halo_abandon_keeping_ghosts(halo, NULL), COMM_ERR_ARGUMENT, "kept");
        OK(comm_halo_abandon_keeping_ghosts(halo, &kept));
        OK(comm_grid_free(grid));
        OK(comm_finalize(family));
        await_all_ranks(comm);
        CHECK(*above == 100 + next_rank(comm), "the ghost is %d", *above);
        comm_kept_ghosts_free(kept);
    }
    comm_kept_ghosts_free(NULL);
}
