/* Without CUDA, no window can be made, so the other calls can only be given NULL. */
#include "comm_window.h"
#include "device/query.h"

int comm_window_create(comm_t *team, const comm_window_options_t *options, comm_window_t **window)
{
    (void)options;
    if (window)
        *window = NULL;
    return lc_without_cuda(team, __func__);
}

int comm_window_free(comm_window_t *window)
{
    (void)window;
    return COMM_OK;
}

int comm_window_device(const comm_window_t *window, comm_device_window_t *device)
{
    (void)window;
    (void)device;
    return lc_without_cuda(NULL, __func__);
}

const void *comm_window_handle(const comm_window_t *window)
{
    (void)window;
    return NULL;
}

void *comm_window_ghosts(const comm_window_t *window)
{
    (void)window;
    return NULL;
}

int comm_window_check(comm_window_t *window)
{
    (void)window;
    return lc_without_cuda(NULL, __func__);
}
