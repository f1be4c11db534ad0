#include "collective/attach.h"

#include "bootstrap/agree.h"
#include "bootstrap/native.h"
#include "collective/state.h"
#include "core/family.h"
#include "core/shared.h"

#include <stdio.h>
#include <stdlib.h>

static bool create_state(comm_t *comm)
{
    struct lc_collectives *state = comm->collectives = calloc(1, sizeof *state);
    if (!state)
        return false;
    state->verifying = lc_verifying(comm);
    lc_cache_init(&state->cache, comm);
    if (!lc_levels_find(comm, lc_rack_of, &state->levels))
        return false;

    lc_group_t *host = &state->levels.groups[0];
    if (state->verifying || comm->host_size == 1 || !lc_shares_memory(comm, lc_member_rank(host, host->me == 0)))
        return true;
    host->shm = lc_shm_collective_create(comm, host->ranks, host->count, host->me);
    return host->shm != NULL;
}

static int pass_offset(comm_t *comm, const char *call, unsigned direction, int rank, uint64_t *offset)
{
    lc_message_t message;
    lc_message_init(&message, comm, direction, rank, LC_SPACE_SETUP, 0, call);
    lc_setup_start(&message, comm_contiguous(offset, sizeof *offset));
    int status = lc_setup_wait(&message, call);
    lc_message_destroy(&message);
    return status;
}

/* The host's leader allocates the shared block, and its offset goes down a tree of the host's ranks. If there is no
 * room, the offset is 0 and the host uses messages. */
static int share_block(comm_t *comm, const char *call, lc_group_t *host)
{
    lc_tree_t tree;
    lc_find_tree(host, 0, &tree);
    uint64_t offset = 0;
    if (tree.parent < 0) {
        void *block = lc_shared_allocate(comm, lc_shm_collective_shared_bytes(host->shm), host->count);
        offset = block ? lc_shared_offset(comm, block) : 0;
    } else {
        COMM_TRY(pass_offset(comm, call, LC_RECV, lc_member_rank(host, tree.parent), &offset));
    }
    if (offset) {
        lc_shm_collective_adopt(host->shm, lc_shared_at(comm, offset));
    } else {
        lc_shm_collective_destroy(host->shm);
        host->shm = NULL;
    }
    for (int i = tree.child_count - 1; i >= 0; i--)
        COMM_TRY(pass_offset(comm, call, LC_SEND, lc_member_rank(host, tree.children[i].member), &offset));
    comm->collectives->shm = comm->host_count == 1 ? host->shm : NULL;
    return COMM_OK;
}

/* Gives the top level a channel for the backend's collectives. `all_ranks` is room to list them where that is everyone.
 */
static int open_channel(comm_t *comm, const char *call, int *all_ranks)
{
    lc_levels_t *levels = &comm->collectives->levels;
    lc_group_t *top = &levels->groups[levels->depth - 1];
    for (int rank = 0; all_ranks && rank < comm->size; rank++)
        all_ranks[rank] = rank;
    return lc_native_open(comm, call, all_ranks ? all_ranks : top->ranks, top->count, &top->channel);
}

int lc_collectives_attach(comm_t *comm, const char *call)
{
    bool created = create_state(comm);
    bool lists_all = created && comm->host_count > 1 && comm->collectives->levels.depth == 1;
    int *all_ranks = lists_all ? malloc((size_t)comm->size * sizeof *all_ranks) : NULL;
    created = created && (all_ranks || !lists_all);
    int status = lc_agree(comm, call, created ? COMM_OK : lc_out_of_memory(comm, call));
    if (created && status == COMM_OK && comm->collectives->levels.groups[0].shm)
        status = share_block(comm, call, &comm->collectives->levels.groups[0]);
    if (created && status == COMM_OK && comm->host_count > 1 && !lc_verifying(comm))
        status = open_channel(comm, call, all_ranks);
    free(all_ranks);
    return status;
}

void lc_collectives_detach(comm_t *comm)
{
    struct lc_collectives *state = comm->collectives;
    if (!state)
        return;
    for (int i = 0; i < LC_MAX_LEVELS; i++) {
        lc_shm_collective_destroy(state->levels.groups[i].shm);
        if (state->levels.groups[i].channel)
            lc_native_close(comm, state->levels.groups[i].channel);
    }
    bool backend_has_let_go = lc_cache_release(&state->cache);
    lc_levels_free(&state->levels);
    free(state->tags);
    if (backend_has_let_go) { /* of `packed` and `short_array` */
        free(state->packed);
        free(state);
    }
    comm->collectives = NULL;
}

int lc_fall_out_of_step(comm_t *comm, int status)
{
    struct lc_collectives *state = comm->collectives;
    state->out_of_step = true;
    state->shm = NULL;
    (void)snprintf(state->failure, sizeof state->failure, "%s", comm_error());
    return status;
}

int lc_refuse_out_of_step(const comm_t *comm, const char *call)
{
    return lc_fail(comm, COMM_ERR_STATE, call, "an earlier collective failed and left the ranks out of step: %s",
                   comm->collectives->failure);
}
