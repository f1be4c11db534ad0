#include "collective/attach.h"

#include "base/leak.h"
#include "bootstrap/agree.h"
#include "bootstrap/native.h"
#include "bootstrap/tree.h"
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

static int rank_if_member(const lc_group_t *group, int member)
{
    return member < group->count ? lc_member_rank(group, member) : COMM_NO_RANK;
}

/* Gives the host's ranks the block of shared memory for their collectives. The host's leader allocates it, and passes
 * its offset down a tree of those ranks. If there is no room, the offset is 0 and the host's collectives use
 * messages. */
static int share_block(comm_t *comm, const char *call, lc_group_t *host)
{
    lc_tree_node_t node = {.parent = host->me ? rank_if_member(host, (host->me - 1) / 4) : COMM_NO_RANK};
    for (int i = 0; i < 4; i++)
        node.children[i] = rank_if_member(host, 4 * host->me + 1 + i);
    void *block = host->me ? NULL : lc_shared_allocate(comm, lc_shm_collective_shared_bytes(host->shm), host->count);
    uint64_t offset = block ? lc_shared_offset(comm, block) : 0;
    int status = lc_tree_pass_down(comm, call, &node, &offset, sizeof offset);
    if (offset) {
        lc_shm_collective_adopt(host->shm, lc_shared_at(comm, offset));
    } else {
        lc_shm_collective_destroy(host->shm);
        host->shm = NULL;
    }
    comm->collectives->shm = comm->host_count == 1 ? host->shm : NULL;
    return status;
}

/* Opens a channel for the backend's collectives among the members of the top level (see algorithms/levels.h). If that
 * level consists of all ranks, it has no list of them, so the caller passes room for one in `all_ranks`. Otherwise
 * `all_ranks` is NULL. */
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
    if (backend_has_let_go) { /* the backend no longer uses `packed` or `short_array` */
        free(state->packed);
        free(state);
    } else {
        lc_leak(state);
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
