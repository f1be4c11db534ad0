#include "collective/attach.h"

#include "bootstrap/agree.h"
#include "bootstrap/native.h"
#include "collective/state.h"
#include "core/family.h"
#include "core/shared.h"

#include <stdio.h>
#include <stdlib.h>

enum { TAG_COLLECTIVE, TAG_SENDRECV };

static lc_schedule_t blocking_schedule(comm_t *comm, uint32_t tag, const char *label)
{
    return (lc_schedule_t){
        .comm = comm, .space = LC_SPACE_BLOCKING, .tag = tag, .label = label, .may_block = !lc_verifying(comm)};
}

static bool create_state(comm_t *comm)
{
    struct lc_collectives *state = comm->collectives = calloc(1, sizeof *state);
    if (!state || !lc_levels_find(comm, &state->levels))
        return false;
    state->verifying = lc_verifying(comm);
    state->blocking = blocking_schedule(comm, TAG_COLLECTIVE, "collective");
    state->survey = blocking_schedule(comm, TAG_COLLECTIVE, "counts of a collective");
    state->sendrecv = blocking_schedule(comm, TAG_SENDRECV, "send-receive");

    lc_group_t *host = &state->levels.groups[0];
    if (state->verifying || comm->host_size == 1 || !lc_shares_memory(comm, lc_member_rank(host, host->me == 0)))
        return true;
    host->board = lc_board_create(comm, host->ranks, host->count, host->me);
    return host->board != NULL;
}

/* Each host's leader makes its board. A host without room does without. */
static int place_board(comm_t *comm, const char *call, uint64_t *offsets)
{
    lc_group_t *host = &comm->collectives->levels.groups[0];
    void *block = NULL;
    if (host->board && host->me == 0)
        block = lc_shared_allocate(comm, lc_board_shared_bytes(host->board), host->count);
    if (block)
        lc_board_place(host->board, block);
    uint64_t offset = block ? lc_shared_offset(comm, block) : 0;
    COMM_TRY(lc_gather_all(comm, call, &offset, offsets, sizeof offset));

    offset = offsets[lc_member_rank(host, 0)];
    if (host->board && offset) {
        lc_board_place(host->board, lc_shared_at(comm, offset));
    } else {
        lc_board_destroy(host->board);
        host->board = NULL;
    }
    comm->collectives->whole_board = comm->host_count == 1 ? host->board : NULL;
    return COMM_OK;
}

/* `ranks` has room for all. */
static int open_channel(comm_t *comm, const char *call, int *ranks)
{
    lc_levels_t *levels = &comm->collectives->levels;
    lc_group_t *top = &levels->groups[levels->depth - 1];
    for (int member = 0; member < top->count; member++)
        ranks[member] = lc_member_rank(top, member);
    return lc_native_open(comm, call, ranks, top->count, &top->channel);
}

int lc_collectives_attach(comm_t *comm, const char *call)
{
    void *per_rank = calloc((size_t)comm->size, sizeof(uint64_t));
    bool created = per_rank && create_state(comm);
    int status = lc_agree(comm, call, created ? COMM_OK : lc_out_of_memory(comm, call));
    if (created && status == COMM_OK && !lc_verifying(comm)) {
        if (comm->host_count < comm->size)
            status = place_board(comm, call, per_rank);
        if (status == COMM_OK && comm->host_count > 1)
            status = open_channel(comm, call, per_rank);
    }
    free(per_rank);
    return status;
}

void lc_collectives_detach(comm_t *comm)
{
    struct lc_collectives *state = comm->collectives;
    if (!state)
        return;
    for (int i = 0; i < LC_MAX_LEVELS; i++) {
        lc_board_destroy(state->levels.groups[i].board);
        if (state->levels.groups[i].channel)
            lc_native_close(comm, state->levels.groups[i].channel);
    }
    /* MPI goes on with a collective or a send whose wait timed out, so their scratch memory is never freed. */
    if (state->out_of_step && !lc_has_thread_ranks(comm))
        state->blocking.buffers.count = state->sendrecv.buffers.count = 0;
    lc_schedule_release(&state->blocking);
    lc_schedule_release(&state->survey);
    lc_schedule_release(&state->sendrecv);
    lc_levels_free(&state->levels);
    free(state);
    comm->collectives = NULL;
}

int lc_fall_out_of_step(comm_t *comm, int status)
{
    struct lc_collectives *state = comm->collectives;
    state->out_of_step = true;
    state->whole_board = NULL;
    (void)snprintf(state->failure, sizeof state->failure, "%s", comm_error());
    return status;
}

int lc_refuse_out_of_step(const comm_t *comm, const char *call)
{
    return lc_fail(comm, COMM_ERR_STATE, call, "an earlier collective failed and left the ranks out of step: %s",
                   comm->collectives->failure);
}
