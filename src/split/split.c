/* Splits and teams: communicators made of some of another's ranks. */
#include "bootstrap/agree.h"
#include "bootstrap/channel.h"
#include "bootstrap/hosts.h"
#include "collective/attach.h"
#include "core/family.h"
#include "core/progress_thread.h"
#include "device_attach/attach.h"

#include <stdlib.h>

static void destroy(comm_t *comm)
{
    if (!comm)
        return;
    lc_collectives_detach(comm);
    lc_gpu_forget(comm);
    if (comm->channel)
        comm->family->backend.slots.close(comm->channel);
    free(comm->global_ranks);
    free((void *)comm->hosts);
    free(comm->lane_tags);
    free(comm);
}

static void destroy_handle(lc_handle_t *handle)
{
    lc_handle_remove(handle);
    destroy(LC_CONTAINER(handle, comm_t, handle));
}

static comm_t *allocate(comm_t *parent, const comm_backend_split_t *how)
{
    comm_t *comm = calloc(1, sizeof *comm);
    if (!comm)
        return NULL;
    *comm =
        (comm_t){.family = parent->family, .rank = how->index, .size = how->count, .gpu_memory = parent->gpu_memory};
    comm->observer = parent->observer;
    comm->progress_thread = parent->progress_thread;
    comm->global_ranks = malloc((size_t)how->count * sizeof(int));
    for (int rank = 0; comm->global_ranks && rank < how->count; rank++)
        comm->global_ranks[rank] = lc_global_rank(parent, how->members[rank]);
    if (comm->global_ranks && lc_hosts_number(comm))
        return comm;
    destroy(comm);
    return NULL;
}

/* Makes a split or a team: a communicator of the ranks of `parent` that `how` lists. It is collective over all of
 * `parent` if `whole` is set, and otherwise over the listed ranks. It fails on all of them if `status` is a failure on
 * any. A rank whose `how->count` is 0 gets no communicator. */
static int derive(comm_t *parent, const char *call, comm_backend_split_t *how, bool whole, int status, comm_t **result)
{
    comm_t *comm = how->count ? allocate(parent, how) : NULL;
    if (how->count && !comm && status == COMM_OK)
        status = lc_out_of_memory(parent, call);
    status = lc_context_agree(parent, call, whole ? NULL : how->members, how->count, how->index, status, &how->serial);
    comm_channel_t *channel = NULL;
    if (status == COMM_OK)
        status = lc_channel_split(parent, call, how, whole, &channel);
    if (status != COMM_OK) {
        destroy(comm);
        return status;
    }
    if (comm) {
        comm->context = how->serial;
        comm->channel = channel;
        status = lc_collectives_attach(comm, call);
    }
    /* If one of the new communicators of a split failed, all must fail. */
    if (whole)
        status = lc_agree(parent, call, status);
    if (status != COMM_OK || !comm || !result) {
        destroy(comm);
        return status;
    }
    /* The new communicator counts as a handle of the family's first communicator rather than of its parent, so that the
     * parent may be freed before it. */
    lc_handle_add(parent->family->root, &comm->handle, "communicator", destroy_handle);
    *result = comm;
    return COMM_OK;
}

typedef struct {
    int color, key, rank;
} choice_t;

static int compare_choices(const void *left, const void *right)
{
    const choice_t *a = left, *b = right;
    if (a->color != b->color)
        return a->color < b->color ? -1 : 1;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->rank - b->rank;
}

static comm_backend_split_t find_part(const comm_t *comm, choice_t *choices, int color, int *members)
{
    comm_backend_split_t how = {.members = members};
    qsort(choices, (size_t)comm->size, sizeof *choices, compare_choices);
    for (int i = 0; i < comm->size && choices[i].color <= color; i++) {
        how.color += i && choices[i].color != choices[i - 1].color;
        if (choices[i].color != color || color == COMM_NO_COLOR)
            continue;
        if (choices[i].rank == comm->rank)
            how.index = how.count;
        members[how.count++] = choices[i].rank;
    }
    return how;
}

int comm_split(comm_t *comm, int color, int key, comm_t **part)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    choice_t *choices = malloc((size_t)comm->size * sizeof *choices);
    int *members = malloc((size_t)comm->size * sizeof *members);
    int status = COMM_OK;
    if (!part)
        status = lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "part is NULL");
    else if (color < COMM_NO_COLOR)
        status = lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "color is %d; expected 0 or more, or COMM_NO_COLOR", color);
    else if (!choices || !members)
        status = lc_out_of_memory(comm, __func__);
    if (part)
        *part = NULL;
    status = lc_agree(comm, __func__, status);
    if (status == COMM_OK)
        status = lc_gather_all(comm, __func__, &(choice_t){color, key, comm->rank}, choices, sizeof *choices);
    if (status == COMM_OK && choices && members) {
        comm_backend_split_t how = find_part(comm, choices, color, members);
        status = derive(comm, __func__, &how, true, COMM_OK, part);
    }
    free(choices);
    free(members);
    return status;
}

static int check_distinct(const comm_t *comm, const char *call, const int *members, int count, int *local_status)
{
    bool *listed = calloc((size_t)comm->size, sizeof *listed);
    if (!listed) {
        *local_status = lc_out_of_memory(comm, call);
        return COMM_OK;
    }
    int i = 0;
    for (; i < count && !listed[members[i]]; i++)
        listed[members[i]] = true;
    free(listed);
    return i == count ? COMM_OK : lc_fail(comm, COMM_ERR_ARGUMENT, call, "rank %d is listed twice", members[i]);
}

int comm_team(comm_t *comm, const int *members, int count, comm_t **team)
{
    LC_REQUIRE(NULL, __func__, comm);
    LC_ENTER(comm);
    if (team)
        *team = NULL;
    LC_REQUIRE(comm, __func__, members);
    if (count < 1 || count > comm->size)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "count is %d; expected 1 to %d", count, comm->size);
    comm_backend_split_t how = {.members = members, .count = count, .index = -1};
    for (int i = 0; i < count; i++) {
        if (members[i] < 0 || members[i] >= comm->size)
            return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "members[%d] is %d, but the ranks are 0 to %d", i,
                           members[i], comm->size - 1);
        if (members[i] == comm->rank)
            how.index = i;
    }
    int status = team ? COMM_OK : lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "team is NULL");
    COMM_TRY(check_distinct(comm, __func__, members, count, &status));
    if (how.index < 0)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "this rank isn't a member, and only members make the call");
    return derive(comm, __func__, &how, false, status, team);
}

int comm_free(comm_t *comm)
{
    if (!comm)
        return COMM_OK;
    if (comm == comm->family->root)
        return lc_fail(comm, COMM_ERR_ARGUMENT, __func__, "this is a family's first communicator; use comm_finalize");
    if (comm->live_handles)
        return lc_fail(comm, COMM_ERR_STATE, __func__, "%d handles made from it are still alive; free them first",
                       comm->live_handles);
    LC_ENTER(comm);
    destroy_handle(&comm->handle);
    return COMM_OK;
}
