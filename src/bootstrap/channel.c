#include "bootstrap/channel.h"

#include "bootstrap/agree.h"
#include "bootstrap/native.h"
#include "core/family.h"

int lc_context_agree(comm_t *comm, const char *call, const int *members, int count, int index, int status,
                     uint32_t *context)
{
    *context = comm->family->setup.next_context;
    COMM_TRY(lc_agree_among(comm, call, members, members ? count : comm->size, members ? index : comm->rank, status,
                            context));
    if (*context > LC_LAST_CONTEXT)
        return lc_fail(comm, COMM_ERR_UNSUPPORTED, call, "a family can make %u communicators in all", LC_LAST_CONTEXT);
    comm->family->setup.next_context = *context + 1;
    return COMM_OK;
}

static int agree_among(comm_t *comm, const char *call, const comm_backend_split_t *how, bool whole, int status)
{
    uint32_t unused = 0;
    return lc_agree_among(comm, call, whole ? NULL : how->members, whole ? comm->size : how->count,
                          whole ? comm->rank : how->index, status, &unused);
}

int lc_channel_split(comm_t *comm, const char *call, const comm_backend_split_t *how, bool whole,
                     comm_channel_t **channel)
{
    lc_family_t *family = comm->family;
    *channel = NULL;
    if (!comm->channel || (!whole && !family->backend.limits.splits_alone)) {
        lc_set_error(comm, call, "the %s backend has no communicator of its own for this team",
                     family->backend.slots.name);
        return COMM_OK;
    }
    /* Among processes, the backend's split blocks with no timeout. So the ranks first agree once more, to make sure
     * that none has given up. The success of lc_context_agree here doesn't prove that, since another rank may have sent
     * its part and then timed out. Such a rank sends nothing in this second agreement. */
    if (!lc_has_thread_ranks(comm))
        COMM_TRY(agree_among(comm, call, how, whole, COMM_OK));
    int status = COMM_OK;
    if (how->count || !family->backend.limits.splits_alone)
        status = family->backend.slots.split(comm->channel, how, channel);
    if (status != COMM_OK)
        lc_set_error(comm, call, "%s", comm_error());
    status = agree_among(comm, call, how, whole, status);
    if (status != COMM_OK) {
        lc_native_close(comm, *channel);
        *channel = NULL;
    }
    return family->setup.all_know ? COMM_OK : status;
}

int lc_native_open(comm_t *comm, const char *call, const int *members, int count, comm_channel_t **channel)
{
    *channel = NULL;
    if (!comm->family->backend.slots.collective)
        return COMM_OK;
    comm_backend_split_t how = {.color = 1, .members = members};
    for (int i = 0; i < count; i++)
        if (members[i] == comm->rank)
            how = (comm_backend_split_t){.members = members, .count = count, .index = i};
    COMM_TRY(lc_context_agree(comm, call, NULL, 0, 0, COMM_OK, &how.serial));
    return lc_channel_split(comm, call, &how, true, channel);
}

void lc_native_close(comm_t *comm, comm_channel_t *channel)
{
    if (channel)
        comm->family->backend.slots.close(channel);
}

int lc_native_run(comm_t *comm, const char *call, comm_channel_t *channel, const comm_backend_collective_t *what)
{
    const comm_backend_t *backend = lc_backend(comm);
    comm_transfer_t *transfer = NULL;
    int status = backend->collective(channel, what, &transfer);
    lc_waiter_t waiter = lc_waiter(comm, call);
    waiter.polls_backend = true;
    waiter.native = what;
    comm_backend_result_t result = {0};
    int waited = COMM_OK;
    while (status == COMM_OK && waited == COMM_OK && !result.done) {
        status = backend->test(transfer, &result);
        if (status == COMM_OK && !result.done)
            waited = lc_wait_step(&waiter);
    }
    if (transfer)
        lc_backend_release(comm->family, transfer, result.done ? LC_OWN_MEMORY : LC_USERS_CANCELED);
    if (status == COMM_OK && result.truncated)
        return lc_fail(comm, COMM_ERR_LENGTH, call, "another rank passed a larger count");
    return status == COMM_OK ? waited : lc_fail(comm, status, call, "%s", comm_error());
}
