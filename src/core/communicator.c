/* The getters of a communicator, and the list of handles that were made from it. */
#include "core/communicator.h"

#include "core/family.h"

#include <assert.h>

void lc_handle_add(comm_t *comm, lc_handle_t *handle, const char *kind, void (*destroy)(lc_handle_t *))
{
    handle->comm = comm;
    handle->kind = kind;
    handle->destroy = destroy;
    lc_list_append(&comm->family->handles, &handle->link);
    comm->live_handles++;
}

void lc_handle_remove(lc_handle_t *handle)
{
    lc_list_remove(&handle->link);
    assert(handle->comm->live_handles > 0);
    handle->comm->live_handles--;
}

int lc_handle_abandon(lc_handle_t *handle, const char *call)
{
    const comm_t *comm = handle->comm;
    const char *kind = handle->kind;
    uint64_t kept_before = comm->family->backend.buffers_kept;
    handle->destroy(handle);
    if (comm->family->backend.buffers_kept == kept_before)
        return COMM_OK;
    return lc_fail(comm, COMM_ERR_IN_USE, call,
                   "the %s is freed, but the %s backend can't withdraw its message, and may yet use its buffer; keep "
                   "that memory until the process ends",
                   kind, lc_backend(comm)->name);
}

void lc_log(const comm_t *comm, const char *format, ...)
{
    char text[LC_ERROR_BYTES] = "";
    lc_append_rank(text, sizeof text, comm);
    va_list arguments;
    va_start(arguments, format);
    lc_append_list(text, sizeof text, format, arguments);
    va_end(arguments);
    lc_settings_log(lc_settings(comm), text);
}

static bool has_rank(const comm_t *comm, int rank)
{
    return comm && rank >= 0 && rank < comm->size;
}

static const lc_location_t *place_of(const comm_t *comm, int rank)
{
    return &comm->family->hosts.places[lc_global_rank(comm, rank)];
}

int comm_version(void)
{
    return COMM_VERSION;
}

int comm_rank(const comm_t *comm)
{
    return comm ? comm->rank : -1;
}

int comm_size(const comm_t *comm)
{
    return comm ? comm->size : -1;
}

int comm_global_rank(const comm_t *comm)
{
    return comm ? comm->family->root->rank : -1;
}

int comm_host_count(const comm_t *comm)
{
    return comm ? comm->host_count : -1;
}

int comm_host_of(const comm_t *comm, int rank)
{
    return has_rank(comm, rank) ? comm->hosts[rank] : -1;
}

int comm_host_rank(const comm_t *comm)
{
    return comm ? comm->host_rank : -1;
}

int comm_host_size(const comm_t *comm)
{
    return comm ? comm->host_size : -1;
}

const char *comm_host_name(const comm_t *comm, int rank)
{
    return has_rank(comm, rank) ? comm->family->hosts.names + (size_t)place_of(comm, rank)->name * LC_HOST_NAME_BYTES
                                : NULL;
}

const char *comm_backend_name(const comm_t *comm)
{
    return comm ? lc_backend(comm)->name : NULL;
}

int comm_translate(const comm_t *from, int rank, const comm_t *to)
{
    if (!has_rank(from, rank) || !to || from->family != to->family)
        return COMM_NO_RANK;
    int global = lc_global_rank(from, rank);
    if (!to->global_ranks)
        return global;
    for (int other = 0; other < to->size; other++)
        if (to->global_ranks[other] == global)
            return other;
    return COMM_NO_RANK;
}

int lc_rack_of(const comm_t *comm, int rank)
{
    return place_of(comm, rank)->rack;
}

bool lc_loopback_everywhere(const comm_t *comm)
{
    return comm->family->settings.loopback;
}

bool lc_verifying(const comm_t *comm)
{
    return comm->family->settings.verify;
}

bool lc_wants_nccl(const comm_t *comm)
{
    return comm->family->settings.nccl;
}
