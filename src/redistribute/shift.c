#include "core/error.h"

int comm_declare_shift(comm_grid_t *grid, const comm_shift_options_t *options, void *from, void *to,
                       comm_request_t **forward, comm_request_t **back)
{
    (void)grid, (void)options, (void)from, (void)to, (void)forward, (void)back;
    return lc_fail(NULL, COMM_ERR_UNSUPPORTED, __func__, "not implemented");
}

int comm_declare_gather_sites(comm_grid_t *grid, const comm_gather_sites_options_t *options, void *from, void *to,
                              comm_request_t **forward, comm_request_t **back)
{
    (void)grid, (void)options, (void)from, (void)to, (void)forward, (void)back;
    return lc_fail(NULL, COMM_ERR_UNSUPPORTED, __func__, "not implemented");
}

int comm_request_rebind_fields(comm_request_t *request, void *const *from, int from_count, void *const *to,
                               int to_count)
{
    (void)request, (void)from, (void)from_count, (void)to, (void)to_count;
    return lc_fail(NULL, COMM_ERR_UNSUPPORTED, __func__, "not implemented");
}
