#include "private.h"

#include "core/family.h"
#include "message/deferred_delivery.h"

double *timeout_of(const comm_t *comm)
{
    return &lc_settings(comm)->timeout;
}

bool shares_memory(const comm_t *comm, int rank)
{
    return lc_member_index(comm->family, lc_global_rank(comm, rank)) >= 0;
}

bool withholds(const comm_t *comm)
{
    return lc_defers_delivery(comm);
}
